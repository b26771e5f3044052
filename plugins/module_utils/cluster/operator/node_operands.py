"""Starts the Operator's pods on one drained node, and with `replace` deletes those of an earlier revision.

The driver pod is deleted here, as NVIDIA describes for upgrades without its controller. The controller would take
up to two minutes to notice each step, while the GPUs stand idle.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...errors import RolloutError
from ..after_drain import why_not_ready
from ..client import Json, api_path
from ..clock import Deadline
from ..dra import DRA_GPU
from ..driver_upgrades import ENABLED, reassessment
from ..leased import LeasedKube
from ..managed_node import ManagedNode
from ..node_annotations import CordonAnnotation
from ..pods import is_ready
from .gpu_nodes import allocatable_gpus
from .gpu_pod import GpuPod, trouble_of
from .operand_pods import (
    belongs_on,
    is_owned_by,
    manager_may_uncordon,
    newest_revision,
    operands,
    revision_of,
    with_role,
)
from .values import lookup

# What NVIDIA's start-up probe allows for building the driver, and a minute before its first try.
_DRIVER_SECONDS = 1260
_MAX_RESTARTS = 3
_PULL_SECONDS = 120
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName")


def start_operands(params: Mapping[str, Any], check_mode: bool) -> Json:
    kube = LeasedKube(params, check_mode, patience=120)
    node = ManagedNode(kube, params["name"].strip().lower(), check_mode)
    if check_mode:
        node.restore_operands()
    else:
        _Operands(node, params["namespace"], params["timeout"]).start(params["replace"], params["gpu_pod"])
    return node.result()


class _Operands:
    def __init__(self, node: ManagedNode, namespace: str, timeout: float) -> None:
        self._node, self._namespace, self._timeout = node, namespace, timeout
        self._daemon_sets = operands(node.kube, namespace)
        self._newest: dict[str, str | None] = {}
        self._pull_failing: Deadline | None = None

    def start(self, replace: bool, gpu_pod: bool) -> None:
        node = self._node
        if replace:
            self._newest = {item["metadata"]["uid"]: newest_revision(node.kube, item) for item in self._daemon_sets}
            self._replace_driver()
        node.restore_operands()
        if replace:
            self._delete_outdated(self._daemon_sets)
        # Wait only for the essential operands: an exporter that never worked must not keep the node cordoned.
        roles = ("driver", "container-toolkit", *(("operator-validator", "dra-validator") if replace else ()))
        annotation = node.annotation or CordonAnnotation.for_gpus({})
        self._wait(lambda: [*self._unready(roles), *why_not_ready(node, annotation, None, None)], self._timeout)
        resources = list(allocatable_gpus(node.raw))[:1] or [DRA_GPU] * bool(annotation.devices)
        if gpu_pod and resources:
            GpuPod(node.kube, self._namespace, node.name).run(resources, self._timeout)

    def _replace_driver(self) -> None:
        """Replaces the driver pod while the other operands, which hold the driver open, are paused."""
        node, drivers = self._node, with_role(self._daemon_sets, "driver")
        if self._outdated(drivers) and any(map(manager_may_uncordon, drivers)):
            self._wait(self._would_uncordon, min(self._timeout, 60))
        self._delete_outdated(drivers)
        self._wait(self._driver_pending, max(self._timeout, _DRIVER_SECONDS))
        node.change(lambda: reassessment(node.labels))

    def _would_uncordon(self) -> list[str]:
        if (lookup(self._node.raw, "metadata.annotations") or {}).get(ENABLED) == "true":
            return []
        return [f"its annotation {ENABLED} is not true, so a new driver pod would uncordon it"]

    def _driver_pending(self) -> list[str]:
        """What the driver pod is still waiting for. Raises if it keeps crashing or cannot pull its image."""
        for pod in self._pods(with_role(self._daemon_sets, "driver")):
            status = pod.get("status") or {}
            containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
            if is_ready(pod) or self._is_outdated(pod):
                continue
            cannot_pull = any(lookup(item, "state.waiting.reason") in _PULL_FAILURES for item in containers)
            self._pull_failing = (self._pull_failing or Deadline(_PULL_SECONDS)) if cannot_pull else None
            crashes = any(item.get("restartCount", 0) >= _MAX_RESTARTS for item in containers if not item.get("ready"))
            if crashes or (self._pull_failing and self._pull_failing.elapsed > min(self._timeout, _PULL_SECONDS)):
                image = pod["spec"]["containers"][0]["image"]
                raise self._failure(f"its driver pod, with {image}, does not start: {trouble_of(pod)}")
        return self._unready(["driver"])

    def _unready(self, roles: Iterable[str]) -> list[str]:
        wanted = [item for item in with_role(self._daemon_sets, *roles) if belongs_on(item, self._node.raw)]
        pods, reasons = self._pods(wanted), []
        for item in wanted:
            own = [pod for pod in pods if is_owned_by(pod, item) and not self._is_outdated(pod)]
            if not any(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in own):
                why = f" ({trouble_of(own[0])})" if own else ""
                reasons.append(f"it has no ready pod of {item['metadata']['name']}{why}")
        return reasons

    def _pods(self, daemon_sets: list[Json]) -> list[Json]:
        pods = self._node.pods() if daemon_sets else []
        return [pod.raw for pod in pods if any(is_owned_by(pod.raw, item) for item in daemon_sets)]

    def _is_outdated(self, pod: Json) -> bool:
        owners = (owner["uid"] for owner in pod["metadata"]["ownerReferences"])
        return any(self._newest.get(uid) not in (None, revision_of(pod)) for uid in owners)

    def _outdated(self, daemon_sets: list[Json]) -> list[Json]:
        return list(filter(self._is_outdated, self._pods(daemon_sets)))

    def _delete_outdated(self, daemon_sets: list[Json]) -> None:
        node = self._node
        for pod in self._outdated(daemon_sets):
            node.refresh()
            if not (node.our_cordon and node.our_cordon.emptied):
                raise self._failure("it is no longer cordoned and drained by this run")
            node.kube.delete(api_path("v1", "pods", self._namespace, pod["metadata"]["name"]))
            node.changed = True

    def _wait(self, poll: Callable[[], list[str]], seconds: float) -> None:
        for _attempt in Deadline(seconds).attempts():
            self._node.refresh()
            if not (reasons := poll()):
                return
        raise self._failure(f"after {seconds:g} s, {'; '.join(reasons)}")

    def _failure(self, why: str) -> RolloutError:
        return RolloutError(
            f"The GPU Operator's pods did not start on {self._node.name}: {why}.",
            f"See `kubectl --namespace {self._namespace} get pods --field-selector spec.nodeName={self._node.name}`.",
            **self._node.result(),
        )
