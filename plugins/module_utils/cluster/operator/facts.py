"""What `cluster_info` returns about the GPU Operator, and so what a snapshot stores and the planner works with."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .names import Mode

Owner = Literal["helm", "argocd", "flux", "fleet", "helm-controller", "olm", "other", "unknown"]


class Components(TypedDict):
    """What the Operator runs on nodes. None where it is switched off, or is given by digest and not by version."""

    driver: str | None
    toolkit: str | None
    device_plugin: str | None


class HoldRecord(TypedDict):
    """A hold keeps the Operator from replacing its pods on nodes that are in service."""

    revision: int | None  # of the Helm release, before the first change
    restore: dict[str, Any]  # the values to put back at the end; None removes one
    awaited: dict[str, str]  # by component, the versions that a commit is to bring


class MonitoringObject(TypedDict):
    digest: str
    labels: dict[str, str]


class DeckhouseFacts(TypedDict):
    node_groups: dict[str, dict[str, Any]]  # name: spec.gpu, empty where it has none
    module_enabled: bool
    dra: bool


class _OptionalFacts(TypedDict, total=False):
    """Each is left out where it does not apply."""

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
    settings: dict[str, Any]  # by dotted key: those of settings.SETTINGS that have a value
    explicit: list[str]  # the settings that the release's own values hold, at that value
    patched: list[str]  # the settings that someone changed on the resource without Helm
    values_digest: str | None  # of the user's values, where we applied them to this revision
    toolkit_reads_file: bool  # RUNTIME_CONFIG_SOURCE
    plugin_configs: list[str]  # ours
    has_default_plugin_config: bool  # of the site; ours shares nothing
    mig_configs: dict[str, list[dict[str, Any]]] | None  # None where the Operator makes them to suit each GPU
    monitoring: dict[str, MonitoringObject]
    workloads: list[str] | None  # the users of `mode`; None where they were not asked for
    deckhouse: DeckhouseFacts | None


def blank_facts(namespace: str) -> OperatorFacts:
    """The facts of an Operator that is yet to be read or installed."""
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


def runs(facts: OperatorFacts | None, component: str) -> bool:
    """Whether the Operator is set to run the driver or the toolkit, of whatever version."""
    if facts is None or facts["platform"] != "operator":
        return False
    has_mode = component == "driver" or facts["mode"] == "device_plugin"
    return has_mode and facts["settings"].get(f"{component}.enabled") is not False


def running_versions(facts: OperatorFacts | None) -> dict[str, str]:
    """By component, the known versions of what the Operator runs on nodes."""
    return {name: version for name, version in facts["components"].items() if isinstance(version, str)} if facts else {}


def outdated_nodes_of(facts: OperatorFacts | None) -> set[str]:
    return set(facts.get("outdated", ())) if facts else set()


def hold_of(facts: OperatorFacts | None) -> HoldRecord | None:
    return facts.get("hold") if facts else None
