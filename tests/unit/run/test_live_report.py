"""The reports of a run that is under way, or has been killed."""

import json
import os
import time

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.finish import finish
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.live_report import (
    mark_interrupted,
    refresh_reports,
    write_progress,
)

from .world import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, "a b c d", rollout_max_unavailable=3, rollout_max_failures=1)


def report(directory):
    return json.loads((directory / "report.json").read_text())


def test_a_live_run_is_not_said_to_have_stopped_or_ended(world, tmp_path):
    assert report(tmp_path)["verdict"]["headline"].startswith("The run is under way")
    assert "exit code" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("age", "is_written"), [(60, False), (100, True)])
def test_the_reports_are_written_again_long_before_they_are_stale(world, tmp_path, age, is_written):
    (tmp_path / "report.json").unlink()
    os.utime(world.run.store.directory / "reports-lock", (time.time() - age,) * 2)
    refresh_reports(world.run.store)
    assert (tmp_path / "report.json").exists() == is_written


def test_an_interrupted_run_keeps_why_it_was_stopping(world, tmp_path):
    world.turn()
    world.end("a")
    world.run.stop("A gate has closed.")
    mark_interrupted(world.run)
    expected = "The run was interrupted. Possibly cordoned or half changed: b, c. A gate has closed."
    assert (report(tmp_path)["error"], world.run.store.directory.exists()) == (expected, False)
    write_progress(world.run, None)
    assert "stale_after" not in report(tmp_path)


def test_the_report_of_a_later_run_is_left_alone(world, tmp_path):
    later = report(tmp_path) | {"created": "2099-01-01T00:00:00+00:00"}
    (tmp_path / "report.json").write_text(json.dumps(later))
    mark_interrupted(world.run)
    assert report(tmp_path) == later


def test_nothing_replaces_the_last_reports(world, tmp_path):
    finish(world.run, world.action)
    last = report(tmp_path)
    write_progress(world.run)
    mark_interrupted(world.run)
    assert (report(tmp_path), last["error"]) == (last, None)
