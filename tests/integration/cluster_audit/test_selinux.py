"""The proof beside Kubernetes' own warning controller, and the generated policy on a real API server."""

import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import Forbidden
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.selinux.policy import (
    NAME,
    apply_policy,
    enforced_claims,
    policy_objects,
)
from tests.lab import wait_for
from tests.lab.control_plane import CONTROLLER_MANAGER_PORT
from tests.lab.network import GATEWAY
from tests.unit.cluster_audit.cases import DECISION_TABLE, EVENT, NOWHERE, row_objects
from tests.unit.cluster_audit.objects import (
    L1,
    L2,
    bound,
    claim,
    container,
    csi_driver,
    deployment,
    mounting,
    named,
    owned,
    pod,
    scan_objects,
    storage_class,
    thing,
    workload,
)

METRICS = f"https://{GATEWAY}:{CONTROLLER_MANAGER_PORT}/metrics"
CLAIMS = "/api/v1/persistentvolumeclaims"


def wait_until_bound(cluster, namespaces):
    def are_bound():
        claims = (body for body in cluster.kube.list(CLAIMS) if body["metadata"]["namespace"] in namespaces)
        return all(body["status"]["phase"] == "Bound" for body in claims)

    wait_for("bound claims", are_bound)


def controller_reports(result):
    """By namespace, which is the name of a row."""
    observed, reports = result["selinux"]["observed"], {name: set() for name in DECISION_TABLE}
    for pair in observed["controller_pairs"]:
        reports[pair["pods"][0].split("/")[1]].add(pair["property"])
    for name in observed["events"].get(EVENT, []):
        reports[name.split("/")[1]].add(EVENT)
    return reports


def test_the_audit_differs_from_the_warning_controller_only_where_the_table_says(scratch):
    rows = [row_objects(name) for name in DECISION_TABLE]
    scratch.namespaces(*DECISION_TABLE)
    scratch.create(csi_driver(), *(body for storage, _pods in rows for body in storage))
    wait_until_bound(scratch, DECISION_TABLE)
    scratch.create(*(body for _storage, pods in rows for body in pods))
    expected = {name: row.controller for name, row in DECISION_TABLE.items()}

    def has_caught_up():
        reports = controller_reports(scratch.scan(selinux_metrics=METRICS))
        return all(reports[name] >= expected[name] for name in expected)

    wait_for("the warning controller", has_caught_up)
    result = scratch.scan(selinux_metrics=METRICS)
    theirs = controller_reports(result)
    ours = {conflict["claims"][0].split("/")[1]: conflict["kind"] for conflict in result["selinux"]["conflicts"]}
    assert theirs == expected
    assert ours == {name: row.conflict for name, row in DECISION_TABLE.items() if row.conflict}
    differences = {
        name: "silent" if name in ours else "false alarm" for name in theirs if bool(theirs[name]) != (name in ours)
    }
    assert differences == {name: row.difference for name, row in DECISION_TABLE.items() if row.difference}


def test_workloads_without_pods_and_claims_without_volumes(scratch):
    scratch.namespaces("dormant")
    template = claim(namespace=None, storageClassName="fast")
    database = workload("StatefulSet", "db", mounting(L1, None), "dormant", volumeClaimTemplates=[template])
    scratch.create(csi_driver(), storage_class("fast"), database)
    assert scratch.scan()["selinux"]["verdict"] == "safe"
    scratch.create(workload("CronJob", "backup", mounting(L2, "data-db-3"), "dormant"))
    [conflict] = scratch.scan()["selinux"]["conflicts"]
    assert [party["workload"] for party in conflict["workloads"]] == [
        "CronJob/dormant/backup",
        "StatefulSet/dormant/db",
    ]


def test_a_real_rollout_leaves_a_revision_that_still_conflicts(scratch):
    scratch.namespaces("rolled")
    web = deployment("web", mounting(L1), "rolled")
    scratch.create(csi_driver(), *bound(namespace="rolled"), web)

    def revisions():
        return len(list(scratch.kube.list("/apis/apps/v1/namespaces/rolled/replicasets")))

    wait_for("a revision", revisions)
    scratch.kube.patch(scratch.path(web, "web"), deployment("web", mounting(L2), "rolled"))
    wait_for("a second revision", lambda: revisions() == 2)
    [conflict] = scratch.scan()["selinux"]["conflicts"]
    assert conflict["remedy"].startswith("Delete ReplicaSet/rolled/web-")


@pytest.fixture
def shared(scratch):
    """Claim shared/data is shared at L1, and claim loose without a label."""
    scratch.namespaces("shared", "unrelated")
    scratch.create(csi_driver(), *bound(namespace="shared"), *bound("loose", "shared"))
    scratch.create(deployment("web", mounting(L1), "shared"), deployment("old", mounting(L2, "loose", True), "shared"))
    yield scratch
    list(apply_policy(scratch.kube, [], False))
    wait_for("the end of the policy", lambda: not refusal(scratch, mounting(L2)))


def refusal(cluster, spec, namespace="shared"):
    body = pod("trial", spec, namespace)
    try:
        cluster.kube.create(cluster.path(body), body, dry_run=True)
    except Forbidden as error:
        return error.message
    return None


def enforce(cluster):
    result = cluster.scan(policy="enforce")
    wait_for("the policy", lambda: "Claim shared/data" in (refusal(cluster, mounting(L2)) or ""))
    return result


