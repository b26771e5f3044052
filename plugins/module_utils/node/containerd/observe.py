"""Facts about the node's container runtime."""

from __future__ import annotations

import json
import re

from ...errors import RolloutError
from ...version import Version, find_version
from ..facts import ContainerdFacts, CrioFacts, KubeletFacts
from ..host import Host
from ..packages import PackageManager
from .config_files import Config
from .cri import Cri
from .daemon import Daemon, binary_version, find_daemon
from .owner import is_host_service, ownership
from .service import RESTART_REQUIRED
from .unit import unit_facts

_CRIO_SOCKET = "/run/crio/crio.sock"
_SCHEMA_1_LABEL = 'labels."io.containerd.image/converted-docker-schema1"'


def runtime_facts(
    host: Host, packages: PackageManager | None, kubelet: KubeletFacts
) -> tuple[ContainerdFacts | None, CrioFacts | None]:
    """The runtime that the kubelet uses, and nothing about any other. `effective` is left to the controller."""
    socket = endpoint_socket(kubelet)
    if socket and "crio" in socket:
        return None, _crio_facts(host, socket)
    if socket and re.search("cri-dockerd|dockershim", socket):
        raise RolloutError(
            f"The kubelet runs its pods with Docker ({socket}).", "Migrate the node to containerd or CRI-O first."
        )
    daemon = find_daemon(host, socket)
    if daemon is None:
        return None, _crio_facts(host, _CRIO_SOCKET) if host.which("crio") and not socket else None
    return _containerd_facts(host, packages, daemon), None


def endpoint_socket(kubelet: KubeletFacts) -> str | None:
    return (kubelet["endpoint"] or "").removeprefix("unix://") or None


def _containerd_facts(host: Host, packages: PackageManager | None, daemon: Daemon) -> ContainerdFacts:
    cri = Cri(host, daemon.socket)
    identity = cri.identity() if daemon.pid else None
    running = find_version(identity.version) if identity else None
    version = running if running and not daemon.outdated else binary_version(host, daemon.binary)
    if daemon.pid and running is None:
        running = _server_version(host, daemon) if daemon.outdated else version
    config = Config(host, daemon.config_path)
    owned = ownership(host, packages, daemon, config.files.values())
    names = owned.packages
    holds = packages.foreign_holds(names) if packages and names else []
    facts = ContainerdFacts(
        owner=owned.owner,
        source=owned.source,
        version=version.text if version else None,
        running_version=running.text if running else None,
        binary=daemon.binary,
        socket=daemon.socket,
        config_path=daemon.config_path,
        config_files=config.facts(),
        effective={},
        cri_serving=identity is not None and cri.is_serving(),
        restart_owed=False,
        open_file_limit=daemon.open_file_limit,
        deprecations=_deprecations(host, daemon, running) if daemon.pid else [],
        packages=packages.versions(names) if packages else {},
        # No package manager moves a binary that it does not own.
        pinned=packages.is_pinned("containerd", names) if packages and names else True,
        foreign_holds=holds,
    )
    facts["restart_owed"] = is_host_service(facts) and (daemon.outdated or host.exists(RESTART_REQUIRED))
    if owned.name:
        facts["owner_name"] = owned.name
    if owned.owner == "package":
        facts["pinned"] = bool(holds)
    if owned.source != "embedded" and (unit := unit_facts(host, packages)):
        facts["unit"] = unit
    return facts


def _server_version(host: Host, daemon: Daemon) -> Version | None:
    match = re.search(r"Server:\s+Version:\s+(\S+)", daemon.ctr(host, "version").stdout)
    return find_version(match[1]) if match else None


def _deprecations(host: Host, daemon: Daemon, running: Version | None) -> list[str]:
    try:
        listed = json.loads(daemon.ctr(host, "deprecations", "list", "--format", "json").stdout or "[]")
        found = {str(item["id"]).rpartition("/")[2] for item in listed}
    except (ValueError, KeyError, TypeError):
        found = set()
    # The daemon only remembers pulls since its last start.
    if running and running.parts < (2,):
        images = daemon.ctr(host, "--namespace", "k8s.io", "images", "list", "--quiet", _SCHEMA_1_LABEL)
        found.update(["pull-schema-1-image"] if images.ok and images.stdout.strip() else [])
    return sorted(found)


def _crio_facts(host: Host, socket: str) -> CrioFacts:
    cri = Cri(host, socket)
    identity = cri.identity() if cri.listener() else None
    printed = identity.version if identity else host.run("crio", "--version", timeout=10).stdout
    match = re.search(r"\d+\.\d+\.\d+", printed)
    return CrioFacts(
        version=match[0] if match else None, socket=socket, cri_serving=identity is not None and cri.is_serving()
    )
