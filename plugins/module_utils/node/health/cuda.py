"""Whether CUDA starts. nvidia-smi uses neither libcuda nor nvidia_uvm, so it works on nodes where no job would."""

from __future__ import annotations

import contextlib
import inspect
import json
import signal
import sys
from dataclasses import dataclass
from typing import Any

from ..gpus import KILLED, UVM_DEVICE, GpuSurvey, driver_root
from ..host import Host
from . import cuda_probe

# CUresult values.
SYSTEM_NOT_READY = 802
MAY_PASS = (102, SYSTEM_NOT_READY)  # a vGPU awaits its licence; the fabric is starting
OF_HARDWARE = (214, 220)  # uncorrectable errors of the memory and of NVLink

FIX = "See `journalctl -k`, and check that nvidia_uvm is loaded and libcuda has the driver's version."

_INIT_SECONDS, _COPY_SECONDS = 60, 120
# `timeout` ends with its command's signal, or with 128 more than that.
_CRASHES = {rc: s.name for s in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL) for rc in (-s, 128 + s)}


@dataclass(frozen=True)
class CudaResult:
    devices: int = 0
    copied: int = 0
    error: str | None = None
    status: int | None = None  # the CUresult of the call that failed
    has_library: bool = True


def has_uvm_device(host: Host) -> bool:
    """Whether /dev/nvidia-uvm exists. Without it, starting CUDA loads a kernel module."""
    return host.exists(driver_root(host).rstrip("/") + UVM_DEVICE)


def start_cuda(host: Host, survey: GpuSurvey, copy: bool) -> CudaResult:
    """Runs the CUDA probe. Without `copy` it creates no context, so it takes no GPU memory or exclusive GPU."""
    devices = copied = 0
    for group in _groups(survey):
        result = _probe(host, group, copy)
        if result.error:
            return result
        devices, copied = devices + result.devices, copied + result.copied
    return CudaResult(devices, copied)


def _groups(survey: GpuSurvey) -> list[dict[str, str]]:
    """The devices of each process, as UUID: address. One that has a MIG instance can use nothing else."""
    whole = {str(gpu["uuid"]): gpu["address"] for gpu in survey.answering if gpu["mig_mode"] not in ("enabled", None)}
    sliced = [{str(item["uuid"]): gpu["address"]} for gpu in survey.answering for item in gpu["mig_instances"][:1]]
    return [group for group in (whole, *sliced) if group]


def _probe(host: Host, group: dict[str, str], copy: bool) -> CudaResult:
    seconds = _COPY_SECONDS if copy else _INIT_SECONDS
    # An MPS daemon would make us wait for its other users, so CUDA is told of a directory in which none can be.
    env = {"CUDA_VISIBLE_DEVICES": ",".join(group), "CUDA_MPS_PIPE_DIRECTORY": "/proc/no-mps"}
    arguments = ("-I", "-S", "-c", inspect.getsource(cuda_probe), driver_root(host), "copy" if copy else "init")
    output = host.run(sys.executable, *arguments, env=env, timeout=seconds)
    progress: dict[str, Any] = {}
    for line in output.stdout.splitlines():
        # The library may print too.
        with contextlib.suppress(ValueError, TypeError):
            progress.update(json.loads(line))
    addresses, call = list(group.values()), progress.get("call", "Python")
    if "error" in progress:
        error = progress["error"]
    elif output.rc in KILLED:
        error = f"{call} does not return within {seconds} s"
    elif output.rc in _CRASHES:
        error = f"{call} crashes with {_CRASHES[output.rc]}"
    elif "count" not in progress:
        error = f"{call} ends its process with exit code {output.rc}. {output.stderr.strip()[-300:]}".rstrip(". ")
    elif progress["count"] != len(group):
        return CudaResult(error=f"CUDA finds {progress['count']} of the {len(group)} GPUs {', '.join(addresses)}.")
    else:
        return CudaResult(len(group), progress["copied"])
    where = "".join(f" on GPU {address}" for index, address in enumerate(addresses) if index == progress.get("device"))
    return CudaResult(error=f"{error}{where}.", status=progress.get("status"), has_library=call != "dlopen")
