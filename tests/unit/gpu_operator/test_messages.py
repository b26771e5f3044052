"""What findings and errors tell a playbook's user, and what they keep back."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.helm import Helm
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.options import read_options

from .support import found, host, operator, plan

MIG = {"mode": "mig", "profile": "all-1g.10gb"}


@pytest.mark.parametrize(
    ("id", "facts", "asked"),
    [
        ("dra-needs-opt-in", operator(), {"mode": "dra"}),
        ("mode-leaves-workload-unserved", operator(workloads=["Pod/default/train"]), {"mode": "dra"}),
        ("gpu-operator-installed-elsewhere", operator(), {"options": {"namespace": "other", "values": {"a": 1}}}),
        ("mig-gpu-unknown", operator(), {"nodes": {"a": host(MIG, device="FFFF")}}),
        ("mig-manager-off", operator(settings={"migManager.enabled": False}), {"nodes": {"a": host(MIG)}}),
    ],
)
def test_advice_names_the_variable(id, facts, asked):
    [fix] = [item["fix"] for item in plan(facts, **asked).findings if item["id"] == id]
    assert "rollout_operator_options" in fix


def test_an_interrupted_mode_change_is_no_pass():
    assert found(plan(operator(moving_to="dra"))) == {("mode-change-unfinished", "")}


@pytest.mark.parametrize("key", ["chart", "repository"])
@pytest.mark.parametrize("start", ["https://me:", "oci://me:", "me:", "https://"])
@pytest.mark.parametrize("password", ["zq7/zq7", "zq7@#?%: \"'\u00e9/zq7"])
def test_a_password_in_an_address_is_refused_unseen(key, start, password):
    with pytest.raises(RolloutError, match=f"rollout_operator_options: {key} holds a user name or password") as caught:
        read_options({key: f"{start}{password}@mirror.example/charts"})
    assert "zq7" not in str(caught.value)


@pytest.mark.parametrize("chart", ["/builds/job@2/charts", f"oci://mirror.example/gpu-operator@sha256:{'0' * 64}"])
def test_an_at_sign_that_starts_no_host_is_taken(chart):
    assert read_options({"chart": chart}).chart == chart


def test_an_address_from_helms_own_list_is_cut_down_to_its_host(tmp_path):
    said = 'Error: Get "https://me:zq7/x@mirror.example/zq7/chart.tgz?sig=zq7": connection refused'
    with pytest.raises(RolloutError) as caught:
        Helm(lambda *_: (1, "", said), "helm", [], "n", "r", 1).fetch("site/gpu-operator", None, "26.7.0", tmp_path)
    assert caught.value.cause == 'helm pull failed: Get "https://mirror.example/********": connection refused.'
