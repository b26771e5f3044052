"""Decides whether a node has to reboot, and gets it ready to."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..version import Version
from .driver.boot import check_boot, check_unattended, refusal
from .driver.initramfs import has_initramfs
from .driver.new_kernel import build_for_next_kernel, can_build_for_next_kernel
from .journal.store import journal_facts
from .kernel import pending_kernel
from .kernel_fallback import begin_trial, end_trial
from .packages import PackageManager
from .reboot_requests import reboot_requests
from .system import System

CAUSES = ("kernel", "requests", "mig")


@dataclass(frozen=True)
class Wanted:
    driver: Version | None = None
    flavor: str | None = None
    kernel: str | None = None
    reboot_for: Collection[str] = ()  # of CAUSES
    operator_driver: bool = False


def prepare_reboot(system: System, packages: PackageManager | None, wanted: Wanted, check: bool) -> dict[str, Any]:
    host, kernel = system.host, system.kernel
    changed = not check and end_trial(host, kernel["running"])
    reasons = _choose_next_kernel(system, wanted)
    if "requests" in wanted.reboot_for:
        requests = reboot_requests(host)
        reasons += [*requests.reasons, *filter(None, [requests.unknown])]
    if "mig" in wanted.reboot_for:
        reasons += _pending_mig_modes(system)
    is_new = kernel["next"] not in (None, kernel["running"]) and not kernel.get("booted_elsewhere")
    builds = bool(reasons) and is_new and not wanted.operator_driver and can_build_for_next_kernel(system)
    if builds and not check:
        build_for_next_kernel(system)
    result: dict[str, Any]
    if wanted.operator_driver or (builds and check):
        result = {"changed": False, "reboot_required": bool(reasons), "reasons": reasons, "kernel": kernel["next"]}
        if reasons:
            check_unattended(host)
    else:
        result = check_boot(system, packages, wanted.driver, wanted.flavor, check, reasons)
    result.update(changed=result["changed"] or changed or builds, new_kernel=None)
    if result["reboot_required"] and is_new:
        is_trial = _ready_new_kernel(system, str(kernel["next"]), check or wanted.kernel is not None)
        result["changed"] |= is_trial
        result["new_kernel"] = kernel["next"] if is_trial or wanted.kernel or "kernel" in wanted.reboot_for else None
    return result


def _pending_mig_modes(system: System) -> list[str]:
    return [
        f"MIG mode is {gpu['mig_mode']} on {gpu['address']}, and is to be {gpu['mig_pending']} after a reset."
        for gpu in system.survey.gpus
        if gpu["mig_mode"] and gpu["mig_pending"] not in (None, gpu["mig_mode"])
    ]


def _choose_next_kernel(system: System, wanted: Wanted) -> list[str]:
    """Decides which kernel is to boot next, and returns the reason if that takes a reboot."""
    kernel = system.kernel
    if wanted.kernel not in (None, kernel["next"]):
        raise refusal(
            f"{kernel['next']} boots next, not {wanted.kernel}.", "Make the wanted kernel the boot loader's default."
        )
    target = wanted.kernel or (pending_kernel(kernel) if "kernel" in wanted.reboot_for else None)
    if target in (None, kernel["running"]):
        return []
    if target == kernel["next"] or _can_try(system, str(target)):
        kernel["next"] = target
        return [f"Kernel {kernel['running']} is running, and {target} is to replace it."]
    return []


def _can_try(system: System, new: str) -> bool:
    """Whether a kernel can be tried for one boot. That needs an open journal, so that a failure is rolled back."""
    journal, kernel = journal_facts(system.host), system.kernel
    is_open = journal is not None and journal["state"] == "changing"
    return is_open and {kernel["running"], new} <= set(kernel.get("selectable", ()))


def _ready_new_kernel(system: System, new: str, only_check: bool) -> bool:
    """Checks that the new kernel has an initramfs, and selects it for one boot if possible. True if it did."""
    host, old = system.host, system.kernel["running"]
    if has_initramfs(host, old) and not has_initramfs(host, new):
        raise refusal(f"{new}, the kernel that boots next, has no initramfs.", "Finish installing it, or remove it.")
    if only_check or not _can_try(system, new):
        return False
    begin_trial(host, old, new)
    return True
