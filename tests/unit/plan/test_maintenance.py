"""Plans for the monthly job: maintenance, kernels, `keep` and `latest`, and what a change board reads."""

from datetime import date

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.markdown import report_md
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.approved import under_conditions
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.orders import order_for
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.repositories import questions_for
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import NodeSettings, read_settings
from tests.fleets import (
    AS_OF,
    CREATED,
    CURRENT,
    current_facts,
    entry,
    fleet_of,
    journal,
    node_facts,
    offer,
    offers,
    snapshot,
)

from . import operator_fleets
from .test_plan import blockers, planned, steps

OLD, NEW = "5.15.0-161-generic", "5.15.0-170-generic"
PENDING = {"next": NEW, "selectable": [OLD, NEW]}
HOOKS = {"hooks": {"rollout_after_drain": ["ab" * 16]}, "hook_files": {"rollout_after_drain": ["patch.yml"]}}
NEWER = offers(driver=offer("nvidia", ["580.178.04", "580.196.07", "595.91.07"]))


def one(facts, offered=None, goal="upgrade", approved=None, **variables):
    node = entry(facts) | ({"offers": offered} if offered else {})
    return planned({"a": node}, goal, approved, node_variables=variables)


def found(result):
    return {item["id"]: item["message"] for item in result.findings}


@pytest.mark.parametrize(
    ("state", "id", "reboot"),
    [
        ({"kernel": PENDING}, "kernel-pending", f"reboot node {NEW}"),
        ({"kernel": {"held_back": NEW, "selectable": [OLD, NEW]}}, "kernel-pending", f"reboot node {NEW}"),
        ({"reboot_requests": ["/run/reboot-required exists, for libc6."]}, "node-reboot-requested", "reboot node"),
    ],
)
def test_what_the_system_has_installed_is_reported_and_activated_unless_waived(state, id, reboot):
    fleet = fleet_of(snapshot({"a": current_facts("a", **state)}))
    document = make_plan(fleet, "upgrade").plan
    assert (id in {item["id"] for item in audit(fleet)}, steps(document)) == (
        True,
        [reboot, "refresh cdi", "verify node"],
    )
    assert order_for(fleet, fleet.nodes["a"], document["nodes"]["a"], "upgrade")["journaled"]
    assert steps(one(current_facts("a", **state), rollout_waivers=[{"id": id, "reason": "Later."}]).plan) == []


def test_a_kernel_on_a_disk_that_the_node_does_not_boot_from_is_not_pending():
    assert steps(one(current_facts("a", kernel={"next": NEW, "booted_elsewhere": True})).plan) == []


def test_a_kernel_that_cannot_be_taken_back_draws_a_warning():
    assert ["kernel-no-fallback" in found(one(current_facts("a", kernel=k))) for k in ({"next": NEW}, PENDING)] == [
        True,
        False,
    ]


def test_a_maintenance_is_due_once_per_name_and_shares_the_drain():
    assert steps(one(current_facts("a", maintenance=["jan"]), rollout_maintenance="jan").plan) == []
    result = one(node_facts("a", maintenance=["jan"]), rollout_maintenance="feb")
    assert (steps(result.plan)[0], steps(result.plan).count("reboot node")) == ("maintenance node feb", 1)
    assert "maintenance-without-hooks" in found(result)


@pytest.mark.parametrize(("given", "name"), [(date(2027, 1, 10), "2027-01-10"), (202701, "202701"), (" jan\n", "jan")])
def test_a_name_as_yaml_delivers_it(given, name):
    assert read_settings(NodeSettings, {"rollout_maintenance": given}).maintenance == name


@pytest.mark.parametrize("given", [True, "yes", 2027.1, ["jan"], "x" * 101])
def test_what_is_no_name_is_refused(given):
    with pytest.raises(RolloutError, match=r"rollout_maintenance.*in quotes"):
        read_settings(NodeSettings, {"rollout_maintenance": given})


@pytest.mark.parametrize(("running", "back"), [(NEW, [f"reboot node {OLD}"]), ("5.15.0-180-generic", [])])
def test_a_rollback_undoes_only_a_kernel_that_the_upgrade_activated(running, back):
    record = journal(before=CURRENT, kernel=OLD, booted=NEW) | {"target": {}}
    record["before"]["driver_flavor"] = "open"
    facts = current_facts("a", kernel={"running": running, "next": running, "selectable": [OLD, NEW]}, journal=record)
    assert steps(one(facts, goal="rollback").plan) == ["restore node", *back, "verify node"]


def test_driver_only():
    document = one(node_facts("a"), rollout_containerd="keep", rollout_toolkit=" Keep").plan
    assert steps(document) == ["upgrade driver 580.178.04", "reboot node", "verify node"]


