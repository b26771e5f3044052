import itertools

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.selinux import conflicts
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.survey import Survey
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.version_range import VersionRange
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit.selinux import selinux_summary

from .cases import DECISION_TABLE, row_objects
from .objects import (
    DRIVER,
    HOSTNAME,
    L1,
    L2,
    L3,
    NO_QUERIES,
    avoiding,
    bound,
    claim,
    container,
    csi_driver,
    deployment,
    mounting,
    named,
    node,
    owned,
    pod,
    running,
    scan_objects,
    storage_class,
    thing,
    workload,
)

STORAGE = [csi_driver(), *bound()]
PAIR = [deployment("a", mounting(L1)), deployment("b", mounting(L2))]
SPC = {"type": "spc_t"}


def evaluate(objects, nodes=None, is_live=False):
    survey = Survey(VersionRange({}, {}), NO_QUERIES, nodes or {}, is_live)
    for body in objects:
        survey.see(body, "" if is_live else "test.yaml:1")
    result = survey.result()
    assert not result["malformed"]
    return selinux_summary(result["selinux"])


def verdict(objects, **options):
    return evaluate(objects, **options)["verdict"]


def requiring(*terms):
    terms = [{"matchExpressions": [{"key": k, "operator": o, "values": v} for k, o, v in term]} for term in terms]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


@pytest.mark.parametrize("name", DECISION_TABLE)
def test_decision_table(name):
    storage, pods = row_objects(name)
    result, expected = evaluate([csi_driver(), *storage, *pods]), DECISION_TABLE[name].conflict
    assert result["verdict"] == ("conflict" if expected else "safe")
    assert [conflict["kind"] for conflict in result["conflicts"]] == ([expected] if expected else [])


def test_a_conflict_names_workloads_volume_labels_and_one_remedy(tmp_path):
    result = scan_objects(tmp_path, [*STORAGE, *PAIR, workload("CronJob", "c", mounting(L2))])
    [conflict] = result["selinux"]["conflicts"]
    assert conflict["volume"] == f"{DRIVER} team-data"
    assert {party["workload"]: party["label"] for party in conflict["workloads"]} == {
        "Deployment/team/a": "level s0:c1,c2",
        "Deployment/team/b": "level s0:c3,c4",
        "CronJob/team/c": "level s0:c3,c4",
    }
    item = named(result, "selinux-volume-conflict")["PersistentVolumeClaim/team/data"]
    assert item["severity"] == "error"
    assert '{level: "s0:c3,c4"}' in item["fix"]
    assert "change Deployment/team/a." in item["fix"]


def test_before_1_37_only_a_single_pod_volume_makes_it_an_error(tmp_path):
    torn = pod("torn", mounting(claim="own", containers=[container("a", options=L1), container("b", options=L2)]))
    result = scan_objects(tmp_path, [*STORAGE, *PAIR, *bound("own", mode="ReadWriteOncePod"), torn], kubernetes="1.36")
    assert [item["severity"] for item in named(result, "selinux-volume-conflict").values()] == ["warning"]
    assert named(result, "selinux-pod-conflict")["Pod/team/torn"]["severity"] == "error"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"nfs": {"server": "nfs", "path": "/"}}, "safe"),
        ({"rbd": {"image": "i"}}, "safe"),
        ({"csi": {"driver": "plain", "volumeHandle": "h"}}, "safe"),
        ({"csi": {"driver": "unlisted", "volumeHandle": "h"}}, "unknown"),
        ({"iscsi": {"targetPortal": "p", "iqn": "q", "lun": 1}}, "conflict"),
        ({"fc": {"wwids": ["w"]}}, "conflict"),
        ({"awsElasticBlockStore": {"volumeID": "aws://zone/vol-1"}}, "conflict"),
    ],
)
def test_which_volumes_take_a_label(source, expected):
    assert (
        verdict([csi_driver("plain", False), csi_driver("ebs.csi.aws.com"), *bound(source=source), *PAIR]) == expected
    )


