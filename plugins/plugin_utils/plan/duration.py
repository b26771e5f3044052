"""How long each node is expected to be out of service, and the whole roll to take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median

from ...module_utils.findings import Finding, finding
from ...module_utils.phrases import some
from ..fleet import Fleet, Node
from ..model.plan import MAINTENANCE, Forecast, changed_components, pod_step
from ..model.steps import Step
from ..schedule.windows import Window, next_slot

# Assumed, in seconds. A GPU server takes minutes to get through its firmware.
_DRAIN_AND_UNCORDON, _CHECKS, _PACKAGES, _REBOOT, _HOOKS = 120, 60, 180, 600, 300
# A change that took longer was interrupted, and finished by a later run.
_LONGEST_PLAUSIBLE = 4 * 3600
_GIVEN, _MEASURED, _ASSUMED = "rollout_node_duration", "the nodes' last change", "assumed times"


class Durations:
    def __init__(self, fleet: Fleet, steps: Mapping[str, list[Step]]) -> None:
        """`steps` has those of the hosts that will be drained."""
        self._fleet = fleet
        history: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for node in fleet.nodes.values():
            journal = node.facts and node.facts["journal"]
            if journal and 0 < journal.get("seconds", 0) <= _LONGEST_PLAUSIBLE:
                history[node.node_class, journal.get("rebooted", False)].append(journal["seconds"])
        self._usual = {key: round(median(seconds)) for key, seconds in history.items()}
        estimates = {host: self._estimate(fleet.nodes[host], items) for host, items in steps.items()}
        self.seconds = {host: seconds for host, (seconds, _) in estimates.items()}
        self._bases = {basis for _, basis in estimates.values()}

    def _estimate(self, node: Node, steps: list[Step]) -> tuple[int, str]:
        if node.settings.node_duration:
            return node.settings.node_duration, _GIVEN
        actions, has_hooks = (
            {item["action"] for item in steps},
            bool(self._fleet.snapshot["nodes"][node.host].get("hooks")),
        )
        # What the hooks of a maintenance do is not known, and mostly ends in a reboot.
        reboots = "reboot" in actions or (MAINTENANCE in actions and has_hooks)
        if usual := self._usual.get((node.node_class, reboots)):
            return _DRAIN_AND_UNCORDON + usual, _MEASURED
        # The Operator's driver pod compiles its module each time that it starts.
        installs = len(changed_components(steps)) + 2 * bool(pod_step(steps) or (reboots and node.from_operator))
        return _DRAIN_AND_UNCORDON + _CHECKS + _PACKAGES * installs + _REBOOT * reboots + _HOOKS * has_hooks, _ASSUMED

    def forecast(self, waves: Sequence[Sequence[str]]) -> Forecast:
        fleet, hosts = self._fleet, [host for wave in waves for host in wave]
        lengths = [max(self.seconds[host] for host in wave) for wave in waves]
        soak = fleet.settings.soak if len(waves) > 1 else 0
        gpu_seconds = sum(self.seconds[host] * len(fleet.nodes[host].known["gpus"]) for host in hosts)
        basis = " and ".join(basis for basis in (_GIVEN, _MEASURED, _ASSUMED) if basis in self._bases)
        result = Forecast(seconds=sum(lengths) + soak, gpu_hours=round(gpu_seconds / 3600, 1), basis=basis)
        start = datetime.fromisoformat(fleet.snapshot["created"])
        if fleet.settings.windows and (fitted := _fit(fleet.settings.windows, start, lengths, soak)):
            result["windows"], end = fitted
            result["end"] = end.astimezone(fleet.settings.windows[0].zone).isoformat(timespec="minutes")
        return result

    def findings(self) -> Iterator[Finding]:
        windows, now = self._fleet.settings.windows, datetime.fromisoformat(self._fleet.snapshot["created"])
        longest = max(self.seconds.values(), default=0)
        if windows and longest and next_slot(windows, now, longest) is None:
            hosts = some(host for host, seconds in self.seconds.items() if seconds == longest)
            message = (
                f"No window of rollout_windows is long enough for {hosts}, expected to take {-(-longest // 60)} "
                "minutes."
            )
            fix = "Lengthen a window, or give the time that a node really takes in rollout_node_duration."
            yield finding("plan-window-too-short", "error", "node", "", message, fix)


def _fit(windows: Sequence[Window], now: datetime, lengths: list[int], soak: int) -> tuple[int, datetime] | None:
    """The number of windows that the waves take, and the end of the last wave."""
    used, slot = 0, None
    for number, seconds in enumerate(lengths):
        now += timedelta(seconds=soak * (number == 1))
        if slot is None or now + timedelta(seconds=seconds) > slot.end:
            if (slot := next_slot(windows, now, seconds)) is None:
                return None
            used, now = used + 1, slot.start
        now += timedelta(seconds=seconds)
    return used, now
