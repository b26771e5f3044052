"""Our reading and editing of configs, against `config dump` of real containerd binaries.

The lab's cache has a 1.7 and a 2.1. CONTAINERD_BINARIES adds others, as paths with colons between them.
"""

import functools
import os
import subprocess
import tomllib

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd import plan_config
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd.checks import DEFAULTS
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd.document import ConfigError, Document
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd.effective import effective, runtimes
from tests.lab import base_image, host

from .configs import OLD, RUNTIME, SETTINGS, V2, generate

RUNTIME_KEYS = ("runtime_type", "base_runtime_spec", "options.BinaryName", "options.SystemdCgroup")


def find(table, path):
    return functools.reduce(lambda found, name: (found or {}).get(name), path.split("."), table)


class Containerd:
    def __init__(self, *command):
        self._command = command
        self.version = find_version(self.run("--version").stdout.split()[2])
        self.defaults = self._watched(tomllib.loads(self.run("config", "default").stdout)["plugins"])

    def run(self, *arguments):
        return subprocess.run([*self._command, *arguments], capture_output=True, text=True, check=False, timeout=60)

    def reads(self, main):
        """None where it refuses the files."""
        dump = self.run("--config", main, "config", "dump")
        return None if dump.returncode else self._watched(tomllib.loads(dump.stdout)["plugins"])

    def _watched(self, plugins):
        is_old = self.version.parts < (2,)
        found = {
            name: find(plugins[OLD], old) if is_old else find(plugins[plugin], new)
            for name, (old, plugin, new, _values) in SETTINGS.items()
        }
        for name, runtime in plugins[OLD if is_old else RUNTIME]["containerd"]["runtimes"].items():
            found.update({f"{name}: {key}": find(runtime, key) for key in RUNTIME_KEYS})
        return {name: value for name, value in found.items() if value}

    def predicted(self, documents):
        try:
            values = effective(documents, self.version)
        except ConfigError:
            return None
        found = {
            name: values.get(("plugins", plugin, *new.split(".")), self.defaults.get(name))
            for name, (_old, plugin, new, _values) in SETTINGS.items()
        }
        for name, runtime in runtimes(values, self.version).items():
            found.update({f"{name}: {key}": runtime.get(tuple(key.split("."))) for key in RUNTIME_KEYS})
        return {name: value for name, value in found.items() if value}


@pytest.fixture(scope="module")
def binaries(_lab_machine):
    host.install(host.NODE_NEEDS)
    # With the image's own loader, since this machine's glibc may be older.
    libraries = base_image.directory() / "root/usr/lib/x86_64-linux-gnu"
    loader = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries)
    found = [
        Containerd(*loader, base_image.unpacked(age, "containerd") / "usr/bin/containerd") for age in ("old", "new")
    ]
    found += [Containerd(path) for path in os.environ.get("CONTAINERD_BINARIES", "").split(":") if path]
    return sorted(found, key=lambda binary: binary.version)


def write(documents):
    for document in documents:
        os.makedirs(os.path.dirname(document.path), exist_ok=True)
        with open(document.path, "w") as file:
            file.write(document.text)
    return documents[0].path


def check_edit(documents, current, before, target, migrate):
    """Whether the config was accepted. If so, the target has the runtime and CDI, and the site's settings stay."""
    facts = {
        "owner": "host",
        "source": "tarball",
        "version": current.version.text,
        "running_version": current.version.text,
        "config_path": documents[0].path,
        "config_files": [{"path": document.path, "text": document.text} for document in documents],
        "deprecations": [],
    }
    plan = plan_config(facts, target.version, None, False, migrate)
    if any(item["severity"] == "error" for item in plan.findings):
        return False
    edits = {change.path: change.after for change in plan.changes}
    after = target.reads(write([Document(item.path, edits.get(item.path, item.text)) for item in documents]))
    context = f"{current.version} to {target.version}:\n{plan.diff}"
    assert after, context
    assert after["cdi"], context
    if target.version.parts >= (2,):
        assert after["nvidia: runtime_type"] == V2, context
        assert "nvidia-container-runtime" in after["nvidia: options.BinaryName"], context
    if migrate and any(document.version > documents[0].version for document in documents):
        return True  # The migration is to bring back what the newer drop-in has hidden.
    ours = ("cdi", "nvidia: runtime_type", "nvidia: options", "gpu: options.SystemdCgroup")
    for name in {*before, *after}:
        is_default = before.get(name) == current.defaults.get(name) and after.get(name) == target.defaults.get(name)
        is_added = name.startswith(("nvidia:", "runc: runtime_type")) and name not in before
        if not (is_default or is_added or name.startswith(ours)):
            assert after.get(name) == before.get(name), f"{name}, {context}"
    return True


@pytest.mark.parametrize("seeds", [pytest.param(range(40), marks=pytest.mark.sample), range(40, 400)], ids=str)
def test_configs_are_read_and_edited_as_containerd_reads_them(binaries, tmp_path, seeds):
    accepted = []
    for seed in seeds:
        documents = [Document(f"{tmp_path}/{seed}/{name}", text) for name, text in generate(seed).items()]
        main = write(documents)
        read = {binary: binary.reads(main) for binary in binaries}
        for binary, real in read.items():
            assert binary.predicted(documents) == real, f"{binary.version} on {main}"
        for index, current in enumerate(binaries):
            for target in binaries[index:] if read[current] else ():
                accepted.append(check_edit(documents, current, read[current], target, migrate=seed % 4 == 0))
    assert sum(accepted) > len(accepted) / 2


@pytest.mark.sample
def test_the_defaults_that_we_rely_on_are_containerds(binaries, tmp_path):
    for binary in binaries:
        document = Document(f"{tmp_path}/config.toml", binary.run("config", "default").stdout)
        values = effective([document], binary.version)
        assert {key: values.get(key) for key in DEFAULTS} == DEFAULTS
