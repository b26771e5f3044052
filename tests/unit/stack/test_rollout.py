"""The proof and the teardown, on objects as the real controllers leave them."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator import release, teardown
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.change import Change
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.installed import Installed
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.names import PLUGIN_CONFIG_LABEL
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.verify import Goal, wait_for_stack
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.waiting import Stalled
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}


class Cluster:
    def __init__(self, **objects):
        self.objects = objects

    def list(self, path, **_selectors):
        return self.objects.get(path.rpartition("/")[2], [])

    def patch(self, path, body):
        [node] = [item for item in self.objects["nodes"] if item["metadata"]["name"] == path.rpartition("/")[2]]
        labels = node["metadata"]["labels"] | body["metadata"].get("labels", {})
        node["metadata"]["labels"] = {key: value for key, value in labels.items() if value is not None}

    def apply(self, *_args, **_options):
        pass

    delete = apply


def node(name, labels=None, ready="True", taints=(), gpus=1):
    status = {"conditions": [{"type": "Ready", "status": ready}], "allocatable": {"nvidia.com/gpu": str(gpus)}}
    labels = {"nvidia.com/gpu.present": "true", PLUGIN: "true", **(labels or {})}
    return {"metadata": {"name": name, "labels": labels}, "spec": {"taints": list(taints)}, "status": status}


def owned(name, kind, uid, **fields):
    metadata = {"name": name, "namespace": "n", "uid": name, "generation": 1, "labels": {"app": name}}
    return {"metadata": {**metadata, "ownerReferences": [{"kind": kind, "uid": uid}]}, **fields}


def prove(other, desired, updated, tolerations=()):
    pod = {"containers": [{"image": "i"}], "nodeSelector": {PLUGIN: "true"}, "tolerations": list(tolerations)}
    counts = {"desiredNumberScheduled": desired, "updatedNumberScheduled": updated, "numberAvailable": 1}
    fields = {"spec": {"template": {"spec": pod}}, "status": {"observedGeneration": 1, **counts}}
    names = ("nvidia-device-plugin-daemonset", "nvidia-operator-validator")
    daemon_sets = [owned(name, "ClusterPolicy", "p", **fields) for name in names]
    kube = Cluster(nodes=[node("a"), other], daemonsets=daemon_sets, clusterpolicies=[{"spec": {}}])
    wait_for_stack(kube, Goal("n", "device_plugin", ()), 0)


@pytest.mark.parametrize("other", [node("b", {PLUGIN: "false"}), node("b", ready="Unknown", taints=[UNREACHABLE])])
def test_a_node_without_operands_excuses_no_old_pod_on_another(other):
    prove(other, desired=1, updated=1)
    with pytest.raises(Stalled, match="lacks 1 pods"):
        prove(other, desired=1, updated=0)


def test_a_node_that_is_down_excuses_its_own_pod():
    prove(node("b", ready="Unknown"), desired=2, updated=1)
    prove(node("b", ready="Unknown", taints=[UNREACHABLE]), desired=2, updated=1, tolerations=[{"operator": "Exists"}])


def test_the_teardown_waits_for_driver_pods_only_where_their_resource_is_gone(monkeypatch):
    monkeypatch.setattr(teardown, "helm_releases", lambda *_: [])
    helm = SimpleNamespace(namespace="n", release="r", timeout=0)
    kube = Cluster(
        nodes=[node("a", gpus=0)],
        daemonsets=[owned("nvidia-gpu-driver", "NVIDIADriver", "site")],
        pods=[owned("nvidia-gpu-driver-x", "DaemonSet", "nvidia-gpu-driver", spec={"nodeName": "a"})],
    )
    with pytest.raises(Stalled, match="has not ended"):
        teardown.remove_stack(kube, helm, ())
    kube.objects["nvidiadrivers"] = [{"metadata": {"uid": "site"}}]
    teardown.remove_stack(kube, helm, ())


def test_a_failed_move_to_dra_brings_time_slicing_back(monkeypatch):
    def deploy(_chart, values):
        if not values:
            raise RolloutError("It failed.", "")

    for module in (teardown, release):
        monkeypatch.setattr(module, "helm_releases", lambda *_: [])
    monkeypatch.setattr(release, "set_taint", lambda *_, present: None)
    kube = Cluster(nodes=[node("a", {PLUGIN_CONFIG_LABEL: "gpufleet-time-slicing-4"}, gpus=0)])
    helm = SimpleNamespace(namespace="n", release="r", timeout=0, deploy=deploy)
    installer = release.Installer(kube, helm, Change("n", "r", "26.7.0", "dra"), None, None, {}, wait=False)
    with pytest.raises(RolloutError, match="back in device_plugin mode"):
        installer._move(Installed({}, None, None, readable=True), {})
    assert kube.objects["nodes"][0]["metadata"]["labels"][PLUGIN_CONFIG_LABEL] == "gpufleet-time-slicing-4"
