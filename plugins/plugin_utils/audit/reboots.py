"""What the operating system has installed and not yet activated."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.findings import Finding, finding
from ...module_utils.node.kernel import pending_kernel
from ..fleet import Node

KERNEL_PENDING = "kernel-pending"
REBOOT_REQUESTED = "node-reboot-requested"
_FIX = "Run gpufleet.rollout.upgrade, which reboots the node. To prevent that reboot, waive this finding."


def reboot_findings(node: Node) -> Iterator[Finding]:
    kernel = node.known["kernel"]
    if pending := pending_kernel(kernel):
        message, fix = f"Kernel {pending} is installed, and {kernel['running']} is still running.", _FIX
        if "held_back" in kernel:
            message += f" A rollback has made {kernel['next']} the boot loader's default."
            fix = "The next upgrade tries the new kernel again. If that kernel is bad, remove it or waive this finding."
        yield finding(KERNEL_PENDING, "warning", "node", node.host, message, fix)
    if requests := node.known.get("reboot_requests"):
        message = f"The operating system asks for a reboot: {' '.join(requests)}"
        yield finding(REBOOT_REQUESTED, "warning", "node", node.host, message, _FIX)
    if unknown := node.known.get("reboot_requests_unknown"):
        fix = f"Install dnf-plugins-core. Until then each drain ends in a reboot, unless you waive {REBOOT_REQUESTED}."
        yield finding("node-reboot-unknown", "warning", "node", node.host, unknown, fix)
