"""MIG profiles by GPU model, and layouts in the MIG manager's format."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils.cluster.operator.names import MIG_OFF
from ...module_utils.errors import RolloutError
from ..matrix.inputs import read_fields, shown
from .shipped import shipped

# An entry of a layout: devices, device-filter, mig-enabled, mig-devices.
Entry = dict[str, Any]
# For each GPU of a node, its instances by profile. None is a whole GPU.
Partition = tuple[Mapping[str, int] | None, ...]

BALANCED = "all-balanced"
_KEY = "rollout_operator_options: mig_gpus"
_PROFILE = re.compile(r"([1-9])g\.[0-9]{1,4}gb(?:[+-][a-z.]{1,12})?")


@dataclass(frozen=True)
class MigModel:
    name: str
    device_ids: tuple[str, ...]
    profiles: Mapping[str, int]

    def balanced(self) -> dict[str, int]:
        """Two of the smallest profile, and one each of two and of three compute slices where the GPU has them."""
        first = {_compute(profile): profile for profile in reversed(list(self.profiles))}
        return {first[size]: count for size, count in ((1, 2), (2, 1), (3, 1)) if size in first}

    def why_not_fit(self, instances: Mapping[str, int]) -> str | None:
        """Why these instances do not fit on one such GPU."""
        for profile, count in instances.items():
            if profile not in self.profiles:
                return f"{self.name} has no profile {profile}; it has {', '.join(self.profiles)}"
            if count > self.profiles[profile]:
                return f"{self.name} holds at most {self.profiles[profile]} of {profile}, not {count}"
        if sum(count for profile, count in instances.items() if "+me" in profile) > 1:
            return f"{self.name} has media engines for one +me instance only"
        compute = max(map(_compute, self.profiles))
        # A GPU with seven compute slices has eight of memory.
        memory = compute + compute % 2
        for kind, has, needs in (
            ("compute", compute, sum(_compute(profile) * count for profile, count in instances.items())),
            ("memory", memory, sum(self._memory(profile, memory) * count for profile, count in instances.items())),
        ):
            if needs > has:
                return f"the layout needs {needs} {kind} slices, and {self.name} has {has}"
        return None

    def _memory(self, profile: str, slices: int) -> int:
        largest = max(map(_gigabytes, self.profiles))
        return max(1, round(_gigabytes(profile) * slices / largest))


def _compute(profile: str) -> int:
    return int(profile[0])


def _gigabytes(profile: str) -> int:
    return int(profile[3:].partition("gb")[0])


def whole_number(value: object, key: str, lowest: int, highest: int) -> int:
    text = str(value).strip().removesuffix(".0")
    if not re.fullmatch(r"[0-9]{1,6}", text) or not lowest <= int(text) <= highest:
        raise RolloutError(f"{key}: {shown(value)} cannot be used.", f"Give a whole number from {lowest} to {highest}.")
    return int(text)


def read_instances(value: object, key: str) -> dict[str, int]:
    """{profile: count}, as a user writes it."""
    if not isinstance(value, Mapping) or not value:
        raise RolloutError(
            f"{key}: expected profiles and counts, got {shown(value)}.", "Write {1g.10gb: 2, 3g.40gb: 1}."
        )
    instances: Counter[str] = Counter()
    for name, count in value.items():
        profile = str(name).strip().lower().replace("gb.", "gb+")
        if not _PROFILE.fullmatch(profile):
            raise RolloutError(f"{key}: {shown(name)} is not a MIG profile.", "Write it like 1g.10gb or 1g.10gb+me.")
        instances[profile] += whole_number(count, f"{key}: {profile}", 1, 64)
    return dict(sorted(instances.items(), key=lambda item: (_compute(item[0]), _gigabytes(item[0]), item[0])))


def mig_models(extra: object = None) -> dict[str, MigModel]:
    """By PCI device ID. `extra` is a site's additions, in the shape of data/mig.yml."""
    if extra is not None and not isinstance(extra, Mapping):
        raise RolloutError(f"{_KEY} is not a dictionary.", "Write {NAME: {device_ids: [...], profiles: {...}}}.")
    models = {}
    for name, entry in {**shipped("mig"), **(extra or {})}.items():
        fields = read_fields(entry, ("device_ids", "profiles"), f"{_KEY}: {name}")
        ids = fields.get("device_ids")
        if not isinstance(ids, list) or not all(isinstance(i, str) and re.fullmatch("[0-9a-fA-F]{4}", i) for i in ids):
            raise RolloutError(f"{_KEY}: {name}: device_ids cannot be read.", 'Write them in quotes: ["2330"].')
        profiles = read_instances(fields.get("profiles"), f"{_KEY}: {name}: profiles")
        model = MigModel(str(name), tuple(device.upper() for device in ids), profiles)
        models.update(dict.fromkeys(model.device_ids, model))
    return models


def named_layouts(models: Mapping[str, MigModel]) -> dict[str, list[Entry]]:
    """The layouts that the Operator also knows by these names."""
    layouts: dict[str, list[Entry]] = {
        MIG_OFF: [{"devices": "all", "mig-enabled": False}],
        "all-enabled": [{"devices": "all", "mig-enabled": True, "mig-devices": {}}],
    }
    for model in {model.name: model for model in models.values()}.values():
        devices = [f"0x{device}10DE" for device in model.device_ids if models[device] is model]
        uniform = {f"all-{profile.replace('+', '.')}": {profile: count} for profile, count in model.profiles.items()}
        for name, instances in {**uniform, BALANCED: model.balanced()}.items():
            entry = {"device-filter": devices, "devices": "all", "mig-enabled": True, "mig-devices": instances}
            layouts.setdefault(name, []).append(entry)
    return layouts


def entry_for(layout: Sequence[Entry], index: int, device_id: str) -> Entry | None:
    """The entry that decides on this GPU."""
    for entry in reversed(layout):
        wanted, devices = entry.get("device-filter") or [], entry.get("devices")
        filters = [f"{item:x}" if isinstance(item, int) else str(item) for item in _as_list(wanted)]
        is_model = not filters or any(f"{device_id}10de".lower() in item.lower() for item in filters)
        if is_model and (devices == "all" or index in _as_list(devices)):
            return entry
    return None


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def needs_mixed(partition: Partition) -> bool:
    """The single strategy serves only nodes whose GPUs are all cut into one profile."""
    profiles = {profile for instances in partition for profile in instances or ()}
    return bool(profiles) and (len(profiles) > 1 or None in partition)


def allocatable(partition: Partition, strategy: str) -> dict[str, int]:
    resources: Counter[str] = Counter()
    for instances in partition:
        if instances is None:
            resources["nvidia.com/gpu"] += 1
        for profile, count in (instances or {}).items():
            resources[f"nvidia.com/mig-{profile.replace('+', '.')}" if strategy == "mixed" else "nvidia.com/gpu"] += (
                count
            )
    return dict(resources)
