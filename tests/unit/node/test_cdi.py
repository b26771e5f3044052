import json
import time

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.cdi.apply import ensure_spec
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.cdi.refresh import SETTINGS_FILE
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.cdi.state import CdiState
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.gpus import survey_gpus
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.runtime import Runtime
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.node import with_runtime_schemas
from tests.fleets import current_facts, fleet_of, snapshot
from tests.unit.node.fake_host import KERNEL
from tests.unit.node.gpu_node import REFRESH_UNITS, GpuNode, render

LIVE, STATIC = "/var/run/cdi/nvidia.yaml", "/etc/cdi/nvidia.yaml"
SCHEMAS = with_runtime_schemas({})["runtime_schemas"]


@pytest.fixture
def node(tmp_path):
    return GpuNode(tmp_path).with_refresh_units()


def runtime(name="containerd", *versions):
    title = "CRI-O" if name == "crio" else name
    return Runtime(name, title, tuple(map(find_version, versions or ["2.1.9"])), True)


def cdi(node, runs_on=None, replace_others=False, check_mode=False):
    return ensure_spec(node, runs_on or runtime(), SCHEMAS, replace_others, check_mode)


def facts(node):
    return CdiState(node, survey_gpus(node)).facts()


def test_writes_where_the_refresh_unit_does_and_enables_it_without_a_reload(node):
    assert facts(node) == {"specs": [], "duplicates": [], "survives_reboot": False, "current": False}
    assert cdi(node)["changed"]
    assert yaml.safe_load(node.read(LIVE)) == node.spec()
    assert not node.exists(STATIC)
    assert facts(node)["survives_reboot"]
    assert facts(node)["current"]
    assert all("--no-reload" in call for call in node.ran("systemctl") if call[0] in ("enable", "daemon-reload"))


def test_a_second_run_touches_nothing_even_if_the_toolkit_lists_things_in_another_order(node):
    cdi(node)
    before, node.calls = node.files(), []
    node.cards.reverse()
    assert not cdi(node)["changed"]
    assert node.files() == before
    assert {call[0] for call in node.ran("systemctl")} <= {"show"}


def with_module(node, name, accepted="(nvidia|nvidia-current)"):
    condition = f"ExecCondition=/usr/bin/grep -qE '/{accepted}[.]ko' /lib/modules/%v/modules.dep\n"
    node.put(f"/usr/lib/systemd/system/{REFRESH_UNITS[0]}", f"[Service]\n{condition}")
    return node.put(f"/lib/modules/{KERNEL}/modules.dep", f"kernel/nvidia-wmi.ko.xz:\nupdates/dkms/{name}.ko.xz:\n")


@pytest.mark.parametrize(
    ("name", "accepted", "survives", "current"),
    [
        ("nvidia", "(nvidia|nvidia-current)", True, True),
        ("nvidia-current", "(nvidia|nvidia-current)", True, False),
        ("nvidia-current", "nvidia", False, False),
        ("nvidia-current-open", "(nvidia|nvidia-current)", False, False),
        ("nvidia-tesla-535", "(nvidia|nvidia-current)", False, False),
    ],
)
def test_the_refresh_unit_is_made_to_work_with_debians_modules(node, name, accepted, survives, current):
    cdi(node)
    before = facts(with_module(node, name, accepted))
    assert (before["survives_reboot"], before["current"]) == (survives, current)
    assert cdi(node)["changed"] != current
    assert (facts(node)["survives_reboot"], facts(node)["current"], cdi(node)["changed"]) == (True, True, False)


@pytest.mark.parametrize("maker", ["nvidia-modprobe", "nvidia-ctk"])
def test_a_boot_that_wrote_a_spec_without_the_uvm_device_is_not_repeated(node, maker):
    cdi(node)
    early = node.spec()
    del early["containerEdits"]["deviceNodes"]
    node.save_spec(LIVE, early).remove("/dev/nvidia-uvm")
    assert not facts(node)["current"]

    def answer(argv):
        if argv[0] == "cdi":
            return render(node.spec(), "yaml")
        node.symlink("/dev/nvidia-uvm", "/dev/null")
        return ""

    assert cdi(node.program(maker, answer))["changed"]
    assert "/dev/nvidia-uvm" in node.read(LIVE)
    assert maker in node.read(f"/etc/systemd/system/{REFRESH_UNITS[0]}.d/gpufleet-rollout.conf")
    assert (facts(node)["current"], cdi(node)["changed"]) == (True, False)


