"""node_info, cdi, node_verify and mig_layout on a node with real systemd and containerd."""

import re

import pytest

from tests.integration.node.support import call, new_stack
from tests.lab import wait_for

SPEC = "/var/run/cdi/nvidia.yaml"
FINGERPRINT = (
    "find /etc /var/lib/gpufleet-rollout /var/cache/gpufleet-rollout /var/lib/apt /var/lib/dpkg /run/cdi /run/gpufleet*"
    " -printf '%p %T@\\n' 2>&1 | sort; systemctl show -p MainPID containerd; journalctl -b | grep -c Reloading || true"
)


@pytest.fixture(scope="module")
def lab(make_module_lab):
    return make_module_lab(gpu1="current", cluster=False)


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def test_reading_and_check_mode_leave_no_trace(lab):
    node = lab.node("gpu1")
    node.sh(f"rm -f {SPEC}")
    before = node.sh(FINGERPRINT).stdout
    assert not call(lab, "node_info")["node"]["cdi"]["current"]
    assert call(lab, "cdi", "--check")["changed"]
    assert call(lab, "node_journal", "--check", state="staged")["changed"]
    assert node.sh(FINGERPRINT).stdout == before


@pytest.mark.sample
def test_a_stale_spec_fails_verification_until_cdi_fixes_it(lab):
    node = lab.node("gpu1")
    node.sh(
        f"mkdir -p /etc/cdi; nvidia-ctk cdi generate | sed s/580.178.04/535.261.03/ | tee /etc/cdi/nvidia.yaml {SPEC}"
    )
    assert f"{SPEC} is stale" in call(lab, "node_verify", fails=True)["msg"]
    assert call(lab, "cdi")["set_aside"] == ["/etc/cdi/nvidia.yaml"]
    result = call(lab, "node_verify", driver=580, containerd="2.1", toolkit="1.20", gpus=2)
    assert set(statuses(result).values()) == {"passed"}
    assert "containerd started a container" in result["checks"][-1]["message"]
    assert node.sh("ctr -n gpufleet-rollout containers list -q").stdout == ""


def test_the_spec_is_still_right_after_a_reboot(lab):
    node = lab.node("gpu1")
    node.sh("systemctl disable nvidia-cdi-refresh.service nvidia-cdi-refresh.path")
    assert call(lab, "cdi")["changed"]
    node.reboot()
    assert not call(lab, "cdi")["changed"]


def test_the_spec_is_written_at_boot_although_the_unit_does_not_know_the_modules_name(lab):
    node = lab.node("gpu1")
    other = "/lib/modules/6.1.0-1-amd64"
    unit = "/etc/systemd/system/nvidia-cdi-refresh.service"
    node.write(f"{other}/modules.dep", "updates/dkms/nvidia-tesla-535.ko.xz:\n")
    node.write(unit, node.read(unit.replace("/etc", "/usr/lib")).replace("/lib/modules/%v", other))
    try:
        node.reboot()
        assert node.sh(f"ls {SPEC}", check=False).stdout == ""
        assert not call(lab, "node_info")["node"]["cdi"]["survives_reboot"]
        call(lab, "cdi")
        node.reboot()
        assert "/dev/nvidia-uvm" in node.read(SPEC)
    finally:
        node.sh(f"rm -rf {other} {unit} {unit}.d; systemctl daemon-reload")


def test_a_refresh_unit_that_fails_at_boot_is_still_reported_once_the_spec_is_written(lab):
    node = lab.node("gpu1")
    drop_in = "/etc/systemd/system/nvidia-cdi-refresh.service.d/late.conf"
    node.write(drop_in, "[Service]\nExecStartPre=/usr/bin/false\n")
    try:
        node.reboot()
        wait_for("the unit to give up", lambda: not node.sh("systemctl is-failed nvidia-cdi-refresh", False).returncode)
        assert not call(lab, "cdi")["refreshed_at_boot"]
        facts = call(lab, "node_info")["node"]["cdi"]
        assert (facts["current"], facts["survives_reboot"], facts["refresh_failed"]) == (True, False, True)
    finally:
        node.sh(f"rm {drop_in}; systemctl daemon-reload; systemctl reset-failed")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("gpu-lost", r"^1 of 2 GPUs are missing: 0000:2a:00.0 .*GPU is lost"),
        ("smi-unreadable", r"^nvidia-smi printed output that cannot be parsed: '00000000:1A:00.0; 0; GPU-"),
    ],
)
def test_what_the_real_nvidia_smi_says_of_a_fault_is_passed_on(lab, fault, message):
    lab.node("gpu1").fault(fault)
    try:
        assert re.search(message, call(lab, "node_verify", timeout=0, fails=True)["msg"])
    finally:
        lab.node("gpu1").fault(fault, on=False)


