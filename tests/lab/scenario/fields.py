"""Reads the values of lab.yml, and collects what is wrong with them so that one run shows it all."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ..errors import LabError
from ..packages.stock import numbers

T = TypeVar("T")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _Loader(yaml.SafeLoader):
    """Keeps numbers as they were typed, since 1.30 is not 1.3, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key for key, _ in node.value if key.tag != "tag:yaml.org,2002:merge"]
        for index, key in enumerate(keys):
            if any(key.value == earlier.value for earlier in keys[:index]):
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


for _kind in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_scalar)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LabError(f"Cannot read {path}: {error.strerror}.") from None


def load(path: Path, loader: type[yaml.SafeLoader] = _Loader) -> object:
    """A YAML file's content. With our own loader, every single value is text or None."""
    try:
        return yaml.load(read_bytes(path), loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise LabError(f"{path}{line}: {error.problem}. Correct the YAML.") from None
    except yaml.YAMLError:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


class Problems:
    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self.count = 0

    def add(self, place: str, message: str) -> None:
        self._places.setdefault(message, []).append(place)
        self.count += 1

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Record a LabError, and go on after the block."""
        try:
            yield
        except LabError as error:
            self.add(place, str(error))

    def check(self, opening: str, closing: str = "") -> None:
        """Raise one error for all that was recorded. Places with the same problem share a line."""
        lines = [f"- {', '.join(dict.fromkeys(places))}: {message}" for message, places in self._places.items()]
        if lines:
            raise LabError("\n".join(filter(None, [opening, *lines, closing])))


class Section:
    """A mapping of lab.yml. A key that cannot be read is recorded, and gives the default."""

    def __init__(self, values: object, keys: Collection[str], place: str, problems: Problems) -> None:
        self.place, self.problems = place, problems
        self.values: dict[str, Any] = {}
        with problems.at(place):
            self.values = mapping(values)
        for key in self.values:
            if key not in keys:
                close = difflib.get_close_matches(key.removeprefix("rollout_"), keys, 1)
                hint = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(keys)}."
                problems.add(place, f"There is no key `{key}`. {hint}")

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, read: Callable[[Any], T], default: T) -> T:
        if key not in self.values:
            return default
        try:
            return read(self.values[key])
        except LabError as error:
            self.problems.add(self.place, f"`{key}`: {error}")
            return default


def _shown(value: object) -> str:
    return "an empty value" if value is None else repr(value)


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise LabError(f"Give one value, not {_shown(value)}.")
    return value.strip()


def texts(value: object) -> list[str]:
    """A list. One value counts as a list of one."""
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise LabError(f"Give a mapping of `key: value`, not {_shown(value)}.")
    return {str(key): item for key, item in value.items()}


def local_path(directory: Path, value: object) -> Path:
    return directory / os.path.expanduser(text(value))


def values_file(directory: Path, value: object) -> dict[str, Any]:
    """A file of Helm values, whose numbers and flags keep their types."""
    return mapping(load(local_path(directory, value), yaml.SafeLoader) or {})


def flag(value: object) -> bool:
    if str(value).lower() not in _FLAGS:
        raise LabError(f"Give true or false, not {_shown(value)}.")
    return _FLAGS[str(value).lower()]


def _number(low: int, high: int, value: object) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", str(value)) and low <= int(str(value)) <= high):
        raise LabError(f"Give a whole number from {low} to {high}, not {_shown(value)}.")
    return int(str(value))


def number(low: int, high: int) -> Callable[[object], int]:
    return partial(_number, low, high)


def _choice(choices: Collection[str], value: object) -> str:
    if text(value).lower() not in choices:
        raise LabError(f"The lab has no {_shown(value)}. Choose from {', '.join(choices)}.")
    return text(value).lower()


def choice(*choices: str) -> Callable[[object], str]:
    return partial(_choice, choices)


def version(value: object) -> str:
    """A version, or its first fields, without a leading v or R."""
    if not (match := re.fullmatch(r"[vVrR]?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})", text(value))):
        raise LabError(f"{_shown(value)} is not a version. Write it as upstream does, without a package's revision.")
    return match[1]


def covers(wanted: str, full: str) -> bool:
    return numbers(full)[: len(numbers(wanted))] == numbers(wanted)


def newest(wanted: str, available: Sequence[str]) -> str | None:
    """The newest of these that the version, branch or minor version covers."""
    return max((full for full in available if covers(wanted, full)), key=numbers, default=None)


def is_none(value: object) -> bool:
    return isinstance(value, str) and value.lower() == "none"
