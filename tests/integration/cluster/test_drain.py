import json
import time

import pytest

from .scene import CORDON_ANNOTATION, GPU, NOT_READY, meanwhile, soon

EMPTY_DIR = [{"name": "scratch", "emptyDir": {}}]
SEES_GPUS = {"name": "main", "image": "app", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}


def owned_by(api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "0", "controller": True}
    return {"ownerReferences": [owner]}


def test_a_drain_evicts_all_but_the_nodes_own_pods_and_is_idempotent(scene):
    node = scene.node()
    scene.pod("web", node, gpus=1)
    scene.pod("done", node, bare=True, phase="Succeeded", volumes=EMPTY_DIR)
    scene.pod("static", node, bare=True, metadata={"annotations": {"kubernetes.io/config.mirror": "x"}})
    agent = scene.workload("DaemonSet", "agent")

    result = scene.maintain(node, "drained", holder="ops", boot_id="boot-1\n")
    assert (result["changed"], result["cordoned"], result["deferred"]) == (True, True, False)
    assert result["evicted"] == [scene.key("done"), scene.key("web")]
    assert scene.pods() == [agent, "static"]
    mark = json.loads(scene.read(node)["metadata"]["annotations"][CORDON_ANNOTATION])
    assert (mark["schema"], mark["holder"], mark["allocatable"]) == (1, "ops", {GPU: 2})
    assert scene.maintain(node, "drained")["changed"] is False

    assert scene.maintain(node, "released")["changed"] is True
    assert not scene.cordoned(node)
    assert CORDON_ANNOTATION not in scene.read(node)["metadata"].get("annotations", {})
    assert scene.maintain(node, "released")["changed"] is False
    assert scene.events(node) == ["RolloutCordoned", "RolloutDrained", "RolloutReleased"]
    assert "RolloutDrained" in scene.lab.kubectl("describe", "node", node).stdout


def test_check_mode_shows_the_drain_and_writes_nothing(scene):
    label = "nvidia.com/gpu.deploy.device-plugin"
    node = scene.node(labels={label: "true"})
    scene.pod("web", node, {"app": "web"})
    scene.budget("web", {"app": "web"}, expect=(1, 0))
    before = scene.read(node)

    result = scene.maintain(node, "drained", check=True)
    assert result["changed"] is True
    assert result["diff"]["before"]["pods"] == [scene.key("web")]
    assert (result["diff"]["after"]["cordoned"], result["diff"]["after"]["paused_operands"]) == (True, [label])
    assert [item["kind"] for item in result["blockers"]] == ["budget"]
    assert (scene.read(node), scene.pods(), scene.events(node)) == (before, ["web"], [])


def test_a_pdb_that_allows_nothing_defers_the_node_untouched(scene):
    node = scene.node()
    scene.pod("model", node, {"app": "model"})
    scene.pod("bystander", node)
    scene.budget("model", {"app": "model"}, expect=(1, 0))

    result = scene.maintain(node, "drained", timeout=1, defer=True, force=True)
    assert (result["failed"], result["deferred"], result["evicted"]) == (False, True, [])
    assert f"pod {scene.key('model')} is protected by the PodDisruptionBudget {scene.key('model')}" in result["msg"]
    assert not scene.cordoned(node)
    assert scene.pods() == ["bystander", "model"]
    assert scene.events(node) == ["RolloutCordoned", "RolloutDeferred"]


def test_failed_drains_leave_no_cordon_and_record_how_long_the_node_has_waited(scene):
    node = scene.node()
    scene.pod("model", node, {"app": "model"})
    scene.budget("model", {"app": "model"}, expect=(1, 0))

    seen = []
    for _ in range(2):
        assert scene.maintain(node, "drained", timeout=2)["failed"]
        assert not scene.cordoned(node)
        seen.append(scene.info("nodes")["nodes"][node]["deferred"])
    assert seen[0]["since"] == seen[1]["since"]
    assert scene.key("model") in seen[1]["reason"]

    scene.kube.delete(scene.path("poddisruptionbudgets", "model", "policy/v1"))
    assert not scene.maintain(node, "drained")["failed"]
    assert scene.info("nodes")["nodes"][node]["deferred"] is None


def test_a_used_up_pdb_is_retried_and_unguarded_pods_go_last(scene):
    node = scene.node()
    scene.pod("web-1", node, {"app": "web"})
    scene.pod("web-2", scene.node(), {"app": "web"}, ready=False)
    scene.pod("bystander", node)
    scene.budget("web", {"app": "web"}, expect=(1, 0))

    def recover():
        soon("the cordon", lambda: scene.cordoned(node))
        time.sleep(1.5)
        assert scene.pods() == ["bystander", "web-1", "web-2"]
        scene.start("web-2")

    with meanwhile(recover):
        result = scene.maintain(node, "drained")
    assert result["evicted"] == [scene.key("bystander"), scene.key("web-1")]


