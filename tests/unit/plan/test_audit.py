import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.verdict import verdict
from tests.fleets import (
    AS_OF,
    CREATED,
    CURRENT,
    cdi_facts,
    current_facts,
    entry,
    fleet_of,
    node_facts,
    operator,
    snapshot,
)


def ids(nodes, subject="a", **options):
    found = audit(fleet_of(snapshot(nodes, **options)))
    return {item["id"] for item in found if item["subject"] == subject and "waived" not in item}


def report(nodes, playbook="audit", **options):
    fleet, result = fleet_of(snapshot(nodes, **options)), empty_report(playbook, playbook != "upgrade", CREATED, AS_OF)
    add_fleet(result, fleet, None if playbook == "audit" else make_plan(fleet, "upgrade"))
    return result


def test_a_current_node_has_no_finding():
    assert ids({"a": current_facts("a")}) == set()


@pytest.mark.parametrize(
    ("fault", "id"),
    [
        ({"driver": {"libraries": "580.196.07"}}, "driver-mismatch"),
        ({"driver": {"loaded": None}}, "driver-not-loaded"),
        ({"driver": {"smi_error": "Unknown Error"}}, "driver-not-working"),
        ({"driver": {"in_lockstep": False}}, "driver-packages-out-of-step"),
        ({"driver": {"missing_packages": ["nvidia-fabricmanager"]}}, "driver-packages-missing"),
        ({"driver": {"owner": "runfile"}}, "driver-from-runfile"),
        ({"toolkit": {"in_lockstep": False}}, "toolkit-packages-out-of-step"),
        ({"toolkit": {"pinned": False}}, "toolkit-not-pinned"),
        ({"containerd": {"cri_serving": False}}, "cri-not-serving"),
        ({"cdi": cdi_facts(CURRENT[0], stale=["A library is gone."])}, "cdi-stale"),
        ({"cdi": cdi_facts()}, "cdi-missing"),
        ({"cdi": {"duplicates": ["/etc/cdi/a.yaml"]}}, "cdi-duplicate"),
        ({"reboot": {"owed": True, "reasons": ["Why."]}}, "node-reboot-owed"),
        ({"packages_interrupted": True}, "node-packages-interrupted"),
        ({"problems": [{"component": "cdi", "message": "No."}]}, "node-unreadable"),
    ],
)
def test_each_fault_has_its_finding(fault, id):
    assert ids({"a": current_facts("a", **fault)}) == {id}


def test_an_unreachable_node_is_unknown_and_the_rest_is_evaluated():
    nodes = {"a": None, "b": node_facts("b")}
    assert ids(nodes) == {"node-unknown"}
    assert {"driver-end-of-life", "toolkit-cve"} <= ids(nodes, "b")


def test_drift_names_the_minority_within_a_group_only():
    odd = current_facts("a", versions=("580.196.07", *CURRENT[1:]))
    rest = {name: current_facts(name) for name in "bc"}
    assert (ids({"a": odd, **rest}), ids({"a": odd, **rest}, "b")) == ({"driver-drift"}, set())
    assert ids({"a": entry(odd, groups=["research"]), **rest}) == set()


def test_drift_in_a_tie_names_the_older_version():
    pair = {"a": current_facts("a"), "b": current_facts("b", versions=("580.196.07", *CURRENT[1:]))}
    assert (ids(pair, "a"), ids(pair, "b")) == ({"driver-drift"}, set())


@pytest.mark.parametrize(("crd", "found"), [(False, True), (True, False)])
def test_mixed_systems_under_the_operators_driver_container(crd, found):
    nodes = {"a": current_facts("a"), "b": current_facts("b", system="ubuntu24")}
    chart = operator(settings={"driver.enabled": True}, driver_crd=crd)
    assert ("operator-driver-mixed-os" in ids(nodes, "cluster", operator=chart)) is found


def test_a_finding_about_the_cluster_is_given_once():
    nodes = {"a": current_facts("a")}
    assert ("kubernetes-end-of-life" in ids(nodes, "cluster"), ids(nodes)) == (True, set())


def test_a_waiver_covers_only_the_nodes_that_have_it():
    waivers = {"rollout_waivers": [{"id": "toolkit-cve", "reason": "Air-gapped."}]}
    nodes = {"a": entry(node_facts("a"), variables=waivers), "b": node_facts("b")}
    assert ["toolkit-cve" in ids(nodes, host) for host in "ab"] == [False, True]


@pytest.mark.parametrize(
    ("facts", "fail_on", "ok"),
    [
        (node_facts, "error", False),
        (node_facts, "never", True),
        (current_facts, "error", True),
        (current_facts, "warning", False),
    ],
)
def test_the_exit_code_of_an_audit_follows_fail_on(facts, fail_on, ok):
    assert verdict(report({"a": facts("a")}), fail_on)["ok"] is ok


def test_a_plan_that_fixes_the_errors_passes_and_a_blocked_one_fails():
    ready = report({"a": node_facts("a")}, "plan")
    assert verdict(ready, "error")["ok"]
    assert all(item.get("fixed_by_plan") for item in ready["findings"] if item["severity"] == "error")
    assert not verdict(report({"a": node_facts("a")}, "plan", node_variables={"rollout_driver": 999}), "error")["ok"]


@pytest.mark.parametrize(
    ("status", "ok"),
    [
        ("done", True),
        ("skipped", True),
        *((name, False) for name in ("deferred", "rolled_back", "in_progress", "unknown")),
    ],
)
def test_the_exit_code_of_an_upgrade_tells_the_truth_whatever_fail_on_says(status, ok):
    result = report({"a": node_facts("a")}, "upgrade")
    result["nodes"]["a"]["status"] = status
    assert verdict(result, "never")["ok"] is ok


def test_a_finding_that_outlasts_the_plan_is_worded_for_the_planned_version():
    variables = {"rollout_containerd": "2.3.5", "rollout_waivers": [{"id": "containerd-cve", "reason": "Accepted."}]}
    findings = report({"a": entry(node_facts("a"), variables=variables)}, "plan")["findings"]
    found = [item for item in findings if item["id"] == "containerd-cve"]
    assert found
    assert all("containerd 2.3.5" in item["message"] and "waived" in item for item in found)


@pytest.mark.parametrize(
    ("cluster", "id", "stored", "count"),
    [
        (
            {"kubernetes": "1.45.0"},
            "kubernetes-unknown",
            "Kubernetes 1.45.0 is unknown to the matrix, so it could not be fully judged.",
            1,
        ),
        (
            {"kubernetes": "1.20.1", "operator": operator("26.7.0")},
            "gpu-operator-needs-newer-kubernetes",
            "GPU Operator 26.7.0 does not support Kubernetes 1.20.1: its range is >=1.33, <=1.35.",
            1,
        ),
        (
            {"kubernetes": "1.45.0"},
            "kubernetes-unknown",
            "Kubernetes 1.46 is unknown to the matrix, so it could not be fully judged.",
            2,
        ),
    ],
    ids=["reworded", "other range", "other version"],
)
def test_a_stored_cluster_finding_is_a_duplicate_if_it_is_about_the_same_versions(cluster, id, stored, count):
    def found(scan):
        findings = audit(fleet_of(snapshot({"a": current_facts("a")}, scan=scan, **cluster)))
        return [item for item in findings if (item["id"], item["subject"]) == (id, "cluster")]

    (today,) = found(None)
    assert len(found({"findings": [today | {"message": stored}]})) == count
