"""What the gpu_operator module does for one cluster step, as the controller has decided it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from ..client import Json
from .facts import HoldRecord
from .names import Mode


@dataclass
class Change:
    namespace: str
    release: str
    version: str | None
    mode: Mode
    nodes: list[str] = field(default_factory=list)  # known to have GPUs
    outside: list[str] = field(default_factory=list)  # need not offer GPUs afterwards
    helm: bool = False  # whether the release may have to change
    changes_mode: bool = False  # to `mode`, from the other one
    consents: list[str] = field(default_factory=list)  # the kinds of drain blocker that a mode change may evict
    verify: bool = False  # even where the release stays as it is
    settings: dict[str, Any] = field(default_factory=dict)  # the values that we set, by dotted key
    unset: list[str] = field(default_factory=list)  # the values that we take out of the release
    with_user_values: bool = True
    values_digest: str | None = None
    hold: HoldRecord | None = None  # to be in force before the release changes
    ends_hold: bool = False
    undoes: bool = False  # back to the revision from before the hold
    gpu_pod: Literal["run", "dry-run"] | None = None  # `dry-run` if each node runs its own test pod later
    plugin_configs: dict[str, str] = field(default_factory=dict)
    plugin_config_map: str | None = None
    monitoring: list[Json] | None = None  # None leaves it alone
    node_groups: dict[str, Json] = field(default_factory=dict)  # on Deckhouse
    deckhouse_dra: bool | None = None

    @property
    def for_deckhouse(self) -> bool:
        return bool(self.node_groups) or self.deckhouse_dra is not None

    @property
    def changes_something(self) -> bool:
        holds = self.hold is not None or self.ends_hold or self.undoes
        return self.helm or holds or bool(self.plugin_configs) or self.monitoring is not None or self.for_deckhouse

    @property
    def has_work(self) -> bool:
        return self.changes_something or self.verify
