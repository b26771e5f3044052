"""The shapes of what a run keeps in its store."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from ...module_utils.findings import Waiver
from ...module_utils.node.facts import NodeFacts
from ..model.plan import Pool
from ..model.report import NodeStatus, Phase, Playbook, Seconds, Versions
from ..model.steps import ClusterStep

Stage = Literal["before", "after"]


class Slots(TypedDict):
    """The state shared by the dispatcher, which schedules the nodes, and ansible-playbook, which runs their tasks."""

    open: bool  # more nodes may start
    active: list[str]  # the hosts that have a slot
    admitted: list[str]  # those of them that Ansible has yet to start
    lines: list[str]  # for the terminal, not yet shown
    question: str | None  # for the user, not yet asked
    answer: str | None


class State(TypedDict):
    playbook: Playbook
    dry_run: bool
    started: str
    pattern: str
    group_size: int
    variables: dict[str, Any]  # the fleet's
    error: str | None  # set once; from then on nothing new starts
    leased: bool
    failed: list[str]  # in this run
    kept: list[str]  # the hosts that stay cordoned to wait for their jobs, for the next run
    cluster_steps_done: list[Stage]
    slots: Slots


class Hosts(TypedDict):
    matching: list[str]  # rollout_hosts, whatever --limit says
    selected: list[str]
    awaited: list[str]  # an earlier run left them rebooting
    asking: list[str]  # their repositories have to be asked
    work: list[str]
    rolling: list[str]  # those with work that needs a drain, in the plan's order


class ClusterSteps(TypedDict):
    before: list[ClusterStep]
    after: list[ClusterStep]
    waivers: list[Waiver]
    consents: dict[str, bool]


class RollNode(TypedDict):
    """What the dispatcher has to know of a node from the plan and its settings."""

    name: str  # the Node's name, or else the inventory name
    node_class: str
    priority: int
    resumed: bool
    is_begun: bool  # an earlier run has changed it and was interrupted
    obstructed: bool
    boot_id: str | None
    rollout: str
    seconds: int  # that it is expected to take
    seconds_are_given: bool  # by the user, and so never lowered by what the run measures
    gpus: int
    allocatable: dict[str, int]  # what the Node has to advertise again afterwards
    has_hooks: bool  # before the drain
    evict_jobs: bool
    evict_bare_pods: bool
    delete_emptydir_data: bool
    selector: str | None  # of rollout_wait_for
    wait_timeout: int


class Roll(TypedDict):
    size: int
    forks: int
    k8s_nodes: list[str]  # all GPU Nodes
    pools: dict[str, Pool]
    pool_of: dict[str, str]  # by Node name, or by host without a cluster
    unreachable: list[str]
    down: list[str]
    failed_earlier: list[str]
    nodes: dict[str, RollNode]  # by host, in the plan's order


class Outcome(TypedDict):
    status: NodeStatus  # not_started also while it waits for its jobs
    note: str
    touched: bool  # something on the node may have changed
    after: Versions | None
    seconds: Seconds | None
    phases: list[Phase]
    evicted: list[str]
    awaited: list[str]
    idle_waiting: float  # GPU-seconds that its jobs left unused while it was cordoned for them


class Afterwards(TypedDict):
    facts: NodeFacts | None
    error: str | None


class Question(TypedDict):
    """What to look up in a node's package repositories."""

    needed: list[str]  # the components that the plan depends on
    others: list[str]  # those that are only checked for newer versions
    driver_flavor: str | None
    containerd_version: str | None


class CheckedHook(TypedDict):
    digest: str
    gaps: list[str]  # the files that it leaves out, since their names are templates
    files: dict[str, str]  # the checksum of each that it covers
    read_at: float
