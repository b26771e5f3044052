"""A DRA kubelet plugin for whole GPUs. It follows pluginregistration/v1 and dra/v1 in k8s.io/kubelet/pkg/apis."""

from __future__ import annotations

import base64
import json
import os
import signal
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from guest import machine
from guest.device_plugin import _field, _repeated

from . import cdi

DRIVER = "gpu.nvidia.com"
KIND = "k8s.gpu.nvidia.com/device"
SOCKET = f"/var/lib/kubelet/plugins_registry/{DRIVER}-reg.sock"
# NVIDIA's plugin brings its own hook, too.
HOOK = Path(f"/var/lib/kubelet/plugins/{DRIVER}/nvidia-cdi-hook")


def _allocation(namespace: str, name: str) -> list[dict[str, str]]:
    config = json.loads(Path("/etc/kubernetes/kubelet.conf").read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    url = f"{cluster['server']}/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims/{name}"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}", "User-Agent": "gpu-operator"})
    with urllib.request.urlopen(request, context=context, timeout=20) as response:
        return list(json.load(response)["status"]["allocation"]["devices"]["results"])


def _prepare(request: bytes, _: object) -> bytes:
    answer = b""
    for claim in _repeated(request):
        namespace, uid, name = (part.decode() for part in _repeated(claim))
        devices = [
            _field(
                1,
                *(_field(number, item[key]) for number, key in enumerate(("request", "pool", "device"), 1)),
                _field(4, f"{KIND}={item['device'].removeprefix('gpu-')}"),
            )
            for item in _allocation(namespace, name)
        ]
        answer += _field(1, _field(1, uid), _field(2, *devices))
    return answer


def _unprepare(request: bytes, _: object) -> bytes:
    return b"".join(_field(1, _field(1, list(_repeated(claim))[1]), _field(2)) for claim in _repeated(request))


def _note(*_: object) -> bytes:
    (machine.RUN / "dra-registered").touch()
    return b""


def serve() -> None:
    os.environ["PACKAGE_VERSION"] = "1.20.0"
    command = "PACKAGE_VERSION=1.20.0 PYTHONPATH=/opt/lab exec /usr/bin/python3 -P -m guest nvidia-cdi-hook"
    machine.write(HOOK, f'#!/bin/sh\n{command} "$@"\n')
    HOOK.chmod(0o755)
    cdi.write(KIND, "k8s.gpu.nvidia.com-device_base.json", cdi.spec(str(HOOK)))
    info = _field(1, "DRAPlugin") + _field(2, DRIVER) + _field(3, SOCKET) + _field(4, "v1.DRAPlugin")
    services = {
        "pluginregistration.Registration": {"GetInfo": lambda *_: info, "NotifyRegistrationStatus": _note},
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": _prepare,
            "NodeUnprepareResources": _unprepare,
        },
    }
    server = grpc.server(ThreadPoolExecutor(4))
    for service, methods in services.items():
        handlers = {name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    signal.signal(signal.SIGTERM, lambda *_: server.stop(0))
    server.wait_for_termination()
    Path(SOCKET).unlink(missing_ok=True)
