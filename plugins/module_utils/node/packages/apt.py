"""apt and dpkg."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from ...errors import RolloutError
from ..host import Output
from .apt_index import AptIndex, explain, planned, preferences, private_config
from .apt_repack import repack
from .apt_sources import HEADER, key_path, source_path, stanzas
from .failures import compiler_errors, script_output
from .index import Index, refuse_losses
from .manager import COMPONENTS, REPOSITORIES, PackageManager
from .model import Hold, Package, Request
from .repository import Repository

# NVIDIA's pinning packages own this file, and a driver change replaces them.
_NVIDIA_PIN = "/etc/apt/preferences.d/nvidia-driver-pin"
_FIELDS = "${Package}\t${Architecture}\t${Version}\t${Status}\t${Maintainer}\t${Depends}\n"
_KEEP_CONFIGS = ("--force-confdef", "--force-confold")
_NEXT_STEP = r"^(Setting up|Preparing to unpack|Unpacking|Removing|Processing triggers for) \S+ (\(.*\) )?\.\.\.$"
_SCRIPT_FAILED = r"subprocess (returned error exit status|was killed)"
_QUIET = {"DEBIAN_FRONTEND": "noninteractive", "APT_LISTCHANGES_FRONTEND": "none", "NEEDRESTART_SUSPEND": "1"}


def pin_path(component: str) -> str:
    # apt obeys the first pin that matches.
    return f"/etc/apt/preferences.d/00-gpufleet-rollout-{component}.pref"


class Apt(PackageManager):
    name = "apt"
    _held: list[str]
    _damaged: list[str]  # cut short while unpacking

    @cached_property
    def architecture(self) -> str:
        return self.host.must("dpkg", "--print-architecture", fix="Repair dpkg on the node.").strip()

    def qualified(self, name: str, architecture: str) -> str:
        return name if architecture in ("all", "", self.architecture) else f"{name}:{architecture}"

    def pins(self, component: str) -> dict[str, str]:
        return {
            fields["package"]: fields.get("pin", "").removeprefix("version ")
            for fields in stanzas(self.host.read(pin_path(component)) or "")
            if "package" in fields
        }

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
        ours = [_NVIDIA_PIN, *map(pin_path, COMPONENTS)]
        return [path for path in ["/etc/apt/preferences", *parts] if path not in ours and self.host.exists(path)]

    def managed_paths(self) -> list[str]:
        return [*map(pin_path, COMPONENTS), *map(source_path, REPOSITORIES), *map(key_path, REPOSITORIES)]

    def busy(self) -> bool:
        return self._locked("/var/lib/dpkg/lock-frontend") or self._locked("/var/lib/dpkg/lock")

    def unpack(self, file: str, folder: str) -> None:
        self.host.must("dpkg-deb", "--extract", self.real(file), self.real(folder), fix="Check the node's free space.")

    def is_as_shipped(self, path: str) -> bool:
        owner = re.search(r"^([^\s,]+): /", self.run("dpkg-query", "--search", path).stdout, re.MULTILINE)
        # Of a removed package, only files in /etc are left, and dpkg still has their checksums.
        verdict = self.run("dpkg", "--verify", owner[1]) if owner else None
        return verdict is not None and verdict.ok and path not in verdict.stdout.split()

    def automatic(self) -> set[str]:
        states = stanzas(self.host.read("/var/lib/apt/extended_states") or "")
        marked = (fields for fields in states if fields.get("auto-installed") == "1")
        installed = self.installed()
        return {self.qualified(fields["package"], fields.get("architecture", "")) for fields in marked} & set(installed)

    def unneeded(self) -> set[str]:
        if not self.automatic():
            return set()
        with self.scratch() as folder:
            output = self.run("apt-get", "-c", private_config(self, folder), "--simulate", "autoremove")
        return set(planned(output.stdout)[1])

    def mark(self, names: Sequence[str], automatic: bool) -> None:
        with self.scratch() as folder:
            command = ("apt-mark", "-c", private_config(self, folder), "auto" if automatic else "manual")
            self.host.must(*command, *names, fix="Repair apt on the node, then run again.")

    def rebuild(self, name: str, folder: str) -> str:
        version = self.installed()[name].version.replace(":", "%3a")
        # Under another name than apt's, which would take the file for its own download and find it damaged.
        file = f"{folder}/{self._exact[name].replace(':', '_')}_{version}.rebuilt.deb"
        repack(self, self._exact[name], file)
        return file

    def kept_file(self, name: str, version: str) -> str | None:
        return super().kept_file(name, version) or self.file_in("/var/cache/apt/archives", name, version)

    def file_in(self, folder: str, name: str, version: str) -> str | None:
        """A package's file, under the name that apt gives it."""
        base, _colon, foreign = name.partition(":")
        stem = f"{folder}/{base}_{version.replace(':', '%3a')}"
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

    def _write_pins(self, component: str, versions: Mapping[str, str]) -> None:
        if versions:
            self.host.write(pin_path(component), HEADER + preferences(versions))
        else:
            self.host.remove(pin_path(component))

    def _open_index(self, folder: str, repositories: Sequence[Repository]) -> Index:
        return AptIndex(self, folder, repositories)

    def _unfinished(self) -> bool:
        journal = [path for path in self.host.glob("/var/lib/dpkg/updates/*") if os.path.basename(path).isdigit()]
        return bool(journal) or not all(package.complete for package in self.installed().values())

    def _settle(self) -> None:
        self.run("dpkg", *_KEEP_CONFIGS, "--configure", "--pending", env=_QUIET)
        self._installed = None

    def _transact(self, files: Mapping[str, str], remove: Sequence[str], request: Request | None) -> None:
        self._mend(files, remove)
        remove = list(self.versions(remove))
        with self.scratch() as folder:
            command = ["apt-get", "-c", private_config(self, folder), "-qy", "--allow-downgrades"]
            # Only with a pseudo-terminal does apt log the scripts' output, and keep it in order with dpkg's.
            command += [f"-oDPkg::Lock::Timeout={self.lock_timeout}", "-oDPkg::Use-Pty=1"]
            command += [f"-oDPkg::Options::={option}" for option in _KEEP_CONFIGS]
            command += ["--fix-broken"] * self._unfinished()
            # Given only files, apt refuses broken dependencies even where the files mend them. dpkg is always there.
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
        said = " ".join(script_output(output.stdout, _NEXT_STEP, _SCRIPT_FAILED)) or explain(output)
        return RolloutError(
            f"apt failed: {said} {compiler_errors(self.host, output.stdout)}".strip(),
            "Read the whole output in /var/log/apt/term.log on the node, fix the cause, then run again.",
        )

    def _mend(self, files: Mapping[str, str], remove: Sequence[str]) -> None:
        """apt refuses to start while a package is half unpacked, so dpkg deals with those."""
        self.installed()
        again = [self.real(files[name]) for name in self._damaged if name in files]
        gone = [self._exact[name] for name in self._damaged if name in remove]
        if gone:
            self.run("dpkg", "--force-remove-reinstreq", "--force-depends", "--remove", *gone, env=_QUIET)
        if again:
            self.run("dpkg", *_KEEP_CONFIGS, "--force-depends", "--auto-deconfigure", "--unpack", *again, env=_QUIET)
        if gone or again:
            self._installed = None
