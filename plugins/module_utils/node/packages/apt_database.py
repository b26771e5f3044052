"""The package database of dpkg and apt."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property

from .apt_private import planned, private_config
from .apt_repack import repack
from .apt_sources import stanzas
from .database import PackageDatabase
from .model import Hold, Package

# NVIDIA's pinning packages own this file, and a driver change replaces them.
_NVIDIA_PIN = "/etc/apt/preferences.d/nvidia-driver-pin"
_FIELDS = "${Package}\t${Architecture}\t${Version}\t${Status}\t${Maintainer}\t${Depends}\n"


def pin_path(component: str) -> str:
    # apt obeys the first pin that matches.
    return f"/etc/apt/preferences.d/00-gpufleet-rollout-{component}.pref"


class AptDatabase(PackageDatabase):
    name = "apt"
    binary = "apt-get"
    repair_command = "apt-get --fix-broken install"
    _held: list[str]
    _damaged: list[str]  # cut short while unpacking

    @cached_property
    def architecture(self) -> str:
        return self.host.must("dpkg", "--print-architecture", fix="Repair dpkg on the node.").strip()

    def qualified(self, name: str, architecture: str) -> str:
        return name if architecture in ("all", "", self.architecture) else f"{name}:{architecture}"

    def holds(self) -> list[Hold]:
        self.installed()
        holds = [Hold(name, "", "apt-mark hold") for name in self._held]
        for path in self.site_preferences():
            for fields in stanzas(self.host.read(path) or ""):
                pin, priority = fields.get("pin", "").split(), fields.get("pin-priority", "")
                if len(pin) == 2 and pin[0] == "version" and priority.isdecimal() and int(priority) > 500:
                    holds += [Hold(name, pin[1], path) for name in fields.get("package", "").split()]
        return holds

    def site_preferences(self) -> list[str]:
        parts = [path for path in self.host.glob("/etc/apt/preferences.d/*") if re.search(r"/[\w-]+$|\.pref$", path)]
        ours = [_NVIDIA_PIN, *self.host.glob(pin_path("*"))]
        return [path for path in ["/etc/apt/preferences", *parts] if path not in ours and self.host.exists(path)]

    def busy(self) -> bool:
        return self._locked("/var/lib/dpkg/lock-frontend") or self._locked("/var/lib/dpkg/lock")

    def unpack(self, file: str, directory: str) -> None:
        self.host.must(
            "dpkg-deb", "--extract", self.real(file), self.real(directory), fix="Check the node's free space."
        )

    def is_as_shipped(self, path: str) -> bool:
        owner = re.search(r"^([^\s,]+): /", self.run("dpkg-query", "--search", path).stdout, re.MULTILINE)
        # Of a removed package, only files in /etc are left, and dpkg still has their checksums.
        verdict = self.run("dpkg", "--verify", owner[1]) if owner else None
        return verdict is not None and verdict.ok and path not in verdict.stdout.split()

    def owner(self, path: str) -> str | None:
        # Each line is `package[:arch][, package]: path`, or tells of a diversion.
        found = re.search(r"(?m)^([^\s,:]+)\S*(?:, \S+)*: /", self.run("dpkg-query", "--search", path).stdout)
        return found[1] if found else None

    def automatic(self) -> set[str]:
        states = stanzas(self.host.read("/var/lib/apt/extended_states") or "")
        marked = (fields for fields in states if fields.get("auto-installed") == "1")
        installed = self.installed()
        return {self.qualified(fields["package"], fields.get("architecture", "")) for fields in marked} & set(installed)

    def unneeded(self) -> set[str]:
        if not self.automatic():
            return set()
        with self.scratch() as directory:
            output = self.run("apt-get", "-c", private_config(self, directory), "--simulate", "autoremove")
        return set(planned(output.stdout)[1])

    def mark(self, names: Sequence[str], automatic: bool) -> None:
        with self.scratch() as directory:
            command = ("apt-mark", "-c", private_config(self, directory), "auto" if automatic else "manual")
            self.host.must(*command, *names, fix="Repair apt on the node, then run again.")

    def rebuild(self, name: str, directory: str) -> str:
        version = self.installed()[name].version.replace(":", "%3a")
        # Under another name than apt's, which would take the file for its own download and find it damaged.
        file = f"{directory}/{self._exact[name].replace(':', '_')}_{version}.rebuilt.deb"
        repack(self, self._exact[name], file)
        return file

    def kept_file(self, name: str, version: str) -> str | None:
        return super().kept_file(name, version) or self.file_in("/var/cache/apt/archives", name, version)

    def file_in(self, directory: str, name: str, version: str) -> str | None:
        """A package's file, under the name that apt gives it."""
        base, _colon, foreign = name.partition(":")
        stem = f"{directory}/{base}_{version.replace(':', '%3a')}"
        paths = [f"{stem}_{architecture}.deb" for architecture in (foreign or self.architecture, "all")]
        return next((path for path in paths if self.host.exists(path)), None)

    def _read_installed(self) -> dict[str, Package]:
        listing = self.host.must("dpkg-query", "--show", "--showformat", _FIELDS, fix="Repair dpkg's database.")
        rows = [row for row in (line.split("\t") for line in listing.splitlines()) if len(row) >= 5]
        for row in rows:
            if row[0] == "dpkg":
                self.architecture = row[1]  # saves a process
        self._held, self._damaged = [], []
        installed = {}
        for base, architecture, version, status, maintainer, *depends in rows:
            name = self.qualified(base, architecture)
            selection, flag, state = status.split()
            if state in ("not-installed", "config-files"):
                continue
            complete = state == "installed" and flag == "ok"
            installed[name] = Package(name, version, maintainer, "".join(depends), complete=complete)
            self._exact[name] = f"{base}:{architecture}"
            self._held += [name] * (selection == "hold")
            self._damaged += [name] * (state == "half-installed" or flag != "ok")
        return installed

    def _unfinished(self) -> bool:
        journal = [path for path in self.host.glob("/var/lib/dpkg/updates/*") if os.path.basename(path).isdigit()]
        return bool(journal) or not all(package.complete for package in self.installed().values())
