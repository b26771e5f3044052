"""Reads the device plugin configs and the MIG layouts that the Operator offers to nodes."""

from __future__ import annotations

from ...version import find_version
from ..client import Json, Kube, api_path
from .facts import OperatorFacts
from .names import DEFAULT_MIG_CONFIG_MAP, MIG_FILE, NAME_PREFIX
from .settings import GENERATES_MIG_CONFIGS
from .values import lookup


def add_sharing_configs(kube: Kube, facts: OperatorFacts, values: Json) -> None:
    def data_of(component: str) -> Json | None:
        name = facts["settings"].get(f"{component}.config.name")
        if component == "migManager" and name in (None, DEFAULT_MIG_CONFIG_MAP):
            return _fixed_mig_list(kube, facts)
        if not name or not facts["namespace"]:
            return None
        found = kube.find(api_path("v1", "configmaps", facts["namespace"], name))
        return dict((found.get("data") if found else lookup(values, f"{component}.config.data")) or {})

    facts["plugin_configs"] = sorted(key for key in data_of("devicePlugin") or {} if key.startswith(NAME_PREFIX))
    mig = data_of("migManager")
    facts["mig_configs"] = None if mig is None else _mig_configs(mig.get(MIG_FILE, ""))


def _fixed_mig_list(kube: Kube, facts: OperatorFacts) -> Json | None:
    version = find_version(facts["version"] or "")
    if version is None or version.parts[:2] >= GENERATES_MIG_CONFIGS or not facts["namespace"]:
        return None
    data: Json | None = lookup(
        kube.find(api_path("v1", "configmaps", facts["namespace"], DEFAULT_MIG_CONFIG_MAP)), "data"
    )
    return data


def _mig_configs(text: str) -> dict[str, list[Json]]:
    import yaml  # The kubernetes client depends on it.

    try:
        configs = lookup(yaml.safe_load(text), "mig-configs")
    except (yaml.YAMLError, RecursionError):
        return {}
    fields = ("devices", "device-filter", "mig-enabled", "mig-devices")
    return {
        str(name): [{key: entry[key] for key in fields if key in entry} for entry in entries if isinstance(entry, dict)]
        for name, entries in (configs.items() if isinstance(configs, dict) else ())
        if isinstance(entries, list)
    }
