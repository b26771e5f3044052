"""Finds the Kubernetes objects in files and directories. A bad file does not stop the others from being checked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ....module_utils.cluster.scan.objects import Json
from ....module_utils.errors import RolloutError
from ....module_utils.findings import Finding, unknown
from ..documents import Broken, Document, TooLarge, documents, read_bytes, to_text
from . import templates
from .files import Files
from .kustomize import FLUX_GROUP, KUSTOMIZATION_NAMES, Kustomizations, built
from .skipped import Reason, Skipped

_NAMES_AN_API_VERSION = re.compile(r"""\bapiVersion["']?\s*:""")
_API_VERSION = re.compile(r"(?:[a-z0-9.-]+/)?v[0-9]+(?:(?:alpha|beta)[0-9]+)?")
_CONTENT_KEYS = frozenset({"spec", "specs", "data", "template", "rules", "roleRef", "provisioner", "webhooks"})
# By group and kind. These stand for objects that only a controller renders.
_UNRENDERED = {
    ("helm.cattle.io", "HelmChart"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("template.openshift.io", "Template"),
    ("v1", "Template"),
}


class Manifest(NamedTuple):
    body: Json
    origin: str  # file:line
    is_patch: bool


def _is_unrendered(body: Json) -> bool:
    kind = (body["apiVersion"].partition("/")[0], body["kind"])
    spec = body.get("spec")
    if kind != ("argoproj.io", "Application") or not isinstance(spec, dict):
        return kind in _UNRENDERED
    # A source without a chart is a directory, which is usually among the manifests.
    sources = spec["sources"] if isinstance(spec.get("sources"), list) else [spec.get("source")]
    return any(isinstance(source, dict) and source.get("chart") for source in sources)


def _mappings(value: Any, document: Document, defaults: Json) -> Iterator[tuple[Json, int]]:
    """What may be an object, with its line."""
    if isinstance(value, list):
        for child in value:
            yield from _mappings(child, document, defaults)
    elif isinstance(value, dict):
        body = {**defaults, **value}
        kind = body.get("kind")
        if isinstance(kind, str) and kind.endswith("List") and "items" in body:
            # The API's own lists give the kind once, for all their items.
            own = {"kind": kind.removesuffix("List"), "apiVersion": body.get("apiVersion")} if kind != "List" else {}
            yield from _mappings(body["items"], document, own)
        else:
            yield body, document.line_of(value)


def _is_meant_as_an_object(body: Json) -> bool:
    """Whether this looks like a Kubernetes object, and not like another tool's file with a kind or apiVersion."""
    kind, api_version = body.get("kind"), body.get("apiVersion")
    is_typed = isinstance(kind, str) and kind[:1].isupper() if kind else _API_VERSION.fullmatch(str(api_version))
    has_content = not _CONTENT_KEYS.isdisjoint(body)
    return isinstance(body.get("metadata"), dict) and has_content and bool(is_typed)


class Manifests:
    def __init__(self, paths: Iterable[str], exclude: Sequence[str]) -> None:
        self._roots = [Path(path.strip()).expanduser() for path in paths]
        self._skipped = Skipped()
        self._unreadable: dict[str, RolloutError] = {}
        self._files = Files(exclude, self._skipped, self._unreadable)
        self._kustomizations = Kustomizations()
        # By origin: objects that need not have their final shape, and what to report if they do not.
        self._unfinished: dict[str, tuple[Reason, str] | None] = {}
        self._count = 0
        self.untyped: list[Json] = []  # in the shape of the survey's malformed objects

    def objects(self) -> Iterator[Manifest]:
        """Yields every object. An unreadable file is an error if it was named directly, and otherwise a finding."""
        files = [
            (path, path.name if path == root else str(path.relative_to(root)), path == root)
            for root in self._roots
            for path in (self._files.under(root) if root.is_dir() else [root])
        ]
        for path, name, is_named in files:
            # Kustomizations come first, since they change how other files are read.
            # A file that cannot be read is reported below.
            with suppress(RolloutError, Broken):
                if not is_named:
                    self._note_kustomizations(path, name)
        for path, name, is_named in files:
            try:
                yield from self._objects_in(path, name, is_named)
            except RolloutError as error:
                if is_named:
                    raise
                self._unreadable[name] = error

    def _note_kustomizations(self, path: Path, name: str) -> None:
        text, is_plain = to_text(read_bytes(path), errors="replace"), path.name in KUSTOMIZATION_NAMES
        if is_plain:
            self._kustomizations.add_comments(path, text)
        for body, _line, _lines in documents(text) if is_plain or FLUX_GROUP in text else ():
            if not isinstance(body, dict):
                continue
            if str(body.get("apiVersion")).startswith(FLUX_GROUP) and isinstance(body.get("spec"), dict):
                does_more = self._kustomizations.add_flux(path, body["spec"])
            else:
                does_more = is_plain and self._kustomizations.add(path, body)
            if does_more:
                self._skipped.add(Reason.KUSTOMIZE, name)

    def _documents(self, path: Path, name: str, text: str, is_named: bool) -> Iterable[Document]:
        has_objects = bool(_NAMES_AN_API_VERSION.search(text))
        if templates.is_ytt(text) or (templates.has_template_suffix(name) and not is_named):
            if has_objects:
                self._skipped.add(Reason.TEMPLATE, name)
            return ()
        try:
            return list(documents(text))
        except Broken as error:
            is_template = not isinstance(error, TooLarge) and templates.is_template_error(text, error)
            if is_named or isinstance(error, TooLarge) or (has_objects and not is_template):
                fix = "It is a template: render it, and audit the output." if is_template else "Correct that line."
                raise RolloutError(f"{path}, line {error.line}: {error.problem}.", fix) from None
        self._skipped.add(Reason.TEMPLATE if has_objects else Reason.UNRELATED, name)
        return templates.plain_documents(text) if has_objects else ()

    def _objects_in(self, path: Path, name: str, is_named: bool) -> Iterator[Manifest]:
        data = read_bytes(path)
        if templates.is_encrypted_file(data):
            self._skipped.add(Reason.ENCRYPTED, name)
            return
        # kubectl, too, replaces the bytes that are not valid in the file's encoding.
        text = to_text(data, errors="replace")
        if self._kustomizations.is_commented_out(path):
            if _NAMES_AN_API_VERSION.search(text):
                self._skipped.add(Reason.COMMENTED_OUT, name)
            return
        is_patch, has_marker = self._kustomizations.is_patch(path), templates.has_marker(text)
        overlays = self._kustomizations.overlays(path)
        for document in self._documents(path, name, text, is_named):
            for body, line in _mappings(document.value, document, {}):
                origin = f"{name}:{line}"
                if is_patch:
                    self._unfinished[origin] = None
                elif has_marker and templates.has_placeholder(body):
                    self._unfinished[origin] = Reason.TEMPLATE, name
                if self._is_object(body, name, origin, is_patch):
                    self._count += 1
                    yield from (Manifest(each, origin, is_patch) for each in built(body, overlays))

    def _is_object(self, body: Json, name: str, origin: str, is_patch: bool) -> bool:
        """Whether `body` can be checked. Notes what of it cannot."""
        kind, api_version = body.get("kind"), body.get("apiVersion")
        if not (isinstance(kind, str) and isinstance(api_version, str)):
            if not is_patch and _is_meant_as_an_object(body):
                self.untyped.append({"subject": origin, "origin": "", "detail": "apiVersion or kind is missing"})
            return False
        if templates.is_sops(body) and kind != "Secret":
            self._skipped.add(Reason.ENCRYPTED, name)
            self._unfinished[origin] = None
            return not templates.is_sops_value(kind)
        if templates.has_marker(f"{kind} {api_version}"):
            self._skipped.add(Reason.TEMPLATE, name)
            return False
        if _is_unrendered(body) and not is_patch:
            self._skipped.add(Reason.RELEASE, origin)
        return body.get("$patch") != "delete"

    def unexplained(self, failures: list[Json]) -> list[Json]:
        """Of the objects that could not be checked, those that no placeholder, patch or encryption explains."""
        for failure in failures:
            if explanation := self._unfinished.get(failure["origin"]):
                self._skipped.add(*explanation)
        return [failure for failure in failures if failure["origin"] not in self._unfinished]

    def missed(self) -> list[str]:
        """What may hold objects that were not seen."""
        untyped = (f"The object in {entry['subject']}" for entry in self.untyped)
        return [*self._skipped.missed(), *self._unreadable, *untyped, *(() if self._count else ["Any manifest"])]

    def findings(self) -> Iterator[Finding]:
        yield from self._skipped.findings()
        for name, error in self._unreadable.items():
            fix = f"{error.fix} Or leave it out with rollout_manifests_exclude."
            item = unknown("manifest-unreadable", "kubernetes", name, error.cause, fix)
            item["severity"] = "error"
            yield item
        if not self._count:
            where = ", ".join(map(str, self._roots))
            message = f"{where} holds no Kubernetes object that could be read, so nothing was checked."
            fix = (
                "Set rollout_manifests to .yaml, .yml or .json files of Kubernetes objects, and check that "
                "rollout_manifests_exclude does not exclude them."
            )
            yield unknown("manifests-empty", "kubernetes", where, message, fix)
