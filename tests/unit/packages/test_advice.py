"""Advice names the variable that a playbook's user types."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.action.driver import choose_flavor
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.names import driver_repository, package_names
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.resolve import choose_prebuilt
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.apt import Apt
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.keys import trusted_key
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.toolkit.install import _resolve as resolve_toolkit
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import NodeSettings, known_names

from .test_sources import system

EMPTY_INDEX = SimpleNamespace(offered=lambda *names: {}, caveat="")
NO_GPU = {"gpus": [], "driver": {"installed": None, "on_disk_flavor": None, "packages": {}}}


class BusyApt(Apt):
    def busy(self):
        return True


MISTAKES = {
    "rollout_lock_timeout": lambda: BusyApt(None, lock_timeout=-1).wait(),
    "rollout_repositories.driver": lambda: driver_repository(system(version="18.04"), None),
    "rollout_repositories": lambda: trusted_key(b"", [], "file"),
    "rollout_toolkit": lambda: resolve_toolkit(None, EMPTY_INDEX, find_version("1.20")),
    "rollout_driver_source": lambda: package_names(system("debian", "13"), "distro"),
    "rollout_package_names": lambda: package_names(system(), "nvidia", {"opne": []}),
    "rollout_driver_modules": lambda: choose_prebuilt(None, None, package_names(system(), "nvidia"), "prebuilt"),
    "rollout_driver_flavor": lambda: choose_flavor(load_matrix(), NO_GPU, find_version("580"), "auto"),
}


@pytest.mark.parametrize("variable", MISTAKES)
def test_the_error_names_a_variable_that_exists(variable):
    with pytest.raises(RolloutError, match=variable):
        MISTAKES[variable]()
    assert variable.partition(".")[0] in known_names(NodeSettings)
