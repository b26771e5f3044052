"""A node's power supply: holds its disk, boots it, and boots it again when it reboots.

It runs in a mount namespace of its own, so the node's mounts cannot outlive it.
"""

from __future__ import annotations

import os
import subprocess
import sys

from .errors import call
from .lab import Lab
from .node import DISK_SIZE, Node

REBOOT = 133


def _mount_disk(node: Node) -> None:
    disk = node.directory / "disk"
    call("mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE},mode=755", "tmpfs", disk)
    for name in ("upper", "work", "root"):
        (disk / name).mkdir()
    layers = f"lowerdir={':'.join(node.record['layers'])},upperdir={disk}/upper,workdir={disk}/work"
    call("mount", "-t", "overlay", "-o", layers, "overlay", disk / "root")
    os.makedirs("/run/systemd/nspawn", exist_ok=True)
    call("mount", "-t", "tmpfs", "tmpfs", "/run/systemd/nspawn")


def _boot(node: Node) -> int:
    nspawn = [
        "systemd-nspawn",
        *("--boot", "--register=no", "--keep-unit", "--console=pipe"),
        # The kernel is the machine's, so no node may load a module into it.
        *("--capability=all", "--drop-capability=CAP_SYS_MODULE"),
        *("--resolv-conf=off", "--timezone=off", "--link-journal=no", "--settings=no"),
        f"--machine={node.name}",
        f"--directory={node.directory}/disk/root",
        f"--network-namespace-path=/run/netns/{node.namespace}",
        *node.record["binds"],
        # systemd can forget to stop this target when a tmpfs mount goes by itself, and the shutdown then hangs.
        "systemd.mask=swap.target",
    ]
    env = {"SYSTEMD_SECCOMP": "0", "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network", "SYSTEMD_NSPAWN_LOCK": "0"}
    try:
        return subprocess.run(
            node.processes.joining(node.cgroup, *nspawn), env=os.environ | env, check=False
        ).returncode
    finally:
        node.processes.stop(node.cgroup)


def main() -> None:
    os.umask(0o022)
    node = Lab(sys.argv[1]).node(sys.argv[2])
    _mount_disk(node)
    while True:
        while _boot(node) == REBOOT and not node.has_fault("no-return"):
            pass
        # Opening the pipe blocks until power_on() does the same.
        (node.directory / "button").read_bytes()


if __name__ == "__main__":
    main()
