"""The CDI specs on a node, and whether they still describe it."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from ...phrases import some
from ..gpus import UVM_DEVICE, GpuSurvey, loaded_driver
from ..host import Host
from .document import Unreadable, parse_document

GPU_KIND = "nvidia.com/gpu"
# In rising priority: a device in a later directory hides one of the same name in an earlier directory.
SPEC_DIRS = ("/etc/cdi", "/var/run/cdi")

_TOOLKIT_NAMES = ("nvidia.yaml", "nvidia.json")
_DRIVER_VERSION = re.compile(r"(?:--host-driver-version=|/lib(?:cuda|nvidia-ml)\.so\.)(\d{3,}\.\d+(?:\.\d+)?)$")


@dataclass
class Spec:
    path: str
    text: str
    document: dict[str, Any] = field(default_factory=dict)
    unreadable: str | None = None

    @classmethod
    def parse(cls, path: str, text: str) -> Spec:
        try:
            document = parse_document(text)
        except Unreadable as error:
            return cls(path, text, unreadable=str(error))
        if not isinstance(document, dict) or not all(document.get(key) for key in ("cdiVersion", "kind", "devices")):
            return cls(path, text, unreadable="cdiVersion, kind or devices is missing")
        return cls(path, text, document)

    @property
    def schema(self) -> str | None:
        return str(self.document["cdiVersion"]) if self.document else None

    @property
    def devices(self) -> list[str]:
        return [str(device.get("name")) for device in _records(self.document.get("devices"))]

    @property
    def driver(self) -> str | None:
        texts = [str(argument) for hook in self.edits("hooks") for argument in _listed(hook.get("args"))]
        texts += [str(mount.get("hostPath")) for mount in self.edits("mounts")]
        return next((match[1] for match in map(_DRIVER_VERSION.search, texts) if match), None)

    @property
    def has_toolkit_name(self) -> bool:
        """Whether it is where the toolkit's documentation and refresh unit put the spec that they generate."""
        return posixpath.basename(self.path) in _TOOLKIT_NAMES

    @property
    def allows_cuda(self) -> bool:
        return any(node.get("path") == UVM_DEVICE for node in self.edits("deviceNodes"))

    def edits(self, section: str, device: str | None = None) -> list[Any]:
        """The entries of one section that a container gets with `device`, or with all devices."""
        owners = [item for item in _records(self.document.get("devices")) if device in (None, item.get("name"))]
        blocks = _records([owner.get("containerEdits") for owner in [self.document, *owners]])
        entries = [entry for block in blocks for entry in _listed(block.get(section))]
        return _records(entries) if section in ("deviceNodes", "mounts", "hooks") else entries

    def says_the_same(self, other: Spec) -> bool:
        return not self.unreadable and bool(_unordered(self.document) == _unordered(other.document))


def find_specs(host: Host, kind: str = GPU_KIND, directories: Sequence[str] = SPEC_DIRS) -> list[Spec]:
    """The specs of one kind, lowest priority first. Other kinds belong to the device plugin or the GPU Operator."""
    mentions_kind = re.compile(rf"(?<![\w.-]){re.escape(kind)}(?![\w.=-])")
    specs = []
    for path in [
        path for directory in directories for path in host.glob(f"{directory}/*") if path.endswith((".yaml", ".json"))
    ]:
        text = host.read(path)
        may_be_damaged = kind == GPU_KIND and posixpath.basename(path) in _TOOLKIT_NAMES
        if text is not None and (may_be_damaged or mentions_kind.search(text)):
            specs.append(Spec.parse(path, text))
    return [spec for spec in specs if spec.unreadable or spec.document["kind"] == kind]


def conflicts(specs: Sequence[Spec]) -> list[tuple[Spec, Spec]]:
    """Pairs that define one device in one directory. The runtime then drops that device."""
    return [
        (first, second)
        for first, second in combinations(specs, 2)
        if posixpath.dirname(first.path) == posixpath.dirname(second.path) and set(first.devices) & set(second.devices)
    ]


def duplicated(specs: Sequence[Spec]) -> list[str]:
    """The paths of specs that share a device name, whether they conflict or one hides the other."""
    pairs = [pair for pair in combinations(specs, 2) if set(pair[0].devices) & set(pair[1].devices)]
    return sorted({spec.path for pair in pairs for spec in pair})


def usable_uuids(survey: GpuSurvey) -> list[str]:
    """What a container can be given: whole GPUs, and the instances of those in MIG mode."""
    parts: list[Any] = []
    for gpu in survey.answering:
        parts += gpu["mig_instances"] if gpu["mig_mode"] == "enabled" else [gpu]
    return [part["uuid"] for part in parts if part["uuid"]]


def stale_reasons(host: Host, spec: Spec, survey: GpuSurvey) -> list[str]:
    if spec.unreadable:
        return [f"it cannot be read ({spec.unreadable})"]
    reasons = []
    loaded = loaded_driver(host)[0]
    if spec.driver and spec.driver != loaded:
        reasons.append(f"it is for driver {spec.driver}, but {loaded or 'none'} is loaded")
    paths = [_host_path(entry) for section in ("mounts", "deviceNodes", "hooks") for entry in spec.edits(section)]
    missing = sorted(path for path in set(paths) if path.startswith("/") and not host.exists(path))
    if missing:
        reasons.append(f"it names files that no longer exist: {some(missing, 3)}")
    reasons += _drifted_numbers(host, spec)
    gone = [name for name in spec.devices if name.startswith(("GPU-", "MIG-")) and name not in usable_uuids(survey)]
    if gone and survey.answering and not survey.error:
        reasons.append(f"it names devices that no longer exist: {some(gone, 3)}")
    return reasons


def omissions(host: Host, spec: Spec, survey: GpuSurvey) -> list[str]:
    """What a spec of the whole node lacks."""
    reasons = []
    uuids = usable_uuids(survey)
    by_uuid = [name for name in spec.devices if name.startswith(("GPU-", "MIG-"))]
    named = len(by_uuid) or len(set(spec.devices) - {"all"})
    if named < len(uuids):
        reasons.append(f"it lists {named} of the node's {len(uuids)} devices")
    if host.exists(UVM_DEVICE) and not spec.allows_cuda:
        reasons.append(f"it lacks {UVM_DEVICE}, without which CUDA does not start")
    return reasons


def _drifted_numbers(host: Host, spec: Spec) -> list[str]:
    """Describes the device numbers that have changed since the spec was written.

    The UVM major number is assigned at each boot. With an old one, nvidia-smi works in a container and CUDA fails.
    """
    reasons = []
    for path, node in {_host_path(node): node for node in spec.edits("deviceNodes") if node.get("major")}.items():
        if not host.path(path).is_char_device():
            continue
        device = host.path(path).stat().st_rdev
        live, saved = f"{os.major(device)}:{os.minor(device)}", f"{node['major']}:{node.get('minor') or 0}"
        if live != saved:
            reasons.append(f"it has {path} as device {saved}, but that is now {live}")
    return reasons


def _host_path(entry: dict[str, Any]) -> str:
    return str(entry.get("hostPath") or entry.get("path") or "")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _records(value: Any) -> list[dict[str, Any]]:
    return [item for item in _listed(value) if isinstance(item, dict)]


def _unordered(value: Any) -> Any:
    """Sorts a document for comparison, since the toolkit lists what it discovers in no fixed order."""
    if isinstance(value, dict):
        return sorted((key, _unordered(item)) for key, item in value.items())
    return sorted(repr(_unordered(item)) for item in value) if isinstance(value, list) else value
