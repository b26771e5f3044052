"""What the planner knows of the GPU stack on a cluster. Of the Helm values, only the few named here are read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from ...version import find_version
from ..client import Forbidden, Json, Kube, api_path
from . import deckhouse
from .hold import AUTO_UPGRADE, UPDATE_STRATEGY, Hold, HoldRecord
from .installed import Installed, controllers, find_installed, listed
from .monitoring import PROMETHEUS_API, MonitoringObject, monitoring_objects
from .names import DEFAULT_MIG_CONFIG_MAP, DRIVERS, MIG_CONFIG_NAME, MIG_FILE, OURS, VALUES_DIGEST, Mode
from .operand_pods import are_available, image_of, manager_may_uncordon, operands, outdated_nodes, with_role
from .owners import Owner, owner_of
from .unverified import Unverified
from .values import lookup, merged
from .workloads import GpuUsers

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


class Components(TypedDict):
    """What the Operator runs on nodes. None where it is switched off, or is given by digest and not by version."""

    driver: str | None
    toolkit: str | None
    device_plugin: str | None


class _OptionalFacts(TypedDict, total=False):
    unverified: bool  # a change of ours was cut off before it had passed
    hold: HoldRecord
    outdated: list[str]  # the nodes with pods of an earlier revision that wait to be deleted
    passive_driver_manager: bool  # a driver pod neither cordons nor uncordons, whatever autoUpgrade says
    site_drivers: list[str]  # NVIDIADriver resources other than the chart's
    images: dict[str, str]  # under OLM: of the driver and the toolkit, with no tag


class OperatorFacts(_OptionalFacts):
    platform: Literal["operator", "deckhouse"]
    version: str | None
    namespace: str
    release: str | None
    managed_by: Owner
    # Of the latest revision, as Helm names it. `revision` is the last one that was deployed.
    status: str | None
    revision: int | None
    ready: bool  # by its own status, but for `outdated` pods, and no change of ours is left unverified
    mode: Mode
    both_modes: bool
    moving_to: Mode | None  # a mode change was started and not finished
    components: Components
    driver_crd: bool
    mig_strategy: str | None
    gds: bool
    settings: dict[str, Any]  # SETTINGS, as they are in effect
    explicit: list[str]  # the settings that the release's own values hold, at that value
    patched: list[str]  # the settings that someone changed on the resource, past Helm
    values_digest: str | None  # of the user's values, where we applied them to this revision
    toolkit_reads_file: bool  # RUNTIME_CONFIG_SOURCE
    plugin_configs: list[str]  # ours
    has_default_plugin_config: bool  # of the site; ours shares nothing
    mig_configs: dict[str, list[Json]] | None  # None where the Operator makes them to suit each GPU
    monitoring: dict[str, MonitoringObject]
    workloads: list[str] | None  # the users of `mode`; None where they were not asked for
    deckhouse: deckhouse.DeckhouseFacts | None


def operator_facts(kube: Kube, *, workloads: bool = False) -> OperatorFacts | None:
    """None where the cluster has no GPU stack that we know. `workloads` reads every pod, and a mode change needs it."""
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


def blank_facts(namespace: str) -> OperatorFacts:
    return OperatorFacts(
        platform="operator",
        version=None,
        namespace=namespace,
        release=None,
        managed_by="other",
        status=None,
        revision=None,
        ready=False,
        mode="device_plugin",
        both_modes=False,
        moving_to=None,
        components=Components(driver=None, toolkit=None, device_plugin=None),
        driver_crd=False,
        mig_strategy=None,
        gds=False,
        settings={},
        explicit=[],
        patched=[],
        values_digest=None,
        toolkit_reads_file=False,
        plugin_configs=[],
        has_default_plugin_config=False,
        mig_configs=None,
        monitoring={},
        workloads=None,
        deckhouse=None,
    )


def runs(facts: Mapping[str, Any], component: str) -> bool:
    """Whether the Operator is set to run the driver or the toolkit, of whatever version."""
    has_mode = facts.get("platform") == "operator" and (component == "driver" or facts["mode"] == "device_plugin")
    return has_mode and facts["settings"].get(f"{component}.enabled") is not False


def keeps_cdi_off(facts: Mapping[str, Any], values: object) -> bool:
    """Whether the site has switched CDI off. Before 25.10 it is off by default, which a chart upgrade changes."""
    if lookup(values, "cdi.enabled") is not None:
        return not lookup(values, "cdi.enabled")
    version = find_version(facts.get("version") or "")
    is_set = "cdi.enabled" in facts.get("explicit", ()) or bool(version and version.parts >= _CDI_BY_DEFAULT)
    return is_set and facts["settings"].get("cdi.enabled") is False


def is_default_mig_config(facts: Mapping[str, Any]) -> bool:
    """Up to 25.10 the CRD fills this name in. In a later release's values it switches MIG discovery off."""
    return bool(facts["settings"].get(MIG_CONFIG_NAME) == DEFAULT_MIG_CONFIG_MAP)


