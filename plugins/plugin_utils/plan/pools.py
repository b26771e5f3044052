"""The pool of each GPU node, and how many of a pool may be out at once."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from ...module_utils.cluster.facts import ClusterNode
from ...module_utils.node.facts import NodeFacts
from ..fleet import Fleet, Node
from ..model.plan import Pool
from ..settings.values import nodes_of

# GPU Feature Discovery adds these to the model where the GPUs are partitioned or shared.
_SHARING = re.compile(r"(-MIG-.*|-SHARED)$")


class Pools:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        # nvidia-smi names no model while the driver is broken, but it does on other nodes with the same GPUs.
        named = ((node, model_of(node.facts)) for node in fleet.nodes.values() if node.facts)
        self._models = {node.gpu_ids: model for node, model in named if model}
        k8s_nodes = fleet.gpu_k8s_nodes
        settings = {**fleet.others, **{node.name: node.settings for node in fleet.nodes.values()}}
        models = {name: _labelled_model(k8s_node) for name, k8s_node in k8s_nodes.items()}
        models |= {node.name: models.get(node.name) or self._model(node) for node in fleet.nodes.values()}
        everyone = k8s_nodes if fleet.cluster else settings
        pools = {name: (name in settings and settings[name].pool) or models.get(name) for name in everyone}
        # By Node name, or by host without a cluster. A node whose pool cannot be told is left out.
        self.of = {name: pool for name, pool in pools.items() if pool}
        amounts: dict[str, set[str]] = defaultdict(set)
        for name, pool in self.of.items():
            if name in settings and (amount := settings[name].pool_max_unavailable):
                amounts[pool].add(amount)
        # Where the groups of one pool disagree, the smallest limit applies.
        self.limits = {
            pool: Pool(size=size, max_unavailable=min(nodes_of(amount, size) for amount in given))
            for pool, size in sorted(Counter(self.of.values()).items())
            for given in [amounts[pool] or {fleet.settings.max_unavailable}]
        }

    def _model(self, node: Node) -> str | None:
        if not node.facts or not node.gpu_ids:
            return None
        known = self._fleet.matrix.gpu(f"10de:{node.gpu_ids[0]}")
        return self._models.get(node.gpu_ids) or (_as_label(known.model) if known else f"10de:{node.gpu_ids[0]}")


def model_of(facts: NodeFacts) -> str | None:
    model = facts["gpus"][0]["model"] if facts["gpus"] else None
    return _as_label(model) if model else None


def _as_label(model: str) -> str:
    """Spells a model as GPU Feature Discovery does, so that nodes with and without its labels share a pool."""
    return "-".join(re.sub(r"[^A-Za-z0-9_. -]", "", model).split())


def _labelled_model(k8s_node: ClusterNode) -> str | None:
    return _SHARING.sub("", k8s_node["labels"].get("nvidia.com/gpu.product", "")) or None
