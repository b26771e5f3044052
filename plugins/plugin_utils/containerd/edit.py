"""Edits a config: adds the NVIDIA runtime and CDI, and keeps the site's settings in effect on the target version."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.node.containerd.config_files import highest_config
from ...module_utils.version import Version
from . import layout, legacy, registry
from .document import ConfigError, Document, Key, Values, below
from .draft import Draft
from .effective import (
    NVIDIA,
    RUNC_TYPES,
    as_written,
    cgroup_runtime,
    cri_disabled,
    default_runtime_name,
    drop_in_too_new,
    effective,
    has_cdi,
    is_nvidia,
    refuse_too_new,
    runtimes,
    uses_systemd,
)
from .layout import CDI_DIRS, CNI_DIR, CNI_DIRS, CRI, DEFAULT_RUNTIME, DISABLED, ENABLE_CDI, RUNC_V2, RUNTIMES

NVIDIA_BINARY = "/usr/bin/nvidia-container-runtime"
_CDI_DIRECTORIES = (("/etc/cdi",), ("/var/run/cdi", "/run/cdi"))
_DEBIAN_CNI = "/usr/lib/cni"
_BINARY: Key = ("options", "BinaryName")
_SYSTEMD: Key = ("options", "SystemdCgroup")


@dataclass(frozen=True)
class Wanted:
    target: Version
    cgroup_driver: str | None
    default_runtime: bool
    migrate: bool
    # Debian builds containerd with another default directory for CNI plugins.
    leaves_debian_build: bool
    # Docker's package has its own runc, so a move to or from it may remove the one at these paths.
    lost_runc: tuple[str, ...] = ()


def edit(
    documents: Sequence[Document],
    before: Mapping[Key, Any],
    current: Version | None,
    wanted: Wanted,
    with_nvidia: bool = True,
) -> Draft:
    """Returns the edited config. Without `with_nvidia`, the runtime and CDI are left to the GPU Operator's toolkit."""
    target = wanted.target
    enabled = [_with_cri_enabled(document) for document in documents]
    draft = Draft(_at_one_version(enabled, wanted, _all_apply(documents, current)), target)
    draft.edited_keys.add(DISABLED)
    if target.parts >= (2,):
        draft.documents = [_keeping_snapshotter(document.without_bom(), before) for document in draft.documents]
    # On 1.x the old default_runtime table would overrule the name that we set.
    if target.parts >= (2,) or (wanted.default_runtime and default_runtime_name(before, target) == "default"):
        _replace_removed(draft, before, current or target)
    draft.set({(*RUNTIMES, name, *_BINARY): "runc" for name in losing_runc(draft.values, wanted)})
    _keep_cni_directory(draft, wanted)
    _convert_registries(draft)
    if current and current.parts < (2, 1):
        draft.edited_keys.add(registry.LOCAL_PULL)  # also where an interrupted upgrade has set it
        draft.set({registry.LOCAL_PULL: True} if registry.loses_hosts_directories(draft.values, target) else {})
    # The kubelet's driver is the one to keep where CRI was off until now, or where containerd begins to dictate it.
    takes_kubelets = current is None or cri_disabled(before) or current.parts < (2,) <= target.parts
    if wanted.cgroup_driver == "systemd":
        _use_systemd(draft, takes_kubelets)
    if not with_nvidia:
        return draft
    _enable_cdi(draft)
    _add_nvidia_runtime(draft, wanted)
    if wanted.default_runtime and default_runtime_name(draft.values, target) != NVIDIA:
        draft.set({DEFAULT_RUNTIME: NVIDIA})
    return draft


def losing_runc(values: Mapping[Key, Any], wanted: Wanted) -> list[str]:
    return [name for name, item in runtimes(values, wanted.target).items() if item.get(_BINARY) in wanted.lost_runc]


def _with_cri_enabled(document: Document) -> Document:
    disabled = document.values.get(DISABLED)
    if not isinstance(disabled, list):
        return document
    return document.set({DISABLED: [name for name in disabled if name not in layout.CRI_PLUGINS]})


def _all_apply(documents: Sequence[Document], current: Version | None) -> bool:
    try:
        return current is not None and effective(documents, current) == as_written(documents)
    except ConfigError:
        return False


def _at_one_version(documents: Sequence[Document], wanted: Wanted, all_apply: bool) -> list[Document]:
    """Converts all files to one config version.

    Version 1 always becomes 2, which every containerd reads; 2.0 to 2.2 lose the CRI settings of version 1.
    The main file follows a newer drop-in by itself only where no setting would come back into effect.
    """
    highest = highest_config(wanted.target)
    leading = documents if all_apply else documents[:1]
    version = highest if wanted.migrate else max(2, *(document.version for document in leading))
    for document in documents:
        refuse_too_new(document, wanted.target)
        if document.version > version:
            raise drop_in_too_new(document, documents[0])
    # A file that sets nothing, such as a drop-in that was commented out, does not affect the version.
    return [
        layout.convert(document, version, wanted.target) if index == 0 or document.values else document
        for index, document in enumerate(documents)
    ]


