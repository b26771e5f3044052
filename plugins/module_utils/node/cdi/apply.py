"""Brings a node to one CDI spec that matches its live driver."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import RolloutError
from ...version import find_version
from ..gpus import GpuSurvey, load_driver, loaded_driver, survey_gpus
from ..host import Host
from ..runtime import Runtime
from .refresh import DROP_IN, DROP_IN_TEXT, OUTPUT_SETTING, SETTINGS_FILE, UNITS
from .specs import GPU_KIND, Spec, conflicts
from .state import CdiState, operator_writes_specs

# Runtimes load only .yaml and .json files.
SET_ASIDE = ".disabled"

# runtime: {first version: highest schema that it reads}
SchemaTable = Mapping[str, Mapping[str, str]]


def ensure_spec(
    host: Host, runtime: Runtime | None, schemas: SchemaTable, replace_others: bool, check_mode: bool
) -> dict[str, Any]:
    if operator_writes_specs(host):
        return {"changed": False, "managed_by": "operator", "msg": "The GPU Operator writes this node's CDI specs."}
    if not check_mode:
        load_driver(host)
    survey = survey_gpus(host)
    state = CdiState(host, survey)
    missing = _missing_prerequisite(host, survey)
    if missing and check_mode:
        # Earlier tasks of the same play would have installed what is missing.
        return {
            "changed": True,
            "managed_by": "host",
            "spec": state.path,
            "msg": f"A CDI spec still has to be generated. {missing.cause}",
        }
    if missing:
        raise missing
    spec = None if state.nothing_to_describe else state.custom_spec or generate(host, state)
    notes = _check_schema(spec, runtime, schemas) if spec else []
    retired = state.superseded(spec, replace_others) if spec else [old for old in state.specs if old is state.main]
    kept = [other for other in state.others if other not in retired]
    _refuse_conflicts([*kept, spec] if spec else kept)
    notes += [f"{old.path} is stale: {'; '.join(why)}." for old in kept if (why := state.stale(old))]
    if state.refresh.failed_at_boot:
        notes.append(
            f"{UNITS[0]} failed when the node booted, so the next boot may leave it without a CDI spec. "
            f"See `journalctl -b -u {UNITS[0]}`."
        )
    new = spec if spec and not (state.main and state.main.says_the_same(spec)) else None
    result = _describe(state, spec, new, retired)
    if result["changed"] and not check_mode:
        _carry_out(host, state, new, retired)
    return {**result, "notes": notes}


def _missing_prerequisite(host: Host, survey: GpuSurvey) -> RolloutError | None:
    if not survey.gpus:
        raise RolloutError("This host has no NVIDIA GPU.", "Remove it from the play's hosts.")
    if host.which("nvidia-ctk") is None:
        return RolloutError("nvidia-ctk is not installed.", "Install it with gpufleet.rollout.container_toolkit.")
    # Output that we cannot parse does not keep nvidia-ctk from reading the GPUs.
    if survey.failure or not loaded_driver(host)[0]:
        return RolloutError(
            f"No CDI spec can be generated without a working driver. {survey.failure or 'No driver is loaded.'}",
            "Install the driver, or reboot if it has just changed, then run again.",
        )
    return None


def generate(host: Host, state: CdiState) -> Spec:
    """Generates a spec without writing it. It uses the refresh unit's settings, so the next boot writes the same."""
    settings = {name: value for name, value in state.refresh.settings.items() if name != OUTPUT_SETTING}
    fix = f"Check the driver with nvidia-smi, and the settings in {SETTINGS_FILE}. No spec was changed."
    form = "json" if state.path.endswith(".json") else "yaml"
    text = host.must("nvidia-ctk", "cdi", "generate", f"--format={form}", env=settings, timeout=120, fix=fix)
    spec = Spec.parse(state.path, text)
    reasons = state.stale(spec)
    if not reasons and spec.document["kind"] != GPU_KIND:
        reasons = [f"its kind is {spec.document['kind']}, not {GPU_KIND}"]
    if reasons:
        raise RolloutError(f"The spec that nvidia-ctk generates does not match this node: {'; '.join(reasons)}.", fix)
    return spec


def unreadable_schema(spec: Spec, runtime: Runtime, schemas: SchemaTable) -> str | None:
    """Why the runtime, as it runs now or after its next start, would reject the spec."""
    steps = sorted(
        (first, schema)
        for text, schema in schemas.get(runtime.name, {}).items()
        if (first := find_version(text)) is not None
    )
    needed = find_version(spec.schema or "")
    for version in runtime.versions if steps else ():
        highest = next((find_version(schema) for first, schema in reversed(steps) if first <= version), None)
        if highest is None or needed is None or needed > highest:
            reads = f"reads only up to {highest}" if highest else "is not known to read any"
            return f"The spec has CDI schema {spec.schema}, but {runtime.title} {version} {reads}."
    return None


def _check_schema(spec: Spec, runtime: Runtime | None, schemas: SchemaTable) -> list[str]:
    if runtime is None or not runtime.versions or not schemas.get(runtime.name):
        return [f"No container runtime of a known version was found, so schema {spec.schema} was not checked."]
    reason = unreadable_schema(spec, runtime, schemas)
    if reason:
        raise RolloutError(
            reason,
            f"Upgrade {runtime.title} first. For an older schema instead, set NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS="
            f"no-additional-gids-for-device-nodes in {SETTINGS_FILE}.",
        )
    return []


def _refuse_conflicts(specs: list[Spec]) -> None:
    for first, second in conflicts(specs):
        shared = next(name for name in first.devices if name in second.devices)
        raise RolloutError(
            f"{first.path} and {second.path} both define {GPU_KIND}={shared}, so the runtime would drop that device.",
            f"Remove {first.path}, or rename it to end in {SET_ASIDE}.",
        )


def _describe(state: CdiState, spec: Spec | None, new: Spec | None, retired: list[Spec]) -> dict[str, Any]:
    units = state.refresh.disabled
    diff = [_difference(new.path, state.main.text if state.main else "", new.text)] if new else []
    diff += [_difference(old.path, old.text, "") for old in retired]
    diff += [_difference(unit, "disabled\n", "enabled\n") for unit in units]
    diff += [_difference(DROP_IN, "", DROP_IN_TEXT)] if state.needs_drop_in else []
    return {
        "changed": bool(diff),
        "managed_by": "host",
        "spec": state.path,
        "schema": spec.schema if spec else None,
        "driver": spec.driver if spec else None,
        "devices": spec.devices if spec else [],
        "refreshed_at_boot": state.refresh.available and not state.refresh.failed_at_boot,
        "stale": {old.path: why for old in state.specs if (why := state.stale(old))},
        "set_aside": [old.path for old in retired],
        "diff": diff,
    }


def _difference(name: str, before: str, after: str) -> dict[str, str]:
    return {"before_header": name, "after_header": name, "before": before, "after": after}


def _carry_out(host: Host, state: CdiState, new: Spec | None, retired: list[Spec]) -> None:
    # First, because the old spec is the only sign that the drop-in is needed.
    state.refresh.enable(state.needs_drop_in)
    if new:
        host.write(new.path, new.text)
    for old in retired:
        host.path(old.path).replace(host.path(old.path + SET_ASIDE))
    state.refresh.reset_failed()
