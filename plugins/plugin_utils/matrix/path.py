"""Searches for the shortest sequence of supported upgrade steps that introduces no new error on the way."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, Waiver, worst_first
from ...module_utils.node.components import CHANGE_ORDER
from ...module_utils.version import Version
from ..model.steps import UpgradeStep
from .check import checks_for, evaluate_stack
from .model import SETTINGS, Matrix
from .stack import Stack, read_stack
from .upgrade_steps import step_reason, supported_steps, unsupported_step, unsupported_step_id
from .waivers import in_force, read_waivers

Value = Version | str | None
State = tuple[int, ...]

MAX_STATES = 200_000
# Consecutive steps of these share one drain. Where the order is free they go first, in this order.
NODE_KEYS = tuple(dict.fromkeys(("containerd", "crio", "docker", "podman", *CHANGE_ORDER)))
_MANAGED_KEYS = (*NODE_KEYS, "gpu_operator", *SETTINGS)
_LAST_KEYS = ("kubernetes", "cuda")


class NoPath(RolloutError):
    """No order of steps works. `findings` are the errors that rule out every order."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = worst_first(findings)
        causes = " ".join(f"[{item['id']}] {item['message']}" for item in self.findings)
        fixes = " ".join(dict.fromkeys(item["fix"] for item in self.findings))
        super().__init__(f"No upgrade path exists. {causes}", fixes, findings=self.findings)


@dataclass
class _Track:
    """The values that one key may pass through. A state holds an index into each track; 0 is the start."""

    key: str
    values: list[Value]
    next_indexes: list[list[int]]
    # Whether only a waiver permits the step from the first value straight to the last.
    waived: bool = False

    def __post_init__(self) -> None:
        self.steps_left = [0] * len(self.values)
        for index in reversed(range(len(self.values) - 1)):
            self.steps_left[index] = 1 + min(self.steps_left[following] for following in self.next_indexes[index])


class _Move(NamedTuple):
    track: int
    start: int
    end: int
    fixed: frozenset[str]


class _Route(NamedTuple):
    """The start of a path. Routes compare by their first five fields, so those say what "best" means."""

    least_steps: int
    worsenings: int
    # The negated position of each step that another tool must make. The later they come, the more one run gets done.
    handovers: tuple[int, ...]
    least_rolls: int
    order: tuple[int, ...]
    rolls: int
    state: State
    rolling: bool
    moves: tuple[_Move, ...]


def _track(matrix: Matrix, key: str, start: Value, end: Value, waived: Mapping[str, Waiver]) -> _Track:
    if not (isinstance(start, Version) and isinstance(end, Version)):
        return _Track(key, [start, end], [[1], []])
    component = matrix.components[key]
    if component.hops != "any" and min(len(start.parts), len(end.parts)) < component.line_fields:
        raise RolloutError(f"{key}: a path from {start} to {end} needs both minor versions.", "Write them like '2.3'.")
    steps = supported_steps(component, start, end)
    values: list[Value] = [*steps, end]
    indexes = [[values.index(following) for following in ends] for ends in steps.values()]
    if end not in steps[start] and unsupported_step_id(component) in waived:
        indexes[0].insert(0, len(values) - 1)
        return _Track(key, values, [*indexes, []], waived=True)
    if not indexes[0]:
        raise NoPath([unsupported_step(component, start, end)])
    return _Track(key, values, [*indexes, []])


