"""Reads the GPU Operator's facts from a cluster."""

from __future__ import annotations

from typing import Literal

from ...version import find_version
from ..client import Forbidden, Json, Kube
from . import deckhouse
from .facts import Components, OperatorFacts, blank_facts, runs
from .hold import Hold
from .installed import Installed, controllers, find_installed, listed, release_secret
from .monitoring import monitoring_objects
from .names import DRIVERS, MIG_CONFIG_NAME, NAME_PREFIX, VALUES_DIGEST
from .operand_pods import are_available, image_of, manager_may_uncordon, operands, outdated_nodes, with_role
from .owners import owner_of
from .settings import SETTINGS, is_default_mig_config, live_setting, reads_config_file
from .sharing_configs import add_sharing_configs
from .unverified import Unverified
from .values import lookup, merged
from .workloads import GpuUsers

_ROLES: dict[Literal["driver", "toolkit", "device_plugin"], str] = {
    "driver": "driver",
    "toolkit": "container-toolkit",
    "device_plugin": "device-plugin",
}


def operator_facts(kube: Kube, *, workloads: bool = False) -> OperatorFacts | None:
    """None without a GPU Operator or Deckhouse. `workloads` reads every pod, which only a mode change needs."""
    installed = find_installed(kube)
    platform = None if installed else deckhouse.deckhouse_facts(kube)
    if installed:
        facts = _of_operator(kube, installed)
    elif platform:
        facts = blank_facts(deckhouse.NAMESPACE)
        facts["platform"], facts["deckhouse"], facts["ready"] = "deckhouse", platform, True
        facts["mode"] = "dra" if platform["dra"] else "device_plugin"
    else:
        return None
    if workloads:
        facts["workloads"] = GpuUsers(kube, facts["mode"], facts["namespace"]).workloads()
    return facts


def _of_operator(kube: Kube, installed: Installed) -> OperatorFacts:
    stored = installed.mode_change or installed.release
    values = stored.values if stored else {}
    computed = merged(stored.chart_values, values) if stored else {}
    facts = blank_facts(stored.namespace if stored else "")
    if installed.mode_change:
        facts["mode"], facts["moving_to"] = installed.mode_change.source, installed.mode_change.target
    elif installed.resources:
        facts["mode"] = next(iter(installed.resources))
    elif lookup(computed, "gpuCluster.deployCR"):
        facts["mode"] = "dra"
    resource = {} if installed.mode_change else installed.resources.get(facts["mode"], {})
    facts["both_modes"] = len(installed.resources) > 1
    facts["ready"] = lookup(resource, "status.state") == "ready"
    facts["namespace"] = facts["namespace"] or lookup(resource, "status.namespace") or ""
    _add_release(kube, facts, installed, resource)
    _add_settings(kube, facts, resource, values, computed)
    effective = merged(computed, resource.get("spec") or {})
    facts["toolkit_reads_file"] = reads_config_file(lookup(effective, "toolkit.env"))
    default = lookup(effective, "devicePlugin.config.default")
    facts["has_default_plugin_config"] = bool(default) and not str(default).startswith(NAME_PREFIX)
    try:
        _add_what_runs(kube, facts, installed, resource)
        add_sharing_configs(kube, facts, values)
        facts["monitoring"] = monitoring_objects(kube)
        if facts["namespace"] and Unverified(kube, facts["namespace"]).exempt() is not None:
            facts["ready"], facts["unverified"] = False, True
        if facts["namespace"] and (hold := Hold(kube, facts["namespace"]).read()):
            facts["hold"] = hold
    except Forbidden:
        facts["managed_by"] = "unknown"
    return facts


