"""JMESPath, with the functions that rules need beyond the standard ones."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, Callable

from ...errors import RolloutError
from ...version import find_version

Search = Callable[[Any], Any]

MAX_LENGTH = 4000
# In a dashboard or a rule file, each query starts at one of these keys.
_QUERY_START = re.compile(r"\b(?:expr|query|definition)\\*[\"']?\s*:")


@lru_cache(maxsize=256)
def _whole_name(name: str) -> re.Pattern[str]:
    # Colons belong to the names of recording rules. JSON writes the line break before a name as \n.
    return re.compile(rf"(?:(?<![\w:])|(?<=\\[nrt])){re.escape(name)}(?![\w:])")


def uses_name(value: Any, name: str, unless: str) -> bool:
    """Whether a query somewhere in `value` has the whole name `name`, and not `unless` beside it."""
    if isinstance(value, (dict, list)):
        return any(uses_name(child, name, unless) for child in (value.values() if isinstance(value, dict) else value))
    if not isinstance(value, str) or name not in value:
        return False
    queries = (query for query in _QUERY_START.split(value) if _whole_name(name).search(query))
    return any(not (unless and _whole_name(unless).search(query)) for query in queries)


@lru_cache(maxsize=1)
def _library() -> tuple[Any, Any, dict[str, Any]]:
    """The compiler, an interpreter and its functions. The library's search() would build an interpreter each time."""
    try:
        import jmespath
        from jmespath.functions import Functions, signature
        from jmespath.visitor import TreeInterpreter
    except ImportError:
        raise RolloutError(
            "The cluster audit needs the Python library jmespath.", "Install it: python3 -m pip install jmespath"
        ) from None

    class Extras(Functions):
        @signature({"types": []}, {"types": ["string"]}, {"types": ["string"]})
        def _func_uses_name(self, value: Any, name: str, unless: str) -> bool:
            return uses_name(value, name, unless)

        @signature({"types": ["string", "null"]}, {"types": ["string"]})
        def _func_older(self, tag: str | None, than: str) -> bool:
            version, limit = find_version(tag or ""), find_version(than)
            return bool(version and limit and version < limit)

        @signature({"types": ["object", "null"]})
        def _func_entries(self, value: dict[str, Any] | None) -> list[dict[str, Any]]:
            return [{"key": key, "value": child} for key, child in (value or {}).items()]

    return jmespath.compile, TreeInterpreter(jmespath.Options(custom_functions=Extras())), Extras.FUNCTION_TABLE


def _check_calls(node: Any, known: dict[str, Any]) -> None:
    """JMESPath finds a misspelt function only when an object reaches it, which may be never."""
    if not isinstance(node, dict):
        return
    if node["type"] == "function_expression" and node["value"] not in known:
        raise ValueError(f"there is no function {node['value']}()")
    for child in node["children"]:
        _check_calls(child, known)


def compile_expression(expression: str, where: str) -> Search:
    """The search raises ValueError where an object's types do not fit the expression."""
    parse, interpreter, functions = _library()
    try:
        if len(expression) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
        tree = parse(expression).parsed
        _check_calls(tree, functions)
    except (ValueError, RecursionError) as error:
        raise RolloutError(
            f"{where}: the expression is not valid JMESPath: {str(error).splitlines()[0].rstrip(':.')}.",
            "Quote text as 'text', and keys that hold dots or hyphens as \"key\".",
        ) from None
    return lambda value: interpreter.visit(tree, value)