class _Search:
    """A* over the tracks. An error may stay from one state to the next, but none may appear, nor come back."""

    def __init__(self, matrix: Matrix, start: Stack, tracks: list[_Track], as_of: date, waived: Iterable[str]) -> None:
        self.start, self.tracks, self.waived = start, tracks, frozenset(waived)
        self.on_node = [track.key in NODE_KEYS for track in tracks]
        self.checks = list(checks_for(matrix, {*start.versions, *start.settings, *(t.key for t in tracks)}, as_of))
        self.reads = [[i for i, track in enumerate(tracks) if track.key in check.keys] for check in self.checks]
        self.read_by = [[n for n, reads in enumerate(self.reads) if i in reads] for i in range(len(tracks))]
        self.known: dict[tuple[int, ...], dict[str, Finding]] = {}
        self.starts_broken = any(self.errors(number, (0,) * len(tracks)) for number in range(len(self.checks)))

    def errors(self, number: int, state: State) -> dict[str, Finding]:
        """One check's unwaived errors. It reads two or three tracks, so most states share an answer."""
        key = (number, *[state[index] for index in self.reads[number]])
        if key not in self.known:
            stack = self.start.changed(
                {track.key: track.values[i] for track, i in zip(self.tracks, state, strict=True)}
            )
            findings = self.checks[number].run(stack)
            errors = [item for item in findings if item["severity"] == "error" and item["id"] not in self.waived]
            self.known[key] = {item["id"]: item for item in errors}
        return self.known[key]

    def difference(self, checks: Iterable[int], before: State, after: State) -> tuple[list[Finding], frozenset[str]]:
        """The errors that `after` adds, and the ids of those that it fixes."""
        added: list[Finding] = []
        fixed: list[str] = []
        for number in checks:
            old, new = self.errors(number, before), self.errors(number, after)
            if old or new:
                added += [item for id, item in new.items() if id not in old]
                fixed += [id for id in old if id not in new]
        return added, frozenset(fixed)

    def moves(self, state: State) -> Iterator[tuple[_Move, State, list[Finding]]]:
        for index, track in enumerate(self.tracks):
            for end in track.next_indexes[state[index]]:
                after = (*state[:index], end, *state[index + 1 :])
                added, fixed = self.difference(self.read_by[index], state, after)
                yield _Move(index, state[index], end, fixed), after, added

    def steps_left(self, state: State) -> int:
        return sum(track.steps_left[index] for track, index in zip(self.tracks, state, strict=True))

    def worsens(self, move: _Move, after: State) -> bool:
        """Whether this step moves one of two incompatible components, while the one that would fix that still waits."""
        waiting = {t.key for i, t in enumerate(self.tracks) if i != move.track and t.steps_left[after[i]]}
        errors = (item for number in self.read_by[move.track] for item in self.errors(number, after).values())
        return any(item["component"] in waiting for item in errors)

    def extended(self, route: _Route, move: _Move, after: State) -> _Route:
        on_node, position = self.on_node[move.track], len(route.moves)
        rolls = route.rolls + (on_node and not route.rolling)
        needs_roll = not on_node and any(t.steps_left[after[i]] for i, t in enumerate(self.tracks) if self.on_node[i])
        return _Route(
            least_steps=position + 1 + self.steps_left(after),
            worsenings=route.worsenings + (self.starts_broken and self.worsens(move, after)),
            handovers=route.handovers
            if self.tracks[move.track].key in _MANAGED_KEYS
            else (*route.handovers, -position),
            least_rolls=rolls + needs_roll,
            order=(*route.order, move.track),
            rolls=rolls,
            state=after,
            rolling=on_node,
            moves=(*route.moves, move),
        )

    def run(self) -> list[_Move]:
        first: State = (0,) * len(self.tracks)
        goal = tuple(len(track.values) - 1 for track in self.tracks)
        added, _ = self.difference(range(len(self.checks)), first, goal)
        if added:
            raise NoPath(added)
        queue = [_Route(0, 0, (), 0, (), 0, first, False, ())]
        seen: set[tuple[State, bool]] = set()
        while queue and len(seen) < MAX_STATES:
            route = heapq.heappop(queue)
            if route.state == goal:
                return list(route.moves)
            if (route.state, route.rolling) in seen:
                continue
            seen.add((route.state, route.rolling))
            for move, after, added in self.moves(route.state):
                if not added and (after, self.on_node[move.track]) not in seen:
                    heapq.heappush(queue, self.extended(route, move, after))
        if queue:
            raise RolloutError(
                f"The search for an upgrade path gave up after {MAX_STATES} states.",
                "Give the target fewer components.",
            )
        nearest = min((state for state, _ in seen), key=lambda state: (self.steps_left(state), state))
        raise NoPath({item["message"]: item for _, _, added in self.moves(nearest) for item in added}.values())

    def unblocks(self, path: list[_Move], position: int) -> str:
        """Names the first later step that would introduce an error if the step at `position` were left out."""
        skipped = path[position]
        state = [0] * len(self.tracks)
        for move in path[:position]:
            state[move.track] = move.end
        for move in path[position + 1 :]:
            if move.track == skipped.track:
                break
            before = tuple(state)
            state[move.track] = move.end
            added, _ = self.difference(self.read_by[move.track], before, tuple(state))
            if added:
                track = self.tracks[move.track]
                return f"Must come before {track.key} {track.values[move.end]} ({added[0]['id']})."
        return ""