def _add_what_runs(kube: Kube, facts: OperatorFacts, installed: Installed, resource: Json) -> None:
    """Under OLM the resource names no version, and under GitOps what is committed may not have arrived."""
    deployments = controllers(kube, facts["namespace"] or None)
    facts["namespace"] = facts["namespace"] or next((item["metadata"]["namespace"] for item in deployments), "")
    daemon_sets = operands(kube, facts["namespace"]) if facts["namespace"] else []
    facts["managed_by"] = owner_of(kube, installed.release, [resource, *deployments]) or facts["managed_by"]
    if facts["managed_by"] != "helm" and deployments:
        csv = (lookup(deployments[0], "metadata.labels") or {}).get("olm.owner", "").partition(".")[2]
        facts["version"] = _tagged(deployments[0]) or _plain_version(csv) or facts["version"]
    for key, role in _ROLES.items():
        for item in with_role(daemon_sets, role)[:1]:
            facts["components"][key] = facts["components"][key] or _tagged(item)
            if key != "device_plugin" and facts["managed_by"] == "olm":
                facts.setdefault("images", {})[key] = _split_image(item)[0]
    if (drivers := with_role(daemon_sets, "driver")) and not any(map(manager_may_uncordon, drivers)):
        facts["passive_driver_manager"] = True
    if outdated := outdated_nodes(kube, daemon_sets):
        facts["outdated"] = outdated
        facts["ready"] = are_available(daemon_sets)


def _split_image(workload: Json) -> tuple[str, str]:
    """The name and the tag, which is empty where there is only a digest."""
    repository, slash, last = image_of(workload).partition("@")[0].rpartition("/")
    name, _colon, tag = last.partition(":")
    return repository + slash + name, tag


def _tagged(workload: Json) -> str | None:
    return _plain_version(_split_image(workload)[1])


def _add_release(kube: Kube, facts: OperatorFacts, installed: Installed, resource: Json) -> None:
    labels = lookup(resource, "metadata.labels") or {}
    stored, release = installed.mode_change or installed.release, installed.release
    facts["version"] = _plain_version(stored.version if stored else labels.get("app.kubernetes.io/version"))
    if not installed.readable:
        facts["managed_by"] = "unknown"
    elif stored:
        facts["managed_by"] = "helm"
    if installed.mode_change:
        facts["release"] = installed.mode_change.release
    elif release:
        facts["release"], facts["status"] = release.name, release.status
        facts["revision"] = release.revision if release.deployed else None
        secret = kube.find(release_secret(release.namespace, release.name, release.revision))
        facts["values_digest"] = (lookup(secret, "metadata.annotations") or {}).get(VALUES_DIGEST)


def _add_settings(kube: Kube, facts: OperatorFacts, resource: Json, values: Json, computed: Json) -> None:
    live = {key: live_setting(resource, key) for key in SETTINGS}
    if live["driver.nvidiaDriverCRD.enabled"] or facts["mode"] == "dra":
        drivers = list(listed(kube, DRIVERS))
        default = next((item for item in drivers if item["metadata"]["name"] == "default"), None)
        live["driver.version"] = lookup(default, "spec.version")
        if others := sorted(item["metadata"]["name"] for item in drivers if item is not default):
            facts["site_drivers"] = others
        if facts["mode"] == "dra" and not computed:
            live["driver.enabled"] = bool(drivers)
    settings = {key: lookup(computed, key) if value is None else value for key, value in live.items()}
    settings = {key: value for key, value in settings.items() if value not in (None, "", {})}
    facts["settings"] = settings
    facts["explicit"] = [key for key, value in settings.items() if str(lookup(values, key)) == str(value)]
    facts["patched"] = [key for key, value in settings.items() if computed and str(lookup(computed, key)) != str(value)]
    if is_default_mig_config(facts) and MIG_CONFIG_NAME in facts["patched"]:
        facts["patched"].remove(MIG_CONFIG_NAME)
    facts["driver_crd"] = bool(settings.get("driver.nvidiaDriverCRD.enabled"))
    facts["gds"] = bool(settings.get("gds.enabled"))

    def running(name: str) -> str | None:
        return _plain_version(settings.get(f"{name}.version")) if runs(facts, name) else None

    facts["components"] = Components(
        driver=running("driver"), toolkit=running("toolkit"), device_plugin=running("devicePlugin")
    )
    facts["mig_strategy"] = settings.get("mig.strategy") if facts["mode"] == "device_plugin" else None


def _plain_version(tag: object) -> str | None:
    version = None if str(tag).startswith("sha256:") else find_version(str(tag))
    return version.text if version else None
