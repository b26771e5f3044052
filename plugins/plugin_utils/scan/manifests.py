"""Finds the Kubernetes objects in files and folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, unknown
from .documents import Broken, TooLarge, decode, documents

MAX_FILE_BYTES = 256 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_MENTIONS_OBJECTS = re.compile(r"""\b(?:apiVersion|kind)["']?\s*:""")
_BROKEN_FILES_NAMED = 10
# By group and kind. These stand for objects that only a controller renders.
_UNRENDERED = {
    ("helm.cattle.io", "HelmChart"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("template.openshift.io", "Template"),
}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1) if path.stat().st_size <= MAX_FILE_BYTES else None
    except OSError as error:
        raise RolloutError(f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    if data is None or len(data) > MAX_FILE_BYTES:
        raise RolloutError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.", "Split it, or audit the live cluster.")
    return decode(data)


def _refuse_folder(error: OSError) -> None:
    raise RolloutError(f"{error.filename} cannot be read: {error.strerror}.", "Check its permissions.")


def _is_unrendered(body: Json) -> bool:
    kind = (body["apiVersion"].partition("/")[0], body["kind"])
    spec = body.get("spec")
    if kind != ("argoproj.io", "Application") or not isinstance(spec, dict):
        return kind in _UNRENDERED
    # A source without a chart is a folder, which is usually among the manifests.
    sources = spec["sources"] if isinstance(spec.get("sources"), list) else [spec.get("source")]
    return any(isinstance(source, dict) and source.get("chart") for source in sources)


class Manifests:
    def __init__(self, paths: Iterable[str]) -> None:
        self._roots = [Path(path.strip()).expanduser() for path in paths]
        self._visited: set[Path] = set()
        self.problems: list[Finding] = []
        self.missed: list[str] = []  # what may hold objects that were not seen

    def objects(self) -> Iterator[tuple[Json, str]]:
        """Each object and its file:line. Broken files are raised together, at the end."""
        broken = []
        count = 0
        for root in self._roots:
            for path in self._files(root) if root.is_dir() else [root]:
                text = read_text(path)
                name = str(path.relative_to(root)) if path != root else path.name
                try:
                    for document, line in documents(text):
                        for found in self._objects_in(document, name, line, {}):
                            count += 1
                            yield found
                except Broken as error:
                    problem = f"{path}, line {error.line}: {error.problem}."
                    if isinstance(error, TooLarge) or path == root or _MENTIONS_OBJECTS.search(text):
                        broken.append(problem)
                    else:
                        message = f"Skipped a file that does not parse, and names no Kubernetes kind. {problem}"
                        self._note("manifest-skipped", name, message, "Correct it, or move it out of the folder.")
        if broken:
            more = f" So are {len(broken) - _BROKEN_FILES_NAMED} more." if len(broken) > _BROKEN_FILES_NAMED else ""
            raise RolloutError(
                f"A manifest is broken or refused. {' '.join(broken[:_BROKEN_FILES_NAMED])}{more}",
                "Correct that line. Render templates first, with `helm template` or `kustomize build`.",
            )
        if not count:
            where = ", ".join(map(str, self._roots))
            message = f"{where} holds no Kubernetes object, so nothing was checked."
            self._note(
                "manifests-empty", where, message, "Point at .yaml, .yml or .json files with apiVersion and kind."
            )
            self.missed.append("Any manifest")

    def _note(self, id: str, subject: str, message: str, fix: str) -> None:
        self.problems.append(unknown(id, "kubernetes", subject, message, fix))

    def _miss(self, subject: str, what: str, why: str, fix: str) -> None:
        self._note("manifest-skipped", subject, f"{what} {why}, so it was not checked.", fix)
        self.missed.append(what)

    def _is_new(self, path: Path) -> bool:
        """Links may lead to the same place twice, or in a circle."""
        real = Path(os.path.realpath(path))
        is_new = real not in self._visited
        self._visited.add(real)
        return is_new

    def _files(self, root: Path) -> Iterator[Path]:
        self._is_new(root)
        for folder, folders, files in os.walk(root, onerror=_refuse_folder, followlinks=True):
            if "Chart.yaml" in files and "templates" in folders:
                folders.remove("templates")
                fix = "Render it with `helm template`, and audit the output."
                self._miss(folder, f"The Helm chart in {folder}", "is not rendered", fix)
            folders[:] = [name for name in sorted(folders) if name[0] != "." and self._is_new(Path(folder, name))]
            for name in sorted(files):
                path = Path(folder, name)
                if name[0] == "." or not name.lower().endswith(_SUFFIXES):
                    continue
                if not path.exists():
                    fix = "Check out what it points to, or remove it."
                    self._miss(str(path.relative_to(root)), f"The link {path}", "leads nowhere", fix)
                elif path.is_file() and self._is_new(path):
                    yield path

    def _objects_in(self, value: Any, name: str, line: int, defaults: Json) -> Iterator[tuple[Json, str]]:
        if isinstance(value, list):
            for child in value:
                yield from self._objects_in(child, name, line, defaults)
        if not isinstance(value, dict):
            return
        origin = f"{name}:{getattr(value, 'line', line)}"
        body = {**defaults, **value}
        kind, api_version = body.get("kind"), body.get("apiVersion")
        if isinstance(kind, str) and kind.endswith("List") and "items" in body:
            # The API's own lists give the kind once, for all their items.
            own = {"kind": kind.removesuffix("List"), "apiVersion": api_version} if kind != "List" else {}
            yield from self._objects_in(body["items"], name, line, own)
        elif isinstance(kind, str) and isinstance(api_version, str):
            if _is_unrendered(body):
                fix = "Audit the rendered objects or the live cluster."
                self._miss(origin, f"What the {kind} in {origin} installs", "is not rendered", fix)
            yield body, origin
        elif "metadata" in body and (kind or api_version):
            message = f"The object in {origin} lacks its apiVersion or kind, so it was not checked."
            self._note("object-malformed", origin, message, "Add it.")
            self.missed.append(f"The object in {origin}")
