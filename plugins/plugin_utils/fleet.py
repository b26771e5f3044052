"""The view of a snapshot that the audit and the planner work on."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from ..module_utils.cluster.facts import ClusterFacts, ClusterNode
from ..module_utils.cluster.operator.facts import (
    OperatorFacts,
    Owner,
    hold_of,
    outdated_nodes_of,
    running_versions,
    runs,
)
from ..module_utils.cluster.operator.gpu_nodes import opts_out
from ..module_utils.cluster.operator.settings import keeps_cdi_off
from ..module_utils.errors import RolloutError
from ..module_utils.findings import Finding, Waiver
from ..module_utils.node.components import CHANGE_ORDER, COMPONENTS, facts_of
from ..module_utils.node.facts import NodeFacts, Offer, Problem
from ..module_utils.version import find_version
from .matrix import Matrix, compat_check, load_matrix, read_version
from .matrix.stack import read_stack
from .model.snapshot import Snapshot
from .settings import FleetSettings, NodeSettings, read_settings
from .settings.targets import is_named
from .settings.values import structure

Stack = dict[str, Any]
POOL_VARIABLES = ("rollout_node_name", "rollout_pool", "rollout_pool_max_unavailable")


@dataclass
class Node:
    host: str
    groups: list[str]
    settings: NodeSettings
    facts: NodeFacts | None
    error: str | None
    offers: dict[str, Offer] | None
    k8s_node: ClusterNode | None
    # The versions and modes that are evaluated against the matrix, as they are now.
    stack: Stack = field(default_factory=dict)
    # The components that the GPU Operator's pods provide, or will once they have started.
    from_operator: tuple[str, ...] = ()
    # The Operator's toolkit hands GPUs to containers as an NRI plugin, which needs no runtime in containerd's config.
    uses_nri: bool = False

    @property
    def known(self) -> NodeFacts:
        if self.facts is None:
            raise RolloutError(f"{self.host} could not be read: {self.error}")
        return self.facts

    @cached_property
    def gpu_ids(self) -> tuple[str, ...]:
        return tuple(sorted({gpu["device_id"] for gpu in self.known["gpus"]}))

    @cached_property
    def system(self) -> str:
        system = self.known["os"]
        return f"{system['id']} {system['version']} {system['arch']}"

    @cached_property
    def node_class(self) -> str:
        """The node's GPUs and OS. Nodes of one class count as identical, and each class has its own canary."""
        return f"{'+'.join(self.gpu_ids)}{' nvswitch' if self.known['nvswitch'] else ''} {self.system}"

    @property
    def cordoned_by_us(self) -> bool:
        """Whether a rollout has cordoned the Node for a drain or a change, and not only to wait for jobs."""
        return bool(self.k8s_node and self.k8s_node["cordon"]) and not self.is_waiting

    @property
    def is_waiting(self) -> bool:
        return self.k8s_node is not None and is_waiting(self.k8s_node)

    @property
    def has_failed(self) -> bool:
        return self.k8s_node is not None and has_failed(self.k8s_node)

    @property
    def is_unfinished(self) -> bool:
        """Whether the Node's annotation shows that an earlier run left it cordoned or failed."""
        return self.cordoned_by_us or self.has_failed

    @property
    def matches_k8s_node(self) -> bool:
        """Whether the Node has this host's boot ID, and so is the same machine."""
        return bool(self.k8s_node and self.facts and self.k8s_node["boot_id"] == self.facts["boot_id"])

    @property
    def name(self) -> str:
        """The Node's name, or the inventory name if there is no Node."""
        return self.k8s_node["name"] if self.k8s_node else self.host

    @property
    def machine(self) -> tuple[str, str]:
        return self.known["boot_id"], self.k8s_node["name"] if self.k8s_node else self.known["hostname"]


def is_waiting(k8s_node: ClusterNode) -> bool:
    """Whether we have cordoned it only to let its jobs finish."""
    return bool(k8s_node["cordon"] and k8s_node["cordon"].get("waiting"))


def has_failed(k8s_node: ClusterNode) -> bool:
    """Whether the Node's annotation records a failure. Only a run that verifies the node clears it, not an uncordon."""
    return bool(k8s_node["cordon"]["failure"] if k8s_node["cordon"] else k8s_node.get("stale_failure"))


