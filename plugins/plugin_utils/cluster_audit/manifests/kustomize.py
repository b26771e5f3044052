"""The part of Kustomize that findings depend on: the namespace and images that it sets, and which files are patches."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ....module_utils.cluster.fields import text
from ....module_utils.cluster.scan.objects import CLUSTER_SCOPED, Json
from ....module_utils.errors import RolloutError

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
FLUX_GROUP = "kustomize.toolkit.fluxcd.io"
MAX_DEPTH = 100
MAX_OVERLAYS = 10_000

_INCLUDES = ("resources", "bases", "components")
_PATCHES = ("patches", "patchesStrategicMerge", "patchesJson6902")
_NOT_APPLIED = (*_PATCHES, "configMapGenerator", "generators", "helmCharts", "replacements", "transformers")
_COMMENTED_OUT = re.compile(
    r"""^[ \t]*#[# \t]*-[ \t]+(?:path:[ \t]*)?["']?([^\s"'#]+)["']?[ \t\r]*(?:#.*)?$""", re.MULTILINE
)


class _Image(NamedTuple):
    name: str
    new_name: str
    new_tag: str
    digest: str

    def applied_to(self, image: str) -> str:
        tagged = image.partition("@")[0]
        name = tagged.rpartition(":")[0] if ":" in tagged.rpartition("/")[2] else tagged
        if name != self.name:
            return image
        version = (f":{self.new_tag}" if self.new_tag else "") + (f"@{self.digest}" if self.digest else "")
        return (self.new_name or name) + (version or image[len(name) :])


class Overlay(NamedTuple):
    namespace: str = ""
    images: tuple[_Image, ...] = ()  # the innermost kustomization's first

    def inside(self, outer: Overlay) -> Overlay:
        return Overlay(outer.namespace or self.namespace, self.images + outer.images)

    def applied_to(self, body: Json) -> Json:
        if self.namespace and body["kind"] not in CLUSTER_SCOPED and isinstance(body.get("metadata"), dict):
            body = {**body, "metadata": {**body["metadata"], "namespace": self.namespace}}
        return self._with_images(body) if self.images and body["kind"] != "CustomResourceDefinition" else body

    def _with_images(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._with_images(child) for child in value]
        if not isinstance(value, dict):
            return value
        copy = {key: self._with_images(child) for key, child in value.items()}
        for container in (*_listed(copy, "containers"), *_listed(copy, "initContainers")):
            for image in self.images if isinstance(container, dict) and "image" in container else ():
                container["image"] = image.applied_to(text(container["image"]))
        return copy


def _listed(body: Json, key: str) -> list[Any]:
    found = body.get(key)
    return found if isinstance(found, list) else []


def _overlay(body: Json, namespace_key: str) -> Overlay:
    images = (image for image in _listed(body, "images") if isinstance(image, dict))
    fields = ("name", "newName", "newTag", "digest")
    return Overlay(
        text(body.get(namespace_key)), tuple(_Image(*(text(image.get(key)) for key in fields)) for image in images)
    )


def _real(directory: Path, name: str = "") -> str:
    return os.path.realpath(directory / name.replace("\0", ""))


class Kustomizations:
    def __init__(self) -> None:
        # By file or directory: what each kustomization that includes it sets, and that kustomization's directory.
        self._includers: dict[str, list[tuple[Overlay, str | None]]] = defaultdict(list)
        self._overlays: dict[str, list[Overlay]] = {}
        self._patches: set[str] = set()
        self._commented_out: dict[str, Path] = {}  # by file: the directory of that kustomization

    def add(self, path: Path, body: Json) -> bool:
        """Records a kustomization file. Returns whether it uses features that are not applied here."""
        overlay, directory = _overlay(body, "namespace"), path.parent
        included = [_real(directory, text(entry)) for key in _INCLUDES for entry in _listed(body, key)]
        for target in included:
            self._includers[target].append((overlay, _real(directory)))
        for entry in (entry for key in _PATCHES for entry in _listed(body, key)):
            self._patches.add(_real(directory, text(entry.get("path") if isinstance(entry, dict) else entry)))
        return any(body.get(key) for key in _NOT_APPLIED) or not all(map(os.path.exists, included))

    def add_flux(self, path: Path, spec: Json) -> bool:
        """Likewise for a Flux Kustomization, whose path starts at the top of the repository."""
        name = text(spec.get("path")).lstrip("/")
        targets = (_real(top, name) for top in Path(_real(path)).parents) if name.strip("./") else ()
        if target := next(filter(os.path.isdir, targets), None):
            self._includers[target].append((_overlay(spec, "targetNamespace"), None))
        return bool(spec.get("patches") or spec.get("components"))

    def add_comments(self, path: Path, source: str) -> None:
        """Notes the list entries that a kustomization file has commented out, as Kubebuilder's scaffolding does."""
        for name in _COMMENTED_OUT.findall(source):
            self._commented_out[_real(path.parent, name)] = Path(_real(path.parent))

    def is_commented_out(self, path: Path) -> bool:
        """Whether a kustomization above a file has commented it out, and nothing else builds it."""
        file = Path(_real(path))
        directory = self._commented_out.get(str(file))
        if directory is None or directory not in file.parents or self.is_patch(path):
            return False
        return not any(str(each) in self._includers for each in (file, *file.parents) if directory in each.parents)

    def is_patch(self, path: Path) -> bool:
        return _real(path) in self._patches

    def _overlays_of(self, target: str, trail: tuple[str, ...] = ()) -> list[Overlay]:
        if target not in self._overlays:
            found = {
                own.inside(outer): None
                for own, directory in self._includers.get(target, ())
                if directory not in trail and len(trail) <= MAX_DEPTH
                for outer in (self._overlays_of(directory, (*trail, target)) if directory else [Overlay()])
            }
            if len(trail) > MAX_DEPTH or len(found) > MAX_OVERLAYS:
                raise RolloutError(
                    f"{target} is included more than {MAX_DEPTH} levels deep, or in more than {MAX_OVERLAYS:,} ways.",
                    "Audit the output of `kustomize build`, or leave overlays out with rollout_manifests_exclude.",
                )
            self._overlays[target] = list(found) or [Overlay()]
        return self._overlays[target]

    def overlays(self, path: Path) -> list[Overlay]:
        """Each way in which a file is built. One that no kustomization lists goes with its directory, as patches do."""
        return self._overlays_of(_real(path) if _real(path) in self._includers else _real(path.parent))


def built(body: Json, overlays: list[Overlay]) -> Iterator[Json]:
    """`body` as each overlay builds it, without repeats."""
    seen: dict[str, list[Json]] = defaultdict(list)
    for overlay in overlays:
        result = overlay.applied_to(body)
        alike = seen["" if body["kind"] in CLUSTER_SCOPED else overlay.namespace]
        if result not in alike:
            alike.append(result)
            yield result
