"""Which users of one volume could meet on a node while wanting different labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..objects import Ref
from ..placement import Placement, can_share_a_node, has_anti_affinity_to
from .labels import RANDOM
from .users import Use

# Users that are placed alike are compared once, so only thousands of different placements on one volume get here.
MAX_COMPARISONS = 200_000


class TooComplex(Exception):
    pass


class Mount(NamedTuple):
    """A use of a volume, through one claim."""

    use: Use
    claim: tuple[str, str] | None
    is_single_pod: bool
    nodes: list[str]

    @property
    def is_many(self) -> bool:
        return self.use.pods.stage != "pod" or len(self.nodes) > 1


class _Profile(NamedTuple):
    """All that decides whether two users can meet."""

    placement: Placement
    namespace: str
    labels: tuple[tuple[str, str], ...]
    varying: frozenset[str]
    is_pinned: bool
    is_inline: bool
    holder: tuple[Ref, tuple[str, str] | None] | None
    single_pod_claim: tuple[str, str] | None


def _profile(mount: Mount, keys: set[str]) -> _Profile:
    use, pods = mount.use, mount.use.pods
    return _Profile(
        pods.placement,
        pods.ref.namespace,
        tuple(sorted(label for label in pods.labels.items() if label[0] in keys)),
        pods.varying & keys,
        pods.is_pinned,
        use.is_inline,
        (use.holder, mount.claim) if use.holder else None,
        mount.claim if mount.is_single_pod else None,
    )


def _can_meet(one: _Profile, other: _Profile) -> bool:
    if (one.holder and one.holder == other.holder) or (one.is_inline and other.is_inline):
        return False
    # A pod that names its node bypasses the scheduler, and the kubelet compares labels before it looks at access modes.
    if not (one.is_pinned or other.is_pinned):
        if one.single_pod_claim and one.single_pod_claim == other.single_pod_claim:
            return False
        if any(
            has_anti_affinity_to(a.placement, b.namespace, dict(b.labels), b.varying)
            for a, b in ((one, other), (other, one))
        ):
            return False
    return can_share_a_node(one.placement, other.placement)


def _fixed_values(profile: _Profile) -> dict[str, str]:
    """The node labels that have one possible value for this profile."""
    fixed = [
        {(entry.key, min(entry.values)) for entry in term if entry.operator == "In" and len(entry.values) == 1}
        for term in profile.placement.terms
    ]
    return dict(sorted(set.intersection(*fixed)))


def _neighbourhoods(profiles: list[_Profile]) -> list[list[_Profile]]:
    """Split by the node labels that all of them fix, so that a workload per node costs no comparisons."""
    fixed = [_fixed_values(profile) for profile in profiles]
    keys = sorted(set(fixed[0]).intersection(*fixed))
    parts = defaultdict(list)
    for index, profile in enumerate(profiles):
        parts[tuple(fixed[index][key] for key in keys)].append(profile)
    return list(parts.values())


def differ(mounts: list[Mount]) -> bool:
    first = mounts[0].use.label
    if first == RANDOM:
        return len(mounts) > 1 or mounts[0].is_many
    return any(mount.use.label != first for mount in mounts)


def _conflicting(groups: dict[_Profile, list[Mount]]) -> Iterator[Mount]:
    labels = {profile: {mount.use.label for mount in mounts} for profile, mounts in groups.items()}
    comparisons = 0
    for neighbours in _neighbourhoods(list(groups)):
        by_label = defaultdict(list)
        for profile in neighbours:
            by_label[frozenset(labels[profile])].append(profile)
        for profile in neighbours:
            own, mounts = labels[profile], groups[profile]
            met: set[str] = set()
            rivals = (
                other for key, others in by_label.items() if len(own | key) > 1 or RANDOM in key for other in others
            )
            for other in rivals:
                comparisons += 1
                if comparisons > MAX_COMPARISONS:
                    raise TooComplex
                if (other is not profile or differ(mounts)) and _can_meet(profile, other):
                    met |= labels[other]
                    if len(met) > 1 or RANDOM in met or not met & own:
                        break
            if met:
                yield from (mount for mount in mounts if RANDOM in met or met != {mount.use.label})


def conflicting(mounts: list[Mount]) -> list[Mount]:
    """The mounts that some placement brings into conflict.

    Two mounts are safe only if required scheduling rules keep them apart.
    """
    keys = {
        entry.key for mount in mounts for rule in mount.use.pods.placement.anti_affinities for entry in rule.selector
    }
    groups = defaultdict(list)
    for mount in mounts:
        groups[_profile(mount, keys)].append(mount)
    return list(_conflicting(groups))


def clashing_now(mounts: list[Mount]) -> dict[str, list[Mount]]:
    """The nodes on which live pods want different labels today, whatever was meant to keep them apart."""
    by_node = defaultdict(list)
    for mount in mounts:
        for node in mount.nodes:
            if node:
                by_node[node].append(mount._replace(nodes=[node]))
    return {
        node: present
        for node, present in by_node.items()
        if differ(present) and not all(mount.use.is_inline for mount in present)
    }