class Fleet:
    def __init__(self, snapshot: Snapshot, settings: FleetSettings, as_of: date) -> None:
        self.snapshot, self.settings, self.as_of = snapshot, settings, as_of
        self.cluster = snapshot["cluster"]
        self.operator: OperatorFacts | None = self.cluster["operator"] if self.cluster else None
        self.matrix: Matrix = load_matrix(settings.matrix_overlay or None)
        self.stack = _cluster_stack(self.cluster)
        if self.operator and keeps_cdi_off(self.operator, self.helm_values):
            self.stack["cdi"] = False
        self.goals = _goals(self.matrix, settings)
        self._k8s_nodes = self.cluster["nodes"] if self.cluster else {}
        self._evaluated: dict[str, list[Finding]] = {}
        self.nodes = {node.host: node for node in self._read_nodes()}

    @property
    def operator_owner(self) -> Owner | None:
        """What deploys the GPU Operator. None without one, as on Deckhouse."""
        return self.operator["managed_by"] if self.operator and self.operator["platform"] == "operator" else None

    @cached_property
    def helm_values(self) -> Any:
        """The Helm values in rollout_operator_options. A snapshot does not store them."""
        return structure(self.settings.operator_options.get("values"))

    @cached_property
    def waivers(self) -> list[Waiver]:
        """The waivers for findings about the cluster: those of the run, and those of every selected node."""
        lists = [read_settings(NodeSettings, self.snapshot["variables"]).waivers]
        lists += [node.settings.waivers for node in self.nodes.values()]
        return list({(waiver["id"], waiver["until"]): waiver for waivers in lists for waiver in waivers}.values())

    @cached_property
    def gpu_k8s_nodes(self) -> dict[str, ClusterNode]:
        """All the cluster's GPU nodes, whatever --limit says."""
        selected = {node.k8s_node["name"] for node in self.nodes.values() if node.k8s_node}
        return {
            name: k8s_node for name, k8s_node in self._k8s_nodes.items() if k8s_node["gpu_node"] or name in selected
        }

    @cached_property
    def others(self) -> dict[str, NodeSettings]:
        """The settings of hosts outside --limit: by Node name where the cluster has one for them, else by host."""
        others = {host: self._node_settings(host, given) for host, given in self.snapshot.get("others", {}).items()}
        k8s_nodes = {host: self._k8s_node(host, settings, None) for host, settings in others.items()}
        return {k8s_node["name"] if k8s_node else host: others[host] for host, k8s_node in k8s_nodes.items()}

    @cached_property
    def is_right_cluster(self) -> bool:
        return any(node.matches_k8s_node for node in self.nodes.values())

    @cached_property
    def classes_on_new_pods(self) -> set[str]:
        """The node classes in which an earlier run has already given a node the GPU Operator's new pods."""
        outdated = outdated_nodes_of(self.operator)
        nodes = self.nodes.values() if outdated and hold_of(self.operator) else ()
        return {n.node_class for n in nodes if n.from_operator and n.name not in outdated and not n.is_unfinished}

    @cached_property
    def first_names(self) -> dict[tuple[str, str], str]:
        """By machine, the first inventory host that refers to it."""
        return {node.machine: host for host, node in reversed(self.nodes.items()) if node.facts}

    @property
    def live_holder(self) -> str:
        """Who runs a rollout at present, unless that is this run."""
        return self.cluster["rollout"]["holder"] if self.cluster and "rollout" in self.cluster else ""

    @property
    def size(self) -> int:
        """The number of nodes that a percentage refers to."""
        return len(self.gpu_k8s_nodes) if self.cluster else self.snapshot["group_size"]

    def evaluate(self, stack: Stack) -> list[Finding]:
        """Evaluates a stack against the matrix, and returns findings with no subject or waiver.

        The result is cached and shared by identical nodes, so callers must not change it.
        """
        key = repr(sorted(stack.items()))
        if key not in self._evaluated:
            self._evaluated[key] = compat_check(self.matrix, stack, self.as_of)
        return self._evaluated[key]

    @cached_property
    def _by_boot_id(self) -> dict[str, ClusterNode]:
        return {k8s_node["boot_id"]: k8s_node for k8s_node in self._k8s_nodes.values() if k8s_node["boot_id"]}

    @cached_property
    def _by_address(self) -> dict[str, ClusterNode]:
        return {address: k8s_node for k8s_node in self._k8s_nodes.values() for address in k8s_node["addresses"]}

    def _k8s_node(self, host: str, settings: NodeSettings, facts: NodeFacts | None) -> ClusterNode | None:
        name = settings.node_name
        names = [name] if name else [host, host.split(".")[0], *([facts["hostname"]] if facts else [])]
        k8s_node = next((self._k8s_nodes[n.lower()] for n in names if n.lower() in self._k8s_nodes), None)
        # Nodes that are containers on one machine share a boot ID, so a name that agrees with it goes first.
        if facts and not name and not (k8s_node and k8s_node["boot_id"] == facts["boot_id"]):
            k8s_node = self._by_boot_id.get(facts["boot_id"], k8s_node)
        return k8s_node or (None if name else self._by_address.get(host))

    def _read_nodes(self) -> Iterator[Node]:
        settings: dict[str, NodeSettings] = {}
        for host, entry in self.snapshot["nodes"].items():
            key = json.dumps(entry["variables"], sort_keys=True, default=str)
            if key not in settings:
                settings[key] = self._node_settings(host, entry["variables"])
            facts = entry["facts"]
            k8s_node = self._k8s_node(host, settings[key], facts)
            if facts and k8s_node and (doubt := _runtime_mismatch(facts, k8s_node)):
                facts = {**facts, "problems": [*facts["problems"], Problem(component="containerd", message=doubt)]}
            node = Node(host, entry["groups"], settings[key], facts, entry["error"], entry["offers"], k8s_node)
            if facts:
                node.stack, node.from_operator = self._node_stack(node), self._from_operator(node)
                node.uses_nri = bool(self.operator and self.operator["settings"].get("cdi.nriPluginEnabled") is True)
            yield node

    def _node_settings(self, host: str, variables: Mapping[str, Any]) -> NodeSettings:
        try:
            settings = read_settings(NodeSettings, variables)
            for component in (*CHANGE_ORDER, "cuda"):
                wanted = getattr(settings, component)
                if wanted is not None and is_named(wanted):
                    read_version(self.matrix, component, wanted, f"rollout_{component}")
        except RolloutError as error:
            raise RolloutError(f"{host}: {error.cause}", error.fix) from None
        return settings

    def _from_operator(self, node: Node) -> tuple[str, ...]:
        sections = {name: facts_of(node.known, name) for name in COMPONENTS if COMPONENTS[name].is_operand}
        owners = {name: section["owner"] for name, section in sections.items() if section}
        labels = node.k8s_node["labels"] if node.k8s_node else {}
        return tuple(
            name
            for name, owner in owners.items()
            if owner == "operator" or (owner == "none" and runs(self.operator, name) and not opts_out(labels, name))
        )

    def _node_stack(self, node: Node) -> Stack:
        facts = node.known
        driver, bundled = facts["driver"], running_versions(self.operator)
        stack: Stack = {**self.stack, **_readable({"toolkit": bundled.get("toolkit")}), **node_versions(facts)}
        if node.settings.cuda is not None:
            stack["cuda"] = node.settings.cuda
        if node.gpu_ids:
            # The lowest ID is the oldest GPU, which sets the limits.
            stack["gpu"] = f"10de:{node.gpu_ids[0]}"
            modes = {gpu["mig_mode"] == "enabled" for gpu in facts["gpus"]}
            stack["mig"] = "mixed" if len(modes) == 2 else "single" if True in modes else "none"
        if driver["cdmm"] is not None:
            stack["cdmm"] = driver["cdmm"]
        if "nvidia_fs" in driver["extra_modules"]:
            stack["gds"] = True
        return stack


