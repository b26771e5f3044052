"""YAML and JSON text to plain values, within limits, with the line on which each object starts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...module_utils.errors import RolloutError

MAX_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 100
# How many values aliases may add to one document.
MAX_ALIASED = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((None, ("null", "~", "")), (True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_OCTAL = re.compile(r"0o?([0-7]{1,18})")
_DECIMAL = re.compile(r"-?[0-9]{1,18}\.[0-9]{0,18}[1-9]")
# Deep enough for the items of a List in a List.
_DEPTH_WITH_LINES = 4
_MERGE, _NO_KEY = object(), object()
_TOO_DEEP = f"it is nested deeper than {MAX_DEPTH} levels"
_CODE_FENCE = re.compile(r"```\w*(\r?\n.*\n)```", re.DOTALL)
_SPACE = re.compile(r"\s*")
_HARD_TO_SEE = {
    "is indented with a tab, where YAML needs spaces": re.compile(r"^ *\t"),
    "has a no-break space, where YAML needs a plain one": re.compile(r"(?:^ *-?|:)\u00a0"),
    "has a // comment, which neither JSON nor YAML allows": re.compile(r"^\s*//"),
}


class Broken(Exception):
    def __init__(self, line: int, problem: str, since: int | None = None) -> None:
        super().__init__(problem)
        self.line = line
        self.problem = problem
        self.since = since or line  # where the construct that cannot be finished starts


class TooLarge(Broken):
    """Past a limit. Such a file is refused even where it seems unrelated."""


class Document(NamedTuple):
    """`value` has only the types that JSON gives, since JMESPath tells types by their exact names."""

    value: Any
    line: int
    lines: dict[int, int]  # by id(), where the mappings near the top start

    def line_of(self, mapping: object) -> int:
        return self.lines.get(id(mapping), self.line)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1) if path.stat().st_size <= MAX_FILE_BYTES else None
    except OSError as error:
        raise RolloutError(f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    if data is None or len(data) > MAX_FILE_BYTES:
        raise RolloutError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.", "Split it, or audit the live cluster.")
    return data


def to_text(data: bytes, errors: str) -> str:
    return data.decode(json.detect_encoding(data), errors)


def _scalar(event: yaml.ScalarEvent) -> Any:
    """As Kubernetes reads it, except that a version such as 1.30, which no number would preserve, stays text."""
    value = event.value
    if event.style or not event.implicit[0]:
        return value
    if value in _WORDS:
        return _WORDS[value]
    if octal := _OCTAL.fullmatch(value):
        return int(octal[1], 8)
    return int(value) if _INTEGER.fullmatch(value) else float(value) if _DECIMAL.fullmatch(value) else value


@dataclass(slots=True)
class _Value:
    value: Any
    anchor: str | None = None
    size: int = 1
    depth: int = 0
    key: Any = _NO_KEY


class _Builder:
    """Builds from events rather than by recursion, so that the limits hold before any harm is done."""

    def __init__(self) -> None:
        self._open: list[_Value] = []
        self._anchors: dict[str, _Value] = {}
        self._aliased = 0
        self.lines: dict[int, int] = {}

    def take(self, event: yaml.Event, line: int) -> _Value | None:
        """The document, once `event` completes it."""
        if isinstance(event, yaml.ScalarEvent):
            is_key = self._open and isinstance(self._open[-1].value, dict) and self._open[-1].key is _NO_KEY
            key = _MERGE if event.value == "<<" and not event.style else event.value
            return self._close(_Value(key if is_key else _scalar(event), event.anchor), line)
        if isinstance(event, yaml.CollectionStartEvent):
            self._check_depth(1, line)
            value: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            if len(self._open) <= _DEPTH_WITH_LINES:
                self.lines[id(value)] = line
            self._open.append(_Value(value, event.anchor, depth=1))
        elif isinstance(event, yaml.CollectionEndEvent):
            return self._close(self._open.pop(), line)
        elif isinstance(event, yaml.AliasEvent):
            return self._close(self._alias(str(event.anchor), line), line)
        elif isinstance(event, yaml.DocumentStartEvent):
            self._anchors, self._aliased, self.lines = {}, 0, {}
        return None

    def _check_depth(self, more: int, line: int) -> None:
        if len(self._open) + more > MAX_DEPTH:
            raise TooLarge(line, _TOO_DEEP)

    def _alias(self, name: str, line: int) -> _Value:
        if name not in self._anchors:
            raise Broken(line, f"the alias *{name[:40]} has no complete anchor before it")
        target = self._anchors[name]
        self._check_depth(target.depth, line)
        self._aliased += target.size
        if self._aliased > MAX_ALIASED:
            raise TooLarge(line, f"its aliases expand to more than {MAX_ALIASED:,} values")
        return target

    def _close(self, done: _Value, line: int) -> _Value | None:
        if done.anchor:
            self._anchors[done.anchor] = done
        if not self._open:
            return done
        parent = self._open[-1]
        parent.size += done.size
        parent.depth = max(parent.depth, done.depth + 1)
        if isinstance(parent.value, list):
            parent.value.append(done.value)
        elif parent.key is _NO_KEY:
            parent.key = self._key(parent.value, done.value, line)
        else:
            _store(parent.value, parent.key, done.value, line)
            parent.key = _NO_KEY
        return None

    def _key(self, mapping: dict[str, Any], key: Any, line: int) -> Any:
        if isinstance(key, (dict, list)):
            raise Broken(line, "a key is not text, as in a template that has not been rendered")
        # Kubernetes lets the last of two keys win, which here would hide a whole object.
        if key == "kind" and len(self._open) == 1 and key in mapping:
            raise Broken(line, "a second object starts without a --- line before it")
        return key if key is _MERGE else str(key)


def _store(mapping: dict[str, Any], key: Any, value: Any, line: int) -> None:
    if key is not _MERGE:
        mapping[key] = value
        return
    for merged in value if isinstance(value, list) else [value]:
        if not isinstance(merged, dict):
            raise Broken(line, "<< merges something that is not a mapping")
        for name, child in merged.items():
            mapping.setdefault(name, child)


def _likely_cause(text: str, line: int) -> str:
    """A sentence on what the parser's own words do not show, in that line or the two before it."""
    first = max(line - 2, 1)
    for number, words in enumerate(text.split("\n", line)[first - 1 : line], first):
        for cause, pattern in _HARD_TO_SEE.items():
            if pattern.search(words):
                return f". Line {number} {cause}"
    return ""


