"""Keeps a MIG layout across a reboot. Instances never survive one, and from Hopper on neither does the mode."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import RolloutError
from .facts import GpuFacts
from .gpus import GpuSurvey, describe_unreadable, load_driver, run_smi, survey_gpus
from .holders import name_holders
from .host import Host, Output
from .smi_output import PROFILE_SUFFIX

_MANAGER = "nvidia-mig-manager.service"
_PROFILE = re.compile(r"(?:(\d)c\.)?((\d)g\.\d+gb(?:[+-][\w.]+)*)")
_NOTHING_FOUND = 6
_TIMEOUT = 120


@dataclass(frozen=True)
class Layout:
    enabled: bool
    profiles: tuple[str, ...]  # sorted

    @classmethod
    def of(cls, gpu: Mapping[str, Any]) -> Layout:
        return cls(gpu.get("mig_mode") == "enabled", tuple(sorted(item["profile"] for item in _instances(gpu))))

    def __str__(self) -> str:
        parts = ", ".join(f"{count} x {profile}" for profile, count in Counter(self.profiles).items())
        return (parts or "MIG on, no instances") if self.enabled else "MIG off"


def check_recorded(gpus: object, option: str = "gpus") -> list[dict[str, Any]]:
    """Validates an option that holds GPUs as node_info returned them."""
    fix = "Pass node.gpus as gpufleet.rollout.node_info returned it."
    if not isinstance(gpus, list) or not all(isinstance(gpu, dict) and gpu.get("address") for gpu in gpus):
        raise RolloutError(f"{option}: each GPU needs an address.", fix)
    for gpu in gpus:
        instances = _instances(gpu)
        if not isinstance(instances, list) or not all(isinstance(item, dict) for item in instances):
            raise RolloutError(f"{option}: mig_instances of {gpu['address']} is not a list of instances.", fix)
        for item in instances:
            if not isinstance(item.get("profile"), str) or not _PROFILE.fullmatch(item["profile"]):
                raise RolloutError(f"{option}: {item.get('profile')!r} is not a MIG profile such as 1g.10gb.", fix)
    return gpus


def counterpart(recorded: Mapping[str, Any], live: Sequence[GpuFacts]) -> GpuFacts | None:
    """Finds a recorded GPU again, by UUID where that is known, since a virtual machine may renumber its PCI bus."""
    if recorded.get("uuid"):
        return next((gpu for gpu in live if gpu["uuid"] == recorded["uuid"]), None)
    return next((gpu for gpu in live if gpu["address"] == str(recorded["address"]).lower()), None)


def differences(recorded: Sequence[Mapping[str, Any]], live: Sequence[GpuFacts]) -> list[tuple[GpuFacts, Layout]]:
    """Each GPU whose layout is not the recorded one, with the layout that it should have."""
    pairs = [(counterpart(gpu, live), Layout.of(gpu)) for gpu in recorded if gpu.get("mig_mode")]
    return [(gpu, wanted) for gpu, wanted in pairs if gpu and gpu["mig_mode"] and Layout.of(gpu) != wanted]


def with_known_layout(survey: GpuSurvey) -> list[GpuFacts]:
    return [gpu for gpu in survey.answering if gpu["mig_mode"]]


def ensure_layout(host: Host, gpus: object, timeout: int, check_mode: bool) -> dict[str, Any]:
    recorded = check_recorded(gpus)
    if not check_mode:
        load_driver(host)
        _wait_for_manager(host, timeout)
    live = _answering(host, recorded)
    differing = differences(recorded, live)
    before = "".join(f"{gpu['address']}: {Layout.of(gpu)}\n" for gpu, _wanted in differing)
    after = "".join(f"{gpu['address']}: {wanted}\n" for gpu, wanted in differing)
    if differing and not check_mode:
        for gpu, wanted in differing:
            _apply(host, gpu, wanted)
        live = _answering(host, recorded)
        for gpu, wanted in differences(recorded, live):
            raise RolloutError(
                f"GPU {gpu['address']} has {Layout.of(gpu)} where it should have {wanted}.{name_holders(host)}",
                "If its MIG mode is pending, reboot the node and run again.",
                changed=True,
            )
    return {"changed": bool(differing), "gpus": live, "diff": {"before": before, "after": after}}


def _instances(gpu: Mapping[str, Any]) -> Any:
    return gpu.get("mig_instances") or []


def _answering(host: Host, recorded: Sequence[Mapping[str, Any]]) -> list[GpuFacts]:
    survey = survey_gpus(host)
    for gpu in recorded:
        if gpu.get("mig_mode") == "enabled" and not counterpart(gpu, with_known_layout(survey)):
            state = "cannot be read" if survey.unreadable else "does not answer"
            raise RolloutError(
                f"GPU {gpu['address']} {state}, so its MIG layout cannot be set. {survey.error or ''}",
                "Check the driver with nvidia-smi.",
            )
    return survey.answering


def _wait_for_manager(host: Host, timeout: int) -> None:
    """Waits for NVIDIA's MIG manager service, which applies a layout at boot and would conflict with us."""
    deadline = time.monotonic() + timeout
    while _MANAGER in host.run("systemctl", "list-jobs", "--no-legend", _MANAGER, timeout=30).stdout:
        if time.monotonic() > deadline:
            raise RolloutError(f"{_MANAGER} is still running after {timeout} s.", f"See `journalctl -u {_MANAGER}`.")
        time.sleep(1)