def live_setting(resource: Json, key: str) -> Any:
    return lookup(resource.get("spec"), _SPEC_KEYS.get(key, key))


def reads_config_file(toolkit_env: object) -> bool:
    return isinstance(toolkit_env, list) and any(
        lookup(item, "name") == "RUNTIME_CONFIG_SOURCE" and str(lookup(item, "value")).startswith("file")
        for item in toolkit_env
    )


def prometheus_kinds(kube: Kube) -> list[str]:
    return sorted({"PrometheusRule", "ServiceMonitor"} & {item["kind"] for item in kube.resources(PROMETHEUS_API)})


def release_secret(namespace: str, release: str, revision: int) -> str:
    return api_path("v1", "secrets", namespace, f"sh.helm.release.v1.{release}.v{revision}")


def _of_operator(kube: Kube, installed: Installed) -> OperatorFacts:
    stored = installed.move or installed.release
    values = stored.values if stored else {}
    computed = merged(stored.chart_values, values) if stored else {}
    facts = blank_facts(stored.namespace if stored else "")
    if installed.move:
        facts["mode"], facts["moving_to"] = installed.move.source, installed.move.target
    elif installed.resources:
        facts["mode"] = next(iter(installed.resources))
    elif lookup(computed, "gpuCluster.deployCR"):
        facts["mode"] = "dra"
    resource = {} if installed.move else installed.resources.get(facts["mode"], {})
    facts["both_modes"] = len(installed.resources) > 1
    facts["ready"] = lookup(resource, "status.state") == "ready"
    facts["namespace"] = facts["namespace"] or lookup(resource, "status.namespace") or ""
    _add_release(kube, facts, installed, resource)
    _add_settings(kube, facts, resource, values, computed)
    effective = merged(computed, resource.get("spec") or {})
    facts["toolkit_reads_file"] = reads_config_file(lookup(effective, "toolkit.env"))
    default = lookup(effective, "devicePlugin.config.default")
    facts["has_default_plugin_config"] = bool(default) and not str(default).startswith(OURS)
    try:
        _add_what_runs(kube, facts, installed, resource)
        _add_sharing(kube, facts, values)
        facts["monitoring"] = monitoring_objects(kube)
        if facts["namespace"] and Unverified(kube, facts["namespace"]).excused() is not None:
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
    for key, role in (("driver", "driver"), ("toolkit", "container-toolkit"), ("device_plugin", "device-plugin")):
        for item in with_role(daemon_sets, role)[:1]:
            facts["components"][key] = facts["components"][key] or _tagged(item)  # type: ignore[literal-required]
            if key != "device_plugin" and facts["managed_by"] == "olm":
                facts.setdefault("images", {})[key] = _split_image(item)[0]
    if (drivers := with_role(daemon_sets, "driver")) and not any(map(manager_may_uncordon, drivers)):
        facts["passive_driver_manager"] = True
    if outdated := outdated_nodes(kube, daemon_sets):
        facts["outdated"] = outdated
        facts["ready"] = are_available(daemon_sets)


def _split_image(workload: Json) -> tuple[str, str]:
    """The name and the tag, which is empty where there is only a digest."""
    folder, slash, last = image_of(workload).partition("@")[0].rpartition("/")
    name, _colon, tag = last.partition(":")
    return folder + slash + name, tag


def _tagged(workload: Json) -> str | None:
    return _plain_version(_split_image(workload)[1])


def _add_release(kube: Kube, facts: OperatorFacts, installed: Installed, resource: Json) -> None:
    labels = lookup(resource, "metadata.labels") or {}
    stored, release = installed.move or installed.release, installed.release
    facts["version"] = _plain_version(stored.version if stored else labels.get("app.kubernetes.io/version"))
    if not installed.readable:
        facts["managed_by"] = "unknown"
    elif stored:
        facts["managed_by"] = "helm"
    if installed.move:
        facts["release"] = installed.move.release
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


def _add_sharing(kube: Kube, facts: OperatorFacts, values: Json) -> None:
    def data_of(component: str) -> Json | None:
        name = facts["settings"].get(f"{component}.config.name")
        if component == "migManager" and name in (None, DEFAULT_MIG_CONFIG_MAP):
            return _fixed_mig_list(kube, facts)
        if not name or not facts["namespace"]:
            return None
        found = kube.find(api_path("v1", "configmaps", facts["namespace"], name))
        return dict((found.get("data") if found else lookup(values, f"{component}.config.data")) or {})

    facts["plugin_configs"] = sorted(key for key in data_of("devicePlugin") or {} if key.startswith(OURS))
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


def _plain_version(tag: object) -> str | None:
    version = None if str(tag).startswith("sha256:") else find_version(str(tag))
    return version.text if version else None
