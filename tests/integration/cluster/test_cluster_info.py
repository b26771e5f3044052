import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.helm_releases import helm_releases

from .scene import GPU, soon

EMPTY_DIR = [{"name": "scratch", "emptyDir": {}}]


def forecast(scene, node, **args):
    found = scene.info("drain", **args)["drain"].get(node, [])
    return {(item["pod"].partition("/")[2], item["kind"], *item["budgets"]) for item in found}


@pytest.mark.sample
def test_each_forecast_blocker_is_confirmed_by_the_cluster(scene):
    node = scene.node()
    scene.pod("single", node, {"app": "single"})
    scene.budget("single", {"app": "single"}, expect=(1, 0))
    scene.pod("twice", node, {"app": "twice", "team": "a"})
    scene.budget("by-app", {"app": "twice"}, minAvailable=0, expect=(1, 1))
    scene.budget("by-team", {"team": "a"}, minAvailable=0, expect=(1, 1))
    scene.pod("bare", node, {"app": "bare"}, bare=True)
    scene.pod("scratch", node, {"app": "scratch"}, volumes=EMPTY_DIR)
    scene.pod("free", node)
    trainer = scene.workload("Deployment", "trainer", gpus=2)
    scene.node(gpus=1)

    assert forecast(scene, node) == {
        ("single", "budget", scene.key("single")),
        ("twice", "several-budgets", scene.key("by-app"), scene.key("by-team")),
        ("bare", "bare-pod"),
        ("scratch", "empty-dir"),
        (trainer, "no-room"),
    }

    assert [scene.eviction_reply(pod) for pod in ("single", "twice", "free")] == [429, 500, 201]
    # The API server would evict these two. It is kubectl that asks for consent, as we do.
    for app, words in (("bare", "declare no controller"), ("scratch", "local storage")):
        drain = scene.lab.kubectl("drain", node, f"--pod-selector=app={app}", check=False)
        assert drain.returncode != 0
        assert words in drain.stderr
    assert scene.eviction_reply(trainer) == 201

    def scheduler_verdict():
        pods = scene.kube.list(scene.path("pods"), label_selector="app=trainer")
        return " ".join(c.get("message", "") for pod in pods for c in pod["status"].get("conditions", []))

    assert f"Insufficient {GPU}" in soon("the scheduler's verdict", scheduler_verdict)


@pytest.mark.parametrize(
    ("pod", "healthy_peer", "budget", "reply"),
    [
        pytest.param({}, True, {"expect": (2, 1)}, 201, id="budget with room"),
        pytest.param({"ready": False}, False, {"expect": (0, 0)}, 429, id="unready, below budget"),
        pytest.param({"ready": False}, True, {"expect": (1, 0)}, 201, id="unready, budget met"),
        pytest.param(
            {"ready": False},
            False,
            {"expect": (0, 0), "unhealthyPodEvictionPolicy": "AlwaysAllow"},
            201,
            id="unready, always allowed",
        ),
        pytest.param({"phase": "Pending", "ready": False}, False, {"expect": (0, 0)}, 201, id="pending"),
        pytest.param({"phase": "Succeeded", "ready": False}, False, {"expect": (0, 0)}, 201, id="finished"),
        pytest.param({}, False, {"labels": {}, "expect": (1, 0)}, 429, id="empty selector"),
        pytest.param({}, False, {"labels": None, "expect": (0, 0)}, 201, id="no selector"),
    ],
)
def test_the_pdb_forecast_agrees_with_the_eviction_api(scene, pod, healthy_peer, budget, reply):
    node = scene.node()
    scene.pod("web", node, {"app": "web"}, **pod)
    if healthy_peer:
        scene.pod("peer", scene.node(), {"app": "web"})
    scene.budget("web", **{"labels": {"app": "web"}, **budget})

    assert bool(forecast(scene, node)) == (reply == 429)
    assert scene.eviction_reply("web") == reply


def test_a_pod_that_is_forecast_to_find_room_does(scene):
    node = scene.node()
    pod = scene.workload("Deployment", "trainer", gpus=2)
    other = scene.node()
    assert forecast(scene, node) == set()

    assert scene.maintain(node, "drained")["evicted"] == [scene.key(pod)]
    assert scene.kube.get(scene.path("pods", scene.start_pod_of("trainer")))["spec"]["nodeName"] == other


