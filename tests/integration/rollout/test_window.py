"""The sliding window on real nodes, with real jobs."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.lab import wait_for

from .support import (
    Background,
    Watch,
    assert_new,
    assert_old,
    cordoned,
    gpu_job,
    hook,
    ids,
    play,
    pod,
    report_of,
    statuses,
    steer,
)

THREE = dict.fromkeys(("gpu1", "gpu2", "gpu3"), "outdated")


def gate(lab, host):
    return hook(lab, "wait-for-the-test", f"until test $(hostname) != {host} -o -e /run/go; do sleep 0.2; done")


def running(lab, selector):
    return [
        item["metadata"]["name"]
        for item in lab.get("pods", "-l", selector)["items"]
        if item["status"]["phase"] == "Running"
    ]


def start_job(lab, name, node):
    lab.apply(gpu_job(name, node))
    return wait_for(name, lambda: running(lab, f"job-name={name}"))[0]


def start_service(lab, name, node):
    """On one GPU, with the usual larger /dev/shm."""
    spec = pod(
        name,
        None,
        volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}],
        nodeSelector={"kubernetes.io/hostname": node},
    )["spec"]
    spec["containers"][0] |= {
        "resources": {"limits": {"nvidia.com/gpu": 1}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    lab.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }
    )
    return wait_for(name, lambda: running(lab, f"app={name}"))[0]


@pytest.mark.sample
def test_a_stuck_hook_and_a_running_job_hold_up_only_their_own_nodes(make_lab):
    lab = make_lab(**THREE)
    job, beside_job, alone = (
        start_job(lab, "train", "gpu3"),
        start_service(lab, "chat", "gpu3"),
        start_service(lab, "embed", "gpu2"),
    )
    options = {"rollout_max_unavailable": 2, "rollout_canary": False, "rollout_after_drain": gate(lab, "gpu1")}
    with Watch(lab) as watch, Background(lab, **options) as run:
        run.reach(f"gpu3 is cordoned, and waits for default/{job}", after="gpu2 done")
        assert "Workloads on those nodes: 1 awaited, " in run.output
        assert [item["name"] for item in report_of(lab)["workloads"] if item["awaited"]] == ["Job/default/train"]
        assert (cordoned(lab), running(lab, "app=chat")) == ({"gpu1", "gpu3"}, [beside_job])
        wait_for("the status", lambda: f"for default/{job}, running for" in steer(lab, "status"))
        assert "gpu1: hooks, for" in steer(lab, "status")
        metrics = (lab.directory / "rollout-report/rollout.prom").read_text()
        assert 'gpufleet_rollout_phase_nodes{playbook="upgrade",phase="waiting"} 1' in metrics
        lab.playbook("audit", rollout_report_dir="audit")
        audit = json.loads((lab.directory / "audit/report.json").read_text())
        assert "A rollout is live" in audit["verdict"]["headline"]
        assert ("node-in-progress" in ids(audit, "gpu1"), "node-waiting" in ids(audit, "gpu3")) == (True, True)

        lab.node("gpu3").write("/run/jobs/train", "")
        run.reach("gpu3 done")
        assert cordoned(lab) == {"gpu1"}
        lab.node("gpu1").write("/run/go", "")
        assert run.wait() == 0, run.output[-6000:]
    assert (lab.get("job", "train")["status"].get("succeeded"), watch.most_out) == (1, 2)
    nodes = report_of(lab)["nodes"]
    assert (nodes["gpu2"]["evicted"], nodes["gpu3"]["awaited"]) == ([f"default/{alone}"], [f"default/{job}"])
    assert f"default/{beside_job}" in nodes["gpu3"]["evicted"]
    phases = [phase["name"] for phase in nodes["gpu3"]["phases"]]
    assert phases == ["waiting", "drain", "hooks", "packages", "reboot", "verify", "uncordon"]
    assert nodes["gpu1"]["idle_gpu_hours"] > nodes["gpu2"]["idle_gpu_hours"] > 0
    assert "skipping:" not in run.output
    assert_new(lab, "gpu3")


def test_pause_resume_and_abort_from_a_second_process(make_lab):
    lab = make_lab(**THREE)
    start_job(lab, "train2", "gpu2")
    start_job(lab, "train3", "gpu3")
    assert "No rollout is running" in steer(lab, "pause")
    with Watch(lab) as watch:
        with Background(lab, rollout_after_drain=gate(lab, "gpu1")) as run:
            run.reach("Paused by")
            assert watch.ever_out == set()
            steer(lab, "resume")
            run.reach("TASK: wait-for-the-test")
            steer(lab, "pause")
            lab.node("gpu1").write("/run/go", "")
            run.reach("gpu1 done")
            wait_for("the status", lambda: "1 of 3 done" in steer(lab, "status"))
            assert (watch.ever_out, cordoned(lab)) == ({"gpu1"}, set())
            steer(lab, "resume")
            run.reach("is cordoned, and waits for")
            steer(lab, "abort")
            assert run.wait() != 0
        assert ("aborted by" in report_of(lab)["error"], cordoned(lab)) == (True, set())
        assert statuses(report_of(lab)) == {"gpu1": "done", "gpu2": "not_started", "gpu3": "not_started"}

        kept = play(lab, "upgrade", succeeds=False, rollout_job_timeout=5, rollout_keep_cordons=True)
        (waiting,) = cordoned(lab)
        assert "stays cordoned" in kept["nodes"][waiting]["note"]
        with Background(lab) as run:
            run.reach(f"{waiting} is cordoned, and waits for")
        wait_for("the end of the killed run", lambda: "No rollout is running" in steer(lab, "status"))
        assert f"  {waiting}, for " in steer(lab, "status")
        assert (f"Uncordoned: {waiting}" in steer(lab, "abort"), cordoned(lab)) == (True, set())
    assert (watch.most_out, len(running(lab, "job-name"))) == (1, 2)
    assert_old(lab, "gpu2")


def test_a_killed_worker_and_a_lost_host_free_their_slot_with_one_fork(make_lab):
    lab = make_lab(**THREE)
    stuck = hook(lab, "stuck", "touch /run/stuck; test $(hostname) = gpu3 || sleep 600")
    options = {"rollout_max_unavailable": 3, "rollout_max_failures": 2, "rollout_canary": False}
    with Watch(lab) as watch, Background(lab, "--forks=1", rollout_before_drain=stuck, **options) as run:
        wait_for(
            "the hook", lambda: lab.node("gpu1").sh("test -e /run/stuck", check=False).returncode == 0, timeout=600
        )
        for worker in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split():
            os.killpg(int(worker), signal.SIGKILL)
        wait_for("the hook", lambda: lab.node("gpu2").sh("test -e /run/stuck", check=False).returncode == 0)
        lab.node("gpu2").fault("ssh-cut")
        assert run.wait() != 0
    nodes = report_of(lab)["nodes"]
    assert statuses(report_of(lab)) == {"gpu1": "failed", "gpu2": "failed", "gpu3": "done"}, run.output[-6000:]
    assert ("stuck: Ansible's worker" in nodes["gpu1"]["note"], "unreachable" in nodes["gpu2"]["note"]) == (True, True)
    assert ("--forks 3" in run.output, watch.ever_out) == (True, {"gpu3"})
