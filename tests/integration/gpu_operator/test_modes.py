"""From the device plugin to DRA and back."""

import json
import threading

import pytest
import yaml

from tests.lab import wait_for
from tests.lab.lab import CHECKOUT
from tests.lab.operator.controller import DRA_PLUGIN

from .support import (
    HOST_MANAGED,
    SECRET,
    SLICED,
    drive,
    errors,
    gpu_deployment,
    history,
    kill_after_uninstall,
    kill_when,
    names,
    values,
)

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

        template, pod = yaml.safe_load_all((CHECKOUT / "examples/dra-claim.yaml").read_text())
        pod["spec"]["containers"][0]["command"] = ["sleep", "infinity"]
        lab.apply(template, pod)
        wait_for("the example to get its GPU", lambda: lab.get("pod", "gpu-claim-demo")["status"]["phase"] == "Running")
        refused = drive(installed, mode="device_plugin", fails=True)
        assert errors(refused) == {("mode-leaves-workload-unserved", "Pod/default/gpu-claim-demo")}
        refused = drive(installed, mode="device_plugin", accept_unserved_workloads=True, fails=True)
        assert (refused["changed"], "rollout_evict_bare_pods" in refused["msg"]) == (False, True)
        drive(installed, mode="device_plugin", accept_unserved_workloads=True, evict_bare_pods=True, evict_jobs=True)
    finally:
        stop.set()
        watcher.join()
    assert set(both) == {(True, False), (False, False), (False, True)}
    assert_only(installed, "device_plugin")
    assert "gpu-claim-demo" not in names(installed, "pods")
    assert not drive(installed, mode="device_plugin")["changed"]


def test_a_pdb_stops_the_mode_change_before_it_starts(installed):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "train"}}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": spec}
    installed.lab.apply(gpu_deployment("train"), budget)
    wait_for("the GPU pod", lambda: pods_of(installed, "train") == ["Running"])
    result = drive(installed, **TO_DRA, accept_unserved_workloads=True, fails=True)
    assert "default/keep" in result["msg"]
    assert not result["changed"]
    assert_only(installed, "device_plugin")


def test_a_move_that_is_killed_after_the_uninstall_is_finished_with_the_same_values(installed):
    kill_after_uninstall(installed, **TO_DRA)
    assert errors(drive(installed, fails=True)) == {("mode-change-unfinished", "")}
    assert "interrupted" in drive(installed, **TO_DRA)["steps"][0]["reason"]
    assert_only(installed, "dra")


def test_a_mode_that_serves_nothing_is_taken_back(installed):
    installed.broken.write_text("dra")
    result = drive(installed, **TO_DRA, timeout=40, fails=True)
    assert "no ResourceSlices on gpu1, gpu2" in result["msg"]
    assert result["rolled_back"]
    assert_only(installed, "device_plugin")


def slice_both_ways(operator):
    """gpu1 by our config, and gpu2 by a default that the site added with kubectl. Returns what they offer."""
    lab = operator.lab
    drive(operator, plugin_configs={"gpufleet-three": SLICED})
    lab.kubectl("label", "node", "gpu1", "nvidia.com/device-plugin.config=gpufleet-three")
    data = {"data": {"site": SLICED.replace("3", "5")}}
    lab.kubectl("-n", "gpu-operator", "patch", "configmap", "gpufleet-device-plugin", "-p", json.dumps(data))
    spec = {"spec": {"devicePlugin": {"config": {"default": "site"}}, "gds": {"env": [{"name": "A", "value": "b"}]}}}
    lab.kubectl("patch", "clusterpolicy", "cluster-policy", "--type=merge", "-p", json.dumps(spec))
    lab.kubectl("-n", "gpu-operator", "delete", "pods", "-l", "app=nvidia-device-plugin-daemonset")
    offered = {"gpu1": {"nvidia.com/gpu": 6}, "gpu2": {"nvidia.com/gpu": 10}}
    wait_for("the time-slicing", lambda: operator.allocatable() == offered)
    return offered


