"""A node's health before the drain, after it, and in the audit."""

import json
import shutil
import sys

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node import observe
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.gpus import survey_gpus
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.health.baseline import BASELINE
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.inventory import node_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify import run
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.precheck import precheck
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from tests import fleets
from tests.unit.node.fake_host import KERNEL
from tests.unit.node.gpu_node import MANAGER_CONFIG, GpuNode
from tests.unit.node.test_verify import Clock

WIDTH = "PCI/GPU Link Info/Link Width/Current"
VOLATILE, LIFETIME = (f"ECC Errors/{period}/DRAM Uncorrectable" for period in ("Volatile", "Aggregate"))
DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}
NO_CUDA = {"call": "cuInit", "status": 999, "error": "cuInit fails with CUDA_ERROR_UNKNOWN (999)"}


def port(node, number, name=None, **files):
    directory, address = f"/sys/class/infiniband/{name or f'mlx5_{number}'}", f"0000:c{number}:00.0"
    usual = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
    for file, text in (usual | files).items():
        node.put(f"{directory}/ports/1/{file}", text + "\n")
    node.with_pci(address, "1021", "0x020700", driver="mlx5_core", vendor="0x15b3")
    return node.symlink(f"{directory}/device", f"../../../bus/pci/devices/{address}")


def unbind(node, number):
    shutil.rmtree(node.path(f"/sys/class/infiniband/mlx5_{number}"))
    return node


def unplug(node, number):
    shutil.rmtree(node.path(f"/sys/bus/pci/devices/0000:c{number}:00.0"))
    return unbind(node, number)


def says(node, changes):
    node.cards[1]["report"] = changes
    return node


def logs(node, code, rest="pid=1, name=python, Text"):
    return node.put("/dev/kmsg", f"{node.read('/dev/kmsg')}4,9,9,-;NVRM: Xid (PCI:0000:1a:00): {code}, {rest}\n")


def links(node, *active):
    for card, count in zip(node.cards, active, strict=True):
        card["nvlinks"] = count
    return node


def lists(node, name="nvidia-peermem"):
    return node.put("/etc/modules-load.d/rdma.conf", name + "\n")


@pytest.fixture
def node(tmp_path, monkeypatch):
    node = links(GpuNode(tmp_path).put(f"/boot/vmlinuz-{KERNEL}"), 18, 18)
    port(port(port(node, 0), 1), 2, **DOWN)
    containerd = {"version": "2.1.9", "running_version": "2.1.9", "cri_serving": True, "restart_owed": False}
    containerd.update(binary="/usr/bin/containerd", socket="/run/containerd/containerd.sock")
    node.clock = Clock()
    monkeypatch.setattr(observe, "runtime_facts", lambda *_: (containerd, None))
    monkeypatch.setattr(run, "time", node.clock)
    return node


def outcome(call):
    """The failed checks with their messages, and those for which the hardware is blamed."""
    try:
        result = call()
    except RolloutError as error:
        result = error.details
    failed = {check["name"]: check["message"] for check in result["checks"] if check["status"] == "failed"}
    return failed, result.get("hardware_faults", [])


def stage(node, *changes, check_mode=False):
    return outcome(lambda: precheck(node, {"changes": changes, "waived": [], "baseline": True}, check_mode))[0]


def verify(node, **options):
    return outcome(lambda: run.verify(node, {"cdi": False, "timeout": 60, "baseline": True, **options}, False))


def findings(*nodes):
    facts = {}
    for number, node in enumerate(nodes):
        read = json.loads(json.dumps(node_facts(node)))
        ours = {key: read[key] for key in ("gpus", "health", "health_baseline", "gpu_holders") if key in read}
        facts[f"gpu-{number}"] = fleets.current_facts(f"gpu-{number}") | ours
    return [item for item in audit(fleets.fleet_of(fleets.snapshot(facts))) if item["component"] == "node"]


def audited(*nodes):
    return {item["id"]: item["severity"] for item in findings(*nodes)}


