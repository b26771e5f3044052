"""Replies that a healthy API server will not give on demand."""

import json
from urllib.parse import urlsplit

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import ApiError, Forbidden, Kube, NotFound
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.live import scan_cluster
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit import scan

from .objects import AS_OF, L1, bound, mounting, named, node, pod, running, thing

READY = {"conditions": [{"type": "Ready", "status": "True"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}}}
MOUNTED = [
    node("node1") | {"status": READY},
    *bound(source={"fc": {"wwids": ["w"]}}),
    running(pod("p", mounting(L1))),
]
KUBELET = "/api/v1/nodes/node1/proxy/metrics"


class Scripted(Kube):
    def __init__(self, objects, replies=None, version="v1.36.2"):
        self._groups, self._resources = None, {}
        self._replies = {"/version": {"gitVersion": version}, "/apis": {"groups": []}, "/api/v1/events": {}}
        for body in objects:
            group, _slash, served = body["apiVersion"].rpartition("/")
            root, plural = f"/apis/{body['apiVersion']}" if group else "/api/v1", body["kind"].lower()
            self._replies["/apis"]["groups"] += [{"name": group, "versions": [{"version": served}]}] if group else []
            self._replies.setdefault(root, {"resources": []})["resources"].append(
                {"name": plural, "kind": body["kind"]}
            )
            self._replies.setdefault(f"{root}/{plural}", {"items": []})["items"].append(body)
        self._replies |= replies or {}

    def _send(self, _method, url, *_rest):
        reply = self._replies.get(urlsplit(url).path, NotFound("Not here.", status=404))
        if isinstance(reply, Exception):
            raise reply
        return (reply if isinstance(reply, str) else json.dumps(reply)).encode()

    def call(self, _module, params):
        return scan_cluster(self, params, False)

    def scan(self, **args):
        return scan(self, {"kubernetes": "1.37", "as_of": AS_OF, **args})


def test_scheduling_objects_are_found_through_discovery():
    cluster = Scripted([thing("scheduling.k8s.io/v1alpha2", "PodGroup", "gang")])
    assert list(named(cluster.scan(), "scheduling-v1alpha2-removed")) == ["PodGroup/team/gang"]
    assert not named(cluster.scan(kubernetes=None), "scheduling-v1alpha2-removed")


def test_a_kubelets_mismatch_counter_is_reported():
    metrics = 'volume_manager_selinux_pod_context_mismatch_warnings_total{access_mode="RWX"} 2\n'
    result = Scripted(MOUNTED, {KUBELET: metrics}).scan()
    assert "warnings_total = 2" in named(result, "selinux-kubelet-mismatch")["node1"]["message"]


def test_kubelet_metrics_are_optional():
    selinux = Scripted(MOUNTED, {KUBELET: Forbidden("No proxy.", status=403)}).scan()["selinux"]
    assert (selinux["verdict"], selinux["observed"]["not_read"]) == ("safe", ["Kubelet metrics: No proxy."])


def test_a_failing_list_is_unknown():
    result = Scripted(MOUNTED, {"/api/v1/persistentvolume": ApiError("Down.", status=503)}).scan()
    assert list(named(result, "resource-unreadable")) == ["PersistentVolume"]
    assert result["selinux"]["missing"] == ["PersistentVolume could not be read."]


@pytest.mark.parametrize(("target", "severity"), [("1.36", "error"), ("1.35", "warning")])
def test_a_list_that_a_rule_needs_fails_the_run_as_a_hit_would(target, severity):
    cluster = Scripted(MOUNTED, {"/api/v1/pod": Forbidden("No.", status=403)}, version="v1.34.3")
    assert named(cluster.scan(kubernetes=target), "resource-unreadable")["Pod"]["severity"] == severity


def test_lost_credentials_end_the_scan():
    with pytest.raises(ApiError, match="Expired"):
        Scripted(MOUNTED, {"/api/v1/pod": ApiError("Expired.", status=401)}).scan()


def test_a_target_below_the_present_version_is_flagged():
    assert named(Scripted([]).scan(kubernetes="1.35"), "target-below-present")
    assert not named(Scripted([]).scan(kubernetes="1.36"), "target-below-present")


def test_credentials_never_go_out_over_plain_http():
    result = Scripted([]).scan(selinux_metrics="http://user:hunter2@metrics.invalid/metrics")
    assert "only over https" in named(result, "selinux-metrics-unreadable")["metrics.invalid/metrics"]["message"]
    assert "hunter2" not in json.dumps(result)
