"""containerd from a release tarball, laid out as Kubespray does: binaries in /usr/local/bin, the unit in /etc."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import posixpath
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator

from ...errors import RolloutError
from ...version import Version, find_version
from ..facts import ContainerdFacts
from ..host import CACHE_DIR, Host
from ..packages import PackageManager, Request, Staged, Transaction, cache
from . import releases, unit
from .daemon import DEFAULT_CONFIG, UNIT, binary_version
from .installer import Installer, Node
from .owner import PACKAGES, owning_package, resolved
from .service import systemctl
from .unit import UNIT_FILE

BIN = "/usr/local/bin"
PACKAGE_BIN = "/usr/bin"
# The daemon comes last, so that its version tells whether an installation finished.
BINARIES = ("ctr", "containerd-shim-runc-v2", "containerd-shim-runc-v1", "containerd-shim", "containerd")

_REQUIRED = {"ctr", "containerd-shim-runc-v2", "containerd"}
_CACHE = f"{CACHE_DIR}/containerd"
_MANIFEST = "staged.json"
_KEPT = 4
_UNIT_HEADER = "# Written by gpufleet.rollout for containerd's release tarball.\n"
_UNIT = f"""{_UNIT_HEADER}[Unit]
Description=containerd, from the release tarball
After=network.target dbus.service

[Service]
Type=notify
ExecStartPre=-/sbin/modprobe overlay
ExecStart={{command}}
Restart=always
RestartSec=5
# Containers live in their own cgroups, and outlive a restart of the daemon.
Delegate=yes
KillMode=process
OOMScoreAdjust=-999
TasksMax=infinity
LimitCORE=infinity
LimitNPROC=infinity

