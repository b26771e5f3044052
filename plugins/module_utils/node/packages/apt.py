"""Package transactions with apt and dpkg."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...errors import RolloutError
from ..host import Output
from .apt_database import AptDatabase, pin_path
from .apt_index import AptIndex, explain, preferences
from .apt_private import planned, private_config
from .apt_sources import HEADER, key_path, source_path, stanzas
from .failures import compiler_errors, script_output
from .index import Index, refuse_losses
from .manager import PackageManager
from .model import Request
from .repository import Repository

_KEEP_CONFIGS = ("--force-confdef", "--force-confold")
_NEXT_STEP = r"^(Setting up|Preparing to unpack|Unpacking|Removing|Processing triggers for) \S+ (\(.*\) )?\.\.\.$"
_SCRIPT_FAILED = r"subprocess (returned error exit status|was killed)"
_QUIET = {"DEBIAN_FRONTEND": "noninteractive", "APT_LISTCHANGES_FRONTEND": "none", "NEEDRESTART_SUSPEND": "1"}


class Apt(AptDatabase, PackageManager):
    def pins(self, component: str) -> dict[str, str]:
        return {
            fields["package"]: fields.get("pin", "").removeprefix("version ")
            for fields in stanzas(self.host.read(pin_path(component)) or "")
            if "package" in fields
        }

    def managed_paths(self, components: Iterable[str], repositories: Collection[str]) -> list[str]:
        return [*map(pin_path, components), *map(source_path, repositories), *map(key_path, repositories)]

    def _write_pins(self, component: str, versions: Mapping[str, str]) -> None:
        if versions:
            self.host.write(pin_path(component), HEADER + preferences(versions))
        else:
            self.host.remove(pin_path(component))

    def _open_index(self, directory: str, repositories: Sequence[Repository]) -> Index:
        return AptIndex(self, directory, repositories)

    def _settle(self) -> None:
        self.run("dpkg", *_KEEP_CONFIGS, "--configure", "--pending", env=_QUIET)
        self._installed = None

    def _transact(self, files: Mapping[str, str], remove: Sequence[str], request: Request | None) -> None:
        self._repair_half_unpacked(files, remove)
        remove = list(self.versions(remove))
        with self.scratch() as directory:
            command = ["apt-get", "-c", private_config(self, directory), "-qy", "--allow-downgrades"]
            # Only with a pseudo-terminal does apt log the scripts' output, and keep it in order with dpkg's.
            command += [f"-oDPkg::Lock::Timeout={self.lock_timeout}", "-oDPkg::Use-Pty=1"]
            command += [f"-oDPkg::Options::={option}" for option in _KEEP_CONFIGS]
            command += ["--fix-broken"] * self._unfinished()
            # Given only files, apt refuses broken dependencies even where the files fix them. dpkg is always there.
            command += ["install", "dpkg", *map(self.real, files.values()), *(f"{name}-" for name in remove)]
            if request:
                # The node may have changed since staging.
                refuse_losses(planned(self.run(*command, "--simulate").stdout)[1], request)
            is_dpkg_automatic = "dpkg" in self.automatic()
            output = self.run(*command, env=_QUIET)
        if is_dpkg_automatic:
            self.mark(["dpkg"], automatic=True)
        if not output.ok:
            raise self._failure(output)
        # A removed pinning package would leave its pin behind, as a configuration file.
        pinning = [name for name in remove if name.startswith("nvidia-driver-pinning")]
        if pinning:
            self.run("dpkg", "--purge", *pinning, env=_QUIET)

    def _failure(self, output: Output) -> RolloutError:
        if not re.search(r"^dpkg: ", output.stdout, re.MULTILINE):
            return RolloutError(f"apt failed: {explain(output)}", "Fix that, then run again.")
        printed = " ".join(script_output(output.stdout, _NEXT_STEP, _SCRIPT_FAILED)) or explain(output)
        return RolloutError(
            f"apt failed: {printed} {compiler_errors(self.host, output.stdout)}".strip(),
            "Read the whole output in /var/log/apt/term.log on the node, fix the cause, then run again.",
        )

    def _repair_half_unpacked(self, files: Mapping[str, str], remove: Sequence[str]) -> None:
        """Repairs half-unpacked packages with dpkg, since apt refuses to start while there are any."""
        self.installed()
        again = [self.real(files[name]) for name in self._damaged if name in files]
        gone = [self._exact[name] for name in self._damaged if name in remove]
        if gone:
            self.run("dpkg", "--force-remove-reinstreq", "--force-depends", "--remove", *gone, env=_QUIET)
        if again:
            self.run("dpkg", *_KEEP_CONFIGS, "--force-depends", "--auto-deconfigure", "--unpack", *again, env=_QUIET)
        if gone or again:
            self._installed = None
