import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node import observe
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.gpus import survey_gpus
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify import run
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.node import with_runtime_schemas
from tests.unit.node.gpu_node import MANAGER_CONFIG, NO_FABRIC, GpuNode

SPEC = "/etc/cdi/nvidia.yaml"
READY = "state  Completed, status Success"


class Clock:
    def __init__(self):
        self.now, self.on_sleep = 0, lambda: None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.on_sleep()


@pytest.fixture
def node(tmp_path, monkeypatch):
    node = GpuNode(tmp_path).save_spec(SPEC)
    node.program("ctr", lambda argv: node.listing() if "run" in argv else "")
    node.containerd = {"version": "2.1.9", "running_version": "2.1.9", "cri_serving": True}
    node.containerd.update(binary="/usr/bin/containerd", socket="/run/containerd/containerd.sock")
    node.crio, node.clock = None, Clock()
    monkeypatch.setattr(observe, "runtime_facts", lambda *_: (node.containerd, node.crio))
    monkeypatch.setattr(run, "time", node.clock)
    return node


def verify(node, check_mode=False, **options):
    result = run.verify(node, with_runtime_schemas({"cdi": True, "timeout": 60, **options}), check_mode)
    return {check["name"]: check for check in result["checks"]}


def fails(node, name, message, **options):
    with pytest.raises(RolloutError, match=message) as caught:
        verify(node, **options)
    assert [check["name"] for check in caught.value.details["checks"] if check["status"] == "failed"] == [name]


def with_fabric(node, *states):
    for card, state in zip(node.cards, states, strict=True):
        card["fabric"] = state
    return node


def with_switch(node):
    return node.with_pci("0005:00:00.0", "1af1", "0x068000")


def test_a_healthy_node_passes_and_keeps_nothing(node):
    checks = verify(node, driver="R580", flavor="open", containerd="2.1", gpus=survey_gpus(node).gpus)
    assert {name: check["status"] for name, check in checks.items()} == dict.fromkeys(
        ["driver", "gpus", "runtime", "ecc", "row-remap", "recovery", "xid", "cuda", "cdi"], "passed"
    )
    assert node.glob("/var/cache/gpufleet-rollout/*") == []


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("driver", {"driver": 595}, "580.178.04 is loaded, not 595"),
        ("driver", {"flavor": "proprietary"}, "not the proprietary one"),
        ("gpus", {"gpus": "8"}, "2 GPUs answer, not 8"),
        ("runtime", {"containerd": "2.3"}, "containerd 2.1.9, not containerd 2.3"),
        ("toolkit", {"toolkit": "1.20.0"}, "is absent, not 1.20.0"),
        ("modules", {"extra_modules": ["nvidia-peermem"]}, "not loaded: nvidia_peermem"),
    ],
)
def test_a_missed_target_fails_without_waiting(node, name, options, message):
    fails(node, name, message, **options)
    assert node.clock.now == 0


def test_a_daemon_older_than_its_binary_fails(node):
    node.containerd["running_version"] = "1.7.24"
    fails(node, "runtime", "1.7.24 and 2.1.9", containerd="2.1")


def test_a_driver_whose_libraries_mismatch_fails(node):
    fails(node.program("nvidia-smi", "Driver/library version mismatch", rc=18), "driver", "does not work.*mismatch")


def test_a_gpu_that_left_the_bus_or_was_swapped_is_named(node):
    before = survey_gpus(node).gpus
    node.cards[1]["uuid"] = "GPU-other"
    fails(node, "gpus", "replaced: 0000:1a:00.0 is GPU-other, not GPU-00000001-aaaa", gpus=before)
    node.cards.pop()
    node.remove("/sys/bus/pci/devices/0000:1a:00.0/vendor")
    fails(node, "gpus", r"1 of 2 GPUs are missing: 0000:1a:00.0 \(GPU-00000001-aaaa\)", gpus=before)


def test_a_gpu_on_the_bus_that_does_not_answer_fails_unless_it_is_passed_through(node):
    fails(node.with_pci("0000:c0:00.0", "2330", driver=None), "gpus", "0000:c0:00.0")
    assert "1 are passed through" in verify(node.with_pci("0000:c0:00.0", "2330", driver="vfio-pci"))["gpus"]["message"]


def test_a_lost_gpu_is_named_and_the_driver_is_not_blamed(node):
    before = survey_gpus(node).gpus
    node.cards[1]["lost"] = True
    fails(node, "gpus", r"1 of 2 GPUs are missing: 0000:1a:00.0 .*GPU is lost", gpus=before)
    node.cards[0]["lost"] = True
    fails(node, "gpus", "2 of 2 GPUs are missing", gpus=before)


