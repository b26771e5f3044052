import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import require_shape
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.plan import Plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.orders import order_for
from tests.fleets import (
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
    operator,
    snapshot,
    toolkit_facts,
)


def planned(nodes, goal="upgrade", approved=None, **options):
    return make_plan(fleet_of(snapshot(nodes, **options)), goal, approved)


def plan(*args, **options):
    return planned(*args, **options).plan


def steps(document, host="a"):
    """A reboot's kernel is named only where it changes."""
    return [
        " ".join(
            filter(
                None,
                (s["action"], s["component"], None if s["action"] == "reboot" and s["from"] == s["to"] else s["to"]),
            )
        )
        for s in document["nodes"][host]["steps"]
    ]


def blockers(document):
    return [item["id"] for item in document["blockers"]]


def ours(facts):
    return [k8s_node("a", facts, unschedulable=True, cordon=cordon())]


def test_an_outdated_node_gets_everything_in_one_drain():
    document = plan({"a": node_facts("a")})
    assert steps(document) == [
        "upgrade containerd 2.3.7",
        "configure containerd 2.3.7",
        "upgrade driver 580.178.04",
        "upgrade toolkit 1.20.0",
        "reboot node",
        "refresh cdi",
        "verify node",
    ]
    assert (document["waves"], document["blockers"]) == ([["a"]], [])
    require_shape(json.loads(json.dumps(document)), Plan, "plan.json")


def test_a_current_node_takes_no_slot_and_an_unpinned_one_is_only_pinned():
    document = plan({"a": current_facts("a", driver={"pinned": False}), "b": current_facts("b")})
    assert (steps(document), document["waves"]) == (["pin driver 580.178.04"], [])
    assert document["nodes"]["b"]["status"] == "current"


def test_a_version_below_the_security_floor_moves_within_its_branch():
    facts = current_facts("a", versions=("580.126.20", *CURRENT[1:]))
    assert steps(plan({"a": facts}))[:2] == ["upgrade driver 580.178.04", "reboot node"]


def test_identical_nodes_get_one_version_and_keep_to_that_of_nodes_done_earlier():
    newer = offers(driver=offer("nvidia", ["580.178.04", "580.196.07"]))
    a = entry(node_facts("a"), offers=newer)
    assert "upgrade driver 580.196.07" in steps(plan({"a": a}))
    assert "upgrade driver 580.178.04" in steps(plan({"a": a, "b": node_facts("b")}))
    assert "upgrade driver 580.178.04" in steps(plan({"a": a, "b": current_facts("b", journal=journal())}))


def test_with_no_repository_asked_the_plan_names_branch_and_floor():
    document = plan({"a": entry(node_facts("a"), offers=None)})
    driver = next(item for item in document["nodes"]["a"]["steps"] if item["component"] == "driver")
    assert (driver["to"], driver["unresolved"]) == ("580", True)
    assert "580.178.04" in driver["reason"]


def test_several_containerd_upgrade_steps_share_one_drain():
    facts = current_facts("a", versions=(CURRENT[0], "2.1.5", CURRENT[2]))
    assert steps(plan({"a": facts}))[:2] == ["upgrade containerd 2.2.1", "upgrade containerd 2.3.7"]


@pytest.mark.parametrize(
    ("facts", "variables", "id"),
    [
        ({}, {"rollout_driver": 999}, "driver-bad-target"),
        ({}, {"rollout_driver": "580.300.01"}, "driver-not-installable"),
        ({}, {"rollout_driver": 570}, "driver-end-of-life"),
        ({}, {"rollout_toolkit": "1.19.1"}, "toolkit-bad-target"),
        ({"gpu": "V100"}, {"rollout_driver": 595}, "driver-bad-target"),
        ({"gpu": "V100"}, {"rollout_driver_flavor": "open"}, "driver-not-installable"),
        ({"gpus": []}, {}, "node-has-no-gpu"),
        ({"os": {"family": "other"}}, {}, "node-unsupported-os"),
        ({"problems": [{"component": "driver", "message": "No."}]}, {}, "node-unplannable"),
    ],
)
def test_refusals(facts, variables, id):
    document = plan({"a": node_facts("a", **facts)}, node_variables=variables)
    assert id in blockers(document)
    assert (document["nodes"]["a"]["status"], document["waves"]) == ("blocked", [])


def test_an_error_that_the_run_does_not_touch_holds_nothing_up():
    document = plan({"a": node_facts("a")}, addons={"ingress_nginx": "1.12.0"})
    assert blockers(document) == []