def test_a_refresh_unit_that_failed_at_boot_is_reported_and_stays_failed(node):
    node.properties = {"ActiveState": "failed", "UserspaceTimestampMonotonic": str(time.monotonic_ns() // 1000)}
    result = cdi(node)
    assert not facts(node)["survives_reboot"]
    assert (result["refreshed_at_boot"], node.exists(LIVE)) == (False, True)
    assert "failed when the node booted" in result["notes"][0]
    assert [call[1:] for call in node.ran("systemctl") if call[0] == "reset-failed"] == [[REFRESH_UNITS[1]]]
    found = audit(fleet_of(snapshot({"a": current_facts("a", cdi=facts(node))})))
    assert [item["id"] for item in found if item["component"] == "cdi"] == ["cdi-refresh-failed"]


def test_a_refresh_unit_that_an_install_made_fail_is_restarted(node):
    node.properties = {"ActiveState": "failed", "UserspaceTimestampMonotonic": "1"}
    assert cdi(node)["notes"] == []
    assert ["reset-failed", *REFRESH_UNITS] in node.ran("systemctl")
    assert facts(node)["survives_reboot"]


def test_a_row_that_cannot_be_parsed_does_not_keep_the_spec_from_being_written(node):
    assert cdi(node.program("nvidia-smi", "Something new\n"))["devices"] == [*node.device_names(), "all"]


def test_check_mode_shows_the_change_and_writes_nothing(node):
    node.save_spec(STATIC).install_driver("595.91.07")
    before = node.files()
    result = cdi(node, check_mode=True)
    assert result["changed"]
    assert "595.91.07" in result["diff"][0]["after"]
    assert node.files() == before


@pytest.mark.parametrize("masked", [False, True])
def test_without_a_refresh_unit_the_spec_goes_where_a_reboot_keeps_it(tmp_path, masked):
    node = GpuNode(tmp_path)
    if masked:
        node.with_refresh_units().symlink("/etc/systemd/system/nvidia-cdi-refresh.service", "/dev/null")
    assert cdi(node)["spec"] == STATIC
    assert facts(node)["survives_reboot"]
    assert node.ran("systemctl") == []


def test_without_a_refresh_unit_a_sites_sound_spec_is_enough(tmp_path):
    node = GpuNode(tmp_path)
    node.save_spec("/etc/cdi/site.yaml", node.spec(["left", "right"]))
    result = cdi(node)
    assert (result["changed"], result["spec"], facts(node)["current"]) == (False, "/etc/cdi/site.yaml", True)
    assert cdi(node.install_driver("595.91.07"))["spec"] == STATIC


def test_the_uvm_device_is_made_before_the_spec_is(node):
    node.remove("/dev/nvidia-uvm")
    node.program("nvidia-modprobe", lambda argv: node.symlink("/dev/nvidia-uvm", "/dev/null") and "")
    cdi(node)
    assert facts(node)["current"]


def test_uses_the_refresh_units_settings(node):
    node.put(
        SETTINGS_FILE,
        "\ufeffNVIDIA_CTK_CDI_OUTPUT_FILE_PATH = '/etc/cdi/gpus.json'\r\n# DEBUG=1\r\nNVIDIA_CTK_QUIET=1\r\n",
    )
    cdi(node)
    assert json.loads(node.read("/etc/cdi/gpus.json")) == node.spec()
    used = next(env for call, env in zip(node.calls, node.environments, strict=True) if "generate" in call)
    assert used == {"LC_ALL": "C", "LANGUAGE": "C", "NVIDIA_CTK_QUIET": "1"}


def test_a_spec_with_the_previous_drivers_libraries_is_stale_and_replaced(node):
    cdi(node)
    node.install_driver("595.91.07")
    assert facts(node)["specs"][0]["stale"] == [
        "it is for driver 580.178.04, but 595.91.07 is loaded",
        "it names files that no longer exist: /usr/lib/x86_64-linux-gnu/libcuda.so.580.178.04",
    ]
    assert not facts(node)["current"]
    assert cdi(node)["driver"] == "595.91.07"
    assert facts(node)["specs"][0]["stale"] == []


def test_a_changed_device_number_makes_a_spec_stale(node):
    old = node.spec()
    old["containerEdits"]["deviceNodes"] = [{"path": "/dev/nvidia-uvm", "major": 510}]
    node.save_spec(LIVE, old)
    assert facts(node)["specs"][0]["stale"] == ["it has /dev/nvidia-uvm as device 510:0, but that is now 1:3"]
    assert LIVE in cdi(node)["stale"]
    assert facts(node)["current"]


def test_a_spec_made_before_the_uvm_module_loaded_is_stale(node):
    old = node.spec()
    del old["containerEdits"]["deviceNodes"]
    assert "lacks /dev/nvidia-uvm" in facts(node.save_spec(LIVE, old))["specs"][0]["stale"][0]


def test_a_mig_change_makes_a_spec_stale(node):
    cdi(node)
    node.slice(0, "3g.40gb", "3g.40gb")
    assert not facts(node)["current"]
    assert cdi(node)["devices"] == ["MIG-0-0", "MIG-0-1", "GPU-00000001-aaaa", "all"]


def test_no_spec_is_kept_while_there_is_no_device_to_describe(node):
    cdi(node)
    node.slice(0).slice(1)
    assert cdi(node)["set_aside"] == [LIVE]
    assert facts(node)["current"]
    assert not cdi(node)["changed"]


@pytest.mark.parametrize("path", [STATIC, "/var/run/cdi/nvidia.json"])
def test_the_toolkits_earlier_output_is_reported_as_duplicate_and_set_aside(node, path):
    cdi(node)
    text = node.save_spec(path).read(path)
    assert facts(node)["duplicates"] == sorted([path, LIVE])
    assert not facts(node)["current"]
    assert cdi(node)["set_aside"] == [path]
    assert node.read(f"{path}.disabled") == text
    assert facts(node)["duplicates"] == []


def test_a_sites_spec_that_would_drop_devices_is_named_and_left_until_asked(node):
    before = node.save_spec("/var/run/cdi/site.yaml").files()
    with pytest.raises(RolloutError, match=f"/var/run/cdi/site.yaml and {LIVE} both define"):
        cdi(node)
    assert node.files() == before
    assert cdi(node, replace_others=True)["set_aside"] == ["/var/run/cdi/site.yaml"]


def test_a_sites_stale_spec_gets_a_warning_and_other_kinds_are_ignored(node):
    node.save_spec("/etc/cdi/site.yaml", node.spec(["render"]))
    node.save_spec("/var/run/cdi/plugin.json", {**node.spec(), "kind": "k8s.device-plugin.nvidia.com/gpu"})
    result = cdi(node.install_driver("595.91.07"))
    assert [note.split(":")[0] for note in result["notes"]] == ["/etc/cdi/site.yaml is stale"]
    assert result["set_aside"] == []
    assert [spec["path"] for spec in facts(node)["specs"]] == ["/etc/cdi/site.yaml", LIVE]


@pytest.mark.parametrize("text", ["", "\0\0\0", "kind: [", "- a\n- b\n", "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n"])
def test_a_damaged_spec_is_stale_and_replaced(node, text):
    assert "cannot be read" in facts(node.put(LIVE, text))["specs"][0]["stale"][0]
    cdi(node)
    assert facts(node)["current"]


@pytest.mark.parametrize(
    ("runs_on", "message"),
    [
        (runtime("containerd", "1.7.15"), "containerd 1.7.15 reads only up to 0.6.0"),
        (runtime("containerd", "1.7.15", "2.1.9"), "containerd 1.7.15 reads only up to 0.6.0"),
        (runtime("containerd", "1.6.20"), "containerd 1.6.20 is not known to read any"),
        (runtime("crio", "1.29.4"), "CRI-O 1.29.4"),
    ],
)
def test_a_schema_that_the_runtime_cannot_read_is_refused_and_the_old_spec_stays(node, runs_on, message):
    before = node.save_spec(LIVE, {**node.spec(), "cdiVersion": "0.5.0"}).files()
    with pytest.raises(RolloutError, match=f"schema 0.7.0, but {message}"):
        cdi(node, runs_on)
    assert node.files() == before


@pytest.mark.parametrize("runs_on", [runtime("containerd", "1.7.16"), runtime("crio", "1.30.0")])
def test_the_first_runtime_that_reads_the_schema_is_accepted(node, runs_on):
    assert cdi(node, runs_on)["notes"] == []


def test_a_mismatched_driver_leaves_the_old_spec(node):
    node.save_spec(LIVE).program("nvidia-smi", "Failed to initialize NVML: Driver/library version mismatch\n", rc=18)
    before = node.files()
    with pytest.raises(RolloutError, match=r"version mismatch.*reboot"):
        cdi(node)
    assert node.files() == before


def test_a_missing_toolkit_is_an_error_except_in_check_mode(node):
    node.remove("/usr/bin/nvidia-ctk")
    assert cdi(node, check_mode=True)["changed"]
    with pytest.raises(RolloutError, match="nvidia-ctk is not installed"):
        cdi(node)


def test_the_operators_toolkit_is_left_to_it(node):
    node.put("/usr/local/nvidia/toolkit/nvidia-ctk").remove("/usr/bin/nvidia-ctk")
    result = cdi(node)
    assert (result["changed"], result["managed_by"]) == (False, "operator")
    assert facts(node)["current"]
