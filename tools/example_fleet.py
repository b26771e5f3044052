"""Writes examples/fleet/snapshot.json: an invented fleet with the mix of ages and faults that a real one has."""

import contextlib
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit import scan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import to_json
from tests import fleets

SNAPSHOT = Path(__file__).resolve().parent.parent / "examples/fleet/snapshot.json"
ZONE = "topology.kubernetes.io/zone"
SEED = 7

_MIRRORED_CONFIG = (
    fleets.PLAIN_CONFIG
    + """
[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "/etc/containerd/certs.d"
"""
)


@dataclass(frozen=True)
class Pool:
    name: str
    nodes: int
    gpu: str
    count: int
    system: str
    versions: tuple[str, str, str]  # driver, containerd, toolkit
    managed: bool = False
    nvswitch: bool = False
    mig: tuple[str, ...] = ()


POOLS = (
    Pool("train-a100", 16, "A100", 8, "ubuntu22", ("535.183.01", "1.7.24", "1.17.3"), nvswitch=True),
    Pool("train-h100", 12, "H100", 8, "ubuntu22", ("570.172.08", "1.7.28", "1.17.8"), nvswitch=True),
    Pool("train-b200", 8, "B200", 8, "ubuntu24", fleets.CURRENT, managed=True, nvswitch=True),
    Pool("serve-l40s", 12, "L40S", 4, "rocky9", ("580.126.20", "2.1.5", "1.19.1")),
    Pool("serve-mig", 4, "A100", 2, "ubuntu22", ("535.183.01", "1.7.24", "1.17.3"), mig=("1g.10gb",) * 7),
    Pool("dev-t4", 4, "T4", 1, "debian12", fleets.CURRENT, managed=True),
    Pool("dev-v100", 4, "V100", 4, "ubuntu22", ("535.183.01", "1.7.28", "1.17.8")),
)


def example_fleet(size: int = 60) -> dict[str, Any]:
    """Larger fleets repeat the sixty nodes, faults included, under further numbers."""
    chance, sixty = random.Random(SEED), [(pool, place) for pool in POOLS for place in range(1, pool.nodes + 1)]
    nodes, k8s_nodes, drain, workloads = {}, [], {}, {}
    for index in range(size):
        copy, (pool, place) = index // len(sixty), sixty[index % len(sixty)]
        host = f"{pool.name}-{copy * pool.nodes + place:02}"
        facts = _facts(host, pool, f"{pool.name}-{place:02}")
        gpu_pods = chance.randint(0, pool.count)
        k8s_node = fleets.k8s_node(
            host,
            facts,
            labels={ZONE: f"zone-{'abc'[place % 3]}", "node.kubernetes.io/instance-type": pool.name},
            allocatable={"nvidia.com/gpu": pool.count * max(1, len(pool.mig))},
            gpu_pods=gpu_pods,
            pods=gpu_pods + chance.randint(1, 9),
        )
        k8s_nodes.append(fleets.merged(k8s_node, _NODE_STATES.get(f"{pool.name}-{place:02}", {})))
        if gpu_pods:
            is_job = pool.name.startswith("train")
            name = f"JobSet/ml/{pool.name}-run-{index // 4}" if is_job else f"Deployment/serving/{pool.name}"
            workload = workloads.setdefault(
                name, {"name": name, "job": is_job, "selected": False, "pods": {}, "gpus": {}}
            )
            workload["pods"][host] = workload["gpus"][host] = gpu_pods
        if blocker := _BLOCKERS.get(f"{pool.name}-{place:02}"):
            kind, pod, *budgets = blocker
            drain[host] = [fleets.blocker(kind, f"{pod}-{copy}", *budgets)]
        nodes[host] = fleets.entry(facts, groups=sorted(["gpu_nodes", pool.name.replace("-", "_")]))
    waiver = {
        "id": "cert-manager-end-of-life",
        "reason": "The ingress team replaces it in January.",
        "until": "2027-01-31",
    }
    return fleets.snapshot(
        nodes,
        k8s_nodes=k8s_nodes,
        drain=drain,
        workloads=list(workloads.values()),
        scan=_scan(),
        operator=fleets.operator("26.3.3"),
        addons={"cert_manager": "1.19.2", "cilium": "1.19.4"},
        variables={
            "rollout_kubernetes": "1.35",
            "rollout_operator": "26.7",
            "rollout_max_unavailable": "20%" if size <= len(sixty) else "5%",
            "rollout_topology_label": ZONE,
            "rollout_max_unavailable_per_topology": max(4, size // 50),
        },
        node_variables={"rollout_waivers": [waiver]},
    )


def _scan() -> dict[str, Any]:
    # Findings name their manifest, and the snapshot must not hold a path of this machine.
    with contextlib.chdir(SNAPSHOT.parent):
        return scan(None, {"manifests": "workloads.yml", "kubernetes": "1.35", "as_of": fleets.AS_OF.isoformat()})


_NODE_STATES: dict[str, dict[str, Any]] = {
    "train-b200-06": {"ready": False, "runtime": f"containerd://{fleets.CURRENT[1]}"},
    "serve-l40s-12": {"labels": {"rollout.gpufleet.io/skip": "true"}},
}
_BLOCKERS = {
    "train-a100-03": ("empty-dir", "research/pretrain-worker"),
    "train-h100-02": ("no-room", "research/finetune-70b"),
    "serve-l40s-05": ("budget", "serving/ranker", "serving/ranker"),
    "serve-mig-02": ("several-budgets", "serving/embedder", "serving/embedder", "serving/tier-one"),
    "dev-v100-01": ("bare-pod", "notebooks/scratch"),
}


def _facts(host: str, pool: Pool, model_host: str) -> dict[str, Any] | None:
    """None for a host that does not answer."""
    if model_host == "train-b200-06":
        return None
    upgraded = model_host in ("train-a100-15", "train-a100-16")
    facts: dict[str, Any] = fleets.node_facts(
        host,
        versions=fleets.CURRENT if upgraded else pool.versions,
        managed=pool.managed or upgraded,
        gpu=pool.gpu,
        count=pool.count,
        mig=pool.mig,
        system=pool.system,
        nvswitch=pool.nvswitch,
        journal=fleets.journal() if upgraded else None,
    )
    if pool.system == "rocky9":
        facts["containerd"] = fleets.containerd_facts(pool.versions[1], config=_MIRRORED_CONFIG)
        facts["cdi"] = fleets.cdi_facts(pool.versions[0], pool.count)
    return fleets.merged(facts, _FAULTS.get(model_host, {}))


_FAULTS: dict[str, dict[str, Any]] = {
    # An unattended upgrade has swapped the driver's files under the loaded module.
    "serve-l40s-11": {
        "driver": {
            **fleets.driver_facts("580.178.04"),
            "loaded": "580.126.20",
            "smi_error": "Failed to initialize NVML: Driver/library version mismatch",
        },
        "cdi": fleets.cdi_facts("580.126.20", 4, ["It names the libraries of driver 580.126.20, which are gone."]),
        "reboot": {"owed": True, "reasons": ["Driver 580.126.20 is loaded and 580.178.04 is installed"]},
    },
    "dev-t4-03": {"driver": {"pinned": False}},
    "dev-t4-04": {"driver": {"pinned": False}},
}


if __name__ == "__main__":
    SNAPSHOT.write_text(to_json(example_fleet()))
