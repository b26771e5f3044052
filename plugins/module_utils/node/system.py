"""The operating system, kernel and security settings of a node."""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import Literal

from ..errors import RolloutError
from .facts import GpuFacts, KernelFacts, OsFacts
from .firmware import FIRMWARE, VARIABLES, shim_state, variable
from .gpus import GpuSurvey, has_nvlink5, has_nvswitch, pci_gpus, survey_gpus
from .host import Host
from .kernel import kernel_facts

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\n]*))""", re.M)


class System:
    """What a node is, read when first asked for and at most once."""

    def __init__(self, host: Host) -> None:
        self.host = host

    @cached_property
    def os(self) -> OsFacts:
        return os_facts(self.host)

    @cached_property
    def kernel(self) -> KernelFacts:
        return kernel_facts(self.host, running_kernel(self.host))

    @cached_property
    def secure_boot(self) -> bool | None:
        return secure_boot(self.host)

    @cached_property
    def gpus(self) -> list[GpuFacts]:
        """PCI data only; `survey` adds what the driver knows."""
        return pci_gpus(self.host)

    @cached_property
    def survey(self) -> GpuSurvey:
        return survey_gpus(self.host)

    @cached_property
    def nvswitch(self) -> bool:
        return has_nvswitch(self.host)

    @cached_property
    def nvlink5(self) -> bool:
        return has_nvlink5(self.host)


def assignments(text: str) -> dict[str, str]:
    """The KEY=value lines of an os-release, environment or defaults file. The last of a name wins."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return {key: double or single or bare.strip() for key, double, single, bare in _ASSIGNMENT.findall(text)}


def os_facts(host: Host) -> OsFacts:
    text = host.read("/etc/os-release") or host.read("/usr/lib/os-release") or ""
    # Shells read this file, so a comment may end a line. In systemd's environment files it may not.
    release = assignments(re.sub(r"""[ \t]+#[^"'\n]*$""", "", text, flags=re.M))
    name = release.get("ID", "unknown").lower()
    distro_ids = {name, *release.get("ID_LIKE", "").lower().split()}
    family: Literal["debian", "rhel", "other"] = "other"
    if distro_ids & {"debian", "ubuntu"}:
        family = "debian"
    elif distro_ids & {"rhel", "centos", "rocky", "almalinux"}:
        family = "rhel"
    return OsFacts(
        id=name,
        version=release.get("VERSION_ID", ""),
        codename=release.get("VERSION_CODENAME", ""),
        name=release.get("PRETTY_NAME") or release.get("NAME", name),
        family=family,
        arch=_kernel_value(host, "arch") or os.uname().machine,
        glibc=_glibc(),
    )


def running_kernel(host: Host) -> str:
    return _kernel_value(host, "osrelease") or os.uname().release


def hostname(host: Host) -> str:
    return _kernel_value(host, "hostname") or os.uname().nodename


def boot_id(host: Host) -> str:
    value = _kernel_value(host, "random/boot_id")
    if not value:
        raise RolloutError("/proc/sys/kernel/random/boot_id cannot be read.", "Check that /proc is mounted.")
    return value


def cgroup_version(host: Host) -> int:
    return 2 if host.exists("/sys/fs/cgroup/cgroup.controllers") else 1


def selinux_mode(host: Host) -> Literal["enforcing", "permissive", "disabled"]:
    enforce = host.read("/sys/fs/selinux/enforce")
    if enforce is None:
        return "disabled"
    return "enforcing" if enforce.strip() == "1" else "permissive"


def secure_boot(host: Host) -> bool | None:
    """Whether the kernel was booted in Secure Boot mode. None on a UEFI machine that does not say.

    As for the kernel, it is off while the firmware is in setup mode, and after `mokutil --disable-validation`.
    """
    if b"\x01" in (shim_state(host, "MokSBStateRT"), variable(host, "SetupMode", FIRMWARE)):
        return False
    if (enabled := variable(host, "SecureBoot", FIRMWARE)) is not None:
        return enabled.startswith(b"\x01")
    state = host.run("mokutil", "--sb-state", timeout=10)
    printed = state.stdout + state.stderr
    if "SecureBoot enabled" in printed:
        return "validation is disabled" not in printed
    if "SecureBoot disabled" in printed or "doesn't support Secure Boot" in printed:
        return False
    # Readable firmware variables without this one mean firmware without the feature.
    return None if host.exists("/sys/firmware/efi") and not host.glob(f"{VARIABLES}/*") else False


def loaded_modules(host: Host) -> set[str]:
    return {line.split()[0] for line in (host.read("/proc/modules") or "").splitlines() if line.strip()}


def _kernel_value(host: Host, name: str) -> str:
    return (host.read(f"/proc/sys/kernel/{name}") or "").strip()


def _glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (ValueError, OSError):
        return None
