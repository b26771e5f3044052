"""The driver pod's modules. They have no file on the host. As with NVIDIA/k8s-driver-manager, nouveau makes way."""

from __future__ import annotations

import sys

from guest import kmod, machine

MODULES = ("nvidia", "nvidia-uvm", "nvidia-modeset")


def load(version: str) -> None:
    kmod._unload("nouveau")
    # The real container picks the open modules wherever the GPUs can use them.
    is_open = all(float(gpu["compute_cap"]) >= 7.5 for gpu in machine.state()["gpus"])
    for name in MODULES:
        if error := kmod.load(name, kmod.module_file(name, version, machine.KERNEL, is_open=is_open, signer="pod")):
            sys.exit(f"modprobe: {error}")


def unload() -> None:
    for name in reversed(kmod.NVIDIA_MODULES):
        if error := kmod._unload(name):
            sys.exit(f"modprobe: {error}")
