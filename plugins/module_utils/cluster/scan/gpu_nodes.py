"""The GPU nodes, indexed so that finding those that a pod may run on costs the same for 50 nodes as for 5,000."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ..fields import entries, part
from ..gpu_labels import has_gpu_label
from ..selectors import NODE_NAME, Requirement
from ..tolerations import Taint, Toleration, hard_taints, tolerates
from .objects import Item, Json, labels_of
from .placement import Placement

_NVIDIA = "nvidia.com/"
# These come and go with a node's health, or are tolerated by admission on a pod's behalf.
TRANSIENT_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", _NVIDIA)


class Hardware(NamedTuple):
    driver: str  # empty where not known
    gpus: tuple[str, ...]


def is_gpu_node(item: Item) -> bool:
    labels = labels_of(part(item.body, "metadata"))
    return has_gpu_label(labels) or any(name.startswith(_NVIDIA) for name in part(item.body, "status", "capacity"))


def hardware_of(known: Json, labels: dict[str, str]) -> Hardware:
    """What was read on the node itself, else what GPU Feature Discovery says of it."""
    fields = (labels.get(f"nvidia.com/cuda.driver.{field}") for field in ("major", "minor", "rev"))
    driver = known.get("driver") or labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, fields))
    gpus = known.get("gpus") or filter(None, [labels.get("nvidia.com/gpu.product")])
    return Hardware(driver, tuple(sorted(set(gpus))))


class GpuNodes:
    """An index of the GPU nodes. A set of nodes is an integer, with one bit for each node."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._by_label: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._by_taint: dict[Taint, int] = defaultdict(int)
        self._by_hardware: dict[Hardware, int] = defaultdict(int)
        self._matching: dict[Requirement, int] = {}
        self._undescribed = 0

    def __len__(self) -> int:
        return len(self._names)

    def add(self, name: str, known: Json, node: Item | None) -> None:
        """Adds a node. If its Node object is not known, every pod is assumed to be able to run on it."""
        bit = 1 << len(self._names)
        self._names.append(name)
        labels = labels_of(part(node.body, "metadata")) if node else {}
        self._by_hardware[hardware_of(known, labels)] |= bit
        self._undescribed |= 0 if node else bit
        for key, value in {**labels, NODE_NAME: name}.items():
            self._by_label[key][value] |= bit
        for taint in hard_taints(entries(node.spec, "taints"), TRANSIENT_TAINTS) if node else ():
            self._by_taint[taint] |= bit

    @property
    def _all(self) -> int:
        return (1 << len(self._names)) - 1

    def _match(self, requirement: Requirement) -> int:
        if requirement not in self._matching:
            by_value = self._by_label.get(requirement.key, {})
            # A node has one value for a key, so these sums never carry.
            values = requirement.values if requirement.operator == "In" else by_value
            nodes = sum(by_value.get(value, 0) for value in values if requirement.accepts(value))
            without = self._all - sum(by_value.values()) if requirement.accepts(None) else 0
            self._matching[requirement] = nodes | without
        return self._matching[requirement]

    def named(self, name: str) -> int:
        return self._by_label[NODE_NAME].get(name, 0)

    def open_to(self, placement: Placement, tolerations: tuple[Toleration, ...]) -> int:
        nodes = self._undescribed
        for term in placement.terms:
            fitting = self._all
            for requirement in term:
                fitting &= self._match(requirement)
            nodes |= fitting
        for taint, tainted in self._by_taint.items():
            if not tolerates(tolerations, [taint]):
                nodes &= ~tainted
        return nodes

    def summary(self, nodes: int) -> list[Json]:
        """For each kind of hardware among `nodes`: how many have it, and the name of one."""
        return [
            {
                "driver": hardware.driver,
                "gpus": list(hardware.gpus),
                "count": bin(chosen).count("1"),
                "example": self._names[(chosen & -chosen).bit_length() - 1],
            }
            for hardware, having in self._by_hardware.items()
            if (chosen := nodes & having)
        ]
