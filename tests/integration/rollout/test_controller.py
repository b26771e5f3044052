"""What happens on the controller during a roll. The API server is real, and the nodes are tests/fake_nodes."""

import json
import os
import pty
import signal
from pathlib import Path

import pytest

from tests import fake_nodes
from tests.lab import wait_for

from .support import Background, Watch, budget, cordoned, gpu_job, play, pod, report_of, statuses


@pytest.fixture
def lab(make_lab):
    return make_lab(api_only=True)


def local_hook(lab, command):
    task = {"name": "local", "ansible.builtin.shell": command, "delegate_to": "localhost"}
    (lab.directory / "hook.yml").write_text(json.dumps([task]))
    return "hook.yml"


def set_phase(lab, name, phase):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
    lab.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


def test_pools_keep_their_limits_and_their_order(lab):
    train, serve = [f"train{n}" for n in range(4)], [f"serve{n}" for n in range(3)]
    groups = {
        "train": (train, {"rollout_pool": "train", "rollout_priority": 1}),
        "serve": (serve, {"rollout_pool": "serve", "rollout_pool_max_unavailable": 1}),
    }
    fake_nodes.create(lab, dict.fromkeys(train + serve, 3), groups, rollout_max_unavailable=3, rollout_canary=False)
    with Watch(lab) as watch:
        report = play(lab, "upgrade")
    assert (watch.most_out, max(len(out & set(serve)) for out in watch.seen_out)) == (3, 1)
    starts = {host: node["phases"][0]["start"] for host, node in report["nodes"].items()}
    assert max(map(starts.get, serve)) <= min(map(starts.get, train))
    assert ("7 of 7 done" in report["output"], "skipping:" in report["output"]) == (True, False)


def test_no_copy_of_the_kubeconfigs_certificates_is_left_behind(lab):
    fake_nodes.create(lab, {"a": 0})
    (lab.directory / "flat.conf").write_text(lab.kubectl("config", "view", "--flatten").stdout)
    (lab.directory / "tmp").mkdir()
    command = lab.playbook_command("upgrade", rollout_kubeconfig="flat.conf")
    lab.run(*command, check=True, cwd=lab.directory, env={"TMPDIR": str(lab.directory / "tmp")})
    assert (
        "certificate-authority-data" in (lab.directory / "flat.conf").read_text(),
        list(lab.directory.glob("tmp/*")),
    ) == (
        True,
        [],
    )


def test_a_job_that_lands_just_before_the_drain_is_awaited_and_its_slot_is_used(lab):
    fake_nodes.create(lab, {"a": 0, "b": 0})
    spec = gpu_job("late", "a")["spec"]["template"]["spec"] | {"terminationGracePeriodSeconds": 0}
    (lab.directory / "job.json").write_text(json.dumps(pod("late", "a") | {"spec": spec}))
    arrive = local_hook(lab, f"cd {lab.directory}; test -e arrived || kubectl create -f job.json; touch arrived")
    with Watch(lab) as watch, Background(lab, rollout_before_drain=arrive) as run:
        run.reach("a is cordoned, and waits for default/late", after="b done")
        assert "deletionTimestamp" not in lab.get("pod", "late")["metadata"]
        set_phase(lab, "late", "Succeeded")
        assert run.wait() == 0, run.output[-6000:]
    assert watch.most_out == 1


def test_the_deadline_ends_a_blocked_drain_and_no_node_changes_after_it(lab):
    fake_nodes.create(lab, dict.fromkeys("ab", 0), rollout_max_unavailable=2, rollout_canary=False)
    lab.apply(pod("guarded", "a", labels={"app": "guarded"}))
    set_phase(lab, "guarded", "Running")
    lab.apply(budget("guarded", {"app": "guarded"}, minAvailable=1))
    lab.apply(pod("slow-b", "b", terminationGracePeriodSeconds=9999))
    options = {"rollout_evict_bare_pods": True, "rollout_drain_timeout": "1d", "rollout_deadline": 45}
    report = play(lab, "upgrade", succeeds=False, **options)
    assert (statuses(report), cordoned(lab)) == ({"a": "deferred", "b": "deferred"}, set())
    assert report["nodes"]["b"]["evicted"] == ["default/slow-b"]
    assert not list(lab.directory.glob("fake-nodes/*.rebooted"))


def test_the_question_after_the_canaries_is_answered_on_a_terminal(lab):
    fake_nodes.create(lab, {"a": 0, "b": 0})
    ours, theirs = pty.openpty()
    with open(ours, "w") as keyboard, open(theirs) as terminal:
        # Opening a terminal makes it the controlling one of a session that has none.
        wrapper = ("sh", "-c", f'exec "$@" < {os.ttyname(theirs)}', "sh")
        with Background(lab, wrapper=wrapper, stdin=terminal, rollout_confirm=True) as run:
            run.reach("The canaries are done: a. Go on")
            assert "b started" not in run.output
            print("yes", file=keyboard, flush=True)
            assert run.wait() == 0, run.output[-6000:]


def test_a_pause_that_the_plan_cannot_see_fails_only_its_node(lab):
    fake_nodes.create(lab, {"a": 0, "b": 0}, rollout_max_failures=1)
    (lab.directory / "hook.yml").write_text("- include_tasks: '{{ inventory_hostname }}.yml'")
    (lab.directory / "a.yml").write_text("- pause: {seconds: 1}")
    (lab.directory / "b.yml").write_text("- debug: {msg: shown}")
    report = play(lab, "upgrade", succeeds=False, rollout_before_drain="hook.yml")
    assert (statuses(report), "cannot use pause" in report["nodes"]["a"]["note"]) == (
        {"a": "failed", "b": "done"},
        True,
    )
    assert '"msg": "shown"' in report["output"]


def test_a_killed_scheduler_ends_the_run_after_the_nodes_in_progress(lab):
    fake_nodes.create(lab, {"a": 5, "b": 0, "c": 0}, rollout_max_unavailable=2, rollout_canary=False)
    for name in "bc":
        lab.apply(pod(f"train-{name}", name) | {"spec": gpu_job("train", name)["spec"]["template"]["spec"]})
    with Background(lab, wrapper=lab.processes.joining("controller")) as run:
        run.reach("is cordoned, and waits")
        (dispatcher,) = wait_for("the scheduler", lambda: list(filter(is_dispatcher, lab.processes.pids("controller"))))
        os.kill(dispatcher, signal.SIGKILL)
        assert run.wait() != 0
    report = report_of(lab)
    assert (statuses(report), cordoned(lab)) == ({"a": "done", "b": "not_started", "c": "not_started"}, set())
    assert "was killed" in report["error"]


def is_dispatcher(pid):
    return any(os.path.realpath(link).endswith("/dispatcher") for link in Path(f"/proc/{pid}/fd").glob("*"))
