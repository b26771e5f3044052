"""The versions of each component, from what runs to what is planned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...version import Version, find_version, parse_version

# Each is [first, after last], as four numbers. The controller compiles ranges into these.
Spans = Sequence[Sequence[Sequence[int]]]

_FIELDS = 4


def _point(parts: Sequence[int]) -> tuple[int, ...]:
    return (*parts, *(0,) * (_FIELDS - len(parts)))


def range_to(targets: Mapping[str, object], present: Mapping[str, str]) -> VersionRange:
    versions = {key: version for key, text in present.items() if (version := find_version(text))}
    return VersionRange(
        versions, {key: parse_version(value, key) for key, value in targets.items() if value is not None}
    )


def since(*parts: int) -> Spans:
    return [[_point(parts), (10**9,) * _FIELDS]]


class VersionRange:
    def __init__(self, present: Mapping[str, Version], targets: Mapping[str, Version]) -> None:
        self.present = dict(present)
        self.targets = dict(targets)

    def end(self, component: str) -> Version | None:
        """The version that will run. A target that only names the present minor version changes nothing."""
        present, target = self.present.get(component), self.targets.get(component)
        return present if target is None or (present and target.covers(present)) else target

    def rises(self, component: str) -> bool:
        """Whether there is a target above the present version, or one whose start is not known."""
        present, end = self.present.get(component), self.end(component)
        return end is not None and (present is None or present < end)

    def crosses(self, component: str, release: tuple[int, ...]) -> bool:
        """Whether the upgrade reaches `release` from an older version, or from one that is not known."""
        present = self.present.get(component)
        is_ahead = present is None or _point(present.parts) < _point(release)
        return is_ahead and self.rises(component) and bool(self.meets(component, since(*release)))

    def meets(self, component: str, spans: Spans | None) -> bool | None:
        """Whether any version from the present one to the target is in `spans`. None if neither of them is known."""
        if spans is None:
            return True
        present, end = self.present.get(component), self.end(component)
        if end is None:
            return None
        low, high = sorted((present.parts if present else (0,), end.parts))
        first, after = _point(low), _point((*high[:-1], high[-1] + 1))
        return any(tuple(start) < after and first < tuple(stop) for start, stop in spans)
