"""Runs the checks, and waits for what is still starting after a boot."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ...errors import RolloutError
from ..cdi.apply import SchemaTable, unreadable_schema
from ..cdi.specs import Spec, conflicts, find_specs, stale_reasons, usable_uuids
from ..cdi.state import CdiState, operator_writes_specs
from ..driver.settings import load_extra_modules
from ..gpus import UVM_DEVICE, load_driver
from ..host import Host
from ..observe import Observer
from ..runtime import Runtime
from ..system import boot_id
from .checks import Check, Expected, host_checks
from .container import list_gpus_with_ctr, list_gpus_with_oci, oci_runtime

_OPERATOR_KIND = "management.nvidia.com/gpu"
_POLL_SECONDS = 2
_RUN_CDI = "Run gpufleet.rollout.cdi."


def verify(host: Host, options: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    expected = Expected.read(options)
    if not check_mode:
        load_driver(host)
        load_extra_modules(host, expected.modules)
    node, checks = _settled(host, expected, 0 if check_mode else options["timeout"])
    if options["cdi"]:
        failed_before = any(check.status == "failed" for check in checks)
        if failed_before or node.runtime is None:
            checks.append(Check("cdi", "skipped", "No container was started, because other checks failed."))
        else:
            checks.append(_cdi(node, node.runtime, options.get("runtime_schemas") or {}, check_mode))
    result = {
        "checks": [{"name": c.name, "status": c.status, "message": c.message, "fix": c.fix} for c in checks],
        "boot_id": boot_id(host),
    }
    failed = [check for check in checks if check.status == "failed"]
    if failed:
        raise RolloutError(" ".join(check.message for check in failed), failed[0].fix, **result)
    return {**result, "containerd": node.containerd if options["cdi"] else None}


def _settled(host: Host, expected: Expected, timeout: int) -> tuple[Observer, list[Check]]:
    deadline = time.monotonic() + timeout
    booting = True
    while True:
        node = Observer(host)
        checks = list(host_checks(node, expected))
        failed = [check for check in checks if check.status == "failed"]
        if not failed or time.monotonic() >= deadline:
            return node, checks
        # A failure is final only if it was seen after the boot had ended.
        if not booting and not all(check.may_settle for check in failed):
            return node, checks
        booting = host.run("systemctl", "is-system-running", timeout=30).stdout.strip() in ("initializing", "starting")
        if booting or all(check.may_settle for check in failed):
            time.sleep(_POLL_SECONDS)


def _cdi(node: Observer, runtime: Runtime, schemas: SchemaTable, check_mode: bool) -> Check:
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
        with node.host.exclusive():
            return _start_container(node, runtime, spec)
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


def _start_container(node: Observer, runtime: Runtime, spec: Spec) -> Check:
    device = "all" if "all" in spec.devices else spec.devices[0]
    name = f"{spec.document['kind']}={device}"
    if runtime.ctr:
        how = f"containerd started a container with {name}"
        output = list_gpus_with_ctr(node.host, runtime.ctr, spec, device)
    else:
        program = oci_runtime(node.host, runtime)
        how = f"{program}, not {runtime.title} itself, started a container with the edits of {name}"
        output = list_gpus_with_oci(node.host, program, spec, device)
    if not output.ok:
        raise RolloutError(f"A container with {name} failed with exit code {output.rc}: {output.tail}", _RUN_CDI)
    wanted = usable_uuids(node.system.survey)
    unseen = [uuid for uuid in wanted if uuid not in output.stdout]
    if len(unseen) == len(wanted) or (unseen and device == "all"):
        raise RolloutError(f"A container with {name} does not see {', '.join(unseen)}.", _RUN_CDI)
    return Check("cdi", "passed", f"{how}, and it saw {len(wanted) - len(unseen)} of {len(wanted)} devices.")
