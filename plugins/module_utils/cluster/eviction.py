"""Evicts one pod through the Eviction API, and explains why a pod could not be evicted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import RolloutError
from .client import ApiError, Kube, api_path
from .pods import Pod

# For each kind of blocker: the problem, and the fix.
_MESSAGES = {
    "budget": ("is protected by the PodDisruptionBudget {budgets}", "Add a replica or loosen the PodDisruptionBudget."),
    "several-budgets": (
        "matches several PodDisruptionBudgets ({budgets}), so the API server never evicts it",
        "Change their selectors so that each pod matches only one PodDisruptionBudget.",
    ),
    "job": (
        "is a job, and would lose its work",
        "Run again when the job has ended, raise rollout_job_timeout, or consent with rollout_evict_jobs: true "
        "(the module options job_timeout and evict_jobs).",
    ),
    "bare-pod": (
        "has no controller to replace it",
        "Remove bare pods, or consent with rollout_evict_bare_pods: true (the module option force).",
    ),
    "empty-dir": (
        "would lose its emptyDir data",
        "Consent with rollout_delete_emptydir_data: true (the module option delete_emptydir_data).",
    ),
    "still-running": ("has not finished", "Run again later, or raise the timeout in rollout_wait_for."),
    "terminating": ("has not terminated", "Check the pod's finalizers and grace period, and the node's kubelet."),
    "refused": ("could not be evicted", "Run again when that is resolved."),
}
_NAMED_IN_MESSAGE = 5


class Obstacle(NamedTuple):
    kind: str
    pod: str
    budgets: Sequence[str] = ()
    detail: str = ""

    def __str__(self) -> str:
        problem = _MESSAGES[self.kind][0].format(budgets=", ".join(self.budgets))
        return f"pod {self.pod} {problem}" + (f" ({self.detail})" if self.detail else "")


class Blocked(RolloutError):
    """The drain cannot go on, through no fault of the node."""

    def __init__(self, cause: str, fix: str, obstacles: Sequence[Obstacle] = ()) -> None:
        blockers = [{"kind": item.kind, "pod": item.pod, "budgets": list(item.budgets)} for item in obstacles]
        super().__init__(cause, fix, blockers=blockers)

    @classmethod
    def by(cls, node: str, obstacles: Sequence[Obstacle], after: float | None = None) -> Blocked:
        named = [str(item) for item in obstacles[:_NAMED_IN_MESSAGE]]
        if len(obstacles) > len(named):
            named.append(f"and {len(obstacles) - len(named)} more")
        waited = "" if after is None else f" after {after:g} s"
        fixes = dict.fromkeys(_MESSAGES[item.kind][1] for item in obstacles)
        return cls(f"The drain of {node} is blocked{waited}: {'; '.join(named)}.", " ".join(fixes), obstacles)


def evict(kube: Kube, pod: Pod, pdbs: Sequence[str]) -> Obstacle | None:
    """None if the pod is on its way out, or gone. `pdbs` are the PodDisruptionBudgets that cover it."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        # A StatefulSet's replacement has the same name, and may already run on another node.
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    try:
        kube.request("POST", api_path("v1", "pods", pod.namespace, pod.name) + "/eviction", body, retry_refusals=False)
    except ApiError as error:
        return _obstacle(error, pod, pdbs)
    return None


def _obstacle(error: ApiError, pod: Pod, pdbs: Sequence[str]) -> Obstacle | None:
    message = error.message
    causes = {cause.get("reason") for cause in error.body.get("details", {}).get("causes", ())}
    if error.status == 404 or (error.status == 409 and "UID" in message):
        return None
    if error.status == 401 or (error.status == 403 and "cannot create resource" in message):
        raise error
    if error.status == 500 and "more than one PodDisruptionBudget" in message:
        return Obstacle("several-budgets", pod.key, pdbs)
    if "NamespaceTerminating" in causes:
        return Obstacle("terminating", pod.key, detail="its namespace is being deleted")
    if "DisruptionBudget" in causes or (error.status == 403 and "poddisruptionbudget" in message.lower()):
        return Obstacle("budget", pod.key, pdbs)
    # Throttling, a webhook or a busy server. These may be temporary, so the caller tries again.
    return Obstacle("refused", pod.key, pdbs, message or f"HTTP {error.status}")