def _changes(matrix: Matrix, start: Stack, target: Stack, as_of: date) -> dict[str, Version | str]:
    """The keys that have to change, with their new values.

    A version that is already within the target's minor version stays, unless a newer one would fix an error.
    """
    wanted: dict[str, Version | str] = {**target.versions, **target.settings}
    changes = {key: value for key, value in wanted.items() if key != "gpu" and value != start.get(key)}
    for key, line in target.versions.items():
        present = start.versions.get(key)
        if present and key in changes and line.covers(present):
            moved, kept = (
                {
                    item["id"]
                    for item in evaluate_stack(matrix, start.changed(values), as_of)
                    if item["severity"] == "error"
                }
                for values in (changes, {**changes, key: present})
            )
            release = matrix.components[key].newest_release(line)
            if kept <= moved:
                del changes[key]
            elif release:
                changes[key] = release.version
    return changes


def _place(key: str, matrix: Matrix) -> int:
    middle = [name for name in matrix.components if name not in (*NODE_KEYS, *_LAST_KEYS)]
    order = [*NODE_KEYS, *middle, *_LAST_KEYS]
    return order.index(key) if key in order else len(order)


def _step(matrix: Matrix, search: _Search, path: list[_Move], position: int) -> UpgradeStep:
    move = path[position]
    track = search.tracks[move.track]
    start, end = track.values[move.start], track.values[move.end]
    reasons = [search.unblocks(path, position)]
    if move.fixed:
        reasons.append(f"Fixes {', '.join(sorted(move.fixed))}.")
    is_last = move.end == len(track.values) - 1
    if isinstance(end, Version) and not isinstance(start, str):
        is_waived = track.waived and is_last and move.start == 0
        reasons.append(step_reason(matrix.components[track.key], start, end, is_last, is_waived))
    origin = None if start is None else str(start)
    return {
        "component": track.key,
        "from": origin,
        "to": str(end),
        "reason": " ".join(filter(None, reasons)) or "The target.",
    }


def upgrade_path(
    matrix: Matrix,
    stack: Mapping[str, object],
    target: Mapping[str, object],
    as_of: date,
    waivers: Iterable[Waiver] = (),
) -> list[UpgradeStep]:
    """The steps from `stack` to `target`. Keys that the target leaves out stay as they are."""
    start, goal = read_stack(matrix, stack), read_stack(matrix, target, "target")
    if "gpu" in goal and "gpu" not in start:
        start = Stack(start.versions, {**start.settings, "gpu": goal.settings["gpu"]}, goal.gpu)
    elif "gpu" in goal and goal.gpu != start.gpu:
        raise RolloutError("target: gpu differs from the stack's, and a path changes no hardware.", "Leave it out.")
    waived = in_force(read_waivers(list(waivers)), as_of)
    changes = _changes(matrix, start, goal, as_of)
    keys = sorted(changes, key=lambda key: (_place(key, matrix), key))
    tracks = [_track(matrix, key, start.get(key), changes[key], waived) for key in keys]
    search = _Search(matrix, start, tracks, as_of, waived)
    path = search.run()
    return [_step(matrix, search, path, position) for position in range(len(path))]
