"""The driver's upgrade controller, without its two minutes between passes.

It follows pkg/upgrade of NVIDIA/k8s-operator-libs, as controllers/upgrade_controller.go of the Operator 26.7.0 runs it.
"""

from __future__ import annotations

import math
import time
from urllib.parse import quote

from .api import NODES, PODS, Api
from .disturbances import can_evict, cordon, evict
from .objects import (
    DIGEST,
    DRIVER,
    VALIDATOR,
    Json,
    annotations,
    app,
    env,
    is_cordoned,
    is_ending,
    is_ready,
    labels,
    name,
    owner_kind,
    pod_path,
    uid,
    uses_gpu,
)

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
REQUESTED = "nvidia.com/gpu-driver-upgrade-requested"
_REVISION = "controller-revision-hash"
_VALIDATION_SECONDS = 600
_RESTARTS_UNTIL_FAILED = 10


class Upgrades:
    """Each method that is named after a state gives the node's next state, or None to stay."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._since: dict[str, tuple[str, float]] = {}
        self._policy: Json = {}
        self._template: Json = {}
        self._revision = ""
        self._slots = 0
        self._restarts_in_place = False

    def forget(self) -> None:
        for node in self._api.list(NODES):
            self._api.mark(node, "labels", {STATE: None})

    def step(self, policy: Json, daemon_set: Json, *, restarts_in_place: bool) -> None:
        """Move each node on by at most one state."""
        nodes = {name(node): node for node in self._api.list(NODES)}
        pods = [pod for pod in self._api.list(PODS) if app(pod) == DRIVER]
        revisions = [
            item
            for item in self._api.list("/apis/apps/v1/controllerrevisions")
            if any(owner["uid"] == uid(daemon_set) for owner in item["metadata"].get("ownerReferences", ()))
        ]
        status = daemon_set["status"]
        is_seen = status.get("observedGeneration") == daemon_set["metadata"]["generation"]
        if not (revisions and is_seen) or status["desiredNumberScheduled"] != len(pods):
            return
        self._policy, self._template = policy, daemon_set["spec"]["template"]
        self._revision = labels(max(revisions, key=lambda item: item["revision"]))[_REVISION]
        self._restarts_in_place = restarts_in_place
        drivers = {pod["spec"]["nodeName"]: pod for pod in pods if pod["spec"].get("nodeName") in nodes}
        self._slots = self._free_slots([nodes[key] for key in drivers])
        for key, pod in sorted(drivers.items()):
            node = nodes[key]
            state = labels(node).get(STATE) or "unknown"
            if self._since.get(key, ("",))[0] != state:
                self._since[key] = state, time.monotonic()
            handler = getattr(self, "_in_" + state.replace("-", "_"), None)
            if handler and (following := handler(node, pod)):
                self._api.mark(node, "labels", {STATE: following})

    def _free_slots(self, nodes: list[Json]) -> int:
        states = [labels(node).get(STATE, "") for node in nodes]
        limit = self._policy.get("maxUnavailable", "25%")
        limit = math.ceil(int(limit[:-1]) * len(nodes) / 100) if str(limit).endswith("%") else int(limit)
        busy = sum(state not in ("", "upgrade-done", "upgrade-required") for state in states)
        parallel = self._policy.get("maxParallelUpgrades", 1)
        slots = min(parallel - busy if parallel else states.count("upgrade-required"), limit)
        away = sum(is_cordoned(node) or not is_ready(node) for node in nodes) + states.count("cordon-required")
        if away >= limit:
            return 0
        return int(min(slots, limit - away) if limit < len(nodes) else slots)

    def _is_current(self, pod: Json) -> bool:
        return labels(pod)[_REVISION] == self._revision

    def _is_late(self, node: Json, seconds: int | None) -> bool:
        return bool(seconds and time.monotonic() - self._since[name(node)][1] > seconds)

    def _pods(self, node: Json, selector: str = "") -> list[Json]:
        pods = self._api.get(f"{PODS}?labelSelector={quote(selector)}")["items"] if selector else self._api.list(PODS)
        return [pod for pod in pods if pod["spec"].get("nodeName") == name(node)]

    def _clear(self, node: Json, pods: list[Json], rules: Json, otherwise: str) -> str | None:
        if not pods:
            return "pod-restart-required"
        allowed = {"force": rules.get("force", False), "empty_dir": rules.get("deleteEmptyDir", False)}
        if self._is_late(node, rules.get("timeoutSeconds")) or not all(can_evict(pod, **allowed) for pod in pods):
            return otherwise
        evict(self._api, pods)
        return None

    def _finish(self, node: Json) -> str | None:
        if WAS_CORDONED not in annotations(node):
            return "uncordon-required"
        done = {"labels": {STATE: "upgrade-done"}, "annotations": {WAS_CORDONED: None}}
        self._api.patch(f"{NODES}/{name(node)}", {"metadata": done})
        return None

    def _in_unknown(self, node: Json, pod: Json) -> str:
        return self._in_upgrade_done(node, pod) or "upgrade-done"

    def _in_upgrade_done(self, node: Json, pod: Json) -> str | None:
        if self._is_current(pod) and annotations(node).get(REQUESTED) != "true":
            return None
        # Only a cordon that is there now is remembered. One that comes later is lifted at the end.
        if is_cordoned(node):
            self._api.mark(node, "annotations", {WAS_CORDONED: "true"})
        return "upgrade-required"

    def _in_upgrade_required(self, node: Json, pod: Json) -> str | None:
        is_requested = annotations(node).get(REQUESTED) == "true"
        if is_requested:
            self._api.mark(node, "annotations", {REQUESTED: None})
        if labels(node).get(SKIP) == "true" or (self._slots <= 0 and not is_cordoned(node)):
            return None
        self._slots -= 1
        digest = env(pod).get(DIGEST)
        if self._restarts_in_place and not is_requested and digest and digest == env(self._template).get(DIGEST):
            cordon(self._api, node)
            return "pod-restart-required"
        return "cordon-required"

    def _in_cordon_required(self, node: Json, _: Json) -> str:
        cordon(self._api, node)
        return "wait-for-jobs-required"

    def _in_wait_for_jobs_required(self, node: Json, _: Json) -> str | None:
        rules = self._policy.get("waitForCompletion", {})
        jobs = self._pods(node, rules["podSelector"]) if rules.get("podSelector") else []
        is_busy = any(pod["status"]["phase"] in ("Running", "Pending") for pod in jobs)
        return None if is_busy and not self._is_late(node, rules.get("timeoutSeconds")) else "pod-deletion-required"

    def _in_pod_deletion_required(self, node: Json, _: Json) -> str | None:
        otherwise = "drain-required" if self._policy.get("drain", {}).get("enable") else "upgrade-failed"
        pods = [pod for pod in self._pods(node) if uses_gpu(pod)]
        return self._clear(node, pods, self._policy.get("podDeletion", {}), otherwise)

    def _in_drain_required(self, node: Json, _: Json) -> str | None:
        rules = self._policy.get("drain", {})
        selector = ",".join(filter(None, (rules.get("podSelector"), "nvidia.com/gpu-driver-upgrade-drain.skip!=true")))
        pods = [pod for pod in self._pods(node, selector) if owner_kind(pod) != "DaemonSet"]
        return self._clear(node, pods if rules.get("enable") else [], rules, "upgrade-failed")

    def _in_pod_restart_required(self, _: Json, pod: Json) -> str | None:
        if not self._is_current(pod):
            if not is_ending(pod):
                self._api.delete(pod_path(pod))
            return None
        if is_ready(pod):
            return "validation-required"
        containers = [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]
        is_failing = any(not item["ready"] and item["restartCount"] > _RESTARTS_UNTIL_FAILED for item in containers)
        return "upgrade-failed" if is_failing else None

    def _in_validation_required(self, node: Json, _: Json) -> str | None:
        validators = [pod for pod in self._pods(node) if app(pod) == VALIDATOR]
        if validators and all(map(is_ready, validators)):
            return self._finish(node)
        return "upgrade-failed" if validators and self._is_late(node, _VALIDATION_SECONDS) else None

    def _in_upgrade_failed(self, node: Json, pod: Json) -> str | None:
        return self._finish(node) if self._is_current(pod) and is_ready(pod) else None

    def _in_uncordon_required(self, node: Json, _: Json) -> str:
        cordon(self._api, node, on=False)
        return "upgrade-done"
