"""Our playbooks under ansible-runner, the engine of AWX. The API server is real, and the nodes are tests/fake_nodes."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests import fake_nodes
from tests.integration.rollout.support import Background, cordoned, gpu_job, pod, report_of, statuses, steer
from tests.lab import wait_for

from .job import Job


@pytest.fixture
def lab(make_lab):
    return make_lab(api_only=True)


def lease_holder(lab):
    leases = lab.get("leases", "--namespace=kube-system", "--field-selector=metadata.name=gpufleet-rollout")["items"]
    return leases and leases[0]["spec"].get("holderIdentity")


def metric(lab, name):
    lines = (lab.directory / "rollout-report/rollout.prom").read_text().splitlines()
    return next(int(line.split()[-1]) for line in lines if line.startswith(f"gpufleet_rollout_{name}{{"))


def set_reboot_seconds(lab, host, seconds):
    file = lab.directory / "fake-nodes" / f"{host}.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"reboot_seconds": seconds}))


def test_progress_reaches_the_events_and_the_result_the_artifacts(lab):
    fake_nodes.create(lab, {"a": 0, "b": 0})
    job = Job(lab)
    assert job.wait() == "successful", job.output[-6000:]
    shown = "".join(event["stdout"] for event in job.events)
    assert [text for text in ("a started", "2 of 2 done", "Report: ") if text not in shown] == []
    assert [text for text in ("skipping:", "ok: [") if text in shown] == []
    assert job.result == {
        "playbook": "upgrade",
        "dry_run": False,
        **report_of(lab)["verdict"],
        "nodes": {"done": ["a", "b"]},
        "report_dir": str(lab.directory / "rollout-report"),
    }


def test_the_question_after_the_canaries_stops_the_job_since_nobody_can_answer(lab):
    fake_nodes.create(lab, {"a": 0, "b": 0})
    job = Job(lab, rollout_confirm=True, settings={"idle_timeout": 45})
    assert job.wait(150) == "failed", job.output[-6000:]
    assert (job.result["ok"], job.result["nodes"]) == (False, {"done": ["a"], "not_started": ["b"]})
    assert "without rollout_confirm" in job.result["headline"]
    assert not lease_holder(lab)


@pytest.mark.sample
def test_a_cancel_ends_the_report_and_frees_the_lease(lab):
    fake_nodes.create(lab, {"a": 15, "b": 0}, rollout_max_unavailable=2, rollout_canary=False)
    lab.apply(pod("train", "b") | {"spec": gpu_job("train", "b")["spec"]["template"]["spec"]})
    job = Job(lab)
    job.reach("the reboot", lambda: job.has_started("a", "reboot"))
    job.cancel()
    job.wait_for_its_processes()
    report = report_of(lab)
    assert report["verdict"]["headline"].startswith("Stopped. The run was interrupted.")
    assert "half changed: a." in report["error"]
    assert "Cordoned and unchanged: b." in report["error"]
    assert (report["verdict"]["ok"], "stale_after" in report, metric(lab, "running")) == (False, False, 0)
    assert (cordoned(lab), lease_holder(lab) or None) == ({"a", "b"}, None)
    assert list(job.directory.glob("tmp/*/gpufleet-rollout/state")) == []
    status = steer(lab, "status")
    assert ("No rollout is running" in status, "a was interrupted" in status, "Not started" in status) == (
        True,
        True,
        False,
    )


def test_a_cancel_before_the_roll_ends_the_report_too(lab):
    fake_nodes.create(lab, {"a": 0})
    steer(lab, "pause")
    job = Job(lab)
    job.reach("the pause", lambda: job.has_started("a", "wait_while_paused"))
    job.cancel()
    job.wait_for_its_processes()
    assert report_of(lab)["error"].startswith("The run was interrupted. No node is in progress.")
    assert (statuses(report_of(lab)), metric(lab, "running")) == ({"a": "not_started"}, 0)


def test_a_job_that_is_killed_with_all_its_processes_leaves_a_report_and_a_lease_that_expire(lab):
    fake_nodes.create(lab, {"a": 600, "b": 0}, rollout_canary=False)
    job = Job(lab, isolated=True)
    job.reach("the reboot", lambda: job.has_started("a", "reboot"))
    job.cancel()
    job.wait_for_its_processes()
    report = report_of(lab)
    assert (report["verdict"]["ok"], statuses(report)) == (False, {"a": "in_progress", "b": "not_started"})
    assert "half changed: a." in report["verdict"]["headline"]
    stale_after = datetime.fromisoformat(report["stale_after"])
    assert timedelta() < stale_after - datetime.now(UTC) <= timedelta(minutes=5)
    assert f"{stale_after:%Y-%m-%d %H:%M:%S} UTC" in report["verdict"]["headline"]

    wait_for("a doubt", lambda: "has not renewed its Lease" in steer(lab, "status"), timeout=100, interval=5)
    wait_for("the Lease to expire", lambda: "No rollout is running" in steer(lab, "status"), timeout=130, interval=5)
    status = steer(lab, "status")
    assert ("a was interrupted" in status, "Not started: b." in status) == (True, True), status

    set_reboot_seconds(lab, "a", 0)
    rerun = Job(lab, isolated=True)
    assert rerun.wait() == "successful", rerun.output[-6000:]
    assert (rerun.result["nodes"], cordoned(lab)) == ({"done": ["a", "b"]}, set())


def test_after_ctrl_c_the_report_is_ended_although_ansible_has_removed_the_store(lab):
    fake_nodes.create(lab, {"a": 600})
    with Background(lab) as run:
        wait_for("the cordon", lambda: cordoned(lab), timeout=300)
        run.signal(signal.SIGINT)
    wait_for("the last report", lambda: metric(lab, "running") == 0, timeout=30)
    assert report_of(lab)["error"].startswith("The run was interrupted. Possibly cordoned or half changed: a.")
