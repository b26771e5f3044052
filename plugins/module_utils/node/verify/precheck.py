"""Runs the checks of an upgrade beforehand, on a node that still serves. Nothing here disturbs a workload.

A check that would fail after the drain would fail the rollback too, and leave the node cordoned.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...errors import RolloutError
from ..cdi.apply import SchemaTable, ensure_spec, generate
from ..cdi.state import CdiState, operator_writes_specs
from ..components import COMPONENTS, require_known
from ..driver.boot import check_unattended
from ..driver.initramfs import no_room_for_initramfs, unreadable_initramfs
from ..health.baseline import baseline_of, load_baseline, save_baseline
from ..health.cuda import has_uvm_device
from ..health.reading import read_health
from ..host import Host
from ..mig import check_recorded
from ..observe import Observer
from ..reboot import Wanted, prepare_reboot
from ..runtime import Runtime
from .cdi import NO_CONTAINER, can_start_container, check_cdi, start_container
from .checks import host_checks, read_expected
from .health import check_cuda, health_checks
from .model import Check
from .results import result_of
from .run import without_mig

# What `changes` may name besides components.
_OTHER_CHANGES = ("kernel", "cdi", "mig", "reboot", "hooks")
# The kernel module lists GPU instances here, whatever the state of the libraries.
_GPU_INSTANCES = "/proc/driver/nvidia/capabilities/gpu*/mig/gi*"


def precheck(host: Host, options: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    node, changes = Observer(host), options["changes"]
    require_known(changes, "changes", _OTHER_CHANGES)
    gpus = node.system.survey.gpus
    expected = read_expected(without_mig({"gpus": gpus}))
    checks = [_unless_fixed(node, check, changes) for check in host_checks(node, expected)]
    if "reboot" in changes or "hooks" in changes:
        checks += [*_mig(host, gpus, changes), _boot(node, changes)]
    if "cdi" in changes:
        if node.runtime and can_start_container(checks):
            checks.append(_cdi(node, node.runtime, options.get("runtime_schemas") or {}, changes, check_mode))
        elif node.system.survey.failure and any(item.name == "gpus" for item in checks):
            # Named now, or a waiver for the GPU alone would let the node be drained and then fail on its spec.
            message = f"No CDI spec can be generated while nvidia-smi fails. {node.system.survey.failure}"
            checks.append(Check("cdi", "failed", message, "Repair the node until nvidia-smi lists every GPU."))
        else:
            checks.append(NO_CONTAINER)
    checks += [_unless_fixed(node, check, changes) for check in _health(node, options, check_mode)]
    if node.system.survey.answering:
        checks.append(_cuda(node, checks, changes, check_mode))
    return result_of(checks, options["waived"])


def _health(node: Observer, options: Mapping[str, Any], check_mode: bool) -> Iterator[Check]:
    """Runs the health checks and records a baseline. A node that has failed verification keeps its earlier one."""
    health = read_health(node.host, node.system.survey)
    baseline = load_baseline(node.host) if options.get("baseline") else None
    if not (baseline and baseline["held"]):
        baseline = baseline_of(health, baseline)
        if options.get("baseline") and not check_mode:
            save_baseline(node.host, baseline)
    return health_checks(node, health, baseline, awake=False)


def _cuda(node: Observer, others: list[Check], changes: Collection[str], check_mode: bool) -> Check:
    host = node.host
    if check_mode and not has_uvm_device(host):
        return Check("cuda", "skipped", "Starting CUDA would load nvidia_uvm, and check mode loads no module.")
    check, result = check_cuda(node, others, copy=False)
    # libcuda has nvidia-modprobe make the device. Verification has other means.
    is_fixed = not has_uvm_device(host) and ("driver" in changes or not host.which("nvidia-modprobe"))
    if check.status == "failed" and (is_fixed or ("driver" in changes and not result.has_library)):
        return _fixed(check)
    # What a GPU that asks for a reset does to CUDA ends with the reset.
    is_explained = any(other.ends_at_reboot for other in others if other.name in ("recovery", "xid"))
    return _fixed(check) if check.status == "failed" and is_explained and "reboot" in changes else check


def _fixed(check: Check) -> Check:
    return replace(check, status="skipped", message=f"{check.message} The planned changes fix that.", fix="")


def _unless_fixed(node: Observer, check: Check, changes: Collection[str]) -> Check:
    if check.status != "failed":
        return check
    is_fixed = (check.ends_at_reboot and "reboot" in changes) or any(
        component.is_fixed_by(changes, node, check.name) for component in COMPONENTS.values()
    )
    return _fixed(check) if is_fixed else check


def _mig(host: Host, gpus: list[Any], changes: Collection[str]) -> Iterator[Check]:
    """Whether the layout can be restored after the reboot."""
    if "mig" not in changes and not any(gpu["mig_mode"] for gpu in gpus) and host.glob(_GPU_INSTANCES):
        message = "GPUs are partitioned, and nvidia-smi cannot read the layout, so it would be lost at the reboot."
        yield Check(
            "mig", "failed", message, "Have a MIG manager or the rollout_before_release hook partition the GPUs again."
        )
        return
    pending = [gpu for gpu in gpus if gpu["mig_mode"] and gpu["mig_pending"] not in (None, gpu["mig_mode"])]
    try:
        check_recorded(gpus, "The MIG layout could not be restored after the reboot")
    except RolloutError as error:
        yield Check("mig", "failed", error.cause, "Partition the GPUs in the rollout_before_release hook.")
        return
    if pending and "mig" not in changes:
        message = f"MIG mode is {pending[0]['mig_mode']} on {pending[0]['address']}, and the reboot would change it."
        yield Check("mig", "failed", message, "Undo the pending change with `nvidia-smi -mig`, or complete it.")
    elif any(gpu["mig_mode"] == "enabled" for gpu in gpus):
        yield Check("mig", "passed", "The MIG layout can be restored after the reboot.")


def _boot(node: Observer, changes: Collection[str]) -> Check:
    """Checks the next boot, except for a new driver's module, which is checked when it is built."""
    kernel = node.system.kernel["next"]
    if kernel is None:
        fix = "Check /boot and the boot loader's default entry."
        return Check("boot", "failed", "It is unknown which kernel boots next.", fix)
    if problem := unreadable_initramfs(node.host, kernel):
        return Check("boot", "failed", f"{problem.rstrip('.')}.", "Rebuild the initramfs.")
    if "driver" in changes and (problem := no_room_for_initramfs(node.host, kernel)):
        return Check("boot", "failed", problem, "Remove kernels that are no longer needed.")
    try:
        check_unattended(node.host)
        if "driver" not in changes:
            prepare_reboot(node.system, node.packages, Wanted(reboot_for={"kernel"} & set(changes)), check=True)
    except RolloutError as error:
        return Check("boot", "failed", error.cause, error.fix)
    return Check("boot", "passed", f"{kernel} boots next.")


