"""Package transactions with dnf 4 and rpm."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...errors import RolloutError
from . import dnf_config as config
from .dnf_database import OFFLINE, DnfDatabase, explain
from .dnf_index import DnfIndex, planned
from .index import Index, refuse_losses
from .manager import PackageManager
from .model import Request
from .repository import Repository


class Dnf(DnfDatabase, PackageManager):
    def pins(self, component: str) -> dict[str, str]:
        return config.our_locks(self.host.read(config.LOCK_LIST) or "", component) if self.can_lock else {}

    def managed_paths(self, components: Iterable[str], repositories: Collection[str]) -> list[str]:
        ours = [*map(config.repo_path, repositories), *map(config.key_path, repositories)]
        return [config.LOCK_LIST, config.stream_path("nvidia-driver"), *ours]

    def _write_pins(self, component: str, versions: Mapping[str, str]) -> None:
        if versions and not self.can_lock:
            self.wait()
            output = self.dnf("--assumeyes", "--setopt=install_weak_deps=0", "install", self.lock_plugin)
            self._installed = None
            if not output.ok:
                raise RolloutError(
                    f"Pinning needs {self.lock_plugin}, which dnf could not install: {explain(output)}",
                    f"Install {self.lock_plugin}, then run again.",
                )
        self.host.write(
            config.LOCK_LIST, config.with_locks(self.host.read(config.LOCK_LIST) or "", component, versions)
        )

    def _open_index(self, directory: str, repositories: Sequence[Repository]) -> Index:
        return DnfIndex(self, directory, repositories)

    def _settle(self) -> None:
        """rpm keeps no record of what it had left to do."""

    def _transact(self, files: Mapping[str, str], remove: Sequence[str], request: Request | None) -> None:
        installed = self.installed()
        doubled = [name for name in files if name in installed and not installed[name].complete]
        if doubled:
            # dnf takes a version that is in the database for done; rpm can lay it over both.
            force = ("--upgrade", "--force", "--nodeps", "--nosignature")
            self._must(self.run("rpm", *force, *(self.real(files[name]) for name in doubled)))
        rest = [self.real(path) for name, path in files.items() if name not in doubled]
        if rest:
            self._offline(request, "install", "--allowerasing", *rest)
        self._installed = None
        left = list(self.versions(remove))
        if left:
            self._offline(request, "remove", *left)

    def _offline(self, request: Request | None, *command: str) -> None:
        options = [*OFFLINE, "--setopt=localpkg_gpgcheck=0", "--noautoremove"]
        if request:
            # The node may have changed since staging.
            refuse_losses(planned(self, self.dnf("--assumeno", *options, *command).stdout)[1], request)
        output = self.dnf("--assumeyes", *options, *command)
        self._must(output)
        # dnf carries on past a script that fails after its package's files are in place, and reports success.
        if re.search(r"^Error in POST(IN|TRANS) scriptlet", output.stderr, re.MULTILINE):
            self._script_failure = self._failure(output)
