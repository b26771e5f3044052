"""Gathers the users of each volume, and evaluates each such group."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..objects import Ref
from ..workloads import Owners
from .conflicts import Mount, TooComplex, clashing_now, conflicting, differ
from .labels import RANDOM, UNLABELLED
from .storage import Identity, Resolved, Storage
from .users import Users

ClaimName = tuple[str, str]


@dataclass
class Group:
    """Everything that may mount one volume."""

    volume: Resolved
    mounts: list[Mount] = field(default_factory=list)
    # Templates whose pods get another label than the one they show.
    unreliable: list[Mount] = field(default_factory=list)
    in_conflict: list[Mount] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)  # on which the conflict exists today
    is_too_complex: bool = False

    def evaluate(self) -> None:
        if self.volume.takes_label is False or not self.mounts or not differ(self.mounts):
            return
        today = clashing_now(self.mounts)
        self.nodes = sorted(today)
        try:
            self.in_conflict = conflicting(self.mounts)
        except TooComplex:
            self.is_too_complex = True
        known = {mount.use for mount in self.in_conflict}
        clashing = {mount.use for mounts in today.values() for mount in mounts} - known
        self.in_conflict += [mount for mount in self.mounts if mount.use in clashing]

    @property
    def claims(self) -> list[ClaimName]:
        return sorted({mount.claim for mount in self.mounts + self.unreliable if mount.claim})

    @property
    def is_shared(self) -> bool:
        """Whether two pods may ever hold it at once."""
        mounts = self.mounts + self.unreliable
        first = mounts[0]
        if all(mount.claim == first.claim for mount in mounts):
            is_private = first.use.holder and all(mount.use.holder == first.use.holder for mount in mounts)
            is_exclusive = first.is_single_pod and not (self.in_conflict and any(m.use.pods.is_pinned for m in mounts))
            if is_exclusive or (is_private and not first.use.pods.is_foreign):
                return False
        return len(mounts) > 1 or first.is_many or first.use.pods.is_foreign

    @property
    def is_separated(self) -> bool:
        """Its users want different labels, and only their placement keeps it safe."""
        return bool(self.mounts) and not (self.in_conflict or self.is_too_complex) and differ(self.mounts)

    def agreed_label(self, owners: Owners) -> str:
        """The label that takes the fewest changes. A tie goes to a real label, which keeps the protection."""
        current = [mount for mount in self.mounts if mount.use.pods.stage != "old revision"] or self.mounts
        votes = {(owners.top(mount.use.pods.ref), mount.use.label) for mount in current}
        counts = Counter(label for _workload, label in votes if label != RANDOM)
        return min(counts, key=lambda label: (-counts[label], label == UNLABELLED, label), default=UNLABELLED)


def gather(users: Users, storage: Storage, assigning: Collection[str]) -> Iterator[Group]:
    """`assigning` are the namespaces where admission gives a level to pods that have none."""
    users.complete(list(storage.claims))
    claims: dict[Identity, list[tuple[ClaimName, Resolved]]] = defaultdict(list)
    for claim in users.by_claim:
        resolved = storage.resolve(*claim, users.claim_templates.get(claim))
        claims[resolved.identity].append((claim, resolved))
    for identity, volume_claims in claims.items():
        group = Group(volume_claims[0][1])
        mounts = [
            Mount(use, claim, resolved.is_single_pod, nodes)
            for claim, resolved in volume_claims
            for use, nodes in users.by_claim[claim].items()
        ]
        mounts += [Mount(use, None, False, nodes) for use, nodes in users.inline.get(identity, {}).items()]
        for mount in mounts:
            use, namespace = mount.use, mount.use.pods.ref.namespace
            is_assigned = namespace in assigning and use.label in (UNLABELLED, RANDOM) and not use.is_recursive
            is_rewritten = is_assigned or (namespace, use.label) in users.rewritten
            (group.unreliable if use.pods.stage != "pod" and is_rewritten else group.mounts).append(mount)
        group.evaluate()
        yield group


def claim_ref(claim: ClaimName) -> Ref:
    return Ref("PersistentVolumeClaim", *claim)
