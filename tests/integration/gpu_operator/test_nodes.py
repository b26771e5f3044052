"""The stack playbook on a node with a machine behind it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import wait_for
from tests.lab.operator import Operator, crds

from ..rollout.support import cordoned, play, pod, statuses
from .support import HOST_MANAGED

MIG = {"mode": "mig", "layout": {"1g.10gb": 1, "3g.40gb": 1}}
LAYOUT = "nvidia.com/mig.config"


@pytest.fixture
def operator(make_lab):
    """One node, on which MIG mode changes only with a reboot."""
    operator = Operator(make_lab(gpu1="current")).start()
    operator.install("26.7.0", HOST_MANAGED)
    operator.lab.node("gpu1").fault("mig-needs-reboot")
    return operator


def labels(lab):
    return lab.get("node", "gpu1")["metadata"]["labels"]


def partition(operator, meddle, **variables):
    """Calls `meddle` once the node is drained and has its new layout's label, which is before the reboot."""
    lab, options = operator.lab, {"chart": str(operator.charts)}
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(play, lab, "stack", rollout_sharing=MIG, rollout_operator_options=options, **variables)
        wait_for("the label", lambda: run.done() or labels(lab)[LAYOUT] != "all-disabled", timeout=600, interval=0.1)
        meddle()
        return run.result()


def test_a_pod_that_lands_before_the_reboot_is_evicted_first(operator):
    lab = operator.lab

    def meddle():
        lab.kubectl("uncordon", "gpu1")
        lab.apply(pod("late", "gpu1"))

    assert statuses(partition(operator, meddle, rollout_evict_bare_pods=True)) == {"gpu1": "done"}
    assert not lab.get("pods")["items"]
    assert not cordoned(lab)
    assert operator.allocatable()["gpu1"] == {"nvidia.com/mig-1g.10gb": 2, "nvidia.com/mig-3g.40gb": 2}
    assert statuses(play(lab, "stack", "--check", rollout_sharing=MIG)) == {"gpu1": "current"}


def test_without_the_lease_the_node_is_neither_rebooted_nor_relabelled(operator):
    lab, boot_id = operator.lab, operator.lab.node("gpu1").boot_id()
    report = partition(
        operator, lambda: lab.kubectl("-n", "kube-system", "delete", "lease", "gpufleet-rollout"), succeeds=False
    )
    assert lab.node("gpu1").boot_id() == boot_id
    assert "lost the cluster's Lease" in report["output"]
    assert labels(lab)[LAYOUT] != "all-disabled"
    assert cordoned(lab) == {"gpu1"}

    assert statuses(partition(operator, lambda: None)) == {"gpu1": "done"}
    assert not [key for key in labels(lab) if key.startswith("rollout.gpufleet.io/earlier-")]


def test_a_node_is_not_rebooted_for_mig_mode_into_a_kernel_without_the_driver(operator):
    lab, node = operator.lab, operator.lab.node("gpu1")
    boot_id = node.boot_id()
    report = partition(operator, lambda: node.sh('rm "$(modinfo -F filename nvidia)"'), succeeds=False)
    assert "A reboot is required but not safe" in report["nodes"]["gpu1"]["note"]
    assert "The earlier layout is back" in report["nodes"]["gpu1"]["note"]
    assert (node.boot_id(), labels(lab)[LAYOUT], cordoned(lab)) == (boot_id, "all-disabled", set())


def test_a_run_on_deckhouse_passes_only_once_the_platform_has_applied_the_sharing(make_lab):
    lab = make_lab(gpu1="current")
    Operator(lab).define(crds.deckhouse())
    spec = {"nodeType": "Static"}
    lab.apply({"apiVersion": "deckhouse.io/v1", "kind": "NodeGroup", "metadata": {"name": "gpu"}, "spec": spec})
    lab.kubectl("label", "node", "gpu1", "node.deckhouse.io/group=gpu")
    sliced = {"mode": "time_slicing", "replicas": 3}
    report = play(lab, "stack", rollout_sharing=sliced, rollout_verify_timeout=3, succeeds=False)
    assert "gpu1 offers 2 nvidia.com/gpu, not 6 nvidia.com/gpu" in report["error"]
    assert lab.get("nodegroup", "gpu")["spec"]["gpu"]["timeSlicing"] == {"partitionCount": 3}

    config = {"version": "v1", "sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 3}]}}}
    lab.node("gpu1").write("/etc/nvidia-device-plugin/config.yaml", json.dumps(config))
    lab.node("gpu1").sh("systemctl restart nvidia-device-plugin")
    play(lab, "stack", rollout_sharing=sliced)
