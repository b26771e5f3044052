"""Clusters and nodes with just the facts that the GPU Operator's planner reads."""

from datetime import date

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.facts import blank_facts
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.plan import (
    OperatorRequest,
    SelectedNode,
    plan_gpu_operator,
)
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix

TODAY = date(2026, 12, 25)
HOST_MANAGED = {"driver.enabled": False, "toolkit.enabled": False}
CHART_MANAGED = {
    "driver.enabled": True,
    "driver.version": "580.126.20",
    "toolkit.enabled": True,
    "toolkit.version": "v1.19.1",
}


def operator(version="26.7.0", settings=HOST_MANAGED, **facts):
    known = {"version": version, "release": "gpu-operator", "managed_by": "helm", "status": "deployed", "revision": 3}
    settings = {"dcgmExporter.enabled": True, "mig.strategy": "single", **settings}
    return {**blank_facts("gpu-operator"), **known, "ready": True, "workloads": [], "settings": settings, **facts}


def k8s_node(runtime="containerd://2.1.9", labels=None, **facts):
    return {
        "gpu_node": True,
        "ready": True,
        "runtime": runtime,
        "os_image": "Ubuntu 24.04.3 LTS",
        "labels": labels or {},
        "allocatable": {"nvidia.com/gpu": 2},
        "gpu_pods": 0,
        "cordon": None,
        **facts,
    }


def host(sharing=None, device="20B5", instances=(), driver="580.178.04", owner="packages", config=None, **fields):
    gpu = {
        "device_id": device,
        "model": None,
        "bound_driver": "nvidia",
        "mig_mode": "enabled" if instances else "disabled",
        "mig_instances": [{"profile": profile} for profile in instances],
    }
    facts = {
        "gpus": [gpu, gpu],
        "driver": {"owner": owner, "loaded": driver, "cdmm": None},
        "toolkit": {"owner": owner},
        "containerd": config and {"config_files": [{"path": "/etc/containerd/config.toml", "text": config}]},
    }
    own = owner == "packages"
    return SelectedNode(facts=facts, sharing=sharing, **{"host_driver": own, "host_toolkit": own, **fields})


def cluster(facts, k8s_nodes, kubernetes="1.35.2", problems=(), prometheus=()):
    nodes = {name: {**node, "name": name} for name, node in k8s_nodes.items()}
    return {
        "uid": "u",
        "kubernetes": kubernetes,
        "nodes": nodes,
        "operator": facts,
        "problems": problems,
        "prometheus": list(prometheus),
    }


def plan(facts, nodes=None, k8s_nodes=None, kubernetes="1.35.2", problems=(), prometheus=(), **request):
    nodes = {"a": host()} if nodes is None else nodes
    known = cluster(facts, {name: k8s_node() for name in nodes} | (k8s_nodes or {}), kubernetes, problems, prometheus)
    return plan_gpu_operator(load_matrix(), OperatorRequest(known, nodes, TODAY, **request))


def found(result, severity="error"):
    return {(item["id"], item["subject"]) for item in result.findings if item["severity"] == severity}


def outline(steps):
    return [(step["component"], step["from"], step["to"]) for step in steps]
