"""Finds a containerd's owner. It is the host only if no other package, tool or read-only image provides it."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..facts import ContainerdFacts
from ..host import Host
from ..packages import PackageManager
from .daemon import Daemon

PACKAGES: dict[str, str] = {"distro": "containerd", "docker": "containerd.io"}

_BY_PATH = {"/snap/microk8s/": "MicroK8s", "/snap/k8s/": "Canonical Kubernetes", "/k0s/": "k0s"}
# These rewrite containerd's config at each boot.
_BY_FILE = {
    "/opt/kops/bin/nodeup": "kOps",
    "/usr/bin/nodeadm": "EKS",
    "/home/kubernetes/bin/configure-helper.sh": "GKE",
}


@dataclass(frozen=True)
class Ownership:
    owner: Literal["host", "package", "k3s", "rke2", "kubespray", "deckhouse", "other"]
    source: Literal["distro", "docker", "tarball", "embedded"]
    name: str = ""  # of the package, or of the other tool where that is known

    @property
    def packages(self) -> list[str]:
        return [self.name] if self.owner == "package" else [PACKAGES[self.source]] if self.source in PACKAGES else []


def ownership(host: Host, packages: PackageManager | None, daemon: Daemon, configs: Iterable[str]) -> Ownership:
    if daemon.embedder and daemon.embedder != "other":
        return Ownership(daemon.embedder, "embedded")
    binary = resolved(host, daemon.binary) if daemon.binary else ""
    names = [name for part, name in _BY_PATH.items() if part in f"{binary} {daemon.socket}"]
    names += [name for path, name in _BY_FILE.items() if host.exists(path)]
    if daemon.embedder or names:
        return Ownership("other", "embedded", names[0] if names else "")
    if packages and binary in ("/usr/bin/containerd", "/bin/containerd"):
        if PACKAGES["docker"] in packages.installed():
            return Ownership("host", "docker")
        if PACKAGES["distro"] in packages.installed():
            return Ownership("host", "distro")
    if package := packages and owning_package(packages, binary):
        return Ownership("package", "embedded", package)
    if host.exists(binary) and os.statvfs(host.path(binary)).f_flag & os.ST_RDONLY:
        return Ownership("other", "embedded")
    return Ownership("kubespray" if _is_kubesprays(host, configs) else "host", "tarball")


def is_host_service(facts: ContainerdFacts) -> bool:
    """Whether containerd.service runs it, and its config and restarts are managed on the host."""
    return facts["source"] != "embedded" or facts["owner"] == "package"


def owning_package(packages: PackageManager, path: str) -> str | None:
    return next(filter(None, map(packages.owner, aliases(path))), None)


def resolved(host: Host, path: str) -> str:
    """The file that a write to this path would change."""
    return posixpath.join("/", os.path.relpath(host.path(path).resolve(), host.path("/").resolve()))


def aliases(path: str) -> list[str]:
    """The paths of a file with a merged /usr. dpkg knows it only by the one that its package gave it."""
    is_merged = posixpath.dirname(path).startswith(("/usr/bin", "/usr/sbin", "/usr/lib"))
    return [path, path.removeprefix("/usr")] if is_merged else [path]


def _is_kubesprays(host: Host, configs: Iterable[str]) -> bool:
    """Whether Kubespray installed it. Kubespray leaves no marker, so its kubelet files and base spec identify it."""
    has_base_spec = any("/cri-base.json" in text for text in configs)
    has_kubelet = all(host.exists(f"/etc/kubernetes/{name}") for name in ("kubelet.env", "kubelet-config.yaml"))
    return has_kubelet or (has_base_spec and not host.exists("/kind"))
