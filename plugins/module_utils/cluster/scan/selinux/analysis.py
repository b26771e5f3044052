"""Turns the evaluated groups into conflicts, gaps (what is not known) and contracts (one label per shared claim)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, TypedDict

from ....phrases import some
from ..objects import Ref
from ..workloads import Owners
from .conflicts import Mount
from .groups import ClaimName, Group, claim_ref
from .labels import UNLABELLED, describe
from .policy import Contracts, contract_for
from .storage import Resolved


class Party(TypedDict):
    workload: str
    label: str
    pods: int
    revisions: list[str]  # set where only these old revisions want the label
    origin: str


class Conflict(TypedDict):
    kind: Literal["between-pods", "within-pod"]
    volume: str
    claims: list[str]
    workloads: list[Party]
    nodes: list[str]
    single_pod: bool
    agreed_label: str  # the label that takes the fewest changes
    changing: list[Party]  # who would have to take it


def _parties(mounts: Iterable[Mount], owners: Owners) -> list[Party]:
    alike: dict[tuple[Ref, str], list[Mount]] = defaultdict(list)
    for mount in mounts:
        alike[owners.top(mount.use.pods.ref), mount.use.label].append(mount)
    parties = []
    for (workload, label), same in sorted(alike.items()):
        sources = [mount.use.pods for mount in same]
        is_history = all(pods.stage == "old revision" for pods in sources)
        is_opt_out = label == UNLABELLED and all(mount.use.is_recursive for mount in same)
        parties.append(
            Party(
                workload=str(workload),
                label="no label (Recursive)" if is_opt_out else describe(label),
                pods=sum(len(mount.nodes) for mount in same),
                revisions=sorted({str(pods.ref) for pods in sources}) if is_history else [],
                origin=sources[0].origin,
            )
        )
    return parties


class Analysis:
    def __init__(self, owners: Owners, opaque: dict[ClaimName, Ref]) -> None:
        self._owners = owners
        self._opaque = opaque
        self._conflicts: dict[object, Conflict] = {}
        self._if_labels_exist: dict[Ref, str] = {}
        self._any_label = False
        self.gaps: dict[Ref, str] = {}
        self.foreign: dict[Ref, list[ClaimName]] = defaultdict(list)  # operators that mount these claims
        self.contracts: Contracts = defaultdict(dict)
        self.departing: set[Ref] = set()
        self.separated: list[str] = []
        self.counts: Counter[str] = Counter()
        self.nodes: set[str] = set()  # where a volume in scope is mounted

    @property
    def conflicts(self) -> list[Conflict]:
        return list(self._conflicts.values())

    def add(self, group: Group) -> None:
        volume, everyone = group.volume, group.mounts + group.unreliable
        self.counts["volumes"] += 1
        self._add_inner(group)
        if volume.takes_label is False:
            return
        self.counts["in_scope"] += 1
        self.nodes.update(node for mount in everyone for node in mount.nodes)
        has_labels = any(mount.use.label != UNLABELLED for mount in everyone)
        self._any_label |= has_labels
        if group.in_conflict and volume.takes_label:
            self._add_conflict(group)
        self._add_gaps(group)
        if not group.is_shared:
            return
        self.counts["shared"] += 1
        if group.is_separated:
            self.separated += [str(claim_ref(claim)) for claim in group.claims]
        elif group.mounts and (volume.takes_label or has_labels):
            self._add_contract(group)

    def add_opaque(self, claim: ClaimName, volume: Resolved) -> None:
        """A claim that no pod spec mounts. The pods of its operators can still differ among themselves."""
        if volume.takes_label is not False and not volume.is_single_pod:
            self.foreign[self._opaque[claim]].append(claim)

    def finish(self) -> None:
        # A volume that is not known may be any other, which matters only if some pod wants a label.
        self.gaps = {**(self._if_labels_exist if self._any_label else {}), **self.gaps}

    def _workload(self, mount: Mount) -> Ref:
        return self._owners.top(mount.use.pods.ref)

    def _add_gaps(self, group: Group) -> None:
        volume, everyone = group.volume, group.mounts + group.unreliable
        first = self._workload(everyone[0])
        if group.in_conflict and volume.takes_label is None:
            parties = some(f"{p['workload']} ({p['label']})" for p in _parties(group.in_conflict, self._owners))
            self.gaps.setdefault(
                first, f"{volume.doubt}, and the workloads that mount the volume want different labels: {parties}"
            )
        elif volume.may_be_any:
            self._if_labels_exist.setdefault(first, volume.doubt)
        if group.is_too_complex:
            self.gaps.setdefault(first, f"the users of {volume.identity} have too many different placements to compare")
        for mount in group.unreliable if group.is_shared else ():
            self.gaps.setdefault(
                self._workload(mount), "an admission controller changes the SELinux options that its template shows"
            )
        for mount in everyone:
            if mount.claim and not mount.is_single_pod:
                operator = self._workload(mount) if mount.use.pods.is_foreign else self._opaque.get(mount.claim)
                if operator:
                    self.foreign[operator].append(mount.claim)

    def _add_contract(self, group: Group) -> None:
        label = group.agreed_label(self._owners)
        for namespace, name in group.claims:
            if "*" not in name:
                self.contracts[namespace][name] = contract_for(label)
        for mount in group.mounts:
            if mount.use.pods.stage != "old revision" and (mount.use.label != label or mount.use.inner_labels):
                self.departing.add(self._workload(mount))

    def _record(self, conflict: Conflict) -> None:
        """The claims of one StatefulSet, say, have the same conflict, so they are recorded as one."""
        key = (conflict["kind"], *((party["workload"], party["label"]) for party in conflict["workloads"]))
        known = self._conflicts.setdefault(key, conflict)
        if known is not conflict:
            known["claims"] += conflict["claims"]
            known["nodes"] += conflict["nodes"]
            known["single_pod"] |= conflict["single_pod"]

    def _add_conflict(self, group: Group) -> None:
        label = group.agreed_label(self._owners)
        changing = _parties((mount for mount in group.mounts if mount.use.label != label), self._owners)
        self._record(
            Conflict(
                kind="between-pods",
                volume=str(group.volume.identity),
                claims=[str(claim_ref(claim)) for claim in group.claims],
                workloads=_parties(group.in_conflict, self._owners),
                nodes=group.nodes,
                single_pod=all(mount.is_single_pod for mount in group.in_conflict),
                agreed_label=label,
                changing=changing,
            )
        )

    def _add_inner(self, group: Group) -> None:
        """Records conflicts between the containers of one pod.

        The kubelet fails on these whatever the CSI driver or seLinuxChangePolicy.
        """
        inconsistent: dict[tuple[Ref, tuple[str, ...]], list[Mount]] = defaultdict(list)
        for mount in group.mounts:
            if mount.use.inner_labels and mount.claim:
                inconsistent[self._workload(mount), mount.use.inner_labels].append(mount)
        for (_workload, labels), mounts in inconsistent.items():
            party = _parties(mounts, self._owners)[0]
            party["label"] = " and ".join(map(describe, labels))
            self._record(
                Conflict(
                    kind="within-pod",
                    volume=str(group.volume.identity),
                    claims=[str(claim_ref(claim)) for claim in group.claims],
                    workloads=[party],
                    nodes=sorted({node for mount in mounts for node in mount.nodes if node}),
                    single_pod=mounts[0].is_single_pod,
                    agreed_label=UNLABELLED,
                    changing=[party],
                )
            )
