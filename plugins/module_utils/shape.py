"""Checks a loaded document against the TypedDict that describes it, so that a damaged one is refused up front."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any

from .errors import RolloutError

# Returns where the value departs from the shape, or None.
Checker = Callable[[Any], str | None]


def misfit(document: Any, shape: Any) -> str | None:
    """Says where the document first departs from the shape. None if it fits."""
    place = _checker(shape)(document)
    return None if place is None else f"{place.lstrip('.') or 'its content'} is missing or of the wrong kind"


def require_shape(document: Any, shape: Any, name: str) -> None:
    if fault := misfit(document, shape):
        raise RolloutError(f"{name} is damaged: {fault}.", "Undo the edit, or make the file again.")


@cache
def _checker(shape: Any) -> Checker:
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if shape is Any:
        return lambda value: None
    if typing.is_typeddict(shape):
        return _record(shape)
    if origin is typing.Literal:
        return lambda value: None if value in arguments else ""
    if origin in (typing.Union, types.UnionType):
        return _either(arguments)
    if origin in (list, dict):
        return _container(origin, _checker(arguments[-1]))
    kind = (int, float) if shape is float else shape
    return lambda value: None if isinstance(value, kind) else ""


def _record(shape: Any) -> Checker:
    fields = [(name, _scalars(kind), _checker(kind)) for name, kind in typing.get_type_hints(shape).items()]
    # With postponed annotations, __required_keys__ does not see NotRequired.
    marked = typing.get_type_hints(shape, include_extras=True)
    required = {name for name in shape.__required_keys__ if typing.get_origin(marked[name]) is not typing.NotRequired}

    def check(value: Any) -> str | None:
        if not isinstance(value, dict):
            return ""
        for name, scalars, checker in fields:
            if type(value.get(name, ...)) in scalars:
                continue
            place = checker(value[name]) if name in value else ("" if name in required else None)
            if place is not None:
                return f".{name}{place}"
        return None

    return check


def _scalars(shape: Any) -> set[type]:
    """The types that fit with no closer look. Most fields have one, and a call for each would double the time."""
    is_union = typing.get_origin(shape) in (typing.Union, types.UnionType)
    return {kind for kind in (typing.get_args(shape) if is_union else (shape,)) if kind in (str, int, bool, type(None))}


def _either(shapes: tuple[Any, ...]) -> Checker:
    optional = type(None) in shapes
    checkers = [_checker(shape) for shape in shapes if shape is not type(None)]

    def check(value: Any) -> str | None:
        if value is None:
            return None if optional else ""
        place = None
        for checker in checkers:
            if (place := checker(value)) is None:
                break
        return place

    return check


def _container(kind: type, checker: Checker) -> Checker:
    def check(value: Any) -> str | None:
        if not isinstance(value, kind):
            return ""
        for key, item in value.items() if isinstance(value, dict) else enumerate(typing.cast(list[Any], value)):
            if (place := checker(item)) is not None:
                return f"[{key}]{place}"
        return None

    return check