def test_a_failing_hook_is_found_only_by_the_container(lab):
    node = lab.node("gpu1")
    call(lab, "cdi")
    node.sh(f"sed -i s,/usr/bin/nvidia-cdi-hook,/bin/false, {SPEC}")
    assert statuses(call(lab, "node_verify", "--check"))["cdi"] == "skipped"
    assert re.search("container.*failed.*hook", call(lab, "node_verify", fails=True)["msg"])
    assert call(lab, "cdi")["changed"]


def test_a_schema_that_the_runtime_cannot_read_is_refused(lab):
    overlay = {"components": {"containerd": {"cdi_schemas": {"2.1.0": "0.4.0"}}}}
    assert " reads only up to 0.4.0" in call(lab, "cdi", matrix_overlay=overlay, fails=True)["msg"]


def test_a_hanging_driver_costs_only_its_own_facts(lab):
    node = lab.node("gpu1")
    node.sh("printf '#!/bin/sh\\ntrap \"\" TERM; sleep 600' | install /dev/stdin /usr/local/bin/nvidia-smi")
    try:
        facts = call(lab, "node_info")["node"]
    finally:
        node.sh("rm /usr/local/bin/nvidia-smi")
    assert [problem["message"] for problem in facts["problems"]] == ["nvidia-smi did not answer within 30 s."]
    assert (len(facts["gpus"]), facts["driver"]["loaded"], facts["containerd"]["cri_serving"]) == (
        2,
        new_stack()[0],
        True,
    )


def test_a_mig_layout_that_the_reboot_took_is_missed_and_comes_back(lab):
    node = lab.node("gpu1")
    node.sh("nvidia-smi -i 0 -mig 1 && nvidia-smi mig -i 0 -cgi 3g.40gb,2g.20gb,1g.10gb+me,1g.10gb -C")
    gpus = call(lab, "node_info")["node"]["gpus"]
    node.reboot()
    assert "MIG layout has changed" in call(lab, "node_verify", gpus=gpus, fails=True)["msg"]
    assert call(lab, "mig_layout", gpus=gpus)["changed"]
    assert node.sh("nvidia-smi mig -lgi").stdout.count("MIG 1g.10gb+me") == 1
    call(lab, "cdi")
    assert "saw 5 of 5 devices" in call(lab, "node_verify", gpus=gpus)["checks"][-1]["message"]


def test_without_containerd_2_runc_starts_the_container_from_debians_library_layout(make_lab):
    lab = make_lab(gpu1="outdated", cluster=False)
    lab.node("gpu1").sh(
        "cd /usr/lib/x86_64-linux-gnu; mkdir -p nvidia/tesla-535; mv libcuda.so.* libnvidia-ml.so.* nvidia/tesla-535;"
        " ln -s nvidia/tesla-535/*.so.1 .; ldconfig"
    )
    call(lab, "cdi")
    assert re.search("runc, not containerd.*saw 2 of 2", call(lab, "node_verify")["checks"][-1]["message"])


def test_a_stuck_fabric_fails_an_nvswitch_node(make_lab):
    lab = make_lab(gpu1="nvswitch", cluster=False)
    assert statuses(call(lab, "node_verify", cdi=False))["fabric"] == "passed"
    lab.node("gpu1").fault("fabric-stuck")
    lab.node("gpu1").reboot()
    assert "In Progress" in call(lab, "node_verify", cdi=False, timeout=2, fails=True)["msg"]
