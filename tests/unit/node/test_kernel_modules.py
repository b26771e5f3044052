"""The driver's module and libraries under the names that packages give them."""

import posixpath

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver import driver_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.boot import check_boot
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.initramfs import initramfs_problem
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.module import KernelModule, module_for
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.settings import configured_cdmm
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.system import System
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from tests.unit.node.fake_host import KERNEL, FakeHost

VERSION = "535.274.02"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
NAMES = [
    "nvidia-tesla-535",
    "nvidia-current",
    "nvidia-current-open",
    "nvidia-tesla",
    "nvidia-legacy-390xx",
    "nvidia_384",
]


def with_modules(host, versions):
    """`versions` is by file name. modinfo finds a module by that name, and by no other."""

    def modinfo(argv):
        name = posixpath.basename(argv[-1]).partition(".ko")[0]
        if name not in versions:
            return 1, "", f"modinfo: ERROR: Module {name} not found."
        return (
            f"filename: /lib/modules/{KERNEL}/updates/dkms/{name}.ko.xz\nversion: {versions[name]}\nlicense: NVIDIA\n"
        )

    index = "".join(f"updates/dkms/{name}.ko.xz:\n" for name in versions)
    return host.program("modinfo", modinfo).put(f"/lib/modules/{KERNEL}/modules.dep", index)


@pytest.fixture
def host(tmp_path):
    return FakeHost(tmp_path).with_os().with_gpus("20B5").put(f"/boot/vmlinuz-{KERNEL}")


@pytest.mark.parametrize("name", NAMES)
def test_a_renamed_module_is_found(host, name):
    with_modules(host, {"nvidia-fs": "2.26.6", f"{name}-uvm": "1", name: VERSION})
    assert driver_facts(host, None, System(host))["on_disk"] == VERSION


@pytest.mark.parametrize(
    "line",
    ["install nvidia modprobe -i nvidia-site $CMDLINE_OPTS", "alias nvidia nvidia-site", "alias\tnvidia\tnvidia-site"],
)
def test_of_several_modules_the_one_that_modprobe_would_load_counts(host, line):
    with_modules(host, {"nvidia": "580.1.2", "nvidia-current": "550.1.2", "nvidia-site": VERSION})
    assert module_for(host.put("/etc/modprobe.d/nvidia.conf", line + "\n"), KERNEL).version == VERSION


def test_a_sites_own_install_command_is_no_redirection(host):
    line = "install nvidia /sbin/modprobe --ignore-install nvidia && /sbin/modprobe nvidia-uvm\n"
    with_modules(host, {"nvidia": VERSION, "nvidia-uvm": "1"}).put("/etc/modprobe.d/site.conf", line)
    assert module_for(host, KERNEL).version == VERSION


def test_a_redirection_to_a_module_that_is_gone_loads_nothing(host):
    with_modules(host, {"nvidia": VERSION}).put("/etc/modprobe.d/a.conf", "install nvidia modprobe -i nvidia-current\n")
    assert module_for(host, KERNEL) is None


def test_a_rollback_to_a_renamed_module_may_reboot(host):
    with_modules(host, {"nvidia-tesla-535": VERSION}).with_driver("580.178.04")
    host.put(f"{LIBRARIES}/nvidia/tesla-535/libnvidia-ml.so.{VERSION}")
    assert check_boot(System(host), None, find_version(VERSION), "proprietary", False)["reboot_required"]


@pytest.mark.parametrize("directory", [f"{LIBRARIES}/nvidia/tesla-535", "/usr/lib64/nvidia", "/usr/lib/nvidia-535"])
def test_libraries_in_a_directory_of_their_own(host, directory):
    host.put(f"{directory}/libnvidia-ml.so.{VERSION}")
    assert driver_facts(host, None, System(host))["libraries"] == VERSION


def test_of_several_libraries_the_chosen_alternative_counts(host):
    for directory, version in {"current": "550.163.01", "tesla-535": VERSION}.items():
        host.put(f"{LIBRARIES}/nvidia/{directory}/libnvidia-ml.so.{version}")
        host.symlink(f"{LIBRARIES}/nvidia/{directory}/libnvidia-ml.so.1", f"libnvidia-ml.so.{version}")
    alternative = "/etc/alternatives/nvidia--libnvidia-ml.so.1-x86_64-linux-gnu"
    host.symlink(f"{LIBRARIES}/libnvidia-ml.so.1", alternative)
    host.symlink(alternative, f"{LIBRARIES}/nvidia/tesla-535/libnvidia-ml.so.1")
    assert driver_facts(host, None, System(host))["libraries"] == VERSION


@pytest.mark.parametrize(
    ("packed", "is_stale"), [("nvidia-tesla-535", True), ("nvidia-wmi-ec-backlight", False), ("nvidiafb", False)]
)
def test_a_renamed_module_in_the_initramfs(host, packed, is_stale):
    member = f"usr/lib/modules/{KERNEL}/updates/dkms/{packed}.ko.xz"

    def unpack(argv):
        host.put(f"/var/tmp/{posixpath.basename(argv[1])}/{member}")

    with_modules(host, {packed: VERSION}).put(f"/boot/initrd.img-{KERNEL}").put("/var/tmp/.keep")
    host.program("lsinitramfs", member + "\n").program("unmkinitramfs", unpack)
    problem = initramfs_problem(host, KERNEL, KernelModule("/nvidia.ko", "580.178.04", "open", ""))
    assert (VERSION in (problem or "")) is is_stale


@pytest.mark.parametrize(("name", "cdmm"), [("nvidia_current", True), ("nvidia-tesla-535", False)])
def test_options_count_under_the_name_that_is_loaded(host, name, cdmm):
    lines = f"install nvidia modprobe -i nvidia-current\noptions {name} NVreg_CoherentGPUMemoryMode=driver\n"
    assert configured_cdmm(host.put("/etc/modprobe.d/nvidia.conf", lines), find_version("580.178.04")) is cdmm