def test_a_healthy_node_with_an_unused_port_has_no_failure_and_no_finding(node):
    assert (stage(node), verify(node), audited(node)) == ({}, ({}, []), {})
    assert [argv[-1] for argv in node.ran(sys.executable)] == ["init", "copy", "init"]


WORSE = [
    ("ecc", True, "2 uncorrectable ECC error(s) since its", lambda n: says(n, {VOLATILE: 2, LIFETIME: 2})),
    ("ecc", True, "2 uncorrectable ECC error(s) since staging", lambda n: says(n, {LIFETIME: 2})),
    ("ecc", True, "1 uncorrectable", lambda n: says(n, {"ECC Errors/Volatile/SRAM Uncorrectable SEC-DED": 1})),
    ("ecc", True, "3 uncorrectable", lambda n: says(n, {VOLATILE: None, "ECC Errors/Volatile/Double Bit/Total": 3})),
    ("ecc", True, "than it can repair", lambda n: says(n, {"ECC Errors/Aggregate/SRAM Threshold Exceeded": "Yes"})),
    ("row-remap", True, "failed to remap", lambda n: says(n, {"Remapped Rows/Remapping Failure Occurred": "Yes"})),
    ("row-remap", True, "next reset", lambda n: says(n, {"Remapped Rows/Pending": "Yes"})),
    ("row-remap", True, "next reset", lambda n: says(n, {"Retired Pages/Pending Page Blacklist": "Yes"})),
    ("recovery", False, "action Drain P2P", lambda n: says(n, {"GPU Recovery Action": "Drain P2P"})),
    ("recovery", False, "action Reset", lambda n: says(n, {"GPU Reset Status/Reset Required": "Yes"})),
    ("recovery", False, "action Reset", lambda n: says(n, {WIDTH: "GPU requires reset"})),
    ("pcie", True, "8 PCIe lanes, and had 16", lambda n: says(n, {WIDTH: "8x"})),
    ("nvlink", True, "17 active NVLinks, and had 18", lambda n: links(n, 18, 17)),
    ("nvlink", False, "0 active NVLinks", lambda n: links(n, 0, 0)),
    ("nvlink", True, "fabric as Degraded", lambda n: says(n, {"Fabric/Health/Bandwidth": "Degraded"})),
    ("xid", True, "0000:1a:00.0 has logged Xid 48", lambda n: logs(n, 48)),
    ("xid", False, "Xid 119 (GSP RPC timeout)", lambda n: logs(n, 119)),
    ("rdma", True, "InfiniBand port mlx5_0/1 was active, and is DOWN (Polling)", lambda n: port(n, 0, **DOWN)),
    ("rdma", False, "is INIT (LinkUp)", lambda n: port(n, 0, state="2: INIT")),
    ("rdma", True, "100 Gb/s, and ran at 400", lambda n: port(n, 0, rate="100 Gb/sec (1X NDR)")),
    ("rdma", True, "no longer on the PCI bus", lambda n: unplug(n, 0)),
    ("rdma", True, "mlx5_0/1 is no longer", lambda n: port(unbind(unplug(n, 0), 1), 1, "mlx5_0")),
    ("rdma", False, "is gone", lambda n: unbind(n, 0)),
    ("gpudirect", False, "nvidia_peermem is listed for boot in /etc/modules-load.d/rdma.conf", lists),
    ("cuda", False, "CUDA_ERROR_UNKNOWN", lambda n: setattr(n, "cuda_failure", NO_CUDA)),
    ("health", False, "Pending: Unknown Error", lambda n: says(n, {"Remapped Rows/Pending": "Unknown Error"})),
    ("health", False, "no ECC Errors", lambda n: says(n, {VOLATILE: None, LIFETIME: None})),
    ("health", False, "cannot be searched for Xid", lambda n: n.remove("/dev/kmsg")),
]


