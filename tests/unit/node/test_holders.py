import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node import mig
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.gpus import survey_gpus
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.holders import gpu_holders
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.inventory import node_facts
from tests.unit.node.gpu_node import GpuNode

FIRST, SECOND = "0000:19:00.0", "0000:1a:00.0"
UID = "0a1b2c3d-1111-2222-3333-444455556666"
SYSTEMD = f"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{UID.replace('-', '_')}.slice/c.scope"
CGROUPFS = f"4:memory:/kubepods/besteffort/pod{UID}/abc"
DCGM = "0::/system.slice/nvidia-dcgm.service"


def holding(node, pid, name, cgroup, file="/dev/nvidia0"):
    node.process(pid, name, "--token=secret").put(f"/proc/{pid}/cgroup", cgroup + "\n")
    return node.symlink(f"/proc/{pid}/fd/0", "/dev/null").symlink(f"/proc/{pid}/fd/7", file)


@pytest.mark.parametrize("cgroup", [SYSTEMD, CGROUPFS])
def test_services_and_pods_are_named_without_their_command_lines(tmp_path, cgroup):
    node = GpuNode(tmp_path).put(f"/var/log/pods/ml_train-0_{UID}/main/0.log")
    holding(node, 31, "python", cgroup, "/dev/nvidia-uvm")
    holding(node, 30, "python", cgroup)
    holding(node, 40, "nv-hostengine", DCGM).symlink("/proc/40/fd/8", "/dev/nvidia1")
    holding(node, 45, "monitor", DCGM, "/dev/nvidiactl")
    # Minor numbers need not follow the order of the bus.
    for minor, address in enumerate((SECOND, FIRST)):
        node.put(f"/proc/driver/nvidia/gpus/{address}/information", f"Device Minor: \t {minor}\n")
    holding(node, 50, "tail", DCGM, "/var/log/nvidia0")
    assert node_facts(node)["gpu_holders"] == {
        "listed": [
            {"pod": None, "unit": "nvidia-dcgm.service", "command": "monitor", "pid": 45, "gpus": []},
            {
                "pod": None,
                "unit": "nvidia-dcgm.service",
                "command": "nv-hostengine",
                "pid": 40,
                "gpus": [FIRST, SECOND],
            },
            {"pod": "ml/train-0", "unit": None, "command": "python", "pid": 30, "gpus": [SECOND]},
        ],
        "complete": True,
    }


def test_an_unnamed_pod_has_its_uid_and_an_odd_name_is_made_plain(tmp_path):
    (holder,) = gpu_holders(holding(GpuNode(tmp_path), 9, "{{x}}\x1b", SYSTEMD))["listed"]
    assert (holder["pod"], holder["command"]) == (UID, "??x???")


def test_the_list_and_the_search_are_bounded_and_say_so(tmp_path):
    node = GpuNode(tmp_path)
    for pid in range(100, 125):
        holding(node, pid, f"job{pid}", DCGM)
    found = gpu_holders(node, seconds=60)
    assert (len(found["listed"]), found["complete"]) == (20, False)
    assert gpu_holders(node, seconds=-1) == {"listed": [], "complete": False}


@pytest.mark.parametrize(("option", "rc", "on"), [("-dci", 19, True), ("-mig", 255, False), ("-mig", 0, False)])
def test_a_mig_change_that_a_busy_gpu_stops_names_the_holders(tmp_path, option, rc, on):
    node = holding(GpuNode(tmp_path), 40, "nv-hostengine", DCGM).slice(0)
    before = survey_gpus(node).gpus
    node.cards[0].update(mig=on, slices=["1g.10gb"] * on)
    node.program("nvidia-smi", lambda argv: (rc, "In use.", "") if option in argv else node.smi(argv))
    with pytest.raises(RolloutError, match=r"GPU open: nv-hostengine \(PID 40, nvidia-dcgm\.service\)\."):
        mig.ensure_layout(node, before, 5, False)
