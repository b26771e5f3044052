import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.cuda import cuda_in_image
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.version_range import range_to, since
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit.rule_files import load_rules
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix

from . import cases
from .objects import (
    GIT_REPO,
    deployment,
    gpu_node,
    named,
    node,
    owned,
    plain_spec,
    pod,
    running,
    scan_objects,
    thing,
    workload,
)

STORED = "cilium-node-config-old-storage"
CLONING = plain_spec(volumes=[GIT_REPO])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return scan_objects(tmp_path_factory.mktemp("all"), cases.everything(), **cases.TARGETS)


@pytest.mark.parametrize("id", cases.DETECTIONS)
def test_hits_are_named_and_near_misses_are_not(result, id):
    found = named(result, id)
    assert set(found) == cases.expected(id)
    assert all(item["fix"] and item["source"] for item in found.values())


def test_every_shipped_rule_has_a_case():
    # The server writes a CRD's status, so that rule's case is made in another way for each kind of input.
    assert {rule.query["id"] for rule in load_rules(load_matrix())} - set(cases.DETECTIONS) == {STORED}


@pytest.mark.parametrize(("stored", "is_hit"), [(["v2alpha1", "v2"], True), (["v2"], False), (None, False)])
def test_the_stored_versions_of_a_crd(tmp_path, stored, is_hit):
    name, status = "ciliumnodeconfigs.cilium.io", {"storedVersions": stored}
    crd = thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, None, status=status)
    result = scan_objects(tmp_path, [crd], **cases.TARGETS)
    assert (bool(named(result, STORED)), named(result, "scan-rule-failed")) == (is_hit, {})


def test_no_shipped_rule_trips_over_an_object(result):
    assert not named(result, "scan-rule-failed")
    assert not named(result, "object-malformed")


@pytest.mark.parametrize(
    ("target", "severity"), [("1.32", None), ("1.33", "warning"), ("1.35.9", "warning"), ("1.36", "error")]
)
def test_git_repo_grows_worse_with_the_target(tmp_path, target, severity):
    found = named(scan_objects(tmp_path, [pod("p", CLONING)], kubernetes=target), "git-repo-volume")
    assert found.get("Pod/team/p", {}).get("severity") == severity


@pytest.mark.parametrize(
    ("present", "target", "meets"),
    [
        ("1.34.3", "1.37", True),
        ("1.34.3", "1.35", False),
        ("1.36.1", None, True),
        ("1.35.9", None, False),
        (None, "1.36", True),
        (None, "1.35", False),
        (None, None, None),
    ],
)
def test_a_rule_applies_where_its_range_meets_the_way(present, target, meets):
    version_range = range_to({"kubernetes": target}, {"kubernetes": present or ""})
    assert version_range.meets("kubernetes", since(1, 36)) is meets


def test_a_rule_that_ended_before_the_present_version_is_left_out():
    only_1_33 = [[[1, 33, 0, 0], [1, 34, 0, 0]]]
    assert not range_to({"kubernetes": "1.37"}, {"kubernetes": "1.34.0"}).meets("kubernetes", only_1_33)
    assert range_to({"kubernetes": "1.37"}, {}).meets("kubernetes", only_1_33)


def test_a_hit_is_unknown_where_no_version_is_known(tmp_path):
    policy = cases.DETECTIONS["cilium-policy-removed-rules"].hits[0]
    [item] = named(scan_objects(tmp_path, [policy]), "cilium-policy-removed-rules").values()
    assert (item["severity"], item["unknown"]) == ("warning", True)
    assert not named(scan_objects(tmp_path, [policy], addons={"cilium": "1.19"}), "cilium-policy-removed-rules")


def test_scheduling_objects_match_by_group_and_version(tmp_path):
    objects = [
        thing("scheduling.k8s.io/v1alpha2", "Workload", "old"),
        thing("scheduling.k8s.io/v1alpha2", "PodGroup", "old"),
        thing("scheduling.k8s.io/v1beta1", "PodGroup", "new"),
        thing("scheduling.volcano.sh/v1alpha2", "PodGroup", "volcano"),
        thing("scheduling.k8s.io/v1alpha1", "Workload", "older"),
        pod("member", plain_spec(workloadRef={"name": "older"})),
    ]
    result = scan_objects(tmp_path, objects)
    assert set(named(result, "scheduling-v1alpha2-removed")) == {"Workload/team/old", "PodGroup/team/old"}
    assert set(named(result, "scheduling-v1alpha1-removed")) == {"Workload/team/older"}
    assert set(named(result, "scheduling-v1alpha1-reference")) == {"Pod/team/member"}
    assert not named(scan_objects(tmp_path, objects, kubernetes="1.36"), "scheduling-v1alpha2-removed")


def test_an_owner_is_reported_once_for_all_its_pods(tmp_path):
    pods = [running(owned(pod(f"web-1-{n}", CLONING), "ReplicaSet", "web-1")) for n in range(30)]
    revision = owned(workload("ReplicaSet", "web-1", CLONING, replicas=30), "Deployment", "web")
    found = named(scan_objects(tmp_path, [*pods, revision, deployment("web", CLONING)]), "git-repo-volume")
    assert list(found) == ["Deployment/team/web"]
    assert "its template and 30 pods" in found["Deployment/team/web"]["message"]


