"""Builds the installed driver for a new kernel, where installing that kernel did not."""

from __future__ import annotations

from ..packages.failures import compiler_errors
from ..system import System
from .boot import refusal
from .builds import DKMS_TREE
from .module import boot_kernel, module_for


def can_build_for_next_kernel(system: System) -> bool:
    """Whether the next kernel lacks the module, and DKMS has the source and the headers."""
    host, kernel = system.host, boot_kernel(system)
    has_parts = host.glob(f"{DKMS_TREE}/nvidia*/[0-9][0-9][0-9]*/source") and host.exists(
        f"/lib/modules/{kernel}/build"
    )
    return bool(has_parts) and module_for(host, kernel) is None


def build_for_next_kernel(system: System) -> None:
    """Builds the driver for the next kernel, with DKMS's other modules, such as the network cards'."""
    host, kernel = system.host, boot_kernel(system)
    build = host.run("dkms", "autoinstall", "-k", kernel)
    if module_for(host, kernel) is None:
        raise refusal(
            f"the driver does not compile for {kernel}. {compiler_errors(host, build.stderr) or build.tail}",
            "Set rollout_driver to a version that supports this kernel, or remove the kernel.",
        )
