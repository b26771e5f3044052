"""The Lease that lets one rollout at a time work on a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from ..errors import RolloutError
from .client import Conflict, Json, Kube, NotFound, api_path, connect
from .clock import Deadline, seconds_between, timestamp

NAMESPACE = "kube-system"
NAME = "gpufleet-rollout"
DURATION_SECONDS = 120
RENEWAL_SECONDS = 15
# The Lease also carries pause and abort requests, and the rollout's progress.
PAUSED = "rollout.gpufleet.io/paused"
ABORTED = "rollout.gpufleet.io/aborted"
PROGRESS = "rollout.gpufleet.io/progress"
_RUN = "rollout.gpufleet.io/run"
_PATH = api_path("coordination.k8s.io/v1", "leases", NAMESPACE, NAME)
_MAX_CONFLICTS = 20


def manage_lease(params: Mapping[str, Any], check_mode: bool) -> Json:
    state = params["state"]
    # In the middle of a run a silent API server is restarting; at its start, the address is more likely wrong.
    kube = connect(params, patience={"held": DURATION_SECONDS, "absent": RENEWAL_SECONDS}.get(state))
    lease = Lease(kube, params["holder"], params["run_id"])
    if check_mode:
        return lease.status()
    return {"present": lease.acquire, "held": lease.renew, "absent": lease.release}[state]()


class LeaseLost(RolloutError):
    """This run has lost the Lease. Another run may hold it by now, so nothing more may be changed or undone."""

    def __init__(self) -> None:
        super().__init__(
            "This run has lost the cluster's Lease.",
            "Check with gpufleet.rollout.status that no other rollout is running, then run again.",
        )


class LeaseTaken(RolloutError):
    """Another run holds the Lease, and was seen to renew it."""


def read_lease(kube: Kube) -> Json:
    """The Lease, or an empty dictionary if there is none."""
    return kube.find(_PATH) or {}


def annotations_of(lease: Json) -> dict[str, str]:
    return dict(lease.get("metadata", {}).get("annotations") or {})


def live_holder(kube: Kube, lease: Json) -> str:
    """The Lease's holder, or an empty string if it has none or has expired."""
    return _holder(lease) if lease and _age(kube, lease) <= _duration(lease) else ""


def silent_seconds(kube: Kube, lease: Json) -> int:
    """The age of the last renewal, once two in a row have been missed. Otherwise 0."""
    age = _age(kube, lease)
    return round(age) if age > 3 * RENEWAL_SECONDS else 0


def annotate(kube: Kube, changes: Callable[[Json], Mapping[str, str | None]]) -> bool:
    """Set or remove the annotations that `changes` derives from the Lease. Returns whether that changed it."""
    for _attempt in range(_MAX_CONFLICTS):
        lease = read_lease(kube)
        wanted = {key: value for key, value in {**annotations_of(lease), **changes(lease)}.items() if value}
        if wanted == annotations_of(lease):
            return False
        if _store(kube, lease, wanted, lease.get("spec", {})):
            return True
    raise RolloutError(
        f"The Lease {NAMESPACE}/{NAME} could not be updated, because another client keeps changing it.", "Run again."
    )


def _store(kube: Kube, lease: Json, annotations: Mapping[str, str], spec: Json) -> bool:
    """Write the Lease, or delete one that has no holder, pause or progress. False if someone else wrote first."""
    metadata = {**lease.get("metadata", {}), "name": NAME, "annotations": annotations}
    body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    try:
        if not lease:
            kube.create(_PATH.rpartition("/")[0], body)
        elif _holder(body) or PAUSED in annotations or PROGRESS in annotations:
            kube.replace(_PATH, body)
        else:
            kube.delete(_PATH, {"preconditions": {"resourceVersion": metadata["resourceVersion"]}})
    except (Conflict, NotFound):
        return False
    return True