def test_a_kept_containerd_is_not_moved_for_the_operator():
    result = operator_fleets.plan(
        operator_fleets.defaults(), rollout_operator="26.7", node_variables={"rollout_containerd": "keep"}
    )
    assert [
        item for node in result["nodes"].values() for item in node["steps"] if item["component"] == "containerd"
    ] == []
    assert not any(item["to"].startswith("26.7") for item in result["before"]) or result["blockers"]


def test_the_operators_driver_is_kept_or_moved_within_its_branch():
    def driver(wanted, **variables):
        result = operator_fleets.plan(
            operator_fleets.defaults(), node_variables={"rollout_driver": wanted}, **variables
        )
        return [item["to"] for item in result["nodes"]["a"]["steps"] if item["component"] == "driver"], result[
            "blockers"
        ]

    assert (driver("keep", rollout_operator="26.3"), driver("latest")) == (([], []), (["580.178.04"], []))


def test_latest_takes_the_newest_version_of_the_minor_version_and_a_branch_only_reports_it():
    assert steps(one(current_facts("a"), NEWER, rollout_driver="latest").plan)[0] == "upgrade driver 580.196.07"
    assert "upgrade driver 580.196.07" in steps(one(node_facts("a"), NEWER, rollout_driver="latest").plan)
    assert steps(one(current_facts("a"), rollout_driver="latest").plan) == []
    named = one(current_facts("a"), NEWER, rollout_driver="R580")
    assert (steps(named.plan), found(named)["driver-newer-build"]) == (
        [],
        "driver 580.196.07 is available, and is newer than 580.178.04.",
    )


def test_latest_is_not_reached_where_the_repository_is_silent():
    silent = offers(driver=offer("nvidia", [], errors={"nvidia": "Connection refused"}))
    assert blockers(one(current_facts("a"), silent, rollout_driver="latest").plan) == ["driver-not-installable"]
    offline = planned({"a": entry(current_facts("a")) | {"offers": None}}, node_variables={"rollout_driver": "latest"})
    assert "driver-latest-unknown" in found(offline)


@pytest.mark.parametrize("at_approval", [NEWER, None])
def test_latest_does_not_outrun_an_approved_plan(at_approval):
    approved = one(current_facts("a"), at_approval, rollout_driver="latest").plan
    later = offers(driver=offer("nvidia", ["580.178.04", "580.196.07", "580.200.01"]))
    document = one(current_facts("a"), later, approved=approved, rollout_driver="latest").plan
    assert (steps(document), blockers(document)) == (steps(approved), [])


@pytest.mark.parametrize(
    ("before", "variables", "after"),
    [
        ({}, {"rollout_maintenance": "jan"}, {"maintenance": ["jan"]}),
        ({"kernel": PENDING}, {}, {"kernel": {"running": NEW, "next": NEW}}),
    ],
)
def test_a_request_for_a_reboot_on_a_finished_node_belongs_to_a_later_plan(before, variables, after):
    approved = one(current_facts("a", **before), **variables).plan
    facts = current_facts("a", journal=journal(booted=NEW), reboot_requests=["/run/reboot-required exists."], **after)
    document = one(facts, approved=approved, **variables).plan
    assert (steps(document), blockers(document)) == ([], [])


@pytest.mark.parametrize(("state", "variables"), [({}, {"rollout_maintenance": "jan"}), ({"kernel": PENDING}, {})])
def test_a_node_that_another_run_has_upgraded_does_not_pass_for_patched(state, variables):
    approved = one(node_facts("a", **state), **variables).plan
    document = one(current_facts("a", journal=journal(), **state), approved=approved, **variables).plan
    assert blockers(document) == ["plan-stale"]


def test_a_reboot_by_hand_does_not_finish_a_node():
    def facts(**kernel):
        return current_facts("a", journal=journal(booted=OLD), kernel=PENDING | kernel, cdi={"current": False})

    assert steps(one(facts(running=NEW), approved=one(facts()).plan).plan) == ["refresh cdi"]


def test_a_plan_from_before_the_digests_says_that_it_does_not_cover_the_hooks():
    approved = one(node_facts("a")).plan
    del approved["nodes"]["a"]["hooks"]
    result = planned({"a": entry(node_facts("a"), **HOOKS)}, "upgrade", approved)
    assert (blockers(result.plan), "rollout_after_drain" in found(result)["hook-not-covered"]) == ([], True)


def test_only_a_plan_asks_for_newer_versions_and_only_one_of_identical_nodes():
    nodes = {host: entry(current_facts(host)) | {"offers": None} for host in "abc"}
    nodes["c"]["variables"] = {"rollout_toolkit": "latest", "rollout_driver": "keep"}
    fleet = fleet_of(snapshot(nodes))
    draft = make_plan(fleet, "upgrade").plan["nodes"]

    def asked(is_dry):
        return {host: (item["needed"], item["others"]) for host, item in questions_for(fleet, draft, is_dry).items()}

    assert asked(False) == {"c": (["toolkit"], [])}
    assert asked(True) == {"a": ([], ["containerd", "driver", "toolkit"]), "c": (["toolkit"], ["containerd"])}


