"""Whether the kernel will accept a module's signature at the next boot.

A request made with mokutil takes effect only if somebody confirms it at the console during that boot. So a pending
request that would help is not counted on, and one that would harm is.
"""

from __future__ import annotations

import base64
import posixpath
import re

from ..bootloader import next_arguments
from ..firmware import FIRMWARE, SHIM, SIGNATURE_DATABASES, shim_state, variable
from ..host import Host
from ..os_family import by_family
from ..system import System
from .certificates import Key, is_listed, listed_keys, parse_certificate
from .kernel_image import built_in_keys, kernel_config
from .module import KernelModule, boot_kernel

ENROL = (
    "Enrol the DKMS key with `mokutil --import` and confirm it at the console, or on Ubuntu use Canonical's signed "
    "modules with rollout_driver_source: distro. Rebuild a module that was signed with another key."
)

_ENFORCING_ARGUMENT = re.compile(r"module\.sig[_-]enforce(=([1yYtT].*|[oO][nN]))?|lockdown=(integrity|confidentiality)")
_ENFORCING_OPTIONS = (
    "CONFIG_MODULE_SIG_FORCE",
    "CONFIG_LOCK_DOWN_KERNEL_FORCE_INTEGRITY",
    "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY",
)
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)


def enforces_signatures(host: Host, system: System) -> bool:
    """Whether the kernel that boots next loads only modules that a trusted key signed. If unknown, it does."""
    sig_enforce = (host.read("/sys/module/module/parameters/sig_enforce") or "").strip()
    lockdown = re.findall(r"\[(\w+)\]", host.read("/sys/kernel/security/lockdown") or "")
    kernel = boot_kernel(system)
    if (
        sig_enforce == "Y"
        or lockdown not in ([], ["none"])
        or _validation_is_requested(host)
        or any(_ENFORCING_ARGUMENT.fullmatch(word) for word in next_arguments(host))
        or "y" in map(kernel_config(host, kernel).get, _ENFORCING_OPTIONS)
    ):
        return True
    # Distributions patch their kernels to enforce signatures under Secure Boot. Other kernels may not.
    seen_not_to_enforce = sig_enforce == "N" and lockdown == ["none"] and kernel == system.kernel["running"]
    return system.secure_boot is not False and not seen_not_to_enforce


def dkms_key_problem(host: Host) -> str | None:
    """Why a kernel that enforces signatures would reject a module that DKMS signs."""
    system = System(host)
    private_key, certificate = dkms_key_files(system)
    # DKMS replaces both files when one is missing, and the new key is not enrolled.
    for path in (certificate, private_key):
        if not path.startswith("pkcs11:") and not host.exists(path):
            return f"DKMS has no signing key ({path} is missing)"
    content = host.path(certificate).read_bytes()
    try:
        pem = _PEM.search(content)
        key = parse_certificate(base64.b64decode(pem[1]) if pem else content)
    except ValueError:
        return f"the DKMS key {certificate} is not an X.509 certificate"
    problem = _key_problem(system, key)
    return problem and f"the DKMS key {certificate} {problem}"


def signature_problem(system: System, module: KernelModule) -> str | None:
    """Why the kernel would reject this module, or the nvidia-uvm beside it, at the next boot."""
    host = system.host
    if not enforces_signatures(host, system):
        return None
    checked = set()
    for path in [module.path, *host.glob(f"{posixpath.dirname(module.path)}/nvidia*[-_]uvm.ko*")]:
        subject = "it" if path == module.path else posixpath.basename(path)
        output = host.run("modinfo", path, timeout=30)
        if not output.ok:
            return f"modinfo cannot read {subject} ({output.tail})"
        key = _signing_key(output.stdout)
        if key is None:
            return f"{subject} is not signed"
        if key not in checked and (problem := _key_problem(system, key)):
            return f"{subject} is signed by the key {key}, which {problem}"
        checked.add(key)
    return None


def _signing_key(modinfo: str) -> Key | None:
    signer = re.search(r"^signer:[ \t]*(\S.*)", modinfo, re.MULTILINE)
    # After twenty bytes the value continues on the next line.
    serial = re.search(r"^sig_key:[ \t]*((?:[0-9A-F]{2}(?::\s*)?)+)", modinfo, re.MULTILINE)
    return Key(signer[1].strip(), int(re.sub(r"[:\s]", "", serial[1]), 16) if serial else 0) if signer else None


def _validation_is_requested(host: Host) -> bool:
    """Whether `mokutil --enable-validation` is pending on a machine whose firmware has Secure Boot on."""
    request = variable(host, "MokSB", SHIM) or b""
    return request.startswith(b"\x01") and variable(host, "SecureBoot", FIRMWARE) == b"\x01"


