"""Plans for a GPU Operator that Argo CD, Flux, Fleet or OLM owns."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from tests import fleets

from .operator_fleets import SKIP, blockers, defaults, fleet, headline, outline, plan, steps


@pytest.mark.parametrize("owner", ["argocd", "other"])
def test_under_gitops_the_nodes_are_prepared_and_the_plan_says_what_to_commit(owner):
    whole = fleet(defaults(managed_by=owner, release=None), rollout_operator="26.7")
    result = make_plan(whole, "upgrade").plan
    assert not result["blockers"]
    assert [component for component, *_ in steps(result)] == ["containerd", "containerd", "node"]
    assert (outline(result["before"]), result["after"]) == ([("26.3.3", "driver")], [])
    assert result["commit"]["version"] == "26.7.3"
    assert result["commit"]["values"] == {
        "daemonsets": {"updateStrategy": "OnDelete"},
        "driver": {"version": "580.178.04"},
        "toolkit": {"version": "v1.20.2"},
    }
    said = headline(whole)
    assert said["ok"]
    assert "commit version v26.7.3" in said["headline"]
    assert "drains each node" in said["headline"]


def test_under_olm_a_version_comes_with_its_image():
    operator = defaults(managed_by="olm", images={"driver": "nvcr.io/nvidia/driver"}, components={"driver": None})
    del operator["settings"]["driver.version"]
    driver = plan(operator, rollout_operator="26.7")["commit"]["values"]["driver"]
    assert driver == {"version": "580.178.04", "repository": "nvcr.io/nvidia", "image": "driver"}


def test_gitops_takes_one_version_at_a_time_and_drains_nothing_in_between():
    result = plan(defaults("25.10.1", managed_by="argocd", outdated=["a", "b"]), rollout_operator="26.7")
    assert result["commit"]["version"] == "26.3.3"
    assert steps(result) == []


def test_a_gate_withholds_the_commit_and_not_the_work_on_the_nodes():
    other = fleets.k8s_node("c", runtime="containerd://1.7.28")
    whole = fleet(defaults(managed_by="argocd"), k8s_nodes=[other], rollout_operator="26.7")
    result = make_plan(whole, "upgrade").plan
    assert steps(result)
    assert (result["blockers"], result.get("commit")) == ([], None)
    assert "must not be committed yet" in headline(whole)["headline"]


def test_the_hold_waits_for_a_commit_that_is_on_its_way():
    record = {"revision": None, "restore": {}, "awaited": {"gpu_operator": "26.7.0"}}
    operator = defaults(managed_by="argocd", hold=record, driver="580.178.04")
    assert not plan(operator, labels=SKIP)["after"]
    assert outline(plan(operator, labels=SKIP, rollout_operator="26.3")["after"]) == [("26.3.3", "end")]


@pytest.mark.parametrize("owner", ["flux", "fleet", "helm-controller"])
def test_a_commit_pins_no_toolkit_that_is_seen_to_follow_the_chart(owner):
    assert plan(defaults(managed_by=owner), rollout_operator="26.7")["commit"]["values"].keys() == {
        "driver",
        "daemonsets",
    }


def test_values_of_the_users_own_are_refused_under_gitops():
    options = {"values": {"dcgm": {"enabled": True}}}
    result = plan(defaults(managed_by="argocd"), rollout_operator="26.7", rollout_operator_options=options)
    assert blockers(result) == {"gpu-operator-managed-elsewhere"}
