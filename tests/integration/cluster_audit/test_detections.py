"""Every detection on a real API server. The kinds that it lacks are served through schemaless CRDs."""

import base64
import gzip
import json
from pathlib import Path

import pytest
import yaml

from tests.lab import wait_for
from tests.unit.cluster_audit import cases
from tests.unit.cluster_audit.objects import (
    GIT_REPO,
    L1,
    bound,
    csi_driver,
    deployment,
    mounting,
    named,
    node,
    plain_spec,
    thing,
)

ROLE = yaml.safe_load((Path(__file__).parents[3] / "examples/rbac/cluster-audit.yaml").read_text())
RBAC = "rbac.authorization.k8s.io"
CLONING = plain_spec(volumes=[GIT_REPO], **cases.NOWHERE)
# The lab's Kubernetes is older than these kinds, and serves no CRD in a group of its own.
NOT_SERVED = ("scheduling-v1alpha1-removed", "scheduling-v1alpha2-removed")


def definitions(objects):
    versions = {}
    for body in objects:
        group, _slash, version = body["apiVersion"].rpartition("/")
        if "." in group and not group.endswith("k8s.io"):
            versions.setdefault((group, body["kind"], "namespace" in body["metadata"]), {})[version] = None
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for (group, kind, is_namespaced), names in versions.items():
        plural = kind.lower().replace("policy", "policie") + "s"
        spec = {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced" if is_namespaced else "Cluster",
            "versions": [{"name": v, "served": True, "storage": not n, "schema": schema} for n, v in enumerate(names)],
        }
        yield thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", None, spec=spec)


@pytest.fixture(scope="module")
def filled(cluster):
    objects = [body for body in cases.everything() if not body["apiVersion"].startswith("scheduling.k8s.io/")]
    cluster.namespaces("team", "cert-manager")
    cluster.create(*definitions(objects))

    def all_served():
        cluster.kube.forget_discovery()
        served = {version: cluster.kube.resources(version) for version in {body["apiVersion"] for body in objects}}
        return all(any(entry["kind"] == body["kind"] for entry in served[body["apiVersion"]]) for body in objects)

    wait_for("the CRDs", all_served)
    cluster.create(*objects)
    return cluster


@pytest.fixture(scope="module")
def result(filled):
    return filled.scan(**cases.TARGETS)


def restricted(cluster, directory, name, rules):
    """The kubeconfig of an account that has only these rules."""
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "team"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    cluster.create(
        thing("v1", "ServiceAccount", name),
        ROLE | {"metadata": {"name": name}, "rules": rules},
        thing(f"{RBAC}/v1", "ClusterRoleBinding", name, None, subjects=subjects, roleRef=role),
    )
    config = json.loads(cluster.lab.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.lab.kubectl("create", "token", name, "-n", "team").stdout.strip()}
    (directory / name).write_text(json.dumps(config))
    return str(directory / name)


def ids_and_subjects(result):
    return sorted((item["id"], item["subject"]) for item in result["findings"])


@pytest.mark.parametrize("id", [id for id in cases.DETECTIONS if id not in NOT_SERVED])
def test_hits_are_named_and_near_misses_are_not(result, id):
    ours = {
        subject
        for subject in named(result, id)
        if "/" not in subject or subject in map(cases.subject, cases.everything())
    }
    assert ours == cases.expected(id)


def test_the_stored_version_of_a_crd_is_named(result):
    assert list(named(result, "cilium-node-config-old-storage")) == [
        "CustomResourceDefinition/ciliumnodeconfigs.cilium.io"
    ]


def test_only_objects_that_are_written_in_a_removed_version_are_named(scratch):
    def written_in(version):
        fields = {"driverName": "csi.example.com", "parameters": {"iops": "1"}}
        return thing(f"storage.k8s.io/{version}", "VolumeAttributesClass", version, None, **fields)

    scratch.create(written_in("v1beta1"), written_in("v1"))
    assert list(named(scratch.scan(), "api-version-removed")) == ["VolumeAttributesClass/v1beta1"]
    assert not named(scratch.scan(kubernetes="1.36"), "api-version-removed")


def test_kinds_that_are_not_served_are_nothing_to_check(result):
    assert result["versions"]["present"]["kubernetes"].startswith("1.")
    assert not named(result, "resource-unreadable")


def test_without_targets_only_the_present_versions_count(filled):
    result = filled.scan(kubernetes=None)
    assert {item["severity"] for item in named(result, "git-repo-volume").values()} == {"warning"}
    for id in ("volume-metric-renamed", "cert-manager-controller-account", "kubelet-too-old"):
        assert not named(result, id)


def test_a_gpu_cluster_alone_is_fine(filled):
    policies = [body for body in cases.everything() if body["kind"] == "ClusterPolicy"]
    for body in policies:
        filled.kube.delete(filled.path(body, body["metadata"]["name"]))
    try:
        assert not named(filled.scan(), "gpu-cluster-beside-cluster-policy")
    finally:
        filled.create(*policies)


