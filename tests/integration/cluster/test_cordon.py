"""Whose cordon it is, the Operator's operands, and the return to service."""

import json
import time

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.after_drain import return_to_service
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.drain import Drain, DrainOptions
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.managed_node import ManagedNode
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .scene import CORDON_ANNOTATION, GPU, NOT_READY, READY, meanwhile, soon

PLUGIN, DRA, EXPORTER, DRIVER = (
    f"nvidia.com/gpu.deploy.{name}" for name in ("device-plugin", "dra-driver", "dcgm-exporter", "driver")
)
PAUSED = "paused-for-driver-upgrade"
OPERANDS = {PLUGIN: "true", DRA: "true", EXPORTER: "false", DRIVER: "true"}


def operand_labels(scene, node):
    return {key: value for key, value in scene.read(node)["metadata"]["labels"].items() if key in OPERANDS}


def test_someone_elses_cordon_is_skipped_and_never_lifted(scene):
    node = scene.node()
    scene.pod("web", node)
    scene.lab.kubectl("cordon", node)
    before = scene.read(node)

    assert "cordoned by someone else (field manager kubectl)" in scene.maintain(node, "drained")["msg"]
    assert scene.maintain(node, "drained", defer=True)["deferred"] is True
    for state in ("failed", "resumed", "released"):
        assert scene.maintain(node, state)["changed"] is False
    assert (scene.read(node), scene.pods()) == (before, ["web"])
    facts = scene.info("nodes")["nodes"][node]
    assert (facts["unschedulable"], facts["cordon"]) == (True, None)


def test_a_cordon_set_between_our_read_and_our_patch_is_not_claimed(scene):
    name = scene.node()
    node = ManagedNode(scene.kube, name)
    scene.lab.kubectl("cordon", name)

    result = Drain(node, DrainOptions(defer=True)).run()
    assert (result["deferred"], result["changed"]) == (True, False)
    assert CORDON_ANNOTATION not in scene.read(name)["metadata"].get("annotations", {})


def test_an_annotation_that_outlived_our_cordon_does_not_make_the_next_one_ours(scene):
    node = scene.node(labels=OPERANDS)
    scene.maintain(node, "drained")
    scene.lab.kubectl("uncordon", node)
    scene.lab.kubectl("cordon", node)

    facts = scene.info("nodes")["nodes"][node]
    assert (facts["cordon"], facts["stale_mark"]) == (None, True)
    assert scene.maintain(node, "drained", defer=True)["deferred"] is True
    assert "stays cordoned" in scene.maintain(node, "released")["msg"]
    assert scene.cordoned(node)
    assert operand_labels(scene, node) == OPERANDS
    assert scene.info("nodes")["nodes"][node]["stale_mark"] is False


def test_a_drain_stops_when_its_cordon_is_lifted(scene):
    node = scene.node()
    scene.pod("job", node, {"workload": "training"})

    def lift():
        soon("the cordon", lambda: scene.cordoned(node))
        scene.lab.kubectl("uncordon", node)

    with meanwhile(lift):
        result = scene.maintain(node, "drained", defer=True, wait_for={"selector": "workload", "timeout": 60})
    assert "Someone else uncordoned" in result["msg"]
    assert (scene.cordoned(node), scene.pods()) == (False, ["job"])


@pytest.mark.parametrize("text", ["{", '{"schema": 2}', '{"schema": 1, "since": 5}'])
def test_an_annotation_that_cannot_be_read_is_never_acted_on(scene, text):
    node = scene.node(unschedulable=True)
    scene.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"annotations": {CORDON_ANNOTATION: text}}})

    assert "damaged, or from a newer release" in scene.maintain(node, "released")["msg"]
    assert scene.cordoned(node)
    cluster = scene.info("nodes")
    assert cluster["nodes"][node]["cordon"] is None
    assert any(node in problem["message"] for problem in cluster["problems"])


