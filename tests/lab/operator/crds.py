"""The CRDs of the Operator, the Prometheus operator and Deckhouse, cut down to the fields that matter here."""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]

_ANY: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_TEXT, _SWITCH, _NUMBER = ({"type": kind} for kind in ("string", "boolean", "integer"))


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _definition(kind: str, plural: str, api_version: str, spec: Json, scope: str = "Cluster") -> Json:
    group, version = api_version.split("/")
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": _object(spec=spec, status=_ANY)}}],
        },
    }


def operator(*, has_dra: bool) -> list[Json]:
    sections = [
        "cdi",
        "daemonsets",
        "dcgmExporter",
        "devicePlugin",
        "driver",
        "gds",
        "migManager",
        "toolkit",
        "validator",
    ]
    policy = _object(
        **dict.fromkeys(sections + ["hostPaths"] * has_dra, _ANY),
        mig=_object(strategy=_TEXT | {"enum": ["none", "single", "mixed"]}),
    )
    cluster = _definition("GPUCluster", "gpuclusters", "nvidia.com/v1alpha1", _ANY)
    return [_definition("ClusterPolicy", "clusterpolicies", "nvidia.com/v1", policy), *[cluster] * has_dra]


def prometheus() -> list[Json]:
    kinds = ("PrometheusRule", "ServiceMonitor")
    return [_definition(kind, f"{kind.lower()}s", "monitoring.coreos.com/v1", _ANY, "Namespaced") for kind in kinds]


def deckhouse(*, custom_layouts: bool = True) -> list[Json]:
    slices = _list(_object(profile=_TEXT, count=_NUMBER))
    custom = {"customConfigs": _list(_object(index=_NUMBER, slices=slices))} if custom_layouts else {}
    gpu = _object(
        sharing=_TEXT | {"enum": ["Exclusive", "TimeSlicing", "MIG"]},
        exclusive=_object(),
        timeSlicing=_object(partitionCount=_NUMBER | {"minimum": 1, "maximum": 100, "default": 4}),
        mig=_object(partedConfig=_TEXT | {"default": "all-1g.5gb"}, **custom),
    )
    module = _object(enabled=_SWITCH, version=_NUMBER, settings=_ANY)
    return [
        _definition("NodeGroup", "nodegroups", "deckhouse.io/v1", _object(nodeType=_TEXT, gpu=gpu)),
        _definition("ModuleConfig", "moduleconfigs", "deckhouse.io/v1alpha1", module),
    ]
