"""Every place that names the collection's version, or those of ansible-core, agrees with galaxy.yml and meta/."""

import re

from packaging.specifiers import SpecifierSet

from tests.lab.lab import CHECKOUT

from .controllers import REQUIRES_ANSIBLE, VERSION

# The plugins that came with 1.0.0.
FIRST = {
    "filter": "compat_check cuda_support deadlines driver_branch max_cuda min_driver upgrade_path",
    "lookup": "run",
    "modules": "boot_check cdi cluster_info cluster_lease cluster_scan container_toolkit containerd driver gpu_operator"
    " gpu_sharing mig_layout node_info node_journal node_maintenance node_verify package_info",
    "test": "compatible",
}
RELEASES = re.findall(r"^## (.*)", (CHECKOUT / "CHANGELOG.md").read_text(), re.MULTILINE)


def mentions(pattern):
    files = [CHECKOUT / "README.md", CHECKOUT / "requirements-dev.txt", *CHECKOUT.glob("docs/*.md")]
    return {
        text for file in (*files, *CHECKOUT.glob("examples/*.yml")) for text in re.findall(pattern, file.read_text())
    }


def test_the_changelog_and_the_examples_name_this_version(tarball):
    assert RELEASES[0] == VERSION
    assert mentions(r"gpufleet-rollout-[\d.]+\.tar\.gz") == {tarball.name}


def test_each_plugin_names_the_release_that_added_it():
    pattern = re.compile(r"^ {0,2}version_added: (.*)", re.MULTILINE)
    added = {
        (file.parent.name, file.stem): match[1]
        for file in CHECKOUT.glob("plugins/*/*.*")
        if (match := pattern.search(file.read_text()))
    }
    first = {(kind, name) for kind, names in FIRST.items() for name in names.split()}
    assert {plugin for plugin, version in added.items() if version == "1.0.0"} == first
    assert set(added.values()) <= {"1.0.0", *RELEASES}


def test_every_install_command_asks_for_the_allowed_ansible_core():
    assert set(map(SpecifierSet, mentions(r"ansible-core([<>=][\d.,<>=]+)"))) == {SpecifierSet(REQUIRES_ANSIBLE)}