def dkms_key_files(system: System) -> tuple[str, str]:
    """The private key and the certificate that DKMS signs with, chosen as its prepare_mok() does."""
    files = ["/etc/dkms/framework.conf", *system.host.glob("/etc/dkms/framework.conf.d/*.conf")]
    text = "\n".join(system.host.read(path) or "" for path in files)
    text = re.sub(r"\$kernelver\b|\$\{kernelver\}", boot_kernel(system), text)
    settings = dict(re.findall(r"""^[ \t]*(?:export[ \t]+)?(mok_\w+)=["']?([^"'\s]*)""", text, re.MULTILINE))
    private_key, certificate = settings.get("mok_signing_key"), settings.get("mok_certificate")
    if not private_key and _is_ubuntu(system):
        return "/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der"
    return private_key or "/var/lib/dkms/mok.key", certificate or "/var/lib/dkms/mok.pub"


def _is_ubuntu(system: System) -> bool:
    return system.os["id"] == "ubuntu"


def _key_problem(system: System, key: Key) -> str | None:
    """Why the next kernel does not trust a key, as the rest of a sentence about that key."""
    host, kernel = system.host, boot_kernel(system)
    enrolled = listed_keys(shim_state(host, "MokListRT"))
    in_db = listed_keys(variable(host, "db", SIGNATURE_DATABASES) or b"")
    # A module's signature does not hold the certificate, whose hash a revocation may name.
    key = next((known for known in enrolled + in_db if known == key), key)
    if revocation := _revocation(host, key):
        return revocation
    problems = []
    if key in enrolled:
        problems.append(_mok_problem(system, key))
    if key in in_db:
        problems.append(_db_problem(system))
    if None in problems:
        return None
    built_in = built_in_keys(host, kernel)
    if key in built_in:
        return None
    if problems:
        return problems[0]
    if is_listed(key, variable(host, "MokNew", SHIM) or b""):
        return "is not enrolled yet: the request must be confirmed at the console during a boot"
    if built_in:
        return f"is not enrolled, and is not built into kernel {kernel}"
    return f"is not enrolled (the keys that are built into kernel {kernel} could not be read)"


def _revocation(host: Host, key: Key) -> str | None:
    databases = {
        "is revoked in the firmware's dbx": variable(host, "dbx", SIGNATURE_DATABASES),
        "is revoked in shim's MokListX": shim_state(host, "MokListXRT"),
        "is about to be revoked (see `mokutil --mokx --list-new`)": variable(host, "MokXNew", SHIM),
    }
    return next((problem for problem, database in databases.items() if is_listed(key, database or b"")), None)


def _mok_problem(system: System, key: Key) -> str | None:
    """Why the kernel would not use a key that is in shim's list of machine owner keys (MOK)."""
    host = system.host
    if is_listed(key, variable(host, "MokDel", SHIM) or b""):
        return "is about to be removed from the MOK list (see `mokutil --list-delete`)"
    # A password without a list of new keys is how mokutil asks for a reset.
    if variable(host, "MokAuth", SHIM) and not variable(host, "MokNew", SHIM):
        return "is about to be removed from the MOK list (`mokutil --reset` is pending)"
    if system.secure_boot is False and not _validation_is_requested(host):
        return "is enrolled, but the kernel ignores the MOK list while Secure Boot or shim's validation is off"
    untrust_is_requested = (variable(host, "MokListTrustedNew", SHIM) or b"").startswith(b"\x01")
    if not _trusts_platform_keys(system) and (untrust_is_requested or not shim_state(host, "MokListTrustedRT")):
        return "is enrolled, but shim tells the kernel not to trust the MOK list (see `mokutil --trust-mok`)"
    return None


def _db_problem(system: System) -> str | None:
    """Why the kernel would not use a key that is in the firmware's db."""
    if not _trusts_platform_keys(system):
        return "is not enrolled in the MOK list, and this kernel is not known to trust the firmware's db for modules"
    pending = variable(system.host, "MokDB", SHIM) or b""
    if shim_state(system.host, "MokIgnoreDB") or pending.startswith(b"\x00"):
        return "is not enrolled in the MOK list, and shim tells the kernel to ignore db (see `mokutil --use-db`)"
    return None


def _trusts_platform_keys(system: System) -> bool:
    """Whether the kernel checks modules against its .platform keyring, which upstream Linux does not.

    Debian and Enterprise Linux patch that in. Ubuntu's kernels need the patch for MOKs unless they have the .machine
    keyring, and only some of those that have it kept the patch.
    """
    if _is_ubuntu(system):
        config = kernel_config(system.host, boot_kernel(system))
        return bool(config) and config.get("CONFIG_INTEGRITY_MACHINE_KEYRING") != "y"
    return system.os["family"] != "other" and by_family(system.os, debian=system.os["id"] == "debian", rhel=True)
