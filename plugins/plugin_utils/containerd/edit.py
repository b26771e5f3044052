"""Our changes to a config: the NVIDIA runtime, CDI, and what it takes to carry the site's settings to the target."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.node.containerd.config_files import highest_config
from ...module_utils.version import Version
from . import layout, registry
from .document import Document, Key, Values, below
from .effective import (
    cri_disabled,
    default_runtime_name,
    drop_in_too_new,
    effective,
    refuse_too_new,
    runtimes,
    uses_systemd,
)
from .layout import CDI_DIRS, CNI_DIR, CNI_DIRS, CRI, DEFAULT_RUNTIME, DISABLED, ENABLE_CDI, RUNC_V2, RUNTIMES

NVIDIA = "nvidia"
NVIDIA_BINARY = "/usr/bin/nvidia-container-runtime"
_CDI_FOLDERS = (("/etc/cdi",), ("/var/run/cdi", "/run/cdi"))
_DEBIAN_CNI = "/usr/lib/cni"


@dataclass(frozen=True)
class Wanted:
    target: Version
    cgroup_driver: str | None
    default_runtime: bool
    migrate: bool
    # Debian builds containerd with another default folder for CNI plugins.
    leaves_debian_build: bool


class Draft:
    """The files as edited so far, and the settings that we changed on purpose."""

    def __init__(self, documents: Sequence[Document], target: Version) -> None:
        self.documents = list(documents)
        self.target = target
        self.hosts_files: list[Document] = []
        self.ours: set[Key] = set()

    @property
    def values(self) -> Values:
        return effective(self.documents, self.target)

    def set(self, settings: Mapping[Key, Any]) -> None:
        """Each setting goes to the file whose word on it counts."""
        changes: dict[int, Values] = {}
        for key, value in settings.items():
            index = self._home(key)
            changes.setdefault(index, {})[layout.place(key, self.documents[index].version)] = value
        for index, values in changes.items():
            self.documents[index] = self.documents[index].set(values)
        self.ours.update(settings)

    def delete(self, key: Key) -> None:
        self.documents = [document.delete(layout.place(key, document.version)) for document in self.documents]
        self.ours.add(key)

    def _home(self, key: Key) -> int:
        def last_with(table: Key) -> int | None:
            holders = [i for i, d in enumerate(self.documents) if d.has(layout.place(table, d.version))]
            return holders[-1] if holders else None

        if self.target.parts < (2,):
            return last_with(CRI) or 0
        home = last_with(key)
        return (last_with(key[:5]) or 0) if home is None and key[:4] == RUNTIMES else home or 0


def edit(
    documents: Sequence[Document], before: Mapping[Key, Any], wanted: Wanted, is_new: bool, with_nvidia: bool = True
) -> Draft:
    """Without `with_nvidia`, the runtime and CDI are left to the GPU Operator's toolkit."""
    draft = Draft(_at_one_version([_with_cri_enabled(document) for document in documents], wanted), wanted.target)
    draft.ours.add(DISABLED)
    if wanted.target.parts >= (2,):
        draft.documents = [_keeping_snapshotter(document.without_bom()) for document in draft.documents]
    _keep_cni_folder(draft, wanted)
    _convert_registries(draft)
    if not with_nvidia:
        return draft
    _enable_cdi(draft)
    # With CRI off until now there is no cgroup driver to keep, and the kubelet's is the one that works.
    _add_nvidia_runtime(draft, systemd=wanted.cgroup_driver == "systemd" and (is_new or cri_disabled(before)))
    if wanted.default_runtime and default_runtime_name(draft.values) != NVIDIA:
        draft.set({DEFAULT_RUNTIME: NVIDIA})
    return draft


def is_nvidia(name: str, runtime: Mapping[Key, Any]) -> bool:
    return name == NVIDIA or "nvidia-container-runtime" in runtime.get(("options", "BinaryName"), "")


def _with_cri_enabled(document: Document) -> Document:
    disabled = document.values.get(DISABLED)
    if not isinstance(disabled, list):
        return document
    return document.set({DISABLED: [name for name in disabled if name not in layout.CRI_PLUGINS]})


def _at_one_version(documents: Sequence[Document], wanted: Wanted) -> list[Document]:
    """Version 1 always becomes 2, which every containerd reads; 2.0 to 2.2 lose the CRI settings of version 1."""
    highest = highest_config(wanted.target)
    version = highest if wanted.migrate else max(documents[0].version, 2)
    for document in documents:
        refuse_too_new(document, wanted.target)
        if document.version > version:
            raise drop_in_too_new(document, documents[0])
    # A file that sets nothing, such as a drop-in that was commented out, has no say in the version.
    return [
        layout.convert(document, version, wanted.target) if index == 0 or document.values else document
        for index, document in enumerate(documents)
    ]


