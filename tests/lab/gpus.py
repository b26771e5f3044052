"""The GPU models that the lab can fake.

From Turing on, the names and PCI device IDs are those in the README of NVIDIA/open-gpu-kernel-modules. Memory sizes are
nominal.
"""

from __future__ import annotations

from dataclasses import dataclass

PROFILE_IDS = (19, 15, 14, 9, 5, 0)


@dataclass(frozen=True)
class Gpu:
    name: str
    device: str
    compute_cap: str
    memory: int  # MiB
    # MIG profiles, in the order of PROFILE_IDS.
    profiles: str = ""
    open_only: bool = False

    @property
    def proprietary_only(self) -> bool:
        """The open kernel modules, and all drivers after R580, need Turing or later."""
        return float(self.compute_cap) < 7.5


def _profiles(*gigabytes: int) -> str:
    return " ".join(f"{slices}g.{size}gb" for slices, size in zip((1, 1, 2, 3, 4, 7), gigabytes, strict=True))


_MIG_40GB, _MIG_80GB = _profiles(5, 10, 10, 20, 20, 40), _profiles(10, 20, 20, 40, 40, 80)
_MIG_96GB, _MIG_141GB = _profiles(12, 24, 24, 48, 48, 96), _profiles(18, 35, 35, 71, 71, 141)

V100 = Gpu("Tesla V100-PCIE-32GB", "1db6", "7.0", 32768)
A100 = Gpu("NVIDIA A100 80GB PCIe", "20b5", "8.0", 81920, _MIG_80GB)
H100 = Gpu("NVIDIA H100 80GB HBM3", "2330", "9.0", 81559, _MIG_80GB)
GH200 = Gpu("NVIDIA GH200 480GB", "2342", "9.0", 97871, _MIG_96GB, open_only=True)

# A short name, such as A100, means the first of its models.
MODELS = {
    "P100": [Gpu("Tesla P100-PCIE-16GB", "15f8", "6.0", 16384)],
    "V100": [
        V100,
        Gpu("Tesla V100-SXM2-16GB", "1db1", "7.0", 16384),
        Gpu("Tesla V100-PCIE-16GB", "1db4", "7.0", 16384),
        Gpu("Tesla V100-SXM2-32GB", "1db5", "7.0", 32768),
    ],
    "T4": [Gpu("Tesla T4", "1eb8", "7.5", 15360)],
    "A10": [Gpu("NVIDIA A10", "2236", "8.6", 24576)],
    "A10G": [Gpu("NVIDIA A10G", "2237", "8.6", 24576)],
    "A16": [Gpu("NVIDIA A16", "25b6", "8.6", 16384)],
    "A40": [Gpu("NVIDIA A40", "2235", "8.6", 49152)],
    "A100": [
        A100,
        Gpu("NVIDIA A100-SXM4-40GB", "20b0", "8.0", 40960, _MIG_40GB),
        Gpu("NVIDIA A100-SXM4-80GB", "20b2", "8.0", 81920, _MIG_80GB),
        Gpu("NVIDIA A100-PCIE-40GB", "20f1", "8.0", 40960, _MIG_40GB),
    ],
    "A800": [
        Gpu("NVIDIA A800-SXM4-80GB", "20f3", "8.0", 81920, _MIG_80GB),
        Gpu("NVIDIA A800 80GB PCIe", "20f5", "8.0", 81920, _MIG_80GB),
    ],
    "A6000": [Gpu("NVIDIA RTX A6000", "2230", "8.6", 49152)],
    "L4": [Gpu("NVIDIA L4", "27b8", "8.9", 24576)],
    "L20": [Gpu("NVIDIA L20", "26ba", "8.9", 49152)],
    "L40": [Gpu("NVIDIA L40", "26b5", "8.9", 49152)],
    "L40S": [Gpu("NVIDIA L40S", "26b9", "8.9", 49152)],
    "H20": [Gpu("NVIDIA H20", "2329", "9.0", 97871, _MIG_96GB)],
    "H100": [
        H100,
        Gpu("NVIDIA H100 PCIe", "2331", "9.0", 81559, _MIG_80GB),
        Gpu("NVIDIA H100 NVL", "2321", "9.0", 95830, _profiles(12, 24, 24, 47, 47, 94)),
    ],
    "H200": [
        Gpu("NVIDIA H200", "2335", "9.0", 143771, _MIG_141GB),
        Gpu("NVIDIA H200 NVL", "233b", "9.0", 143771, _MIG_141GB),
    ],
    "H800": [Gpu("NVIDIA H800", "2324", "9.0", 81559, _MIG_80GB)],
    "GH200": [GH200],
    "B200": [Gpu("NVIDIA B200", "2901", "10.0", 184320, _profiles(23, 45, 45, 90, 90, 180), open_only=True)],
}


def find(text: str) -> Gpu | None:
    """The model with this short name, full name or PCI ID, in any case."""
    wanted = " ".join(text.lower().split())
    for short, models in MODELS.items():
        for gpu in models:
            ids = (gpu.device, f"0x{gpu.device}", f"10de:{gpu.device}")
            if wanted in (short.lower(), gpu.name.lower(), gpu.name.lower().partition(" ")[2], *ids):
                return gpu
    return None
