import json
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest

from .scene import LEASE, meanwhile, soon


def lease(scene, state, run, **args):
    return scene.module("cluster_lease", state=state, run_id=run, **{"holder": f"run {run}", **args})


def playbook(directory, *tasks):
    path = directory / f"play-{len(list(directory.glob('play-*')))}.yml"
    variables = {"ansible_python_interpreter": sys.executable}
    path.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}]))
    return path


def task(state, **args):
    return {"gpufleet.rollout.cluster_lease": {"state": state, **args}, "register": "lease"}


def processes_of(path):
    """Forks of ansible-playbook keep its command line."""
    return subprocess.run(["pgrep", "-f", str(path)], capture_output=True, text=True).stdout.split()


def test_a_live_holder_is_named_even_if_both_runs_give_the_same_name(scene):
    assert lease(scene, "present", "a", holder="ops")["held"] is True

    def renew():
        time.sleep(1)
        scene.kube.patch(LEASE, {"spec": {"renewTime": scene.kube.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")}})

    with meanwhile(renew):
        second = lease(scene, "present", "b", holder="ops")
    assert second["failed"]
    assert "ops holds the Lease kube-system/gpufleet-rollout" in second["msg"]
    assert lease(scene, "absent", "b")["holder"] == "ops"
    assert scene.kube.get(LEASE)["spec"]["leaseDurationSeconds"] == 120


@pytest.mark.parametrize(("age", "duration"), [(117, 120), (-3600, 2)], ids=["nearly run out", "dated in the future"])
def test_a_dead_holder_is_waited_out_and_does_not_get_the_lease_back(scene, age, duration):
    lease(scene, "present", "a")
    renewed = (scene.kube.now() - timedelta(seconds=age)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    scene.kube.patch(LEASE, {"spec": {"renewTime": renewed, "leaseDurationSeconds": duration}})

    result = lease(scene, "present", "b")
    assert (result["held"], result["changed"]) == (True, False)
    assert result["wait_seconds"] > 0
    assert lease(scene, "held", "a")["holder"] == "run b"
    lease(scene, "absent", "b")
    assert lease(scene, "held", "a")["held"] is False
    assert scene.kube.find(LEASE) is None


def test_an_administrator_can_take_the_lease_away(scene):
    lease(scene, "present", "a")
    scene.kube.patch(LEASE, {"spec": {"holderIdentity": "change freeze"}})
    assert lease(scene, "held", "a")["held"] is False


def test_check_mode_takes_no_lease(scene):
    assert lease(scene, "present", "a", check=True)["held"] is False
    assert scene.kube.find(LEASE) is None


def test_a_run_knows_its_own_lease_and_its_end_frees_it(scene, tmp_path):
    held = {"ansible.builtin.assert": {"that": "lease.held"}}
    path = playbook(tmp_path, task("present"), task("absent"), task("present"), task("present"), task("held"), held)

    result = scene.lab.playbook(path)
    assert result.returncode == 0, result.stdout
    assert "changed=0" in result.stdout
    soon("the Lease to be given up", lambda: scene.kube.find(LEASE) is None)
    soon("the heartbeat to end", lambda: not processes_of(path))


@pytest.mark.sample
def test_the_heartbeat_keeps_a_second_run_out_and_ends_with_a_killed_playbook(scene, tmp_path):
    # Short tasks, so that no worker outlives the kill for long.
    idle = [{"ansible.builtin.wait_for": {"timeout": 2}}] * 60
    path = playbook(tmp_path, task("present", holder="first run"), *idle)
    first = scene.lab.popen(
        *scene.lab.playbook_command(path),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"ANSIBLE_LOCAL_TEMP": str(tmp_path / "ansible")},
    )
    try:
        soon("the Lease", lambda: scene.kube.find(LEASE))
        second = lease(scene, "present", "b")
        assert "first run holds the Lease" in second["msg"]
        assert pipes_of_heartbeat(path, first.pid) == []
    finally:
        first.send_signal(signal.SIGKILL)
        first.communicate(timeout=30)
    soon("the Lease to be given up", lambda: scene.kube.find(LEASE) is None)
    assert lease(scene, "present", "b")["held"] is True


def pipes_of_heartbeat(path, playbook_pid):
    def parent(pid):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]

    def detached():
        try:
            family = processes_of(path)
            return [pid for pid in family if pid != str(playbook_pid) and parent(pid) not in family]
        except OSError:  # A worker ended meanwhile.
            return []

    (heartbeat,) = soon("the heartbeat", detached)
    targets = [os.readlink(link) for link in Path(f"/proc/{heartbeat}/fd").iterdir()]
    return [target for target in targets if target.startswith(("pipe:", "socket:"))]
