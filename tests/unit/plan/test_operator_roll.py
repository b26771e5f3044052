"""Plans that hold the GPU Operator's upgrades and roll its pods node by node."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.orders import order_for
from tests import fleets

from .operator_fleets import SKIP, blockers, defaults, fleet, held, node, outline, plan, steps


@pytest.mark.parametrize(
    ("start", "charts"),
    [("25.3.4", ["25.10.1", "26.3.3", "26.7.3"]), ("25.10.1", ["26.3.3", "26.7.3"]), ("26.3.3", ["26.7.3"])],
)
def test_a_default_cluster_reaches_26_7_with_one_drain(start, charts):
    operator = defaults(start)
    result = plan(operator, [node("a", operator["components"]["driver"])], rollout_operator="26.7")
    assert not result["blockers"]
    assert outline(result["before"]) == [(start, "operands"), *((chart, "change") for chart in charts)]
    assert outline(result["after"]) == [("26.7.3", "end")]
    assert result["later"] == []
    assert steps(result) == [
        ("containerd", "upgrade", "2.3.7"),
        ("containerd", "configure", "2.3.7"),
        ("driver", "replace", "580.178.04"),
        ("toolkit", "replace", "1.20.2"),
        ("gpu_operator", "replace", "26.7.3"),
        ("node", "verify", None),
    ]
    assert "+version = 4" in result["nodes"]["a"]["steps"][1]["diff"]
    # The very first change holds every pod, and no step pins the toolkit.
    assert '+daemonsets.updateStrategy: "OnDelete"' in result["before"][0]["diff"]
    assert result["after"][0]["diff"] == '-daemonsets.updateStrategy: "OnDelete"\n'
    assert not any("toolkit.version" in item["diff"] for item in result["before"])
    assert ("CDI is on by default" in result["before"][1]["reason"]) == (start == "25.3.4")


def test_the_order_installs_no_driver_on_the_host():
    whole = fleet(defaults(), rollout_operator="26.7")
    order = order_for(whole, whole.nodes["a"], make_plan(whole, "upgrade").plan["nodes"]["a"], "upgrade")
    assert (list(order["components"]), order["expected"]["toolkit"]) == (["containerd"], None)
    assert order["expected"]["driver"] == order["target"]["driver"] == "580.178.04"
    assert order["components"]["containerd"]["upgrade_steps"] == [
        {"version": "2.3.7", "configure": False, "migrate": True}
    ]
    assert order["operator"]["replaces"]


def test_a_node_outside_the_run_still_gates_the_chart():
    other = fleets.k8s_node("c", runtime="containerd://1.7.28")
    result = plan(defaults(), k8s_nodes=[other], rollout_operator="26.7")
    assert {(item["id"], item["subject"]) for item in result["blockers"]} == {
        ("gpu-operator-needs-newer-containerd", "c")
    }


@pytest.mark.parametrize(("containerd", "is_offered"), [("auto", True), ("2.3", False)])
def test_a_target_that_nobody_named_and_that_blocks_the_plan_can_be_kept(containerd, is_offered):
    operator = defaults("25.3.4")
    nodes = [node("a", operator["components"]["driver"])]
    (blocker,) = plan(operator, nodes, node_variables={"rollout_driver": "595", "rollout_containerd": containerd})[
        "blockers"
    ]
    assert blocker["id"] == "gpu-operator-too-old-for-containerd"
    assert ("rollout_containerd: keep" in blocker["fix"]) == is_offered
    assert not plan(operator, nodes, node_variables={"rollout_driver": "595", "rollout_containerd": "keep"})["blockers"]


def test_a_named_driver_moves_through_the_operator_and_holds_only_the_driver():
    result = plan(defaults(), node_variables={"rollout_driver": "595", "rollout_containerd": "1.7"})
    assert steps(result) == [
        ("driver", "replace", "595.91.07"),
        ("gpu_operator", "replace", "26.3.3"),
        ("node", "verify", None),
    ]
    assert [item["diff"] for item in result["before"]] == [
        "",
        '-driver.version: "580.126.20"\n+driver.version: "595.91.07"\n',
    ]
    assert outline(result["after"]) == [("26.3.3", "end")]


@pytest.mark.parametrize("options", [{"driver_version": "595"}, {"values": {"driver": {"version": "595.91.07"}}}])
@pytest.mark.parametrize("goal", ["upgrade", "stack"])
def test_a_driver_in_the_options_is_rolled_too(options, goal):
    result = plan(defaults(), goal=goal, rollout_operator_options=options)
    assert ("driver", "replace", "595.91.07") in steps(result)
    assert outline(result["before"]) == [("26.3.3", "driver"), ("26.3.3", "change")]


def test_the_hold_outlasts_a_limited_run():
    result = plan(defaults(), k8s_nodes=[fleets.k8s_node("c")], node_variables={"rollout_driver": "595"})
    assert result["before"]
    assert not result["after"]


def test_one_driver_for_all_nodes():
    whole = fleet(defaults())
    document = whole.snapshot
    document["nodes"]["a"]["variables"] = {"rollout_driver": "595"}
    document["nodes"]["b"]["variables"] = {"rollout_driver": "580"}
    result = make_plan(fleets.fleet_of(document), "upgrade").plan
    assert "595.91.07 for a; 580.178.04 for b" in result["blockers"][0]["message"]


def test_a_precompiled_driver_is_given_by_branch():
    operator = defaults(driver="580", settings={"driver.usePrecompiled": True})
    result = plan(operator, node_variables={"rollout_driver": "595"})
    assert '+driver.version: "595"' in result["before"][1]["diff"]
    assert ("driver", "replace", "580") not in steps(plan(operator, rollout_operator="26.7"))


def test_auto_upgrade_is_on_only_during_the_hold():
    operator = defaults(settings={"driver.upgradePolicy.autoUpgrade": False})
    result = plan(operator, rollout_operator="26.7")
    assert "+driver.upgradePolicy.autoUpgrade: true" in result["before"][0]["diff"]
    assert "+driver.upgradePolicy.autoUpgrade: false" in result["after"][0]["diff"]


def test_a_driver_pod_that_would_uncordon_blocks_the_plan():
    sandboxed = {"sandboxWorkloads.enabled": True}
    assert blockers(plan(defaults(settings=sandboxed), rollout_operator="26.7")) == {"gpu-operator-would-uncordon"}
    assert not blockers(plan(defaults(settings=sandboxed, passive_driver_manager=True), rollout_operator="26.7"))


@pytest.mark.parametrize("variables", [{}, {"rollout_operator": "26.7"}])
def test_a_rerun_rolls_the_nodes_that_are_left_and_ends_the_hold(variables):
    done = node("a", "580.178.04", "2.3.7", drop_in=None)
    done["containerd"]["config_files"][0]["text"] = "version = 4\n"
    result = plan(held(outdated=["b"], explicit=["driver.version"]), [done, node("b")], labels=SKIP, **variables)
    assert not result["blockers"]
    assert (steps(result, "a"), result["before"]) == ([], [])
    assert ("gpu_operator", "replace", "26.7.0") in steps(result, "b")
    assert outline(result["after"]) == [("26.7.0", "end")]


def test_sharing_waits_for_the_end_of_the_hold():
    sharing = {"rollout_sharing": {"mode": "time_slicing", "replicas": 4}}
    result = plan(defaults(), rollout_operator="26.7", node_variables=sharing)
    assert "devicePlugin" not in result["before"][1]["diff"]
    assert [item["args"].get("hold") for item in result["after"]] == ["end", None, None]
    limited = plan(
        defaults(),
        k8s_nodes=[fleets.k8s_node("c", runtime="containerd://2.3.7")],
        rollout_operator="26.7",
        node_variables=sharing,
    )
    assert blockers(limited) == {"gpu-operator-nodes-held"}


@pytest.mark.parametrize("operator", [defaults(managed_by="olm", components={"driver": None}), None])
def test_a_driver_pod_that_is_restarting_gets_no_host_driver_beside_it(operator):
    result = plan(operator, [node("a", driver=None)])
    assert not result["blockers"]
    assert not any(component == "driver" or action == "reboot" for component, action, _ in steps(result))


def test_a_named_driver_is_an_error_where_its_operator_is_not_found():
    assert blockers(plan(None, node_variables={"rollout_driver": "595"})) == {"driver-bad-target"}


def test_a_rollback_takes_the_operators_driver_back_without_a_reboot():
    journal = fleets.journal(before=("580.126.20", "2.3.7", None))
    journal["target"] = {"driver": "595.91.07"}
    nodes = [node("a", "595.91.07", "2.3.7", journal=journal)]
    result = plan(defaults(driver="595.91.07"), nodes, goal="rollback")
    assert not result["blockers"]
    assert '+driver.version: "580.126.20"' in result["before"][1]["diff"]
    assert [action for _, action, _ in steps(result)] == ["restore", "replace", "replace", "verify"]
    assert outline(result["after"]) == [("26.3.3", "end")]


@pytest.mark.parametrize(("state", "status"), [("active", "deferred"), ("failed", "deferred"), ("pending", "work")])
def test_nodes_that_the_operator_upgrades_are_unavailable(state, status):
    settings = {"rollout_driver": "595"}
    whole = fleet(defaults(), node_variables=settings, rollout_max_unavailable=1)
    whole.nodes["a"].k8s_node["driver_upgrade"] = state
    result = make_plan(whole, "upgrade").plan
    # The other node has no room beside it.
    assert [entry["status"] for entry in result["nodes"].values()] == [status, status]


def test_a_node_that_the_operator_may_take_is_not_drained_without_a_hold():
    whole = fleet(defaults(outdated=["a"]))
    whole.nodes["a"].k8s_node["driver_upgrade"] = "pending"
    assert "would uncordon the node" in make_plan(whole, "upgrade").plan["nodes"]["a"]["note"]


def test_the_audit_names_an_operator_that_is_not_ready_and_what_is_held():
    found = {(item["id"], item["subject"]) for item in audit(fleet(held(ready=False, outdated=["b"])))}
    assert {("gpu-operator-not-ready", "cluster"), ("gpu-operator-nodes-held", "cluster")} <= found
    assert {subject for id, subject in found if id == "gpu-operator-pods-outdated"} == {"b"}


def test_the_crds_default_mig_config_does_not_reach_26_3():
    named = {
        "settings": {"migManager.config.name": "default-mig-parted-config"},
        "explicit": ["migManager.config.name"],
    }
    diff = plan(defaults("25.10.1", **named), rollout_operator="26.3")["before"][1]["diff"]
    assert '-migManager.config.name: "default-mig-parted-config"' in diff


def test_the_users_values_cannot_lift_the_hold():
    options = {"values": {"daemonsets": {"updateStrategy": "RollingUpdate"}}}
    result = plan(defaults("25.10.1"), rollout_operator="26.7", rollout_operator_options=options)
    assert all('+daemonsets.updateStrategy: "OnDelete"' in item["diff"] for item in result["before"])


def test_a_deferred_node_does_not_pass_the_gate_on_a_promise():
    whole = fleet(defaults(), rollout_operator="26.7", rollout_max_unavailable=2)
    whole.nodes["a"].k8s_node["unschedulable"] = True
    assert blockers(make_plan(whole, "upgrade").plan) == {"plan-operator-may-wait"}


def test_a_rerun_does_not_trust_daemon_sets_that_may_not_have_changed_yet():
    result = plan(held(unverified=True, ready=False, explicit=["driver.version"]), labels=SKIP)
    assert "Wait for the Operator" in result["before"][0]["reason"]
    assert ("driver", "replace", "580.178.04") in steps(result)


def test_a_upgrade_step_that_deletes_the_driver_daemon_sets_is_blocked():
    result = plan(defaults(driver_crd=True), rollout_operator="26.7")
    assert blockers(result) == {"gpu-operator-replaces-driver-daemonsets"}


def test_values_that_would_lift_the_hold_apply_at_its_end():
    values = {"daemonsets": {"updateStrategy": "RollingUpdate"}, "driver": {"upgradePolicy": {"autoUpgrade": False}}}
    operator = defaults(settings={"daemonsets.updateStrategy": "OnDelete"})
    result = plan(operator, rollout_operator="26.7", rollout_operator_options={"values": values})
    during, after = result["before"][1]["diff"], result["after"][0]["diff"]
    assert ('updateStrategy: "OnDelete"' in during, "+driver.upgradePolicy.autoUpgrade: true" in during) == (True, True)
    assert ('+daemonsets.updateStrategy: "RollingUpdate"' in after, "autoUpgrade: false" in after) == (True, True)


def test_nodes_with_their_own_driver_and_toolkit_are_drained_only_for_the_sites_on_delete():
    hosts = [fleets.current_facts("a")]
    own = {"nvidia.com/gpu.deploy.driver": "false", "nvidia.com/gpu.deploy.container-toolkit": "false"}
    result = plan(defaults(), hosts, labels=own, rollout_operator="26.7")
    assert (steps(result), result["blockers"]) == ([], [])
    manual = fleets.operator(settings={"daemonsets.updateStrategy": "OnDelete"})
    assert ("gpu_operator", "replace", "26.7.3") in steps(plan(manual, hosts, rollout_operator="26.7"))