class Lease:
    """`holder` is for people to read. Two runs may give the same one, so `run` tells them apart."""

    def __init__(self, kube: Kube, holder: str, run: str) -> None:
        self._kube = kube
        self._holder = holder
        self._run = run

    def status(self) -> Json:
        return self._describe(self._kube.find(_PATH))

    def require(self) -> None:
        """Raises LeaseLost unless this run still holds the Lease."""
        # After an outage of the API server, a running heartbeat renews the Lease within this time.
        for _attempt in Deadline(2 * RENEWAL_SECONDS).attempts():
            lease = self._kube.find(_PATH)
            if not lease or not self._is_ours(lease):
                break
            if live_holder(self._kube, lease):
                return
        raise LeaseLost

    def acquire(self) -> Json:
        """Take the Lease. If another run holds it, wait until it expires, or raise LeaseTaken once it is renewed."""
        first: Json | None = None
        deadline = Deadline(2 * DURATION_SECONDS)
        for _attempt in deadline.attempts():
            lease = self._kube.find(_PATH)
            if lease and _holder(lease) and not self._is_ours(lease):
                first = first or lease
                if lease["spec"] != first["spec"]:
                    raise self._taken(lease)
                # A renewal dated in the future must not keep a dead holder's Lease for ever.
                if max(_age(self._kube, lease), deadline.elapsed) <= _duration(lease):
                    continue
            if self._write(lease or {}):
                return {"held": True, "holder": self._holder, "wait_seconds": round(deadline.elapsed, 1)}
        raise self._taken(self._kube.find(_PATH) or {})

    def renew(self) -> Json:
        """Extend the Lease if it is still ours. A lost one is never taken back: another run may have worked since."""
        for _attempt in range(_MAX_CONFLICTS):
            lease = read_lease(self._kube)
            if not self._is_ours(lease) or self._write(lease):
                break
        return self._describe(lease)

    def release(self) -> Json:
        for _attempt in range(_MAX_CONFLICTS):
            lease = self._kube.find(_PATH)
            if not lease or not self._is_ours(lease):
                break
            kept = {key: value for key, value in annotations_of(lease).items() if key not in (_RUN, ABORTED)}
            if _store(self._kube, lease, kept, {}):
                return self._describe(None)
        return self._describe(lease)

    def publish(self, progress: str) -> None:
        """Store this run's progress on the Lease, for `status`. An empty string removes it."""
        annotate(self._kube, lambda lease: {PROGRESS: progress} if self._is_ours(lease) else {})

    def _is_ours(self, lease: Json | None) -> bool:
        if not lease or not _holder(lease):
            return False
        # The annotation repeats the holder, so that an administrator who writes in a new one takes the Lease away.
        return bool(lease["metadata"].get("annotations", {}).get(_RUN) == f"{self._run} {_holder(lease)}")

    def _write(self, lease: Json) -> bool:
        """Renew or take the Lease. False if someone else wrote first."""
        now, annotations = timestamp(self._kube.now(), micro=True), annotations_of(lease)
        if self._is_ours(lease):
            return _store(self._kube, lease, annotations, {**lease["spec"], "renewTime": now})
        # A pause holds for later runs too. The rest was about the run before.
        kept = {key: value for key, value in annotations.items() if key not in (ABORTED, PROGRESS)}
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": DURATION_SECONDS,
            "acquireTime": now,
            "renewTime": now,
        }
        return _store(self._kube, lease, {**kept, _RUN: f"{self._run} {self._holder}"}, spec)

    def _describe(self, lease: Json | None) -> Json:
        return {"held": self._is_ours(lease), "holder": _holder(lease or {})}

    def _taken(self, lease: Json) -> LeaseTaken:
        since = str(lease.get("spec", {}).get("acquireTime", ""))[:19]
        return LeaseTaken(
            f"Another rollout is working on this cluster: {_holder(lease)} holds the Lease {NAMESPACE}/{NAME}"
            + (f", since {since}Z." if since else "."),
            "gpufleet.rollout.status shows its progress. Let it finish, or end it with gpufleet.rollout.abort.",
            **self._describe(lease),
        )


def _holder(lease: Json) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "")


def _age(kube: Kube, lease: Json) -> float:
    return seconds_between(lease.get("spec", {}).get("renewTime"), kube.now()) or 0


def _duration(lease: Json) -> int:
    return int(lease.get("spec", {}).get("leaseDurationSeconds", DURATION_SECONDS))
