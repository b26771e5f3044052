"""Reads a TOML file's settings, only to compare them. Python 3.9 has no tomllib, and secrets must stay on the node."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

Key = tuple[str, ...]
Settings = dict[Key, Any]

_TOKEN = re.compile(
    r""""{3}(?:[^\\]|\\.)*?"{3,5}|'{3}.*?'{3,5}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#[^\n]*|[\w+:.-]+|\S""", re.DOTALL
)
_ESCAPE = re.compile(r"\\(u\w{4}|U\w{8}|\s+|.)")
_ESCAPED = dict(zip('btnfr"\\', '\b\t\n\f\r"\\'))


def read_settings(text: str) -> Settings | None:
    """Each value by its full key. None for what cannot be read, such as a date, or a key or table given twice."""
    try:
        return dict(_flat(_Reader(text).document(), ()))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def _flat(table: dict[str, Any], prefix: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, (*prefix, name))
        else:
            yield (*prefix, name), value


class _Reader:
    def __init__(self, text: str) -> None:
        tokens = _TOKEN.findall(text.removeprefix("\ufeff").replace("\r\n", "\n"))
        self._tokens = [token for token in reversed(tokens) if not token.startswith("#")]

    def document(self) -> dict[str, Any]:
        root: dict[str, Any] = {}
        table, headed = root, set()
        while self._tokens:
            if not self._skip("["):
                self._assign(table)
            elif self._skip("["):
                *path, name = self._key("]")
                self._key("]")
                table = {}
                _descend(root, path).setdefault(name, []).append(table)
            else:
                table = _descend(root, self._key("]"))
                if id(table) in headed:
                    raise ValueError
                headed.add(id(table))
        return root

    def _skip(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _key(self, end: str) -> list[str]:
        parts: list[str] = []
        while not self._skip(end):
            token = self._tokens.pop()
            if not re.match(r"""["'\w.-]""", token):
                raise ValueError
            parts += [_string(token)] if token[0] in "\"'" else filter(None, token.split("."))
        return parts

    def _assign(self, table: dict[str, Any]) -> None:
        *path, name = self._key("=")
        table = _descend(table, path)
        if name in table:
            raise ValueError
        table[name] = self._value()

    def _value(self) -> Any:
        token = self._tokens.pop()
        if token == "[":
            items = []
            while not self._skip("]"):
                items.append(self._value())
                self._skip(",")
            return items
        if token == "{":
            table: dict[str, Any] = {}
            while not self._skip("}"):
                self._assign(table)
                self._skip(",")
            return table
        if token[0] in "\"'":
            return _string(token)
        if token in ("true", "false"):
            return token == "true"
        return int(token, 0) if re.fullmatch(r"[+-]?[\d_]+|0[xob]\w+", token) else float(token)


def _descend(table: Any, path: list[str]) -> Any:
    for name in path:
        table = table.setdefault(name, {})
        table = table[-1] if isinstance(table, list) else table
    return table


def _string(token: str) -> str:
    if len(token) < 2:
        raise ValueError
    text = token[3:-3].removeprefix("\n") if token[:3] == token[0] * 3 else token[1:-1]
    return text if token[0] == "'" else _ESCAPE.sub(_unescape, text)


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return "" if code.isspace() else chr(int(code[1:], 16)) if code[0] in "uU" else _ESCAPED[code]
