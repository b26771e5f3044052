"""The node's own /dev/kmsg. Records follow the kernel's Documentation/ABI/testing/dev-kmsg."""

from __future__ import annotations

import sys

from . import machine

LOG = machine.RUN / "kmsg"


def log(message: str) -> None:
    with LOG.open("a+") as file:
        file.seek(0)
        file.write(f"4,{len(file.readlines())},1000000,-;{message}\n")


def log_xid() -> None:
    """For the last GPU, as kernel_rc.c of NVIDIA/open-gpu-kernel-modules prints it."""
    address = machine.hardware()["gpus"][-1]["address"].removesuffix(".0")
    log(f"NVRM: Xid (PCI:{address}): {sys.argv[1]}, pid='<unknown>', name=<unknown>, A fault of the lab.")
