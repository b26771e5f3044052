"""What is wrong in a reading of a node's health, by itself or beside its baseline. Pure, so the audit uses it too."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..facts import GpuHealth, Health, HealthBaseline, RdmaPort
from .xids import FATAL, OF_HARDWARE

PCIE_FIX = "Power-cycle the node, then reseat the GPU or its riser."
NVLINK_FIX = "See `nvidia-smi nvlink -s` and Fabric Manager's log, and power-cycle the node."

_RESET = "Reset the GPU or reboot the node."
_DIAGNOSE = "Run `dcgmi diag -r 3` on the GPU, and have it replaced if that fails."
_REPLACE = "Have the GPU replaced."
_UP = ("ACTIVE", "ACTIVE_DEFER")


@dataclass(frozen=True)
class Fault:
    check: str
    message: str
    fix: str
    hardware: bool = False  # so no rollback would help
    may_settle: bool = False  # links take time to train after a boot
    ends_at_reboot: bool = False


def present_faults(health: Health) -> Iterator[Fault]:
    """The faults that no healthy node has, whatever its baseline."""
    for gpu in health["gpus"]:
        yield from _memory(gpu)
        if action := gpu["recovery_action"]:
            message = f"GPU {gpu['address']} asks for the recovery action {action}."
            yield Fault("recovery", message, _RESET, ends_at_reboot=True)
    for xid in health["xids"]:
        code = xid["code"]
        message = f"GPU {xid['address']} has logged Xid {code} ({FATAL.get(code, 'fatal')}) since the boot."
        fix = "See `journalctl -k`, and reboot the node. If the Xid returns, look it up in NVIDIA's Xid catalog."
        yield Fault("xid", message, fix, hardware=code in OF_HARDWARE, ends_at_reboot=True)
    for name, place in health["unloaded_modules"].items():
        message = f"{name} is listed for boot in {place}, and is not loaded, so GPUDirect does not work."
        fix = f"Run `modprobe {name}` to see why. It has to be built again after a change of the network driver."
        yield Fault("gpudirect", message, fix)


def _memory(gpu: GpuHealth) -> Iterator[Fault]:
    name = f"GPU {gpu['address']}"
    if count := gpu["ecc_volatile"]:
        message = f"{name} has had {count} uncorrectable ECC error(s) since its driver was loaded."
        yield Fault("ecc", message, f"{_RESET} {_DIAGNOSE}", hardware=True, ends_at_reboot=True)
    if gpu["ecc_threshold_exceeded"]:
        yield Fault("ecc", f"{name} has had more memory errors than it can repair.", _REPLACE, hardware=True)
    if gpu["remap_failed"]:
        yield Fault("row-remap", f"{name} has failed to remap a row of its memory.", _REPLACE, hardware=True)
    if gpu["remap_pending"]:
        message = f"{name} has faulty memory that it stops using only at its next reset."
        yield Fault("row-remap", message, _RESET, hardware=True, ends_at_reboot=True)


def new_ecc_errors(health: Health, baseline: HealthBaseline) -> Iterator[Fault]:
    """Finds ECC errors since staging. A reboot clears the volatile count, so the lifetime count is compared."""
    earlier = {gpu["uuid"]: gpu["ecc_aggregate"] for gpu in baseline["gpus"]}
    for gpu in health["gpus"]:
        now, before = gpu["ecc_aggregate"], earlier.get(gpu["uuid"])
        if now is not None and before is not None and now - before > (gpu["ecc_volatile"] or 0):
            message = f"GPU {gpu['address']} has had {now - before} uncorrectable ECC error(s) since staging."
            yield Fault("ecc", message, _DIAGNOSE, hardware=True)


def worse_gpu_links(health: Health, baseline: HealthBaseline, awake: bool = False) -> Iterator[Fault]:
    """Finds PCIe links and NVLinks that are worse than the baseline.

    `awake` says that the GPUs have just been used, so a narrow PCIe link is not merely saving power.
    """
    earlier = {key: gpu for gpu in baseline["gpus"] for key in (gpu["uuid"], gpu["address"])}
    # A driver or Fabric Manager that fails takes every link down.
    has_links = any(gpu["nvlinks"] for gpu in health["gpus"])
    for gpu in health["gpus"]:
        # A replacement is compared with the GPU that had its slot.
        before, name = earlier.get(gpu["uuid"]) or earlier.get(gpu["address"]), f"GPU {gpu['address']}"
        if before is None:
            continue
        if _is_less(gpu["pcie_width"], before["pcie_width"]) and (awake or not gpu["idle"]):
            message = f"{name} has {gpu['pcie_width']} PCIe lanes, and had {before['pcie_width']}."
            yield Fault("pcie", message, PCIE_FIX, hardware=True, may_settle=gpu["idle"])
        if _is_less(gpu["nvlinks"], before["nvlinks"]):
            message = f"{name} has {gpu['nvlinks']} active NVLinks, and had {before['nvlinks']}."
            yield Fault("nvlink", message, NVLINK_FIX, hardware=has_links, may_settle=True)
        if faults := [fault for fault in gpu["fabric_faults"] if fault not in before["fabric_faults"]]:
            yield Fault("nvlink", describe_fabric(gpu), NVLINK_FIX, hardware="Degraded" in faults, may_settle=True)


def describe_fabric(gpu: GpuHealth) -> str:
    return f"GPU {gpu['address']} reports its NVLink fabric as {' and '.join(gpu['fabric_faults'])}."


def worse_ports(health: Health, baseline: HealthBaseline, off_the_bus: Collection[str | None] = ()) -> Iterator[Fault]:
    """Finds active RDMA ports that are now down or slower. `off_the_bus` has the addresses of missing adapters."""
    known = {port["address"] for port in baseline["ports"]} - {None}
    for before in filter(is_active, baseline["ports"]):
        # When an adapter is gone, the next one takes its name.
        others = known - {before["address"]}
        port = _same_port(before, [port for port in health["ports"] if port["address"] not in others])
        if port is None and before["address"] in off_the_bus:
            message = f"The adapter of {name_port(before)} is no longer on the PCI bus."
            yield Fault("rdma", message, "Power-cycle the node, then reseat the adapter.", True, may_settle=True)
        elif port is None:
            fix = "Check that the adapter's driver, such as mlx5_ib, is loaded and fits this kernel."
            yield Fault("rdma", f"{name_port(before)} was active, and is gone.", fix, may_settle=True)
        elif not is_active(port):
            message = f"{name_port(port)} was active, and is {port['state']} ({port['physical_state']})."
            # A link that is up awaits a subnet manager, which may be the node's own: nvlsm moves with the driver.
            is_software_fault = (
                port["interface_down"] or port["link_layer"] != before["link_layer"] or port["state"] != "DOWN"
            )
            yield Fault("rdma", message, port_fix(port), hardware=not is_software_fault, may_settle=True)
        elif _is_less(port["rate"], before["rate"]):
            message = f"{name_port(port)} runs at {port['rate']:g} Gb/s, and ran at {before['rate']:g}."
            yield Fault("rdma", message, port_fix(port), hardware=True, may_settle=True)


def is_active(port: RdmaPort) -> bool:
    return port["state"] in _UP


def name_port(port: RdmaPort) -> str:
    kind = {"InfiniBand": "InfiniBand", "Ethernet": "RoCE"}.get(port["link_layer"], "RDMA")
    return f"{kind} port {port['device']}/{port['port']}"


def port_fix(port: RdmaPort) -> str:
    if port["interface_down"]:
        return "Its network interface is not set up. Check the node's network configuration."
    if port["state"] in ("INIT", "ARMED"):
        return "The link is up, and no subnet manager has configured it. Check the subnet manager."
    return "Check the cable, the transceivers and the switch port."


def _same_port(before: RdmaPort, ports: list[RdmaPort]) -> RdmaPort | None:
    """Finds a port again. A new kernel may rename its adapter, and a virtual machine may renumber the PCI bus."""
    alike = [port for port in ports if port["port"] == before["port"]]
    by_address = [port for port in alike if before["address"] and port["address"] == before["address"]]
    by_name = [port for port in alike if port["device"] == before["device"]]
    return next(iter([port for port in by_address if port in by_name] or by_address or by_name), None)


def _is_less(now: float | None, before: float | None) -> bool:
    return now is not None and before is not None and now < before
