"""The shape of `report.json`. Every other report is drawn from it."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

from ...module_utils.findings import Finding
from ...module_utils.node.facts import GpuFacts
from .plan import AffectedWorkload, Conditions, Forecast, Hook, Pool
from .steps import LaterStep, ReportedClusterStep, Step

# `status` stands for pause, resume and abort too. These write no report.
Playbook = Literal["audit", "plan", "upgrade", "rollback", "stack", "cluster_audit", "status"]
PhaseName = Literal["waiting", "hooks", "drain", "packages", "reboot", "verify", "uncordon", "rollback", "failed"]

NodeStatus = Literal[
    # audit: the node's worst unwaived finding
    "ok",
    "warning",
    "error",
    # plan, and the changing playbooks under --check
    "work",
    "blocked",
    # upgrade, rollback and stack
    "done",
    "rolled_back",
    "failed",
    "in_progress",
    "not_started",
    # all but audit
    "current",
    "skipped",
    "deferred",
    # all
    "unknown",
]


class ReportFinding(Finding, total=False):
    blocks: bool  # it stops the plan
    fixed_by_plan: bool


# Maps each component's name to its version, and `cdi` to whether a CDI spec is there and none is stale.
Versions = dict[str, str | bool | None]


class ReportGpu(GpuFacts):
    generation: str | None
    mig_capable: bool | None


class Seconds(TypedDict):
    """The time from cordon to uncordon, and what it was spent on."""

    cordoned: float
    waiting: NotRequired[float]  # for its jobs to end
    drain: float
    packages: float
    boot: float
    ready: float  # waiting for the kubelet and the device plugin
    ours: float  # the rest, with the hooks


class Phase(TypedDict):
    """In seconds from the start of the run."""

    name: PhaseName
    start: float
    end: float | None  # None while it lasts


class ReportNode(TypedDict):
    node: str | None
    groups: list[str]
    status: NodeStatus
    note: str
    system: str | None
    gpus: list[ReportGpu]
    before: Versions | None
    after: Versions | None  # planned or, once the node has been changed, read from it; None in an audit
    steps: list[Step]
    drains: bool
    reboots: bool
    wave: int | None
    no_way_back: list[str]
    seconds: Seconds | None
    sharing: NotRequired[str]  # as in the plan
    # Only for a node that the run has reached. Pods are given as namespace/name.
    phases: NotRequired[list[Phase]]
    evicted: NotRequired[list[str]]
    awaited: NotRequired[list[str]]
    idle_gpu_hours: NotRequired[float]


class Verdict(TypedDict):
    ok: bool  # the exit code is zero
    headline: str


class ReportCluster(TypedDict):
    server: str
    gpu_nodes: int
    versions: dict[str, str]


class ReportDeadline(TypedDict):
    date: str
    component: str
    event: str
    nodes: int  # 0 where it is about the cluster


class Report(TypedDict):
    schema: int
    kind: Literal["report"]
    playbook: Playbook
    dry_run: bool  # nothing was, or would have been, changed
    created: str
    as_of: str
    verdict: Verdict
    error: str | None  # why the run ended early
    stale_after: NotRequired[str]  # only in a live run, which replaces the report before then
    cluster: ReportCluster | None
    findings: list[ReportFinding]
    nodes: dict[str, ReportNode]
    max_unavailable: int | None
    pools: NotRequired[dict[str, Pool]]
    workloads: NotRequired[list[AffectedWorkload]]  # as the plan found them
    hooks: NotRequired[list[Hook]]
    conditions: NotRequired[Conditions]
    forecast: NotRequired[Forecast]
    waves: list[list[str]]  # a forecast of the order
    seconds: NotRequired[float]  # how long the run has taken
    cluster_steps: list[ReportedClusterStep]
    later: list[LaterStep]
    deadlines: list[ReportDeadline]
    selinux: dict[str, Any] | None
