"""Finds what blocks a pod's eviction: PodDisruptionBudgets (PDBs), and pods that are only evicted with consent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .client import Json, Kube, api_path
from .facts import DrainBlocker
from .pods import Pod
from .selectors import Selector, label_selector, matches

# Each setting that gives consent, and the kind of blocker that it lifts.
CONSENTS = {"evict_jobs": "job", "evict_bare_pods": "bare-pod", "delete_emptydir_data": "empty-dir"}


@dataclass(frozen=True)
class Pdb:
    key: str  # namespace/name
    selector: Selector
    spec: Json
    status: Json

    def refuses(self, pod: Pod) -> bool:
        if not pod.ready:
            if self.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
                return False
            if self.status.get("currentHealthy", 0) >= self.status.get("desiredHealthy", 0) > 0:
                return False
        return bool(self.status.get("disruptionsAllowed", 0) <= 0)

    @property
    def all_healthy(self) -> bool:
        """Whether all its pods are healthy. If it still refuses, waiting for a pod to recover will not help."""
        return bool(self.status.get("currentHealthy", 0) >= self.status.get("expectedPods", 0))


class PdbIndex:
    """PodDisruptionBudgets, indexed by label so that a pod is compared with few of them."""

    def __init__(self, items: Iterable[Json]) -> None:
        self._by_label: dict[tuple[str, str, str], list[Pdb]] = defaultdict(list)
        self._broad: dict[str, list[Pdb]] = defaultdict(list)
        for item in items:
            namespace, spec = item["metadata"]["namespace"], item.get("spec") or {}
            # A missing selector matches nothing; an empty one, the whole namespace.
            if spec.get("selector") is not None:
                wanted = label_selector(spec["selector"])
                key = f"{namespace}/{item['metadata']['name']}"
                self._index(namespace, Pdb(key, wanted, spec, item.get("status") or {}))

    @classmethod
    def read(cls, kube: Kube, namespaces: Iterable[str | None] = (None,)) -> PdbIndex:
        return cls(
            item for name in namespaces for item in kube.list(api_path("policy/v1", "poddisruptionbudgets", name))
        )

    def _index(self, namespace: str, pdb: Pdb) -> None:
        choices = [
            [(namespace, requirement.key, value) for value in set(requirement.values)]
            for requirement in pdb.selector
            if requirement.operator == "In"
        ]
        if not choices:
            self._broad[namespace].append(pdb)
            return
        for label in min(choices, key=lambda labels: sum(len(self._by_label.get(label, ())) for label in labels)):
            self._by_label[label].append(pdb)

    def matching(self, pod: Pod) -> list[Pdb]:
        """The PodDisruptionBudgets that an eviction of this pod has to satisfy."""
        if pod.phase == "Pending" or pod.finished or pod.terminating:
            return []
        namespace, labels = pod.namespace, pod.labels
        candidates = [*self._broad.get(namespace, ())]
        for key, value in labels.items():
            candidates += self._by_label.get((namespace, key, value), ())
        return sorted((pdb for pdb in candidates if matches(pdb.selector, labels)), key=lambda b: b.key)


def blockers_of(pod: Pod, pdbs: PdbIndex) -> list[DrainBlocker]:
    """Everything that blocks the eviction of this pod now, if no consent is given."""
    if pod.stays or pod.finished or pod.terminating:
        return []
    found = []
    pod_pdbs = pdbs.matching(pod)
    if len(pod_pdbs) > 1:
        found.append(DrainBlocker(kind="several-budgets", pod=pod.key, budgets=[pdb.key for pdb in pod_pdbs]))
    elif pod_pdbs and pod_pdbs[0].refuses(pod):
        found.append(DrainBlocker(kind="budget", pod=pod.key, budgets=[pod_pdbs[0].key]))
    if pod.is_job:
        found.append(DrainBlocker(kind="job", pod=pod.key, budgets=[]))
    if pod.controller is None:
        found.append(DrainBlocker(kind="bare-pod", pod=pod.key, budgets=[]))
    if pod.has_empty_dir:
        found.append(DrainBlocker(kind="empty-dir", pod=pod.key, budgets=[]))
    return found
