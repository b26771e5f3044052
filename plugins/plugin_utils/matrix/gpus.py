"""GPU models and generations, found by name or PCI device ID."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version
from .inputs import shown

# 2330, 0x2330, 10de:2330, and nvidia-smi's 0x233010DE.
_PCI_ID = re.compile(r"\[?(?:(?:0x)?10de:)?(?:0x)?([0-9a-f]{4})(?:10de)?\]?")


@dataclass(frozen=True)
class Gpu:
    generation: str
    model: str
    modules: tuple[str, ...]
    last_branch: Version | None
    last_cuda: Version | None
    # These three are None where only the generation is known.
    grace: bool | None
    mig: bool | None
    datacenter: bool | None
    source: str

    def allows_driver(self, driver: Version) -> bool:
        return self.last_branch is None or driver.head(1) <= self.last_branch

    def allows_cuda(self, cuda: Version) -> bool:
        return self.last_cuda is None or cuda.head(len(self.last_cuda.parts)) <= self.last_cuda


def words(name: str) -> str:
    """A name with a space around each word, so that A10 is not found in A100."""
    return f" {' '.join(re.findall('[a-z0-9]+', name.lower()))} "


@dataclass(frozen=True)
class GpuTable:
    generations: Mapping[str, Gpu]
    models: Mapping[str, Gpu]
    by_name: Mapping[str, Gpu]  # models before generations, longer names first
    by_pci_id: Mapping[int, Gpu]
    pci_blocks: tuple[tuple[int, int, Gpu], ...]
    _found: dict[str, Gpu | None] = field(default_factory=dict, init=False, repr=False, compare=False)

    def find(self, value: object) -> Gpu | None:
        if isinstance(value, Gpu):
            return value
        if isinstance(value, bool) or not isinstance(value, (str, int)) or not str(value).strip():
            raise RolloutError(f"gpu: {shown(value)} is not a GPU.", "Give one model name or PCI ID, like H100.")
        if isinstance(value, int):
            return self._from_number(value)
        if value not in self._found:
            self._found[value] = self._from_text(value)
        return self._found[value]

    def _from_text(self, value: str) -> Gpu | None:
        # Names go first: A100 and B200 are hexadecimal numbers too.
        text = words(value[:200])
        named = next((gpu for name, gpu in self.by_name.items() if name in text), None)
        match = _PCI_ID.fullmatch(value.strip().lower())
        return named or (self._from_id(int(match[1], 16)) if match else None)

    def _from_id(self, device: int) -> Gpu | None:
        in_block = (gpu for first, last, gpu in self.pci_blocks if first <= device <= last)
        return self.by_pci_id.get(device) or next(in_block, None)

    def _from_number(self, number: int) -> Gpu | None:
        """YAML reads both 2330 and 0x2330 as integers, so only a listed ID tells which was written."""
        readings = [self.by_pci_id[device] for device in (number, int(str(number), 16)) if device in self.by_pci_id]
        if len(readings) != 1:
            raise RolloutError(f"gpu: YAML read {number} as a number.", "Put the PCI ID in quotes.")
        return readings[0]
