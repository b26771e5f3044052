"""Finding the containerd that the kubelet uses: from its endpoint to the process, the binary and the config."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...version import Version, find_version
from ..host import Host, Output
from .config_files import Config
from .cri import Cri
from .settings import read_settings

UNIT = "containerd.service"
DEFAULT_SOCKET = "/run/containerd/containerd.sock"
DEFAULT_CONFIG = "/etc/containerd/config.toml"
_RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
_DECKHOUSE = "/opt/deckhouse/bin/containerd"
_DELETED = " (deleted)"

_ADDRESS_KEYS = (("grpc", "address"), ("plugins", "io.containerd.server.v1.grpc", "address"))

Embedder = Literal["k3s", "rke2", "deckhouse", "other"]


@dataclass(frozen=True)
class Daemon:
    binary: str
    socket: str
    config_path: str
    pid: int | None = None
    outdated: bool = False  # the process runs another file than `binary`
    embedder: Embedder | None = None  # what brings and starts it, where that is not containerd.service
    open_file_limit: str | None = None  # SOFT:HARD

    def ctr(self, host: Host, *arguments: str) -> Output:
        ctr = host.which(posixpath.join(posixpath.dirname(self.binary), "ctr")) or "ctr"
        return host.run(ctr, "--address", self.socket, *arguments, timeout=10)


def find_daemon(host: Host, socket: str | None) -> Daemon | None:
    """The containerd that the kubelet uses. `socket` is the kubelet's endpoint, where there is a kubelet."""
    rancher = _rancher(host)
    if rancher and _same_socket(socket or _RANCHER_SOCKET, _RANCHER_SOCKET):
        return _rancher_daemon(host, rancher)
    return system_daemon(host, socket)


def system_daemon(host: Host, socket: str | None = None) -> Daemon | None:
    """The containerd that listens on `socket`, or else that of containerd.service."""
    unit = _unit(host)
    command = _command(unit.get("ExecStart", ""))
    main_pid = int(unit.get("MainPID") or 0) or None
    pid = Cri(host, socket).listener() if socket else None
    if pid in (None, 1):  # 1: the socket is systemd's
        if socket and not _same_socket(socket, _socket(host, command)):
            return _stopped_foreign(socket)
        pid = main_pid
    running = (host.link(f"/proc/{pid}/exe") or "") if pid else ""
    arguments = (host.read(f"/proc/{pid}/cmdline") or "").split("\0") if running else command
    is_ours = not pid or pid == main_pid or f"/{UNIT}" in (host.read(f"/proc/{pid}/cgroup") or "")
    starts = command[0] if is_ours and command and posixpath.basename(command[0]) == "containerd" else None
    binary = starts or running.removesuffix(_DELETED) or host.which(_DECKHOUSE) or host.which("containerd")
    if not binary or not (running or host.exists(binary)):
        return None
    is_deckhouse = binary == _DECKHOUSE or (not is_ours and host.exists("/var/lib/bashible"))
    soft, hard = unit.get("LimitNOFILESoft"), unit.get("LimitNOFILE")
    return Daemon(
        binary=binary,
        socket=socket or _socket(host, arguments),
        config_path=_config_path(arguments),
        pid=pid if running else None,
        outdated=bool(running) and (running.endswith(_DELETED) or not _same_file(host, running, binary)),
        embedder="deckhouse" if is_deckhouse else None if is_ours else "other",
        open_file_limit=f"{soft}:{hard}" if is_ours and command and soft and hard else None,
    )


def binary_version(host: Host, binary: str) -> Version | None:
    """`containerd --version` prints its name, its Go package, the version and the commit."""
    fields = host.run(binary, "--version", timeout=10).stdout.split()
    return find_version(fields[2]) if len(fields) > 2 else None


def _unit(host: Host) -> dict[str, str]:
    output = host.run("systemctl", "show", UNIT, "--property=ExecStart,MainPID,LimitNOFILE,LimitNOFILESoft", timeout=10)
    return dict(line.split("=", 1) for line in output.stdout.splitlines() if "=" in line)


def _command(exec_start: str) -> list[str]:
    match = re.search(r"path=(\S+) ; argv\[\]=\S+(.*?) ; ", exec_start)
    return [match[1], *match[2].split()] if match else []


def _option(arguments: Sequence[str], *names: str) -> str | None:
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        name, equals, value = argument.partition("=")
        if name.startswith("-") and name.lstrip("-") in names:
            return value if equals else following
    return None


def _config_path(arguments: Sequence[str]) -> str:
    return posixpath.normpath(posixpath.join("/", _option(arguments, "config", "c") or DEFAULT_CONFIG))


def _socket(host: Host, arguments: Sequence[str]) -> str:
    files = (read_settings(text) or {} for text in Config(host, _config_path(arguments)).files.values())
    addresses = [str(settings[key]) for settings in files for key in _ADDRESS_KEYS if settings.get(key)]
    return _option(arguments, "address", "a") or (addresses[-1] if addresses else DEFAULT_SOCKET)


def _same_socket(one: str, other: str) -> bool:
    return re.sub("^/var/run/", "/run/", one) == re.sub("^/var/run/", "/run/", other)


def _same_file(host: Host, one: str, other: str) -> bool:
    return host.path(one).resolve() == host.path(other).resolve()


def _stopped_foreign(socket: str) -> Daemon:
    """Describes a stopped runtime of another tool: nothing listens on `socket`, and it is not containerd.service's."""
    return Daemon(binary="", socket=socket, config_path="", embedder="other")


def _rancher(host: Host) -> Embedder | None:
    names: tuple[Embedder, ...] = ("rke2", "k3s")
    return next((name for name in names if host.exists(_rancher_config(name))), None)


def _rancher_config(name: str) -> str:
    return f"/var/lib/rancher/{name}/agent/etc/containerd/config.toml"


def _rancher_daemon(host: Host, name: Embedder) -> Daemon:
    pid = Cri(host, _RANCHER_SOCKET).listener()
    running = host.link(f"/proc/{pid}/exe") if pid else None
    directory = "/var/lib/rancher/k3s/data/current/bin" if name == "k3s" else "/var/lib/rancher/rke2/bin"
    # k3s is one binary under many names, and only acts as containerd under that one.
    binary = posixpath.join(posixpath.dirname(running) if running else directory, "containerd")
    return Daemon(binary, _RANCHER_SOCKET, _rancher_config(name), pid, embedder=name)
