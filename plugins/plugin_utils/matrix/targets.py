"""Turns `auto`, a branch or a version into the target for one node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from ...module_utils.errors import RolloutError
from ...module_utils.node.components import COMPONENTS
from ...module_utils.version import Version
from .check import evaluate_stack
from .inputs import plain_name, read_choice
from .lifecycle import sentence
from .model import Component, Line, Matrix
from .ranges import at_least
from .stack import Stack, read_stack


@dataclass(frozen=True)
class Choice:
    """`version` is a branch, a minor version or an exact version. It is the installed one if nothing has to change."""

    version: Version
    floor: Version | None
    reason: str


def _floor(component: Component, version: Version) -> Version | None:
    line = component.line(version)
    floors = [component.install_floor, *((line.floor, line.install_floor) if line else ())]
    if component.advisory_severity == "error":
        floors.append(component.first_patched(version.head(component.line_fields)))
    return max((floor for floor in floors if floor), default=None)


def _on_line(component: Component, line: Version, installed: Version | None, reason: str) -> Choice:
    floor = _floor(component, line)
    if installed is None or not line.covers(installed):
        return Choice(line, floor, sentence(reason))
    if floor is None or at_least(installed, floor):
        return Choice(installed, floor, sentence(f"{component.label(installed)} is kept: {reason}"))
    return Choice(line, floor, sentence(f"{component.label(installed)} is below {floor}, the lowest accepted version."))


def _named(component: Component, wanted: Version, stack: Stack) -> Choice:
    installed, label = stack.versions.get(component.key), component.label(wanted)
    line, minimum = wanted.head(component.line_fields), component.install_floor
    if len(wanted.parts) < component.line_fields:
        raise RolloutError(
            sentence(f"{label} names no minor version."), f"Give one, like '{component.newest.version}'."
        )
    if minimum and not (at_least(wanted, minimum) or wanted.covers(minimum)):
        raise RolloutError(
            f"{label} is below {minimum}, the oldest version that this collection installs.",
            f"Choose {minimum} or later.",
        )
    if not component.listed_line(line) and not (installed and line.covers(installed)):
        known = ", ".join(item.version.text for item in component.lines.values() if item.status != "ended")
        raise RolloutError(
            sentence(f"{component.label(line)} is unknown to the matrix."),
            f"Choose one of {known}, or add it in a matrix overlay.",
        )
    if component.key == "driver" and stack.gpu and not stack.gpu.allows_driver(wanted):
        raise RolloutError(
            f"Driver {wanted} does not support {stack.gpu.model} GPUs.", f"Keep this node on R{stack.gpu.last_branch}."
        )
    if wanted == line:
        return _on_line(component, line, installed, f"{label} was asked for.")
    # A version below the floor is for compat_check to refuse, where a waiver can allow it.
    floor = _floor(component, wanted)
    return Choice(wanted, floor if floor and at_least(wanted, floor) else None, sentence(f"{label} was asked for."))


def _lts_above(component: Component, installed: Version | None, as_of: date) -> list[Line]:
    lines = [line for line in component.lines.values() if line.kind == "lts" and not line.has_ended(as_of)]
    return [line for line in lines if installed is None or line.version > installed]


def _is_supported(component: Component, version: Version, as_of: date) -> bool:
    line = component.listed_line(version)
    return not line.has_ended(as_of) if line else component.is_newer_than_data(version)


def _auto_driver(component: Component, stack: Stack, as_of: date) -> Choice:
    installed, gpu = stack.versions.get("driver"), stack.gpu
    if installed and gpu and not gpu.allows_driver(installed):
        raise RolloutError(
            f"Driver {installed} does not support {gpu.model} GPUs, and auto never lowers a version.",
            f"Set the driver's target to {gpu.last_branch} on this node.",
        )
    if installed and _is_supported(component, installed, as_of):
        reason = "its branch is supported." if component.line(installed) else "it is newer than the matrix."
        return _on_line(component, installed.head(1), installed, reason)
    present = f"{component.label(installed.head(1))} is not supported" if installed else "No driver is installed"
    for line in _lts_above(component, installed, as_of):
        if gpu is None or gpu.allows_driver(line.version):
            reason = f"{present}; R{line.version} is the lowest supported LTS branch for this node."
            return _on_line(component, line.version, installed, reason)
    limit = f" that {gpu.model} GPUs allow (they stop at R{gpu.last_branch})" if gpu and gpu.last_branch else ""
    raise RolloutError(
        sentence(f"{present}, and the matrix has no supported LTS branch to move up to{limit}."),
        "Name a branch and waive driver-end-of-life, or add a newer branch in a matrix overlay.",
    )


def _fits(matrix: Matrix, stack: Stack, line: Version, as_of: date) -> bool:
    """Whether some patch of this containerd minor version is within what the rest of the stack needs and recommends."""
    others = {item["id"] for item in evaluate_stack(matrix, stack.changed({"containerd": None}), as_of)}
    return not any(
        item["id"] not in others and (item["severity"] == "error" or item["id"].endswith("-for-kubernetes"))
        for item in evaluate_stack(matrix, stack.changed({"containerd": line}), as_of)
    )


def _auto_containerd(matrix: Matrix, component: Component, stack: Stack, as_of: date) -> Choice:
    installed = stack.versions.get("containerd")
    if installed is None:
        present = "No containerd is installed"
    elif not _is_supported(component, installed, as_of):
        present = f"{component.label(installed.head(2))} is past its end of life"
    elif _fits(matrix, stack, installed.head(2), as_of):
        return _on_line(
            component,
            installed.head(2),
            installed,
            "its minor version is supported and compatible with the other targets.",
        )
    else:
        present = f"{component.label(installed.head(2))} is not compatible with the other targets"
    lines = [line.version for line in _lts_above(component, installed, as_of)]
    if lines:
        line = next((line for line in lines if _fits(matrix, stack, line, as_of)), lines[-1])
        return _on_line(component, line, installed, f"{present}; {line} is the LTS version.")
    if installed:
        return _on_line(component, installed.head(2), installed, "no supported LTS version is newer.")
    raise RolloutError(
        f"{present}, and the matrix has no supported LTS version.",
        "Name a minor version, or add one in a matrix overlay.",
    )


def _auto_by_floor(component: Component, stack: Stack) -> Choice:
    """`auto` for a component with no support dates: keeps its minor version unless that is below the floor."""
    installed = stack.versions.get(component.key)
    floor = _floor(component, installed) if installed else None
    if installed and (floor is None or installed.head(2) >= floor.head(2)):
        return _on_line(component, installed.head(2), installed, "it is new enough.")
    newest = component.newest.version
    present = f"{component.label(installed)} is below {floor}" if installed else f"No {component.key} is installed"
    return _on_line(component, newest, installed, f"{present}; {newest} is the newest minor version.")


def choose_target(matrix: Matrix, component: str, wanted: object, stack: Mapping[str, object], as_of: date) -> Choice:
    """The target for `component`. `stack` is the node's present one, updated with the run's other targets."""
    key = read_choice(component, COMPONENTS, "component")
    entry, present = matrix.components[key], read_stack(matrix, stack)
    if plain_name(wanted) != "auto":
        return _named(entry, entry.read(wanted, key), present)
    if key == "driver":
        return _auto_driver(entry, present, as_of)
    return _auto_containerd(matrix, entry, present, as_of) if key == "containerd" else _auto_by_floor(entry, present)


def other_targets(matrix: Matrix, component: str, stack: Mapping[str, object], as_of: date) -> list[Choice]:
    """What `auto` takes, best first, where the node's source does not offer its first choice.

    Empty if `auto` keeps the installed branch or minor version: a mirror that lags is no reason to leave it.
    """
    entry, present = matrix.components[component], read_stack(matrix, stack)
    best = choose_target(matrix, component, "auto", stack, as_of).version.head(entry.line_fields)
    installed = present.versions.get(component)
    if installed and best.covers(installed):
        return []
    supported = [
        line
        for line in entry.lines.values()
        if line.version != best
        and not line.has_ended(as_of)
        and (installed is None or line.version > installed)
        and _suits(matrix, entry, present, line, as_of)
    ]
    lines = [line for line in supported if line.kind == "lts"] + [x for x in reversed(supported) if x.kind != "lts"]
    absent = f"{entry.label(best)} is not in the node's repositories"
    choices = [
        _on_line(entry, line.version, installed, f"{absent}; {entry.label(line.version)} is the best alternative.")
        for line in lines
    ]
    # An old containerd is only a warning, so it must not hold up the driver's or the toolkit's security fix.
    if installed and component == "containerd":
        choices.append(
            _on_line(
                entry, installed.head(2), installed, "the node's repositories have no newer supported minor version."
            )
        )
    return choices


def _suits(matrix: Matrix, component: Component, stack: Stack, line: Line, as_of: date) -> bool:
    if component.key == "driver":
        return line.kind != "feature" and (stack.gpu is None or stack.gpu.allows_driver(line.version))
    if component.key == "containerd":
        return _fits(matrix, stack, line.version, as_of)
    floor = _floor(component, line.version)
    return floor is None or line.version >= floor.head(2)