def test_awaited_pods_are_counted_but_are_no_blockers(scene):
    node = scene.node()
    scene.pod("job", node, {"workload": "training"}, bare=True, gpus=1)
    scene.pod("web", node)
    scene.workload("DaemonSet", "agent")

    cluster = scene.info("drain", wait_selector="workload in (training)")
    assert node not in cluster["drain"]
    assert (cluster["nodes"][node]["pods"], cluster["nodes"][node]["gpu_pods"]) == (2, 1)
    assert "is not a label selector" in scene.module("cluster_info", wait_selector="a in (")["msg"]


def test_gpu_nodes_are_known_by_capacity_label_slice_or_inventory(scene):
    sliced, listed, addressed, plain = (scene.node(gpus=0) for _ in range(4))
    scene.resource_slice(sliced, 1)
    scene.report(addressed, addresses=[{"type": "InternalIP", "address": "192.0.2.7"}])
    shared = scene.node(gpus=1000)
    labelled = scene.node(gpus=0, labels={"feature.node.kubernetes.io/pci-0302_10de.present": "true"})

    cluster = scene.info("nodes", nodes=[listed.upper(), "192.0.2.7"])
    nodes = {name: node for name, node in cluster["nodes"].items() if name.startswith(scene.namespace)}
    assert {name for name, node in nodes.items() if not node["gpu_node"]} == {plain}
    assert nodes[shared]["allocatable"] == {GPU: 1000}
    assert (nodes[labelled]["kubelet"], nodes[labelled]["boot_id"], nodes[labelled]["ready"]) == (
        "1.34.3",
        "boot-1",
        True,
    )
    assert cluster["uid"] == scene.lab.get("namespace", "kube-system")["metadata"]["uid"]


def test_a_pod_with_a_gpu_claim_needs_a_free_device_elsewhere(scene):
    node, other = scene.node(gpus=0), scene.node(gpus=0)
    scene.resource_slice(node, 1)
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    scene.add("resource.k8s.io/v1", "ResourceClaim", "gpu", spec={"devices": {"requests": [request]}})
    pod = scene.pod("model", node, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": node, "device": "gpu-0"}
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": "model", "uid": pod["metadata"]["uid"]}],
    }
    scene.kube.patch(scene.path("resourceclaims", "gpu", "resource.k8s.io/v1") + "/status", {"status": status})

    assert forecast(scene, node) == {("model", "no-room")}
    scene.resource_slice(other, 1)
    assert forecast(scene, node) == set()


def test_addons_are_read_from_their_workloads(scene):
    scene.node()
    scene.workload("DaemonSet", "cilium", containers=[{"name": "agent", "image": "quay.io/cilium/cilium:v1.19.4"}])
    cluster = scene.info()
    assert cluster["addons"]["cilium"] == "1.19.4"
    assert cluster["problems"] == []


def test_pages_add_up_to_the_whole_list(scene):
    names = [f"map-{number}" for number in range(7)]
    for name in names:
        scene.add("v1", "ConfigMap", name, {"labels": {"paged": "yes"}})
    found = list(scene.kube.list(scene.path("configmaps"), label_selector="paged", page_size=2))
    assert [(item["kind"], item["metadata"]["name"]) for item in found] == [("ConfigMap", name) for name in names]


def test_a_release_that_helm_wrote_is_read_with_its_failed_upgrade(scene, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: demo, version: 1.2.3, appVersion: v4.5.6}")
    (tmp_path / "templates/map.yaml").write_text(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.map }}"
    )
    helm = ("helm", "upgrade", "--install", "mine", tmp_path, "--namespace", scene.namespace, "--set")
    scene.lab.run(*helm, "map=good", check=True)
    assert scene.lab.run(*helm, "map=Not_A_Name").returncode != 0

    (release,) = helm_releases(scene.kube, scene.namespace)
    assert (release.name, release.chart, release.version, release.app_version) == ("mine", "demo", "1.2.3", "v4.5.6")
    assert (release.revision, release.latest_revision, release.status) == (1, 2, "failed")
    assert release.values == {"map": "good"}
    assert "name: good" in release.manifest
