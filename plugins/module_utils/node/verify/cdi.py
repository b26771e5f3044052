"""The CDI check: the spec that the runtime would use matches the driver, and gives a container the GPUs."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import RolloutError
from ..cdi.apply import SchemaTable, unreadable_schema
from ..cdi.specs import Spec, conflicts, find_specs, stale_reasons, usable_uuids
from ..cdi.state import CdiState, operator_writes_specs
from ..gpus import UVM_DEVICE
from ..observe import Observer
from ..runtime import Runtime
from .container import list_gpus_with_ctr, list_gpus_with_oci, oci_runtime
from .model import Check

_OPERATOR_KIND = "management.nvidia.com/gpu"
_RUN_CDI = "Run gpufleet.rollout.cdi."

NO_CONTAINER = Check("cdi", "skipped", "No container was started, because other checks did not pass.")


def can_start_container(checks: Iterable[Check]) -> bool:
    return {"driver", "gpus", "runtime"} <= {check.name for check in checks if check.status == "passed"}


def check_cdi(node: Observer, runtime: Runtime, schemas: SchemaTable, check_mode: bool) -> Check:
    state = CdiState(node.host, node.system.survey)
    if state.nothing_to_describe:
        return Check("cdi", "skipped", "Every GPU is in MIG mode without an instance, so a container could get none.")
    specs = state.specs
    if operator_writes_specs(node.host):
        specs = find_specs(node.host, _OPERATOR_KIND)
        if not specs:
            return Check("cdi", "skipped", "The GPU Operator writes this node's CDI specs, and has written none yet.")
    try:
        spec = _winning_spec(node, specs)
        reason = unreadable_schema(spec, runtime, schemas)
        if reason:
            raise RolloutError(reason, f"Upgrade {runtime.title}.")
        if check_mode:
            return Check("cdi", "skipped", f"{spec.path} matches the driver. Check mode starts no container.")
        return start_container(node, runtime, spec)
    except RolloutError as error:
        return Check("cdi", "failed", error.cause, error.fix)


def _winning_spec(node: Observer, specs: list[Spec]) -> Spec:
    for first, second in conflicts(specs):
        raise RolloutError(f"{first.path} and {second.path} define the same devices.", "Remove one of them.")
    spec = next((spec for spec in reversed(specs) if "all" in spec.devices), specs[-1] if specs else None)
    if spec is None:
        raise RolloutError("There is no CDI spec for the GPUs.", _RUN_CDI)
    reasons = stale_reasons(node.host, spec, node.system.survey)
    if reasons:
        raise RolloutError(f"{spec.path} is stale: {'; '.join(reasons)}.", _RUN_CDI)
    if not spec.allows_cuda:
        raise RolloutError(
            f"{spec.path} lacks {UVM_DEVICE}, so nvidia-smi would work in a container and CUDA would not.",
            "Check that the nvidia_uvm module loads, then run gpufleet.rollout.cdi.",
        )
    return spec


def start_container(node: Observer, runtime: Runtime, spec: Spec) -> Check:
    device = "all" if "all" in spec.devices else spec.devices[0]
    name = f"{spec.document['kind']}={device}"
    with node.host.exclusive():
        if runtime.ctr:
            how = f"containerd started a container with {name}"
            output = list_gpus_with_ctr(node.host, runtime.ctr, spec, device)
        else:
            binary = oci_runtime(node.host, runtime)
            how = f"{binary}, not {runtime.title} itself, started a container with the edits of {name}"
            output = list_gpus_with_oci(node.host, binary, spec, device)
    if not output.ok:
        raise RolloutError(f"A container with {name} failed with exit code {output.rc}: {output.tail}", _RUN_CDI)
    wanted = usable_uuids(node.system.survey)
    unseen = [uuid for uuid in wanted if uuid not in output.stdout]
    if len(unseen) == len(wanted) or (unseen and device == "all"):
        raise RolloutError(f"A container with {name} does not see {', '.join(unseen)}.", _RUN_CDI)
    return Check("cdi", "passed", f"{how}, and it saw {len(wanted) - len(unseen)} of {len(wanted)} devices.")
