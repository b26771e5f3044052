"""The package database of rpm and dnf 4."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ...errors import RolloutError
from ..host import Output
from ..system import os_facts
from . import dnf_config as config
from .database import PackageDatabase
from .dnf_repack import repack
from .failures import compiler_errors, script_output
from .model import Hold, Package

_FIELDS = "%{name}|%{arch}|%{epochnum}:%{version}-%{release}|%{vendor}\n"
_FOREIGN = ("i686", "i386")
# Several versions are installed at once, so the version is part of the name, as on Debian.
_HEADERS = re.compile(r"kernel(-\w+)?-devel")
_SIDE_BY_SIDE = re.compile(r"kernel.*|gpg-pubkey|kmod-nvidia-(open-)?\d.*")
OFFLINE = ("--disablerepo=*", "--disableexcludes=main")
_MARKED = "%{name}|%{arch}|%{epoch}:%{version}-%{release}|%{reason}"
_NEXT_STEP = r"^(Running scriptlet|Preparing|Installing|Upgrading|Downgrading|Reinstalling|Erasing|Cleanup) ?: "
_SCRIPT_FAILED = r"scriptlet failed, "


def explain(output: Output) -> str:
    lines = [
        " ".join(line.split()) for line in output.stderr.splitlines() if line.strip() and "disable plugin" not in line
    ]
    return " ".join(lines[:8]) or output.tail


class DnfDatabase(PackageDatabase):
    name = "dnf"
    binary = "dnf"
    repair_command = "dnf remove --duplicates"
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

    def holds(self) -> list[Hold]:
        return config.foreign_holds(self.host)

    def busy(self) -> bool:
        holder = (self.host.read("/var/lib/dnf/rpmdb_lock.pid") or "").strip()
        running = holder.isdecimal() and re.search("dnf|yum|python", self.host.read(f"/proc/{holder}/cmdline") or "")
        return bool(running) or self._locked("/var/lib/rpm/.rpm.lock")

    def unpack(self, file: str, directory: str) -> None:
        self.host.path(directory).mkdir(parents=True, exist_ok=True)
        # cpio is often not installed. The paths go in as arguments, never as script.
        script = 'set -o pipefail; rpm2archive - < "$1" | tar -xzf - -C "$2"'
        self.host.must(
            "bash", "-c", script, "unpack", self.real(file), self.real(directory), fix="Check for tar and free space."
        )

    def is_as_shipped(self, path: str) -> bool:
        verdict = self.run("rpm", "--verify", "--nodeps", "--noscripts", "--nomtime", "--file", path)
        # It fails for any file of the package that differs, and lists those. It also names a file that nobody owns.
        return (verdict.ok or bool(verdict.stdout)) and path not in verdict.stdout.split()

    def owner(self, path: str) -> str | None:
        output = self.run("rpm", "--query", "--queryformat", "%{NAME}\n", "--file", path)
        return next(iter(output.stdout.split()), None) if output.ok else None

    def automatic(self) -> set[str]:
        return {name for name, reason in self._reasons("--installed").items() if "dependency" in reason}

    def unneeded(self) -> set[str]:
        return set(self._reasons("--unneeded"))

    def mark(self, names: Sequence[str], automatic: bool) -> None:
        self.installed()
        self._must(self.dnf("mark", "remove" if automatic else "install", *(self._exact[name] for name in names)))

    def rebuild(self, name: str, directory: str) -> str:
        file = f"{directory}/{self._exact[name].replace(':', '-')}.rebuilt.rpm"
        repack(self, self._exact[name], file)
        return file

    def _reasons(self, selection: str) -> dict[str, str]:
        """Why each of these packages is installed: for the user, a group, or as a dependency."""
        with self.scratch() as directory:
            private = [f"--setopt={name}={self.real(directory)}" for name in ("cachedir", "logdir")]
            output = self.dnf(*private, *OFFLINE, "repoquery", selection, "--queryformat", _MARKED)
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

    def _unfinished(self) -> bool:
        return not all(package.complete for package in self.installed().values())

    def _must(self, output: Output) -> None:
        if not output.ok:
            raise self._failure(output)

    def _failure(self, output: Output) -> RolloutError:
        printed = " ".join(script_output(output.stdout, _NEXT_STEP, _SCRIPT_FAILED))
        if not printed:
            return RolloutError(f"dnf failed: {explain(output)}", "Fix that, then run again.")
        return RolloutError(
            f"dnf failed: {printed} {compiler_errors(self.host, output.stdout)}".strip(),
            "Read the whole output in /var/log/dnf.rpm.log on the node, fix the cause, then run again.",
        )
