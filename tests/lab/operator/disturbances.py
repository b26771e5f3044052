"""Cordons and evictions, each logged. They follow k8s.io/kubectl/pkg/drain, which NVIDIA's programs call."""

from __future__ import annotations

from .api import NODES, Api, ApiError, log
from .objects import Json, is_cordoned, is_ending, name, owner_kind, pod_path


def cordon(api: Api, node: Json, *, on: bool = True) -> None:
    if is_cordoned(node) != on:
        api.patch(f"{NODES}/{name(node)}", {"spec": {"unschedulable": on or None}})
        log("cordoned" if on else "uncordoned", name(node))


def can_evict(pod: Json, *, force: bool, empty_dir: bool) -> bool:
    has_data = any("emptyDir" in volume for volume in pod["spec"].get("volumes", ()))
    return owner_kind(pod) != "DaemonSet" and (force or bool(owner_kind(pod))) and (empty_dir or not has_data)


def evict(api: Api, pods: list[Json]) -> None:
    """Ask once for each. A budget may refuse, so the caller asks again while any is left."""
    for pod in pods:
        if is_ending(pod):
            continue
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}}
        try:
            api.post(f"{pod_path(pod)}/eviction", body)
        except ApiError as error:
            if error.status not in (404, 429):
                raise
        else:
            log("evicted", f"{pod['metadata']['namespace']}/{name(pod)}", "on", pod["spec"]["nodeName"])