@pytest.mark.sample
def test_the_policy_file_refuses_a_conflicting_pod_and_admits_a_conforming_one(shared):
    result = shared.scan()
    assert (result["selinux"]["verdict"], result["changed"]) == ("safe", False)
    assert not refusal(shared, mounting(L2))
    shared.lab.kubectl("apply", "--filename=-", input=result["policy"])
    wait_for("the policy", lambda: "Claim shared/data" in (refusal(shared, mounting(L2)) or ""))
    assert 'user system_u and level "s0:c1,c2"' in refusal(shared, mounting(L2))
    assert "seLinuxChangePolicy: Recursive" in refusal(shared, mounting(L1, "loose"))
    assert not refusal(shared, mounting(L1))
    assert not refusal(shared, mounting(L2, "private"))
    assert not refusal(shared, {"containers": [{"name": "bare", "image": "app:1"}]})
    assert not refusal(shared, mounting(L2), "unrelated")
    assert not shared.lab.get("validatingadmissionpolicy", NAME)["status"].get("typeChecking")


def test_the_policy_refuses_exactly_the_pods_that_the_audit_calls_conflicts(shared, tmp_path):
    enforce(shared)
    specs = [spec for row in DECISION_TABLE.values() if row.volumes == "one" for spec in row.pods]
    specs += [
        mounting(L1, initContainers=[container("init", options=L2)]),
        mounting(L2, containers=[container(mounts=())]),
        mounting({"type": "spc_t"}, recursive=True),
        mounting({"type": "spc_t"}, recursive=True, containers=[container(mounts=("data", "data"))]),
        mounting({}),
    ]
    for name, resident in (("data", mounting(L1)), ("loose", mounting(claim="loose"))):
        for spec in specs:
            spec = json.loads(json.dumps(spec).replace('"claimName": "data"', f'"claimName": "{name}"'))
            audit = scan_objects(tmp_path, [csi_driver(), *bound(name), pod("resident", resident), pod("trial", spec)])
            said = refusal(shared, spec) or ""
            assert (
                (f"Claim shared/{name} is shared" in said) == bool(said) == (audit["selinux"]["verdict"] == "conflict")
            ), (
                spec,
                said,
            )


def test_the_policy_covers_debug_containers(shared):
    enforce(shared)
    [body] = shared.create(pod("target", mounting(L1, **NOWHERE), "shared"))
    path = shared.path(body, "target") + "/ephemeralcontainers"
    with pytest.raises(Forbidden, match="Claim shared/data is shared"):
        shared.kube.patch(path, {"spec": {"ephemeralContainers": [container("debug", options=L2)]}})
    assert shared.kube.patch(path, {"spec": {"ephemeralContainers": [container("debug")]}})["spec"][
        "ephemeralContainers"
    ]


def test_the_policy_holds_thousands_of_contracts_and_ephemeral_claims(shared):
    claims = {f"dataset-{n}": "system_u:s0:c3,c4" for n in range(5000)} | {"trial-data": "system_u:s0:c1,c2"}
    list(apply_policy(shared.kube, policy_objects({"shared": claims}, False), False))
    wait_for("the policy", lambda: refusal(shared, mounting(L1, "dataset-999")))
    assert not refusal(shared, mounting(L2, "dataset-999"))
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}]
    assert "Claim shared/trial-data" in refusal(shared, mounting(L2, volumes=volumes))
    assert not refusal(shared, mounting(L1, volumes=volumes))


def test_applying_is_idempotent_and_honours_check_mode(shared):
    assert len(shared.scan(policy="enforce", check_mode=True)["policy_changes"]) == 2
    assert not shared.lab.get("validatingadmissionpolicy")["items"]
    assert enforce(shared)["changed"]
    assert not shared.scan(policy="enforce")["changed"]
    shared.kube.delete("/apis/apps/v1/namespaces/shared/deployments/old")
    wait_for("the contract to go", lambda: shared.scan(policy="enforce")["changed"])
    assert enforced_claims(shared.kube) == {("shared", "data")}


def test_with_a_conflict_it_is_only_applied_as_a_warning(shared):
    shared.create(*(deployment(name, mounting(options), "shared") for name, options in (("api", L1), ("odd", L2))))
    result = shared.scan(policy="enforce")
    assert "Deployment/shared/odd" in named(result, "selinux-policy-not-applied")["cluster"]["message"]
    assert not result["changed"]
    assert shared.scan(policy="warn")["changed"]
    trial = json.dumps(pod("trial", mounting(L2), "shared"))
    wait_for(
        "a warning",
        lambda: "Claim shared/data" in shared.lab.kubectl("create", "--dry-run=server", "-f-", input=trial).stderr,
    )
    assert not refusal(shared, mounting(L2))


def test_the_enforced_policy_vouches_for_an_operators_next_pod(shared):
    [owner] = shared.create(thing("v1", "ConfigMap", "operator", "shared"))
    shared.create(
        owned(pod("built", mounting(L1, **NOWHERE), "shared"), "ConfigMap", "operator", "v1", owner["metadata"]["uid"])
    )
    assert shared.scan()["selinux"]["verdict"] == "unknown"
    enforce(shared)
    assert shared.scan()["selinux"]["verdict"] == "safe"
