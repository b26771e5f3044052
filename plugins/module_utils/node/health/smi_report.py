"""Parsers for `nvidia-smi -q` and `nvidia-smi nvlink -s`.

--query-gpu cannot take their place: it refuses a whole query for one field that its release lacks, and up to R550 it
has no remapped rows.
"""

from __future__ import annotations

import re

from ..facts import GpuHealth

# The lines under one GPU, such as "Remapped Rows/Pending": "No".
_Values = dict[str, str]

_GPU = re.compile(r"GPU ([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", re.I)
_NEEDS_RESET = "GPU requires reset"
_NO_VALUE = ("N/A", "Not Supported", "Insufficient Permissions", "Requested functionality has been deprecated")
# From Turing on the counts are by kind of memory. Before, they are by unit, with a total.
_UNCORRECTABLE = r"ECC Errors/{}/(?:[SD]RAM Uncorrectable.*|Double Bit/Total)"
_PENDING = r"Remapped Rows/Pending|Retired Pages/Pending.*|ECC Errors/\w+ Repair Pending"
_WORN_OUT = r"ECC Errors/(?:Aggregate/SRAM Threshold Exceeded|Unrepairable Memory)"
_WIDTH = "PCI/GPU Link Info/Link Width/"
# P0 to P2 are the states of a GPU that computes.
_IDLE = re.compile(r"P(?:[3-9]|1\d)")

_LINKED_GPU = re.compile(r"GPU \d+: .*\(UUID: (GPU-[^)\s]+)\)")
_LINK = re.compile(r"Link \d+: (?:(<inactive>)|<?sleep>?|[\d.]+ GB/s)", re.I)
_NO_LINKS = re.compile(r".*(?:all links are inActive|not have or support Nvlink|not supported)", re.I)
_HIDDEN_LINKS = re.compile(r".*(?:in MIG mode|Insufficient Permissions)", re.I)


def parse_report(text: str) -> tuple[list[GpuHealth], list[str]]:
    """The GPUs in the output of `nvidia-smi -q`, and the values that make no sense."""
    readers = [_Reader(address, values) for address, values in _sections(text).items()]
    return [reader.health() for reader in readers], [line for reader in readers for line in reader.unread]


def _sections(text: str) -> dict[str, _Values]:
    """The values of each GPU, by PCI address. Each level is indented by four spaces."""
    sections: dict[str, _Values] = {}
    values: _Values = {}
    path: list[str] = []
    for line in text.splitlines():
        if gpu := _GPU.fullmatch(line.rstrip()):
            values = sections.setdefault(f"{int(gpu[1], 16):04x}:{gpu[2].lower()}", {})
        elif depth := (len(line) - len(line.lstrip(" "))) // 4:
            name, separator, value = line.partition(" : ")
            path[depth - 1 :] = [name.strip()]
            if separator:
                values.setdefault("/".join(path), value.strip())
    return sections


class _Reader:
    def __init__(self, address: str, values: _Values) -> None:
        self._address, self._values = address, values
        self.unread: list[str] = []

    def health(self) -> GpuHealth:
        if not any(name.startswith("ECC Errors") for name in self._values):
            # Every release has that section, also for a GPU without ECC.
            self.unread.append(f"{self._address}: no ECC Errors")
        fabric = [*self._find("Fabric/Health/Summary", r"[\w ]+"), *self._find("Fabric/Health/Bandwidth", r"[\w ]+")]
        return GpuHealth(
            address=self._address,
            uuid=self._values.get("GPU UUID", ""),
            ecc_volatile=self._number(_UNCORRECTABLE.format("Volatile")),
            ecc_aggregate=self._number(_UNCORRECTABLE.format("Aggregate")),
            ecc_threshold_exceeded=self._flag(_WORN_OUT),
            remap_pending=self._flag(_PENDING),
            remap_failed=self._flag("Remapped Rows/Remapping Failure Occurred"),
            recovery_action=self._recovery_action(),
            pcie_width=self._number(f"{_WIDTH}Current", "x"),
            pcie_max_width=self._number(f"{_WIDTH}Max", "x"),
            idle=bool(_IDLE.fullmatch(self._values.get("Performance State", ""))),
            nvlinks=None,
            fabric_faults=[value for value in fabric if value in ("Unhealthy", "Limited Capacity", "Degraded")],
        )

    def _find(self, names: str, shape: str) -> list[str]:
        """The values of those lines, less the ones that this GPU does not have."""
        found, is_wanted = [], re.compile(names).fullmatch
        for name, value in self._values.items():
            if not is_wanted(name) or value in (*_NO_VALUE, _NEEDS_RESET):
                continue
            if re.fullmatch(shape, value) and "Error" not in value:
                found.append(value)
            else:
                self.unread.append(f"{self._address}: {name}: {value}")
        return found

    def _number(self, names: str, unit: str = "") -> int | None:
        values = self._find(names, rf"\d+{unit}")
        return sum(int(value.removesuffix(unit)) for value in values) if values else None

    def _flag(self, names: str) -> bool:
        return "Yes" in self._find(names, "Yes|No")

    def _recovery_action(self) -> str | None:
        """The GPU's recovery action. Before R570 it is derived from two reset flags."""
        actions = [action for action in self._find("GPU Recovery Action", r"[\w ]+") if action != "None"]
        if self._flag("GPU Reset Status/Drain and Reset Recommended"):
            actions.append("Drain and Reset")
        if self._flag("GPU Reset Status/Reset Required") or _NEEDS_RESET in self._values.values():
            actions.append("Reset")
        return next(iter(actions), None)


def parse_nvlinks(text: str) -> tuple[dict[str, int | None], list[str]]:
    """How many NVLinks are active, by UUID: None for a GPU that hides them, as in MIG mode. Also the unknown lines.

    Up to R550, a GPU without NVLink is not listed. A link that sleeps to save power counts as active.
    """
    counts: dict[str, int | None] = {}
    uuid, unread = "", []
    for line in filter(None, map(str.strip, text.splitlines())):
        if gpu := _LINKED_GPU.fullmatch(line):
            uuid = gpu[1]
            counts[uuid] = 0
        elif uuid and (link := _LINK.fullmatch(line)):
            counts[uuid] = (counts[uuid] or 0) + (not link[1])
        elif uuid and _HIDDEN_LINKS.match(line):
            counts[uuid] = None
        elif not _NO_LINKS.match(line):
            unread.append(line)
    return counts, unread