def test_the_forecast_goes_by_what_identical_nodes_took_and_counts_the_windows():
    nodes = {host: current_facts(host, kernel=PENDING, count=8) for host in "abcd"}
    nodes["e"] = current_facts("e", count=8, journal=journal(seconds=1680, rebooted=True))
    variables = {"rollout_max_unavailable": 1, "rollout_windows": "Sat 22:00-23:45 Europe/Paris"}
    assert planned(nodes, variables=variables).plan["forecast"] == {
        "seconds": 7200,
        "gpu_hours": 16,
        "basis": "the nodes' last change",
        "windows": 2,
        "end": "2027-01-02T22:30+01:00",
    }
    assert blockers(planned(nodes, variables={"rollout_windows": "22:00-22:29 UTC"}).plan) == ["plan-window-too-short"]


def test_the_markdown_begins_with_what_is_to_be_approved():
    nodes = {"a": entry(node_facts("a", kernel=PENDING), **HOOKS), "b": entry(node_facts("b"), **HOOKS)}
    gate = {"name": "alerts", "url": "https://ops:hunter2@prometheus.example.test", "query": "ALERTS"}
    fleet = fleet_of(snapshot(nodes, variables={"rollout_gates": gate}, node_variables={"rollout_maintenance": "jan"}))
    report = empty_report("plan", True, CREATED, AS_OF)
    add_fleet(report, fleet, make_plan(fleet, "upgrade"))
    first = report_md(report).split("\n## ")[1]
    expected = (
        "For approval",
        "Maintenance jan on 2 nodes",
        "**Kernel modules:** proprietary \u2192 open on 2 nodes",
        f"{OLD} \u2192 {NEW} on 1 node",
        f"Stays {OLD} on 1 node",
        "After the drain, as root on 2 nodes: patch.yml (digest abababababab)",
        "About 54m and 1.8 GPU-hours",
        "Gate alerts: ALERTS",
    )
    assert ([text for text in expected if text not in first], "hunter2" in str(report)) == ([], False)


def test_what_limits_the_approval_or_the_rollback_is_said_beside_them():
    nodes = {"a": entry(node_facts("a", kernel={"next": NEW}), **HOOKS, hook_gaps=["{{ x }}"]), "b": node_facts("b")}
    fleet = fleet_of(snapshot(nodes, node_variables={"rollout_maintenance": "jan"}))
    report = empty_report("plan", True, CREATED, AS_OF)
    add_fleet(report, fleet, make_plan(fleet, "upgrade"))
    first = report_md(report).split("\n## ")[1]
    expected = ("On 1 node: Maintenance jan has no hook", "An approval cannot cover", f"cannot fall back to {OLD}")
    assert [text for text in expected if text not in first] == []


def test_a_run_keeps_to_the_windows_and_gates_of_its_plan():
    gate = {"name": "alerts", "url": "http://prometheus", "query": "ALERTS"}
    approved = planned({"a": node_facts("a")}, variables={"rollout_windows": "Sat UTC", "rollout_gates": gate}).plan
    assert under_conditions({"rollout_gates": gate}, approved)["rollout_windows"] == ["Sat UTC"]
    for given, said in (
        ({}, "the gate alerts"),
        ({"rollout_gates": gate, "rollout_windows": "Sun UTC"}, "windows are: Sat UTC"),
    ):
        with pytest.raises(RolloutError, match=said):
            under_conditions(given, approved)


def order_of(facts, **variables):
    fleet = fleet_of(snapshot({"a": entry(facts, variables=variables) | HOOKS}))
    return order_for(fleet, fleet.nodes["a"], make_plan(fleet, "upgrade").plan["nodes"]["a"], "upgrade")


def test_a_reboot_that_hooks_may_not_call_for_excuses_no_fault():
    assert order_of(current_facts("a"), rollout_maintenance="jan")["prechecks"] == ["cdi", "hooks"]


def test_hooks_run_under_an_open_journal_whatever_the_drain_is_for():
    assert order_of(current_facts("a", reboot={"owed": True, "reasons": ["Another driver is loaded."]}))["journaled"]


def test_a_kept_toolkit_gets_no_first_cdi_spec():
    order = order_of(current_facts("a", cdi={"specs": [], "current": False}), rollout_toolkit="keep")
    assert (order["cdi"], order["expected"]["cdi"]) == (False, False)


def test_a_system_that_cannot_say_whether_it_needs_a_reboot_is_reported_and_not_drained():
    facts = current_facts("a", reboot_requests_unknown="dnf needs-restarting cannot say.")
    assert "node-reboot-unknown" in {item["id"] for item in audit(fleet_of(snapshot({"a": facts})))}
    assert steps(one(facts).plan) == []