def test_a_cluster_without_the_driver_object_is_not_affected():
    result = evaluate([*bound(), *PAIR], is_live=True)
    assert (result["verdict"], result["affected"]) == ("safe", False)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (
            {"iscsi": {"targetPortal": "p", "iqn": "q", "lun": 1}},
            {"iscsi": {"targetPortal": "p", "iqn": "q", "lun": 1}},
            "conflict",
        ),
        (
            {"iscsi": {"targetPortal": "p", "iqn": "q", "lun": 1}},
            {"iscsi": {"targetPortal": "p", "iqn": "q", "lun": 2}},
            "safe",
        ),
        ({"fc": {"targetWWNs": ["a"], "lun": 1}}, {"fc": {"targetWWNs": ["a"], "lun": 1}}, "conflict"),
        (
            {"csi": {"driver": DRIVER, "volumeHandle": "v"}},
            {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "v"}},
            "safe",
        ),
        (
            {"awsElasticBlockStore": {"volumeID": "aws://z/v"}},
            {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "v"}},
            "conflict",
        ),
    ],
)
def test_identity_crosses_claims_and_namespaces(first, second, expected):
    storage = [
        csi_driver(),
        csi_driver("ebs.csi.aws.com"),
        *bound(source=first),
        *bound(namespace="other", source=second),
    ]
    assert verdict([*storage, pod("a", mounting(L1)), pod("b", mounting(L2), "other")]) == expected


def test_an_inline_volume_conflicts_only_with_a_persistent_one():
    source = {"iscsi": {"targetPortal": "p", "iqn": "q", "lun": 1}}
    inline = [pod(f"p{n}", mounting(o, volumes=[{"name": "data", **source}])) for n, o in enumerate((L1, L2))]
    assert verdict(inline) == "safe"
    assert verdict([*inline, *bound(source=source), pod("claiming", mounting(L1))]) == "conflict"


def test_containers_of_one_pod_must_agree_even_on_nfs():
    nfs = bound(source={"nfs": {"server": "nfs", "path": "/"}})
    assert verdict([*nfs, pod("p", mounting(L1, initContainers=[container("init", options=L2)]))]) == "conflict"
    assert verdict([*nfs, pod("p", mounting(L1, ephemeralContainers=[container("debug", options=L2)]))]) == "conflict"
    assert verdict([*nfs, pod("p", mounting(L1, initContainers=[container("init", options=L2, mounts=())]))]) == "safe"


def test_a_random_level_conflicts_with_itself():
    assert verdict([*STORAGE, pod("p", mounting(SPC))]) == "safe"
    assert verdict([*STORAGE, deployment("d", mounting(SPC))]) == "conflict"
    assert verdict([*STORAGE, deployment("d", mounting(SPC, affinity=avoiding("d")))]) == "safe"
    assert verdict([*STORAGE, pod("p", mounting(SPC, containers=[container("a"), container("b")]))]) == "conflict"


