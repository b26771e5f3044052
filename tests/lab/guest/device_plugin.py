"""A device plugin that speaks the kubelet's v1beta1 gRPC API.

It reads its config and the MIG layout when it starts and when the kubelet does, as NVIDIA's does.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from . import driver, machine, toolkit

CONFIG = Path("/etc/nvidia-device-plugin/config.yaml")
SOCKETS = Path("/var/lib/kubelet/device-plugins")

# Device ID: the UUID and the device node behind it.
Devices = dict[str, tuple[str, str]]


def _field(number: int, *parts: str | bytes) -> bytes:
    """A length-delimited protobuf field, which is the only kind that this API needs from us."""
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    head, size = [number << 3 | 2], len(content)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + content


def _repeated(message: bytes) -> Iterator[bytes]:
    """The values of a message that has one repeated, length-delimited field."""
    while message:
        end = next(index for index in range(1, 11) if message[index] < 128) + 1
        size = sum((byte & 127) << 7 * place for place, byte in enumerate(message[1:end]))
        yield message[end : end + size]
        message = message[end + size :]


def _config() -> tuple[str, dict[str, int], bool]:
    """The MIG strategy, the replicas of each resource, and whether shared ones are renamed.

    The node has no YAML parser, so that the product cannot come to rely on one. Patterns do for YAML and JSON alike.
    """
    text = re.sub(r"#.*|[\"']", "", CONFIG.read_text()) if CONFIG.exists() else ""
    strategy = re.search(r"migStrategy: *(\w+)", text)
    counts = [int(count) for count in re.findall(r"replicas: *(\d+)", text)]
    if any(count < 2 for count in counts):
        sys.exit("unable to load config: number of replicas must be >= 2")
    names = ["nvidia.com/" + name.removeprefix("nvidia.com/") for name in re.findall(r"\bname: *([\w./-]+)", text)]
    renamed = bool(re.search(r"renameByDefault: *true", text))
    return strategy[1] if strategy else "none", dict(zip(names, counts, strict=True)), renamed


def _resources() -> dict[str, Devices]:
    strategy, replicas, renamed = _config()
    resources: dict[str, Devices] = {}
    for gpu in driver.gpus(machine.state()):
        units = [("gpu", gpu["uuid"])]
        if gpu["mig"] and strategy != "none":
            units = [
                ("gpu" if strategy == "single" else f"mig-{i['profile']}", i["uuid"]) for i in driver.mig_devices(gpu)
            ]
        for kind, uuid in units:
            name = f"nvidia.com/{kind}"
            ids = [f"{uuid}::{number}" for number in range(replicas[name])] if name in replicas else [uuid]
            devices = resources.setdefault(name + (".shared" if renamed and name in replicas else ""), {})
            devices |= dict.fromkeys(ids, (uuid, f"/dev/nvidia{gpu['minor']}"))
    return resources


def _grant(devices: list[tuple[str, str]]) -> bytes:
    """A ContainerAllocateResponse: CDI names once the node has a spec, else device nodes and mounts."""
    if toolkit.device_names(toolkit.SPEC_DIRECTORIES):
        return b"".join(_field(5, _field(1, f"nvidia.com/gpu={uuid}")) for uuid, _ in devices)
    library = machine.library_directory() / "libnvidia-ml.so.1"
    mounts = {"/usr/bin/nvidia-smi": "/usr/bin/nvidia-smi", str(library): str(library), "/dev/.nvml": "/run/lab/nvml"}
    read_only = b"\x18\x01"
    nodes = {"/dev/nvidiactl", *(node for _, node in devices)}
    return b"".join(
        [_field(2, _field(1, inside), _field(2, outside), read_only) for inside, outside in mounts.items()]
        + [_field(3, _field(1, node), _field(2, node), _field(3, "rw")) for node in nodes]
    )


def _start(resource: str, devices: Devices) -> Any:
    def watch(_: bytes, context: Any) -> Iterator[bytes]:
        ended = threading.Event()
        context.add_callback(ended.set)
        yield b"".join(_field(1, _field(1, name), _field(2, "Healthy")) for name in devices)
        ended.wait()

    def allocate(request: bytes, _: Any) -> bytes:
        wanted = [[devices[name.decode()] for name in _repeated(container)] for container in _repeated(request)]
        print("allocating", json.dumps(wanted), flush=True)
        return b"".join(_field(1, _grant(granted)) for granted in wanted)

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix:{_socket(resource)}")
    server.start()
    return server


def _socket(resource: str) -> Path:
    return SOCKETS / f"nvidia-{resource.partition('/')[2]}.sock"


def _register(resource: str) -> None:
    request = _field(1, "v1beta1") + _field(2, _socket(resource).name) + _field(3, resource)
    with grpc.insecure_channel(f"unix:{SOCKETS}/kubelet.sock", [("grpc.default_authority", "localhost")]) as channel:
        channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=10)


def _driver_answers() -> bool:
    # Not through the library: this process would keep the old one after an upgrade.
    return subprocess.run("nvidia-smi -L", shell=True, capture_output=True, check=False).returncode == 0


def serve() -> None:
    while True:
        if not (SOCKETS / "kubelet.sock").exists() or not _driver_answers():
            time.sleep(1)
            continue
        resources = _resources()
        servers = [_start(resource, devices) for resource, devices in resources.items()]
        try:
            for resource in resources:
                _register(resource)
            # A kubelet that starts removes every socket.
            while all(_socket(resource).exists() for resource in resources):
                time.sleep(1)
        except grpc.RpcError as error:
            print("cannot register:", error.details(), flush=True)
            time.sleep(1)
        for server in servers:
            server.stop(0).wait()