def test_one_pdb_is_not_overspent_by_two_pods_of_a_node(scene):
    node = scene.node()
    for name in ("web-1", "web-2"):
        scene.pod(name, node, {"app": "web"})
    scene.budget("web", {"app": "web"}, expect=(2, 1))

    result = scene.maintain(node, "drained", timeout=2, defer=True)
    assert result["blockers"] == [{"kind": "budget", "pod": scene.key("web-2"), "budgets": [scene.key("web")]}]
    assert scene.pods() == ["web-2"]


def test_two_pdbs_on_a_pod_are_refused_before_the_cordon(scene):
    node = scene.node()
    scene.pod("web", node, {"app": "web"})
    for name in ("one", "two"):
        scene.budget(name, {"app": "web"}, minAvailable=0, expect=(1, 1))

    result = scene.maintain(node, "drained")
    assert result["failed"]
    assert f"{scene.key('one')}, {scene.key('two')}" in result["msg"]
    assert scene.events(node) == ["RolloutDeferred"]


@pytest.mark.parametrize(
    ("consent", "kinds"),
    [
        ({}, ["bare-pod", "empty-dir"]),
        ({"force": True}, ["empty-dir"]),
        ({"delete_emptydir_data": True}, ["bare-pod"]),
        ({"force": True, "delete_emptydir_data": True}, []),
    ],
)
def test_bare_pods_and_empty_dirs_each_need_their_own_consent(scene, consent, kinds):
    node = scene.node()
    scene.pod("notebook", node, bare=True, volumes=EMPTY_DIR)

    result = scene.maintain(node, "drained", defer=True, **consent)
    assert [item["kind"] for item in result["blockers"]] == kinds
    assert scene.pods() == (["notebook"] if kinds else [])
    assert ("RolloutCordoned" in scene.events(node)) == (not kinds)


@pytest.mark.sample
@pytest.mark.parametrize(
    ("kind", "pod", "is_job"),
    [
        ("Job", {"gpus": 1, "restartPolicy": "Never"}, True),
        ("Job", {"restartPolicy": "OnFailure", "containers": [SEES_GPUS]}, True),
        ("Job", {"restartPolicy": "Never"}, False),
        ("Deployment", {"gpus": 1}, False),
    ],
    ids=["training", "GPUs through the runtime", "no GPU", "inference"],
)
def test_a_gpu_job_is_not_evicted_without_consent_and_shared_memory_needs_none(scene, kind, pod, is_job):
    node = scene.node()
    name = scene.workload(kind, "work", volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}], **pod)
    forecast = [item["kind"] for item in scene.info("drain")["drain"].get(node, []) if item["kind"] != "no-room"]
    assert forecast == ["job"] * is_job

    result = scene.maintain(node, "drained", defer=True, job_timeout=0)
    assert (result["deferred"], name in scene.pods()) == (is_job, is_job)
    if is_job:
        assert (scene.key(name) in result["msg"], "rollout_evict_jobs" in result["msg"]) == (True, True)
        assert scene.events(node) == ["RolloutDeferred"]
        assert scene.maintain(node, "drained", evict_jobs=True)["evicted"] == [scene.key(name)]


@pytest.mark.parametrize(
    ("metadata", "pod", "is_job"),
    [
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, {}, True),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, {}, False),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, {}, True),
        (owned_by("kubeflow.org/v1", "PyTorchJob"), {"gpus": 1}, True),
        ({**owned_by("kubeflow.org/v1", "TFJob"), "labels": {"training.kubeflow.org/job-name": "ps"}}, {}, True),
        ({"labels": {"jobset.sigs.k8s.io/jobset-name": "coordinator"}}, {"restartPolicy": "OnFailure"}, True),
        (owned_by("batch.volcano.sh/v1alpha1", "Job"), {"gpus": 1}, True),
        ({"labels": {"kueue.x-k8s.io/pod-group-name": "group"}}, {"restartPolicy": "Never"}, True),
        ({"labels": {"kueue.x-k8s.io/pod-group-name": "served"}}, {"gpus": 1}, False),
        (owned_by("nvidia.com/v1", "ClusterPolicy"), {"gpus": 1, "restartPolicy": "OnFailure"}, False),
    ],
)
def test_what_else_counts_as_a_job(scene, metadata, pod, is_job):
    node = scene.node()
    scene.pod("work", node, bare=True, metadata=metadata, **pod)
    assert scene.maintain(node, "drained", defer=True, force=True, job_timeout=0)["deferred"] == is_job


def test_selected_pods_finish_before_anything_is_evicted(scene):
    node = scene.node()
    scene.pod("job", node, {"workload": "training"}, bare=True)
    scene.pod("web", node)

    def finish():
        soon("the wait", lambda: "RolloutWaiting" in scene.events(node))
        time.sleep(1)
        assert scene.pods() == ["job", "web"]
        scene.start("job", "Succeeded", ready=False)

    with meanwhile(finish):
        result = scene.maintain(node, "drained", wait_for={"selector": "workload=training", "timeout": 60})
    assert not result["failed"]
    assert result["wait_seconds"] >= 1