def test_a_kubelet_ahead_of_the_server(scratch):
    scratch.create(node("ahead", kubelet="v1.99.0"))
    assert list(named(scratch.scan(), "kubelet-too-new")) == ["ahead"]


def test_the_pods_of_a_real_deployment_are_one_finding(filled, scratch):
    scratch.create(deployment("many", CLONING, replicas=5))
    wait_for("pods", lambda: len(list(scratch.kube.list("/api/v1/pods", label_selector="app=many"))) == 5)
    found = {subject: item for subject, item in named(scratch.scan(), "git-repo-volume").items() if "many" in subject}
    assert list(found) == ["Deployment/team/many"]
    assert "its template and 5 pods" in found["Deployment/team/many"]["message"]


def test_the_shipped_role_is_enough(filled, scratch, tmp_path):
    limited = scratch.scan(kubeconfig=restricted(scratch, tmp_path, "auditor", ROLE["rules"]), **cases.TARGETS)
    assert not named(limited, "resource-unreadable")
    assert not limited["selinux"]["observed"]["not_read"]
    assert ids_and_subjects(limited) == ids_and_subjects(scratch.scan(**cases.TARGETS))


def test_applying_the_policy_needs_the_documented_permissions(filled, scratch, tmp_path):
    scratch.create(csi_driver(), *bound(), deployment("sharer", mounting(L1)))
    result = scratch.scan(kubeconfig=restricted(scratch, tmp_path, "reader", ROLE["rules"]), policy="enforce")
    assert "cannot create" in named(result, "selinux-policy-not-applied")["cluster"]["message"]
    assert result["policy"]
    assert not result["changed"]
    kinds = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"]
    writing = [
        {"verbs": ["create", "update", "delete"], "apiGroups": ["admissionregistration.k8s.io"], "resources": kinds}
    ]
    result = scratch.scan(kubeconfig=restricted(scratch, tmp_path, "writer", ROLE["rules"] + writing), policy="warn")
    removal = ("delete", ",".join(kinds), "-l", "rollout.gpufleet.io/selinux-policy")
    assert len(scratch.lab.kubectl(*removal).stdout.splitlines()) == len(result["policy_changes"]) == 2


def test_a_forbidden_resource_is_unknown_and_the_rest_is_still_checked(filled, scratch, tmp_path):
    rules = [rule for rule in ROLE["rules"] if rule["apiGroups"] not in (["batch"], ["cilium.io"])]
    result = scratch.scan(kubeconfig=restricted(scratch, tmp_path, "partial", rules), policy="warn", **cases.TARGETS)
    unreadable = named(result, "resource-unreadable")
    assert {"batch/CronJob", "cilium.io/CiliumNetworkPolicy"} <= set(unreadable)
    assert "git-repo-volume" in unreadable["batch/CronJob"]["message"]
    assert unreadable["cilium.io/CiliumNetworkPolicy"]["severity"] == "error"
    assert result["selinux"]["verdict"] == "unknown"
    assert named(result, "selinux-policy-not-applied")
    assert "Deployment/team/clone-deployment" in named(result, "git-repo-volume")


def test_removed_chart_values_are_named_and_nothing_else_of_the_release(filled, scratch, tmp_path):
    controller = cases.cert_manager()
    controller["metadata"] |= {"name": "by-helm", "annotations": {"meta.helm.sh/release-name": "certs"}}
    values = {"password": "hunter2", "prometheus": {"podmonitor": {"path": "/hunter2"}}}
    release = {"chart": {"metadata": {"name": "cert-manager", "version": "v1.20.2"}}, "config": values}
    labels = {"owner": "helm", "name": "certs", "status": "deployed", "version": "1"}
    data = {"release": base64.b64encode(gzip.compress(json.dumps(release).encode())).decode()}
    secret = thing("v1", "Secret", "certs", "cert-manager", labels=labels, type="helm.sh/release.v1", stringData=data)
    scratch.create(controller, secret)
    result = scratch.scan(**cases.TARGETS)
    [item] = named(result, "cert-manager-removed-values").values()
    assert "sets prometheus.podmonitor.path," in item["message"]
    assert "hunter2" not in json.dumps(result)
    limited = scratch.scan(kubeconfig=restricted(scratch, tmp_path, "no-secrets", ROLE["rules"]), **cases.TARGETS)
    assert named(limited, "cert-manager-values-unknown")


def test_the_playbook_audits_the_cluster_with_a_site_rule(filled, tmp_path):
    rule = {
        "id": "kube-service",
        "resource": "v1/Service",
        "name": "kubernetes",
        "expression": "kind",
        "message": "{match}",
    }
    run = filled.lab.playbook(
        "cluster_audit", rollout_kubernetes="1.37", rollout_scan_rules=[rule], rollout_report_dir=tmp_path
    )
    assert run.returncode == 2, run.stdout + run.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["selinux"]["verdict"] == "safe"
    assert list(named(report, "kube-service")) == ["Service/default/kubernetes"]
    assert set(named(report, "volume-metric-renamed")) == cases.expected("volume-metric-renamed")
