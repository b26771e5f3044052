"""The guest's device plugin, granting GPUs as the Operator's does.

It follows the variables that controllers/object_controls.go of NVIDIA/gpu-operator gives the real one.
"""

from __future__ import annotations

import os
import re
import subprocess

from guest import device_plugin, machine
from guest.device_plugin import _field

from . import cdi

KIND = "k8s.device-plugin.nvidia.com/gpu"
NEW_HOOK = "disable-device-node-modification"


def _output(*argv: str) -> str:
    return subprocess.run(["env", *argv], capture_output=True, text=True, check=False).stdout


def _mount(inside: str, outside: str) -> bytes:
    return _field(2, _field(1, inside), _field(2, outside), b"\x18\x01")


def _directly(devices: list[tuple[str, str]]) -> bytes:
    """In place of the NVIDIA runtime, which the lab's nodes with a toolkit of their own do not have as the default."""
    root = "/run/nvidia/driver" if os.path.ismount("/run/nvidia/driver") else ""
    files = ("/usr/bin/nvidia-smi", f"{machine.library_directory()}/libnvidia-ml.so.1")
    nodes = {"/dev/nvidiactl", *(node for _, node in devices)}
    return b"".join(
        [_mount("/dev/.nvml", "/run/lab/nvml"), *(_mount(file, root + file) for file in files)]
        + [_field(3, _field(1, node), _field(2, node), _field(3, "rw")) for node in nodes]
    )


def serve(version: str, hook: str = "") -> None:
    """With a hook's path, CDI is on."""
    needs_new_hook = bool(hook) and machine.numbers(version) >= (0, 18)
    os.environ["PACKAGE_VERSION"] = "1.18.0" if needs_new_hook else "1.17.8"
    if hook:
        cdi.write(KIND, "k8s.device-plugin.nvidia.com-gpu.json", cdi.spec(hook))

    def grant(devices: list[tuple[str, str]]) -> bytes:
        if hook and re.search(r"enable_cdi = true", _output("containerd", "config", "dump")):
            return b"".join(_field(5, _field(1, f"{KIND}={uuid}")) for uuid, _ in devices)
        if needs_new_hook and NEW_HOOK not in _output(hook, "--help"):
            # This containerd runs no CDI hook. runc refuses a mount in /proc, so the container fails at the same step.
            return _mount(f"/proc/nvidia-cdi-hook has no {NEW_HOOK}", "/usr/bin/env")
        if not hook and os.path.exists("/run/nvidia/toolkit/toolkit.pid"):
            return _field(1, _field(1, "NVIDIA_VISIBLE_DEVICES"), _field(2, ",".join(uuid for uuid, _ in devices)))
        return _directly(devices)

    device_plugin._grant = grant
    device_plugin.serve()
