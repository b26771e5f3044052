"""Gathers the users of each volume, and judges every such group."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..objects import Ref
from ..workloads import Owners
from .conflicts import Member, TooComplex, clashing_now, conflicting, differ
from .labels import RANDOM, UNLABELLED
from .storage import Identity, Resolved, Storage
from .users import Users

ClaimName = tuple[str, str]


@dataclass
class Group:
    """Everything that may mount one volume."""

    volume: Resolved
    members: list[Member] = field(default_factory=list)
    # Templates whose pods get another label than the one they show.
    unreliable: list[Member] = field(default_factory=list)
    in_conflict: list[Member] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)  # on which the conflict exists today
    is_too_complex: bool = False

    def judge(self) -> None:
        if self.volume.takes_label is False or not self.members or not differ(self.members):
            return
        today = clashing_now(self.members)
        self.nodes = sorted(today)
        try:
            self.in_conflict = conflicting(self.members)
        except TooComplex:
            self.is_too_complex = True
        known = {member.use for member in self.in_conflict}
        clashing = {member.use for members in today.values() for member in members} - known
        self.in_conflict += [member for member in self.members if member.use in clashing]

    @property
    def claims(self) -> list[ClaimName]:
        return sorted({member.claim for member in self.members + self.unreliable if member.claim})

    @property
    def is_shared(self) -> bool:
        """Whether two pods may ever hold it at once."""
        members = self.members + self.unreliable
        first = members[0]
        if all(member.claim == first.claim for member in members):
            is_private = first.use.holder and all(member.use.holder == first.use.holder for member in members)
            is_exclusive = first.is_single_pod and not (self.in_conflict and any(m.use.pods.is_pinned for m in members))
            if is_exclusive or (is_private and not first.use.pods.is_foreign):
                return False
        return len(members) > 1 or first.is_many or first.use.pods.is_foreign

    @property
    def is_separated(self) -> bool:
        """Its users want different labels, and only their placement keeps it safe."""
        return bool(self.members) and not (self.in_conflict or self.is_too_complex) and differ(self.members)

    def agreed_label(self, owners: Owners) -> str:
        """The label that takes the fewest changes. A tie goes to a real label, which keeps the protection."""
        current = [member for member in self.members if member.use.pods.stage != "old revision"] or self.members
        votes = {(owners.top(member.use.pods.ref), member.use.label) for member in current}
        counts = Counter(label for _workload, label in votes if label != RANDOM)
        return min(counts, key=lambda label: (-counts[label], label == UNLABELLED, label), default=UNLABELLED)


def gather(users: Users, storage: Storage, assigning: Collection[str]) -> Iterator[Group]:
    """`assigning` are the namespaces where admission gives a level to pods that have none."""
    users.complete(list(storage.claims))
    claims: dict[Identity, list[tuple[ClaimName, Resolved]]] = defaultdict(list)
    for claim in users.by_claim:
        resolved = storage.resolve(*claim, users.claim_templates.get(claim))
        claims[resolved.identity].append((claim, resolved))
    for identity, ways_in in claims.items():
        group = Group(ways_in[0][1])
        members = [
            Member(use, claim, resolved.is_single_pod, nodes)
            for claim, resolved in ways_in
            for use, nodes in users.by_claim[claim].items()
        ]
        members += [Member(use, None, False, nodes) for use, nodes in users.inline.get(identity, {}).items()]
        for member in members:
            use, namespace = member.use, member.use.pods.ref.namespace
            is_assigned = namespace in assigning and use.label in (UNLABELLED, RANDOM) and not use.is_recursive
            is_rewritten = is_assigned or (namespace, use.label) in users.rewritten
            (group.unreliable if use.pods.stage != "pod" and is_rewritten else group.members).append(member)
        group.judge()
        yield group


def claim_ref(claim: ClaimName) -> Ref:
    return Ref("PersistentVolumeClaim", *claim)
