"""Which failures on a serving node keep it from being drained, and which the planned changes fix."""

import os
import shutil

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node import observe
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.gpus import survey_gpus
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.precheck import precheck
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.run import verify
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.node import with_runtime_schemas
from tests.unit.node.fake_host import KERNEL
from tests.unit.node.gpu_node import GpuNode
from tests.unit.node.secure_boot_node import SHIM

UPGRADE = ["driver", "containerd", "toolkit", "cdi", "reboot"]
MISMATCH = (18, "Failed to initialize NVML: Driver/library version mismatch\n", "")


@pytest.fixture
def node(tmp_path, monkeypatch):
    node = GpuNode(tmp_path).put(f"/boot/vmlinuz-{KERNEL}")
    node.program("runc", lambda argv: node.listing() if "run" in argv else "")
    node.containerd = {"version": "1.7.24", "running_version": "1.7.24", "cri_serving": True, "restart_owed": False}
    node.containerd.update(binary="/usr/bin/containerd", socket="/run/containerd/containerd.sock")
    monkeypatch.setattr(observe, "runtime_facts", lambda *_: (node.containerd, None))
    return node


def statuses(node, changes=UPGRADE, waived=()):
    try:
        checks = precheck(node, with_runtime_schemas({"changes": changes, "waived": waived}), False)["checks"]
    except RolloutError as error:
        checks = error.details["checks"]
    return {check["name"]: check["status"] for check in checks}


def failed(node, changes=UPGRADE):
    return [name for name, status in statuses(node, changes).items() if status == "failed"]


def test_a_node_without_a_spec_gets_a_container_from_one_that_is_never_written(node):
    health = ["ecc", "row-remap", "recovery", "xid", "pcie", "cuda"]
    assert statuses(node) == dict.fromkeys(["driver", "gpus", "runtime", "boot", "cdi", *health], "passed")
    assert node.glob("/etc/cdi/*") == node.glob("/var/run/cdi/*") == []
    assert node.ran("nvidia-modprobe") == node.ran("modprobe") == []


def test_a_container_that_cannot_start_is_not_blamed_on_the_old_toolkit(node):
    node.program("runc", lambda argv: (1, "", "permission denied") if "run" in argv else "")
    assert failed(node) == ["cdi"]


@pytest.mark.parametrize(("changes", "expected"), [(UPGRADE, []), (["driver", "cdi", "reboot"], ["cdi"])])
def test_a_toolkit_that_makes_no_spec_is_excused_only_if_it_is_replaced(node, changes, expected):
    node.program("nvidia-ctk", lambda argv: (1, "", "failed to generate CDI spec"))
    assert failed(node, changes) == expected


def test_specs_that_the_cdi_step_would_refuse_are_found_now(node):
    node.save_spec("/etc/cdi/site-a.yaml").save_spec("/etc/cdi/site-b.yaml")
    assert failed(node) == ["cdi"]


@pytest.mark.parametrize(("changes", "expected"), [(UPGRADE, []), (["containerd", "cdi"], ["driver"])])
def test_a_version_mismatch_is_fixed_by_a_reboot_and_by_nothing_else(node, changes, expected):
    node.program("nvidia-smi", lambda argv: MISMATCH)
    assert failed(node, changes) == expected


@pytest.mark.parametrize("answer", [(0, "a shape that nobody has seen\n", ""), (124, "", ""), (6, "No devices", "")])
def test_a_new_driver_is_no_excuse_for_an_nvidia_smi_that_cannot_be_read(node, answer):
    node.program("nvidia-smi", lambda argv: answer)
    assert set(failed(node)) & {"driver", "gpus"}


def test_a_fabric_that_is_down_holds_the_node_unless_it_is_waived(node):
    for card in node.cards:
        card["fabric"] = "In Progress, N/A"
    assert failed(node, ["containerd", "cdi"]) == ["fabric"]
    assert statuses(node, ["containerd", "cdi"], ["fabric"])["fabric"] == "waived"


def test_a_waived_check_neither_fails_the_node_afterwards_nor_spares_it_the_container(node):
    node.save_spec("/etc/cdi/nvidia.yaml").cards[0]["fabric"] = "In Progress, N/A"
    options = with_runtime_schemas({"cdi": True, "timeout": 3600, "waived": ["fabric"], "gpus": survey_gpus(node).gpus})
    checks = {check["name"]: check["status"] for check in verify(node, options, False)["checks"]}
    assert (checks["fabric"], checks["cdi"]) == ("waived", "passed")


def test_a_mig_profile_that_could_not_be_made_again_is_found_before_the_reboot(node):
    assert failed(node.slice(0, "1g.10gb", "2g.20gb")) == []
    assert set(failed(node.slice(0, "1g.10tb"))) & {"mig", "gpus"}


def test_a_boot_that_would_stop_at_shims_prompt_is_found_before_the_drain(node):
    for name, value in {"MokSB": bytes(40), "MokTimeout": b"\xff" * 4}.items():
        node.put(f"/sys/firmware/efi/efivars/{name}-{SHIM}", b"\7\0\0\0" + value)
    assert (failed(node), failed(node, ["containerd"])) == (["boot"], [])


def test_the_next_boot_is_checked_only_where_there_is_one(node):
    node.put(f"/boot/initrd.img-{KERNEL}").program("lsinitramfs", lambda argv: (1, "", "cpio: premature end"))
    assert (failed(node), failed(node, ["containerd"])) == (["boot"], [])
    node.remove(f"/boot/vmlinuz-{KERNEL}")
    node.remove(f"/boot/initrd.img-{KERNEL}")
    assert failed(node) == ["boot"]


@pytest.mark.parametrize(("manager", "expected"), [("580.178.04-1", ["fabric"]), ("580.173.02-1", []), (None, [])])
def test_a_fabric_that_is_down_is_excused_only_by_its_own_managers_package(node, manager, expected):
    # libnvidia-nscq is missing each time, and the fabric does not need it.
    installed = {"dpkg": "1.22", "nvidia-kernel-open-dkms": "580.178.04-1", "nvidia-driver-cuda": "580.178.04-1"}
    installed |= {"nvidia-fabricmanager": manager} if manager else {}
    rows = "".join(f"{name}\tamd64\t{version}\tinstall ok installed\tx\n" for name, version in installed.items())
    node.put("/proc/driver/nvidia-nvswitch/devices/x").program("apt-get").program("dpkg-query", rows)
    for card in node.cards:
        card["fabric"] = "state  Completed, status Insufficient Resources"
    assert failed(node) == expected


def test_a_lost_gpu_names_the_spec_too_so_that_both_can_be_waived(node):
    node.cards[1]["lost"] = True
    assert failed(node) == ["gpus", "cdi"]


def test_a_mig_layout_that_cannot_be_read_is_not_lost_to_a_reboot(node):
    node.program("nvidia-smi", lambda argv: MISMATCH).put("/proc/driver/nvidia/capabilities/gpu0/mig/gi1/access")
    assert (failed(node), failed(node, [*UPGRADE, "mig"])) == (["mig"], [])


def test_a_new_driver_needs_room_for_a_second_initramfs(node):
    image = node.put(f"/boot/initrd.img-{KERNEL}").program("lsinitramfs").path(f"/boot/initrd.img-{KERNEL}")
    assert failed(node) == []
    os.truncate(image, shutil.disk_usage(image).free * 2)
    assert failed(node) == ["boot"]
