"""The few Helm values that are read into the Operator's facts, and what they mean. Other values may be secret."""

from __future__ import annotations

from typing import Any

from ...version import find_version
from ..client import Json
from .facts import OperatorFacts
from .names import DEFAULT_MIG_CONFIG_MAP, MIG_CONFIG_NAME
from .values import lookup

UPDATE_STRATEGY = "daemonsets.updateStrategy"
AUTO_UPGRADE = "driver.upgradePolicy.autoUpgrade"
SETTINGS = (
    "cdi.enabled",
    "cdi.nriPluginEnabled",
    UPDATE_STRATEGY,
    "dcgmExporter.enabled",
    "dcgmExporter.serviceMonitor.additionalLabels",
    "dcgmExporter.serviceMonitor.enabled",
    "devicePlugin.config.default",
    "devicePlugin.config.name",
    "devicePlugin.enabled",
    "devicePlugin.version",
    "driver.enabled",
    "driver.nvidiaDriverCRD.enabled",
    AUTO_UPGRADE,
    "driver.usePrecompiled",
    "driver.version",
    "gds.enabled",
    "mig.strategy",
    "migManager.config.name",
    "migManager.enabled",
    "sandboxWorkloads.enabled",
    "toolkit.enabled",
    "toolkit.version",
)
# Elsewhere a ClusterPolicy's spec has the shape of the chart's values.
_SPEC_KEYS = {"driver.nvidiaDriverCRD.enabled": "driver.useNvidiaDriverCRD"}
# Earlier Operators take named MIG layouts from a fixed list, which lacks some.
GENERATES_MIG_CONFIGS = (26, 3)
_CDI_BY_DEFAULT = (25, 10)


def keeps_cdi_off(facts: OperatorFacts, values: object) -> bool:
    """Whether the site has switched CDI off. Before 25.10 it is off by default, which a chart upgrade changes."""
    if lookup(values, "cdi.enabled") is not None:
        return not lookup(values, "cdi.enabled")
    version = find_version(facts["version"] or "")
    is_set = "cdi.enabled" in facts["explicit"] or bool(version and version.parts >= _CDI_BY_DEFAULT)
    return is_set and facts["settings"].get("cdi.enabled") is False


def patched_settings(facts: OperatorFacts) -> dict[str, Any]:
    """The settings that someone changed on the resource without Helm, which Helm would undo or fail on."""
    return {key: value for key, value in facts["settings"].items() if key in facts["patched"]}


def is_default_mig_config(facts: OperatorFacts) -> bool:
    """Whether the MIG manager's ConfigMap has the name that CRDs up to 25.10 fill in.

    In the values of a later release, that name switches MIG discovery off.
    """
    return bool(facts["settings"].get(MIG_CONFIG_NAME) == DEFAULT_MIG_CONFIG_MAP)


def live_setting(resource: Json, key: str) -> Any:
    return lookup(resource.get("spec"), _SPEC_KEYS.get(key, key))


def reads_config_file(toolkit_env: object) -> bool:
    return isinstance(toolkit_env, list) and any(
        lookup(item, "name") == "RUNTIME_CONFIG_SOURCE" and str(lookup(item, "value")).startswith("file")
        for item in toolkit_env
    )
