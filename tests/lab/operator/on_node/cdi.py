"""CDI specs for a driver on the host or in a pod. They follow pkg/nvcdi of NVIDIA/nvidia-container-toolkit."""

from __future__ import annotations

import json
import os
from pathlib import Path

from guest import machine, toolkit
from guest import runtime as host_runtime
from guest.machine import State

_ROOT = Path("/run/nvidia/driver")
_host_spec = toolkit.spec


def spec(hook: str) -> State:
    """PACKAGE_VERSION is the version of the toolkit's code that makes it, which decides on the hooks."""
    document = _host_spec(["index", "uuid"], [])
    edits = document["containerEdits"]
    for item in edits["hooks"]:
        item["path"] = hook
    if os.path.ismount(_ROOT):
        files = [_ROOT / "usr/bin/nvidia-smi", *_ROOT.glob("usr/lib/*/lib*.so.*.*")]
        edits["mounts"] = [
            edits["mounts"][0] | {"hostPath": str(file), "containerPath": f"/{file.relative_to(_ROOT)}"}
            for file in files
        ]
    return document


def write(kind: str, file: str, document: State) -> None:
    machine.write(Path("/var/run/cdi", file), json.dumps(document | {"kind": kind}))


def write_management_spec(hook: str) -> None:
    document = spec(hook)
    document["devices"] = [device for device in document["devices"] if device["name"] == "all"]
    text = "\n".join(["---", *toolkit._yaml(document | {"kind": "management.nvidia.com/gpu"}), ""])
    machine.write(Path("/var/run/cdi/management.nvidia.com-gpu.yaml"), text)


def runtime(*_: str) -> None:
    """The host's fake, with the driver and the hook of the pods."""
    toolkit.spec = lambda *_: spec("/usr/local/nvidia/toolkit/nvidia-cdi-hook")
    host_runtime.container_runtime()