def test_the_default_user_may_be_spelt_out():
    assert verdict([*STORAGE, pod("a", mounting(L1)), pod("b", mounting(L1 | {"user": "system_u"}))]) == "safe"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"nodeSelector": {"pool": "a"}}, {"nodeSelector": {"pool": "b"}}, "safe"),
        ({"nodeSelector": {"pool": "a"}}, {"nodeSelector": {"zone": "b"}}, "conflict"),
        ({"nodeSelector": {"pool": "a"}}, requiring([("pool", "NotIn", ["a"])]), "safe"),
        ({"nodeSelector": {"pool": "a"}}, requiring([("pool", "In", ["b"])], [("zone", "Exists", [])]), "conflict"),
        (requiring([("gpu", "Exists", [])]), requiring([("gpu", "DoesNotExist", [])]), "safe"),
        (requiring([("n", "Gt", ["4"])]), requiring([("n", "Lt", ["5"])]), "safe"),
        (requiring([("n", "Gt", ["4"])]), requiring([("n", "Lt", ["6"])]), "conflict"),
        ({"affinity": avoiding("b")}, {}, "safe"),
        ({}, {"affinity": avoiding("a", namespaceSelector={})}, "safe"),
        ({"affinity": avoiding("c")}, {}, "conflict"),
        ({"affinity": avoiding("b", key="zone")}, {}, "conflict"),
        ({"affinity": avoiding("b", namespaces=["other"])}, {}, "conflict"),
        ({"affinity": avoiding("b", matchLabelKeys=["pod-template-hash"])}, {}, "conflict"),
        ({"affinity": avoiding("b")}, {"nodeName": "node1"}, "conflict"),
        ({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}}}, {}, "conflict"),
    ],
)
def test_only_hard_separation_makes_a_pair_safe(first, second, expected):
    assert (
        verdict([*STORAGE, deployment("a", mounting(L1, **first)), deployment("b", mounting(L2, **second))]) == expected
    )


@pytest.mark.parametrize(("mode", "expected"), [("ReadWriteOncePod", "safe"), ("ReadWriteOnce", "conflict")])
def test_access_modes(mode, expected):
    assert verdict([csi_driver(), *bound(mode=mode), *PAIR]) == expected


def test_single_pod_claims_on_one_handle_do_not_separate():
    twins = [body for name in ("data", "twin") for body in bound(name, handle="h", mode="ReadWriteOncePod")]
    assert verdict([csi_driver(), *twins, pod("a", mounting(L1)), pod("b", mounting(L2, "twin"))]) == "conflict"


@pytest.mark.parametrize(("other_node", "nodes"), [("node1", ["node1"]), ("node2", [])])
def test_live_pods_conflict_wherever_they_run_today(other_node, nodes):
    result = evaluate([*STORAGE, running(pod("a", mounting(L1))), running(pod("b", mounting(L2)), other_node)])
    assert result["conflicts"][0]["nodes"] == nodes


def test_pods_that_share_a_node_are_not_made_safe_by_their_selectors():
    pods = [running(pod(name, mounting(o, nodeSelector={"pool": name}))) for name, o in (("a", L1), ("b", L2))]
    assert verdict([*STORAGE, *pods]) == "conflict"


def test_an_old_revision_counts():
    old = owned(workload("ReplicaSet", "a-1", mounting(L2)), "Deployment", "a")
    [conflict] = evaluate([*STORAGE, PAIR[0], old])["conflicts"]
    assert conflict["remedy"] == "Delete ReplicaSet/team/a-1, which a rollback would bring back."
    data = {"spec": {"template": {"spec": mounting(L2)}}}
    revision = owned(thing("apps/v1", "ControllerRevision", "d-1", data=data), "DaemonSet", "d")
    assert verdict([*STORAGE, workload("DaemonSet", "d", mounting(L1)), revision]) == "conflict"


def stateful_set(options, name="db"):
    return workload("StatefulSet", name, mounting(options, None), volumeClaimTemplates=[claim(storageClassName="fast")])


@pytest.mark.parametrize(
    ("name", "expected"), [("data-db-0", "conflict"), ("data-db-17", "conflict"), ("data-db-x", "unknown")]
)
def test_stateful_set_claims_include_future_ordinals(name, expected):
    backup = workload("CronJob", "backup", mounting(L2, name))
    assert verdict([csi_driver(), storage_class("fast"), stateful_set(L1), backup]) == expected


def test_a_stateful_sets_own_claim_has_one_pod_at_a_time():
    member = running(owned(pod("db-0", mounting(L2, "data-db-0")), "StatefulSet", "db"))
    result = evaluate([csi_driver(), storage_class("fast"), *bound("data-db-0"), stateful_set(SPC), member])
    assert (result["verdict"], result["contracts"]) == ("safe", {})


