"""Helm values: addressing, merging, and keeping them out of sight."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

_HIDDEN = "********"
# Words that any error may hold, and that hide nothing.
_PLAIN_WORDS = {"true", "false", "null"}


def lookup(values: object, key: str) -> Any:
    """The value at a dotted key, or None."""
    for part in key.split("."):
        if not isinstance(values, Mapping):
            return None
        values = values.get(part)
    return values


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} as {"a": {"b": 1}}."""
    result: dict[str, Any] = {}
    for key, value in settings.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        result = merged(result, value)
    return result


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """As Helm merges two values files. A null stays, since it is how a chart's default is removed."""
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both else value
    return result


def without(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    """`values` without a dotted key, and without the tables that this leaves empty."""
    first, _dot, rest = key.partition(".")
    result = dict(values)
    if rest and isinstance(result.get(first), Mapping) and lookup(values, key) is not None:
        result[first] = without(result[first], rest)
        rest = rest if result[first] else ""
    if not rest:
        result.pop(first, None)
    return result


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def secret_digest(values: Mapping[str, Any], salt: str) -> str:
    """Tells whether these values were applied. Slow and salted: snapshots store it, and values hold passwords."""
    return hashlib.pbkdf2_hmac("sha256", json.dumps(values, sort_keys=True).encode(), salt.encode(), 200_000).hex()[:16]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif isinstance(value, str) or (isinstance(value, (int, float)) and len(str(value)) > 3):
        yield str(value)


def _spellings(leaf: str) -> Iterator[str]:
    yield base64.b64encode(leaf.encode(errors="replace")).decode()
    for text in (leaf.strip(), *(line.strip() for line in leaf.splitlines())):
        # Go's JSON also escapes these three, and Helm quotes that JSON once more.
        as_go = json.dumps(text, ensure_ascii=False)[1:-1].translate({ord(c): f"\\u{ord(c):04x}" for c in "<>&"})
        for spelling in (text, as_go):
            yield from (spelling, json.dumps(spelling, ensure_ascii=False)[1:-1], json.dumps(spelling)[1:-1])
        # The YAML parser quotes only the start of a long value.
        yield f"`{text[:7]}...`"
    yield quote(leaf, safe="", errors="replace")
    # Parsers also quote single words, and escape the characters between them in more ways than can be listed.
    yield from (word for word in re.findall(r"[A-Za-z0-9]{4,}", leaf) if word not in _PLAIN_WORDS)
    yield from (f"'{word}'" for word in re.findall(r"[\w-]+", leaf))


def redact(text: str, *values: Mapping[str, Any]) -> str:
    """`text` without anything that it quotes from these values."""
    leaves = {leaf for leaf in _leaves(list(values)) if leaf.lower() not in _PLAIN_WORDS}
    for secret in sorted({item for leaf in leaves for item in _spellings(leaf) if item}, key=len, reverse=True):
        if len(secret) >= 4:
            text = text.replace(secret, _HIDDEN)
        else:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", _HIDDEN, text)
    return text


def without_url_details(text: str) -> str:
    """`text` with each URL cut down to its host. Helm also quotes those from its own list of repositories."""
    text = re.sub(r"://\S*@", "://", text)
    return re.sub(r"(://[^/?#\s]*)[/?#]\S*?([\":,]*)(?!\S)", rf"\1/{_HIDDEN}\2", text)