def _runtime_mismatch(facts: NodeFacts, k8s_node: ClusterNode) -> str | None:
    """Says how the runtime that the Node reports differs from the one found on the host, if it does."""
    journal, found = facts["journal"], facts["containerd"] or facts["crio"]
    is_changing = journal is not None and journal["state"] in ("changing", "restoring")
    name, _, version = k8s_node["runtime"].partition("://")
    is_reported = any(problem["component"] == "containerd" for problem in facts["problems"])
    if not name or name == "Unknown" or is_changing or is_reported:
        return None
    reported = f"The Node reports the runtime {k8s_node['runtime']}"
    if found is None:
        return f"{reported}, but that runtime was not found on the host. The upgrade will not install a second runtime."
    containerd = facts["containerd"]
    if containerd is None or containerd["source"] == "embedded" or facts["kubelet"]["running"] or not k8s_node["ready"]:
        return None
    # The Node is Ready through a kubelet that we cannot see, so containerd.service was only a guess.
    running = find_version(containerd["running_version"] or "")
    if name == "containerd" and containerd["cri_serving"] and running == find_version(version):
        return None
    return f"{reported}, which is not {containerd['binary']}, and the host's kubelet was not found."


def node_versions(facts: NodeFacts) -> dict[str, str]:
    """The versions on the node, by their key in the matrix."""
    versions = {name: item.version(section) for name, item in COMPONENTS.items() if (section := facts_of(facts, name))}
    return _readable({**versions, "crio": facts["crio"] and facts["crio"]["version"]})


def _readable(versions: Mapping[str, Any]) -> dict[str, str]:
    found = {key: find_version(str(value)) for key, value in versions.items() if value}
    return {key: version.text for key, version in found.items() if version}


def _cluster_stack(cluster: ClusterFacts | None) -> Stack:
    if cluster is None:
        return {}
    operator = cluster["operator"]
    versions = {
        **cluster["addons"],
        "kubernetes": cluster["kubernetes"],
        "gpu_operator": operator["version"] if operator else None,
        "device_plugin": running_versions(operator).get("device_plugin") or cluster["addons"].get("device_plugin"),
    }
    stack: Stack = _readable(versions)
    if operator:
        stack |= {"mode": operator["mode"], **({"gds": True} if operator["gds"] else {})}
    return stack


def _goals(matrix: Matrix, settings: FleetSettings) -> dict[str, str]:
    """The cluster versions that the user named."""
    goals = {}
    for component, key, value in (
        ("kubernetes", "rollout_kubernetes", settings.kubernetes),
        ("gpu_operator", "rollout_operator", settings.operator),
    ):
        if value is not None:
            goals[component] = read_version(matrix, component, value, key).text
    addons = read_stack(matrix, settings.addons, "rollout_addons").versions
    if ours := addons.keys() & {*COMPONENTS, "gpu_operator", "kubernetes", "cuda"}:
        raise RolloutError(
            f"rollout_addons: {min(ours)} is not an add-on.",
            "Remove it there, and set its own rollout_ variable instead.",
        )
    return {**{key: version.text for key, version in addons.items()}, **goals}
