"""Points nodes at a device plugin config and a MIG layout, and confirms the outcome by what they offer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import RolloutError
from ..client import Json, Kube, api_path
from ..pods import is_ready, pods_on
from .gpu_nodes import allocatable_gpus, labels_of, wants_plugin
from .names import (
    EARLIER_MIG_CONFIG,
    EARLIER_PLUGIN_CONFIG,
    MIG_CONFIG_LABEL,
    MIG_OFF,
    MIG_STATE_LABEL,
    NODES,
    PLUGIN_CONFIG_LABEL,
)
from .values import lookup
from .waiting import Pending, wait_until_none
from .workloads import requests_gpus

_FEW_NODES = 10


@dataclass(frozen=True)
class NodeSharing:
    name: str
    plugin_config: str | None  # None keeps the label, and "" removes it
    mig_config: str | None
    allocatable: Mapping[str, int] | None  # None takes any GPUs

    def labels(self) -> dict[str, str | None]:
        wanted = {PLUGIN_CONFIG_LABEL: self.plugin_config, MIG_CONFIG_LABEL: self.mig_config}
        return {key: value or None for key, value in wanted.items() if value is not None}

    def is_served(self, node: Json) -> bool:
        offered = allocatable_gpus(node)
        return bool(offered) if self.allocatable is None else offered == self.allocatable

    def repartitions(self, node: Json) -> bool:
        labels = labels_of(node)
        is_applied = labels.get(MIG_CONFIG_LABEL) == self.mig_config and labels.get(MIG_STATE_LABEL) == "success"
        # Other counts are no sign of another layout while the plugin's config has yet to change.
        plugin_changes = self.plugin_config not in (None, labels.get(PLUGIN_CONFIG_LABEL, ""))
        return bool(self.mig_config) and not (is_applied and (plugin_changes or self.is_served(node)))


def earlier_sharing(labels: Mapping[str, str]) -> tuple[str, str]:
    """The device plugin config and the MIG layout to return to, also after an interrupted change."""
    if EARLIER_MIG_CONFIG in labels:
        return labels.get(EARLIER_PLUGIN_CONFIG, ""), labels[EARLIER_MIG_CONFIG]
    return labels.get(PLUGIN_CONFIG_LABEL, ""), labels.get(MIG_CONFIG_LABEL) or MIG_OFF


def read_node_sharing(entry: Mapping[str, Any]) -> NodeSharing:
    amounts = entry["allocatable"]
    if amounts is not None and not all(str(count).isdecimal() for count in amounts.values()):
        raise RolloutError(
            f"allocatable of {entry['name']} has a value that is not a whole number.", "Write {nvidia.com/gpu: 8}."
        )
    counts = None if amounts is None else {name: int(count) for name, count in amounts.items() if int(count)}
    return NodeSharing(entry["name"], entry["plugin_config"], entry["mig_config"], counts)


def apply_sharing(kube: Kube, wanted: Sequence[NodeSharing], timeout: float, check_mode: bool) -> Json:
    nodes = _read(kube, wanted)
    repartitioned = {item.name for item in wanted if item.repartitions(nodes[item.name])}
    for name in () if check_mode else repartitioned:
        _require_drained(kube, nodes[name])
    before = {item.name: {key: labels_of(nodes[item.name]).get(key) for key in item.labels()} for item in wanted}
    after = {item.name: item.labels() for item in wanted}
    changing = [item for item in wanted if item.name in repartitioned or before[item.name] != after[item.name]]
    result = {"changed": bool(changing), "diff": {"before": before, "after": after}}
    if not check_mode:
        for item in changing:
            _label(kube, item, nodes[item.name], item.name in repartitioned)
        try:
            fix = (
                "See the logs of the device plugin and the MIG manager on that node. To wait longer, raise "
                "rollout_verify_timeout (the module's timeout)."
            )
            wait_until_none(lambda: _unconfirmed(kube, wanted), timeout, "the new GPU sharing", fix)
        except RolloutError as error:
            error.details["changed"] = bool(changing)
            raise
        nodes = _read(kube, wanted)
        for item in wanted:
            if item.mig_config and EARLIER_MIG_CONFIG in labels_of(nodes[item.name]):
                earlier = dict.fromkeys((EARLIER_MIG_CONFIG, EARLIER_PLUGIN_CONFIG))
                kube.patch(f"{NODES}/{item.name}", {"metadata": {"labels": earlier}})
    return {**result, "allocatable": {name: allocatable_gpus(node) for name, node in nodes.items()}}


def _read(kube: Kube, wanted: Sequence[NodeSharing]) -> dict[str, Json]:
    names = {item.name for item in wanted}
    found = kube.list(NODES) if len(names) > _FEW_NODES else (kube.find(api_path("v1", "nodes", name=n)) for n in names)
    nodes = {node["metadata"]["name"]: node for node in found if node and node["metadata"]["name"] in names}
    if missing := names - nodes.keys():
        raise RolloutError(
            f"The cluster has no node {min(missing)}.", "Check rollout_node_name and rollout_kube_context."
        )
    return nodes


def _require_drained(kube: Kube, node: Json) -> None:
    """Raises unless the node is cordoned and has no GPU pod, since the MIG manager evicts none."""
    name = node["metadata"]["name"]
    users = [pod.key for pod in pods_on(kube, name) if requests_gpus(pod.spec) and not pod.finished]
    if users or not lookup(node, "spec.unschedulable"):
        why = f"pod {users[0]} uses its GPUs" if users else "it is not cordoned"
        raise RolloutError(
            f"The MIG layout of {name} cannot change while {why}.",
            "Drain the node first, or use the playbook gpufleet.rollout.stack, which drains it.",
        )


def _label(kube: Kube, item: NodeSharing, node: Json, repartitions: bool) -> None:
    labels = item.labels()
    if repartitions:
        # The state does not say which layout it is about. Once it is removed, whatever appears is about this one.
        labels[MIG_STATE_LABEL] = None
        labels[EARLIER_PLUGIN_CONFIG], labels[EARLIER_MIG_CONFIG] = earlier_sharing(labels_of(node))
    kube.patch(f"{NODES}/{item.name}", {"metadata": {"labels": labels}})
    if repartitions and labels_of(node).get(MIG_CONFIG_LABEL) == item.mig_config:
        # The manager acts when the label changes, or when it starts.
        for pod in pods_on(kube, item.name, "app=nvidia-mig-manager"):
            kube.delete(api_path("v1", "pods", pod.namespace, pod.name))


def _unconfirmed(kube: Kube, wanted: Sequence[NodeSharing]) -> list[Pending]:
    nodes = _read(kube, wanted)
    pending = []
    for item in wanted:
        node = nodes[item.name]
        state = labels_of(node).get(MIG_STATE_LABEL)
        if item.mig_config and state == "failed":
            raise RolloutError(
                f"The MIG manager could not apply {item.mig_config} on {item.name}.",
                "See the log of its nvidia-mig-manager pod. A change of MIG mode can need a reboot.",
                mig_failed=True,
            )
        if item.mig_config and state != "success":
            pending.append(
                Pending(f"the MIG manager on {item.name} " + (f"is {state}" if state else "reports no state"), 2)
            )
        elif not item.is_served(node) and (item.mig_config or item.plugin_config is None or _can_serve(node)):
            expected = _amounts(item.allocatable) if item.allocatable else "GPUs"
            pending.append(Pending(f"{item.name} offers {_amounts(allocatable_gpus(node))}, not {expected}"))
    return pending


def _can_serve(node: Json) -> bool:
    return is_ready(node) and wants_plugin(labels_of(node), "device_plugin")


def _amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(resources.items())) or "nothing"
