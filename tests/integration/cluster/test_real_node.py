"""With a real kubelet and device plugin, and over SSH."""

import json
import signal
import subprocess

import pytest

from tests.lab import wait_for
from tests.lab.bastion import install_client

from .scene import LEASE


@pytest.fixture(scope="module")
def lab(make_module_lab):
    return make_module_lab(gpu1="outdated", workloads=True, python39=True)


@pytest.fixture
def bastion(lab):
    """Task keywords for a host that has Python 3.9, the oldest client that we support, and its own kubeconfig."""
    node = lab.node("gpu1")
    install_client(node, "/opt/client")
    node.write("/root/bastion.conf", lab.kubeconfig.read_text())
    return {"delegate_to": "gpu1", "environment": {"PYTHONPATH": "/opt/client", "KUBECONFIG": "/root/bastion.conf"}}


def write_play(lab, hosts, *tasks):
    path = lab.directory / "play.yml"
    path.write_text(json.dumps([{"hosts": hosts, "gather_facts": False, "tasks": tasks}]))
    return path


def lease_spec(lab):
    found = lab.kubectl("get", "--raw", LEASE, check=False)
    return json.loads(found.stdout)["spec"] if found.returncode == 0 else None


@pytest.mark.parametrize(("end", "pipelining"), [(signal.SIGKILL, "true"), (signal.SIGINT, "false")])
def test_the_heartbeat_works_through_a_bastion(lab, bastion, tmp_path, end, pipelining):
    path = write_play(
        lab,
        "localhost",
        {"gpufleet.rollout.cluster_info": {}, **bastion},
        {"gpufleet.rollout.node_maintenance": {"name": "gpu1"}, "check_mode": True, **bastion},
        {"gpufleet.rollout.cluster_lease": {}, **bastion},
        *[{"ansible.builtin.wait_for": {"timeout": 2}}] * 60,
    )
    # The controller has no way to the cluster of its own.
    env = {"KUBECONFIG": "/no/such", "ANSIBLE_PIPELINING": pipelining, "ANSIBLE_LOCAL_TEMP": str(tmp_path)}
    run = lab.popen(*lab.playbook_command(path), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env)
    try:
        first = wait_for("the Lease", lambda: lease_spec(lab) or run.poll())
        assert run.poll() is None, run.stdout.read()
        wait_for("a renewal", lambda: lease_spec(lab)["renewTime"] > first["renewTime"], timeout=60, interval=1)
    finally:
        run.send_signal(end)
        run.communicate(timeout=30)
    wait_for("the Lease to be given up", lambda: lease_spec(lab) is None, timeout=60)


def test_a_gpu_pod_runs_again_after_drain_reboot_and_uncordon(lab):
    lab.kubectl("delete", "poddisruptionbudget", "web")
    lab.kubectl("rollout", "status", "deployment/inference", "--timeout=120s")
    boot = {"ansible.builtin.slurp": {"src": "/proc/sys/kernel/random/boot_id"}, "register": "boot"}

    def maintenance(state):
        args = {"name": "gpu1", "state": state, "boot_id": "{{ boot.content | b64decode }}", "timeout": 180}
        return {"gpufleet.rollout.node_maintenance": args, "delegate_to": "localhost"}

    drained = lab.playbook(write_play(lab, "gpu1", boot, maintenance("drained")), "--diff")
    assert drained.returncode == 0, drained.stdout
    assert "default/inference-" in drained.stdout
    assert lab.get("pods", "--field-selector=spec.nodeName=gpu1")["items"] == []

    lab.node("gpu1").reboot()
    released = lab.playbook(write_play(lab, "gpu1", boot, maintenance("released")))
    assert released.returncode == 0, released.stdout
    lab.kubectl("rollout", "status", "deployment/inference", "--timeout=120s")
    assert {pod["status"]["phase"] for pod in lab.get("pods", "--selector=app=inference")["items"]} == {"Running"}
