"""examples/execution-environment.yml, through the real ansible-builder, as far as it goes with no container engine."""

import re
import shutil
import sys

import pytest

from tests.integration.runner.job import Job
from tests.lab.errors import call
from tests.lab.lab import CHECKOUT

from .conftest import BIN
from .controllers import REQUIREMENTS, assert_rolled, controller, prepare_roll


@pytest.fixture(scope="module")
def context(tarball, tmp_path_factory):
    """The build context, and in it what the galaxy and builder stages make of it."""
    directory = tmp_path_factory.mktemp("image")
    for file in (tarball, CHECKOUT / "examples/execution-environment.yml"):
        shutil.copy(file, directory)
    (directory / "helm").touch()
    call(BIN / "ansible-builder", "create", "--output-filename=Containerfile", cwd=directory)
    context = directory / "context"
    install = ("collection", "install", "--offline", "-r", "requirements.yml", "--collections-path", context / "share")
    call(BIN / "ansible-galaxy", *install, "--force", cwd=context / "_build")
    written = ("--write-pip=requirements.txt", "--write-bindep=bindep.txt")
    call(sys.executable, "_build/scripts/introspect.py", "introspect", "share", *written, cwd=context)
    return context


def found(context, name):
    return [line.partition("#")[0].strip() for line in (context / name).read_text().splitlines()]


def test_the_context_holds_every_file_that_the_image_copies(context):
    sources = re.findall(r"^COPY (_build\S*)", (context / "Containerfile").read_text(), re.MULTILINE)
    assert "_build/bin/helm" in sources
    assert [source for source in sources if not (context / source).exists()] == []


def test_the_collections_dependencies_are_picked_up(context):
    # ansible-builder leaves PyYAML out, which comes with ansible-core.
    assert found(context, "requirements.txt") == [line for line in REQUIREMENTS if not line.startswith("PyYAML")]
    assert "openssh-clients [platform:rpm]" in found(context, "bindep.txt")
    # The image's build ends where bindep exits with 2, which is for a file that it cannot parse.
    assert call(BIN / "bindep", "-l", "newline", cwd=context, check=False).returncode in (0, 1)


def test_the_images_python_packages_run_a_job(make_lab, context):
    lab = make_lab(api_only=True)
    arguments = dict(re.findall(r'^ARG (\w+)="(.*)"', (context / "Containerfile").read_text(), re.MULTILINE))
    python = arguments["PYCMD"].removeprefix("/usr/bin/python")
    binaries = controller(python, *arguments["ANSIBLE_INSTALL_REFS"].split(), *found(context, "requirements.txt"))
    prepare_roll(lab, binaries)
    job = Job(lab, env={"PATH": f"{binaries}:/usr/bin:/bin", "ANSIBLE_COLLECTIONS_PATH": str(context / "share")})
    assert job.wait() == "failed"
    assert_rolled(lab, job.output)