@pytest.mark.parametrize(("check", "is_hardware", "message", "damage"), WORSE, ids=[case[2] for case in WORSE])
def test_a_node_that_is_worse_stays_out_and_the_audit_says_the_same(node, check, is_hardware, message, damage):
    assert stage(node) == {}
    damage(node)
    failed, hardware = verify(node)
    assert (list(failed), hardware) == ([check], [check] * is_hardware)
    assert message in failed[check]
    (item,) = findings(node)
    assert item["severity"] == ("warning" if check == "health" else "error")
    # Only the node can look at its bus.
    assert message in item["message"] or "no longer" in message


@pytest.mark.parametrize(
    "change",
    [
        lambda n: says(n, dict.fromkeys((VOLATILE, LIFETIME, WIDTH, "Remapped Rows/Pending"), "N/A")),
        lambda n: says(n, {"GPU Reset Status/Reset Required": "Requested functionality has been deprecated"}),
        lambda n: says(n, {"Remapped Rows/Uncorrectable Error": 4, "ECC Errors/Volatile/DRAM Correctable": 9}),
        lambda n: logs(logs(logs(n, 13), 31), 94),
        lambda n: logs(n, 145, "RLW_CTRL Nonfatal XC0 i0 Link 00 (0x00000003)"),
        lambda n: port(unbind(n, 0), 0, "ibp192s0"),
        lambda n: port(n, 2),
        lambda n: unplug(n, 2),
        lambda n: links(n, 18, 0).slice(1, "7g.80gb"),
        lambda n: links(n, 0, 0).put(MANAGER_CONFIG, "FABRIC_MODE=1\n"),
    ],
)
def test_what_is_unsupported_or_harmless_is_no_failure_and_no_finding(node, change):
    stage(node)
    change(node)
    assert (verify(node), audited(node)) == (({}, []), {})


def test_what_the_node_always_had_is_no_failure(node):
    port(links(says(node, {WIDTH: "8x", LIFETIME: 7}), 12, 12), 1, rate="2.5 Gb/sec (1X SDR)")
    assert (stage(node), verify(node)) == ({}, ({}, []))


def test_a_link_that_has_idled_down_counts_only_once_the_gpu_has_worked(node):
    stage(node)
    says(node, {WIDTH: "8x", "Performance State": "P8"})
    assert audited(node) == {}

    def wake(argv):
        says(node, {})
        return json.dumps({"count": 2, "copied": 2})

    assert list(verify(node)[0]) == ["pcie"]
    assert verify(node.program(sys.executable, wake)) == ({}, [])


def test_a_link_gets_its_time_to_train(node):
    stage(node)
    port(node, 0, **DOWN).clock.on_sleep = lambda: node.clock.now > 40 and port(node, 0)
    assert verify(node) == ({}, [])
    assert 40 < node.clock.now < 60


def test_a_link_that_was_not_waited_for_does_not_keep_a_bad_driver_from_its_rollback(node):
    stage(node)
    failed, hardware = verify(port(node, 0, **DOWN), driver="595")
    assert (list(failed), hardware, node.clock.now) == (["driver", "rdma"], [], 0)


@pytest.mark.parametrize(("flags", "hardware"), [("0x1003", ["rdma"]), ("0x1002", [])])
def test_a_roce_port_whose_interface_nobody_set_up_is_the_softwares_fault(node, flags, hardware):
    stage(port(node, 0, link_layer="Ethernet"))
    port(node, 0, link_layer="Ethernet", state="1: DOWN", phys_state="3: Disabled")
    node.put("/sys/class/infiniband/mlx5_0/device/net/eth2/flags", flags + "\n")
    assert verify(node) == ({"rdma": "RoCE port mlx5_0/1 was active, and is DOWN (Disabled)."}, hardware)


def test_virtual_functions_may_come_and_go(node):
    stage(port(node, 5).symlink("/sys/bus/pci/devices/0000:c5:00.0/physfn", "../0000:c0:00.0"))
    assert verify(unplug(node, 5)) == ({}, [])


