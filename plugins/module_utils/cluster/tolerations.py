"""Taints, and the tolerations that let a pod past them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .client import Json
from .fields import entries, text


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    value: str | None  # None stands for any
    effect: str

    def covers(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.effect in ("", taint.effect) and self.value in (None, taint.value)


def hard_taints(taints: Iterable[Json], ignoring: tuple[str, ...] = ()) -> tuple[Taint, ...]:
    """The taints that keep pods off a node, less those whose key starts with one of `ignoring`."""
    found = (Taint(*(text(taint.get(field)) for field in Taint._fields)) for taint in taints)
    return tuple(taint for taint in found if taint.effect != "PreferNoSchedule" and not taint.key.startswith(ignoring))


def tolerations_of(pod_spec: Json, ignoring: tuple[str, ...] = ()) -> tuple[Toleration, ...]:
    """A pod's tolerations, less those whose key starts with one of `ignoring`."""
    return tuple(
        Toleration(key, None if item.get("operator") == "Exists" else text(item.get("value")), text(item.get("effect")))
        for item in entries(pod_spec, "tolerations")
        if not (key := text(item.get("key"))).startswith(ignoring)
    )


def tolerates(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> bool:
    return all(any(toleration.covers(taint) for toleration in tolerations) for taint in taints)
