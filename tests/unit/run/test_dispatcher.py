import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.live_report import write_progress
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.node import end_drain, note_failure
from tests.fleets import cordon, k8s_node

from .world import REQUEST, World, ours


@pytest.fixture
def roll(tmp_path):
    return lambda hosts, **options: World(tmp_path, hosts, **options)


def test_a_free_slot_is_refilled_while_another_node_goes_on(roll):
    world = roll("a b c d")
    assert (world.turn(), world.turn()) == (["a", "b"], [])
    world.now = 600
    world.end("b")
    assert world.turn() == ["c"]
    assert "b done in 10m00s. [1 of 4 done, 1 in progress; about 15m00s left]" in world.said


def test_each_success_adds_a_slot_to_its_own_class(roll):
    world = roll("a b c d t1 t2", rollout_canary=True, rollout_max_unavailable=9)
    assert world.turn() == ["a", "t1"]
    world.end("a")
    assert world.turn() == ["b", "c"]


def test_few_forks_limit_the_window_and_draw_a_warning(roll):
    world = roll("a b c d", forks=2, rollout_max_unavailable=4)
    assert (world.turn(), "--forks 4" in world.action.warning) == (["a", "b"], True)


def test_a_job_is_awaited_and_the_gpus_that_it_leaves_unused_count_as_idle(roll):
    world = roll("a b")
    world.run_job("a")
    assert (world.turn(), world.cordoned) == (["b"], ["a", "b"])
    world.end("b")
    assert world.turn(after=1800) == []
    assert [(node["host"], node["pods"]) for node in world.progress["nodes"]] == [("a", ["ml/on-a"])]
    world.jobs.clear()
    assert world.turn() == ["a"]
    node = world.report["a"]
    assert ([phase["name"] for phase in node["phases"]], node["awaited"]) == (["waiting", "drain"], ["ml/on-a"])
    assert node["idle_gpu_hours"] == 0.5


def test_consent_ends_the_wait_for_a_job_but_not_for_selected_pods(roll):
    given = {"rollout_evict_jobs": True, "rollout_wait_for": {"selector": "x=y", "timeout": "2h"}}
    world = roll("a b", node_variables=dict.fromkeys("ab", given))
    world.run_job("a")
    world.run_job("b", selectors=["x=y"])
    assert world.turn() == ["a"]
    world.end("a")
    world.turn()
    world.turn(after=7000)
    assert (world.error, world.cordoned) == (None, ["b"])
    world.turn(after=300)
    assert (world.statuses["b"], world.cordoned, "rollout_wait_for" in world.report["b"]["note"]) == (
        "deferred",
        [],
        True,
    )


def test_a_hook_runs_before_the_wait_for_selected_pods_since_it_may_end_them(roll):
    world = roll("a", node_variables={"a": {"rollout_before_drain": "stop.yml", "rollout_wait_for": {"selector": "x"}}})
    world.run_job("a", selectors=["x"])
    assert world.turn() == ["a"]


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("limit", ["rollout_job_timeout", "rollout_deadline"])
def test_time_runs_out_on_the_jobs(roll, keep, limit):
    world = roll("a b c", rollout_keep_cordons=keep, **{limit: "30m"})
    world.run_job("a", "b", "c")
    world.turn()
    world.turn(after=1799)
    assert (world.error, world.cordoned) == (None, ["a", "b"])
    world.turn(after=1)
    assert (limit in world.error, world.dispatcher.is_finished, world.cordoned) == (True, True, ["a", "b"] * keep)
    assert set(world.statuses.values()) == {"deferred"}
    assert "ml/on-c" in world.report["c"]["note"]


def test_the_job_timeout_counts_from_the_last_node_that_moved(roll):
    world = roll("a b")
    world.run_job("a")
    world.turn()
    world.turn(after=5000)
    world.end("b")
    world.turn()
    world.turn(after=3599)
    assert world.error is None


def test_a_cordon_kept_by_an_earlier_run_is_taken_over_within_the_limit(roll):
    kept = [k8s_node(host, unschedulable=True, cordon=cordon() | {"waiting": True}) for host in "ab"]
    world = roll("a b c", k8s_nodes=kept, rollout_max_unavailable=1)
    world.run_job("a", "b", "c")
    assert (world.turn(), len(world.cordoned)) == ([], 1)


def test_a_node_that_got_a_job_just_before_its_drain_waits_and_starts_again(roll):
    world = roll("a b", rollout_max_unavailable=1)
    assert world.turn() == ["a"]
    world.run_job("a")
    world.end("a", status="not_started")
    assert (world.turn(), world.cordoned) == (["b"], ["b"])
    world.end("b")
    world.jobs.clear()
    assert world.turn() == ["a"]


def test_a_node_that_keeps_stepping_aside_is_deferred(roll):
    world = roll("a")
    while world.turn():
        world.end("a", status="not_started")
    assert (world.statuses, world.cordoned) == ({"a": "deferred"}, [])


