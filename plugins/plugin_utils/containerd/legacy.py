"""Settings that containerd has removed, and the version 2 shim's settings that mean the same."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.node.containerd.old_shims import LINUX_V1, REMOVED_TYPES
from ...module_utils.version import Version
from .document import Key, Values
from .effective import OLD_RUNTIME_TABLES, runtimes
from .layout import DEFAULT_RUNTIME, REGISTRY, RUNC_V2, RUNTIME, RUNTIMES

SYSTEMD_CGROUP: Key = (*RUNTIME, "systemd_cgroup")
NO_PIVOT: Key = (*RUNTIME, "containerd", "no_pivot")
_LINUX: Key = ("plugins", LINUX_V1)
# Each option of the version 2 shim, and where the version 1 shim had it: in the runtime, or else in its own plugin.
_OPTIONS: dict[str, tuple[tuple[Key, ...], Key]] = {
    "BinaryName": ((("options", "Runtime"), ("runtime_engine",)), (*_LINUX, "runtime")),
    "Root": ((("options", "RuntimeRoot"), ("runtime_root",)), (*_LINUX, "runtime_root")),
    "SystemdCgroup": ((), SYSTEMD_CGROUP),
    "NoPivotRoot": ((), NO_PIVOT),
}
_OLD_RUNTIME_KEYS = [key for keys, _shared in _OPTIONS.values() for key in keys]


def is_unknown(key: Key, containerd: Version) -> bool:
    """Whether this is a setting of an earlier version, which this containerd ignores."""
    if containerd.parts < (2,):
        return False
    return (
        key in (SYSTEMD_CGROUP, NO_PIVOT, (*RUNTIME, "disable_cgroup"))
        or key[:4] in OLD_RUNTIME_TABLES.values()
        or (key[:4] == RUNTIMES and key[5:] in (("runtime_engine",), ("runtime_root",), ("options", "CriuPath")))
        or (key[:4] == (*REGISTRY, "configs") and key[5:6] == ("tls",))
        or (key == ("plugin_dir",) and containerd.parts >= (2, 1))
    )


def replacements(values: Mapping[Key, Any], current: Version) -> tuple[Values, list[Key]]:
    """What to set and what to delete, so that containerd 2 runs each runtime as the current one does."""
    known = {key: value for key, value in values.items() if value and not is_unknown(key, current)}
    settings: Values = {}
    old_keys = [key for key in (SYSTEMD_CGROUP, NO_PIVOT) if key in known]
    for name, runtime in runtimes(values, current).items():
        table = OLD_RUNTIME_TABLES.get(name)
        is_moved = table is not None and (*table, "runtime_type") in known
        changes = {key: value for key, value in runtime.items() if value and is_moved}
        if runtime.get(("runtime_type",)) in REMOVED_TYPES:
            changes["runtime_type",] = RUNC_V2
        if runtime.get(("runtime_type",)) == LINUX_V1:
            changes.update(_shim_options(runtime, known))
            old_keys += [(*RUNTIMES, name, *key) for key in _OLD_RUNTIME_KEYS if runtime.get(key)]
        settings.update(
            {(*RUNTIMES, name, *key): value for key, value in changes.items() if key not in _OLD_RUNTIME_KEYS}
        )
        if table and is_moved:
            old_keys.append(table)
            settings.update({DEFAULT_RUNTIME: name} if name == "default" else {})
    return settings, old_keys


def _shim_options(runtime: Mapping[Key, Any], values: Mapping[Key, Any]) -> Values:
    options: Values = {}
    for name, (own, shared) in _OPTIONS.items():
        value = next((runtime[key] for key in own if runtime.get(key)), values.get(shared))
        if value and value != "runc" and not runtime.get(("options", name)):
            options["options", name] = value
    return options