def _cdi(node: Observer, runtime: Runtime, schemas: SchemaTable, changes: Collection[str], check_mode: bool) -> Check:
    """Checks CDI with the node's spec if that is current, and otherwise with the one that the toolkit generates."""
    host, state = node.host, CdiState(node.host, node.system.survey)
    # The UVM device may be made only when a driver is next loaded, so a spec without it is tested in a container.
    is_final = node.cdi["current"] and state.main is not None and state.main.allows_cuda
    if is_final or state.nothing_to_describe or operator_writes_specs(host):
        return check_cdi(node, runtime, {} if "containerd" in changes else schemas, check_mode)
    try:
        spec = state.custom_spec or generate(host, state)
    except RolloutError as error:
        if "toolkit" in changes:
            return Check("cdi", "skipped", f"The installed toolkit cannot generate a CDI spec. {error.cause}")
        return Check("cdi", "failed", error.cause, error.fix)
    try:
        ensure_spec(host, None if "containerd" in changes else runtime, schemas, False, check_mode=True)
        if check_mode:
            return Check("cdi", "skipped", "A CDI spec can be generated. Check mode starts no container.")
        # containerd's client knows only the specs on disk.
        return start_container(node, replace(runtime, ctr=()), spec)
    except RolloutError as error:
        return Check("cdi", "failed", error.cause, error.fix)