def test_a_gpu_that_the_driver_is_set_to_exclude_is_not_missing(node):
    node.with_pci("0000:c0:00.0", "2330").put(
        "/proc/driver/nvidia/gpus/0000:c0:00.0/information", "GPU Excluded:\t Yes"
    )
    assert verify(node)["gpus"]["status"] == "passed"
    # An upgrade passes on every GPU that node_info found on the bus.
    check = verify(node, gpus=survey_gpus(node).gpus)["gpus"]
    assert check["message"] == "2 GPUs answer, and 1 are excluded by NVreg_ExcludedGpus."


def test_output_that_cannot_be_parsed_fails_each_check_that_needs_it(node):
    before = survey_gpus(with_fabric(node, READY, READY).slice(0, "7g.80gb")).gpus
    with pytest.raises(RolloutError) as caught:
        verify(node.program("nvidia-smi", "Something new\n"), gpus=before)
    failed = {
        check["name"]: check["message"] for check in caught.value.details["checks"] if check["status"] == "failed"
    }
    message = "nvidia-smi printed output that cannot be parsed: 'Something new'."
    assert failed == dict.fromkeys(["gpus", "fabric", "mig"], message)


def test_a_version_line_that_cannot_be_parsed_is_quoted(node):
    fails(node.put("/proc/driver/nvidia/version", "NVRM: r700\n"), "driver", "cannot be parsed: 'NVRM: r700'")


def test_dead_cri_is_waited_for_and_then_fails(node):
    node.containerd["cri_serving"] = False
    fails(node, "runtime", "does not serve CRI")
    assert node.clock.now == 60


def test_a_module_that_loads_late_in_the_boot_is_waited_for(node):
    node.program("systemctl", "starting\n")
    node.clock.on_sleep = lambda: node.put("/proc/modules", "nvidia_peermem 16384 0 - Live 0x0\n")
    assert verify(node, extra_modules=["nvidia_peermem"])["modules"]["status"] == "passed"


def test_a_companion_module_that_nothing_loads_at_boot_is_loaded_again(node):
    node.program("modprobe", lambda argv: node.put("/proc/modules", f"{argv[0]} 1 0\n") and "")
    with pytest.raises(RolloutError, match="not loaded: nvidia_peermem"):
        verify(node, check_mode=True, extra_modules=["nvidia_peermem"])
    assert verify(node, extra_modules=["nvidia_peermem"])["modules"]["status"] == "passed"
    fails(node, "modules", "not loaded: other", extra_modules=["nvidia_peermem", "other"])
    assert node.ran("modprobe") == [["nvidia_peermem"]]


def test_every_gpu_has_to_complete_its_fabric(node):
    node.cards[0]["fabric"], node.cards[1]["fabric"] = READY, "In Progress, N/A"
    fails(node, "fabric", "0000:1a:00.0 is In Progress")
    node.cards[1]["fabric"] = "Completed, Insufficient Resources"
    fails(node, "fabric", "Insufficient Resources")
    node.clock.on_sleep = lambda: node.cards[1].update(fabric=READY)
    assert verify(node)["fabric"]["status"] == "passed"


def test_nvlink5_needs_its_management_modules_although_nvidia_smi_looks_fine(node):
    node.put("/sys/class/infiniband/mlx5_0/device/vpd", "SW_MNG").put("/proc/modules", "mlx5_core 1 0\n")
    fails(node, "fabric", "has not loaded ib_umad")
    fails(node.put("/sys/module/ib_umad/initstate"), "fabric", "Not every GPU reports a fabric")


def test_older_nvswitch_systems_are_checked_by_fabric_manager(node):
    assert verify(node.with_pci("0005:00:00.0", "1af1", "0x068000"))["fabric"]["status"] == "passed"
    fails(node.program("systemctl", rc=3), "fabric", "Fabric Manager is not running")


def test_the_operators_fabric_manager_is_found_as_a_process(node):
    with_switch(node).program("systemctl", rc=3).process(7, "/usr/bin/nv-fabricmanager")
    assert verify(node)["fabric"]["status"] == "passed"


def test_switches_need_no_manager_where_nvlink_is_disabled(node):
    with_switch(node).program("systemctl", rc=3).put("/proc/driver/nvidia/params", "NvLinkDisable: 1\n")
    assert "fabric" not in verify(node)


def test_a_tray_without_a_switch_must_keep_the_fabric_that_it_had(node):
    before = survey_gpus(with_fabric(node, "Completed, Success", "Completed, Success")).gpus
    assert verify(node.program("systemctl", rc=3), gpus=before)["fabric"]["status"] == "passed"
    fails(with_fabric(node, "N/A, N/A", "N/A, N/A"), "fabric", "had a fabric before.*0000:19:00.0 is N/A", gpus=before)


def test_a_journal_whose_gpus_have_labelled_values_is_understood(node):
    def recorded(fabric):
        return [{**gpu, "fabric": fabric} for gpu in survey_gpus(node).gpus]

    assert "fabric" not in verify(node, gpus=recorded("state  N/A/status N/A"))
    fails(node, "fabric", "had a fabric before", gpus=recorded("state  Completed/status Success"))