def test_no_waiver_covers_the_wrong_machine():
    waivers = {"rollout_waivers": [{"id": "node-of-another-cluster", "reason": "No."}]}
    document = plan({"a": node_facts("a")}, k8s_nodes=[k8s_node("a", boot_id="other")], node_variables=waivers)
    assert blockers(document) == ["node-of-another-cluster"]


def test_a_host_is_matched_to_its_node_by_boot_id():
    facts = node_facts("a")
    document = snapshot({"a": facts})
    document["cluster"]["nodes"] = {"ip-10-0-0-1": k8s_node("ip-10-0-0-1", facts)}
    assert make_plan(fleet_of(document), "upgrade").plan["nodes"]["a"]["node"] == "ip-10-0-0-1"


def test_without_a_cluster_a_host_that_runs_pods_is_not_disturbed():
    assert blockers(plan({"a": node_facts("a")}, in_cluster=False)) == ["node-runs-pods"]
    assert blockers(plan({"a": node_facts("a", kubelet={"runs_pods": False})}, in_cluster=False)) == []


def test_what_has_another_owner_is_left_alone():
    facts = node_facts("a", driver={"owner": "runfile", "installed": None, "packages": {}})
    result = planned({"a": facts}, node_variables={"rollout_driver": 580})
    assert not [step for step in steps(result.plan) if "driver" in step]
    assert "driver-not-ours" in {item["id"] for item in result.findings}


def test_the_limit_is_a_share_of_all_gpu_nodes_less_those_that_are_out():
    model = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}
    others = [k8s_node(f"other{n}", unschedulable=n == 0, labels=model) for n in range(30)]
    document = plan({f"n{n}": node_facts(f"n{n}") for n in range(10)}, k8s_nodes=others)
    assert (document["max_unavailable"], [len(wave) for wave in document["waves"]]) == (4, [1, 2, 3, 3, 1])


def test_nodes_that_are_not_ours_to_drain():
    nodes = {name: node_facts(name) for name in ("theirs", "down", "label")}
    k8s_nodes = [
        k8s_node("theirs", nodes["theirs"], unschedulable=True),
        k8s_node("down", nodes["down"], ready=False),
        k8s_node("label", nodes["label"], labels={"rollout.gpufleet.io/skip": "true"}),
    ]
    document = plan({**nodes, "lost": None}, k8s_nodes=k8s_nodes, variables={"rollout_max_unavailable": 9})
    assert {host: node["status"] for host, node in document["nodes"].items()} == {
        "theirs": "deferred",
        "down": "deferred",
        "label": "skipped",
        "lost": "unknown",
    }


def test_the_drain_forecast_respects_consent():
    drain = {
        "a": [
            blocker("budget", "ml/a", "ml/pdb"),
            *(blocker(kind, f"ml/{kind}") for kind in ("job", "bare-pod", "empty-dir")),
        ]
    }
    for consent, left in (("rollout_evict_bare_pods", []), ("rollout_evict_jobs", ["drain-bare-pod"])):
        result = planned({"a": node_facts("a")}, drain=drain, node_variables={consent: "yes"})
        found = {item["id"] for item in result.findings if item["component"] == "drain"}
        assert found == {"drain-budget", "drain-empty-dir", *left}


def test_the_plan_says_where_a_rollback_would_be_incomplete():
    gone = offers(driver=offer("nvidia", ["580.178.04"], restorable=False))
    assert "535.183.01" in plan({"a": entry(node_facts("a"), offers=gone)})["nodes"]["a"]["no_way_back"][0]


def test_a_kubernetes_upgrade_step_is_shown_as_not_ours():
    document = plan({"a": node_facts("a")}, variables={"rollout_kubernetes": "1.36"})
    assert [(item["to"], item["ours"]) for item in document["later"]] == [("1.35", False), ("1.36", False)]
    assert "upgrade driver 580.178.04" in steps(document)


def test_operator_upgrade_steps_go_around_the_roll():
    facts = node_facts("a", toolkit=toolkit_facts("1.19.1"))
    document = plan({"a": facts}, operator=operator("25.10.1"), variables={"rollout_operator": "26.7.0"})
    assert [[item["to"] for item in document[when]] for when in ("before", "after")] == [["26.3.3"], ["26.7.0"]]
    assert blockers(document) == []


def test_a_required_reboot_happens_although_nothing_is_installed():
    facts = current_facts("a", driver={"loaded": "535.183.01"}, reboot={"owed": True, "reasons": ["Mismatch."]})
    assert steps(plan({"a": facts})) == ["reboot node", "refresh cdi", "verify node"]


