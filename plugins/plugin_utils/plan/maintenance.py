"""The steps and findings of a node that come from its operating system and its hooks, not from a target version."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...module_utils.findings import Finding, finding
from ...module_utils.node.kernel import pending_kernel
from ..audit.reboots import KERNEL_PENDING, REBOOT_REQUESTED
from ..fleet import Fleet, Node
from ..matrix.waivers import in_force
from ..model.plan import MAINTENANCE, Hook
from ..model.steps import Step, step


def reboot_causes(fleet: Fleet, node: Node) -> list[str]:
    """The `reboot_for` option of boot_check: the causes of a reboot whose finding is not waived."""
    waived = in_force(node.settings.waivers, fleet.as_of)
    return [cause for cause, id in (("kernel", KERNEL_PENDING), ("requests", REBOOT_REQUESTED)) if id not in waived]


def system_reasons(fleet: Fleet, node: Node) -> list[str]:
    """Why the operating system needs a reboot."""
    pending, requests = pending_kernel(node.known["kernel"]), node.known.get("reboot_requests", [])
    causes = reboot_causes(fleet, node) if pending or requests else []
    return [f"Activates kernel {pending}."] * bool(pending and "kernel" in causes) + requests * ("requests" in causes)


def reboot_steps(fleet: Fleet, node: Node, driver_reasons: list[str]) -> list[Step]:
    reasons, kernel = [*driver_reasons, *system_reasons(fleet, node)], node.known["kernel"]
    if not reasons:
        return []
    following = kernel.get("held_back") if "kernel" in reboot_causes(fleet, node) else None
    following = kernel["running"] if kernel.get("booted_elsewhere") else following or kernel["next"]
    return [step("node", "reboot", kernel["running"], following or kernel["running"], " ".join(reasons))]


def maintenance_steps(node: Node) -> list[Step]:
    name = node.settings.maintenance
    if name is None or name in node.known.get("maintenance", ()):
        return []
    return [step("node", MAINTENANCE, name, name, "Runs the hooks, and reboots if they make that necessary.")]


def new_kernel(steps: list[Step]) -> str | None:
    return next((item["to"] for item in steps if item["action"] == "reboot" and item["from"] != item["to"]), None)


def maintenance_findings(fleet: Fleet, node: Node, steps: list[Step]) -> Iterator[Finding]:
    """The warnings about hooks and the kernel fallback, for a node that will be drained."""
    entry, kernel = fleet.snapshot["nodes"][node.host], node.known["kernel"]
    if not entry.get("hooks") and any(item["action"] == MAINTENANCE for item in steps):
        message = (
            f"Maintenance {node.settings.maintenance} has no hook. "
            "The node would record it as done, and skip it in later runs."
        )
        yield finding(
            "maintenance-without-hooks",
            "warning",
            "node",
            "",
            message,
            "Put the maintenance's tasks in rollout_after_drain.",
        )
    if (new := new_kernel(steps)) and kernel["running"] not in kernel.get("selectable", ()):
        message = f"If kernel {new} fails, the node cannot fall back to {kernel['running']}."
        fix = (
            "A fallback needs the old kernel to be installed, and GRUB or systemd-boot. "
            "Have the node's console at hand."
        )
        yield finding("kernel-no-fallback", "warning", "node", "", message, fix)
    for gap in entry.get("hook_gaps", ()):
        message = f"An approval cannot cover {gap}, which is chosen only when the hook runs."
        yield finding("hook-not-covered", "warning", "node", "", message, "Give that file a fixed name.")


def hooks_of(fleet: Fleet, hosts: Iterable[str]) -> list[Hook]:
    hooks: dict[tuple[str, str, str], Hook] = {}
    for entry in (fleet.snapshot["nodes"][host] for host in hosts):
        for variable, files in entry.get("hook_files", {}).items():
            for file, digest in zip(files, entry.get("hooks", {}).get(variable, ()), strict=False):
                blank = Hook(variable=variable, file=file, digest=digest, nodes=0)
                hooks.setdefault((variable, file, digest), blank)["nodes"] += 1
    return list(hooks.values())
