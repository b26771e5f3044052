"""The built collection, as Ansible's own tools see it. No lab is needed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ansible_test
import pytest

from .conftest import BIN
from .controllers import VERSION

# The checks that ansible-test runs without building an environment of its own, which takes a download.
OFFLINE_CHECKS = (
    "action-plugin-docs",
    "compile",
    "empty-init",
    "ignores",
    "line-endings",
    "no-assert",
    "no-get-exception",
    "no-illegal-filenames",
    "no-smart-quotes",
    "replace-urlopen",
    "shebang",
    "symlinks",
    "use-argspec-type-path",
    "use-compat-six",
)


def run(unpacked, *argv, cwd=None, **env):
    env = {
        **os.environ,
        "ANSIBLE_COLLECTIONS_PATH": str(unpacked.parents[2]),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        **env,
    }
    return subprocess.run(argv, cwd=cwd or unpacked, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_the_tarball_holds_only_what_users_need(unpacked):
    assert {path.name for path in unpacked.iterdir()} == {
        *("FILES.json", "MANIFEST.json", "LICENSE", "CHANGELOG.md", "README.md", "bindep.txt", "requirements.txt"),
        *("docs", "examples", "meta", "playbooks", "plugins", "roles"),
    }
    assert "pyc" not in (unpacked / "FILES.json").read_text()


def test_sanity(unpacked):
    checks = [f"--test={name}" for name in OFFLINE_CHECKS]
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    result = run(unpacked, "ansible-test", "sanity", "--local", "--python", version, *checks)
    assert result.returncode == 0, result.stdout + result.stderr


def test_validate_modules(unpacked):
    directory = Path(ansible_test.__file__).parent / "_util/controller/sanity/validate-modules"
    modules = sorted(str(path.relative_to(unpacked)) for path in unpacked.glob("plugins/modules/*.py"))
    collection = ["--collection", "ansible_collections/gpufleet/rollout", "--collection-version", VERSION]
    command = [sys.executable, directory / "validate.py", "--format", "json", "--arg-spec", *collection, *modules]
    result = run(unpacked, *command)
    errors = {path: [item["msg"] for item in found["errors"]] for path, found in json.loads(result.stdout).items()}
    assert {path: found for path, found in errors.items() if found} == {}
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("kind", "pattern"), [("module", "plugins/modules/*.py"), ("role", "roles/*")])
def test_everything_has_an_ansible_doc_page(unpacked, kind, pattern):
    names = sorted(f"gpufleet.rollout.{path.stem}" for path in unpacked.glob(pattern))
    result = run(unpacked, "ansible-doc", "--type", kind, "--json", *names)
    assert sorted(json.loads(result.stdout)) == names, result.stderr


@pytest.mark.parametrize(
    ("library", "playbook", "variable"),
    [
        ("tomlkit", "plan", "rollout_snapshot={}/examples/fleet/snapshot.json"),
        ("jmespath", "cluster_audit", "rollout_manifests={}/examples/manifests"),
        ("kubernetes", "cluster_audit", "rollout_kubeconfig={}/examples/rbac/upgrade.yaml"),
    ],
)
def test_a_missing_library_gives_the_install_command(unpacked, tmp_path, library, playbook, variable):
    (tmp_path / f"{library}.py").write_text(f"raise ModuleNotFoundError(name={library!r})\n")
    command = ["ansible-playbook", f"gpufleet.rollout.{playbook}", "-e", variable.format(unpacked)]
    result = run(unpacked, *command, cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert result.returncode != 0
    assert "pip install" in json.loads((tmp_path / "rollout-report/report.json").read_text())["verdict"]["headline"]
