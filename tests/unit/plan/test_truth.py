"""What a plan and its verdict may and may not say."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.verdict import verdict
from tests.fleets import (
    AS_OF,
    CREATED,
    CURRENT,
    blocker,
    cordon,
    current_facts,
    entry,
    fleet_of,
    journal,
    k8s_node,
    node_facts,
    offer,
    offers,
    snapshot,
)

from .test_plan import blockers, plan, steps

FIRST, SECOND = "2026-11-01T00:00:00Z", "2026-12-20T00:00:00Z"
R595 = {"driver": "595.91.07"}


def verdict_of(playbook, nodes, **options):
    fleet = fleet_of(snapshot(nodes, **options))
    report = empty_report(playbook, playbook != "upgrade", CREATED, AS_OF)
    add_fleet(report, fleet, None if playbook == "audit" else make_plan(fleet, "upgrade"))
    return verdict(report, "error")


@pytest.mark.parametrize("playbook", ["audit", "plan"])
@pytest.mark.parametrize(
    ("others", "options", "ok"),
    [
        (["b"], {}, False),
        (["b"], {"in_cluster": False}, False),
        (["b"], {"k8s_nodes": [k8s_node("a", ready=False)]}, True),
        ([], {"k8s_nodes": [k8s_node("a", ready=False)]}, False),
    ],
    ids=["its Node is Ready", "no Node to ask", "its Node is down", "no host at all was read"],
)
def test_an_unreadable_host(playbook, others, options, ok):
    nodes = {"a": None, **{host: current_facts(host) for host in others}}
    assert verdict_of(playbook, nodes, kubernetes="1.36.1", **options)["ok"] is ok


@pytest.mark.parametrize(
    ("facts", "mark", "ok"),
    [({}, {}, True), ({"journal": journal("changing")}, {}, False), ({}, {"cordon": cordon()}, False)],
)
def test_a_skipped_node_that_we_left_unfinished_is_not_done(facts, mark, ok):
    node = current_facts("a", **facts)
    skipped = k8s_node("a", node, labels={"rollout.gpufleet.io/skip": "true"}, **mark)
    assert verdict_of("upgrade", {"a": node}, k8s_nodes=[skipped])["ok"] is ok


def test_nodes_whose_drain_is_expected_to_be_blocked_are_not_ready_and_not_canaries():
    nodes = {host: node_facts(host) for host in "abc"}
    everywhere = verdict_of("plan", nodes, drain={host: [blocker("empty-dir")] for host in nodes})["headline"]
    assert everywhere.startswith("Nothing can be done now; 3 expected to be deferred")
    drain = {"a": [blocker("bare-pod")], "b": [blocker("no-room")]}
    assert verdict_of("plan", nodes, drain=drain)["headline"].startswith("Ready: 2 of 3")
    assert plan(nodes, drain=drain)["waves"] == [["b"], ["c"], ["a"]]


def test_without_a_cluster_hosts_that_are_down_use_up_the_limit():
    nodes = {"down": None, **{host: node_facts(host, kubelet={"runs_pods": False}) for host in "abcd"}}
    variables = {"rollout_max_unavailable": 2, "rollout_canary": False}
    assert [len(wave) for wave in plan(nodes, in_cluster=False, variables=variables)["waves"]] == [1, 1, 1, 1]


def test_an_incomplete_rollback_takes_a_waiver():
    nodes = {"a": entry(node_facts("a"), offers=offers(driver=offer("nvidia", ["580.178.04"], restorable=False)))}
    assert blockers(plan(nodes)) == ["node-no-way-back"]
    waiver = {"rollout_waivers": [{"id": "node-no-way-back", "reason": "The node can be imaged again."}]}
    assert blockers(plan(nodes, node_variables=waiver)) == []


def test_somebody_elses_half_configured_package_stops_the_plan_by_name():
    broken = {"packages_interrupted": True, "broken_packages": ["site-agent"]}
    (refusal,) = plan({"a": node_facts("a", **broken)})["blockers"]
    assert "site-agent" in refusal["message"]
    assert blockers(plan({"a": node_facts("a", journal=journal("changing"), **broken)})) == []


def upgraded(host, rollout=FIRST, **facts):
    return current_facts(host, journal=journal(rollout=rollout), **facts)


def undone(nodes, **options):
    document = plan(nodes, "rollback", **options)
    return {host for host in nodes if any("restore" in step for step in steps(document, host))}


class TestRollbackScope:
    def test_the_newest_rollout_is_undone_on_all_its_nodes(self):
        assert undone({"a": upgraded("a", SECOND), "b": upgraded("b", SECOND), "c": upgraded("c")}) == {"a", "b"}

    def test_one_that_changed_nothing_undoes_nothing(self):
        nodes = {"a": upgraded("a", planned_rollout={"rollout": SECOND, "target": R595}), "b": upgraded("b")}
        assert undone(nodes) == set()
        assert undone(nodes, variables={"rollout_rollback_scope": "each"}) == {"a", "b"}

    def test_a_canary_that_never_came_back_shows_the_rollout_on_its_node(self):
        lost = k8s_node("a", ready=False, unschedulable=True, cordon=cordon() | {"rollout": SECOND})
        assert undone({"a": None, "b": upgraded("b")}, k8s_nodes=[lost]) == set()

    def test_records_that_name_no_rollout_go_by_their_target(self):
        newer = journal(target=("595.91.07", *CURRENT[1:]), updated="2026-12-24T00:00:00Z")
        nodes = {
            host: current_facts(host, journal=record)
            for host, record in zip("abc", (newer, journal(), journal()), strict=True)
        }
        assert (undone(nodes), undone({host: nodes[host] for host in "bc"})) == ({"a"}, {"b", "c"})

    def test_a_record_without_a_name_is_not_of_a_named_rollout_with_the_same_target(self):
        assert undone({"a": upgraded("a", SECOND), "b": current_facts("b", journal=journal())}) == {"a"}

    def test_a_record_that_may_be_of_the_newest_rollout_is_not_called_current(self):
        newer = journal(target=("595.91.07", *CURRENT[1:]), updated="2026-12-24T00:00:00Z")
        nodes = {"a": current_facts("a", journal=newer), "b": current_facts("b", journal=journal())}
        assert plan(nodes, "rollback")["nodes"]["b"]["status"] == "deferred"


@pytest.mark.parametrize("goal", ["upgrade", "rollback"])
def test_a_failed_node_that_someone_uncordoned_is_verified_before_any_other_starts(goal):
    nodes = {"a": node_facts("a"), "z": current_facts("z")}
    lifted = k8s_node("z", nodes["z"], stale_mark=True, stale_failure="The canary lost GPUs during the soak.")
    document = plan(nodes, goal, k8s_nodes=[lifted], variables={"rollout_max_unavailable": 2})
    assert (document["waves"][0], document["nodes"]["z"]["steps"][-1]["action"]) == (["z"], "verify")