def test_history_is_a_warning_and_what_has_finished_is_nothing(tmp_path):
    objects = [
        deployment("web", plain_spec()),
        owned(workload("ReplicaSet", "web-1", CLONING), "Deployment", "web"),
        pod("done", CLONING) | {"status": {"phase": "Succeeded"}},
        workload("Job", "done", CLONING) | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}},
    ]
    [item] = named(scan_objects(tmp_path, objects), "git-repo-volume").values()
    assert (item["subject"], item["severity"]) == ("Deployment/team/web", "warning")
    assert "rollback" in item["message"]


def test_a_pod_spec_is_found_in_any_custom_kind(tmp_path):
    custom = thing("example.com/v1", "Trainer", "t", spec={"roles": [{"pod": CLONING}]})
    assert list(named(scan_objects(tmp_path, [custom]), "git-repo-volume")) == ["Trainer/team/t"]


@pytest.mark.parametrize(("target", "severity"), [("1.35", "warning"), ("1.36", "error")])
def test_the_default_ingress_class_takes_classless_ingresses(tmp_path, target, severity):
    default = {"ingressclass.kubernetes.io/is-default-class": "true"}
    objects = [cases.ingress_class("main", "k8s.io/ingress-nginx", default), cases.ingress("plain")]
    result = scan_objects(tmp_path, objects, kubernetes=target)
    assert named(result, "ingress-on-ingress-nginx")["Ingress/team/plain"]["severity"] == severity
    assert "Gateway API" in named(result, "ingress-nginx-retired")["IngressClass/main"]["fix"]


def test_a_renamed_ingress_controller_is_followed(tmp_path):
    spec = plain_spec("mirror/ingress-nginx/controller:v1.15.1", args=["--controller-class", "example.com/edge"])
    objects = [deployment("edge", spec), cases.ingress_class("edge", "example.com/edge"), cases.ingress("web", "edge")]
    assert list(named(scan_objects(tmp_path, objects), "ingress-on-ingress-nginx")) == ["Ingress/team/web"]


@pytest.mark.parametrize(
    ("grant", "target", "is_hit"),
    [
        (cases.token_grant("ours"), "1.21", False),
        (cases.token_grant("ours", holder="other"), "1.21", True),
        ([], "1.20", False),
    ],
)
def test_a_grant_of_the_sites_own_keeps_an_issuer_working(tmp_path, grant, target, is_hit):
    objects = [cases.cert_manager(), cases.vault("vault"), *grant]
    result = scan_objects(tmp_path, objects, addons={"cert-manager": target})
    assert bool(named(result, "cert-manager-controller-account")) is is_hit


def test_a_gpu_cluster_alone_is_evaluated_as_dra_mode(tmp_path):
    result = scan_objects(tmp_path, [cases.GPU_CLUSTER], kubernetes="1.33")
    assert not named(result, "gpu-cluster-beside-cluster-policy")
    assert named(result, "dra-needs-newer-kubernetes")


@pytest.mark.parametrize(("target", "is_hit"), [("1.36", False), ("1.37", True)])
def test_installed_add_ons_are_held_against_the_target(tmp_path, target, is_hit):
    objects = [cases.cert_manager("1.21.0"), deployment("operator", plain_spec("nvcr.io/nvidia/gpu-operator:v26.7.0"))]
    result = scan_objects(tmp_path, objects, kubernetes=target)
    assert bool(named(result, "cert-manager-too-old-for-kubernetes")) is is_hit
    assert list(named(result, "gpu-operator-too-old-for-kubernetes")) == ["Deployment/team/operator"] * is_hit


def test_an_add_on_without_a_version_is_unknown(tmp_path):
    result = scan_objects(tmp_path, [cases.daemon("cilium", "quay.io/cilium/cilium:latest")])
    assert named(result, "addon-version-unknown")["DaemonSet/team/cilium"]["unknown"]


def test_a_runtime_that_the_target_rules_out_is_named(tmp_path):
    result = scan_objects(tmp_path, [node("old", kubelet="v1.37.0", runtime="containerd://1.7.24")], kubernetes="1.38")
    assert list(named(result, "kubelet-needs-newer-containerd")) == ["old"]


@pytest.mark.parametrize(
    ("image", "cuda"),
    [
        ("nvcr.io/nvidia/cuda:13.0.1-base-ubuntu24.04", "13.0"),
        ("registry:5000/nvidia/cuda:9.2@sha256:12", "9.2"),
        ("pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime", "12.4"),
        ("vllm/vllm-openai:v0.11.0-cu129", "12.9"),
        ("team/torch-cuda-12.8:v3", "12.8"),
        ("jupyter/pytorch-notebook:cuda12-python-3.11", "12"),
        ("nvidia/cuda:latest", None),
        ("barracuda:12.1", None),
        ("team/cuda-exporter:13.0", None),
        ("mssql/server:2019-CU12-ubuntu-20.04", None),
        ("postgres:13.3", None),
    ],
)
def test_the_cuda_version_in_an_image(image, cuda):
    assert cuda_in_image(image) == cuda


