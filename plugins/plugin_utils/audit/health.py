"""The health of each node's GPUs and links, and who has its GPUs open."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...module_utils.findings import Finding, Severity, finding, unknown
from ...module_utils.node.fabric import is_healthy
from ...module_utils.node.facts import GpuHealth, Health, NodeFacts, RdmaPort
from ...module_utils.node.gpus import UNREADABLE_FIX
from ...module_utils.node.health import cuda, faults
from ...module_utils.node.health.faults import Fault
from ...module_utils.node.holders import name_holder
from ...module_utils.phrases import some
from ..fleet import Fleet, Node

# The finding for the faults of each check.
IDS = {
    "ecc": "gpu-ecc-errors",
    "row-remap": "gpu-row-remap",
    "recovery": "gpu-recovery-action",
    "xid": "gpu-fatal-xid",
    "pcie": "gpu-pcie-narrow",
    "nvlink": "gpu-nvlink-degraded",
    "rdma": "rdma-port-degraded",
    "gpudirect": "gpudirect-module-not-loaded",
    "cuda": "cuda-does-not-start",
}
_Rates = dict[tuple[str | None, int], float]


def health_findings(fleet: Fleet) -> Iterator[Finding]:
    nodes = [node for node in fleet.nodes.values() if node.facts]
    usual = _usual_rates(nodes)
    for node in nodes:
        yield from _holders(node)
        if health := node.known.get("health"):
            yield from _findings(node, health, usual.get(node.host, {}))


def _findings(node: Node, health: Health, usual: _Rates) -> Iterator[Finding]:
    """Reports a fault that breaks the node or keeps it cordoned as an error, and a suspicious link as a warning."""
    facts, baseline = node.known, node.known.get("health_baseline")
    broken, doubtful = [*faults.present_faults(health), *_cuda(facts, health)], []
    if baseline:
        worse = [*faults.worse_gpu_links(health, baseline), *faults.worse_ports(health, baseline)]
        if baseline["held"]:
            broken += [*faults.new_ecc_errors(health, baseline), *worse]
        else:
            doubtful += worse
    reported = {fault.check for fault in (*broken, *doubtful)}
    doubtful += (
        fault
        for fault in (*_outlier_gpus(facts, health), *_outlier_ports(health, usual))
        if fault.check not in reported
    )
    grades: dict[Severity, list[Fault]] = {"error": broken, "warning": doubtful}
    for severity, found in grades.items():
        for check in dict.fromkeys(fault.check for fault in found):
            alike = [fault for fault in found if fault.check == check]
            message = some([fault.message for fault in alike], 4, " ")
            yield finding(IDS[check], severity, "node", node.host, message, alike[0].fix)
    if health["unreadable"]:
        yield unknown("node-health-unreadable", "node", node.host, " ".join(health["unreadable"]), UNREADABLE_FIX)


def _cuda(facts: NodeFacts, health: Health) -> Iterator[Fault]:
    """Reports a CUDA failure, unless it is due to an NVLink fabric that has its own finding or awaits a partition."""
    has_fabric = all(is_healthy(gpu["fabric"], partitioned=False) for gpu in facts["gpus"] if gpu["fabric"])
    if "cuda_error" in health and has_fabric and not facts.get("fabric_partitioned"):
        yield Fault("cuda", f"CUDA does not work: {health['cuda_error']}", cuda.FIX)


def _outlier_gpus(facts: NodeFacts, health: Health) -> Iterator[Fault]:
    """Reports GPUs with fewer PCIe lanes or NVLinks than another GPU of the same model in the node.

    What all of them lack is taken to be the design of the machine.
    """
    models = {gpu["address"]: gpu["device_id"] for gpu in facts["gpus"]}
    by_model: dict[str | None, list[GpuHealth]] = defaultdict(list)
    for gpu in health["gpus"]:
        by_model[models.get(gpu["address"])].append(gpu)
    for gpus in by_model.values():
        lanes, links = max(gpu["pcie_width"] or 0 for gpu in gpus), max(gpu["nvlinks"] or 0 for gpu in gpus)
        for gpu in gpus:
            name, width, active = f"GPU {gpu['address']}", gpu["pcie_width"], gpu["nvlinks"]
            if width and width < min(lanes, gpu["pcie_max_width"] or 0) and not gpu["idle"]:
                yield Fault(
                    "pcie", f"{name} has {width} PCIe lanes, but another GPU in the node has {lanes}.", faults.PCIE_FIX
                )
            # Cards are bridged in pairs, so one may have no link at all.
            if active is not None and active < links and (active or facts["nvswitch"]):
                message = f"{name} has {active} active NVLinks, but another GPU in the node has {links}."
                yield Fault("nvlink", message, faults.NVLINK_FIX)
            if gpu["fabric_faults"]:
                yield Fault("nvlink", faults.describe_fabric(gpu), faults.NVLINK_FIX)


def _rate(port: RdmaPort) -> float:
    return (port["rate"] or 0) if faults.is_active(port) else 0


def _usual_rates(nodes: list[Node]) -> dict[str, _Rates]:
    """By host, the rate that each port has on more than half of the nodes with the same groups, GPUs and ports."""
    peers: dict[object, dict[str, _Rates]] = defaultdict(dict)
    for node in nodes:
        if (health := node.known.get("health")) and health["ports"]:
            rates = {(port["address"], port["port"]): _rate(port) for port in health["ports"]}
            peers[(*node.groups, node.node_class, frozenset(rates))][node.host] = rates
    usual: dict[str, _Rates] = {}
    for hosts in peers.values():
        counts = Counter(item for rates in hosts.values() for item in rates.items())
        majority = {key: rate for (key, rate), count in counts.items() if 2 * count > len(hosts)}
        usual |= dict.fromkeys(hosts, majority)
    return usual


def _outlier_ports(health: Health, usual: _Rates) -> Iterator[Fault]:
    for port in health["ports"]:
        if _rate(port) < (rate := usual.get((port["address"], port["port"]), 0)):
            state = f"runs at {_rate(port):g} Gb/s" if _rate(port) else f"is {port['state']} ({port['physical_state']})"
            message = f"{faults.name_port(port)} {state}, but runs at {rate:g} Gb/s on most identical nodes."
            yield Fault("rdma", message, faults.port_fix(port))


def _holders(node: Node) -> Iterator[Finding]:
    holders = node.known.get("gpu_holders")
    if not (holders and holders["listed"]):
        return
    names: dict[str, list[str]] = defaultdict(list)
    for holder in holders["listed"]:
        gpus = holder.get("gpus", [])
        held = "Every GPU" if len(gpus) == len(node.known["gpus"]) > 1 else f"GPU {', '.join(gpus)}"
        names[held if gpus else "The driver"].append(name_holder(holder))
    message = " ".join(f"{held} is held open by {', '.join(who)}." for held, who in sorted(names.items()))
    message += " There may be others." * (not holders["complete"])
    fix = "A drain stops only pods. If a host service would block a MIG change, stop it in a rollout_after_drain hook."
    yield finding("gpu-held-open", "info", "node", node.host, message, fix)