def test_operands_that_a_driver_pod_has_resumed_hold_up_no_drain_that_leaves_them(scene):
    node = scene.node(labels=OPERANDS)
    assert not scene.maintain(node, "drained")["failed"]
    scene.lab.kubectl("label", "node", node, "--overwrite", f"{PLUGIN}=true")
    plugin = scene.workload("DaemonSet", "plugin", nodeSelector={PLUGIN: "true"})
    assert not scene.maintain(node, "drained", pause_operands=False, timeout=2)["failed"]
    assert scene.pods() == [plugin]
    assert not scene.maintain(node, "drained", recheck=True)["failed"]
    assert scene.pods() == []


def test_the_dra_driver_is_paused_only_after_the_last_pod_has_gone(scene):
    node = scene.node(labels=OPERANDS)
    scene.workload("DaemonSet", "plugin", nodeSelector={PLUGIN: "true"})
    driver = scene.workload("DaemonSet", "dra", nodeSelector={DRA: "true"})
    scene.pod("model", node, terminationGracePeriodSeconds=30)

    def terminate():
        soon("the eviction", lambda: "deletionTimestamp" in scene.kube.get(scene.path("pods", "model"))["metadata"])
        time.sleep(1)
        assert scene.pods() == [driver, "model"]
        scene.kube.delete(scene.path("pods", "model"), {"gracePeriodSeconds": 0})

    with meanwhile(terminate):
        assert not scene.maintain(node, "drained")["failed"]
    assert scene.pods() == []
    assert operand_labels(scene, node) == {**OPERANDS, PLUGIN: PAUSED, DRA: PAUSED}

    assert scene.maintain(node, "resumed")["cordoned"] is True
    assert operand_labels(scene, node) == OPERANDS
    # The node still reports its GPUs, but nothing is there yet to hand them out.
    assert "its device-plugin pod is not Ready" in scene.maintain(node, "released", timeout=0)["msg"]
    scene.start_pod_of("plugin")
    scene.start_pod_of("dra")
    assert scene.maintain(node, "released")["cordoned"] is False


def test_a_task_left_over_from_a_killed_run_does_not_uncordon_a_resumed_node(scene):
    name = scene.node(labels=OPERANDS)
    scene.maintain(name, "drained", holder="killed run")
    left_over = ManagedNode(scene.kube, name)
    assert scene.maintain(name, "drained", holder="new run")["changed"] is False

    with pytest.raises(RolloutError, match="new run"):
        return_to_service(left_over, None, None, 0)
    assert scene.cordoned(name)
    assert operand_labels(scene, name)[PLUGIN] == PAUSED


class Crash(BaseException):
    pass


@pytest.mark.parametrize("writes", range(1, 8))
def test_a_crash_after_any_write_is_finished_by_running_again(scene, monkeypatch, writes):
    name = scene.node(labels=OPERANDS)
    scene.pod("web", name)
    patch, done = type(scene.kube).patch, []

    def crashing(*args, **options):
        done.append(patch(*args, **options))
        if len(done) == writes:
            raise Crash
        return done[-1]

    def maintain():
        return [scene.maintain(name, state)["failed"] for state in ("drained", "released")]

    with monkeypatch.context() as patched, pytest.raises(Crash):  # noqa: PT012
        patched.setattr(type(scene.kube), "patch", crashing)
        maintain()
    assert maintain() == [False, False]
    assert (scene.cordoned(name), operand_labels(scene, name), scene.pods()) == (False, OPERANDS, [])


def test_the_earlier_gpu_count_survives_paused_operands_and_a_lifted_cordon(scene):
    node = scene.node(labels=OPERANDS)
    scene.maintain(node, "drained")
    scene.report(node, allocatable={GPU: "0"})
    scene.lab.kubectl("uncordon", node)

    scene.maintain(node, "drained")
    assert json.loads(scene.read(node)["metadata"]["annotations"][CORDON_ANNOTATION])["allocatable"] == {GPU: 2}