def test_a_node_that_was_kept_out_keeps_its_baseline_until_it_is_repaired(node):
    stage(node)
    assert list(verify(port(node, 0, **DOWN))[0]) == ["rdma"]
    assert (list(stage(node)), list(verify(node)[0])) == (["rdma"], ["rdma"])
    assert verify(port(node, 0)) == ({}, [])
    # From here on it serves, so a port that is taken out of use is a warning, and the next staging accepts it.
    assert audited(port(node, 0, **DOWN)) == {"rdma-port-degraded": "warning"}
    assert (stage(node), verify(node), audited(node)) == ({}, ({}, []), {})


def test_a_verification_that_is_killed_while_it_waits_keeps_the_baseline_too(node):
    stage(node)
    port(node, 0, **DOWN).clock.on_sleep = sys.exit
    with pytest.raises(SystemExit):
        verify(node)
    assert list(stage(node)) == ["rdma"]


def test_a_waiver_makes_the_state_the_new_baseline(node):
    stage(node)
    assert list(verify(says(node, {LIFETIME: 1}))[0]) == ["ecc"]
    assert (verify(node, waived=["ecc"]), verify(node), audited(node)) == (({}, []), ({}, []), {})


def test_a_replaced_gpu_is_named_and_has_the_links_of_its_slot_and_its_own_counts(node):
    stage(node)
    before = survey_gpus(node).gpus
    says(node, {LIFETIME: 5}).cards[1]["uuid"] = "GPU-new"
    assert verify(node, gpus=before)[1] == ["gpus"]
    assert list(verify(links(node, 18, 16), gpus=before, waived=["gpus"])[0]) == ["nvlink"]


def test_a_driver_that_cannot_be_asked_at_staging_keeps_the_gpus_earlier_baseline(node):
    stage(node)
    node.program("nvidia-smi", "Driver/library version mismatch", rc=18)
    assert stage(node, "reboot") == {}
    assert list(verify(links(node, 18, 17).program("nvidia-smi", node.smi))[0]) == ["nvlink"]


def test_a_node_without_a_driver_still_has_its_ports_recorded(node):
    node.remove("/proc/driver/nvidia/version")
    assert stage(node, "driver", "reboot") == {}
    assert list(verify(port(node.with_driver(node.driver), 1, **DOWN))[0]) == ["rdma"]


@pytest.mark.parametrize(
    ("check", "ends", "damage"),
    [
        ("ecc", True, lambda n: says(n, {VOLATILE: 1, LIFETIME: 1})),
        ("row-remap", True, lambda n: says(n, {"Remapped Rows/Pending": "Yes"})),
        ("recovery", True, lambda n: says(n, {"GPU Recovery Action": "Reboot"})),
        ("xid", True, lambda n: logs(n, 79)),
        ("row-remap", False, lambda n: says(n, {"Remapped Rows/Remapping Failure Occurred": "Yes"})),
        ("gpudirect", False, lists),
        ("cuda", False, lambda n: setattr(n, "cuda_failure", NO_CUDA)),
    ],
)
def test_a_fault_before_the_drain_holds_the_node_unless_the_planned_reboot_ends_it(node, check, ends, damage):
    damage(node)
    assert list(stage(node, "containerd")) == [check]
    assert list(stage(node, "driver", "reboot")) == [check] * (not ends)


def test_cuda_is_excused_before_the_drain_only_by_a_cause_that_the_plan_fixes(node):
    node.cuda_failure = {"call": "dlopen", "error": "libcuda.so.1: cannot open shared object file"}
    assert (list(stage(node, "reboot")), list(stage(node, "driver", "reboot"))) == (["cuda"], [])
    says(node, {"GPU Recovery Action": "Reset"}).cuda_failure = NO_CUDA
    assert (list(stage(node)), list(stage(node, "reboot"))) == (["recovery", "cuda"], [])


