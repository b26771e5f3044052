"""Fleets that are less tidy than the usual one."""

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan.approval import cluster_staleness
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.verdict import verdict
from tests.fleets import (
    AS_OF,
    CREATED,
    cordon,
    current_facts,
    entry,
    fleet_of,
    journal,
    k8s_node,
    node_facts,
    operator,
    snapshot,
)
from tests.unit.plan.test_plan import blockers, plan, planned, steps


def statuses(document):
    return {host: node["status"] for host, node in document["nodes"].items()}


def test_a_kubelet_that_is_down_since_a_reboot_holds_up_no_other_node():
    nodes = {"a": node_facts("a"), "b": node_facts("b")}
    options = {
        "k8s_nodes": [k8s_node("a", boot_id="earlier", ready=False)],
        "variables": {"rollout_max_unavailable": 2},
    }
    document = plan(nodes, **options)
    assert (statuses(document), blockers(document), steps(document)) == ({"a": "deferred", "b": "work"}, [], [])
    assert blockers(plan({"a": nodes["a"]}, **options)) == ["node-of-another-cluster"]


def test_one_machine_under_two_names_is_refused():
    facts = node_facts("a", kubelet={"runs_pods": False})
    twice = {"a": facts, "10.0.0.1": facts}
    assert blockers(plan(twice, in_cluster=False)) == ["node-listed-twice"]
    assert blockers(plan(twice, k8s_nodes=[k8s_node("10.0.0.1")])) == ["node-listed-twice"]


def test_one_machine_under_two_names_may_be_read():
    facts = current_facts("a")
    assert blockers(plan({"a": facts, "alias": facts}, in_cluster=False)) == []


def test_an_operator_upgrade_step_that_a_deferred_node_may_hold_up_is_forecast():
    nodes = {"a": node_facts("a"), "b": node_facts("b")}
    options = {"operator": operator(), "variables": {"rollout_operator": "26.7.0", "rollout_max_unavailable": 2}}
    for k8s_nodes, expected in (([], False), ([k8s_node("a", unschedulable=True)], True)):
        found = {item["id"] for item in planned(nodes, k8s_nodes=k8s_nodes, **options).findings}
        assert ("plan-operator-may-wait" in found) is expected


def test_a_mig_layout_that_cannot_be_read_is_forecast():
    for model, expected in (("A100", True), ("V100", False)):
        facts = node_facts("a", gpu=model, driver={"smi_error": "Driver/library version mismatch"})
        facts["gpus"] = [{**gpu, "mig_mode": None} for gpu in facts["gpus"]]
        assert ("mig-layout-unknown" in {item["id"] for item in planned({"a": facts}).findings}) is expected


def test_nodes_that_share_a_boot_id_are_told_apart_by_name():
    document = plan({host: node_facts(host, boot_id="shared") for host in "ab"})
    assert ([node["node"] for node in document["nodes"].values()], blockers(document)) == (["a", "b"], [])


def test_a_node_whose_gpus_all_go_to_virtual_machines_is_skipped():
    facts = node_facts("a")
    facts["gpus"][0]["bound_driver"] = "vfio-pci"
    assert statuses(plan({"a": facts})) == {"a": "work"}
    facts["gpus"][1]["bound_driver"] = "vfio-pci"
    assert statuses(plan({"a": facts})) == {"a": "skipped"}


def test_the_plan_says_when_unreachable_hosts_would_stop_the_run():
    def warns(**options):
        result = planned({"a": node_facts("a"), "lost": None}, **options)
        return "plan-too-many-unreachable" in {item["id"] for item in result.findings}

    assert warns()
    assert not warns(variables={"rollout_max_failures": 1})
    assert not warns(k8s_nodes=[k8s_node("lost", ready=False)])


def test_an_operator_target_is_not_dropped_when_every_node_is_skipped():
    facts = current_facts("a")
    skipped = {
        "k8s_nodes": [k8s_node("a", facts, labels={"rollout.gpufleet.io/skip": ""})],
        "operator": operator("26.3.3"),
    }
    assert blockers(plan({"a": facts}, variables={"rollout_operator": "26.7"}, **skipped)) == ["plan-no-path"]
    assert blockers(plan({"a": facts}, variables={"rollout_operator": "26.3"}, **skipped)) == []


def test_under_an_approved_plan_an_unfinished_node_goes_first_too():
    nodes = {host: node_facts(host) for host in "ab"}
    approved = plan(nodes)
    nodes["b"] = node_facts("b", journal=journal("changing"))
    document = plan(
        nodes, approved=approved, k8s_nodes=[k8s_node("b", nodes["b"], unschedulable=True, cordon=cordon())]
    )
    assert (approved["waves"], document["waves"]) == ([["a"], ["b"]], [["b"], ["a"]])


def test_an_approved_upgrade_step_sets_no_value_that_the_plan_did_not_show():
    hop = {"component": "gpu_operator", "to": "26.7.0", "diff": '+driver.version: "580.178.04"\n'}
    approved = {"before": [], "after": [hop]}
    assert cluster_staleness([hop | {"diff": ""}], approved) is None
    assert "595" in cluster_staleness([hop | {"diff": '+driver.version: "595.91.07"\n'}], approved)["message"]


def test_approved_sharing_can_be_done_in_parts_but_not_on_other_nodes():
    def sliced(host, replicas):
        sharing = {"mode": "time_slicing", "replicas": replicas}
        return entry(current_facts(host), variables={"rollout_sharing": sharing})

    approved = plan({"a": sliced("a", 2), "b": sliced("b", 4)}, operator=operator())
    assert blockers(plan({"a": sliced("a", 2)}, approved=approved, operator=operator())) == []
    swapped = {"a": sliced("a", 4), "b": sliced("b", 2)}
    assert blockers(plan(swapped, approved=approved, operator=operator())) == ["plan-stale"]


def test_the_plan_warns_of_a_hold_on_a_package_that_it_would_move():
    held = {"containerd": {"foreign_holds": ["containerd.io"]}}
    findings = planned({"a": node_facts("a", **held), "b": current_facts("b", **held)}).findings
    assert [item["subject"] for item in findings if item["id"] == "containerd-held"] == ["a"]


def test_a_plan_that_can_start_nothing_does_not_say_that_there_is_nothing_to_do():
    fleet, report = fleet_of(snapshot({"a": None})), empty_report("plan", True, CREATED, AS_OF)
    add_fleet(report, fleet, make_plan(fleet, "upgrade"))
    assert verdict(report, "error")["headline"].endswith(". Nothing can be done now; 1 unreachable.")