def test_a_blocked_drain_restores_the_operands(scene):
    node = scene.node(labels=OPERANDS)
    scene.pod("stuck", node, terminationGracePeriodSeconds=30)
    assert scene.maintain(node, "drained", timeout=1, defer=True)["deferred"] is True
    assert operand_labels(scene, node) == OPERANDS


def test_labels_that_others_paused_or_changed_are_left_to_them(scene):
    node = scene.node(labels={**OPERANDS, EXPORTER: PAUSED})
    scene.maintain(node, "drained")
    scene.lab.kubectl("label", "node", node, f"{DRA}=false", "--overwrite")
    scene.maintain(node, "released")
    assert operand_labels(scene, node) == {**OPERANDS, EXPORTER: PAUSED, DRA: "false"}


def test_a_node_is_uncordoned_only_with_its_new_boot_readiness_and_all_gpus(scene):
    node = scene.node()
    scene.maintain(node, "drained")
    steps = [
        ({}, "has not reported the boot ID boot-2"),
        ({"nodeInfo": {"bootID": "boot-2"}, "conditions": NOT_READY}, "it is not Ready"),
        ({"conditions": READY, "allocatable": {GPU: "1"}}, f"it offers 1 {GPU} instead of 2"),
    ]
    for status, words in steps:
        scene.report(node, **status)
        assert words in scene.maintain(node, "released", boot_id="boot-2", timeout=0)["msg"]
        assert scene.cordoned(node)

    def register():
        time.sleep(2.5)
        scene.report(node, allocatable={GPU: "2"})

    with meanwhile(register):
        result = scene.maintain(node, "released", boot_id="boot-2")
    assert result["cordoned"] is False
    assert result["cordoned_seconds"] >= 1


def test_after_a_change_of_sharing_the_given_counts_must_be_exact(scene):
    node = scene.node()
    scene.maintain(node, "drained")
    wanted = {GPU: 0, "nvidia.com/mig-1g.10gb": "14"}

    scene.report(node, allocatable={"nvidia.com/mig-1g.10gb": "14"})
    assert scene.maintain(node, "released", allocatable=wanted, timeout=0)["failed"]
    scene.report(node, allocatable={GPU: "0"})
    assert scene.maintain(node, "released", allocatable=wanted)["cordoned"] is False


def test_a_dra_node_is_uncordoned_once_its_newest_pool_is_complete(scene):
    node = scene.node(gpus=0)
    scene.resource_slice(node, 2)
    scene.maintain(node, "drained")

    scene.resource_slice(node, 1, generation=2, slices=2)
    assert "it offers 0 gpu.nvidia.com instead of 2" in scene.maintain(node, "released", timeout=0)["msg"]
    scene.resource_slice(node, 1, generation=2, slices=2)
    assert scene.maintain(node, "released")["cordoned"] is False


def test_a_failure_is_kept_on_the_node_for_later_runs(scene):
    node, untouched = scene.node(), scene.node()
    scene.maintain(node, "drained", holder="ops")

    assert [scene.maintain(node, "failed", reason="No driver.")["changed"] for _ in range(2)] == [True, False]
    cordon = scene.info("nodes")["nodes"][node]["cordon"]
    assert (cordon["holder"], cordon["failure"]) == ("ops", "No driver.")
    assert scene.events(node)[-1] == "RolloutFailed"
    assert scene.maintain(untouched, "failed", reason="A hook failed.")["cordoned"] is False


def test_check_mode_shows_the_uncordon_and_writes_nothing(scene):
    node = scene.node(labels=OPERANDS)
    scene.maintain(node, "drained")
    before = scene.read(node)

    diff = scene.maintain(node, "released", check=True)["diff"]
    assert (diff["before"]["paused_operands"], diff["after"]["paused_operands"]) == ([PLUGIN, DRA], [])
    assert (diff["before"]["cordoned"], diff["after"]["cordoned"]) == (True, False)
    assert scene.read(node) == before
