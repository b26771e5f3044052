"""containerd's part of a rollback: what to back up, and how to stop it."""

from __future__ import annotations

import posixpath

from ...version import find_version
from ..facts import ContainerdFacts
from ..host import STATE_DIR, Host
from ..packages import PackageManager
from . import hosts_files, tarball, unit
from .cri import Cri
from .daemon import DEFAULT_CONFIG, UNIT, system_daemon
from .owner import PACKAGES, is_host_service
from .service import LIMITS, RESTART_REQUIRED, stop_kubelet

# The config as it has to be once a package transaction has ended.
KEPT_CONFIG = f"{STATE_DIR}/containerd/kept-config.json"


def containerd_packages(packages: PackageManager) -> list[str]:
    """The installed packages that a change of containerd may replace or remove."""
    return list(packages.versions([*PACKAGES.values(), "runc"]))


def backup_paths(host: Host, facts: ContainerdFacts | None) -> list[str]:
    """Every file that we may write. A rollback removes those that did not exist."""
    if facts and not is_host_service(facts):
        return []
    config = [facts["config_path"], *(file["path"] for file in facts["config_files"])] if facts else [DEFAULT_CONFIG]
    config += hosts_files.staged(host)
    if facts and facts["source"] == "embedded":
        return list(dict.fromkeys(config))
    directory = posixpath.dirname(facts["binary"]) if facts and facts["source"] == "tarball" else tarball.BIN
    binaries = [f"{directory}/{name}" for name in tarball.BINARIES]
    units = [LIMITS, *unit.backup_paths(host, facts)]
    return list(dict.fromkeys([*config, *units, KEPT_CONFIG, *binaries, tarball.runc_path(host)]))


def stop(host: Host, going_back_to: str | None = None) -> None:
    """Stop containerd on a drained node. `restart_and_verify` undoes all of this.

    An older major version cannot take over a newer one's pods: their shims speak a newer protocol, and their records
    have moved for good. So the pods that a drain leaves are removed first, while the kubelet is stopped. An old
    copy of the metadata cannot be restored instead, since it names images and snapshots that may be gone.
    """
    daemon = system_daemon(host)
    if daemon is None:
        return
    host.write(RESTART_REQUIRED, "")
    cri, older = Cri(host, daemon.socket), find_version(going_back_to or "")
    identity = cri.identity()
    running = find_version(identity.version) if identity else None
    if older and running and older.parts[0] < running.parts[0]:
        stop_kubelet(host)
        cri.remove_pods()
    # This may fail: half way through a switch of source there is no unit.
    host.run("systemctl", "stop", UNIT)