[Install]
WantedBy=multi-user.target
"""


class Tarball(Installer):
    def __init__(self, node: Node, checksum: str | None = None) -> None:
        super().__init__(node)
        self._host = node.host
        self._checksum = checksum

    def resolve(self, wanted: Version) -> Version:
        version = releases.exact_release(wanted)
        downloads = self._downloads(version)
        for release in downloads.values():
            release.expected()
        self._refuse_overwriting(downloads)
        self._removal()
        return version

    def stage(self, wanted: Version) -> tuple[Version, bool]:
        version = releases.exact_release(wanted)
        self._removal()
        downloads = self._downloads(version)
        self._refuse_overwriting(downloads)
        sources = {name: release.expected() for name, release in downloads.items()}
        if self._manifest(version).get("sources") == sources and not self._damaged(version):
            return version, False
        binaries = unpack(downloads["containerd"].download())
        if "runc" in downloads:
            binaries["runc"] = downloads["runc"].download()
        directory = f"{_CACHE}/{version}"
        for name, data in binaries.items():
            self._host.write(f"{directory}/{name}", data, mode=0o755)
        self._try(directory, version, "runc" in binaries)
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in binaries.items()}
        self._host.write(f"{directory}/{_MANIFEST}", json.dumps({"schema": 1, "sources": sources, "programs": digests}))
        for old in sorted(self._host.path(_CACHE).iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            shutil.rmtree(old)
        return version, True

    def staged(self, wanted: Version) -> Version:
        found = [find_version(path.split("/")[-2]) for path in self._host.glob(f"{_CACHE}/*/{_MANIFEST}")]
        fitting = sorted(version for version in found if version and wanted.covers(version))
        if not fitting or self._damaged(fitting[-1]):
            raise RolloutError(
                f"No intact tarball of containerd {wanted} is staged on this node.",
                "Run with download_only first, or without offline.",
            )
        return fitting[-1]

    @contextlib.contextmanager
    def binary(self, version: Version) -> Iterator[str]:
        yield f"{_CACHE}/{version}/containerd"

    def install(self, version: Version) -> None:
        host, facts = self._host, self.node.facts
        in_place = facts is not None and facts["source"] == "tarball"
        binaries = self._manifest(version)["programs"]
        for name, path in self._destinations().items():
            if name in binaries:
                host.write(path, host.path(f"{_CACHE}/{version}/{name}").read_bytes(), mode=0o755)
                host.run("restorecon", path)  # with SELinux, the label decides which domain it runs in
        removal = self._removal()
        if not in_place:
            self._write_unit()
        if removal:
            keep_companions(self.node.packages)
            self.node.packages.install(Staged(removal, version, f"{_CACHE}/{version}", {}, {}, {}))
        if removal or not in_place:
            systemctl(host, "reenable", UNIT)

    def outcome(self, version: Version) -> dict[str, str]:
        return {"containerd (tarball)": version.text}

    @property
    def directory(self) -> str:
        facts = self.node.facts
        return posixpath.dirname(facts["binary"]) if facts and facts["source"] == "tarball" else BIN

    def _destinations(self) -> dict[str, str]:
        return {"runc": runc_path(self._host), **{name: f"{self.directory}/{name}" for name in BINARIES}}

    def _refuse_overwriting(self, downloads: Collection[str]) -> None:
        """Refuses to overwrite another package's file, or a link to another binary, such as k3s's ctr."""
        for name, path in self._destinations().items():
            if not self._host.exists(path) or name not in {*_REQUIRED, *downloads}:
                continue
            file = resolved(self._host, path)
            package = owning_package(self.node.packages, file)
            if package or not posixpath.basename(file).startswith(name):
                reason = f"belongs to the package {package}" if package else f"is a link to {file}"
                raise RolloutError(
                    f"The tarball would overwrite {path}, which {reason}.",
                    "Remove that package or link, or choose another rollout_containerd_source.",
                )

    def _removal(self) -> Transaction | None:
        """The package that the tarball replaces."""
        packages = self.node.packages
        names = displaced_packages(self.node)
        if not names:
            return None
        packages.refuse_held(dict.fromkeys(names))
        dependents = packages.versions(("docker.io", "docker-ce", "moby-engine"))
        if dependents:
            raise RolloutError(
                f"The tarball replaces the package {names[0]}, which {', '.join(dependents)} needs.",
                f"Remove {', '.join(dependents)} first, or set rollout_containerd_source to docker.",
            )
        return Transaction(Request("containerd", {}, names), {}, names)

    def _write_unit(self) -> None:
        facts = self.node.facts
        path = facts["config_path"] if facts else None
        unit.repoint(self._host, facts["binary"] if facts else "/usr/bin/containerd", BIN)
        if not self._host.read(UNIT_FILE):  # the site's own unit stays
            self._host.remove(UNIT_FILE)  # a removed package may have left it masked
            option = f" --config {path}" if path and path != DEFAULT_CONFIG else ""
            self._host.write(UNIT_FILE, _UNIT.format(command=f"{BIN}/containerd{option}"))
        systemctl(self._host, "daemon-reload")

    def _downloads(self, version: Version) -> dict[str, releases.Release]:
        node, options = self.node, self.node.repository("runc")
        wanted = {
            "containerd": releases.containerd_release(
                node.os, version, node.repository("containerd_tarball"), self._checksum
            )
        }
        runc = releases.runc_version(version, options)
        if options.get("manage") is not False and not self._has_runc(runc, exact=bool(options.get("version"))):
            wanted["runc"] = releases.runc_release(node.os, runc, options)
        return wanted

    def _has_runc(self, wanted: Version, exact: bool) -> bool:
        """Whether the node's runc is new enough, and stays: Docker's goes with its package."""
        path = next(iter(_runc_places(self._host)), None)
        if path is None or (PACKAGES["docker"] in displaced_packages(self.node) and "/local/" not in path):
            return False
        match = re.search(r"runc version (\S+)", self._host.run(path, "--version", timeout=10).stdout)
        present = find_version(match[1]) if match else None
        return present is not None and present >= (wanted if exact else wanted.head(2))

    def _try(self, directory: str, version: Version, has_runc: bool) -> None:
        found = binary_version(self._host, f"{directory}/containerd")
        if found != version:
            answer = found or self._host.run(f"{directory}/containerd", "--version").tail
            raise RolloutError(
                f"The tarball for containerd {version} holds a binary whose --version prints: {answer}.",
                "Check that the mirror has the right file for this version and architecture.",
            )
        if has_runc:
            self._host.must(f"{directory}/runc", "--version", fix="Check the mirror's runc for this architecture.")

    def _manifest(self, version: Version) -> dict[str, dict[str, str]]:
        try:
            return dict(json.loads(self._host.read(f"{_CACHE}/{version}/{_MANIFEST}") or "{}"))
        except (ValueError, TypeError):
            return {}

    def _damaged(self, version: Version) -> bool:
        binaries = self._manifest(version).get("programs", {})
        paths = {self._host.path(f"{_CACHE}/{version}/{name}"): digest for name, digest in binaries.items()}
        return not paths or any(not path.is_file() or cache.digest(path) != digest for path, digest in paths.items())


def displaced_packages(node: Node) -> list[str]:
    """The containerd packages that the tarball replaces. Empty if the site installed the present tarball itself."""
    if node.source == "tarball" and not (node.host.read(UNIT_FILE) or "").startswith(_UNIT_HEADER):
        return []
    return list(node.packages.versions(PACKAGES.values()))


def uninstall(host: Host, facts: ContainerdFacts) -> None:
    """Removes the tarball's files. The unit goes first, so that after an interruption the package's unit is used."""
    unit.repoint(host, facts["binary"], PACKAGE_BIN)
    unit.remove_unpackaged(host, facts)
    systemctl(host, "daemon-reload")
    directory = posixpath.dirname(facts["binary"])
    for name in BINARIES if directory not in (PACKAGE_BIN, "/bin") else ():
        host.remove(f"{directory}/{name}")


def keep_companions(packages: PackageManager) -> None:
    """Marks the old package's dependencies as manually installed: they are still used, and must survive autoremove."""
    names = list(packages.versions(("runc", "containernetworking-plugins", "container-selinux")))
    if names:
        packages.mark(names, automatic=False)


