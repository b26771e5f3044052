"""Findings about a containerd config, under the current version or the target version."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.findings import Finding, Severity, finding
from ...module_utils.node.containerd.config_files import highest_config
from ...module_utils.node.containerd.old_shims import LINUX_V1, REMOVED_TYPES, RUNC_V1
from ...module_utils.node.containerd.service import LIMITS
from ...module_utils.node.containerd.unit import KEPT_SETTINGS
from ...module_utils.phrases import some
from ...module_utils.version import Version
from . import layout, legacy, registry
from .document import Document, Key, below, dotted, literal
from .effective import NVIDIA, RUNC_TYPES, cgroup_runtime, default_runtime_name, runtimes, uses_systemd
from .layout import IMAGES, PAUSE, RUNC_V2, RUNTIME, RUNTIMES

RELEASES = "https://github.com/containerd/containerd/blob/main/RELEASES.md"
OPERATOR_TOOLKIT = "/usr/local/nvidia/toolkit/"
OPERATOR_DROP_IN = "containerd-operator-drop-in-newer"
_USE_RUNC_V2 = f'Set runtime_type = "{RUNC_V2}".'
_TRACING = "Use the OTEL_* environment variables in containerd's unit."
# Removed in, setting, fix.
_REMOVED_KEYS: tuple[tuple[tuple[int, ...], Key, str], ...] = (
    ((2,), (*RUNTIME, "systemd_cgroup"), "Set SystemdCgroup in each runtime's options instead."),
    ((2,), (*RUNTIME, "disable_cgroup"), "Remove it."),
    ((2,), (*RUNTIME, "containerd", "no_pivot"), "Set NoPivotRoot in the runtime's options instead."),
    (
        (2,),
        (*RUNTIME, "containerd", "default_runtime", "runtime_type"),
        "Define it under `runtimes` and name it in default_runtime_name.",
    ),
    (
        (2,),
        (*RUNTIME, "containerd", "untrusted_workload_runtime", "runtime_type"),
        "Define it as `runtimes.untrusted`.",
    ),
    ((2, 1), ("plugin_dir",), "Run the plugins as proxy or binary plugins, and remove it."),
    ((2, 4), ("plugins", "io.containerd.tracing.processor.v1.otlp", "endpoint"), _TRACING),
)
_REMOVED_RUNTIME_KEYS: dict[Key, str] = {
    ("runtime_engine",): "Set options.BinaryName instead.",
    ("runtime_root",): "Set options.Root instead.",
    ("options", "CriuPath"): "Put criu on containerd's PATH instead.",
}
# What only the daemon can tell. Its other warnings come from the config, which may have been corrected since.
_REMOVED_USES: dict[str, tuple[tuple[int, ...], str, str]] = {
    "pull-schema-1-image": (
        (2,),
        "Docker schema 1 images",
        "Rebuild the images labelled io.containerd.image/converted-docker-schema1, and remove the old ones.",
    ),
    "cri-api-v1alpha2": ((2,), "the CRI v1alpha2 API", "Update the client that calls it, often a monitoring agent."),
    "aufs-snapshotter": ((2,), "the aufs snapshotter", "Move to overlayfs."),
    "runtime-v1": ((2,), f"the runtime {LINUX_V1}", _USE_RUNC_V2),
    "runtime-runc-v1": ((2,), f"the runtime {RUNC_V1}", _USE_RUNC_V2),
    "restart-logpath": ((2,), "the label containerd.io/restart.logpath", "Use containerd.io/restart.loguri."),
    "go-plugin-library": ((2, 1), "Go library plugins", "Run them as proxy or binary plugins."),
}
SHIM_USES = {LINUX_V1: "runtime-v1", RUNC_V1: "runtime-runc-v1"}
# The daemon's warnings about keys that we read in the files ourselves.
_CHECKED_IN_CONFIG = (
    *("cri-systemd-cgroup-v1", "cri-untrusted-workload-runtime", "cri-default-runtime"),
    *("cri-runtime-engine", "cri-runtime-root", "cri-criu-path"),
)
_PAUSE_TAGS: dict[tuple[int, ...], str] = {
    (1, 6): "3.6",
    (1, 7): "3.8",
    (2, 0): "3.10",
    (2, 1): "3.10",
    (2, 2): "3.10.1",
    (2, 3): "3.10.2",
    (2, 4): "3.10.2",
}
# CRI settings with one default from 1.6 on. Setting one to its default has no effect, read or not.
DEFAULTS: dict[Key, Any] = {
    layout.SNAPSHOTTER: "overlayfs",
    layout.DEFAULT_RUNTIME: "runc",
    (*IMAGES, "disable_snapshot_annotations"): True,
    (*IMAGES, "discard_unpacked_layers"): False,
    (*IMAGES, "max_concurrent_downloads"): 3,
    (*RUNTIME, "cni", "conf_dir"): "/etc/cni/net.d",
    (*RUNTIMES, "runc", "runtime_type"): RUNC_V2,
    (*RUNTIMES, "runc", "options", "SystemdCgroup"): False,
}
_DEPRECATED = {
    "cri-registry-mirrors": "Move registry.mirrors to hosts.toml files under registry.config_path.",
    "cri-registry-auths": "Replace registry.auths with image pull secrets.",
    "cri-registry-configs": "Replace registry.configs with hosts.toml files and image pull secrets.",
    "cri-cni-bin-dir": "Replace cni.bin_dir with cni.bin_dirs.",
    "enable-cdi": "Remove enable_cdi = false.",
    "cgroup-v1": "Boot the node with cgroup v2.",
}


def report(id: str, severity: Severity, message: str, fix: str, source: str = "") -> Finding:
    return finding(id, severity, "containerd", "", message, fix, source)


def removed_features(
    values: Mapping[Key, Any], uses: Sequence[str], current: Version | None, target: Version
) -> Iterator[Finding]:
    """Reports features in use that containerd has removed. A key that is ignored already does not count as in use."""
    values = {key: value for key, value in values.items() if not legacy.is_unknown(key, current or target)}
    found = [(since, _name(key), fix) for since, key, fix in _REMOVED_KEYS if values.get(key)]
    if values.get(layout.SNAPSHOTTER) == "aufs":
        found.append(_REMOVED_USES["aufs-snapshotter"])
    for name, runtime in runtimes(values, target).items():
        if runtime.get(("runtime_type",)) in REMOVED_TYPES:
            found.append(((2,), f"{runtime['runtime_type',]} (runtime {name})", _USE_RUNC_V2))
        found += [
            ((2,), f"{dotted(key)} (runtime {name})", fix)
            for key, fix in _REMOVED_RUNTIME_KEYS.items()
            if runtime.get(key)
        ]
    for since, what, fix in (_REMOVED_USES[use] for use in uses if use in _REMOVED_USES):
        found.append((since, what, f"{fix} The warning lasts until containerd restarts."))
    for since, what, fix in found:
        if target.parts >= since:
            message = f"The node uses {what}, which containerd {target} no longer has."
            yield report("containerd-removed-feature", "error", message, fix, RELEASES)
        elif target.parts < (2,) and since < (2, 4):
            message = f"The node uses {what}, which containerd 2 no longer has."
            yield report("containerd-deprecated", "warning", message, fix, RELEASES)


def deprecations(uses: Sequence[str]) -> Iterator[Finding]:
    for use in uses:
        if use not in _REMOVED_USES and use not in _CHECKED_IN_CONFIG:
            fix = _DEPRECATED.get(use, "See `ctr deprecations list` on the node.")
            yield report("containerd-deprecated", "warning", f"containerd reports {use} as deprecated.", fix, RELEASES)


def changed_settings(
    before: Mapping[Key, Any],
    after: Mapping[Key, Any],
    edited_keys: Iterable[Key],
    target: Version,
    spelt: Mapping[Key, Key],
) -> Iterator[Finding]:
    """Reports the settings, other than `edited_keys`, that would stop or start to apply."""
    prefixes = tuple(edited_keys)
    changed = [
        key
        for key in dict.fromkeys([*before, *after])
        if before.get(key) != after.get(key) and not any(key[: len(prefix)] == prefix for prefix in prefixes)
        if not _is_immaterial(key, before, after)
    ]
    if changed:
        listed = [f"{_name(spelt.get(key, key))} from {_shown(before, key)} to {_shown(after, key)}" for key in changed]
        yield report(
            "containerd-settings-would-change",
            "error",
            f"Under containerd {target} these settings would change: {some(listed, 4, '; ')}. Versions of "
            "containerd differ in how they merge imports and in which keys they read at each config version.",
            "Put the settings that should apply into one file, under the key names of that file's `version`, and "
            "remove the others. If containerd loses them when it converts an older config, set "
            "rollout_containerd_migrate_config: true.",
        )


def ignored_settings(
    written: Mapping[Key, Any], values: Mapping[Key, Any], version: Version, spelt: Mapping[Key, Key]
) -> Iterator[Finding]:
    meant = [key for key, value in written.items() if value and value != DEFAULTS.get(key)]
    if ignored := [_name(spelt.get(key, key)) for key in meant if key not in values]:
        yield report(
            "containerd-settings-ignored",
            "warning",
            f"containerd {version} ignores {some(ignored, 4, '; ')}. Versions of containerd differ in how they merge "
            "imports, and in which spelling of a key they read at each config version.",
            "Put the CRI settings into one file, under the key names of that file's `version`.",
        )
    if unknown := [_name(key) for key in meant if key in values and legacy.is_unknown(key, version)]:
        message = (
            f"containerd {version} no longer has {some(unknown, 4, '; ')}, and ignores what the config says there."
        )
        yield report("containerd-settings-ignored", "warning", message, "Replace or remove those keys.", RELEASES)


def runtime_problems(values: Mapping[Key, Any], target: Version) -> Iterator[Finding]:
    found = runtimes(values, target)
    default = default_runtime_name(values, target)
    if default not in found:
        message = f"The default runtime {default!r} is not defined, so CRI does not load."
        yield report("containerd-runtime-incomplete", "error", message, "Define it, or change default_runtime_name.")
    for name, runtime in found.items():
        if not runtime.get(("runtime_type",)):
            yield report(
                "containerd-runtime-incomplete",
                "error" if name == default else "warning",
                f"The runtime {name!r} has no runtime_type, so its pods cannot start.",
                _USE_RUNC_V2,
            )


def cgroup_problems(
    values: Mapping[Key, Any], target: Version, kubelet_driver: str | None, enters_2x: bool
) -> Iterator[Finding]:
    """Reports a runtime whose cgroup driver is not the kubelet's.

    The runtime of ordinary pods is checked first, because a kubelet on containerd 2 follows it. NVIDIA's come next.
    """
    found, first = runtimes(values, target), cgroup_runtime(values, target)
    if kubelet_driver is None or first is None:
        return
    systemd, is_followed = uses_systemd(found[first]), target.parts >= (2,)

    def mismatch(name: str, severity: Severity, message: str, wanted: bool) -> Finding:
        fix = f"Set SystemdCgroup = {literal(wanted)} in the options of the runtime {name!r}."
        return report("containerd-cgroup-driver-mismatch", severity, message, fix)

    # A kubelet that names no driver reads as cgroupfs, and on containerd 2 has no reason to name one.
    if systemd != (kubelet_driver == "systemd") and not (systemd and is_followed and not enters_2x):
        message = (
            f"The kubelet is configured for the {kubelet_driver} cgroup driver, and the runtime {first!r} has "
            f"SystemdCgroup = {literal(systemd)}."
        )
        effect = (
            f" With containerd 2 the kubelet {'would switch' if enters_2x else 'switches'} to the runtime's driver."
        )
        yield mismatch(first, "error" if enters_2x else "warning", message + effect * is_followed, not systemd)
        return
    for name, runtime in found.items():
        if (
            name.startswith(NVIDIA)
            and runtime.get(("runtime_type",)) in RUNC_TYPES
            and uses_systemd(runtime) != systemd
        ):
            message = (
                f"The runtime {name!r} has SystemdCgroup = {literal(not systemd)}, unlike {first!r} and the kubelet."
            )
            yield mismatch(name, "warning", message, systemd)


def pull_problems(values: Mapping[Key, Any], current: Version | None, target: Version) -> Iterator[Finding]:
    old, new = (_PAUSE_TAGS.get(version.parts[:2], version.parts[:2]) for version in (current or target, target))
    if old != new and not values.get(PAUSE):
        yield report(
            "containerd-pause-image-default",
            "warning",
            f"The config names no pause image, so the node will use the default of containerd {target} and may have "
            "to pull it from registry.k8s.io.",
            "Where nodes cannot reach that registry, name the image in the config first.",
        )
    if registry.loses_hosts_directories(values, target):
        yield report(
            "containerd-registry-path-list",
            "warning",
            f"registry.config_path lists several directories. containerd {target} does not split it for pulls "
            "through the transfer service, so any hosts.toml file in them is ignored.",
            f'Set it to one directory, or set use_local_image_pull = true under plugins."{IMAGES[1]}".',
            "https://github.com/containerd/containerd/issues/12636",
        )


def unit_settings_kept(names: Sequence[str]) -> Finding:
    return report(
        "containerd-unit-settings-kept",
        "info",
        f"containerd's unit file is replaced. A systemd drop-in keeps your settings from it: {', '.join(names)}.",
        f"To take the new unit's defaults, delete {KEPT_SETTINGS} after the upgrade.",
    )


def limit_kept(limit: str) -> Finding:
    return report(
        "containerd-open-file-limit-kept",
        "info",
        f"containerd 2's unit would give containers 1024 open files. A drop-in keeps LimitNOFILE={limit}.",
        f"To take the new default, delete {LIMITS} after the upgrade.",
    )


def has_operator_runtime(values: Mapping[Key, Any], target: Version) -> bool:
    binaries = (runtime.get(("options", "BinaryName"), "") for runtime in runtimes(values, target).values())
    return any(binary.startswith(OPERATOR_TOOLKIT) for binary in binaries)


def operator_drop_in(documents: Sequence[Document], values: Mapping[Key, Any], target: Version) -> Iterator[Finding]:
    """Warns if the GPU Operator's toolkit will write a drop-in with a higher config version than the main file.

    The toolkit takes that version from `containerd config dump`, which always prints the newest.
    """
    newest = highest_config(target)
    if documents[0].version < newest > 2 and has_operator_runtime(values, target):
        yield report(
            OPERATOR_DROP_IN,
            "warning",
            f"The GPU Operator's toolkit will write a version {newest} drop-in beside {documents[0].path}, which is "
            f"at version {documents[0].version}. containerd {target} then "
            + ("does not start." if newest > 3 else "ignores the main file's CRI settings."),
            "Set rollout_containerd_migrate_config: true, or give the Operator's toolkit (1.20.0 or later) "
            "RUNTIME_CONFIG_SOURCE=file.",
            "https://github.com/NVIDIA/aicr/issues/1688",
        )


def _is_immaterial(key: Key, before: Mapping[Key, Any], after: Mapping[Key, Any]) -> bool:
    """Whether a change of this key has no effect, as when a migration drops a removed key or spells out a default."""
    if key in DEFAULTS and before.get(key, DEFAULTS[key]) == after.get(key, DEFAULTS[key]):
        return True
    if key[:2] == layout.SHIM_ENV[:2] and not (before.get(key) or after.get(key)):
        return True
    if key in after:
        return key not in before and (key[0] == "ttrpc" or key[:2] == layout.GRPC_TCP or _is_new_nvidia(key, before))
    return layout.is_gone(key, before[key])


def _is_new_nvidia(key: Key, before: Mapping[Key, Any]) -> bool:
    """Whether this key is part of an `nvidia` runtime that was ignored so far. It replaces the one to be added."""
    return key[:5] == (*RUNTIMES, NVIDIA) and not below(before, key[:5])


def _name(key: Key) -> str:
    return dotted(key[2:] if key[:2] in (layout.CRI, RUNTIME, IMAGES) else key)


def _shown(values: Mapping[Key, Any], key: Key) -> str:
    return literal(values[key]) if key in values else "its default"