def _yaml_documents(text: str) -> Iterator[Document]:
    builder = _Builder()
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if document := builder.take(event, line):
                yield Document(document.value, line, builder.lines)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own text would quote the line, which may be a Secret's.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting" in str(error.problem):
            # libyaml reads ahead, and so can reach its own limit first.
            raise TooLarge(line, _TOO_DEEP) from None
        since = error.context_mark.line + 1 if error.context_mark else None
        context = f" ({error.context} from line {since})" if since else ""
        raise Broken(line, f"{error.problem}{context}{_likely_cause(text, line)}", since) from None
    except yaml.reader.ReaderError as error:
        before = text.encode()[: error.position] if _LOADER is not yaml.SafeLoader else text[: error.position].encode()
        raise Broken(before.count(b"\n") + 1, "it holds a control character") from None


def _check_json_depth(value: Any, line: int) -> None:
    level = [value]
    for _depth in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, (dict, list))
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise TooLarge(line, _TOO_DEEP)


def _json_documents(text: str) -> list[Document]:
    """One value, or several in a row as jq prints them."""
    documents: list[Document] = []
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while True:
        previous, start = start, _SPACE.match(text, end).end()  # type: ignore[union-attr]
        line += text.count("\n", previous, start)
        if start == len(text):
            return documents
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise TooLarge(line, _TOO_DEEP) from None
        except ValueError as error:
            raise Broken(getattr(error, "lineno", line), getattr(error, "msg", "a number is too long")) from None
        _check_json_depth(value, line)
        documents.append(Document(value, line, {}))


def documents(text: str) -> Iterator[Document]:
    # Joining files leaves their byte order marks in the middle, and DOS ends a file with ^Z.
    text = text.replace("\ufeff", "").rstrip("\x1a")
    if fenced := _CODE_FENCE.fullmatch(text.rstrip()):
        text = fenced[1]
    if not re.match(r"\s*[{\[]", text):
        return _yaml_documents(text)
    try:
        return iter(_json_documents(text))
    except TooLarge:
        raise
    except Broken as as_json:
        # YAML's flow style starts the same way.
        try:
            return iter(list(_yaml_documents(text)))
        except TooLarge:
            raise
        except Broken as as_yaml:
            raise (as_json if re.match(r'[\s{\[]*"', text) else as_yaml) from None
