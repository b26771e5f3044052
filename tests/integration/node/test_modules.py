"""node_info, cdi, node_verify and mig_layout on a node with real systemd and containerd."""

import re

import pytest

from tests.integration.node.support import call, new_stack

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
def test_a_stale_spec_fails_verification_until_cdi_mends_it(lab):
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
    node.sh("nvidia-smi -i 0 -mig 1 && nvidia-smi mig -i 0 -cgi 3g.40gb,2g.20gb,1g.10gb -C")
    gpus = call(lab, "node_info")["node"]["gpus"]
    node.reboot()
    assert "MIG layout has changed" in call(lab, "node_verify", gpus=gpus, fails=True)["msg"]
    assert call(lab, "mig_layout", gpus=gpus)["changed"]
    call(lab, "cdi")
    assert "saw 4 of 4 devices" in call(lab, "node_verify", gpus=gpus)["checks"][-1]["message"]


def test_a_stuck_fabric_fails_an_nvswitch_node(make_lab):
    lab = make_lab(gpu1="nvswitch", cluster=False)
    assert statuses(call(lab, "node_verify", cdi=False))["fabric"] == "passed"
    lab.node("gpu1").fault("fabric-stuck")
    lab.node("gpu1").reboot()
    assert "In Progress" in call(lab, "node_verify", cdi=False, timeout=2, fails=True)["msg"]
