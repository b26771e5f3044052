"""`rollout_sharing`, read and checked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from ...module_utils.cluster.operator.names import MIG_OFF, NAME_PREFIX
from ...module_utils.cluster.operator.values import digest
from ...module_utils.errors import RolloutError
from ..matrix.inputs import plain_name, read_choice, read_fields, read_text, shown
from ..settings.values import structure
from .mig import Entry, read_instances, whole_number

_KEY = "rollout_sharing"
_KEYS = {"exclusive": (), "time_slicing": ("replicas",), "mig": ("profile", "layout", "strategy")}
_MAX_GPUS = 64
MAX_REPLICAS = 1000


@dataclass(frozen=True)
class Sharing:
    mode: str
    replicas: int = 1
    profile: str | None = None
    layout: list[Entry] | None = None
    strategy: str | None = None

    @property
    def mig_config(self) -> str:
        """Named after its content, so that a change of layout is always a change of label."""
        return f"{NAME_PREFIX}{digest(self.layout)}" if self.layout else self.profile or MIG_OFF

    @property
    def plugin_config(self) -> str:
        """Also named after its content: the device plugin does not notice an edit of the config that it has."""
        return f"{NAME_PREFIX}time-slicing-{self.replicas}" if self.replicas > 1 else f"{NAME_PREFIX}exclusive"

    def __str__(self) -> str:
        if self.mode == "mig":
            return f"MIG {self.mig_config}"
        return f"time-slicing x{self.replicas}" if self.replicas > 1 else "exclusive"

    def in_words(self) -> str:
        """With a layout's instances in place of its name, which is a digest."""
        by_instances: dict[str, list[str]] = {}
        for entry in self.layout or ():
            if entry["mig-enabled"]:
                instances = " + ".join(f"{count}x {profile}" for profile, count in entry["mig-devices"].items())
                gpus = by_instances.setdefault(instances, [])
                gpus += () if entry["devices"] == "all" else map(str, entry["devices"])
        parts = [f"{text} (GPU {', '.join(gpus)})" if gpus else text for text, gpus in by_instances.items()]
        return f"MIG {' and '.join(parts)}" if parts else str(self)

    def plugin_config_text(self) -> str:
        sliced = {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": self.replicas}]}}
        return yaml.safe_dump({"version": "v1", **({"sharing": sliced} if self.replicas > 1 else {})}, sort_keys=False)


EXCLUSIVE = Sharing("exclusive")


def read_sharing(value: object) -> Sharing:
    value = structure(value)
    fields = read_fields({"mode": value} if isinstance(value, str) else value, ("mode", *sum(_KEYS.values(), ())), _KEY)
    if "mode" not in fields:
        raise RolloutError(f"{_KEY} has no mode.", f"Give one of: {', '.join(_KEYS)}.")
    spelled = plain_name(fields.pop("mode"))
    mode = read_choice("time_slicing" if spelled == "timeslicing" else spelled, _KEYS, f"{_KEY}: mode")
    if stray := fields.keys() - set(_KEYS[mode]):
        raise RolloutError(f"{_KEY}: mode {mode} takes no {min(stray)}.", "Remove it, or change the mode.")
    if mode == "mig":
        return _mig(fields)
    if mode == "exclusive":
        return EXCLUSIVE
    if str(fields.get("replicas", 1)).strip() in ("0", "1"):
        raise RolloutError(
            f"{_KEY}: time-slicing needs at least 2 replicas, or the device plugin does not start.",
            "Give replicas: 2 or more, or use mode: exclusive.",
        )
    return Sharing(mode, whole_number(fields["replicas"], f"{_KEY}: replicas", 2, MAX_REPLICAS))


def _mig(fields: Mapping[str, object]) -> Sharing:
    if ("profile" in fields) == ("layout" in fields):
        raise RolloutError(f"{_KEY}: mode mig needs a profile or a layout, and not both.", "Try profile: all-1g.10gb.")
    strategy = (
        read_choice(fields["strategy"], ("single", "mixed"), f"{_KEY}: strategy") if "strategy" in fields else None
    )
    if "layout" in fields:
        return Sharing("mig", layout=_layout(fields["layout"]), strategy=strategy)
    profile = read_text(fields["profile"], f"{_KEY}: profile").replace("+", ".")
    if re.match(r"(?i)(all-)?([0-9]g\.|balanced$|disabled$|enabled$)", profile):
        profile = f"all-{profile.lower().removeprefix('all-')}"
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", profile, re.ASCII):
        raise RolloutError(f"{_KEY}: profile {shown(profile)} cannot be a label's value.", "Write it like all-1g.10gb.")
    return EXCLUSIVE if profile == MIG_OFF else Sharing("mig", profile=profile, strategy=strategy)


def _layout(value: object) -> list[Entry]:
    """One set of instances for every GPU, or a list of {gpus, instances}."""
    key = f"{_KEY}: layout"
    if not isinstance(value, list):
        return [{"devices": "all", "mig-enabled": True, "mig-devices": read_instances(value, key)}]
    if not 0 < len(value) <= _MAX_GPUS:
        raise RolloutError(f"{key} has {len(value)} entries.", f"Give 1 to {_MAX_GPUS}.")
    by_gpu: dict[int, dict[str, int]] = {}
    for item in value:
        fields = read_fields(item, ("gpus", "instances"), key)
        gpus = fields.get("gpus")
        for gpu in gpus if isinstance(gpus, list) and gpus else [gpus]:
            index = whole_number(gpu, f"{key}: gpus", 0, _MAX_GPUS - 1)
            if index in by_gpu:
                raise RolloutError(f"{key} names GPU {index} twice.", "Give each GPU one entry.")
            by_gpu[index] = read_instances(fields.get("instances"), f"{key}: instances")
    return [{"devices": [gpu], "mig-enabled": True, "mig-devices": by_gpu[gpu]} for gpu in sorted(by_gpu)]


def for_node(sharing: Sharing, gpus: int) -> Sharing:
    """With the GPUs that a layout leaves out named as whole: the MIG manager would leave them as they are."""
    if not sharing.layout or sharing.layout[0]["devices"] == "all":
        return sharing
    whole = sorted(set(range(gpus)) - {entry["devices"][0] for entry in sharing.layout})
    rest = [{"devices": whole, "mig-enabled": False}] if whole else []
    return Sharing("mig", layout=[*sharing.layout, *rest], strategy=sharing.strategy)