def test_cuda_waits_for_the_fabric_and_shares_its_waiver(node):
    node.cuda_failure = {**NO_CUDA, "status": 802}
    node.clock.on_sleep = lambda: setattr(node, "cuda_failure", None)
    assert verify(node) == ({}, [])
    node.cuda_failure, node.cards[0]["fabric"] = {**NO_CUDA, "status": 802}, "In Progress, N/A"
    assert (list(stage(node)), verify(node, waived=["fabric"])) == (["fabric"], ({}, []))


def test_check_mode_and_the_audit_write_nothing_and_load_no_module(node):
    node.remove("/dev/nvidia-uvm")
    before = node.files()
    assert (stage(node, check_mode=True), audited(node)) == ({}, {})
    assert (node.files(), node.ran(sys.executable)) == (before, [])


def test_the_other_gpus_are_read_when_one_is_lost_and_its_xid_blames_the_hardware(node):
    stage(node)
    logs(links(node, 17, 18), 79).cards[1]["lost"] = True
    failed, hardware = verify(node)
    assert (set(failed), hardware) == ({"gpus", "xid", "nvlink"}, ["xid"])


def test_the_gpu_operators_driver_is_started_in_its_own_root(node):
    node.remove("/usr/bin/nvidia-smi")
    node.put("/run/nvidia/driver/usr/bin/nvidia-smi").program("chroot", lambda argv: node.smi(argv[2:]))
    assert verify(node) == ({}, [])
    assert node.ran(sys.executable)[0][-2:] == ["/run/nvidia/driver", "copy"]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"schema": 1, "held": false, "gpus": [{}], "ports": []}'])
def test_a_damaged_baseline_is_named_before_the_drain(node, text):
    node.put(BASELINE, text)
    with pytest.raises(RolloutError, match=r"health\.json is damaged.*Delete it"):
        precheck(node, {"changes": [], "waived": [], "baseline": True}, False)
    assert "health baseline" in node_facts(node)["problems"][0]["message"]


def test_without_a_baseline_the_audit_compares_a_gpu_with_its_neighbours(node):
    says(links(node, 18, 17), {WIDTH: "8x"})
    assert audited(node) == {"gpu-pcie-narrow": "warning", "gpu-nvlink-degraded": "warning"}
    # A slot of 8 lanes, and a card without a bridge.
    assert audited(says(links(node, 12, 0), {WIDTH: "8x", WIDTH.replace("Current", "Max"): "8x"})) == {}


def test_without_a_baseline_the_audit_compares_a_port_with_most_like_nodes(tmp_path):
    nodes = [port(port(GpuNode(tmp_path / name), 0), 1, **DOWN) for name in "abc"]
    port(nodes[2], 0, **DOWN)
    assert [(item["subject"], item["id"]) for item in findings(*nodes)] == [("gpu-2", "rdma-port-degraded")]
    assert findings(*nodes[1:]) == []


def test_the_audit_says_who_has_each_gpu_open(node):
    node.process(40, "nv-hostengine").put("/proc/40/cgroup", "0::/system.slice/nvidia-dcgm.service\n")
    node.symlink("/proc/40/fd/7", "/dev/nvidia1")
    node.put("/proc/driver/nvidia/gpus/0000:1a:00.0/information", "Device Minor: \t 1\n")
    (item,) = findings(node)
    assert item["message"] == "GPU 0000:1a:00.0 is held open by nv-hostengine (PID 40, nvidia-dcgm.service)."
    assert item["severity"] == "info"


@pytest.mark.parametrize("answer", [(3, "", ""), "GPU 0: NVIDIA H100 (UUID: GPU-00000000-aaaa)\nNot Supported\n"])
def test_nvlinks_that_a_new_driver_no_longer_supports_are_lost(node, answer):
    stage(links(node, 18, 0))
    node.program("nvidia-smi", lambda argv: answer if argv[0] == "nvlink" else node.smi(argv))
    assert verify(node) == ({"nvlink": "GPU 0000:19:00.0 has 0 active NVLinks, and had 18."}, [])
    assert (verify(node, waived=["nvlink"]), stage(node), verify(node), audited(node)) == (({}, []), {}, ({}, []), {})
