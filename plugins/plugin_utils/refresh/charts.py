"""The GPU Operator's releases from its Helm index, and what each installs by default from its chart."""

from __future__ import annotations

import hashlib
import io
import re
import tarfile
import zlib
from typing import Any, TypedDict

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version
from ..matrix.inputs import shown
from ..matrix.model import Component
from ..matrix.upstream import Json
from .feed_data import FeedData, day_in, release_in, require_a_known_line
from .source import MAX_BYTES, Absent, Source

INDEX = "https://nvidia.github.io/gpu-operator/stable/index.yaml"
_CHART = "gpu-operator"
_MAX_UNPACKED = 8 * MAX_BYTES
# By key in the values: the name in the matrix.
_BUNDLES = {
    "driver": "driver", "toolkit": "toolkit", "devicePlugin": "device_plugin", "dcgm": "dcgm",
    "dcgmExporter": "dcgm_exporter", "migManager": "mig_manager",
}  # fmt: skip
# The numbers of an image tag, without its base image: v1.17.8-ubuntu20.04, 4.6.0-4.8.3-distroless.
_TAG = re.compile(r"v?(\d{1,6}(?:[.-]\d{1,6}){1,7})(?:-[a-z][\w.-]*)?", re.ASCII)


class _Index(TypedDict):
    entries: dict[str, Any]
    # Helm writes this after the entries. Without it, YAML that was cut at the end of a line would pass.
    generated: str


class _Entry(TypedDict):
    version: str
    created: str
    digest: str
    urls: list[str]


class _Image(TypedDict):
    version: str


def read(source: Source, component: Component) -> FeedData:
    index: _Index = source.yaml(source.read(), _Index, "a Helm index")
    listed: list[_Entry] = source.shaped(index["entries"].get(_CHART, []), list[_Entry], "a Helm index")
    entries = {version: entry for entry in listed if (version := release_in(source, entry["version"]))}
    require_a_known_line(source, component, [version.head(2) for version in entries])
    days = {version: day_in(source, entry["created"]) for version, entry in entries.items()}
    lines: Json = {}
    notes, missing = [], []
    for version in sorted(version for version in entries if _is_wanted(component, version)):
        try:
            bundles = _bundles(source, entries[version])
        except Absent as error:
            if component.newest_release(version):
                notes.append(
                    f"The chart of {component.label(version)} was not found, so the matrix keeps its listed defaults."
                )
            else:
                missing.append(error.cause)
            continue
        origin = {
            "released": days[version].isoformat(),
            "source": component.source,
            "checked": days[version].isoformat(),
        }
        line = lines.setdefault(version.head(2).text, {**origin, "releases": {}})
        line["releases"][version.text] = {**origin, "bundles": bundles}
    if missing:
        raise RolloutError(f"The chart of each new release must be beside the index. {' '.join(missing)}")
    return FeedData({"lines": lines}, max(days.values()), notes)


def _is_wanted(component: Component, version: Version) -> bool:
    if len(version.parts) != 3:
        return False
    if release := component.newest_release(version):
        return not (release.bundles and release.from_chart)
    return component.inherits_ranges(version) or component.is_newer_than_data(version)


def _bundles(index: Source, entry: _Entry) -> dict[str, str]:
    try:
        chart = index.linked(entry["urls"][0])
    except (IndexError, ValueError):
        raise RolloutError(f"{index} gives no URL for the chart {shown(entry['version'])}.") from None
    archive = chart.read()
    if hashlib.sha256(archive).hexdigest() != entry["digest"].lower().removeprefix("sha256:"):
        raise RolloutError(f"{chart} is cut short or was changed: its SHA-256 is not the digest in the index.")
    shape = dict[str, Any]
    values = chart.yaml(_values(chart, archive), shape, "a chart")
    images = chart.shaped({key: values.get(key) for key in _BUNDLES}, dict[str, _Image], "the GPU Operator's chart")
    bundles = {}
    for key, name in _BUNDLES.items():
        match = _TAG.fullmatch(images[key]["version"])
        if not match:
            raise RolloutError(f"{chart} has {shown(images[key]['version'])} as {key}.version, which is not a version.")
        bundles[name] = match[1]
    return bundles


def _values(chart: Source, archive: bytes) -> bytes:
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for member in tar:
                if member.size > MAX_BYTES or member.offset > _MAX_UNPACKED:
                    raise RolloutError(f"{chart} has a file over {MAX_BYTES} bytes, or over {_MAX_UNPACKED} in all.")
                if member.name == f"{_CHART}/values.yaml" and member.isfile() and (file := tar.extractfile(member)):
                    return file.read()
    except (tarfile.TarError, zlib.error, OSError, EOFError):
        raise RolloutError(f"{chart} is not a chart archive.") from None
    raise RolloutError(f"{chart} has no {_CHART}/values.yaml.")
