"""The kernel that runs, the one that awaits a reboot, and the one that a rollback returns to."""

from __future__ import annotations

from .bootloader import installed_kernels, next_kernel
from .facts import JournalFacts, KernelFacts
from .host import Host
from .kernel_fallback import read_fallback, selectable_kernels


def kernel_facts(host: Host, running: str) -> KernelFacts:
    facts, installed = KernelFacts(running=running, next=next_kernel(host)), installed_kernels(host)
    if installed and running not in installed and host.exists(f"/lib/modules/{running}/modules.dep"):
        facts["booted_elsewhere"] = True
    if selectable := selectable_kernels(host):
        facts["selectable"] = selectable
    fallback = read_fallback(host)
    if fallback is None or facts["next"] != fallback.old:
        return facts
    if fallback.on_trial and running == fallback.new:
        # The trial is over but for the clean-up, which comes before any reboot of ours.
        facts["next"] = running
        return facts
    wanted = [fallback.new, *(kernel for kernel in installed if kernel not in fallback.known)][-1]
    if wanted in selectable and wanted != fallback.old:
        facts["held_back"] = wanted
    return facts


def pending_kernel(kernel: KernelFacts) -> str | None:
    """The kernel that is installed to take the running one's place."""
    wanted = kernel.get("held_back") or kernel["next"]
    return None if wanted == kernel["running"] or kernel.get("booted_elsewhere") else wanted


def kernel_to_restore(journal: JournalFacts, kernel: KernelFacts) -> str | None:
    """The kernel from before the recorded upgrade, unless it is gone or the kernel has been changed since."""
    old = journal.get("kernel")
    is_ours = journal["state"] != "done" or journal.get("booted") == kernel["running"] != old
    return old if is_ours and old in kernel.get("selectable", ()) else None
