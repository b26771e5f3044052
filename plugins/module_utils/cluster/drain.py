"""Cordons and drains a node. The least disruptive steps come first, because a blocked drain is undone."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Callable

from ..errors import RolloutError
from ..phrases import some
from . import operands
from .blockers import PdbIndex, blockers_of
from .client import Json, Unreachable
from .clock import Deadline, timestamp
from .dra import DRA_GPU, claimed_devices, published_devices
from .eviction import Blocked, Obstacle, evict
from .lease import LeaseLost
from .managed_node import ManagedNode, annotation_patch
from .node_annotations import DEFERRED, CordonAnnotation, deferral_annotation, other_cordon_managers
from .pods import Pod

# After a reboot the kubelet reports the new boot, or the node turns NotReady, within this time.
_BOOT_REPORT_SECONDS = 90


@dataclass(frozen=True)
class DrainOptions:
    holder: str = ""
    rollout: str | None = None
    boot_id: str | None = None
    timeout: float = 600
    force: bool = False
    evict_jobs: bool = False
    delete_emptydir_data: bool = False
    wait_selector: str | None = None
    wait_timeout: float = 3600
    evict_after_wait: bool = False
    job_timeout: float = 0
    # Return as soon as the cordoned node has pods to wait for, or in any case.
    leave_waiting: bool = False
    only_cordon: bool = False
    time_limit: float | None = None  # for all waits together
    defer: bool = False
    pause_operands: bool = True
    # The node was drained earlier in this maintenance and may be half changed. It had these GPUs then.
    recheck: bool = False
    earlier: Mapping[str, int] = field(default_factory=dict)


class Drain:
    def __init__(self, node: ManagedNode, options: DrainOptions) -> None:
        self._node = node
        self._options = options
        self._evicted: dict[str, Pod] = {}
        self._seen: set[str] = set()
        self._overdue: set[str] = set()  # UIDs of pods that outlasted wait_for, with on_timeout: evict
        self._stayed_cordoned = options.recheck and node.our_cordon is not None and node.our_cordon.emptied
        self._clock = Deadline(0)
        self._report: Json = {
            "deferred": False,
            "waiting": False,
            "awaited": [],
            "blockers": [],
            "gpu_holders": [],
            "wait_seconds": 0.0,
        }

    def run(self) -> Json:
        self._check_machine()
        try:
            self._drain()
        except Blocked as blocked:
            self._give_up(blocked)
        except (Unreachable, LeaseLost):
            raise
        except RolloutError as error:
            self._undo()
            error.details.update(self._result())
            raise
        return {**self._result(), "drain_seconds": round(max(0, self._clock.elapsed - self._report["wait_seconds"]), 1)}

    def _result(self) -> Json:
        result = self._node.result()
        evicted = sorted(pod.key for pod in self._evicted.values())
        diff = {
            "before": {**result["diff"]["before"], "pods": evicted},
            "after": {**result["diff"]["after"], "pods": []},
        }
        return {
            **result,
            **self._report,
            "changed": result["changed"] or bool(evicted),
            "evicted": evicted,
            "allocatable": annotation.gpus if (annotation := self._node.annotation) else {},
            "diff": diff,
        }

    def _drain(self) -> None:
        node = self._node
        self._refuse_others_cordon()
        self._take_over()
        if self._options.time_limit is not None and self._options.time_limit <= 0:
            raise Blocked(f"The deadline passed before the drain of {node.name} began.", "Run the playbook again.")
        pods = node.pods()
        if self._options.recheck:
            # Whatever comes of this drain, a half-changed node must take no more pods.
            self._cordon(pods)
        if self._was_drained() and not node.ready:
            self._drain_without_kubelet()
            return
        awaited = {pod.uid for pod in (*self._selected(), *self._jobs(pods))}
        leaving = [pod for pod in pods if not self._stays(pod)]
        self._refuse_permanent([pod for pod in leaving if pod.uid not in awaited], self._pdbs(leaving))
        self._cordon(pods)
        if node.check_mode:
            self._dry_run(leaving, awaited)
            return
        if not self._wait_for_work():
            return
        self._stop_waiting()
        deadline = self._deadline(self._options.timeout)
        self._wait_for_pdbs(deadline)
        self._stop_operands(operands.CLIENTS, deadline)
        self._evict_all(deadline)
        self._stop_operands(operands.DRA_DRIVER, deadline)
        self._finish()

    def _drain_without_kubelet(self) -> None:
        """Drains a NotReady node, without waiting for pods that no kubelet will terminate.

        Evicting them still needs the usual consents.
        """
        if not self._require_own_cordon().emptied and not self._node.check_mode:
            if not self._wait_for_work():
                return
            self._evict_all(self._deadline(self._options.timeout), until_gone=False)
        self._pause([*operands.CLIENTS, *operands.DRA_DRIVER])

    def _deadline(self, seconds: float) -> Deadline:
        limit = self._options.time_limit
        return Deadline(seconds if limit is None else max(0, min(seconds, round(limit - self._clock.elapsed))))

    def _stays(self, pod: Pod) -> bool:
        """Whether the drain leaves this pod alone.

        A controller's pod that started despite the cordon tolerates it, and would be back at once. It is left alone
        unless it may use a GPU.
        """
        return pod.stays or (self._stayed_cordoned and pod.controller is not None and not pod.may_use_gpus)

    def _check_machine(self) -> None:
        node, wanted = self._node, self._options.boot_id
        if not wanted:
            return
        # We may have rebooted this node ourselves, and its kubelet may be late or broken.
        resuming = self._was_drained()
        for _attempt in Deadline(min(self._options.timeout, _BOOT_REPORT_SECONDS) if resuming else 0).attempts():
            if resuming:
                node.refresh()
            if node.boot_id == wanted or (resuming and not node.ready):
                return
        raise RolloutError(
            f"Node {node.name} of the cluster at {node.kube.server} is not this host: "
            f"its boot ID is {node.boot_id or 'unknown'}, and the host's is {wanted}.",
            "Check that the kubeconfig and context are for this host's cluster, and that its kubelet is running.",
        )

    def _was_drained(self) -> bool:
        annotation = self._node.our_cordon
        return annotation is not None and (annotation.drained or annotation.failure is not None)

    def _refuse_others_cordon(self) -> None:
        node = self._node
        if node.cordoned and not node.our_cordon:
            who = ", ".join(other_cordon_managers(node.raw))
            raise Blocked(
                f"Node {node.name} was cordoned by someone else{f' (field manager {who})' if who else ''}.",
                "The node is left alone. Run again once it has been uncordoned.",
            )

    def _take_over(self) -> None:
        holder = self._options.holder

        def decide() -> Json | None:
            annotation = self._node.our_cordon
            return (
                annotation_patch(replace(annotation, holder=holder))
                if annotation and holder and holder != annotation.holder
                else None
            )

        self._node.change(decide)
        # Only bookkeeping: a second run on a drained node has changed nothing.
        self._node.changed = False

    def _require_own_cordon(self) -> CordonAnnotation:
        annotation = self._node.our_cordon
        if annotation is None:
            raise Blocked(
                f"Someone else uncordoned {self._node.name}, or took over its cordon, during the drain.",
                "Find out who else is working on the node, then run again.",
            )
        return annotation

    def _pdbs(self, pods: Collection[Pod]) -> PdbIndex:
        return PdbIndex.read(self._node.kube, sorted({pod.namespace for pod in pods}))

    def _refuse_permanent(self, pods: Collection[Pod], pdbs: PdbIndex) -> None:
        """Raises Blocked for the blockers that waiting cannot resolve."""
        options = self._options
        allowed = {
            "budget": True,
            "job": options.evict_jobs,
            "bare-pod": options.force,
            "empty-dir": options.delete_emptydir_data,
        }
        found = [
            Obstacle(**item)
            for pod in pods
            for item in blockers_of(pod, pdbs)
            if not allowed.get(item["kind"]) and not (item["kind"] == "job" and pod.uid in self._overdue)
        ]
        if found:
            raise Blocked.by(self._node.name, found)

    def _cordon(self, pods: Collection[Pod]) -> None:
        node = self._node

        def decide() -> Json | None:
            self._refuse_others_cordon()
            if node.our_cordon:
                return None
            options, stale = self._options, node.annotation
            if stale and (stale.paused or stale.failure is not None or options.recheck):
                # With its operands paused or its driver changed, the node's present counts say nothing.
                annotation = stale
            elif options.recheck:
                annotation = CordonAnnotation.for_gpus(options.earlier)
            else:
                offered = {**node.allocatable, DRA_GPU: published_devices(node.kube, node.name).get(node.name, 0)}
                annotation = replace(
                    CordonAnnotation.for_gpus(offered), plugins=operands.serving(operands.PLUGINS, pods)
                )
            annotation = replace(
                annotation, since=timestamp(node.kube.now()), holder=options.holder, rollout=options.rollout
            )
            waiting = not (options.recheck or annotation.paused or annotation.failure is not None)
            return annotation_patch(
                replace(annotation, waiting=waiting, drained=options.recheck, emptied=False), cordoned=True
            )

        if node.change(decide):
            node.event("RolloutCordoned", f"Cordoned for maintenance by {self._options.holder or 'gpufleet.rollout'}.")

    def _dry_run(self, leaving: Collection[Pod], awaited: Collection[str]) -> None:
        """Reports what the drain would do. PDBs are only listed, since they may allow the eviction later."""
        self._report["awaited"] = sorted(pod.key for pod in leaving if pod.uid in awaited)
        if self._options.only_cordon:
            return
        pdbs = self._pdbs(leaving)
        self._evicted = {pod.uid: pod for pod in leaving if pod.uid not in awaited and not pod.terminating}
        self._report["blockers"] = [
            item for pod in self._evicted.values() for item in blockers_of(pod, pdbs) if item["kind"] == "budget"
        ]
        self._pause([*operands.CLIENTS, *operands.DRA_DRIVER])

    def _running(self, pods: Iterable[Pod]) -> list[Pod]:
        # Without a kubelet, a pod that is being deleted stays for ever.
        running = (pod for pod in pods if not pod.finished and (self._node.ready or not pod.terminating))
        return [pod for pod in running if not self._stays(pod)]

    def _selected(self) -> list[Pod]:
        selector = self._options.wait_selector
        return self._running(self._node.pods(selector)) if selector else []

    def _jobs(self, pods: Iterable[Pod]) -> list[Pod]:
        """The jobs to wait for. With a job_timeout of 0 there are none: jobs then block the drain before the cordon."""
        options = self._options
        if options.evict_jobs or not (options.job_timeout or options.leave_waiting):
            return []
        return [pod for pod in self._running(pods) if pod.is_job and pod.uid not in self._overdue]

    def _wait_for_work(self) -> bool:
        """Waits for the selected pods and the jobs to finish.

        Returns False if they are still running and the caller has chosen to do the waiting itself.
        """
        options = self._options
        if options.leave_waiting:
            running = sorted({pod.key for pod in (*self._selected(), *self._jobs(self._node.pods()))})
            self._report.update(awaited=running, waiting=bool(running) or options.only_cordon)
            return not self._report["waiting"]
        deadline = self._deadline(options.wait_timeout)
        if late := self._wait_for(self._selected, deadline):
            if not options.evict_after_wait or deadline.seconds < options.wait_timeout:
                obstacles = [Obstacle("still-running", pod.key) for pod in late]
                raise Blocked.by(self._node.name, obstacles, deadline.seconds)
            self._overdue = {pod.uid for pod in late}
        deadline = self._deadline(options.job_timeout)
        if late := self._wait_for(lambda: self._jobs(self._node.pods()), deadline):
            raise Blocked.by(self._node.name, [Obstacle("job", pod.key) for pod in late], deadline.seconds)
        return True

    def _wait_for(self, find: Callable[[], list[Pod]], deadline: Deadline) -> list[Pod]:
        """Returns the pods that still run at the deadline."""
        running = find()
        if not running:
            return []
        names = sorted(pod.key for pod in running)
        self._report["awaited"] += names
        self._node.event("RolloutWaiting", f"Waiting up to {deadline.seconds:g} s for {some(names)}.")
        for _attempt in deadline.attempts():
            if not (running := find()):
                break
            self._node.refresh()
            self._require_own_cordon()
        self._report["wait_seconds"] += round(deadline.elapsed, 1)
        return running

    def _stop_waiting(self) -> None:
        def decide() -> Json | None:
            annotation = self._require_own_cordon()
            return (
                annotation_patch(replace(annotation, waiting=False, rollout=self._options.rollout))
                if annotation.waiting
                else None
            )

        self._node.change(decide)

    def _leaving(self) -> list[Pod]:
        """The pods that still have to leave. Raises Blocked if the cordon is no longer ours."""
        self._node.refresh()
        self._require_own_cordon()
        # A replacement that lands on a cordoned node tolerates the cordon or names the node, and would do so again.
        replaced = {pod.controller["uid"] for pod in self._evicted.values() if pod.controller}
        leaving = [pod for pod in self._node.pods() if not self._stays(pod)]
        self._seen.update(pod.uid for pod in leaving if not pod.controller or pod.controller["uid"] not in replaced)
        return [pod for pod in leaving if pod.uid in self._seen]

    def _wait_for_pdbs(self, deadline: Deadline) -> None:
        """Waits, without evicting anything, while a PDB refuses although all its pods are healthy.

        It is still worth the wait: some operators answer a cordon by moving their primary or adding a replica.
        """
        for _attempt in deadline.attempts():
            pods = self._leaving()
            pdbs = self._pdbs(pods)
            self._refuse_permanent(pods, pdbs)
            stuck = [
                Obstacle("budget", pod.key, [pdb.key])
                for pod in pods
                for pdb in pdbs.matching(pod)
                if pdb.refuses(pod) and pdb.all_healthy
            ]
            if not stuck:
                return
        raise Blocked.by(self._node.name, stuck, deadline.seconds)

    def _pause(self, group: Sequence[str]) -> None:
        def decide() -> Json | None:
            annotation = self._require_own_cordon()
            running = operands.labelled(self._node.labels, group, "true")
            if not running or not self._options.pause_operands:
                return None
            labels = dict.fromkeys(running, operands.PAUSED)
            return annotation_patch(replace(annotation, paused=sorted({*annotation.paused, *running})), labels=labels)

        self._node.change(decide)

    def _stop_operands(self, group: Sequence[str], deadline: Deadline) -> None:
        self._pause(group)
        paused = [label for label in self._require_own_cordon().paused if label in group]
        if not (paused and self._options.pause_operands):
            return
        for _attempt in deadline.attempts():
            left = operands.pods_of(paused, self._node.pods())
            if not left:
                return
            # A driver pod that starts meanwhile sets the labels back to "true".
            self._node.refresh()
            self._pause(group)
        obstacles = [Obstacle("terminating", pod.key, detail="a paused GPU Operator operand") for pod in left]
        raise Blocked.by(self._node.name, obstacles, deadline.seconds)

    def _evict_all(self, deadline: Deadline, until_gone: bool = True) -> None:
        for _attempt in deadline.attempts():
            pods = [pod for pod in self._leaving() if until_gone or not pod.terminating]
            if not pods:
                return
            refusals = self._evict([pod for pod in pods if not pod.terminating])
            if permanent := [item for item in refusals if item.kind == "several-budgets"]:
                raise Blocked.by(self._node.name, permanent)
        if left := refusals or [Obstacle("terminating", pod.key) for pod in self._leaving()]:
            raise Blocked.by(self._node.name, left, deadline.seconds)

    def _evict(self, pods: Collection[Pod]) -> list[Obstacle]:
        """Evicts the pods that a PDB covers, then the rest.

        If a PDB blocks the drain, the rest have then not been evicted for nothing.
        """
        pdbs = self._pdbs(pods)
        self._refuse_permanent(pods, pdbs)
        pod_pdbs = {pod.uid: [pdb.key for pdb in pdbs.matching(pod)] for pod in pods}
        refusals: list[Obstacle] = []
        for has_pdb in (True, False):
            for pod in pods:
                if bool(pod_pdbs[pod.uid]) != has_pdb:
                    continue
                if refusal := evict(self._node.kube, pod, pod_pdbs[pod.uid]):
                    refusals.append(refusal)
                else:
                    self._evicted[pod.uid] = pod
            if refusals:
                break
        return refusals

    def _finish(self) -> None:
        node = self._node

        def decide() -> Json | None:
            annotation = self._require_own_cordon()
            done = replace(annotation, drained=True, emptied=True)
            return None if annotation == done else annotation_patch(done, annotations={DEFERRED: None})

        staying = [pod for pod in node.pods() if not pod.finished]
        claimed = claimed_devices(node.kube) if any("resourceClaims" in pod.spec for pod in staying) else {}
        self._report["gpu_holders"] = sorted(pod.key for pod in staying if pod.gpus(claimed) or pod.sees_gpus_unasked)
        if returned := sorted(pod.key for pod in staying if not self._stays(pod)):
            node.warnings.append(f"These pods came back to {node.name} despite the cordon: {', '.join(returned)}.")
        if node.change(decide):
            node.event("RolloutDrained", f"Drained; pods evicted: {len(self._evicted)}.")

    def _undo(self) -> bool:
        """Put the node back in service, unless an earlier run may have begun to change it."""
        if not self._node.check_mode:
            self._node.refresh()
        if self._was_drained() or self._options.recheck:
            return False
        if self._node.changed or self._node.our_cordon:
            self._node.restore_operands()
            self._node.uncordon()
        return True

    def _give_up(self, blocked: Blocked) -> None:
        node = self._node
        untouched = self._undo()
        if untouched and not node.cordoned:
            now = timestamp(node.kube.now())

            def decide() -> Json | None:
                note = deferral_annotation(node.raw, now, blocked.cause)
                noted = node.raw["metadata"].get("annotations", {}).get(DEFERRED) == note
                return None if noted else {"metadata": {"annotations": {DEFERRED: note}}}

            node.change(decide)
        if untouched:
            node.event("RolloutDeferred", blocked.cause, warning=True)
        self._report.update(blocked.details)
        if untouched and self._options.defer:
            self._report.update(deferred=True, msg=str(blocked))
            return
        kept = "" if untouched else " The node stays cordoned, since it may be half changed."
        raise RolloutError(blocked.cause + kept, blocked.fix, **self._result())
