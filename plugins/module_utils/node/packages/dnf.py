"""dnf 4 and rpm."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...errors import RolloutError
from ..host import Output
from ..system import os_facts
from . import dnf_config as config
from .dnf_index import DnfIndex, explain, planned
from .dnf_repack import repack
from .failures import compiler_errors, script_output
from .index import Index, refuse_losses
from .manager import REPOSITORIES, PackageManager
from .model import Hold, Package, Request
from .repository import Repository

_FIELDS = "%{name}|%{arch}|%{epochnum}:%{version}-%{release}|%{vendor}\n"
_FOREIGN = ("i686", "i386")
# Several versions are installed at once, so the version is part of the name, as on Debian.
_HEADERS = re.compile(r"kernel(-\w+)?-devel")
_SIDE_BY_SIDE = re.compile(r"kernel.*|gpg-pubkey|kmod-nvidia-(open-)?\d.*")
_OFFLINE = ("--disablerepo=*", "--disableexcludes=main")
_MARKED = "%{name}|%{arch}|%{epoch}:%{version}-%{release}|%{reason}"
_NEXT_STEP = r"^(Running scriptlet|Preparing|Installing|Upgrading|Downgrading|Reinstalling|Erasing|Cleanup) ?: "
_SCRIPT_FAILED = r"scriptlet failed, "


class Dnf(PackageManager):
    name = "dnf"
    lock_plugin = "python3-dnf-plugin-versionlock"

    @cached_property
    def architecture(self) -> str:
        return os_facts(self.host)["arch"]

    @property
    def can_lock(self) -> bool:
        return bool(self.host.glob("/usr/lib/python3*/*-packages/dnf-plugins/versionlock.py"))

    def package(self, name: str, architecture: str, version: str, vendor: str = "") -> Package:
        version = version.removeprefix("0:")
        if _HEADERS.fullmatch(name):
            return Package(f"{name}-{version}.{architecture}", version, vendor)
        return Package(f"{name}.{architecture}" if architecture in _FOREIGN else name, version, vendor)

    def spec(self, name: str, version: str | None) -> str:
        """How dnf is asked for a package."""
        base, _dot, architecture = name.rpartition(".")
        if version is None or version in name:
            return name
        return f"{base}-{version}.{architecture}" if architecture in _FOREIGN else f"{name}-{version}"

    def identify(self, files: Sequence[str]) -> dict[Package, str]:
        query = ("rpm", "--query", "--nosignature", "--queryformat", _FIELDS, "--package")
        rows = self.run(*query, *map(self.real, files)).stdout.splitlines() if files else []
        return {self.package(*row.split("|", 3)): file for row, file in zip(rows, files) if len(rows) == len(files)}

    def dnf(self, *arguments: str) -> Output:
        # Our own locks would hide the new versions; those of others are checked beforehand.
        return self.run("dnf", "--disableplugin=versionlock", "--color=never", *arguments)

    def pins(self, component: str) -> dict[str, str]:
        return config.our_locks(self.host.read(config.LOCK_LIST) or "", component) if self.can_lock else {}

    def holds(self) -> list[Hold]:
        return config.foreign_holds(self.host)

    def managed_paths(self) -> list[str]:
        ours = [*map(config.repo_path, REPOSITORIES), *map(config.key_path, REPOSITORIES)]
        return [config.LOCK_LIST, config.stream_path("nvidia-driver"), *ours]

    def busy(self) -> bool:
        holder = (self.host.read("/var/lib/dnf/rpmdb_lock.pid") or "").strip()
        running = holder.isdecimal() and re.search("dnf|yum|python", self.host.read(f"/proc/{holder}/cmdline") or "")
        return bool(running) or self._locked("/var/lib/rpm/.rpm.lock")

    def unpack(self, file: str, folder: str) -> None:
        self.host.path(folder).mkdir(parents=True, exist_ok=True)
        # cpio is often not installed. The paths go in as arguments, never as script.
        script = 'set -o pipefail; rpm2archive - < "$1" | tar -xzf - -C "$2"'
        self.host.must(
            "bash", "-c", script, "unpack", self.real(file), self.real(folder), fix="Check for tar and free space."
        )

    def is_as_shipped(self, path: str) -> bool:
        verdict = self.run("rpm", "--verify", "--nodeps", "--noscripts", "--nomtime", "--file", path)
        # It fails for any file of the package that differs, and lists those. It also names a file that nobody owns.
        return (verdict.ok or bool(verdict.stdout)) and path not in verdict.stdout.split()

    def automatic(self) -> set[str]:
        return {name for name, reason in self._reasons("--installed").items() if "dependency" in reason}

    def unneeded(self) -> set[str]:
        return set(self._reasons("--unneeded"))

    def mark(self, names: Sequence[str], automatic: bool) -> None:
        self.installed()
        self._must(self.dnf("mark", "remove" if automatic else "install", *(self._exact[name] for name in names)))

    def rebuild(self, name: str, folder: str) -> str:
        file = f"{folder}/{self._exact[name].replace(':', '-')}.rebuilt.rpm"
        repack(self, self._exact[name], file)
        return file

    def _reasons(self, selection: str) -> dict[str, str]:
        """Why each of these packages is installed: for the user, a group, or as a dependency."""
        with self.scratch() as folder:
            private = [f"--setopt={name}={self.real(folder)}" for name in ("cachedir", "logdir")]
            output = self.dnf(*private, *_OFFLINE, "repoquery", selection, "--queryformat", _MARKED)
        if not output.ok:
            raise RolloutError(f"dnf cannot list its packages: {explain(output)}", "Repair dnf, then run again.")
        rows = [row for row in (line.split("|") for line in output.stdout.splitlines()) if len(row) == 4]
        return {self.package(*row[:3]).name: row[3] for row in rows}

    def _read_installed(self) -> dict[str, Package]:
        query = ("rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", _FIELDS)
        installed: dict[str, Package] = {}
        for line in self.host.must(*query, fix="Repair rpm's database.").splitlines():
            package = self.package(*line.split("|", 3)) if line.count("|") >= 3 else None
            if package:
                # An upgrade that was cut short leaves both versions in the database.
                twice = package.name in installed and not _SIDE_BY_SIDE.fullmatch(package.name)
                installed[package.name] = replace(package, complete=not twice)
                self._exact[package.name] = "{0}-{2}.{1}".format(*line.split("|"))
        return installed

    def _write_pins(self, component: str, versions: Mapping[str, str]) -> None:
        if versions and not self.can_lock:
            self.wait()
            output = self.dnf("--assumeyes", "--setopt=install_weak_deps=0", "install", self.lock_plugin)
            self._installed = None
            if not output.ok:
                raise RolloutError(
                    f"Pinning needs {self.lock_plugin}, which dnf could not install: {explain(output)}",
                    "Install it, then run again.",
                )
        self.host.write(
            config.LOCK_LIST, config.with_locks(self.host.read(config.LOCK_LIST) or "", component, versions)
        )

    def _open_index(self, folder: str, repositories: Sequence[Repository]) -> Index:
        return DnfIndex(self, folder, repositories)

    def _unfinished(self) -> bool:
        return not all(package.complete for package in self.installed().values())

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
        options = [*_OFFLINE, "--setopt=localpkg_gpgcheck=0", "--noautoremove"]
        if request:
            # The node may have changed since staging.
            refuse_losses(planned(self, self.dnf("--assumeno", *options, *command).stdout)[1], request)
        output = self.dnf("--assumeyes", *options, *command)
        self._must(output)
        # dnf carries on past a script that fails after its package's files are in place, and reports success.
        if re.search(r"^Error in POST(IN|TRANS) scriptlet", output.stderr, re.MULTILINE):
            self._script_failure = self._failure(output)

    def _must(self, output: Output) -> None:
        if not output.ok:
            raise self._failure(output)

    def _failure(self, output: Output) -> RolloutError:
        said = " ".join(script_output(output.stdout, _NEXT_STEP, _SCRIPT_FAILED))
        if not said:
            return RolloutError(f"dnf failed: {explain(output)}", "Fix that, then run again.")
        return RolloutError(
            f"dnf failed: {said} {compiler_errors(self.host, output.stdout)}".strip(),
            "Read the whole output in /var/log/dnf.rpm.log on the node, fix the cause, then run again.",
        )
