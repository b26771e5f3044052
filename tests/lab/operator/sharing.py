"""What the device plugin and the MIG manager make of their pods' ConfigMaps.

As with NVIDIA/k8s-device-plugin, the cluster's MIG strategy overrides a node's config. The layouts' names and format
are those of NVIDIA/mig-parted.
"""

from __future__ import annotations

import re
from collections import Counter

import yaml

from .api import Api
from .objects import Json, env

# For each GPU its instances' profiles, or None for a whole one.
Partition = list[list[str] | None]


def is_same(one: Partition, other: Partition) -> bool:
    return [gpu and sorted(gpu) for gpu in one] == [gpu and sorted(gpu) for gpu in other]


def _data(api: Api, pod: Json) -> dict[str, str] | None:
    for volume in pod["spec"]["volumes"]:
        if "configMap" in volume:
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/configmaps/{volume['configMap']['name']}"
            return dict(api.get(path)["data"])
    return None


def plugin_config(api: Api, pod: Json, key: str | None) -> Json:
    data, key = _data(api, pod), key or env(pod)["DEFAULT_CONFIG"]
    config: Json = yaml.safe_load(data[key]) if data and key else {"version": "v1"}
    return config | {"flags": {"migStrategy": env(pod)["MIG_STRATEGY"]}}


def partition(api: Api, pod: Json, layout: str, gpus: int) -> Partition | None:
    """None where there is no such layout."""
    if (data := _data(api, pod)) is None:
        if layout == "all-balanced":
            return [["1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb"]] * gpus
        if match := re.fullmatch(r"all-((\d)g\.(\d+)gb)", layout):
            return [[match[1]] * min(7 // int(match[2]), 80 // int(match[3]))] * gpus
        return [None] * gpus if layout == "all-disabled" else None
    entries = yaml.safe_load(data["config.yaml"])["mig-configs"].get(layout)
    found: Partition = [None] * gpus
    for entry in entries or ():
        if "0x20B510DE" in entry.get("device-filter", ["0x20B510DE"]):
            for index in range(gpus) if entry["devices"] == "all" else entry["devices"]:
                found[index] = list(Counter(entry["mig-devices"]).elements()) if entry["mig-enabled"] else None
    return found if entries else None