def _keeping_snapshotter(document: Document) -> Document:
    """2.x only converts the snapshotter settings of a version 2 file that has a runtimes table."""
    table = (*CRI, "containerd")
    if document.has((*table, "runtimes")) or not any((*table, key) in document.values for key in layout.UNPACK_KEYS):
        return document
    return document.set({(*table, "runtimes"): {}})


def _keep_cni_folder(draft: Draft, wanted: Wanted) -> None:
    if wanted.target.parts >= (2, 4):
        for index, document in enumerate(draft.documents):
            if document.values.get(CNI_DIR):
                draft.documents[index] = document.set({CNI_DIRS: [document.values[CNI_DIR]]}).delete(CNI_DIR)
    if wanted.leaves_debian_build and CNI_DIRS not in draft.values:
        takes_list = wanted.target.parts >= (2, 1)
        draft.set({CNI_DIRS: [_DEBIAN_CNI, "/opt/cni/bin"]} if takes_list else {CNI_DIR: _DEBIAN_CNI})
        draft.ours.add(CNI_DIRS)


def _convert_registries(draft: Draft) -> None:
    settings = below(draft.values, layout.REGISTRY)
    if not registry.needs_hosts_files(settings, draft.target):
        return
    folder = posixpath.join(posixpath.dirname(draft.documents[0].path), registry.HOSTS_FOLDER)
    draft.hosts_files = registry.hosts_files(settings, folder)
    for key in registry.inline_tables(settings):
        draft.delete(layout.REGISTRY + key)
    draft.set({(*layout.REGISTRY, "config_path"): folder})


def _enable_cdi(draft: Draft) -> None:
    values = draft.values
    if draft.target.parts >= (1, 7) and not values.get(ENABLE_CDI, draft.target.parts >= (2,)):
        draft.set({ENABLE_CDI: True})
    if CDI_DIRS in values:
        present = {folder.rstrip("/") for folder in values[CDI_DIRS]}
        missing = [names[0] for names in _CDI_FOLDERS if not present.intersection(names)]
        if missing:
            # Later folders win, so the site's own stay last.
            draft.set({CDI_DIRS: [*missing, *values[CDI_DIRS]]})


def _add_nvidia_runtime(draft: Draft, systemd: bool) -> None:
    values = draft.values
    found = runtimes(values, draft.target)
    changes: Values = {}
    default = default_runtime_name(values)
    if draft.target.parts < (2,) and default == "runc" and not values.get((*RUNTIMES, "runc", "runtime_type")):
        # 1.x forgets its built-in runc once the file names any runtime.
        changes[*RUNTIMES, "runc", "runtime_type"] = RUNC_V2
        found["runc"] = {**found.get("runc", {}), ("runtime_type",): RUNC_V2}
    if systemd and "runc" in found and ("options", "SystemdCgroup") not in found["runc"]:
        changes[*RUNTIMES, "runc", "runtime_type"] = found["runc"].get(("runtime_type",), RUNC_V2)
        changes[*RUNTIMES, "runc", "options", "SystemdCgroup"] = found["runc"]["options", "SystemdCgroup"] = True
    models = [found[name] for name in (default, "runc") if found.get(name, {}).get(("runtime_type",)) == RUNC_V2]
    model = models[0] if models else {}
    if NVIDIA not in found:
        inherited = {key: value for key, value in model.items() if value and key != ("options", "BinaryName")}
        changes.update({(*RUNTIMES, NVIDIA, *key): value for key, value in inherited.items()})
        found[NVIDIA] = inherited
    for name, runtime in found.items():
        if is_nvidia(name, runtime):
            changes.update({(*RUNTIMES, name, *key): value for key, value in _missing(runtime, model).items()})
    draft.set(changes)


def _missing(runtime: Mapping[Key, Any], model: Mapping[Key, Any]) -> Values:
    """What an NVIDIA runtime entry lacks. One binary path of the site's, or of the Operator's, stays."""
    missing: Values = {}
    if not runtime.get(("runtime_type",)):
        missing["runtime_type",] = RUNC_V2
    if not runtime.get(("options", "BinaryName")):
        missing["options", "BinaryName"] = NVIDIA_BINARY
    if model and uses_systemd(runtime) != uses_systemd(model):
        missing["options", "SystemdCgroup"] = uses_systemd(model)
    return missing
