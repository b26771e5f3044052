"""Can any placement of any declared workload conflict once volumes are mounted with one SELinux label?"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ....findings import Finding, Severity, finding, unknown
from ....phrases import some
from ...client import ApiError, Kube
from ...fields import entries, part
from ..check import Check, Want
from ..journey import Journey, since
from ..objects import NODE, Item, Json, Kind, Ref, annotations_of, declared_in
from ..workloads import WORKLOAD_KINDS, Owners, PodSource, Sighting
from .groups import claim_ref, gather
from .labels import DEFAULT_USER
from .observed import Observed
from .policy import enforced_claims
from .proof import Conflict, Party, Proof
from .storage import CLAIM, CLASS, DRIVER, VOLUME, Storage
from .users import REASON_ANNOTATION, Users

SOURCE = "https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1710-selinux-relabeling"
_NAMESPACE = Kind("", "Namespace")
_OPENSHIFT_LEVEL = "openshift.io/sa.scc.mcs"


def _who(party: Party) -> str:
    where = " in an old revision" if party["revisions"] else f" ({party['origin']})" if party["origin"] else ""
    return f"{party['workload']}{where} wants {party['label']}"


def _one_of_each_first(parties: list[Party]) -> list[Party]:
    """So that a message which is cut short still shows the difference."""
    counts = Counter(party["label"] for party in parties)
    firsts = {party["label"]: party for party in reversed(parties)}
    return sorted(parties, key=lambda party: (firsts[party["label"]] is not party, counts[party["label"]]))


class SelinuxCheck(Check):
    title = "SELinux volume safety"
    component = "selinux"
    kinds = (NODE, _NAMESPACE, DRIVER, CLASS, VOLUME, CLAIM)
    reads_pods = True

    def __init__(self, journey: Journey, owners: Owners, nodes: Mapping[str, Json], is_live: bool) -> None:
        super().__init__(journey, owners)
        self._is_live = is_live
        self._states = {name: facts.get("selinux") for name, facts in nodes.items()}
        self._nodes: dict[str, bool] = {}  # whether its kubelet can be asked
        self._assigning: set[str] = set()
        self._storage = Storage(is_live)
        self._enforced: set[tuple[str, str]] = set()
        self.users = Users()
        self.observed = Observed()

    def wants(self) -> Iterable[Want]:
        return [Want(kind) for kind in (*self.kinds, *WORKLOAD_KINDS)]

    def see(self, item: Item) -> None:
        if item.kind == NODE:
            status = part(item.body, "status")
            is_ready = any(
                c.get("type") == "Ready" and c.get("status") == "True" for c in entries(status, "conditions")
            )
            self._nodes[item.ref.name] = is_ready and bool(
                part(status, "daemonEndpoints", "kubeletEndpoint").get("Port")
            )
        elif item.kind != _NAMESPACE:
            self._storage.see(item)
        elif _OPENSHIFT_LEVEL in annotations_of(item.body):
            self._assigning.add(item.ref.name)

    def see_pods(self, source: PodSource) -> None:
        self.users.see(source)

    def ask(self, kube: Kube) -> None:
        if self._is_off:
            return
        if self.proof.foreign:
            try:
                self._enforced = enforced_claims(kube, self.proof.contracts)
            except ApiError as error:
                self.observed.not_read.append(f"The admission policy: {error.cause}")
        self.observed.ask_events(kube)
        suspects = {node for conflict in self.proof.conflicts for node in conflict["nodes"]}
        nodes = [node for node in self.proof.nodes if self._nodes.get(node) and self._states.get(node) != "disabled"]
        self.observed.ask_kubelets(kube, sorted(nodes, key=lambda node: (node not in suspects, node)))

    @cached_property
    def _node_counts(self) -> dict[str, int]:
        counts = {"enabled": 0, "disabled": 0, "unknown": 0}
        for name in self._nodes or self._states:
            state = self._states.get(name)
            counts["unknown" if state is None else "disabled" if state == "disabled" else "enabled"] += 1
        return counts

    @property
    def _is_off(self) -> bool:
        """Only a live cluster shows that there are no other nodes."""
        is_complete = self._is_live and str(NODE) not in self.missed
        return is_complete and 0 < len(self._nodes) == self._node_counts["disabled"]

    @cached_property
    def proof(self) -> Proof:
        proof = Proof(self.owners, self.users.opaque)
        for group in () if self._is_off else gather(self.users, self._storage, self._assigning):
            proof.add(group)
        for claim in self.users.opaque:
            if claim not in self.users.by_claim:
                proof.add_opaque(claim, self._storage.resolve(*claim))
        proof.finish()
        return proof

    @cached_property
    def _gaps(self) -> dict[Ref, str]:
        # Without these lists every claim would be a gap, and all for one reason.
        if any(str(kind) in self.missed for kind in (CLAIM, VOLUME, CLASS)):
            return {}
        gaps = dict(self.proof.gaps)
        for ref, origin in self._storage.ambiguous.items():
            gaps[ref] = f"the manifests declare it again, and differently, in {origin}"
        for operator, claims in self.proof.foreign.items():
            if free := sorted(set(claims) - self._enforced):
                names = some(map(claim_ref, free))
                gaps.setdefault(operator, f"an operator builds its pods for {names}, so no template shows the next one")
        return gaps

    @cached_property
    def _opt_outs(self) -> list[Json]:
        sightings: dict[Ref, Sighting] = defaultdict(Sighting)
        for ref, sighting in self.users.opt_outs.items():
            sightings[self.owners.top(ref)].merge(sighting)
        reasons = {self.owners.top(ref): reason for ref, reason in self.users.reasons.items()}
        return [
            {"workload": str(workload), "reason": reasons.get(workload), "origin": sighting.origin}
            for workload, sighting in sorted(sightings.items())
            if not sighting.is_history
        ]

    def findings(self) -> Iterator[Finding]:
        yield from map(self._conflict_finding, self.proof.conflicts)
        for workload, gap in self._gaps.items():
            message = f"SELinux volume safety is not proven for {workload}: {gap}."
            fix = "Supply what is missing. For pods that an operator builds, enforce the generated admission policy."
            yield unknown("selinux-unproven", "selinux", str(workload), message, fix, SOURCE)
        yield from map(_opt_out_finding, self._opt_outs)
        for node, counters in self.observed.mismatches.items():
            counted = some(f"{name} = {count}" for name, count in sorted(counters.items()))
            message = f"The kubelet of {node} has counted SELinux label mismatches since it started: {counted}."
            fix = "Look for its pods among the conflicts. If none is there, they were short-lived: enforce the policy."
            yield finding("selinux-kubelet-mismatch", "warning", "selinux", node, message, fix, SOURCE)

    def _conflict_finding(self, conflict: Conflict) -> Finding:
        # ReadWriteOncePod volumes have been mounted with a label since 1.28.
        is_due = conflict["single_pod"] or self.journey.meets("kubernetes", since(1, 37)) is not False
        severity: Severity = "error" if is_due else "warning"
        when = "With SELinux on" + ("" if conflict["single_pod"] else ", from Kubernetes 1.37")
        parties, claims = conflict["workloads"], some(dict.fromkeys(conflict["claims"]))
        if conflict["kind"] == "within-pod":
            message = f"{_who(parties[0])} on {claims}, within one pod. {when}, such a pod cannot start."
            subject = parties[0]["workload"]
            return finding("selinux-pod-conflict", severity, "selinux", subject, message, conflict["remedy"], SOURCE)
        nodes = some(dict.fromkeys(conflict["nodes"]))
        # A volume that does not exist yet is named after its claim.
        volume = "" if conflict["volume"].endswith(claims) else f" ({conflict['volume']})"
        message = (
            f"The users of {claims}{volume} want different SELinux labels:"
            f" {some(map(_who, _one_of_each_first(parties)))}. "
            + (f"They share a node today: {nodes}." if nodes else "Nothing keeps their pods off one node.")
            + f" {when}, the later pod on a node stays in ContainerCreating."
        )
        subject = conflict["claims"][0]
        return finding("selinux-volume-conflict", severity, "selinux", subject, message, conflict["remedy"], SOURCE)

    def _reasons(self, drivers: list[str]) -> list[str]:
        if self._is_off:
            return [f"SELinux is disabled on all {len(self._nodes)} nodes."]
        counts, proof = self.proof.counts, self.proof
        reasons = [
            f"CSI drivers that set seLinuxMount: {some(drivers) or 'none'}. In-tree fc and iscsi volumes count too.",
            f"Volumes that workloads mount: {counts['volumes']}. Mounted with a label, or not known to be otherwise:"
            f" {counts['in_scope']}. Shared among pods: {counts['shared']}.",
        ]
        if proof.separated:
            reasons.append(f"Hard separation keeps the differing users of {some(proof.separated)} apart.")
        if counts["in_scope"] and not proof.conflicts:
            reasons.append("No two pods that can meet on a node are known to want different labels on one volume.")
        return reasons

    def _assumptions(self) -> list[str]:
        if self._is_off:
            return ["No node with SELinux enabled joins the cluster."]
        counts = self._node_counts
        conditional = {
            "SELinux is judged as enabled, since its state is not known for every node.": counts["unknown"]
            or not counts["enabled"],
            f"The nodes' policy gives container files the user {DEFAULT_USER}.": True,
            "Admission does not change SELinux options, except where live pods show it.": True,
            "Pods yet to come from backup tools, debug containers or new workloads follow the contracts.": True,
            "No PersistentVolume is added for a handle in use, and no CSIDriver turns seLinuxMount on.": True,
            "Nodes are not relabelled under running pods.": self.proof.separated,
            "The manifests hold every user of these volumes; those without a namespace go to one.": not self._is_live,
        }
        return [assumption for assumption, applies in conditional.items() if applies]

    def result(self) -> Json:
        proof = self.proof
        missing = [] if self._is_off else [f"{what} could not be read." for what in self.missed]
        missing += [f"{workload}: {gap}." for workload, gap in self._gaps.items()]
        drivers = sorted(name for name, takes_label in self._storage.drivers.items() if takes_label)
        for conflict in proof.conflicts:
            conflict["claims"], conflict["nodes"] = sorted(set(conflict["claims"])), sorted(set(conflict["nodes"]))
        return {
            "verdict": "conflict" if proof.conflicts else "unknown" if missing else "safe",
            "affected": True if proof.conflicts or proof.counts["in_scope"] else None if missing else False,
            "nodes": self._node_counts,
            "drivers": drivers,
            "reasons": self._reasons(drivers),
            "assumptions": self._assumptions(),
            "conflicts": proof.conflicts,
            "missing": missing,
            "opt_outs": self._opt_outs,
            "contracts": dict(proof.contracts),
            "departing": sorted(map(str, proof.departing)),
            "separated": proof.separated,
            "observed": self.observed.summary(),
        }


def _opt_out_finding(opt_out: Json) -> Finding:
    workload, reason = opt_out["workload"], opt_out["reason"]
    message = f"{workload} opts out of SELinux mounts with seLinuxChangePolicy: Recursive"
    if reason:
        message += f", for this reason: {reason}{declared_in(opt_out['origin'])}"
        fix = "Remove the opt-out, from all users of its volumes at once, when the reason no longer holds."
        return finding("selinux-opt-out", "info", "selinux", workload, message, fix, SOURCE)
    message += (
        ", and gives no reason. That suits a workload that sets its own file labels. Elsewhere it hides deferred work"
        f" and gives up protection against attacks such as CVE-2021-25741.{declared_in(opt_out['origin'])}"
    )
    fix = f"Give the ticket or reason in the annotation {REASON_ANNOTATION}, or give all its sharers one level."
    return finding("selinux-opt-out-unexplained", "warning", "selinux", workload, message, fix, SOURCE)
