"""Lays the nodes' phases out on the time axis of the run. Positions are percentages of its width."""

from __future__ import annotations

from dataclasses import dataclass

from ...model.report import Phase, PhaseName
from ..digest import Digest
from ..words import PHASE_NAMES, duration

_TICK_SECONDS = (5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 6 * 3600, 12 * 3600, 86400)
_MAX_TICKS = 7


@dataclass(frozen=True)
class Bar:
    phase: PhaseName
    left: float
    width: float
    length: str


class PhaseChart:
    """The timeline of the nodes' phases. It begins with the first node, since staging can outlast the roll."""

    def __init__(self, digest: Digest) -> None:
        phases = [phase for own in digest.timed.values() for phase in own]
        self._now = digest.report.get("seconds", 0)
        self._start = min((phase["start"] for phase in phases), default=0)
        self._span = max(1, max(map(self._end, phases), default=0) - self._start)
        self.rows = {host: [self._bar(phase) for phase in own] for host, own in digest.timed.items()}
        names = {phase["name"] for phase in phases}
        self.legend = {name: words for name, words in PHASE_NAMES.items() if name in names}

    @property
    def ticks(self) -> list[tuple[str, float]]:
        fitting = (seconds for seconds in _TICK_SECONDS if self._span / seconds <= _MAX_TICKS)
        step = next(fitting, None) or 86400 * round(self._span / 86400 / _MAX_TICKS + 1)
        return [(duration(at), self._share(at)) for at in range(0, round(self._span * 0.95) + 1, step)]

    def _end(self, phase: Phase) -> float:
        return max(self._now, phase["start"]) if phase["end"] is None else phase["end"]

    def _share(self, seconds: float) -> float:
        return round(100 * seconds / self._span, 2)

    def _bar(self, phase: Phase) -> Bar:
        seconds = self._end(phase) - phase["start"]
        return Bar(phase["name"], self._share(phase["start"] - self._start), self._share(seconds), duration(seconds))
