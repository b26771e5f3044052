"""Windows, gates and approved hooks, as the dispatcher heeds them."""

import time
from datetime import datetime

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run import hooks
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.gates import Closed
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.node import end_drain
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.roll import dispatcher
from tests.fleets import journal

from .world import World, ours

HOUR, DAY = 3600, 86400
FIRING = Closed("firing", "The gate g is closed: GpuTooHot.", frozenset({"GpuTooHot", "rack-7"}))
SILENT = Closed("unknown", "The gate g cannot be queried: timed out.")


@pytest.fixture
def roll(tmp_path, monkeypatch):
    def make(hosts, minutes=None, **options):
        """It begins at noon on a Friday."""
        given = {host: {"rollout_node_duration": f"{minutes}m"} for host in hosts.split()} if minutes else None
        world = World(tmp_path, hosts, node_variables=given, **options)
        world.run.start_time, world.closed = datetime.fromisoformat("2027-01-01T12:00Z").timestamp(), []
        monkeypatch.setattr(dispatcher, "closed_gates", lambda gates: world.closed)
        return world

    return make


def test_a_node_starts_only_if_it_fits_and_nothing_stays_cordoned_between_windows(roll):
    world = roll("a b c", minutes=30, rollout_windows="13:00-15:00 UTC")
    world.run_job("c")
    assert (world.turn(), world.cordoned, "on Fri 2027-01-01 13:00 UTC" in world.said) == ([], [], True)
    assert world.turn(after=HOUR) == ["a", "b"]
    world.end("a", "b")
    assert (world.turn(), world.cordoned) == ([], ["c"])
    world.turn(after=HOUR - 1)
    world.jobs.clear()
    assert (world.turn(after=HOUR / 2 + 2), world.cordoned, world.error) == ([], [], None)
    assert (world.turn(after=DAY - 2 * HOUR), world.turn(after=HOUR / 2), world.error) == ([], ["c"], None)


@pytest.mark.parametrize(("took", "starts"), [(5, ["b"]), (50, [])])
def test_what_nodes_have_taken_replaces_the_plans_guess(roll, took, starts):
    world = roll("a b", rollout_windows="12:00-13:30 UTC", rollout_max_unavailable=1)
    world.turn()
    world.now = 60 * took
    world.end("a")
    assert world.turn(after=(80 if took == 5 else 60) * 60 - world.now) == starts


def test_the_run_ends_at_once_if_the_next_window_is_past_its_deadline(roll):
    world = roll("a", rollout_windows="Sat 22:00-06:00 Europe/Paris", rollout_deadline="8h")
    assert (world.turn(), world.dispatcher.is_finished) == ([], True)
    assert "opens on Sat 2027-01-02 22:00 Europe/Paris, after rollout_deadline" in world.error


def test_a_node_whose_drain_outlasts_the_window_gets_its_turn_in_the_next(roll):
    world = roll("a", minutes=30, rollout_windows="12:00-13:00 UTC")
    for _ in range(7):
        assert world.turn() == ["a"]
        world.now += HOUR
        assert end_drain(world.run, world.action, waiting=False, deferred=False, note="") == {"next": "uncordon"}
        world.uncordon("a")
        with world.run.edit() as state:
            state["slots"]["active"].remove("a")
        assert (world.turn(), world.statuses) == ([], {"a": "not_started"})
        world.now += DAY - HOUR


@pytest.mark.parametrize("closed", [FIRING, SILENT])
def test_a_closed_gate_holds_the_run_and_in_time_gives_waiting_nodes_back(roll, closed):
    world = roll("a b c")
    world.run_job("b", "c")
    world.turn()
    world.closed = [closed]
    world.end("a")
    assert (world.turn(after=60), world.cordoned, closed.message in world.said) == ([], ["b"], True)
    world.jobs.clear()
    assert (world.turn(after=5 * HOUR), world.cordoned, world.error) == ([], [], None)
    world.closed = []
    assert world.turn() == ["b", "c"]


