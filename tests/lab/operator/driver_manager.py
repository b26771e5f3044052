"""The driver pod's init container. It follows uninstallDriver of NVIDIA/k8s-driver-manager 0.12.0."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .disturbances import can_evict, cordon, evict
from .handshake import Failure
from .objects import AUTO_UPGRADE, DEPLOY, DIGEST, DRIVER, Json, annotations, app, env, labels, uses_gpu

if TYPE_CHECKING:
    from .operands import Operands

PAUSED = "paused-for-driver-upgrade"
_SUFFIXES = (
    "operator-validator container-toolkit device-plugin gpu-feature-discovery dcgm dcgm-exporter mig-manager nvsm"
    " sandbox-validator sandbox-device-plugin vgpu-device-manager client"
)


def _paused(value: str) -> str:
    if value in ("", "false") or PAUSED in value:
        return value
    return PAUSED if value == "true" else f"{value}_{PAUSED}"


def _resumed(value: str) -> str:
    return "true" if value == PAUSED else value.replace(f"{PAUSED}_", "").replace(PAUSED, "").strip("_")


def manage(here: Operands, pod: Json) -> Iterator[None]:
    """Make way for the pod's driver. It yields while it waits."""
    if here.machine.has_host_driver():
        here.label({f"{DEPLOY}driver": "pre-installed"})
        while True:
            yield
    settings = env(pod, "initContainers")
    # What comes back at the end is what was there now, whoever has changed the labels in between.
    found = {
        key: labels(here.node)[key] for suffix in _SUFFIXES.split() if (key := DEPLOY + suffix) in labels(here.node)
    }
    evicts = annotations(here.node).get(AUTO_UPGRADE) != "true" and settings["ENABLE_GPU_POD_EVICTION"] == "true"
    failure = None
    if here.machine.loaded_driver():
        here.label({key: _paused(value) for key, value in found.items()})
        yield
        while any(app(other) != DRIVER for other in here.operands) or _clients(here):
            yield
        if settings.get(DIGEST) and settings[DIGEST] == here.driver_digest:
            evicts = False
        else:
            try:
                if evicts:
                    yield from _evict(here, settings)
                here.unload_driver()
            except Failure as error:
                failure = error
    if evicts:
        cordon(here.api, here.node, on=False)
    here.label({key: _resumed(value) for key, value in found.items()})
    if failure:
        raise failure


def _clients(here: Operands) -> list[Json]:
    return [pod for pod in here.pods if f"{DEPLOY}client" in pod["spec"].get("nodeSelector", ())]


def _evict(here: Operands, settings: dict[str, str]) -> Iterator[None]:
    cordon(here.api, here.node)
    yield
    force, empty_dir = (settings[key] == "true" for key in ("DRAIN_USE_FORCE", "DRAIN_DELETE_EMPTYDIR_DATA"))
    while pods := list(filter(uses_gpu, here.pods)):
        if not all(can_evict(pod, force=force, empty_dir=empty_dir) for pod in pods):
            raise Failure("cannot proceed until all GPU pods are drained from the node")
        evict(here.api, pods)
        yield