def test_a_pause_lifts_the_waiting_cordons_and_holds_every_timeout(roll):
    world = roll("a b c")
    world.run_job("b", "c")
    world.turn()
    world.control["paused"] = REQUEST
    world.end("a")
    world.turn()
    assert (world.turn(after=86400), world.cordoned, world.error) == ([], [], None)
    assert world.said.count("Paused by ops") == 1
    world.control["paused"] = None
    del world.jobs["c"]
    assert (world.turn(), world.cordoned) == (["c"], ["b", "c"])


def test_an_abort_lets_the_nodes_in_progress_finish(roll):
    world = roll("a b c", rollout_keep_cordons=True)
    world.run_job("b", "c")
    world.turn()
    world.control["aborted"] = REQUEST
    world.turn()
    assert (world.cordoned, "aborted by ops" in world.error, world.dispatcher.is_finished) == (["a"], True, False)
    world.end("a")
    world.jobs.clear()
    assert (world.turn(), world.dispatcher.is_finished) == ([], True)


def test_a_failure_stops_new_starts_while_its_node_is_still_being_rolled_back(roll):
    world = roll("a b c")
    world.turn()
    with world.run.edit() as state:
        state["failed"].append("a")
    world.end("b")
    assert (world.turn(), "rollout_max_failures" in world.error) == ([], True)


def test_a_node_that_failed_earlier_goes_alone_until_it_is_done(roll):
    world = roll("a b c", k8s_nodes=[ours("b", "It broke.")], rollout_max_unavailable=3)
    assert (world.turn(), world.turn(), world.error) == (["b"], [], None)
    world.end("b")
    assert world.turn() == ["a", "c"]


def test_a_deferred_node_that_has_to_stay_cordoned_keeps_its_slot(roll):
    given = {"a": {"rollout_wait_for": {"selector": "x", "timeout": 60}}}
    world = roll("a b", k8s_nodes=[ours("a")], node_variables=given, rollout_max_unavailable=1)
    world.run_job("a", selectors=["x"])
    assert (world.turn(), world.turn(after=60), world.cordoned) == ([], [], ["a"])


def test_a_failure_after_a_node_is_back_in_service_does_not_roll_it_back(roll):
    world = roll("a")
    world.turn()
    world.end("a")
    world.action.task_vars["ansible_failed_result"] = {"msg": "The worker died."}
    assert (note_failure(world.run, world.action)["recovery"], world.statuses) == ("none", {"a": "done"})


def test_a_failure_that_repeats_during_the_recovery_is_noted_once(roll):
    world = roll("a")
    world.turn()

    def note(message):
        world.action.task_vars |= {"ansible_failed_task": {"name": "Hook"}, "ansible_failed_result": {"msg": message}}
        return note_failure(world.run, world.action)["note"]

    assert note("Exit code 12") == "Hook: Exit code 12"
    assert note("Exit code 12") == "Hook: Exit code 12 It failed in the same way during the recovery."
    assert note("Exit code 1").endswith("during the recovery. Then: Hook: Exit code 1")


@pytest.mark.parametrize(
    ("k8s_nodes", "then"), [([], "uncordon"), ([ours("a")], "uncordon"), ([ours("a", "Bad.")], "change")]
)
def test_after_the_deadline_only_a_repair_goes_on(roll, k8s_nodes, then):
    world = roll("a", k8s_nodes=k8s_nodes, rollout_deadline=100)
    world.turn()
    world.now = 100
    assert end_drain(world.run, world.action, waiting=False, deferred=False, note="") == {"next": then}


def test_the_last_report_stays_when_ansible_has_removed_the_store(roll, tmp_path):
    world = roll("a")
    world.run.store.clear()
    write_progress(world.run, world.dispatcher.ledger.progress())
    assert '"a": {' in (tmp_path / "report.json").read_text()


def test_a_start_is_published_before_the_next_reading(roll):
    world = roll("a b c")
    started = world.turn()
    assert ([node["host"] for node in world.progress["nodes"]], world.progress["queued"]) == (started, 1)


def test_nothing_is_touched_without_the_lease(roll):
    world = roll("a b")
    world.run_job("a", "b")
    world.turn()
    world.held = False
    world.jobs.clear()
    assert (world.turn(), "lost the cluster's Lease" in world.error, world.cordoned) == ([], True, ["a", "b"])


def test_a_silent_cluster_is_waited_for_and_then_given_up(roll):
    world = roll("a b")
    world.problem = RolloutError("The API server does not answer.")
    assert (world.turn(after=599), world.error) == ([], None)
    assert (world.turn(after=1), world.error) == ([], "The API server does not answer.")