def test_a_generic_ephemeral_claim_can_be_named_by_others():
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": claim(storageClassName="fast")}}]
    storage = [csi_driver(), storage_class("fast")]
    assert verdict([*storage, deployment("d", mounting(SPC, volumes=volumes))]) == "safe"
    assert verdict([*storage, pod("a", mounting(L1, volumes=volumes)), pod("b", mounting(L2, "a-data"))]) == "conflict"


@pytest.mark.parametrize(
    ("storage", "expected"),
    [
        ([claim(storageClassName="fast"), storage_class("fast")], "conflict"),
        ([claim(), storage_class("fast", default=True)], "conflict"),
        ([claim(storageClassName="slow"), storage_class("slow", "plain"), csi_driver("plain", False)], "safe"),
        ([claim(storageClassName=""), bound("free")[0]], "conflict"),
        ([claim(storageClassName="gone")], "unknown"),
        ([claim(volumeName="gone")], "unknown"),
        ([claim()], "unknown"),
        ([], "unknown"),
    ],
)
def test_claims_that_are_not_bound(storage, expected):
    result = evaluate([csi_driver(), *storage, *PAIR])
    assert result["verdict"] == expected
    assert bool(result["missing"]) is (expected == "unknown")


def test_a_missing_claim_is_harmless_where_no_pod_wants_a_label():
    assert verdict([deployment("a", mounting())]) == "safe"
    assert verdict([deployment("a", mounting(L1))]) == "unknown"


def test_pods_without_a_template_leave_it_unknown():
    built = running(owned(pod("pg-1", mounting(L1)), "Cluster", "pg", "postgresql.cnpg.io/v1"))
    assert "Cluster/team/pg" in evaluate([*STORAGE, built])["missing"][0]
    assert verdict([csi_driver(), *bound(mode="ReadWriteOncePod"), built]) == "safe"
    machine = thing("kubevirt.io/v1", "VirtualMachine", "vm", spec={"disks": [{"claimName": "data"}]})
    assert verdict([*STORAGE, PAIR[0], machine]) == "unknown"


def test_a_label_set_by_admission_is_no_false_conflict():
    revision = owned(workload("ReplicaSet", "a-1", mounting(), replicas=1), "Deployment", "a")
    admitted = running(owned(pod("a-1-x", mounting(L1)), "ReplicaSet", "a-1"))
    result = evaluate([*STORAGE, deployment("a", mounting()), revision, admitted])
    assert (result["verdict"], result["contracts"]) == ("unknown", {"team": {"data": "system_u:s0:c1,c2"}})
    project = thing("v1", "Namespace", "team", None, {"openshift.io/sa.scc.mcs": "s0:c1,c2"})
    assert verdict([*STORAGE, project, deployment("a", mounting()), deployment("b", mounting())]) == "unknown"


@pytest.mark.parametrize(("second", "expected"), [("disabled", "safe"), ("permissive", "conflict"), (None, "conflict")])
def test_selinux_counts_as_on_unless_it_is_off_on_every_node(second, expected):
    nodes = {"n1": {"selinux": "disabled"}, "n2": {"selinux": second}}
    assert verdict([node("n1"), node("n2"), *STORAGE, *PAIR], nodes=nodes, is_live=True) == expected


def test_every_opt_out_is_listed_and_those_without_a_reason_are_flagged(tmp_path):
    spec = mounting(claim=None, recursive=True)
    objects = [deployment("quiet", spec), deployment("told", spec, annotations={"example.com/ticket": "OPS-12"})]
    objects.append(deployment("issuer", spec, annotations={"cert-manager.io/issuer": "ca"}))
    result = scan_objects(tmp_path, objects)
    assert set(named(result, "selinux-opt-out-unexplained")) == {"Deployment/team/quiet", "Deployment/team/issuer"}
    assert "OPS-12" in named(result, "selinux-opt-out")["Deployment/team/told"]["message"]


