"""The fatal Xid errors in the kernel's log.

Fatal are those for which NVIDIA's Xid catalog prescribes a reset, a restart or a repair, and not a restart of the
application: https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
"""

from __future__ import annotations

import os
import re

from ..facts import Xid
from ..host import Host

# Of the memory, the links, the bus or the power supply.
OF_HARDWARE = {
    48: "double-bit ECC error",
    54: "auxiliary power is not connected",
    64: "row remapping failure",
    74: "NVLink error",
    79: "fallen off the bus",
    95: "uncontained memory error",
    136: "link training failed",
    140: "unrecovered ECC error",
    **dict.fromkeys(range(144, 151), "NVLink error"),
    156: "resource retirement",
}
# A driver or its firmware can cause these.
_OTHERS = {
    46: "GPU stopped processing",
    62: "micro-controller halt",
    109: "context switch timeout",
    110: "security fault",
    119: "GSP RPC timeout",
    120: "GSP error",
    143: "initialization error",
    151: "key rotation error",
    155: "software-defined NVLink error",
    158: "fatal timeout",
}
FATAL = {**OF_HARDWARE, **_OTHERS}

_KMSG = "/dev/kmsg"
# A record of /dev/kmsg has a header up to the semicolon. On a MIG device the brackets also name the instance.
_XID = re.compile(r"^(?:\d[^;\n]*;)?NVRM: Xid \(PCI:([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})[^)\n]*\): (\d+),(.*)", re.M)
_FIRST_RECORD = re.compile(r"\d+,0,")


def fatal_xids(host: Host) -> list[Xid]:
    """The distinct fatal Xids since boot. If the kernel has overwritten its oldest records, journald is asked."""
    text = _ring_buffer(host)
    if not _FIRST_RECORD.match(text):
        search = ("--dmesg", "--boot", "--quiet", "--output=cat", "--grep=^NVRM: Xid")
        text += host.run("journalctl", *search, timeout=10).stdout
    # NVLink 5 errors share their numbers with ones that the link recovers from, and say which they are.
    found = {(slot, int(code)) for slot, code, rest in _XID.findall(text) if " Nonfatal " not in rest}
    return [Xid(address=f"{slot}.0", code=code) for slot, code in sorted(found) if code in FATAL]


def _ring_buffer(host: Host) -> str:
    """The kernel's log, read without consuming it. Each read gives one record."""
    records: list[bytes] = []
    with open(os.open(host.path(_KMSG), os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as log:
        while True:
            try:
                record = log.read(8192)
            except BrokenPipeError:
                continue  # overwritten meanwhile
            if not record:
                return b"".join(records).decode(errors="replace")
            records.append(record)
