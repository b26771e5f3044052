"""Installed as a user would, outside the checkout and with no Galaxy, the collection upgrades a node."""

import pytest

from tests.integration.rollout.support import assert_new
from tests.lab import cache, conda
from tests.lab.errors import call
from tests.lab.lab import CHECKOUT


def controller(requirement):
    """The programs of an environment with that ansible-core, and only the libraries that users are told to install."""
    python = conda.environment("controller-python", "python 3.13.*") / "bin/python"
    libraries = (CHECKOUT / "requirements.txt").read_text()

    def build(folder):
        call(python, "-m", "venv", folder)
        call(folder / "bin/python", "-m", "pip", "install", "-q", requirement, "-r", CHECKOUT / "requirements.txt")

    return cache.entry("controller", build, (requirement, libraries)) / "bin"


@pytest.mark.parametrize(
    ("source", "requirement"),
    [pytest.param("tarball", "ansible-core", marks=pytest.mark.sample), ("git", "ansible-core==2.19.*")],
    ids=["tarball on the newest ansible-core", "git URL on ansible-core 2.19"],
)
def test_an_installed_collection_upgrades_a_node(make_lab, tarball, tmp_path, source, requirement):
    lab, programs = make_lab(gpu1="outdated"), controller(requirement)
    env = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "collections"), "PYTHONPATH": ""}
    origin = tarball if source == "tarball" else f"git+file://{CHECKOUT}"
    # The lab's network has no way out, so Galaxy cannot be reached.
    lab.run(programs / "ansible-galaxy", "collection", "install", origin, env=env, cwd=tmp_path, check=True)
    result = lab.run(programs / "ansible-playbook", "gpufleet.rollout.upgrade", env=env, cwd=tmp_path)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output[-8000:]
    assert ("gpu1 done" in output, "skipping:" in output) == (True, False)
    listed = lab.run(programs / "ansible-playbook", "gpufleet.rollout.upgrade", "--list-tasks", env=env, cwd=tmp_path)
    assert str(tmp_path / "collections") in listed.stdout
    assert "DEPRECATION WARNING" not in output
    assert_new(lab, "gpu1")
