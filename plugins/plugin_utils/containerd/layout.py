"""Where each config version keeps a setting. Settings are compared under their version 3 names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.version import Version
from .document import Document, Key, Values

CRI: Key = ("plugins", "io.containerd.grpc.v1.cri")
RUNTIME: Key = ("plugins", "io.containerd.cri.v1.runtime")
IMAGES: Key = ("plugins", "io.containerd.cri.v1.images")
RUNTIMES: Key = (*RUNTIME, "containerd", "runtimes")
DEFAULT_RUNTIME: Key = (*RUNTIME, "containerd", "default_runtime_name")
ENABLE_CDI: Key = (*RUNTIME, "enable_cdi")
CDI_DIRS: Key = (*RUNTIME, "cdi_spec_dirs")
CNI_DIR: Key = (*RUNTIME, "cni", "bin_dir")
CNI_DIRS: Key = (*RUNTIME, "cni", "bin_dirs")
REGISTRY: Key = (*IMAGES, "registry")
PAUSE: Key = (*IMAGES, "pinned_images", "sandbox")
SNAPSHOTTER: Key = (*IMAGES, "snapshotter")
GRPC_TCP: Key = ("plugins", "io.containerd.server.v1.grpc-tcp")
DISABLED: Key = ("disabled_plugins",)
CRI_PLUGINS = ("cri", CRI[1], RUNTIME[1], IMAGES[1])
RUNC_V2 = "io.containerd.runc.v2"

UNPACK_KEYS = ("snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers")
_IMAGE_KEYS = (
    "registry",
    "image_decryption",
    "max_concurrent_downloads",
    "image_pull_progress_timeout",
    "image_pull_with_sync_fs",
    "stats_collect_period",
)
_STREAMING_KEYS = (
    "disable_tcp_service",
    "stream_server_address",
    "stream_server_port",
    "stream_idle_timeout",
    "enable_tls_streaming",
    "x509_key_pair_streaming",
)
_SHORT_NAMES = {
    "cgroups": "monitor.v1",
    "linux": "runtime.v1",
    "scheduler": "gc.v1",
    "bolt": "metadata.v1",
    "task": "runtime.v2",
    "otlp": "tracing.processor.v1",
    **dict.fromkeys(("opt", "restart", "tracing"), "internal.v1"),
    **dict.fromkeys(("aufs", "btrfs", "devmapper", "native", "overlayfs", "zfs"), "snapshotter.v1"),
}
_RENAMED_IN_3 = {
    "io.containerd.monitor.v1.cgroups": "io.containerd.monitor.task.v1.cgroups",
    "io.containerd.internal.v1.restart": "io.containerd.monitor.container.v1.restart",
}
SCHED_CORE: Key = ("plugins", "io.containerd.runtime.v2.task", "sched_core")
SHIM_ENV: Key = ("plugins", "io.containerd.shim.v1.manager", "env")
_SOCKET = ("address", "uid", "gid")
_SIZES = ("max_recv_message_size", "max_send_message_size")
_MOVED_IN_4: dict[Key, Key] = {
    **{
        (table, name): ("plugins", f"io.containerd.server.v1.{table}", name)
        for table, names in (("grpc", _SOCKET + _SIZES), ("ttrpc", _SOCKET), ("debug", _SOCKET))
        for name in names
    },
    **{
        ("grpc", f"tcp_{name}"): (*GRPC_TCP, name)
        for name in ("address", "tls_ca", "tls_cert", "tls_key", "tls_common_name")
    },
    ("metrics", "address"): ("plugins", "io.containerd.server.v1.metrics", "address"),
    ("metrics", "grpc_histogram"): ("plugins", "io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram"),
}
_MOVED_FROM_4 = {new: old for old, new in _MOVED_IN_4.items()}
# Keys that 2.x has removed. Those that are in use block the upgrade, so a migration only meets empty ones.
_GONE = {"systemd_cgroup", "disable_cgroup", "no_pivot", "runtime_engine", "runtime_root", "CriuPath"}
_GONE_TABLES = {"default_runtime", "untrusted_workload_runtime", "io.containerd.runtime.v1.linux"}


def plugin_uri(name: Any) -> Any:
    """The full name of a plugin that config version 1 calls by its last word."""
    if not isinstance(name, str) or "." in name:
        return name
    kind = "service.v1" if name.endswith("-service") else _SHORT_NAMES.get(name, "grpc.v1")
    return f"io.containerd.{kind}.{name}"


def to_version_2(key: Key, value: Any) -> Values:
    if key[0] == "plugins" and len(key) > 1:
        return {("plugins", plugin_uri(key[1]), *key[2:]): value}
    if key in (DISABLED, ("required_plugins",)) and isinstance(value, list):
        return {key: [plugin_uri(name) for name in value]}
    return {key: value}


def is_old_key(key: Key) -> bool:
    """Whether config version 3 keeps this setting somewhere else."""
    if key[:2] == CRI:
        return len(key) > 2 and key[2] not in _STREAMING_KEYS
    return key == SCHED_CORE or (len(key) > 1 and key[1] in _RENAMED_IN_3)


def to_version_3(key: Key, value: Any) -> Values:
    if not is_old_key(key):
        return {key: value}
    if key == SCHED_CORE:
        return {SHIM_ENV: ["SCHED_CORE=1"]} if value else {}
    if key[:2] != CRI:
        return {(key[0], _RENAMED_IN_3[key[1]], *key[2:]): value}
    rest = key[2:]
    if rest == ("sandbox_image",):
        return {PAUSE: value}
    if rest[0] in _IMAGE_KEYS:
        return {IMAGES + rest: value}
    if rest[0] == "containerd" and len(rest) == 2 and rest[1] in UNPACK_KEYS:
        return {(*IMAGES, rest[1]): value}
    if rest[:2] == ("containerd", "runtimes") and rest[3:] == ("sandbox_mode",):
        return {(*RUNTIME, *rest[:3], "sandboxer"): value}
    return {RUNTIME + rest: value}


def from_version_4(values: Mapping[Key, Any]) -> Values:
    return {_MOVED_FROM_4.get(key, key): value for key, value in values.items()}


def place(key: Key, version: int) -> Key:
    """Where a file of this config version keeps a CRI setting."""
    if version >= 3 or key[:2] not in (RUNTIME, IMAGES):
        return key
    if key == PAUSE:
        return (*CRI, "sandbox_image")
    if key[:2] == IMAGES and len(key) > 2 and key[2] in UNPACK_KEYS:
        return (*CRI, "containerd", key[2])
    if key[:4] == RUNTIMES and key[5:] == ("sandboxer",):
        return (*CRI, *key[2:5], "sandbox_mode")
    return CRI + key[2:]


def convert(document: Document, version: int, containerd: Version) -> Document:
    """The file at a higher config version. It gains no defaults, and keeps its layout where no key has to move."""
    if document.version >= version:
        return document

    def move(key: Key, value: Any) -> Values:
        values = to_version_2(key, value) if document.version < 2 else {key: value}
        if version >= 3:
            values = {new: item for old in values for new, item in _modern(old, values[old], containerd).items()}
        if version >= 4:
            values = {_MOVED_IN_4.get(old, old): item for old, item in values.items() if item or old not in _MOVED_IN_4}
        return values

    extra: Values = {("version",): version}
    if version >= 4:
        extra.update(_implied_by_grpc(document.values))
    moved = {key: move(key, value) for key, value in document.values.items() if value != {}}
    if all(list(new) == [key] for key, new in moved.items()):
        return document.set(
            {**{key: new[key] for key, new in moved.items() if new[key] != document.values[key]}, **extra}
        )
    return document.rewrite(move, extra)


def is_gone(key: Key, value: Any) -> bool:
    return bool(_GONE_TABLES.intersection(key[:4])) or (key[-1] in _GONE and not value)


def _modern(key: Key, value: Any, containerd: Version) -> Values:
    if value == {} or is_gone(key, value):
        return {}
    values = to_version_3(key, value)
    if CNI_DIR in values and containerd.parts >= (2, 1):
        return {CNI_DIRS: [value]} if value else {}
    return values


def _implied_by_grpc(values: Mapping[Key, Any]) -> Values:
    """What followed from [grpc] until version 3, and has to be spelled out from version 4."""
    implied: Values = {}
    if values.get(("grpc", "address")) and not values.get(("ttrpc", "address")):
        implied[_MOVED_IN_4["ttrpc", "address"]] = f"{values['grpc', 'address']}.ttrpc"
        for name in ("uid", "gid"):
            if values.get(("grpc", name)) and not values.get(("ttrpc", name)):
                implied[_MOVED_IN_4["ttrpc", name]] = values["grpc", name]
    if values.get(("grpc", "tcp_address")):
        implied.update({(*GRPC_TCP, name): values["grpc", name] for name in _SIZES if values.get(("grpc", name))})
    return implied
