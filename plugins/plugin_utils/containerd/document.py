"""One TOML file: its values by key path, and edits that leave the rest of its text alone."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ...module_utils.errors import RolloutError

try:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError
    from tomlkit.items import Comment, Table, Whitespace
except ImportError:
    HAS_TOMLKIT = False
else:
    HAS_TOMLKIT = True

Key = tuple[str, ...]
# Leaves only. A table without keys is a leaf, with the value {}.
Values = dict[Key, Any]

MAX_DEPTH = 32
_BOM = "\ufeff"


class ConfigError(RolloutError):
    """A config that cannot be used as it is. `id` is that of the finding that reports it."""

    def __init__(self, id: str, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.id = id


@dataclass(frozen=True)
class Document:
    path: str
    text: str

    @property
    def values(self) -> Mapping[Key, Any]:
        try:
            return _parse(self.text)
        except (ValueError, RecursionError) as error:
            reason = f"it nests deeper than {MAX_DEPTH} levels" if isinstance(error, RecursionError) else error
            raise ConfigError(
                "containerd-config-unreadable", f"{self.path} is not valid TOML: {reason}.", "Correct the file."
            ) from error

    @property
    def declared_version(self) -> int | None:
        version = self.values.get(("version",))
        if version is not None and (type(version) is not int or version < 0):
            raise ConfigError(
                "containerd-config-unreadable",
                f"{self.path} has version = {literal(version)}, which is not a config version.",
                "Write a whole number without quotes, such as version = 2.",
            )
        return version or None

    @property
    def version(self) -> int:
        return self.declared_version or 1

    def has(self, table: Key) -> bool:
        return any(key[: len(table)] == table for key in self.values)

    def without_bom(self) -> Document:
        return Document(self.path, self.text.removeprefix(_BOM))

    def set(self, changes: Mapping[Key, Any]) -> Document:
        """Returns a copy with these values. tomlkit cannot edit every legal layout, so each attempt is read back."""
        document = self
        for table, values in _by_table(changes).items():
            expected = {**document.values, **{(*table, name): value for name, value in values.items()}}
            if filled(expected) != filled(document.values) or not document.has(table):
                ways = [_in_place, _appended] if document._has_keys_in(table) else [_appended, _in_place]
                document = document._first_right(expected, *((way, table, values) for way in ways))
        return document

    def delete(self, prefix: Key) -> Document:
        """Returns a copy without this key or table."""
        expected = {key: value for key, value in self.values.items() if key[: len(prefix)] != prefix}
        return self if len(expected) == len(self.values) else self._first_right(expected, (_deleted, prefix))

    def rewrite(
        self, move: Callable[[Key, Any], Mapping[Key, Any]], extra: Mapping[Key, Any] | None = None
    ) -> Document:
        """Returns a reformatted copy, with each key where `move` puts it. Comments move with their keys."""
        _need_tomlkit()
        source = self.text.removeprefix(_BOM).replace("\r\n", "\n")
        above, beside, last = _comments(source)
        values: Values = {}
        notes: dict[Key, tuple[list[str], str]] = {}
        waiting: list[str] = []
        for key in dict.fromkeys([*above, *self.values]):
            waiting += above.get(key, [])
            moved = move(key, self.values[key]) if key in self.values else {}
            if moved:
                values.update(moved)
                notes[next(iter(moved))], waiting = (waiting, beside.get(key, "")), []
            elif beside.get(key):
                waiting.append(beside[key])
        return self._like_this(_render({**values, **(extra or {})}, notes) + "".join(f"{x}\n" for x in waiting + last))

    def _has_keys_in(self, table: Key) -> bool:
        return not table or table in self.values or any(key[:-1] == table for key in self.values)

    def _first_right(self, expected: Values, *attempts: tuple[Any, ...]) -> Document:
        _need_tomlkit()
        for way, *arguments in attempts:
            try:
                draft = self._like_this(way(self.text.removeprefix(_BOM).replace("\r\n", "\n"), *arguments))
                values = _parse(draft.text)
            except (TOMLKitError, ValueError, KeyError, TypeError):
                continue
            if filled(values) == filled(expected):
                return draft
        return self.rewrite(lambda key, value: {key: value} if key in expected else {}, expected)

    def _like_this(self, text: str) -> Document:
        return Document(self.path, text.replace("\n", "\r\n") if "\r\n" in self.text else text)


def new_document(path: str, values: Mapping[Key, Any], comment: str) -> Document:
    return Document(path, f"# {comment}\n" + _render(values, {}))


def filled(values: Mapping[Key, Any]) -> Values:
    return {key: value for key, value in values.items() if value != {}}


def below(values: Mapping[Key, Any], table: Key) -> Values:
    """What a table holds, by keys relative to it."""
    size = len(table)
    return {key[size:]: value for key, value in values.items() if key[:size] == table and len(key) > size}


def dotted(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else literal(part) for part in key)


def literal(value: Any) -> str:
    """A value as TOML writes it on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dotted((key,))} = {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


@lru_cache(maxsize=2048)
def _parse(text: str) -> Values:
    for marker, problem in (("\0", "holds NUL bytes, as UTF-16 does"), ("\ufffd", "is not UTF-8")):
        if marker in text:
            line = text.count("\n", 0, text.index(marker)) + 1
            raise ValueError(f"line {line} {problem}; save it as UTF-8")
    return dict(_leaves(tomllib.loads(text.removeprefix(_BOM)), ()))


def _leaves(table: Mapping[str, Any], prefix: Key) -> Iterator[tuple[Key, Any]]:
    if len(prefix) > MAX_DEPTH:
        raise RecursionError
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*prefix, name))
        else:
            yield (*prefix, name), value


