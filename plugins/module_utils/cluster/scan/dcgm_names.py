"""The default metrics that dcgm-exporter 4.9.0 renames. Those in a site's own metrics file keep name and unit."""

from __future__ import annotations

from typing import NamedTuple

# The first GPU Operator that ships that exporter.
RENAMED_FROM = (26, 7, 3)
DRIVER_LABEL = "DCGM_FI_DRIVER_VERSION"


class Renamed(NamedTuple):
    name: str
    unit: str = ""  # empty where it stays
    to_old_unit: str = ""  # PromQL that follows the new metric


_HERTZ = ("Hz instead of MHz", "/ 1000000")
_RATIO = ("0 to 1 instead of percent", "* 100")
_BYTES = ("bytes instead of MiB", "/ 1048576")

RENAMED = {
    "DCGM_FI_DEV_SM_CLOCK": Renamed("DCGM_FI_DEV_SM_CLOCK_HERTZ", *_HERTZ),
    "DCGM_FI_DEV_MEM_CLOCK": Renamed("DCGM_FI_DEV_MEMORY_CLOCK_HERTZ", *_HERTZ),
    "DCGM_FI_DEV_GPU_TEMP": Renamed("DCGM_FI_DEV_GPU_TEMP_CELSIUS"),
    "DCGM_FI_DEV_MEMORY_TEMP": Renamed("DCGM_FI_DEV_MEMORY_TEMP_CELSIUS"),
    "DCGM_FI_DEV_POWER_USAGE": Renamed("DCGM_FI_DEV_BOARD_POWER_WATTS"),
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": Renamed("DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", "J instead of mJ", "* 1000"),
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": Renamed("DCGM_FI_DEV_PCIE_REPLAY_TOTAL"),
    "DCGM_FI_DEV_GPU_UTIL": Renamed("DCGM_FI_DEV_GPU_UTIL_RATIO", *_RATIO),
    "DCGM_FI_DEV_MEM_COPY_UTIL": Renamed("DCGM_FI_DEV_MEMORY_UTIL_RATIO", *_RATIO),
    "DCGM_FI_DEV_ENC_UTIL": Renamed("DCGM_FI_DEV_ENC_UTIL_RATIO", *_RATIO),
    "DCGM_FI_DEV_DEC_UTIL": Renamed("DCGM_FI_DEV_DEC_UTIL_RATIO", *_RATIO),
    "DCGM_FI_DEV_XID_ERRORS": Renamed("DCGM_FI_DEV_XID_ERROR"),
    "DCGM_FI_DEV_FB_FREE": Renamed("DCGM_FI_DEV_FB_FREE_BYTES", *_BYTES),
    "DCGM_FI_DEV_FB_USED": Renamed("DCGM_FI_DEV_FB_USED_BYTES", *_BYTES),
    "DCGM_FI_DEV_FB_RESERVED": Renamed("DCGM_FI_DEV_FB_RESERVED_BYTES", *_BYTES),
    # Sources differ on whether the old one is in MB/s or MiB/s, so it has no factor.
    "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL": Renamed("DCGM_FI_DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND", "bytes per second"),
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": Renamed("DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"),
    "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": Renamed("DCGM_FI_DEV_ROW_REMAP_CORRECTABLE_TOTAL"),
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": Renamed("DCGM_FI_DEV_ROW_REMAP_FAILED"),
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": Renamed("DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO"),
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": Renamed("DCGM_FI_PROF_TENSOR_UTIL_RATIO"),
    "DCGM_FI_PROF_DRAM_ACTIVE": Renamed("DCGM_FI_PROF_DRAM_UTIL_RATIO"),
    DRIVER_LABEL: Renamed("DCGM_FI_SYSTEM_DRIVER_VERSION"),
}
