"""Checks a stored document against the TypedDict or dataclass that describes it.

Fields that the type does not name are accepted, so a document may gain fields in a later release. A field that is added
to a type has to be optional, so that earlier documents still fit.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Callable, Optional, TypeVar

from .errors import RolloutError

Shape = TypeVar("Shape")
# Returns where the value departs from the shape, or None.
_Checker = Callable[[Any], Optional[str]]

# Python 3.9 has neither `X | Y` nor NotRequired.
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_NOT_REQUIRED = getattr(typing, "NotRequired", object())
_CONTAINERS = {list: list, Sequence: list, dict: dict}


def shape_error(document: Any, shape: Any, place: str = "") -> str | None:
    """Says where the document first departs from the shape, or returns None. `place` is its own path."""
    found = _checker(shape)(document)
    if found is None:
        return None
    return f"{(place + found).lstrip('.') or 'its content'} is missing or invalid"


def require_shape(document: Any, shape: Any, name: str, place: str = "") -> None:
    if fault := shape_error(document, shape, place):
        raise RolloutError(f"{name} is damaged: {fault}.", "Undo any manual edit to it, or generate the file again.")


def build(shape: type[Shape], document: Any) -> Shape:
    """Makes the TypedDict or dataclass from the document's matching fields. Raises ValueError on a mismatch."""
    if fault := shape_error(document, shape):
        raise ValueError(fault)
    return shape(**{name: document[name] for name in shape.__annotations__ if name in document})


def field_types(shape: Any) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether the field is required."""
    names, found = _names_in_reach(shape), {}
    required = getattr(shape, "__required_keys__", None)
    if required is None:
        unset = dataclasses.MISSING
        required = {item.name for item in dataclasses.fields(shape) if item.default is item.default_factory is unset}
    for name, kind in shape.__annotations__.items():
        if isinstance(kind, (str, typing.ForwardRef)):
            text = kind if isinstance(kind, str) else kind.__forward_arg__
            kind = _evaluate(ast.parse(text, mode="eval").body, names)
        # With postponed annotations, __required_keys__ does not see NotRequired.
        is_marked = typing.get_origin(kind) is _NOT_REQUIRED
        found[name] = (typing.get_args(kind)[0], False) if is_marked else (kind, name in required)
    return found


def _names_in_reach(shape: Any) -> Mapping[str, Any]:
    """The names that the shape's annotations may use.

    A TypedDict does not record its bases, so the modules of the TypedDicts that its module imports are searched too.
    """
    own = vars(sys.modules[shape.__module__])
    others = (vars(sys.modules[kind.__module__]) for kind in own.values() if _is_typed_dict(kind))
    return ChainMap(own, *others, vars(builtins))


def _evaluate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """The type that an annotation stands for. typing.get_type_hints cannot evaluate `X | None` on Python 3.9."""
    union: Any = typing.Union
    if isinstance(node, ast.BinOp):
        return union[_evaluate(node.left, names), _evaluate(node.right, names)]
    if isinstance(node, ast.Subscript):
        return _evaluate(node.value, names)[_evaluate(node.slice, names)]
    if isinstance(node, ast.Tuple):
        return tuple(_evaluate(item, names) for item in node.elts)
    return names[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)


def _is_typed_dict(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")


@cache
def _checker(shape: Any) -> _Checker:
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if shape is Any:
        return lambda value: None
    if origin is typing.Literal:
        return lambda value: None if value in arguments else ""
    if origin in _UNIONS:
        return _either(arguments)
    if origin in _CONTAINERS:
        return _container(_CONTAINERS[origin], _checker(arguments[-1]))
    if _is_typed_dict(shape) or dataclasses.is_dataclass(shape):
        return _record(shape)
    kind = (int, float) if shape is float else shape
    return lambda value: None if isinstance(value, kind) else ""


def _record(shape: Any) -> _Checker:
    described = field_types(shape)
    fields = [(name, _scalars(kind), _checker(kind)) for name, (kind, _) in described.items()]
    required = {name for name, (_, is_required) in described.items() if is_required}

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
    kinds = typing.get_args(shape) if typing.get_origin(shape) in _UNIONS else (shape,)
    return {kind for kind in kinds if kind in (str, int, bool, type(None))}


def _either(shapes: tuple[Any, ...]) -> _Checker:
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


def _container(kind: type, checker: _Checker) -> _Checker:
    def check(value: Any) -> str | None:
        if not isinstance(value, kind):
            return ""
        for key, item in value.items() if isinstance(value, dict) else enumerate(typing.cast(list[Any], value)):
            if (place := checker(item)) is not None:
                return f"[{key}]{place}"
        return None

    return check