def cuda_findings(directory, objects, **args):
    findings = scan_objects(directory, objects, **args)["findings"]
    return {item["id"]: item["severity"] for item in findings if item["id"].startswith("workload-cuda")}


@pytest.mark.parametrize(
    ("tag", "gpus", "annotation", "expected"),
    [
        ("13.0.1", 1, None, {}),
        ("13.2.0", 1, None, {"workload-cuda-minor-compat": "warning"}),
        ("13.2.0", 1, "cuda-ptx", {"workload-cuda-ptx-needs-newer-driver": "error"}),
        ("13.3.0", 1, None, {"workload-cuda-needs-forward-compat": "error"}),
        ("13.3.0", 0, None, {"workload-cuda-needs-forward-compat": "warning"}),
        ("13.3.0", 1, "cuda-forward-compat", {}),
    ],
)
def test_cuda_13_on_r580(tmp_path, tag, gpus, annotation, expected):
    annotations = {f"rollout.gpufleet.io/{annotation}": "true"} if annotation else None
    job = deployment("job", plain_spec(f"nvidia/cuda:{tag}", gpus), annotations=annotations)
    assert cuda_findings(tmp_path, [gpu_node("gpu1"), job]) == expected


def test_a_taint_keeps_a_workload_off_the_old_nodes(tmp_path):
    nodes = [gpu_node("old", "535.309.01", taints=[{"key": "legacy", "effect": "NoSchedule"}]), gpu_node("new")]
    assert not cuda_findings(tmp_path, [*nodes, pod("p", plain_spec("app:cu130", 1))])
    tolerant = pod("p", plain_spec("app:cu130", 1, tolerations=[{"key": "legacy", "operator": "Exists"}]))
    assert cuda_findings(tmp_path, [*nodes, tolerant]) == {"workload-cuda-needs-newer-driver": "error"}


def test_the_driver_comes_from_the_target_or_the_nodes_or_is_unknown(tmp_path):
    objects, old = [pod("p", plain_spec("app:cu130", 1))], {"gpu1": {"driver": "535.309.01", "gpus": ["2330"]}}
    assert cuda_findings(tmp_path, objects) == {"workload-cuda-unknown": "warning"}
    assert cuda_findings(tmp_path, objects, nodes=old) == {"workload-cuda-needs-newer-driver": "error"}
    assert cuda_findings(tmp_path, objects, nodes=old, addons={"driver": 580}) == {}


@pytest.mark.parametrize(
    ("operator", "plugin", "expected"),
    [
        ("v26.3.3", {"version": "v0.19.2"}, {"device-plugin-rdma-defaults": "ClusterPolicy/cluster-policy"}),
        ("v26.3.3", {"version": "v0.19.2", "enabled": False}, {}),
        ("v26.3.2", {"version": "v0.19.3"}, {}),
    ],
)
def test_in_manifests_the_cluster_policy_gives_the_device_plugin(tmp_path, operator, plugin, expected):
    objects = [
        deployment("gpu-operator", plain_spec(f"nvcr.io/nvidia/gpu-operator:{operator}")),
        thing("nvidia.com/v1", "ClusterPolicy", "cluster-policy", None, spec={"devicePlugin": plugin}),
    ]
    findings = scan_objects(tmp_path, objects)["findings"]
    assert {item["id"]: item["subject"] for item in findings if "rdma" in item["id"]} == expected


@pytest.mark.parametrize(
    ("operator", "plugin", "target", "expected"),
    [
        ("v25.10.1", "v0.18.1", "26.3.2", ["gpu-operator-rdma-defaults"]),
        ("v25.10.1", "v0.18.1", "26.3.3", []),
        ("v26.3.2", "v0.19.2", "26.3.3", ["device-plugin-rdma-defaults"]),
        ("v26.3.2", "v0.19.3", "26.3.2", []),
    ],
)
def test_todays_device_plugin_does_not_vouch_for_the_next_operators(tmp_path, operator, plugin, target, expected):
    objects = [
        deployment("gpu-operator", plain_spec(f"nvcr.io/nvidia/gpu-operator:{operator}")),
        workload("DaemonSet", "plugin", plain_spec(f"nvcr.io/nvidia/k8s-device-plugin:{plugin}")),
    ]
    findings = scan_objects(tmp_path, objects, addons={"gpu_operator": target})["findings"]
    assert [item["id"] for item in findings if "rdma" in item["id"]] == expected


def test_no_fix_names_a_key_that_rollout_addons_refuses(tmp_path):
    objects = [
        deployment("gpu-operator", plain_spec("nvcr.io/nvidia/gpu-operator:latest")),
        deployment("trainer", plain_spec("nvidia/cuda:13.0.1", gpus=1)),
    ]
    fixes = {item["id"]: item["fix"] for item in scan_objects(tmp_path, objects)["findings"]}
    assert "rollout_addons" not in fixes["addon-version-unknown"] + fixes["workload-cuda-unknown"]
