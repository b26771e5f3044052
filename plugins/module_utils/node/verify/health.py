"""The checks of a node's health: its GPUs' memory and links, its RDMA ports, and CUDA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...phrases import some
from ..fabric import is_partitioned
from ..facts import Health, HealthBaseline
from ..gpus import UNREADABLE_FIX, VERSION_FILE
from ..health import cuda
from ..health.faults import Fault, is_active, new_ecc_errors, present_faults, worse_gpu_links, worse_ports
from ..health.rdma import is_on_bus
from ..observe import Observer
from .model import Check

# The checks that can fail because of the state of the GPUs and links, and not of the software on the node.
HARDWARE_CHECKS = ("ecc", "row-remap", "recovery", "pcie", "nvlink", "xid", "rdma", "health")


def health_checks(node: Observer, health: Health, baseline: HealthBaseline | None, awake: bool) -> Iterator[Check]:
    faults = list(present_faults(health))
    if baseline:
        gone = [port["address"] for port in baseline["ports"] if port["address"] and not is_on_bus(node.host, port)]
        faults += [*new_ecc_errors(health, baseline), *worse_gpu_links(health, baseline, awake)]
        faults += worse_ports(health, baseline, gone)
    passes = dict(_passes(node, health, baseline is not None))
    for name in dict.fromkeys([*passes, *(fault.check for fault in faults)]):
        found = [fault for fault in faults if fault.check == name]
        yield _failure(name, found) if found else Check(name, "passed", passes[name])
    if health["unreadable"]:
        yield Check("health", "failed", " ".join(health["unreadable"]), UNREADABLE_FIX)


def _failure(name: str, faults: Sequence[Fault]) -> Check:
    return Check(
        name,
        "failed",
        some([fault.message for fault in faults], 4, " "),
        faults[0].fix,
        may_settle=all(fault.may_settle for fault in faults),
        hardware=any(fault.hardware for fault in faults),
        ends_at_reboot=all(fault.ends_at_reboot for fault in faults),
    )


def _passes(node: Observer, health: Health, is_compared: bool) -> Iterator[tuple[str, str]]:
    """What each check that applies to this hardware says when it passes."""
    gpus = health["gpus"]
    if any(gpu["ecc_volatile"] is not None for gpu in gpus):
        yield "ecc", "No GPU has a new uncorrectable ECC error."
    if gpus:
        yield "row-remap", "No GPU reports a failed or pending row remap."
        yield "recovery", "No GPU asks for a recovery action."
    if node.host.exists(VERSION_FILE) and not health["unreadable"]:
        yield "xid", "The kernel's log has no fatal Xid."
    if not is_compared:
        return
    if widths := [gpu["pcie_width"] for gpu in gpus if gpu["pcie_width"]]:
        yield "pcie", f"PCIe lanes by GPU: {', '.join(map(str, widths))}."
    if any(links := [gpu["nvlinks"] or 0 for gpu in gpus]):
        yield "nvlink", f"Active NVLinks by GPU: {', '.join(map(str, links))}."
    if ports := health["ports"]:
        yield "rdma", f"{sum(map(is_active, ports))} of {len(ports)} RDMA ports are active."


def check_cuda(node: Observer, others: Sequence[Check], copy: bool) -> tuple[Check, cuda.CudaResult]:
    result = cuda.start_cuda(node.host, node.system.survey, copy)
    has_fabric = all(check.status == "passed" for check in others if check.name == "fabric")
    if result.status == cuda.SYSTEM_NOT_READY and (not has_fabric or is_partitioned(node.host)):
        return Check("cuda", "skipped", "CUDA cannot start until the GPUs have joined the fabric."), result
    if result.error:
        may_settle, hardware = result.status in cuda.MAY_PASS, result.status in cuda.OF_HARDWARE
        return Check("cuda", "failed", f"CUDA does not work: {result.error}", cuda.FIX, may_settle, hardware), result
    if not result.devices:
        return Check("cuda", "skipped", "There is no GPU or MIG instance that CUDA could use."), result
    message = f"CUDA starts with {result.devices} device(s)."
    if copy:
        message += f" A test buffer was copied to {result.copied} of them and back."
    if copy and result.copied < result.devices:
        message += " The compute mode of the others allows no further process."
    return Check("cuda", "passed", message), result
