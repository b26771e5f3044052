"""The lines of `status`, and rollout.prom."""

import json
from datetime import UTC, datetime

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import summary_lines
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.idle import idle_gpu_seconds
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.metrics import rollout_prom
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.page import report_html
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.status import read_progress, status_lines
from tests.fleets import cordon

from . import samples

NOW = datetime(2026, 12, 18, 23, 0, tzinfo=UTC)
NOBODY = {"holder": "", "since": None, "paused": None, "aborted": None}
WAITS = {
    "host": "b",
    "node": "b",
    "phase": "waiting",
    "since": "2026-12-18T22:18:00Z",
    "pods": ["ml/llm-3"],
    "job_age": 18720,
}
PROGRESS = {
    "schema": 1,
    "playbook": "upgrade",
    "updated": "2026-12-18T22:59:55Z",
    "estimate": 8400,
    "hold": "",
    "total": 20,
    "done": 4,
    "failed": 1,
    "set_aside": 0,
    "active": 1,
    "waiting": 1,
    "queued": 13,
    "busy": 9,
    "left": ["d", "e"],
    "nodes": [
        WAITS,
        WAITS | {"host": "a", "node": "a", "phase": "reboot", "since": "2026-12-18T22:56:50Z", "pods": []},
    ],
}


def test_the_status_of_a_live_run():
    control = NOBODY | {"holder": "ops", "since": "2026-12-18T21:00:00Z"}
    cordons = {"a": cordon(), "c": cordon("It lost a GPU.")}
    assert list(status_lines(control, read_progress(json.dumps(PROGRESS)), cordons, NOW)) == [
        "gpufleet.rollout.upgrade is live: ops has run it for 2h00m.",
        "4 of 20 done, 1 in progress, 1 waiting for jobs, 1 failed; about 2h20m left, plus the jobs on 9 nodes.",
        "  a: reboot, for 3m10s",
        "  b: has waited 42m00s for ml/llm-3, running for 5h12m",
        "Not started: d, e and 11 more.",
        "1 node cordoned by a rollout:",
        "  c, for 1h00m: failed. It lost a GPU.",
    ]


def test_a_run_that_has_stopped_renewing_its_lease_is_in_doubt():
    control = NOBODY | {"holder": "ops", "since": "2026-12-18T21:00:00Z", "silent_seconds": 50}
    doubt = "It may have been killed: it has not renewed its Lease for 50s, which expires in 1m10s."
    assert list(status_lines(control, None, {}, NOW))[1] == doubt


def test_after_a_crash_nothing_is_said_to_be_under_way():
    text = "\n".join(status_lines(NOBODY, PROGRESS, {"a": cordon()}, NOW))
    assert (
        "No rollout is running" in text,
        "a was interrupted; its last known phase is reboot" in text,
        "about" in text,
    ) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("text", ["", "null", "[" * 100_000, json.dumps(PROGRESS | {"schema": 2}), '{"schema": 1}'])
def test_progress_that_cannot_be_read_is_left_out(text):
    assert read_progress(text) is None


@pytest.mark.parametrize(
    ("lengths", "idle"),
    [
        ({"hooks": 50, "drain": 10, "packages": 100}, 110),
        ({"waiting": 900, "hooks": 50, "drain": 10}, 60),
        ({"drain": 10, "hooks": 50}, 60),
    ],
)
def test_a_serving_node_is_not_idle(lengths, idle):
    assert idle_gpu_seconds(samples.phases(5, **lengths), 8, now=9999) == 8 * idle


def test_a_node_that_is_left_cordoned_is_idle_until_now():
    assert idle_gpu_seconds([{"name": "failed", "start": 100, "end": None}], 2, now=400) == 600


def test_a_runs_report_totals_the_idle_time_and_names_the_pods():
    text, page = "\n".join(summary_lines(samples.upgrade())), report_html(samples.upgrade())
    for expected in ("Idle GPU-hours in all: 0.24", "Evicted 1 pod: web/shop-1", "Waited for 1 pod: ml/train-0"):
        assert expected in text
    # The first node begins at 30 s, and the last ends at 1,070 s.
    assert '<rect class="waiting" x="18.27%" width="57.69%"' in page


def test_the_metrics_of_a_run():
    lines = rollout_prom(samples.upgrade(), True, PROGRESS).replace('playbook="upgrade"', "").splitlines()
    expected = (
        'nodes{,status="done"} 2',
        "running{} 1",
        "success{} 0",
        "idle_gpu_seconds{} 880",
        "remaining_seconds{} 8400",
    )
    assert {f"gpufleet_rollout_{line}" for line in expected} <= set(lines)