@pytest.mark.parametrize(("on_timeout", "left"), [("block", ["job"]), ("evict", [])])
def test_selected_pods_that_outlast_the_wait(scene, on_timeout, left):
    node = scene.node()
    scene.pod("job", node, {"workload": "training"}, gpus=1, restartPolicy="Never")
    wait = {"selector": "workload=training", "timeout": 1, "on_timeout": on_timeout}

    assert scene.maintain(node, "drained", wait_for=wait, defer=True)["deferred"] == bool(left)
    assert scene.pods() == left


def test_a_pod_that_never_terminates_is_no_success(scene):
    node = scene.node()
    scene.pod("stuck", node, terminationGracePeriodSeconds=30)

    result = scene.maintain(node, "drained", timeout=1)
    assert result["failed"]
    assert f"{scene.key('stuck')} has not terminated" in result["msg"]
    assert not scene.cordoned(node)


def test_a_pod_that_tolerates_the_cordon_is_evicted_once(scene):
    node = scene.node()
    pod = scene.workload("Deployment", "sticky", tolerations=[{"operator": "Exists"}])

    result = scene.maintain(node, "drained")
    assert (result["failed"], result["evicted"]) == (False, [scene.key(pod)])


def test_pods_that_keep_the_driver_in_use_are_listed(scene):
    node = scene.node()
    holders = [
        scene.workload("DaemonSet", "burn-in", gpus=1),
        scene.workload("DaemonSet", "exporter", containers=[SEES_GPUS]),
    ]
    scene.workload("DaemonSet", "logs")

    assert scene.maintain(node, "drained")["gpu_holders"] == [scene.key(pod) for pod in holders]


def test_a_drain_goes_on_after_the_api_server_restarts(scene):
    node = scene.node()
    scene.pod("slow", node, terminationGracePeriodSeconds=30)

    def restart():
        soon("the eviction", lambda: "deletionTimestamp" in scene.kube.get(scene.path("pods", "slow"))["metadata"])
        scene.lab.restart_api_server()
        scene.kube.delete(scene.path("pods", "slow"), {"gracePeriodSeconds": 0})

    with meanwhile(restart):
        result = scene.maintain(node, "drained", timeout=180)
    assert (result["failed"], result["cordoned"], result["evicted"]) == (False, True, [scene.key("slow")])


def test_another_machines_node_is_not_cordoned(scene):
    node = scene.node()
    result = scene.maintain(node, "drained", boot_id="boot-of-another-host", defer=True)
    assert result["failed"]
    assert "is not this host" in result["msg"]
    assert not scene.cordoned(node)


def test_a_resumed_run_may_repair_a_node_whose_kubelet_is_down(scene):
    node = scene.node()
    scene.maintain(node, "drained", boot_id="boot-1")
    assert "is not this host" in scene.maintain(node, "drained", boot_id="boot-2", timeout=1)["msg"]

    scene.report(node, conditions=NOT_READY)
    assert not scene.maintain(node, "drained", boot_id="boot-2")["failed"]


def test_a_node_that_may_be_half_changed_stays_cordoned_when_blocked(scene):
    node = scene.node()
    scene.maintain(node, "drained")
    scene.pod("debug", node, bare=True)

    result = scene.maintain(node, "drained", defer=True)
    assert result["failed"]
    assert "stays cordoned" in result["msg"]
    assert scene.cordoned(node)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"name": "absent"}, "has no node absent"),
        ({"name": " "}, "name is empty"),
        ({"timeout": -1}, "0 or more"),
        ({"wait_for": {"selector": "a in ("}}, "is not a label selector"),
        ({"allocatable": {GPU: "many"}}, "is not a count"),
        ({"context": "other"}, "has no context 'other'"),
    ],
)
def test_bad_input_is_refused_before_the_cordon(scene, args, words):
    node = scene.node()
    result = scene.module("node_maintenance", **{"name": node, **args})
    assert result["failed"]
    assert words in result["msg"]
    assert (scene.cordoned(node), scene.events(node)) == (False, [])


def test_a_playbook_signs_its_cordon_and_sees_why_a_drain_failed(scene, tmp_path):
    free, blocked = scene.node(), scene.node()
    scene.pod("notebook", blocked, bare=True)
    tasks = [{"gpufleet.rollout.node_maintenance": {"name": name}} for name in (free, blocked)]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))

    result = scene.lab.playbook(tmp_path / "play.yml")
    assert result.returncode == 2
    assert f"pod {scene.key('notebook')} has no controller" in result.stdout
    assert "(pid " in scene.info("nodes")["nodes"][free]["cordon"]["holder"]
