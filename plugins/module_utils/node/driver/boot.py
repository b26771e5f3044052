"""Verifies, before a reboot, that the node will come back with the right driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...errors import RolloutError
from ...version import Version, find_version
from ..facts import DriverFacts
from ..firmware import stops_at_console
from ..host import Host
from ..packages import PackageManager
from ..system import System
from .initramfs import initramfs_problem, rebuild_initramfs
from .module import KernelModule, module_for
from .settings import blocks_nouveau
from .signing import ENROL, signature_problem
from .state import reboot_facts, stored_facts


def check_boot(
    system: System,
    packages: PackageManager | None,
    wanted: Version | None,
    flavor: str | None,
    check: bool,
    other_reasons: Sequence[str] = (),
) -> dict[str, Any]:
    host, kernel = system.host, system.kernel["next"]
    driver = stored_facts(host, packages, system)
    reasons = reboot_facts(host, system, driver)["reasons"] or _not_loaded(system, driver, wanted, flavor)
    reasons = [*reasons, *other_reasons]
    result = {"changed": False, "reboot_required": bool(reasons), "reasons": reasons, "kernel": kernel}
    if reasons:
        check_unattended(host)
    if not reasons or driver["owner"] == "operator" or (driver["owner"] == "none" and wanted is None):
        return result
    if kernel is None:
        raise refusal("it is unknown which kernel boots next.", "Check /boot and the boot loader's default entry.")
    module = _right_module(system, kernel, driver, wanted, flavor)
    if rejection := signature_problem(system, module):
        raise refusal(f"Secure Boot would reject {module.path}: {rejection}.", ENROL)
    if any(gpu["bound_driver"] == "nouveau" for gpu in system.gpus) and not blocks_nouveau(host):
        raise refusal("nouveau would take the GPUs again.", "Add `blacklist nouveau` to a file in /etc/modprobe.d.")
    result["changed"] = initramfs_problem(host, kernel, module) is not None
    if result["changed"] and not check:
        rebuild_initramfs(host, kernel)
        problem = initramfs_problem(host, kernel, module)
        if problem:
            raise refusal(
                f"even after a rebuild, {problem}.",
                "Find the initramfs hook or setting that causes this, then run again.",
                changed=True,
            )
    return result


def check_unattended(host: Host) -> None:
    """Refuse a reboot that the node would not come back from by itself."""
    if stops_at_console(host):
        raise refusal(
            "shim would wait at the console for confirmation of a pending mokutil request.",
            "Reboot by hand and confirm the request, or let it expire at the next boot with `mokutil --timeout 10`.",
        )


def _not_loaded(system: System, driver: DriverFacts, wanted: Version | None, flavor: str | None) -> list[str]:
    loaded = find_version(driver["loaded"] or "")
    if wanted is None or driver["owner"] == "operator" or not system.gpus:
        return []
    if loaded and wanted.covers(loaded) and flavor in (None, driver["loaded_flavor"]):
        return []
    return [f"The {flavor + ' ' if flavor else ''}driver {wanted} is not loaded."]


def _right_module(
    system: System, kernel: str, driver: DriverFacts, wanted: Version | None, flavor: str | None
) -> KernelModule:
    module = module_for(system.host, kernel)
    fix = f"Install the driver and the headers of {kernel}, or make a kernel that has the module the default."
    if module is None:
        raise refusal(f"{kernel}, the kernel that boots next, has no NVIDIA module.", fix)
    version = find_version(module.version)
    if wanted and not (version and wanted.covers(version)):
        raise refusal(f"{kernel} would load driver {module.version}, not {wanted}.", fix)
    if flavor not in (None, module.flavor):
        raise refusal(f"{kernel} would load the {module.flavor} module, not the {flavor} one.", fix)
    if driver["libraries"] not in (None, module.version):
        raise refusal(f"{kernel} would load driver {module.version} under libraries of {driver['libraries']}.", fix)
    return module


def refusal(cause: str, fix: str, **details: Any) -> RolloutError:
    return RolloutError(f"A reboot is required but not safe: {cause}", fix, reboot_required=True, **details)