def _apply(host: Host, gpu: GpuFacts, wanted: Layout) -> None:
    address = gpu["address"]
    if gpu["mig_mode"] == "enabled":
        _clear(host, address)
    if wanted.enabled != (gpu["mig_mode"] == "enabled"):
        output = run_smi(host, "-i", address, "-mig", str(int(wanted.enabled)), timeout=_TIMEOUT)
        _require(host, output, address, wanted)
    if not wanted.profiles:
        return
    # The driver places instances in the order given, and some sets fit in only one order.
    groups = _gpu_instances(wanted.profiles)
    output = _create(host, address, groups[::-1])
    if not output.ok:
        _clear(host, address)
        output = _create(host, address, groups)
    _require(host, output, address, wanted)


def _clear(host: Host, address: str) -> None:
    for destroy in ("-dci", "-dgi"):
        output = run_smi(host, "mig", "-i", address, destroy, timeout=_TIMEOUT)
        if output.rc not in (0, _NOTHING_FOUND):
            raise RolloutError(
                f"The MIG instances of GPU {address} cannot be removed: {output.tail}{name_holders(host)}",
                "Drain the node and stop what uses the GPU, then run again.",
            )


def _gpu_instances(profiles: Sequence[str]) -> list[tuple[str, list[str]]]:
    """GPU instances, smallest first, each with the compute instances that split it (such as 1c.3g.40gb), if any."""
    groups: list[tuple[str, list[str]]] = []
    for match in filter(None, map(_PROFILE.fullmatch, sorted(profiles, reverse=True))):
        if not match[1]:
            groups.append((match[2], []))
            continue
        # A suffix such as +me belongs to the GPU instance alone.
        part = PROFILE_SUFFIX.sub("", match[0])
        free = int(match[3]) - int(match[1])
        fits = (parts for name, parts in groups if name == match[2] and 0 < sum(int(p[0]) for p in parts) <= free)
        parts = next(fits, None)
        if parts is None:
            groups.append((match[2], [part]))
        else:
            parts.append(part)
    return sorted(groups)


def _create(host: Host, address: str, groups: Sequence[tuple[str, list[str]]]) -> Output:
    def mig(*arguments: str) -> Output:
        return run_smi(host, "mig", "-i", address, *arguments, timeout=_TIMEOUT)

    if not any(parts for _name, parts in groups):
        return mig("-cgi", ",".join(name for name, _parts in groups), "-C")
    for name, parts in groups:
        output = mig("-cgi", name) if parts else mig("-cgi", name, "-C")
        created = re.search(r"GPU instance ID\s+(\d+)", output.stdout)
        if output.ok and parts and not created:
            return Output(1, "", describe_unreadable([output.tail]))
        if output.ok and parts and created:
            output = mig("-gi", created[1], "-cci", ",".join(parts))
        if not output.ok:
            break
    return output


def _require(host: Host, output: Output, address: str, wanted: Layout) -> None:
    if not output.ok:
        raise RolloutError(
            f"GPU {address} cannot be set to {wanted}: {output.tail}{name_holders(host)}",
            "Stop what uses the GPU. If its MIG mode is pending, reboot the node and run again.",
            changed=True,
        )
