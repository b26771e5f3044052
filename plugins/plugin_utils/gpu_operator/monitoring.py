"""Grafana dashboards and Prometheus alert rules for the DCGM exporter, made from the files in data/."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils.cluster.operator.monitoring import PROMETHEUS_API
from ...module_utils.cluster.operator.names import NAME_PREFIX, PART_LABEL
from ...module_utils.cluster.scan.dcgm_names import DRIVER_LABEL, RENAMED
from .shipped import shipped

Json = dict[str, Any]

# The exporter renamed this label after 4.8.2.
_HOST_LABELS = ("Hostname", "hostname")
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}


def _copy_label(query: str, to: str, source: str) -> str:
    return f'label_replace({query}, "{to}", "$1", "{source}", "(.+)")'


def expand(query: str, hosts: str = ".+", selector: str = "") -> str:
    """PromQL for a query of the data files."""

    def under(label: str, part: str) -> str:
        matchers = ",".join(filter(None, (f'{label}=~"{hosts}"', selector)))
        [name] = re.findall(r"DCGM_\w+", part)
        selected = part.replace(name, f"{name}{{{matchers}}}")
        if new := RENAMED.get(name):
            renamed = f"{part.replace(name, f'{new.name}{{{matchers}}}')} {new.to_old_unit}".rstrip()
            # `or` drops a series whose labels it has already, and a range across the switch needs both.
            selected += f' or label_replace({renamed}, "gpu_metric", "new", "", "")'
        return _copy_label(selected, "gpu_node", label)

    def read(part: re.Match[str]) -> str:
        series = " or ".join(under(label, part[1]) for label in _HOST_LABELS)
        for label in (DRIVER_LABEL, RENAMED[DRIVER_LABEL].name) if "gpu_driver" in query else ():
            series = _copy_label(series, "gpu_driver", label)
        return series

    return re.sub("<<(.+?)>>", read, query)


def _panels(source: Json) -> list[Json]:
    panels = []
    x = y = 0
    for number, panel in enumerate(source["panels"], 1):
        kind = panel.get("type", "timeseries")
        width, height = (8, 4) if kind == "stat" else (12, 8)
        target = {
            "refId": "A",
            "expr": expand(panel["query"], "$node", source.get("selector", "")),
            "legendFormat": panel.get("legend") or source.get("legend") or "{{gpu_node}} GPU {{gpu}}",
            "instant": kind == "stat",
        }
        defaults = {"unit": panel.get("unit", "none"), "color": {"mode": "palette-classic"}}
        panels.append(
            {
                "id": number,
                "title": panel["title"],
                "type": kind,
                "datasource": _SOURCE,
                "gridPos": {"x": x, "y": y, "w": width, "h": height},
                "fieldConfig": {"defaults": defaults, "overrides": []},
                "targets": [target],
            }
        )
        x, y = (x + width, y) if x + width < 24 else (0, y + height)
    return panels


def dashboards() -> dict[str, Json]:
    nodes = {
        "name": "node",
        "label": "Node",
        "type": "query",
        "datasource": _SOURCE,
        "query": f"query_result({expand('count by (gpu_node) (<<DCGM_FI_DEV_GPU_TEMP>>)')})",
        "regex": '/gpu_node="([^"]+)"/',
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".+",
        "current": {"text": "All", "value": "$__all"},
    }
    return {
        name: {
            "uid": f"{NAME_PREFIX}{name}",
            "title": source["title"],
            "tags": ["gpu", "nvidia"],
            "schemaVersion": 39,
            "refresh": "1m",
            "time": {"from": "now-6h", "to": "now"},
            "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}, nodes]},
            "panels": _panels(source),
        }
        for name, source in shipped("dashboards").items()
    }


def alert_rules() -> Json:
    """A Prometheus rule file, which is also a PrometheusRule's spec."""
    rules = []
    for source in shipped("alerts"):
        query = expand(source["query"])
        rules.append(
            {
                "alert": source["alert"],
                "expr": " or ".join(f"{query} == {value}" for value in source.get("any_of", ())) or query,
                "for": source["for"],
                "labels": {"severity": source["severity"]},
                "annotations": {"summary": source["summary"], "description": source["description"]},
            }
        )
    return {"groups": [{"name": f"{NAME_PREFIX}gpu", "rules": rules}]}


def monitoring_objects(namespace: str, labels: Mapping[str, str], kinds: Collection[str]) -> list[Json]:
    """`kinds` are those of the Prometheus operator that the cluster serves."""

    def metadata(name: str, **more: str) -> Json:
        return {
            "name": f"{NAME_PREFIX}{name}",
            "namespace": namespace,
            "labels": {**more, **labels, PART_LABEL: "monitoring"},
        }

    objects = [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata(f"dashboard-{name}", grafana_dashboard="1"),
            "data": {f"{NAME_PREFIX}{name}.json": json.dumps(dashboard, indent=1)},
        }
        for name, dashboard in dashboards().items()
    ]
    if "PrometheusRule" in kinds:
        rule = {"apiVersion": PROMETHEUS_API, "kind": "PrometheusRule", "metadata": metadata("gpu-alerts")}
        objects.append({**rule, "spec": alert_rules()})
    return objects
