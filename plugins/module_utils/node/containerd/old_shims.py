"""Pods that run under a shim that containerd 2 no longer has. It could neither restart nor stop their containers."""

from __future__ import annotations

from ...errors import RolloutError
from ..host import Host
from .cri import Cri
from .daemon import Daemon
from .service import stop_kubelet

LINUX_V1 = "io.containerd.runtime.v1.linux"
RUNC_V1 = "io.containerd.runc.v1"
REMOVED_TYPES = (LINUX_V1, RUNC_V1)


def pods(host: Host, daemon: Daemon) -> list[str]:
    """The sandbox IDs of the pods that run under a removed shim."""
    filters = [f'runtime.name=="{name}",labels."io.cri-containerd.kind"==sandbox' for name in REMOVED_TYPES]
    listing = daemon.ctr(host, "--namespace", "k8s.io", "containers", "list", "--quiet", *filters)
    return listing.stdout.split()


def remove_pods(host: Host, daemon: Daemon) -> None:
    """Removes such pods that a drain has left. The kubelet recreates them once `restart_and_verify` has started it."""
    if not pods(host, daemon):
        return
    stop_kubelet(host)
    Cri(host, daemon.socket).remove_pods(pods(host, daemon))
    if left := pods(host, daemon):
        raise RolloutError(
            f"The pod sandbox {left[0][:13]} runs under a shim that containerd 2 lacks, and cannot be removed.",
            "Remove it with `crictl rmp --force`, or reboot the node, then run again.",
        )
