"""Our dashboards and alert rules as cluster objects."""

from __future__ import annotations

from collections.abc import Sequence

from ..client import Json, Kube, api_path
from .facts import MonitoringObject
from .installed import listed
from .names import PART_LABEL
from .values import digest

PROMETHEUS_API = "monitoring.coreos.com/v1"
_KINDS = {"ConfigMap": ("v1", "configmaps"), "PrometheusRule": (PROMETHEUS_API, "prometheusrules")}


def prometheus_kinds(kube: Kube) -> list[str]:
    return sorted({"PrometheusRule", "ServiceMonitor"} & {item["kind"] for item in kube.resources(PROMETHEUS_API)})


def object_name(item: Json) -> str:
    return f"{item['kind']}/{item['metadata']['namespace']}/{item['metadata']['name']}"


def summary(item: Json) -> MonitoringObject:
    return MonitoringObject(digest=digest(item.get("data") or item.get("spec")), labels=item["metadata"]["labels"])


def is_current(wanted: Json, present: MonitoringObject | None) -> bool:
    ours = summary(wanted)
    return (
        present is not None
        and present["digest"] == ours["digest"]
        and ours["labels"].items() <= present["labels"].items()
    )


def monitoring_objects(kube: Kube) -> dict[str, MonitoringObject]:
    """What we made earlier, by Kind/namespace/name."""
    return {
        object_name(item): summary(item)
        for api_version, plural in _KINDS.values()
        for item in listed(kube, api_path(api_version, plural), label_selector=f"{PART_LABEL}=monitoring")
    }


def apply_monitoring(kube: Kube, wanted: Sequence[Json]) -> bool:
    """Make `wanted` the whole of our monitoring objects. Returns whether that changed anything."""
    present = monitoring_objects(kube)
    stale = [item for item in wanted if not is_current(item, present.get(object_name(item)))]
    unwanted = present.keys() - {object_name(item) for item in wanted}
    for item in stale:
        kube.apply(_path(object_name(item)), item, force=True)
    for name in unwanted:
        kube.delete(_path(name))
    return bool(stale or unwanted)


def _path(name: str) -> str:
    kind, namespace, own_name = name.split("/")
    return api_path(*_KINDS[kind], namespace, own_name)