def runc_path(host: Host) -> str:
    """Where to install runc: over a copy that no package owns, or else ahead of the package's on systemd's PATH."""
    return next((path for path in _runc_places(host) if "/local/" in path), f"{BIN}/runc")


@contextlib.contextmanager
def work_dir(host: Host) -> Iterator[str]:
    """A private temporary directory. It is not under /tmp or /var/tmp, which hardened nodes mount noexec."""
    host.path(CACHE_DIR).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="trial.", dir=host.path(CACHE_DIR)) as directory:
        yield f"{CACHE_DIR}/{posixpath.basename(directory)}"


def _runc_places(host: Host) -> list[str]:
    directories = ("/usr/local/sbin", BIN, "/usr/sbin", "/usr/bin")
    return [f"{directory}/runc" for directory in directories if host.exists(f"{directory}/runc")]


def unpack(data: bytes) -> dict[str, bytes]:
    """Reads the known binaries from the archive, by name. No path in the archive is ever written to."""
    # Importing these takes longer than reading the facts, and few calls need them.
    import tarfile
    import zlib

    binaries = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
            for member in archive:
                name = posixpath.basename(member.name)
                file = archive.extractfile(member) if member.isfile() and name in BINARIES else None
                if file:
                    binaries[name] = file.read()
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        raise RolloutError(
            f"containerd's tarball cannot be unpacked: {error}.",
            "Check the mirror in rollout_repositories.containerd_tarball.",
        ) from error
    if missing := sorted(_REQUIRED - binaries.keys()):
        raise RolloutError(
            f"containerd's tarball lacks {', '.join(missing)}.",
            "Check the mirror in rollout_repositories.containerd_tarball.",
        )
    return binaries
