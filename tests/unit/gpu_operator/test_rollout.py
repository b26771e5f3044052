"""The proof and the teardown, on objects as the real controllers leave them."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator import teardown
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.names import PLUGIN_CONFIG_LABEL
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.verify import Goal, wait_for_operator
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.waiting import Stalled

PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
VALIDATOR = "nvidia-operator-validator"
READY = {"state": "ready", "conditions": [{"status": "True", "reason": "Reconciled"}]}
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}


class Cluster:
    def __init__(self, **objects):
        self.objects = objects

    def list(self, path, **_selectors):
        return self.objects.get(path.rpartition("/")[2], [])

    def find(self, path):
        return None

    def patch(self, path, body):
        [node] = [item for item in self.objects["nodes"] if item["metadata"]["name"] == path.rpartition("/")[2]]
        labels = node["metadata"]["labels"] | body["metadata"].get("labels", {})
        node["metadata"]["labels"] = {key: value for key, value in labels.items() if value is not None}


def node(name, labels=None, ready="True", taints=(), gpus=1):
    status = {"conditions": [{"type": "Ready", "status": ready}], "allocatable": {"nvidia.com/gpu": str(gpus)}}
    labels = {"nvidia.com/gpu.present": "true", PLUGIN: "true", **(labels or {})}
    return {"metadata": {"name": name, "labels": labels}, "spec": {"taints": list(taints)}, "status": status}


def owned(name, kind, uid, **fields):
    metadata = {"name": name, "namespace": "n", "uid": name, "generation": 1, "labels": {"app": name}}
    return {"metadata": {**metadata, "ownerReferences": [{"kind": kind, "uid": uid}]}, **fields}


def pod(daemon_set, node, revision="new", ready="True"):
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    item = owned(f"{daemon_set}-{node}", "DaemonSet", daemon_set, spec={"nodeName": node}, status=status)
    item["metadata"]["labels"]["controller-revision-hash"] = revision
    return item


def verify(other, validators, exempt=("b",), strategy="RollingUpdate"):
    """Node a and `other`. The validator's counts say that one pod of two is missing, and not which."""
    template = {"spec": {"containers": [{"image": "i"}], "nodeSelector": {PLUGIN: "true"}}}
    spec = {"template": template, "updateStrategy": {"type": strategy}}
    counts = {"observedGeneration": 1, "desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 2}
    revisions = [owned(name, "DaemonSet", VALIDATOR, revision=number) for name, number in (("new", 3), ("old", 2))]
    for item in revisions:
        item["metadata"]["labels"]["controller-revision-hash"] = item["metadata"]["name"]
    kube = Cluster(
        nodes=[node("a"), other],
        daemonsets=[
            owned("nvidia-device-plugin-daemonset", "ClusterPolicy", "p", spec=spec, status=counts),
            owned(VALIDATOR, "ClusterPolicy", "p", spec=spec, status=counts | {"numberAvailable": 1}),
        ],
        controllerrevisions=revisions,
        pods=validators,
        clusterpolicies=[
            {"kind": "ClusterPolicy", "spec": {"daemonsets": {"updateStrategy": strategy}}, "status": READY}
        ],
    )
    wait_for_operator(kube, Goal("n", "device_plugin", (), exempt), 0)


@pytest.mark.parametrize("other", [node("b"), node("b", ready="Unknown"), node("b", {PLUGIN: "false"})])
@pytest.mark.parametrize("on_a", [[], [pod(VALIDATOR, "a", "old")], [pod(VALIDATOR, "a", ready="False")]])
def test_an_exempt_node_hides_no_missing_old_or_failing_pod_on_another(other, on_a):
    with pytest.raises(Stalled, match=f"{VALIDATOR} has no updated, ready pod on a"):
        verify(other, [*on_a, pod(VALIDATOR, "b")])


@pytest.mark.parametrize("on_b", [[], [pod(VALIDATOR, "b", "old", ready="False")]])
def test_an_exempt_node_needs_no_working_pod(on_b):
    verify(node("b", ready="Unknown", taints=[UNREACHABLE]), [pod(VALIDATOR, "a"), *on_b])


def test_no_pod_is_expected_where_the_daemon_set_puts_none():
    verify(node("b", taints=[{"key": "site", "effect": "NoSchedule"}]), [pod(VALIDATOR, "a")], exempt=())
    cordoned = node("b", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}])
    with pytest.raises(Stalled, match="ready pod on b"):
        verify(cordoned, [pod(VALIDATOR, "a")], exempt=())


def test_an_old_pod_will_do_where_nothing_replaces_it():
    verify(node("b"), [pod(VALIDATOR, "a", "old")], strategy="OnDelete")


def test_the_teardown_waits_for_driver_pods_only_where_their_resource_is_gone(monkeypatch):
    monkeypatch.setattr(teardown, "helm_releases", lambda *_: [])
    helm = SimpleNamespace(namespace="n", release="r", timeout=0)
    kube = Cluster(
        nodes=[node("a", gpus=0)],
        daemonsets=[owned("nvidia-gpu-driver", "NVIDIADriver", "site")],
        pods=[owned("nvidia-gpu-driver-x", "DaemonSet", "nvidia-gpu-driver", spec={"nodeName": "a"})],
    )
    with pytest.raises(Stalled, match="has not ended"):
        teardown.remove_operator(kube, helm, ())
    kube.objects["nvidiadrivers"] = [{"metadata": {"uid": "site"}}]
    teardown.remove_operator(kube, helm, ())


def test_the_teardown_leaves_a_nodes_choice_of_sharing(monkeypatch):
    monkeypatch.setattr(teardown, "helm_releases", lambda *_: [])
    kube = Cluster(nodes=[node("a", {PLUGIN_CONFIG_LABEL: "gpufleet-time-slicing-4"}, gpus=0)])
    teardown.remove_operator(kube, SimpleNamespace(namespace="n", release="r", timeout=0), ())
    labels = kube.objects["nodes"][0]["metadata"]["labels"]
    assert labels == {"nvidia.com/gpu.present": "true", PLUGIN_CONFIG_LABEL: "gpufleet-time-slicing-4"}
