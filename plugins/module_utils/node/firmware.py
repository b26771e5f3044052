"""The UEFI variables of the firmware, of shim and of systemd-boot."""

from __future__ import annotations

from .host import Host

FIRMWARE = "8be4df61-93ca-11d2-aa0d-00e098032b8c"
SIGNATURE_DATABASES = "d719b2cb-3d3a-4596-a3bc-dad00e67656f"
SHIM = "605dab50-e046-4300-abb6-3dd810dd8b23"
BOOT_LOADER = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"

VARIABLES = "/sys/firmware/efi/efivars"
# Shim hands its state to the kernel a second time, in a table that has no size limit.
_SHIM_TABLE = "/sys/firmware/efi/mok-variables"
# With any of these set, shim starts MokManager before the boot loader (check_mok_request in shim's mok.c).
_REQUESTS = "MokNew MokSB MokPW MokAuth MokDel MokDB MokXNew MokXDel MokXAuth MokListTrustedNew"
# MokManager counts down from 10 seconds, unless `mokutil --timeout` has set another number. With -1 it waits for ever.
_HARMLESS_COUNTDOWN = range(300 + 1)


def variable(host: Host, name: str, owner: str) -> bytes | None:
    """A variable's value, or None where it is not set or cannot be read."""
    content = _content(host, f"{VARIABLES}/{name}-{owner}")
    # Four bytes of attributes come before the value.
    return None if content is None else content[4:]


def shim_state(host: Host, name: str) -> bytes:
    """One of the values that shim publishes at boot, such as MokListRT. Empty where it is not set."""
    if whole := _content(host, f"{_SHIM_TABLE}/{name}"):
        return whole
    # A list that is too long for one variable continues in NAME1, NAME2 and so on.
    parts = host.glob(f"{VARIABLES}/{name}-{SHIM}") + host.glob(f"{VARIABLES}/{name}[0-9]*-{SHIM}")
    return b"".join((_content(host, path) or b"")[4:] for path in parts)


def stops_at_console(host: Host) -> bool:
    """Whether the next boot will wait, for long or for ever, for an answer to a mokutil request."""
    countdown = int.from_bytes((variable(host, "MokTimeout", SHIM) or b"")[:4], "little", signed=True)
    return countdown not in _HARMLESS_COUNTDOWN and any(variable(host, name, SHIM) for name in _REQUESTS.split())


def _content(host: Host, path: str) -> bytes | None:
    try:
        return host.path(path).read_bytes()
    except OSError:
        return None
