"""The shape of `plan.json`."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict, cast

from ...module_utils.findings import Finding
from ...module_utils.node.components import COMPONENTS
from ...module_utils.shape import require_shape
from .documents import read_document
from .steps import ClusterStep, LaterStep, Step

Goal = Literal["upgrade", "rollback", "stack"]
Status = Literal["work", "current", "skipped", "deferred", "unknown", "blocked"]

# These put packages on the node, so they need a repository, a download and rollback packages.
PACKAGE_ACTIONS = ("install", "upgrade", "downgrade", "repair")
# The GPU Operator's pods are replaced, and with them the driver or the toolkit that they provide.
REPLACE = "replace"
# The node is drained and its hooks run, whether or not anything else is due.
MAINTENANCE = "maintenance"
# These disturb no workload.
QUIET_ACTIONS = ("pin", "refresh", "unmark")
# Begins the note of a node that is in a wave, and whose drain would be blocked as things stand.
EXPECTED_DEFERRAL = "Expected to be deferred:"


class NodePlan(TypedDict):
    node: str | None
    status: Status
    note: str  # why a node is skipped, deferred, unknown or blocked
    steps: list[Step]
    drains: bool
    reboots: bool
    wave: int | None
    no_way_back: list[str]
    # What the steps were derived from; an approved plan is stale for a node where this has changed.
    state: dict[str, Any]
    variables: dict[str, Any]
    sharing: NotRequired[str]  # rollout_sharing in words, as Ansible's precedence has resolved it for this host
    hooks: NotRequired[dict[str, list[str]]]  # the digests of each hook variable's files


class Pool(TypedDict):
    size: int
    max_unavailable: int


class AffectedWorkload(TypedDict):
    name: str  # Kind/namespace/name
    awaited: bool  # else its pods are evicted
    job: bool
    pods: int
    gpus: int
    hosts: list[str]


class Hook(TypedDict):
    variable: str
    file: str
    digest: str
    nodes: int


class Forecast(TypedDict):
    """The expected duration, without the waits for jobs, gates and confirmation."""

    seconds: int  # of work, with the soak
    gpu_hours: float  # out of service
    basis: str
    windows: NotRequired[int]  # how many maintenance windows it takes
    end: NotRequired[str]  # when it ends, given those windows


class Conditions(TypedDict):
    """When nodes may start."""

    windows: list[str]
    gates: dict[str, str]  # each one's query, by name


class Commit(TypedDict):
    """What the user has to commit for the GitOps tool that deploys the GPU Operator."""

    owner: str
    version: str
    values: dict[str, Any]


class Plan(TypedDict):
    schema: int
    kind: Literal["plan"]
    goal: Goal
    created: str
    as_of: str
    cluster: str | None  # its UID
    variables: dict[str, Any]
    helm_values: NotRequired[str | None]  # a digest of the user's Helm values
    max_unavailable: int
    before: list[ClusterStep]  # cluster steps before the node roll
    pools: NotRequired[dict[str, Pool]]
    workloads: NotRequired[list[AffectedWorkload]]
    hooks: NotRequired[list[Hook]]
    conditions: NotRequired[Conditions]
    forecast: NotRequired[Forecast]
    waves: list[list[str]]  # a forecast of the order
    after: list[ClusterStep]
    commit: NotRequired[Commit]  # for the Operator's owner, once the nodes are prepared
    later: list[LaterStep]
    blockers: list[Finding]
    nodes: dict[str, NodePlan]


def read_plan(path: str) -> Plan:
    """Reads a stored plan, and refuses one that is damaged."""
    document = read_document(path, "plan")
    require_shape(document, Plan, path)
    return cast(Plan, document)


def end_versions(steps: list[Step]) -> dict[str, str]:
    """By component, the version that the steps end at."""
    return {item["component"]: item["to"] for item in steps if item["component"] in COMPONENTS and item["to"]}


def host_versions(steps: list[Step]) -> dict[str, str]:
    """Like `end_versions`, but only for what is installed on the host."""
    return end_versions([item for item in steps if item["action"] != REPLACE])


def pod_step(steps: list[Step]) -> Step | None:
    """The step that replaces the GPU Operator's pods, if there is one."""
    return next((item for item in steps if (item["component"], item["action"]) == ("gpu_operator", REPLACE)), None)


def pod_versions(item: Step) -> dict[str, str]:
    """By component, what the GPU Operator's pods provide after that step."""
    return {component: str(version) for component, version in item["args"].items()}


def changed_components(steps: list[Step]) -> set[str]:
    return {item["component"] for item in steps if item["action"] in (*PACKAGE_ACTIONS, "configure", "restore")}