def test_an_unfinished_node_goes_first_and_is_held_to_the_gpus_in_its_journal():
    before = node_facts("a", count=4)["gpus"]
    facts = current_facts("a", journal=journal("changing"))
    facts["journal"]["before"]["gpus"] = before
    fleet = fleet_of(snapshot({"b": node_facts("b"), "a": facts}, k8s_nodes=ours(facts)))
    document = make_plan(fleet, "upgrade").plan
    order = order_for(fleet, fleet.nodes["a"], document["nodes"]["a"], "upgrade")
    assert document["waves"] == [["a"], ["b"]]
    assert (order["expected"]["gpus"], order["closing"], order["resumed"]) == (before, "done", True)


def test_a_rollback_is_exempt_from_age_but_not_from_the_operators_gate():
    too_old = {"a": current_facts("a", journal=journal())}
    assert blockers(plan(too_old, "rollback", operator=operator("26.3.3"))) == ["toolkit-too-old-for-gpu-operator"]
    record = journal(before=("535.183.01", "1.7.24", "1.18.1"))
    nodes = {"a": current_facts("a", journal=record), "b": current_facts("b")}
    document = plan(nodes, "rollback", operator=operator("26.3.3"))
    assert (blockers(document), steps(document, "b")) == ([], [])
    assert {"restore driver 535.183.01", "restore containerd 1.7.24", "reboot node"} <= set(steps(document))
    assert blockers(plan(nodes, "rollback", operator=operator("26.7.0"))) == ["gpu-operator-needs-newer-containerd"]


class TestApproval:
    @pytest.fixture
    def approved(self):
        return plan({"a": node_facts("a")})

    def test_keeps_to_its_build_when_a_newer_one_appears(self, approved):
        newer = offers(driver=offer("nvidia", ["580.178.04", "580.196.07"]))
        document = plan({"a": entry(node_facts("a"), offers=newer)}, approved=approved)
        assert (blockers(document), steps(document)) == ([], steps(approved))

    def test_refuses_another_build(self, approved):
        other = offers(driver=offer("nvidia", ["580.196.07"]))
        assert blockers(plan({"a": entry(node_facts("a"), offers=other)}, approved=approved)) == ["plan-stale"]

    @pytest.mark.parametrize(
        "change", [{"versions": ("535.183.01", "1.7.28", "1.17.3")}, {"count": 1}, {"kernel": {"next": "6.8"}}]
    )
    def test_refuses_a_changed_node(self, approved, change):
        assert blockers(plan({"a": node_facts("a", **change)}, approved=approved)) == ["plan-stale"]

    def test_accepts_finished_and_half_finished_nodes_and_skips_new_ones(self, approved):
        done = plan({"a": current_facts("a", journal=journal()), "b": node_facts("b")}, approved=approved)
        assert [node["status"] for node in done["nodes"].values()] == ["current", "skipped"]
        halfway = node_facts("a", versions=("535.183.01", "2.3.7", "1.17.3"), journal=journal("changing"))
        document = plan({"a": halfway}, approved=approved, k8s_nodes=ours(halfway))
        assert (blockers(document), document["waves"]) == ([], [["a"]])

    @pytest.mark.parametrize(
        ("then", "now", "stale"), [([], ["a"], True), (["a"], ["b"], True), (["a"], [], True), (["a"], ["a"], False)]
    )
    def test_covers_the_hooks(self, then, now, stale):
        def nodes(digests):
            return {"a": entry(node_facts("a"), hooks={"rollout_after_drain": digests} if digests else {})}

        assert blockers(plan(nodes(now), approved=plan(nodes(then)))) == ["plan-stale"] * stale

    @pytest.mark.parametrize(
        ("values", "stale"), [({"b": 1, "a": "hunter2"}, False), ({"a": "hunter3", "b": 1}, True), (None, True)]
    )
    def test_covers_the_helm_values_without_showing_them(self, values, stale):
        def planned_with(values, approved=None):
            document = snapshot({"a": current_facts("a")}, operator=operator("26.3.3"))
            variables = {"rollout_operator": "26.7.0", "rollout_operator_options": {"values": values}}
            return make_plan(fleet_of({**document, "variables": variables}), "upgrade", approved).plan

        approved = planned_with({"a": "hunter2", "b": 1})
        assert "hunter2" not in str({**approved, "variables": None})
        assert blockers(planned_with(values, approved)) == ["plan-stale"] * stale

    def test_refuses_another_cluster(self, approved):
        with pytest.raises(RolloutError, match="another cluster"):
            plan({"a": node_facts("a")}, approved=approved, uid="other")
