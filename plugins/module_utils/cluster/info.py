"""Everything that `cluster_info` reads."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from ..errors import RolloutError
from ..node.facts import Problem
from .addons import installed_addons
from .blockers import PdbIndex
from .client import BadSelector, Forbidden, Json, Kube, Unreachable
from .control import read_control
from .dra import claimed_devices, published_devices
from .driver_upgrades import driver_upgrade
from .facts import ClusterFacts, ClusterNode, Cordon
from .forecast import Fleet, forecast_drains
from .gpu_labels import has_gpu_label
from .memory import without_cycle_collection
from .node_annotations import is_cordoned, our_cordon, read_cordon_annotation, read_deferral
from .operator.monitoring import prometheus_kinds
from .operator.observe import operator_facts
from .pods import RUNNING, is_ready, nvidia_resources, selected_pods

DEFAULT_PARTS = ("nodes", "drain", "addons", "operator")
PARTS = (*DEFAULT_PARTS, "workloads", "rollout")


@without_cycle_collection()
def cluster_facts(
    kube: Kube, gather: Collection[str], inventory: Collection[str] = (), awaited: str | None = None
) -> ClusterFacts:
    """Reads the parts named in `gather`.

    Unreadable Nodes are an error. Any other part that cannot be read is listed in `problems`, and the rest is still
    returned.
    """
    facts = ClusterFacts(
        schema=1,
        kubernetes=kube.get("/version")["gitVersion"].removeprefix("v"),
        uid=kube.get("/api/v1/namespaces/kube-system")["metadata"]["uid"],
        server=kube.server,
        nodes={},
        drain={},
        addons={},
        operator=None,
        prometheus=[],
        problems=[],
    )
    problems = facts["problems"]
    if "nodes" in gather or "drain" in gather:
        fleet = read_fleet(kube, inventory, problems)
        facts["nodes"] = dict(fleet.nodes)
        if "drain" in gather:
            with _noting(problems, "drain", "Drains could not be forecast"):
                _add_forecast(kube, facts, fleet, awaited)
    if "addons" in gather:
        with _noting(problems, "kubernetes", "Add-on versions could not be read"):
            facts["addons"], unknown = installed_addons(kube)
            problems.extend(unknown)
    if "operator" in gather or "workloads" in gather:
        with _noting(problems, "gpu_operator", "The GPU Operator could not be read"):
            facts["prometheus"] = prometheus_kinds(kube)
            facts["operator"] = operator_facts(kube, workloads="workloads" in gather)
    if "rollout" in gather:
        # Without the right to read the Lease, a live run's cordons are reported as left behind. That is the safe side.
        with suppress(Forbidden):
            facts["rollout"] = read_control(kube)[0]
    return facts


@contextmanager
def _noting(problems: list[Problem], component: str, what: str) -> Iterator[None]:
    try:
        yield
    except (Unreachable, BadSelector):
        raise
    except RolloutError as error:
        problems.append(Problem(component=component, message=f"{what}. {error}"))


def read_fleet(kube: Kube, hosts: Collection[str], problems: list[Problem]) -> Fleet:
    """All Nodes. Those with a name or address in `hosts` count as GPU nodes in any case."""
    inventory = {name.strip().lower() for name in hosts}
    devices: dict[str, int] = {}
    with _noting(problems, "node", "ResourceSlices could not be read, so GPU nodes that use DRA may be missing"):
        devices = published_devices(kube)
    nodes, taints = {}, {}
    for item in kube.list("/api/v1/nodes"):
        node = _node_facts(item)
        name = node["name"]
        known_as = {name, name.partition(".")[0], *(address.lower() for address in node["addresses"])}
        node["gpu_node"] |= name in devices or not inventory.isdisjoint(known_as)
        if name in devices:
            node["devices"] = devices[name]
        if upgrade := driver_upgrade(node["labels"]):
            node["driver_upgrade"] = upgrade
        with _noting(problems, "node", f"If {name} is cordoned, that cordon is treated as someone else's"):
            if annotation := our_cordon(item):
                node["cordon"] = Cordon(
                    since=annotation.since,
                    holder=annotation.holder,
                    allocatable=annotation.allocatable,
                    failure=annotation.failure,
                    rollout=annotation.rollout,
                    waiting=annotation.waiting,
                )
            elif stale := read_cordon_annotation(item):
                node["stale_mark"], node["stale_failure"] = True, stale.failure
        nodes[name], taints[name] = node, item.get("spec", {}).get("taints", ())
    return Fleet(nodes, taints, devices)


def _node_facts(item: Json) -> ClusterNode:
    status, labels = item.get("status", {}), item["metadata"].get("labels", {})
    system = status.get("nodeInfo", {})
    return ClusterNode(
        name=item["metadata"]["name"],
        boot_id=system.get("bootID", ""),
        addresses=[entry["address"] for entry in status.get("addresses", ())],
        ready=is_ready(item),
        unschedulable=is_cordoned(item),
        cordon=None,
        gpu_node=bool(nvidia_resources(status.get("capacity"))) or has_gpu_label(labels),
        labels=labels,
        allocatable=nvidia_resources(status.get("allocatable")),
        kubelet=system.get("kubeletVersion", "").removeprefix("v"),
        runtime=system.get("containerRuntimeVersion", ""),
        os_image=system.get("osImage", ""),
        pods=0,
        gpu_pods=0,
        stale_mark=False,
        deferred=read_deferral(item),
    )


def _add_forecast(kube: Kube, facts: ClusterFacts, fleet: Fleet, awaited: str | None) -> None:
    result = forecast_drains(
        fleet,
        kube.list("/api/v1/pods", field_selector=RUNNING),
        PdbIndex.read(kube),
        claimed_devices(kube) if fleet.devices else {},
        selected_pods(kube, awaited) if awaited else (),
    )
    facts["drain"], facts["workloads"] = result.blockers, list(result.workloads.values())
    for name, node in facts["nodes"].items():
        node["pods"], node["gpu_pods"] = result.pods[name], result.gpu_pods[name]