def test_only_a_gpu_of_another_model_may_be_outside_the_fabric(node):
    fails(with_fabric(node, READY, NO_FABRIC), "fabric", "Not every GPU reports a fabric")
    assert verify(node.with_pci("0000:1a:00.0", "27b8"))["fabric"]["status"] == "passed"


@pytest.mark.parametrize("root", ["", "/run/nvidia/driver"])
def test_idle_gpus_of_a_partitioned_fabric_pass_while_its_manager_runs(node, root):
    with_switch(with_fabric(node, "Completed, Success", "In Progress, N/A"))
    node.put(root + MANAGER_CONFIG, "# FABRIC_MODE=0\nFABRIC_MODE=1\n")
    assert verify(node)["fabric"]["status"] == "passed"
    fails(node.program("systemctl", rc=3), "fabric", "Fabric Manager is not running")


def test_imex_has_to_run_where_it_is_enabled_and_has_peers(node):
    unit = "/etc/systemd/system/nvidia-imex.service"
    with_fabric(node, "N/A, N/A", "N/A, N/A").put(unit, "ExecStart=/usr/bin/nvidia-imex -c /site/imex.cfg\n")
    node.symlink("/etc/systemd/system/multi-user.target.wants/nvidia-imex.service", node.path(unit))
    node.put("/site/imex.cfg", "IMEX_NODE_CONFIG_FILE=/site/nodes\n").put("/site/nodes", "# none yet\n")
    assert "imex" not in verify(node)
    assert verify(node.put("/site/nodes", "192.0.2.1\n192.0.2.2\n")).get("imex", {}).get("status") == "passed"
    fails(node.program("systemctl", rc=3), "imex", "IMEX is enabled and has peers, but is not running")
    assert "imex" not in verify(node.symlink(unit, "/dev/null").put("/etc/nvidia-imex/nodes_config.cfg", "192.0.2.1"))


def test_the_mig_layout_has_to_be_the_recorded_one(node):
    before = survey_gpus(node.slice(0, "3g.40gb", "1g.10gb")).gpus
    assert verify(node.slice(0, "1g.10gb", "3g.40gb").save_spec(SPEC), gpus=before)["mig"]["status"] == "passed"
    fails(node.slice(0), "mig", "has MIG on, no instances, not 1 x 1g.10gb, 1 x 3g.40gb", gpus=before)


def test_the_winning_spec_is_checked_although_a_container_would_start(node):
    old = node.spec()
    old["containerEdits"]["deviceNodes"][0]["major"] = 510
    fails(node.save_spec("/var/run/cdi/nvidia.yaml", old), "cdi", "/var/run/cdi/nvidia.yaml is stale.*nvidia-uvm")


def test_a_spec_without_the_uvm_device_fails(node):
    spec = node.spec()
    del spec["containerEdits"]["deviceNodes"]
    fails(node.save_spec(SPEC, spec), "cdi", "lacks /dev/nvidia-uvm")


def test_no_spec_and_conflicting_specs_fail(node):
    fails(node.save_spec("/etc/cdi/site.json"), "cdi", "nvidia.yaml and /etc/cdi/site.json define the same")
    node.remove(SPEC)
    node.remove("/etc/cdi/site.json")
    fails(node, "cdi", "no CDI spec")


def test_a_container_that_fails_or_sees_too_little_fails(node):
    fails(node.program("ctr", rc=1, stderr="hook failed"), "cdi", "exit code 1: hook failed")
    fails(node.program("ctr", node.listing().splitlines()[0]), "cdi", "does not see GPU-00000001-aaaa")


def test_check_mode_starts_no_container(node):
    before = node.files()
    assert verify(node, check_mode=True)["cdi"]["status"] == "skipped"
    assert (node.files(), node.ran("ctr")) == (before, [])


def test_on_crio_the_oci_runtime_gets_the_specs_edits_and_the_result_says_so(node):
    node.containerd, node.crio, configs = None, {"version": "1.34.1", "cri_serving": True}, []

    def crun(argv):
        if argv[0] == "run":
            configs.append(json.loads(node.read(f"{argv[2]}/config.json")))
        return node.listing()

    assert "crun, not CRI-O itself" in verify(node.program("/usr/libexec/crio/crun", crun))["cdi"]["message"]
    assert [device["path"] for device in configs[0]["linux"]["devices"]] == ["/dev/nvidia-uvm", "/dev/nvidiactl"]
    node.crio["version"] = "1.29.0"
    fails(node, "cdi", "schema 0.7.0, but CRI-O 1.29.0")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"containerd": 2.1}, "in quotes"), ({"gpus": "many"}, "not a number"), ({"gpus": ["a"]}, "needs an address")],
)
def test_bad_options(node, options, message):
    with pytest.raises(RolloutError, match=message):
        verify(node, **options)
