"""Reads the JSON and YAML that CDI specs are written in. Nodes have no YAML library.

The YAML covered is block and flow collections of plain and quoted scalars. Every scalar stays text, as a spec's
fields need: cdiVersion 1.10 must not become 1.1. Anchors, tags and multi-line scalars are refused.
"""

from __future__ import annotations

import json
import re
from typing import Any

MAX_CHARACTERS = 4 * 1024 * 1024
MAX_DEPTH = 32

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"""
_KEY = re.compile(rf"""({_QUOTED}|[^\s"'\[{{#][^:#]*):(?:\s+|$)""")
_FLOW_TOKEN = re.compile(rf"""\s*({_QUOTED}|[\[\]{{}},:]|(?:[^\s\[\]{{}},:]|:(?=[^\s,\]}}])| +(?=[^\s,:\]}}]))+)""")
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^\s\[{{,:])({_QUOTED})|(?<!\S)#.*")


class Unreadable(ValueError):
    """The message says where and why."""


def parse_document(text: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise Unreadable(f"it is larger than {MAX_CHARACTERS // 2**20} MiB")
    lines: list[tuple[int, int, str]] = []
    for number, line in enumerate(text.lstrip("\ufeff").splitlines(), start=1):
        content = (_QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", line) if "#" in line else line).rstrip()
        if content == "..." or (content == "---" and lines):
            break
        if content and content != "---" and not content.startswith("%"):
            lines.append((number, len(content) - len(content.lstrip(" ")), content.lstrip(" ")))
    return _Blocks(lines).document()


class _Blocks:
    def __init__(self, lines: list[tuple[int, int, str]]) -> None:
        self._lines = lines  # number, indent, content
        self._at = 0

    def document(self) -> Any:
        try:
            value = self._block(0) if self._lines else None
            if self._at < len(self._lines):
                raise Unreadable("it is not indented like the lines before it")
        except Unreadable as error:
            raise Unreadable(f"line {self._lines[min(self._at, len(self._lines) - 1)][0]}: {error}") from error
        return value

    def _peek(self) -> tuple[int, str]:
        return self._lines[self._at][1:] if self._at < len(self._lines) else (-1, "")

    def _block(self, depth: int) -> Any:
        _check_depth(depth)
        indent, content = self._peek()
        if content.startswith("\t"):
            raise Unreadable("YAML cannot be indented with tabs")
        if _is_item(content):
            return self._sequence(indent, depth)
        return self._mapping(indent, depth) if _KEY.match(content) else self._inline(content, depth)

    def _sequence(self, indent: int, depth: int) -> list[Any]:
        items = []
        while self._peek()[0] == indent and _is_item(content := self._peek()[1]):
            rest = content[1:].lstrip()
            if rest:
                self._lines[self._at] = (self._lines[self._at][0], indent + len(content) - len(rest), rest)
            else:
                self._at += 1
            items.append(self._block(depth + 1) if self._peek()[0] > indent else None)
        return items

    def _mapping(self, indent: int, depth: int) -> dict[str, Any]:
        fields = {}
        while self._peek()[0] == indent and (key := _KEY.match(content := self._peek()[1])):
            name = _scalar(key[1].strip()) or ""
            if key.end() < len(content):
                fields[name] = self._inline(content[key.end() :], depth)
                continue
            self._at += 1
            below, following = self._peek()
            is_nested = below > indent or (below == indent and _is_item(following))
            fields[name] = self._block(depth + 1) if is_nested else None
        return fields

    def _inline(self, content: str, depth: int) -> Any:
        if not content.startswith(("[", "{")):
            value = _scalar(content)
            self._at += 1
            return value
        tokens: list[str] = []
        still_open = 0
        while True:
            found = _FLOW_TOKEN.findall(content)
            tokens += found
            still_open += found.count("[") + found.count("{") - found.count("]") - found.count("}")
            self._at += 1
            if still_open <= 0:
                return _flow(tokens[::-1], depth)
            if self._at >= len(self._lines):
                raise Unreadable("a bracket is never closed")
            content = self._peek()[1]


def _flow(tokens: list[str], depth: int) -> Any:
    """Takes one value off the end of `tokens`."""
    _check_depth(depth)
    token = tokens.pop() if tokens else ","
    if token in ("]", "}", ",", ":"):
        raise Unreadable("a value is missing")
    if token not in ("[", "{"):
        return _scalar(token)
    items: list[Any] = []
    while tokens[-1:] != ["]" if token == "[" else "}"]:
        item = _flow(tokens, depth + 1)
        if token == "{":
            item = _flow_pair(item, tokens, depth)
        items.append(item)
        if tokens[-1:] == [","]:
            tokens.pop()
    tokens.pop()
    return items if token == "[" else dict(items)


def _flow_pair(key: Any, tokens: list[str], depth: int) -> tuple[str, Any]:
    # Compact JSON puts no space after the colon, which then starts the next token.
    if not tokens or not tokens[-1].startswith(":"):
        raise Unreadable("a colon is missing")
    rest = tokens.pop()[1:]
    if rest:
        tokens.append(rest)
    return str(key), _flow(tokens, depth + 1)


def _scalar(text: str) -> str | None:
    if text[0] in "&*!|>":
        raise Unreadable("anchors, tags and multi-line text are not supported")
    if text[0] not in "\"'":
        return None if text in ("~", "null") else text
    if not re.fullmatch(_QUOTED, text):
        raise Unreadable("a quotation mark is never closed")
    if text[0] == "'":
        return text[1:-1].replace("''", "'")
    try:
        return str(json.loads(text, strict=False))
    except ValueError as error:
        raise Unreadable("it holds an unknown escape") from error


def _is_item(content: str) -> bool:
    return content == "-" or content.startswith("- ")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
