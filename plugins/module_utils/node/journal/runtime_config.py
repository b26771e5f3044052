"""What a rollback needs to decide about containerd's config, which the GPU Operator's toolkit pod edits too."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...version import find_version
from ..containerd import toolkit_pod
from ..containerd.config_files import declared_version, highest_config
from ..containerd.daemon import DEFAULT_CONFIG, Daemon, system_daemon
from ..containerd.settings import read_settings
from ..containerd.toolkit_pod import DROP_IN
from ..host import Host
from .store import Record


class RuntimeConfig:
    """Contents are empty for a file that is absent. Nothing here applies to a containerd that k3s or RKE2 runs."""

    def __init__(self, host: Host, record: Record) -> None:
        self._host, self._record = host, record

    @cached_property
    def _daemon(self) -> Daemon | None:
        return system_daemon(self._host)

    @property
    def main(self) -> str:
        return self._daemon.config_path if self._daemon else DEFAULT_CONFIG

    def is_main(self, path: str) -> bool:
        return path in self._record["runtime_paths"] and path == self.main

    def is_pods_drop_in(self, path: str, content: bytes | None) -> bool:
        return path == DROP_IN and content is not None and toolkit_pod.wrote_drop_in(_text(content))

    def is_pods_rewrite(self, path: str, old: bytes | None, new: bytes | None, migrated: bool = False) -> bool:
        if old is None or new is None or not self.is_main(path):
            return False
        return toolkit_pod.only_rewrote(self._host, self._daemon, path, _text(old), _text(new), migrated)

    def is_too_new(self, content: bytes | None, main: bytes | None = None) -> bool:
        """Whether a config's version is above what the restored containerd reads, or above that of `main`."""
        before: Mapping[str, Any] = self._record["before"]
        earlier = find_version(before.get("containerd") or "")
        returns = any("containerd" in item["components"] for item in self._record["package_sets"])
        limits = [highest_config(earlier)] if earlier and returns else []
        limits += [declared_version(_text(main))] if main else []
        return any(declared_version(_text(content or b"")) > limit for limit in limits)

    def is_sound_merge(self, path: str, merged: bytes, theirs: bytes) -> bool:
        """Whether the merged main config is usable. Lines that the pod has moved may come out twice."""
        if not self.is_main(path):
            return True
        is_broken = read_settings(_text(merged)) is None and read_settings(_text(theirs)) is not None
        return not is_broken and not self.is_too_new(merged)


def _text(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")
