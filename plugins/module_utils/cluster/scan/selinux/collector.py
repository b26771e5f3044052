"""Gathers who mounts which volume with what SELinux label, and which of them can meet on a node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from ....phrases import some
from ...client import ApiError, Kube
from ...fields import entries, part
from ..collector import Collector, ListRequest
from ..objects import NODE, Item, Json, Kind, Ref, annotations_of
from ..version_range import VersionRange
from ..workloads import WORKLOAD_KINDS, Occurrence, Owners, PodSource
from .analysis import Analysis
from .groups import claim_ref, gather
from .observed import Observed
from .policy import enforced_claims
from .storage import CLAIM, CLASS, DRIVER, VOLUME, Storage
from .users import Users

_NAMESPACE = Kind("", "Namespace")
_OPENSHIFT_LEVEL = "openshift.io/sa.scc.mcs"


class SelinuxCollector(Collector):
    key = "selinux"
    title = "SELinux volume safety"
    component = "selinux"
    kinds = (NODE, _NAMESPACE, DRIVER, CLASS, VOLUME, CLAIM)
    reads_pods = True

    def __init__(self, version_range: VersionRange, owners: Owners, nodes: Mapping[str, Json], is_live: bool) -> None:
        super().__init__(version_range, owners)
        self._is_live = is_live
        self._states = {name: facts.get("selinux") for name, facts in nodes.items()}
        self._nodes: dict[str, bool] = {}  # whether its kubelet can be asked
        self._assigning: set[str] = set()
        self._storage = Storage(is_live)
        self._enforced: set[tuple[str, str]] = set()
        self.users = Users()
        self.observed = Observed()

    def needs(self) -> Iterable[ListRequest]:
        return [ListRequest(kind) for kind in (*self.kinds, *WORKLOAD_KINDS)]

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
        if self.analysis.foreign:
            try:
                self._enforced = enforced_claims(kube, self.analysis.contracts)
            except ApiError as error:
                self.observed.not_read.append(f"The admission policy: {error.cause}")
        self.observed.ask_events(kube)
        suspects = {node for conflict in self.analysis.conflicts for node in conflict["nodes"]}
        nodes = [node for node in self.analysis.nodes if self._nodes.get(node) and self._states.get(node) != "disabled"]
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
    def analysis(self) -> Analysis:
        analysis = Analysis(self.owners, self.users.opaque)
        for group in () if self._is_off else gather(self.users, self._storage, self._assigning):
            analysis.add(group)
        for claim in self.users.opaque:
            if claim not in self.users.by_claim:
                analysis.add_opaque(claim, self._storage.resolve(*claim))
        analysis.finish()
        return analysis

    @cached_property
    def _gaps(self) -> dict[Ref, str]:
        # Without these lists every claim would be a gap, and all for one reason.
        if any(str(kind) in self.missed for kind in (CLAIM, VOLUME, CLASS)):
            return {}
        gaps = dict(self.analysis.gaps)
        # Where no pod wants a label, it does not matter which declaration holds.
        for ref, origin in self._storage.ambiguous.items() if self._assigning or self.users.may_want_labels() else ():
            gaps[ref] = f"the manifests declare it a second time, with different settings, in {origin}"
        for operator, claims in self.analysis.foreign.items():
            if free := sorted(set(claims) - self._enforced):
                names = some(map(claim_ref, free))
                gaps.setdefault(
                    operator,
                    f"an operator builds its pods for {names}, so the SELinux options of future pods are not known",
                )
        return gaps

    @cached_property
    def _opt_outs(self) -> list[Json]:
        occurrences: dict[Ref, Occurrence] = defaultdict(Occurrence)
        for ref, occurrence in self.users.opt_outs.items():
            occurrences[self.owners.top(ref)].merge(occurrence)
        reasons = {self.owners.top(ref): reason for ref, reason in self.users.reasons.items()}
        return [
            {"workload": str(workload), "reason": reasons.get(workload), "origin": occurrence.origin}
            for workload, occurrence in sorted(occurrences.items())
            if not occurrence.is_history
        ]

    def result(self) -> Json:
        analysis = self.analysis
        return {
            "is_live": self._is_live,
            "is_off": self._is_off,
            "nodes": self._node_counts,
            "drivers": sorted(name for name, takes_label in self._storage.drivers.items() if takes_label),
            "counts": {name: analysis.counts[name] for name in ("volumes", "in_scope", "shared")},
            "conflicts": [
                {**conflict, "claims": sorted(set(conflict["claims"])), "nodes": sorted(set(conflict["nodes"]))}
                for conflict in analysis.conflicts
            ],
            "missed": self.missed,
            "gaps": {str(workload): gap for workload, gap in self._gaps.items()},
            "opt_outs": self._opt_outs,
            "contracts": dict(analysis.contracts),
            "departing": sorted(map(str, analysis.departing)),
            "separated": analysis.separated,
            "observed": self.observed.summary(),
            "unreadable_metrics": self.observed.unreadable,
        }
