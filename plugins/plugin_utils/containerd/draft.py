"""A config while it is edited. Each setting goes to the file, and under the name, where containerd will read it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.version import Version
from . import layout, spelling
from .document import ConfigError, Document, Key, Values, dotted
from .effective import comparable, effective
from .layout import CRI, IMAGES, RUNTIME, RUNTIMES


class Draft:
    """The files as edited so far, and the settings that we changed on purpose."""

    def __init__(self, documents: Sequence[Document], target: Version) -> None:
        self.documents = list(documents)
        self.target = target
        self.hosts_files: list[Document] = []
        self.edited_keys: set[Key] = set()

    @property
    def values(self) -> Values:
        return effective(self.documents, self.target)

    def set(self, settings: Mapping[Key, Any]) -> None:
        groups: dict[Key, Values] = {}
        for key, value in settings.items():
            groups.setdefault(key[:5] if key[:4] == RUNTIMES else key, {})[key] = value
        for table, group in groups.items():
            self._set(table, group)
        self.edited_keys.update(settings)

    def delete(self, key: Key) -> None:
        for index, document in enumerate(self.documents):
            for version in (2, 3):
                self.documents[index] = self.documents[index].delete(
                    spelling.as_in(document, layout.place(key, version))
                )
        self.edited_keys.add(key)

    def _set(self, table: Key, group: Values) -> None:
        """Writes `group` to the first place where its settings apply and no other setting is lost.

        A place that brings an ignored setting into effect, as a runtimes table does a snapshotter, comes last.
        """
        expected = {**self.values, **comparable(group)}
        last_resort = None
        for index, edited in self._attempts(table, group):
            documents = [*self.documents[:index], edited, *self.documents[index + 1 :]]
            values = effective(documents, self.target)
            if values == expected:
                self.documents = documents
                return
            if last_resort is None and all(values.get(key) == value for key, value in expected.items()):
                last_resort = documents
        if last_resort:
            self.documents = last_resort
            return
        raise ConfigError(
            "containerd-settings-would-change",
            f"containerd {self.target} would not read {dotted(table[2:])} from any of its config files.",
            "Put the CRI settings into one file, under the key names of that file's `version`.",
        )

    def _attempts(self, table: Key, group: Values) -> Iterator[tuple[int, Document]]:
        for index, version in self._places(table, list(group)):
            document, placed = self.documents[index], {layout.place(key, version): group[key] for key in group}
            yield index, document.set({spelling.as_in(document, key): value for key, value in placed.items()})
            yield index, document.set(placed)  # containerd may not read the file's spelling

    def _places(self, table: Key, keys: Sequence[Key]) -> Iterator[tuple[int, int]]:
        """Yields the places to try, likeliest first: a file's index, and the config version whose key names to use."""
        if self.target.parts < (2,):
            yield self._last_with([CRI]) or 0, 2
            return
        home = self._last_with(keys)
        first = (self._last_with([table]) or 0) if home is None else home
        for index in dict.fromkeys([first, *reversed(range(len(self.documents)))]):
            newer_first = _prefers_new_names(self.documents[index], table)
            yield from ((index, version) for version in ((3, 2) if newer_first else (2, 3)))

    def _last_with(self, keys: Sequence[Key]) -> int | None:
        names = {layout.place(key, version) for key in keys for version in (2, 3)}
        holders = [i for i, d in enumerate(self.documents) if any(d.has(spelling.as_in(d, name)) for name in names)]
        return holders[-1] if holders else None


def _prefers_new_names(document: Document, key: Key) -> bool:
    """Whether to try version 3 key names first. AKS writes them under version = 2, and containerd reads them."""
    for size in (4, 3):
        if document.has(key[:size]) or document.has(layout.place(key[:size], 2)):
            return document.has(key[:size])
    return document.version >= 3 or document.has(RUNTIME) or document.has(IMAGES)