def test_a_move_that_is_killed_and_then_fails_puts_everything_back(installed):
    offered = slice_both_ways(installed)
    before = values(installed), installed.lab.get("clusterpolicy", "cluster-policy")["spec"]
    installed.broken.write_text("dra")
    more = {"draDriver": {"version": "v0.0.1"}}
    kill_when(installed, "the new mode", lambda: DRA_PLUGIN in names(installed, "ds", "-A"), **TO_DRA, values=more)
    assert drive(installed, **TO_DRA, timeout=40, fails=True)["rolled_back"]
    assert installed.allocatable() == offered
    assert (values(installed), installed.lab.get("clusterpolicy", "cluster-policy")["spec"]) == before
    assert not names(installed, "secrets", "-A", "-l", "owner!=helm")


def test_whoever_turns_round_after_an_interruption_gets_the_old_mode_as_it_was(installed):
    offered = slice_both_ways(installed)
    kill_after_uninstall(installed, **TO_DRA, values={"draDriver": {"version": "v0.0.1"}})
    drive(installed, mode="device_plugin")
    assert installed.allocatable() == offered
    assert "draDriver" not in values(installed)


def test_each_mode_comes_back_as_it_was_left(installed):
    lab = installed.lab
    offered = slice_both_ways(installed)
    drive(installed, **TO_DRA)
    lab.kubectl("patch", "gpucluster", "gpu-cluster", "--type=merge", "-p", '{"spec": {"draDriver": {"site": "own"}}}')
    drive(installed, mode="device_plugin")
    assert installed.allocatable() == offered
    drive(installed, **TO_DRA)
    assert lab.get("gpucluster", "gpu-cluster")["spec"]["draDriver"]["site"] == "own"


def slice_with_kubectl(operator):
    """Operator 26.3.3, time-sliced as in NVIDIA's guide. Returns the ClusterPolicy's setting and what nodes offer."""
    lab = operator.lab
    operator.install("26.3.3", HOST_MANAGED)
    lab.kubectl("-n", "gpu-operator", "create", "configmap", "site", f"--from-literal=any={SLICED}")
    config = {"name": "site", "default": "any"}
    patch = json.dumps({"spec": {"devicePlugin": {"config": config}}})
    lab.kubectl("patch", "clusterpolicy", "cluster-policy", "--type=merge", "-p", patch)
    offered = {name: {"nvidia.com/gpu": 6} for name in ("gpu1", "gpu2")}
    wait_for("the time-slicing", lambda: operator.allocatable() == offered)
    return config, offered


def plugin_config(operator):
    return operator.lab.get("clusterpolicy", "cluster-policy")["spec"]["devicePlugin"].get("config")


def test_an_upgrade_that_is_rolled_back_keeps_time_slicing_that_was_set_with_kubectl(operator):
    config, offered = slice_with_kubectl(operator)
    operator.broken.write_text("v26.7.0")
    result = drive(operator, version="26.7.0", timeout=20, fails=True)
    assert "no allocatable GPUs" in result["msg"]
    assert plugin_config(operator) == config
    operator.broken.unlink()
    drive(operator, version="26.7.0")
    assert operator.allocatable() == offered


def test_an_upgrade_that_is_killed_and_rolled_back_with_helm_loses_no_time_slicing(operator):
    config, offered = slice_with_kubectl(operator)
    operator.broken.write_text("v26.7.0")
    kill_when(operator, "the upgrade", lambda: history(operator)[-1] == ("v26.7.0", "deployed"), version="26.7.0")
    operator.helm("rollback", "gpu-operator", "1")
    drive(operator, version="26.3.3")
    assert plugin_config(operator) == config
    wait_for("the time-slicing", lambda: operator.allocatable() == offered)
    assert not names(operator, "secrets", "-A", "-l", "owner!=helm")