def _need_tomlkit() -> None:
    if not HAS_TOMLKIT:
        raise RolloutError("Editing containerd's config needs tomlkit on the controller.", "Run: pip install tomlkit")


def _by_table(values: Mapping[Key, Any]) -> dict[Key, dict[str, Any]]:
    tables: dict[Key, dict[str, Any]] = {}
    for key, value in values.items():
        if value == {}:
            tables.setdefault(key, {})
        else:
            tables.setdefault(key[:-1], {})[key[-1]] = value
    return tables


def _in_place(text: str, table: Key, values: Mapping[str, Any]) -> str:
    document = tomlkit.parse(text)
    container: Any = document
    for name in table:
        container = container[name]
    for name, value in values.items():
        container[name] = value
    return document.as_string()


def _appended(text: str, table: Key, values: Mapping[str, Any]) -> str:
    lines = [f"[{dotted(table)}]", *(f"  {dotted((name,))} = {literal(value)}" for name, value in values.items())]
    return text.rstrip("\n") + "\n\n" + "\n".join(lines) + "\n"


def _deleted(text: str, prefix: Key) -> str:
    document = tomlkit.parse(text)
    container: Any = document
    for name in prefix[:-1]:
        container = container[name]
    del container[prefix[-1]]
    result = document.as_string()
    # tomlkit counts the comments above the next table as part of the one that goes.
    kept = {line.strip() for line in result.splitlines()}
    if any(line.strip().startswith("#") and line.strip() not in kept for line in text.splitlines()):
        raise ValueError("a comment would be lost")
    return result


def _comments(text: str) -> tuple[dict[Key, list[str]], dict[Key, str], list[str]]:
    """The comments above and beside each key and table, in the file's order, and those at its end."""
    above: dict[Key, list[str]] = {}
    beside: dict[Key, str] = {}
    waiting: list[str] = []

    def walk(body: Any, prefix: Key) -> None:
        for name, item in body:
            if isinstance(item, Comment):
                waiting.append(item.as_string().strip())
            elif not isinstance(item, Whitespace) and name is not None:
                key = (*prefix, name.key)
                if not (isinstance(item, Table) and item.is_super_table()):
                    above.setdefault(key, []).extend(waiting)
                    waiting.clear()
                    beside[key] = item.trivia.comment.strip()
                if isinstance(item, Table):
                    walk(item.value.body, key)
                else:
                    above[key] += re.findall(r"""(?m)^[^#"'\n]*(?:"[^"\n]*"[^#"'\n]*)*(#.*)$""", item.as_string())

    walk(tomlkit.parse(text).body, ())
    return above, beside, waiting


def _render(values: Mapping[Key, Any], notes: Mapping[Key, tuple[list[str], str]]) -> str:
    lines: list[str] = []
    for table, entries in sorted(_by_table(values).items(), key=lambda item: bool(item[0])):
        indent = "  " if table else ""
        if table:
            above, beside = notes.get(table, ([], ""))
            lines += ["", *above, f"[{dotted(table)}] {beside}".rstrip()]
        for name, value in entries.items():
            above, beside = notes.get((*table, name), ([], ""))
            lines += [indent + comment for comment in above]
            lines.append(f"{indent}{dotted((name,))} = {literal(value)} {beside}".rstrip())
    return "\n".join(lines).lstrip("\n") + "\n"
