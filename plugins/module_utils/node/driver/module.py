"""The kernel module on disk."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..facts import Flavor
from ..host import Host
from ..system import System

_DKMS_KEYS = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")
ENROL = (
    "Enrol the DKMS key with `mokutil --import` and confirm it at the console, or use signed modules "
    "(on Ubuntu, the driver source distro)."
)


@dataclass(frozen=True)
class KernelModule:
    path: str
    version: str
    flavor: Flavor
    signer: str

    def is_built_on(self, host: Host) -> bool:
        return "/dkms/" in self.path or bool(host.glob(f"/var/lib/dkms/nvidia*/{self.version}"))


def boot_kernel(system: System) -> str:
    return system.kernel["next"] or system.kernel["running"]


def dkms_name(host: Host, version: str) -> str:
    """Canonical's server packages say nvidia-srv, and some of NVIDIA's nvidia-open."""
    sources = host.glob(f"/usr/src/nvidia*-{version}/dkms.conf")
    return sources[0].split("/")[-2].removesuffix(f"-{version}") if sources else "nvidia"


def module_for(host: Host, kernel: str) -> KernelModule | None:
    # Debian's own packages rename the module.
    names = ["nvidia", *["nvidia-current", "nvidia-current-open"] * bool(host.glob("/etc/nvidia/current*"))]
    return next(filter(None, (read_module(host, "-k", kernel, name) for name in names)), None)


def read_module(host: Host, *arguments: str) -> KernelModule | None:
    output = host.run("modinfo", *arguments, timeout=30)
    fields = dict(re.findall(r"^(filename|version|license|signer):[ \t]*(.*?)\s*$", output.stdout, re.MULTILINE))
    if not output.ok or "version" not in fields:
        return None
    flavor: Flavor = "open" if "MIT" in fields.get("license", "") else "proprietary"
    return KernelModule(fields.get("filename", ""), fields["version"], flavor, fields.get("signer", ""))


def enforces_signatures(host: Host, system: System) -> bool:
    """Firmware that does not say is taken to enforce them."""
    forced = (host.read("/sys/module/module/parameters/sig_enforce") or "").strip() == "Y"
    return forced or system.secure_boot is not False


def dkms_key_problem(host: Host) -> str | None:
    """Why the kernel would reject a module that DKMS signs."""
    files = ["/etc/dkms/framework.conf", *host.glob("/etc/dkms/framework.conf.d/*.conf")]
    settings = "\n".join(host.read(path) or "" for path in files)
    configured = re.findall(r"""^\s*mok_certificate=["']?([^"'\s]+)""", settings, re.MULTILINE)
    key = next((path for path in configured[-1:] or _DKMS_KEYS if host.exists(path)), None)
    if key is None:
        return "DKMS has no signing key"
    if not host.which("mokutil"):
        return f"without mokutil it is unknown whether {key} is enrolled"
    # Its exit code differs between releases.
    answer = host.run("mokutil", "--test-key", key, timeout=30)
    accepted = re.search(r"is already (enrolled|in db|in the built-in)", answer.stdout + answer.stderr)
    return None if accepted else f"the DKMS key {key} is not enrolled"
