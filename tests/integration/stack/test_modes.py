"""From the device plugin to DRA and back."""

import json
import os
import signal
import subprocess
import threading

import pytest
import yaml

from tests.lab import wait_for
from tests.lab.lab import CHECKOUT

from .support import HOST_MANAGED, SECRET, arguments, command, drive, errors, gpu_deployment, names, values

OWN = {**HOST_MANAGED, "devicePlugin": {"env": [{"name": "TOKEN", "value": SECRET}]}}
TO_DRA = {"mode": "dra", "experimental_dra": True}


@pytest.fixture
def installed(operator):
    operator.install("26.7.0", OWN)
    return operator


def pods_of(operator, app):
    return [pod["status"]["phase"] for pod in operator.lab.get("pods", "-l", f"app={app}")["items"]]


def assert_only(operator, mode):
    lab, is_dra = operator.lab, mode == "dra"
    assert names(operator, "clusterpolicies,gpuclusters") == {"gpu-cluster" if is_dra else "cluster-policy"}
    assert names(operator, "resourceslices,deviceclasses") == (
        {"gpu1-gpus", "gpu2-gpus", "gpu.nvidia.com"} if is_dra else set()
    )
    assert not names(operator, "secrets", "-A", "-l", "owner!=helm")
    for node in lab.get("nodes")["items"]:
        assert node["status"]["capacity"].get("nvidia.com/gpu") == (None if is_dra else "2")
        assert ("nvidia.com/gpu.deploy.dra-driver" in node["metadata"]["labels"]) == is_dra
        assert ("nvidia.com/gpu.deploy.device-plugin" in node["metadata"]["labels"]) != is_dra
        assert not node["spec"].get("taints")
    assert values(operator)["devicePlugin"] == OWN["devicePlugin"]


def test_there_and_back_with_never_both(installed):
    lab = installed.lab
    lab.apply(gpu_deployment("train"))
    wait_for("the GPU pod", lambda: pods_of(installed, "train") == ["Running"])
    assert errors(drive(installed, mode="dra", fails=True)) == {
        ("dra-needs-opt-in", ""),
        ("mode-leaves-workload-unserved", "Deployment/default/train"),
    }
    stop, both = threading.Event(), []

    def offered():
        nodes, slices = (json.loads(lab.control_plane.get(path))["items"] for path in paths)
        return any(node["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0" for node in nodes), bool(slices)

    def watch():
        with lab.network():
            while not stop.wait(0.1):
                both.append(offered())

    paths = ("/api/v1/nodes", "/apis/resource.k8s.io/v1/resourceslices")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        drive(installed, **TO_DRA, accept_unserved_workloads=True)
        assert_only(installed, "dra")
        assert pods_of(installed, "train") == ["Pending"]
        assert not drive(installed, **TO_DRA)["changed"]

        lab.apply(*yaml.safe_load_all((CHECKOUT / "examples/dra-claim.yaml").read_text()))
        wait_for("the example to get its GPU", lambda: lab.get("pod", "gpu-claim-demo")["status"]["phase"] == "Running")
        refused = drive(installed, mode="device_plugin", fails=True)
        assert errors(refused) == {("mode-leaves-workload-unserved", "Pod/default/gpu-claim-demo")}
        drive(installed, mode="device_plugin", accept_unserved_workloads=True)
    finally:
        stop.set()
        watcher.join()
    assert set(both) == {(True, False), (False, False), (False, True)}
    assert_only(installed, "device_plugin")
    assert "gpu-claim-demo" not in names(installed, "pods")
    assert not drive(installed, mode="device_plugin")["changed"]


def test_a_budget_stops_the_move_before_it_starts(installed):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "train"}}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": spec}
    installed.lab.apply(gpu_deployment("train"), budget)
    wait_for("the GPU pod", lambda: pods_of(installed, "train") == ["Running"])
    result = drive(installed, **TO_DRA, accept_unserved_workloads=True, fails=True)
    assert "default/keep" in result["msg"]
    assert not result["changed"]
    assert_only(installed, "device_plugin")


def test_a_move_that_is_killed_after_the_uninstall_is_finished_with_the_same_values(installed):
    lab = installed.lab
    # The device plugin's pods cannot end while the controller is away, which holds the move at that point.
    installed.stop()
    argv = command(installed, "gpu_operator", arguments(installed, **TO_DRA))
    with lab.popen(*argv, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        wait_for("the uninstall", lambda: installed.helm("list", "--short") == "")
        for pid in _family(process.pid):
            os.kill(pid, signal.SIGKILL)
    installed.start()
    assert drive(installed)["findings"][0]["id"] == "mode-change-unfinished"
    assert "interrupted" in drive(installed, **TO_DRA)["steps"][0]["reason"]
    assert_only(installed, "dra")


def _family(pid):
    """Ansible's workers leave its process group."""
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True).stdout.split()
    return [pid, *(member for child in children for member in _family(int(child)))]


def test_a_mode_that_serves_nothing_is_taken_back(installed):
    installed.broken.write_text("dra")
    result = drive(installed, **TO_DRA, timeout=40, fails=True)
    assert "no ResourceSlices on gpu1, gpu2" in result["msg"]
    assert result["rolled_back"]
    assert_only(installed, "device_plugin")