@pytest.mark.parametrize(("closed", "windows"), [([FIRING], []), ([], "Sat 22:00-06:00 UTC")])
def test_a_node_that_was_cut_off_in_its_change_is_finished_whatever_holds_the_others(roll, closed, windows):
    world = roll("a b", k8s_nodes=[ours("a")], journals={"a": journal("changing")}, rollout_windows=windows)
    world.closed = closed
    assert world.turn() == ["a"]
    world.end("a")
    assert (world.turn(), world.cordoned, world.error) == ([], [], None)


@pytest.fixture
def soaking(roll):
    world = roll("a b", rollout_soak=600, rollout_canary=True)
    world.turn()
    world.closed = [FIRING]
    world.end("a")
    assert (world.turn(), world.turn(after=HOUR), world.error, "Watching" in world.said) == ([], [], None, False)
    world.closed = []
    assert (world.turn(), "Watching a" in world.said) == ([], True)
    return world


@pytest.mark.parametrize(("labels", "cordoned"), [({"rack-7"}, []), ({"a"}, ["a"])])
def test_a_gate_that_closes_during_the_soak_stops_the_run(soaking, labels, cordoned):
    soaking.closed = [Closed("firing", FIRING.message, frozenset(labels))]
    assert (soaking.turn(after=300), soaking.cordoned) == ([], cordoned)
    assert "The soak of a has failed. The gate g is closed" in soaking.error


def test_a_soak_begins_again_after_a_gate_could_not_be_asked(soaking):
    soaking.closed = [SILENT]
    soaking.turn(after=599)
    soaking.closed = []
    assert [soaking.turn(after=seconds) for seconds in (1, 599, 1)] == [[], [], ["b"]]


def test_no_node_starts_once_an_approved_hook_has_been_edited(roll, tmp_path, monkeypatch):
    world, file = roll("a b", rollout_max_unavailable=1), tmp_path / "patch.sh"
    file.write_text("true")
    object.__setattr__(world.run.settings, "plan", "plan.json")
    monkeypatch.setattr(hooks, "files_of_tasks", lambda action, path: ([file], []))
    hooks.check_hook(world.run, world.action, "rollout_after_drain", str(file))
    assert world.turn() == ["a"]
    world.end("a")
    file.write_text("false")
    assert (world.turn(), "patch.sh has changed during the run" in world.error) == ([], True)


def test_no_node_starts_once_older_files_have_taken_an_approved_hooks_place(roll, tmp_path, monkeypatch):
    world, file = roll("a"), tmp_path / "hooks/patch.sh"
    for directory, text in (("hooks", "true"), ("next", "false")):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / file.name).write_text(text)
    object.__setattr__(world.run.settings, "plan", "plan.json")
    monkeypatch.setattr(hooks, "files_of_tasks", lambda action, path: ([file], []))
    monkeypatch.setattr(hooks, "_CLOCK_LAG", 0.05, raising=False)
    time.sleep(0.1)
    hooks.check_hook(world.run, world.action, "rollout_after_drain", str(file))
    file.parent.rename(tmp_path / "earlier")
    (tmp_path / "next").rename(file.parent)
    assert (world.turn(), "patch.sh has changed during the run" in world.error) == ([], True)


def test_a_file_that_a_role_uses_by_its_name_cannot_be_renamed_under_an_approval(roll, tmp_path, monkeypatch):
    world, digests = roll("a"), set()
    for name in ("main.yml.off", "main.yml"):
        files = [tmp_path / f"for-{name}", tmp_path / name]
        for file in files:
            file.write_text("[]")
        monkeypatch.setattr(hooks, "files_of_tasks", lambda action, path, files=files: (files, []))
        digests.add(hooks.check_hook(world.run, world.action, "rollout_after_drain", str(files[0]))["digest"])
    assert len(digests) == 2