def _keeping_snapshotter(document: Document, before: Mapping[Key, Any]) -> Document:
    """Adds an empty runtimes table, without which 2.x does not convert the snapshotter settings of a version 2 file."""
    table = (*CRI, "containerd")
    in_effect = [name for name in layout.UNPACK_KEYS if (*layout.IMAGES, name) in before]
    if document.has((*table, "runtimes")) or not any((*table, name) in document.values for name in in_effect):
        return document
    return document.set({(*table, "runtimes"): {}})


def _replace_removed(draft: Draft, before: Mapping[Key, Any], current: Version) -> None:
    settings, old_keys = legacy.replacements(before, current)
    draft.set(settings)
    for key in old_keys:
        draft.delete(key)


def _keep_cni_directory(draft: Draft, wanted: Wanted) -> None:
    if wanted.target.parts >= (2, 4):
        for index, document in enumerate(draft.documents):
            if document.values.get(CNI_DIR):
                draft.documents[index] = document.set({CNI_DIRS: [document.values[CNI_DIR]]}).delete(CNI_DIR)
    if wanted.leaves_debian_build and CNI_DIRS not in draft.values:
        takes_list = wanted.target.parts >= (2, 1)
        draft.set({CNI_DIRS: [_DEBIAN_CNI, "/opt/cni/bin"]} if takes_list else {CNI_DIR: _DEBIAN_CNI})
        draft.edited_keys.add(CNI_DIRS)


def _convert_registries(draft: Draft) -> None:
    settings = below(draft.values, layout.REGISTRY)
    if not registry.needs_hosts_files(settings, draft.target):
        return
    directory = posixpath.join(posixpath.dirname(draft.documents[0].path), registry.HOSTS_DIRECTORY)
    draft.hosts_files = registry.hosts_files(settings, directory)
    for key in registry.inline_tables(settings):
        draft.delete(layout.REGISTRY + key)
    draft.set({(*layout.REGISTRY, "config_path"): directory})


def _enable_cdi(draft: Draft) -> None:
    values = draft.values
    if draft.target.parts >= (1, 7) and not has_cdi(values, draft.target):
        draft.set({ENABLE_CDI: True})
    if CDI_DIRS in values:
        present = {directory.rstrip("/") for directory in values[CDI_DIRS]}
        missing = [names[0] for names in _CDI_DIRECTORIES if not present.intersection(names)]
        if missing:
            # Later directories win, so the site's own stay last.
            draft.set({CDI_DIRS: [*missing, *values[CDI_DIRS]]})


def _use_systemd(draft: Draft, may_switch: bool) -> None:
    values = draft.values
    found = runtimes(values, draft.target)
    name = cgroup_runtime(values, draft.target) or "runc"
    if uses_systemd(found.get(name, {})):
        # It may not have applied so far, as in a file without a `version`, and is what the kubelet needs.
        draft.edited_keys.add((*RUNTIMES, name, *_SYSTEMD))
    elif name in found and may_switch:
        runtime_type = found[name].get(("runtime_type",)) or RUNC_V2
        draft.set({(*RUNTIMES, name, "runtime_type"): runtime_type, (*RUNTIMES, name, *_SYSTEMD): True})


def _add_nvidia_runtime(draft: Draft, wanted: Wanted) -> None:
    target = draft.target
    if default_runtime_name(draft.values, target) == "runc" or not below(draft.values, RUNTIMES):
        # 1.x forgets its built-in runc once the file names any runtime.
        runc_type = (*RUNTIMES, "runc", "runtime_type")
        draft.set({runc_type: RUNC_V2} if target.parts < (2,) and not draft.values.get(runc_type) else {})
    values = draft.values
    found = runtimes(values, target)
    model = found.get(cgroup_runtime(values, target) or "", {})
    systemd = uses_systemd(model) if model else wanted.cgroup_driver == "systemd"
    changes: Values = {}
    if NVIDIA not in found:
        inherited = {key: value for key, value in {**model, ("runtime_type",): RUNC_V2}.items() if value}
        if not is_nvidia("", model):
            inherited.pop(_BINARY, None)
        changes.update({(*RUNTIMES, NVIDIA, *key): value for key, value in inherited.items()})
        found[NVIDIA] = inherited
    for name, runtime in found.items():
        if is_nvidia(name, runtime) and (name == NVIDIA or below(values, (*RUNTIMES, name))):
            changes.update({(*RUNTIMES, name, *key): value for key, value in _missing(runtime, systemd).items()})
    draft.set(changes)


def _missing(runtime: Mapping[Key, Any], systemd: bool) -> Values:
    """What an NVIDIA runtime entry lacks. A binary path that the site or the GPU Operator has set stays."""
    missing: Values = {}
    if not runtime.get(("runtime_type",)):
        missing["runtime_type",] = RUNC_V2
    elif runtime["runtime_type",] not in RUNC_TYPES:
        return {}  # another shim has other options
    if not runtime.get(_BINARY):
        missing[_BINARY] = NVIDIA_BINARY
    if uses_systemd(runtime) != systemd:
        missing[_SYSTEMD] = systemd
    return missing
