"""Nodes that wait for their jobs, and what the Lease tells of a rollout."""

import json
import time

from .scene import CORDON_ANNOTATION, LEASE, meanwhile, soon

JOB = {"gpus": 1, "restartPolicy": "Never"}
RUN = {"holder": "ops", "run_id": "one"}


def control(scene, state, **args):
    return scene.module("cluster_control", state=state, holder="oncall", run_id="two", **args)


def test_by_default_a_job_is_awaited_while_the_services_beside_it_run_on(scene):
    label = "nvidia.com/gpu.deploy.device-plugin"
    node = scene.node(labels={label: "true"})
    scene.pod("train", node, **JOB)
    scene.pod("web", node)

    def finish():
        soon("the wait", lambda: "RolloutWaiting" in scene.events(node))
        time.sleep(1)
        assert (scene.cordoned(node), scene.pods()) == (True, ["train", "web"])
        assert scene.read(node)["metadata"]["labels"][label] == "true"
        scene.start("train", "Succeeded", ready=False)

    with meanwhile(finish):
        result = scene.maintain(node, "drained")
    assert (result["awaited"], scene.pods()) == ([scene.key("train")], [])


def test_a_caller_that_waits_itself_gets_the_node_back_at_once(scene):
    node = scene.node()
    scene.pod("train", node, **JOB)
    assert scene.maintain(node, "drained", wait=False)["waiting"] is True
    assert scene.info("nodes")["nodes"][node]["cordon"]["waiting"] is True
    scene.report(node, allocatable={"nvidia.com/gpu": "0"})
    assert not scene.maintain(node, "released", timeout=0)["failed"]
    assert (scene.cordoned(node), scene.pods()) == (False, ["train"])


def test_a_node_whose_drain_would_be_refused_is_not_cordoned_to_wait(scene):
    node = scene.node()
    scene.pod("train", node, **JOB)
    scene.pod("notebook", node, bare=True)
    assert (scene.maintain(node, "cordoned", defer=True)["deferred"], scene.cordoned(node)) == (True, False)


def test_the_time_limit_ends_the_wait_for_a_job_and_for_a_pdb(scene):
    busy, guarded = scene.node(), scene.node()
    scene.pod("train", busy, **JOB)
    scene.pod("model", guarded, {"app": "model"})
    scene.budget("model", {"app": "model"}, expect=(1, 0))
    for node in (busy, guarded):
        result = scene.maintain(node, "drained", timeout=9999, time_limit=2, defer=True)
        assert (result["deferred"], scene.cordoned(node)) == (True, False)
    assert scene.pods() == ["model", "train"]


def test_the_scheduler_sees_gpus_in_use_and_the_jobs_that_nodes_share(scene):
    first, second, empty = scene.node(labels={"zone": "a"}), scene.node(), scene.node()
    for name, node in (("w0", first), ("w1", second)):
        scene.pod(name, node, {"jobset.sigs.k8s.io/jobset-name": "llm"}, **JOB)
    scene.pod("web", first, {"keep": "yes"}, gpus=1)
    scene.pod("over", empty, phase="Succeeded", **JOB)

    activity = scene.module("cluster_activity", labels=["zone"], selectors=["keep"], **RUN)["activity"]
    loads = activity["loads"]
    assert (activity["nodes"][first]["labels"], activity["held"]) == ({"zone": "a"}, False)
    assert [loads[node]["gpus"] for node in (first, second, empty)] == [2, 1, 0]
    job = (f"JobSet/{scene.key('llm')}", True, [])
    found = [
        (pod["workload"], pod["job"], pod["selectors"])
        for pod in loads[first]["long_pods"] + loads[second]["long_pods"]
    ]
    assert found == [job, (f"ConfigMap/{scene.key('web')}", False, ["keep"]), job]
    assert list(scene.module("cluster_activity", pods_on=[second], **RUN)["activity"]["loads"]) == [second]
    workloads = {item["name"]: item["gpus"] for item in scene.info("drain")["workloads"]}
    assert workloads[job[0]] == {first: 1, second: 1}


def test_a_pause_outlasts_every_run_until_it_is_ended(scene):
    assert [control(scene, "paused", check=check)["changed"] for check in (True, False, False)] == [False, True, False]
    for state in ("present", "held", "absent"):
        assert not scene.module("cluster_lease", state=state, **RUN)["failed"]
    assert scene.info("rollout")["rollout"]["paused"]["by"] == "oncall"
    assert control(scene, "resumed")["rollout"]["paused"] is None
    assert scene.kube.find(LEASE) is None


def test_only_the_holder_publishes_and_the_next_run_starts_afresh(scene):
    scene.module("cluster_lease", state="present", **RUN)
    scene.module("cluster_activity", progress="ours", **RUN)
    scene.module("cluster_activity", progress="theirs", holder="other", run_id="other")
    scene.module("cluster_lease", state="absent", **RUN)
    assert control(scene, "read")["progress"] == "ours"
    scene.module("cluster_lease", state="present", holder="next", run_id="next")
    assert (control(scene, "read")["progress"], control(scene, "read")["rollout"]["holder"]) == ("", "next")


def test_abort_uncordons_what_is_unchanged_and_ours(scene):
    waiting, cut_off, drained, failed, theirs = (scene.node(unschedulable=number == 4) for number in range(5))
    for node in (waiting, cut_off):
        scene.maintain(node, "cordoned")
    mark = json.loads(scene.read(cut_off)["metadata"]["annotations"][CORDON_ANNOTATION]) | {"waiting": False}
    scene.kube.patch(f"/api/v1/nodes/{cut_off}", {"metadata": {"annotations": {CORDON_ANNOTATION: json.dumps(mark)}}})
    scene.maintain(drained, "drained")
    scene.maintain(failed, "failed", cordon=True, reason="It broke.")

    result = control(scene, "aborted")
    assert (result["uncordoned"], sorted(result["cordons"])) == (sorted([waiting, cut_off]), sorted([drained, failed]))
    assert (scene.cordoned(theirs), scene.kube.find(LEASE)) == (True, None)
