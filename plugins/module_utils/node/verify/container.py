"""Starts a real container with the node's GPUs injected from a CDI spec. It needs no image and no network.

The container's root is an empty directory with the host's C library mounted in. The spec brings nvidia-smi.
"""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import RolloutError
from ..cdi.specs import Spec
from ..host import CACHE_DIR, Host, Output
from ..runtime import Runtime

_NAME = "gpufleet-rollout-verify"
_BUNDLE = f"{CACHE_DIR}/verify"
_TIMEOUT = 120
# NVML loads these at run time, so ldd does not list them.
_GLIBC_PARTS = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1")
_CRIO_RUNTIMES = ("/usr/libexec/crio/crun", "/usr/libexec/crio/runc", "crio-crun", "crio-runc", "crun", "runc")


def list_gpus_with_ctr(host: Host, ctr: Sequence[str], spec: Spec, device: str) -> Output:
    """Runs `nvidia-smi -L` in a container with ctr, which resolves CDI devices with the same library as the daemon."""
    client = [*ctr, "--namespace", "gpufleet-rollout"]
    mounts = [f"--mount=type=bind,src={path},dst={path},options=rbind:ro" for path in _libraries(host, spec)]
    # A check that was killed leaves its container behind.
    if _NAME in host.run(*client, "containers", "list", "--quiet", timeout=30).stdout:
        host.run(*client, "tasks", "delete", "--force", _NAME, timeout=30)
        host.run(*client, "containers", "delete", _NAME, timeout=30)
    with _empty_root(host) as root:
        options = ["--rm", "--rootfs", f"--device={spec.document['kind']}={device}", *mounts]
        quiet = {"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS": "1"}
        return host.run(*client, "run", *options, root, _NAME, _smi(spec)[1], "-L", env=quiet, timeout=_TIMEOUT)


def oci_runtime(host: Host, runtime: Runtime) -> str:
    candidates = _CRIO_RUNTIMES if runtime.name == "crio" else (f"{runtime.directory}/runc", "runc", "crun")
    binary = next(filter(None, map(host.which, candidates)), None)
    if binary is None:
        raise RolloutError(
            "Neither crun nor runc is installed, so no container can be started.", "Install crun or runc."
        )
    return binary


def list_gpus_with_oci(host: Host, binary: str, spec: Spec, device: str) -> Output:
    """Runs `nvidia-smi -L` in a container with the OCI runtime, applying the spec's edits itself.

    CRI-O and containerd 1.7 apply CDI only to pods, which need an image.
    """
    host.run(binary, "delete", "--force", _NAME, timeout=30)
    with _empty_root(host):
        host.write(f"{_BUNDLE}/config.json", json.dumps(_oci_config(host, spec, device)))
        return host.run(binary, "run", "--bundle", _BUNDLE, _NAME, timeout=_TIMEOUT)


@contextlib.contextmanager
def _empty_root(host: Host) -> Iterator[str]:
    shutil.rmtree(host.path(_BUNDLE), ignore_errors=True)
    try:
        # The toolkit's hooks write the loader's cache, and fail without /etc.
        for directory in ("etc", "tmp"):
            host.path(f"{_BUNDLE}/rootfs/{directory}").mkdir(parents=True)
        yield f"{_BUNDLE}/rootfs"
    finally:
        shutil.rmtree(host.path(_BUNDLE), ignore_errors=True)


def _smi(spec: Spec) -> tuple[str, str]:
    """Where nvidia-smi is on the host and in the container."""
    for mount in spec.edits("mounts"):
        if str(mount.get("containerPath")).endswith("/nvidia-smi"):
            return str(mount.get("hostPath")), str(mount["containerPath"])
    raise RolloutError(
        f"{spec.path} does not give containers nvidia-smi.",
        "Install the driver's utilities, then run gpufleet.rollout.cdi.",
    )


def _libraries(host: Host, spec: Spec) -> list[str]:
    needed = host.run("ldd", "/bin/sh", _smi(spec)[0], timeout=30).stdout
    paths = set(re.findall(r"(/\S+) \(0x", needed))
    for directory in {posixpath.dirname(path) for path in paths if path.endswith("/libc.so.6")}:
        paths.update(f"{directory}/{name}" for name in _GLIBC_PARTS if host.exists(f"{directory}/{name}"))
    # The driver's own libraries have to come from the spec, or the check would verify nothing.
    return sorted(path for path in paths if not posixpath.basename(path).startswith(("libnvidia", "libcuda")))


def _oci_config(host: Host, spec: Spec, device: str) -> dict[str, Any]:
    nodes = [_oci_device(host, node) for node in spec.edits("deviceNodes", device)]
    binds = [{"hostPath": path, "containerPath": path} for path in _libraries(host, spec)]
    hooks: dict[str, list[dict[str, Any]]] = {}
    for hook in spec.edits("hooks", device):
        hooks.setdefault(hook["hookName"], []).append({key: hook.get(key) for key in ("path", "args", "env")})
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "args": [_smi(spec)[1], "-L"],
            "cwd": "/",
            "env": ["PATH=/usr/bin:/bin", *spec.edits("env", device)],
            "user": {"uid": 0, "gid": 0},
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro", "nosuid", "nodev"]},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]},
            *(_oci_mount(mount) for mount in [*binds, *spec.edits("mounts", device)]),
        ],
        "hooks": hooks,
        "linux": {
            "namespaces": [{"type": kind} for kind in ("mount", "pid", "ipc", "network")],
            "devices": nodes,
            "resources": {
                "devices": [
                    {"allow": False, "access": "rwm"},
                    *({"allow": True, "access": "rwm", **{k: n[k] for k in ("type", "major", "minor")}} for n in nodes),
                ]
            },
        },
    }


def _oci_mount(mount: dict[str, Any]) -> dict[str, Any]:
    return {
        "source": mount["hostPath"],
        "destination": mount["containerPath"],
        "type": mount.get("type") or "bind",
        "options": mount.get("options") or ["rbind", "ro"],
    }


def _oci_device(host: Host, node: dict[str, Any]) -> dict[str, Any]:
    """The OCI entry for a device node. The spec is not stale, so the host's device numbers are the spec's."""
    number = host.path(node.get("hostPath") or node["path"]).stat().st_rdev
    return {"path": node["path"], "type": "c", "major": os.major(number), "minor": os.minor(number), "fileMode": 0o666}