def test_the_policy_covers_the_namespaces_that_share_claims(tmp_path):
    apart = [deployment(n, mounting(o, nodeSelector={"pool": n}), "apart") for n, o in (("a", L1), ("b", L2))]
    lone = [*bound(namespace="lone"), pod("p", mounting(L1), "lone")]
    result = scan_objects(tmp_path, [*STORAGE, PAIR[0], *lone, *bound(namespace="apart"), *apart])
    policy, binding = yaml.safe_load_all(result["policy"])
    assert yaml.safe_load(policy["spec"]["variables"][0]["expression"]) == {"team/data": "system_u:s0:c1,c2"}
    assert (policy["spec"]["failurePolicy"], binding["spec"]["validationActions"]) == ("Fail", ["Deny", "Audit"])
    assert binding["spec"]["matchResources"]["namespaceSelector"]["matchLabels"] == {
        "kubernetes.io/metadata.name": "team"
    }
    assert result["selinux"]["separated"] == ["PersistentVolumeClaim/apart/data"]
    assert scan_objects(tmp_path, [csi_driver(), *lone])["policy"] == ""


def test_saved_metrics_are_evidence_beside_the_verdict(tmp_path):
    pair = 'pod1_name="{}",pod1_namespace="team",pod2_name="{}",pod2_namespace="team",property="SELinuxLabel"'
    lines = [f"selinux_warning_controller_selinux_volume_conflict{{{pair.format(*pods)}}} 1" for pods in ("ab", "ba")]
    lines.append('volume_manager_selinux_volume_context_mismatch_warnings_total{access_mode="RWX",node="n1"} 3')
    lines.append('volume_manager_selinux_volumes_admitted_total{node="n2"} 9')
    (tmp_path / "metrics.txt").write_text("\r\n".join(lines))
    result = scan_objects(tmp_path, STORAGE, selinux_metrics=[str(tmp_path / "metrics.txt"), str(tmp_path / "absent")])
    assert result["selinux"]["observed"]["controller_pairs"] == [
        {"pods": ["Pod/team/a", "Pod/team/b"], "property": "SELinuxLabel"}
    ]
    assert list(named(result, "selinux-kubelet-mismatch")) == ["n1"]
    assert list(named(result, "selinux-metrics-unreadable")) == [str(tmp_path / "absent")]


def test_too_many_placements_are_unknown_rather_than_slow(monkeypatch):
    monkeypatch.setattr(conflicts, "MAX_COMPARISONS", 50)

    def pods(placed):
        return [pod(f"p{n}", mounting({"level": f"s0:c{n}"}, **placed(n))) for n in range(20)]

    assert verdict([*STORAGE, *pods(lambda n: {"nodeSelector": {HOSTNAME: f"n{n}"}})]) == "safe"
    assert verdict([*STORAGE, *pods(lambda n: requiring([("rack", "In", [f"a{n}", f"b{n}"])]))]) == "unknown"


USER = st.tuples(
    st.sampled_from([L1, L2, L3, None, SPC]),
    st.dictionaries(st.sampled_from(["pool", "zone"]), st.sampled_from("ab")),
    st.none() | st.integers(0, 4),
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(USER, min_size=1, max_size=5))
def test_the_grouped_search_agrees_with_trying_every_pair(users):
    objects = [
        deployment(
            f"d{n}", mounting(options, nodeSelector=selector, affinity={} if shuns is None else avoiding(f"d{shuns}"))
        )
        for n, (options, selector, shuns) in enumerate(users)
    ]
    expected = {
        f"Deployment/team/d{i}"
        for (i, a), (j, b) in itertools.product(enumerate(users), repeat=2)
        if (a[0] != b[0] or a[0] == SPC)
        and a[2] != j
        and b[2] != i
        and all(b[1].get(k, v) == v for k, v in a[1].items())
    }
    found = evaluate([*STORAGE, *objects])["conflicts"]
    assert {party["workload"] for conflict in found for party in conflict["workloads"]} == expected