def test_each_node_is_evaluated_as_the_cluster_shows_it_now(roll):
    world = roll("theirs down label gone rebooted free next", rollout_max_unavailable=3, rollout_pool="p")
    world.nodes["theirs"]["unschedulable"], world.nodes["down"]["ready"] = True, False
    world.nodes["label"]["labels"]["rollout.gpufleet.io/skip"], world.nodes["rebooted"]["boot_id"] = "", "new"
    del world.nodes["gone"]
    for host in ("free", "next"):
        assert world.turn() == [host]
        world.end(host)
    world.turn()
    deferred = dict.fromkeys(("theirs", "down", "gone", "rebooted"), "deferred")
    assert (world.statuses, world.error) == ({**deferred, "label": "skipped", "free": "done", "next": "done"}, None)


def test_room_that_others_have_taken_is_waited_for(roll):
    world = roll("a", k8s_nodes=[k8s_node("other")], rollout_max_unavailable=1)
    world.nodes["other"]["unschedulable"] = True
    assert (world.turn(after=599), world.error) == ([], None)
    world.turn(after=1)
    assert "other out of service" in world.error


def test_a_pool_without_room_is_deferred_and_the_next_priority_goes_on(roll):
    given = {"a": {"rollout_pool_max_unavailable": 1}, "b": {}, "t1": {"rollout_priority": 1}}
    world = roll("a b t1", node_variables=given)
    world.nodes["b"]["ready"] = False
    assert (world.turn(), world.turn(after=600)) == ([], ["t1"])
    assert "1 in the pool" in world.report["a"]["note"]


def test_a_node_whose_waiting_cordon_someone_lifts_is_left_alone(roll):
    world = roll("a")
    world.run_job("a")
    world.turn()
    world.nodes["a"] |= {"unschedulable": False, "cordon": None, "stale_mark": True}
    world.turn()
    assert (world.statuses, world.cordoned, world.nodes["a"]["stale_mark"]) == ({"a": "deferred"}, [], False)


def test_without_a_cluster_a_failed_host_keeps_its_slot(roll):
    world = roll("a b c", rollout_cluster=False, rollout_max_failures=2)
    assert world.turn() == ["a", "b"]
    world.end("a", status="failed")
    assert world.turn() == []
    world.end("b")
    assert world.turn() == ["c"]


CANARIES = {"rollout_canary": True, "rollout_max_unavailable": 9}


def test_one_question_covers_the_canaries_and_a_late_one_gets_its_own(roll):
    world = roll("a b c t1 t2", rollout_confirm=True, **CANARIES)
    world.run_job("t1", "t2")
    assert world.turn() == ["a"]
    world.end("a")
    assert (world.turn(), "done: a." in world.answer(" Yes\n"), world.turn()) == ([], True, ["b", "c"])
    world.jobs.clear()
    assert world.turn() == ["t1"]
    world.end("t1")
    assert (world.turn(), "done: t1." in world.answer("no"), world.turn()) == ([], True, [])
    assert "not confirmed" in world.error


def test_a_canary_keeps_its_slot_through_its_soak(roll):
    world = roll("a b t1 t2 t3", rollout_soak=600, rollout_canary=True)
    world.turn()
    world.end("t1")
    world.turn()
    world.end("a")
    assert (world.turn(after=300), world.turn(after=300)) == ([], ["t2"])


def test_a_hold_uncordons_a_waiting_node_only_once_it_is_idle(roll):
    world = roll("a b", rollout_soak=600)
    world.run_job("b")
    world.turn()
    world.end("a")
    assert (world.turn(), world.cordoned) == ([], ["b"])
    world.jobs.clear()
    assert (world.turn(), world.cordoned) == ([], [])


def test_a_soak_holds_its_own_class_only(roll):
    world = roll("a b t1 t2", rollout_soak=600, **CANARIES)
    world.turn()
    world.end("a")
    world.turn()
    world.end("t1")
    assert (world.turn(after=300), world.turn(after=300), world.turn(after=300)) == ([], ["b"], ["t2"])


@pytest.mark.parametrize(
    ("released", "later", "problem", "kept"),
    [
        (
            {"allocatable": {"nvidia.com/gpu": 8}},
            {"allocatable": {"nvidia.com/gpu": 7}},
            "lost GPUs",
            {"nvidia.com/gpu": 8},
        ),
        ({"allocatable": {"nvidia.com/gpu": 1}}, {}, "lost GPUs", {"nvidia.com/gpu": 2}),
        ({"devices": 8}, {"devices": 7}, "lost GPUs", {"nvidia.com/gpu": 2, "gpu.nvidia.com": 8}),
        ({}, {"boot_id": "later"}, "rebooted", {"nvidia.com/gpu": 2}),
        ({}, {"ready": False}, "was not Ready", {"nvidia.com/gpu": 2}),
    ],
)
def test_a_canary_that_fails_its_soak_is_cordoned_and_stops_the_run(roll, released, later, problem, kept):
    world = roll("a b", rollout_soak=600, rollout_max_failures=5, **CANARIES)
    world.turn()
    world.end("a")
    world.nodes["a"] |= released
    world.turn()
    world.nodes["a"] |= later
    assert (world.turn(after=600), world.failures, problem in world.error) == ([], {"a": kept}, True)
    assert world.statuses == {"a": "failed", "b": "not_started"}
