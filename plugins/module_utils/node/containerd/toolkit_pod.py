"""Recognises what the GPU Operator's toolkit pod does to containerd's config each time it starts or stops.

From toolkit 1.18 it writes a drop-in, and reformats the main file with an import for it. Earlier ones replace the
main file with `containerd config dump` and their runtimes. On stopping, both take the NVIDIA runtimes out of it.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from ..host import Host
from .config_files import Config, write_copy
from .daemon import Daemon
from .settings import Key, Settings, read_settings
from .tarball import work_dir

DROP_IN = "/etc/containerd/conf.d/99-nvidia.toml"

_IMPORT = f"{posixpath.dirname(DROP_IN)}/*.toml"
_RUNTIMES = ("nvidia", "nvidia-cdi", "nvidia-legacy")
_POD_BINARY, _HOST_BINARY = "/toolkit/nvidia-container-runtime", "/usr/bin/nvidia-container-runtime"
_NVIDIA, _DROPPED = ("containerd", "runtimes", "nvidia"), ("plugins", "io.containerd.runtime.v1.linux")
_BINARY, _ANNOTATIONS = ("options", "BinaryName"), ("container_annotations",)
_PLAIN_RUNTIME: Settings = {("runtime_type",): "io.containerd.runc.v2"}


def wrote_drop_in(text: str) -> bool:
    """Whether the pod wrote this drop-in. `nvidia-ctk runtime configure` on the host uses the same file name."""
    return _POD_BINARY in text or "nvidia-container-runtime" not in text


def only_rewrote(host: Host, daemon: Daemon | None, main: str, old: str, new: str, migrated: bool = False) -> bool:
    """Whether the pod alone accounts for the change from the main file `old` to `new`.

    With `migrated`, an upgrade lies between them too, so the settings in effect are compared.
    """
    before, after = read_settings(old), read_settings(new)
    # The pod writes no comments.
    if before is None or after is None or re.search(r"(?m)^\s*#", new):
        return False
    had, has = _imports(before), _imports(after)
    if _IMPORT in has - had and set(host.glob(_IMPORT)) - {DROP_IN}:
        return False  # Another drop-in depends on that import.
    same_imports = has - {_IMPORT} == had - {_IMPORT} and had <= has
    if same_imports and _same_but_for_runtimes(before, after, has_stopped=_IMPORT in has or not after):
        return True
    if daemon is None:
        return False
    if migrated and same_imports:
        one, other = (_less_upgrade(_dump(host, daemon, {main: text}) or {}, before, after) for text in (old, new))
        if one and other and _same_but_for_runtimes(one, other, has_stopped=True, is_dump=True):
            return True
    # A dump has every default written out, so none of them is a manual edit. 1.x lists the files that it has read.
    imported = {path: text for path, text in Config(host, main, old).files.items() if path != DROP_IN}
    if not has <= {*had, *imported, _IMPORT, DROP_IN}:
        return False
    dump = _dump(host, daemon, imported)
    return dump is not None and _same_but_for_runtimes(dump, after, has_stopped=True, is_dump=True)


def _imports(settings: Settings) -> set[str]:
    listed = settings.get(("imports",), [])
    return set(map(str, listed if isinstance(listed, list) else [listed]))


def _dump(host: Host, daemon: Daemon, files: Mapping[str, str]) -> Settings | None:
    """The settings that `containerd config dump` prints for these files. It needs no running daemon."""
    with work_dir(host) as directory:
        main = host.path(write_copy(host, files, directory))
        dump = host.run(daemon.binary, "--config", str(main), "config", "dump", timeout=60)
    return (read_settings(dump.stdout) or None) if dump.ok else None


def _same_but_for_runtimes(before: Settings, after: Settings, has_stopped: bool, is_dump: bool = False) -> bool:
    """Whether only the pod's settings differ.

    A runtime that the host had defined may be missing only with `has_stopped`, when the pod is known to have run.
    """

    def is_pods_change(key: Key) -> bool:
        old, new = before.get(key), after.get(key)
        if key[2:4] == ("containerd", "runtimes") and key[4:5] and key[4] in _RUNTIMES:
            is_there = _table(after, key[:5])
            return _is_pods_runtime(after, key[:5]) if is_there else has_stopped or _is_pods_runtime(before, key[:5])
        if key[2:] == ("containerd", "default_runtime_name"):
            if new in _RUNTIMES:
                return _is_pods_runtime(after, (*key[:3], "runtimes", new))
            if new is None:
                return is_dump or (old in _RUNTIMES and not _table(after, (*key[:3], "runtimes", old)))
            return is_dump and old in _RUNTIMES and new == "runc"
        if key[2:] == ("enable_cdi",):
            return is_dump and new is True
        # It deletes a file that holds nothing else, and makes one that is missing.
        return key == ("imports",) or (key == ("version",) and after.keys() <= {("imports",), ("version",)})

    return all(is_pods_change(key) for key in {*before, *after} if before.get(key) != after.get(key))


def _less_upgrade(dump: Settings, before: Settings, after: Settings) -> Settings:
    """The dump without the runtime that an upgrade adds for the host's toolkit, and the plugin that it drops."""
    is_added = not any(key[2:5] == _NVIDIA for key in before) and any(
        _is_pods_runtime(after, key[:5], _HOST_BINARY) for key in after if key[2:] == (*_NVIDIA, *_BINARY)
    )
    return {key: value for key, value in dump.items() if key[:2] != _DROPPED and not (is_added and key[2:5] == _NVIDIA)}


def _is_pods_runtime(settings: Settings, runtime: Key, binary: str = _POD_BINARY) -> bool:
    """Whether the pod added this runtime: a copy of another one, with the pod's binary and CDI annotations."""

    def copied(table: Settings) -> Settings:
        annotations = [item for item in table.get(_ANNOTATIONS) or [] if "cdi.k8s.io/" not in str(item)]
        return {key: value for key, value in {**table, _BINARY: None, _ANNOTATIONS: annotations}.items() if value}

    own = _table(settings, runtime)
    others = {key[0] for key in _table(settings, runtime[:-1])} - set(_RUNTIMES)
    models = [_table(settings, (*runtime[:-1], name)) for name in others] or [_PLAIN_RUNTIME]
    return binary in str(own.get(_BINARY)) and copied(own) in map(copied, models)


def _table(settings: Settings, prefix: Key) -> Settings:
    return {key[len(prefix) :]: value for key, value in settings.items() if key[: len(prefix)] == prefix != key}
