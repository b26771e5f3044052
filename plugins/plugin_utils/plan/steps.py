"""Derives the steps that take one node from its current state to its targets, so that a rerun resumes the work."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding
from ...module_utils.node.components import CHANGE_ORDER, facts_of
from ...module_utils.node.containerd.config_files import highest_config
from ...module_utils.node.driver.package_set import has_precompiled_proprietary
from ...module_utils.node.driver.resolve import is_prebuilt
from ...module_utils.node.facts import ContainerdFacts, DriverFacts, NodeFacts
from ...module_utils.version import Version, find_version, parse_version
from ..audit.node import review_containerd
from ..audit.operator import for_toolkit_version
from ..containerd.review import config_versions
from ..fleet import Fleet, Node
from ..gpu_operator.gates import drop_in_too_new, writes_newest_drop_in
from ..matrix import module_flavor
from ..model.plan import QUIET_ACTIONS, changed_components, host_versions
from ..model.steps import Step, step
from ..settings import NodeSettings
from ..settings.targets import is_kept
from .maintenance import maintenance_steps, reboot_steps
from .offers import Offers, source_of
from .operator_roll import OperatorRoll
from .route import Route, refusal


def is_halfway(facts: NodeFacts) -> bool:
    return facts["journal"] is not None and facts["journal"]["state"] in ("changing", "restoring")


def drains(steps: list[Step]) -> bool:
    return any(item["action"] not in QUIET_ACTIONS for item in steps)


def has_host_toolkit(node: Node, steps: list[Step]) -> bool:
    """Whether the host has, or will have, the toolkit's packages. The Operator's toolkit writes its own CDI specs."""
    return node.known["toolkit"]["owner"] == "packages" or "toolkit" in host_versions(steps)


def manages_cdi(node: Node, steps: list[Step]) -> bool:
    """Whether to refresh the CDI spec. With `rollout_toolkit: keep`, an existing one is, but none is added."""
    return has_host_toolkit(node, steps) and (bool(node.known["cdi"]["specs"]) or not is_kept(node.settings.toolkit))


def migrates(node: Node, item: Step) -> bool:
    """Whether the step moves containerd's config to the newest version."""
    is_wanted = node.settings.containerd_migrate_config or "migrate" in item.get("args", {})
    return item["action"] == "configure" and is_wanted


def driver_flavor(fleet: Fleet, node: Node, version: str) -> str:
    """Chooses open or proprietary modules. `auto` keeps the flavor of an unchanged driver, which saves a reboot."""
    driver, wanted = node.known["driver"], node.settings.driver_flavor
    if wanted == "auto" and driver["installed"] == driver["loaded"] == version and driver["on_disk_flavor"]:
        return driver["on_disk_flavor"]
    gpus = [f"10de:{id}" for id in node.gpu_ids]
    if keeps_precompiled(driver, node.settings):
        with contextlib.suppress(RolloutError):
            return module_flavor(fleet.matrix, gpus, version, "proprietary")
    return module_flavor(fleet.matrix, gpus, version, wanted)


def keeps_precompiled(driver: DriverFacts, settings: NodeSettings) -> bool:
    """Whether a RHEL node is to stay on NVIDIA's precompiled modules, which are the proprietary ones."""
    is_left_to_us = settings.driver_flavor == "auto" and settings.driver_modules != "dkms"
    return is_left_to_us and has_precompiled_proprietary(driver["packages"])


@dataclass
class NodeSteps:
    fleet: Fleet
    node: Node
    route: Route
    offers: Offers
    operator: OperatorRoll

    def __post_init__(self) -> None:
        self.facts = self.node.known
        self.refusals: list[Finding] = []
        self.config_findings: list[Finding] = []
        self.conflicts: list[Finding] = []  # with the Operator's toolkit, whoever owns the config

    def derive(self) -> list[Step]:
        steps = maintenance_steps(self.node)
        for component in CHANGE_ORDER:
            try:
                steps += self._component(component)
            except RolloutError as error:
                self.refusals.append(refusal(f"{component}-not-installable", component, error))
        steps += reboot_steps(self.fleet, self.node, self._driver_reboots(steps))
        unfinished = is_halfway(self.facts) or self.node.is_unfinished
        steps += self.operator.steps(self.node, unfinished or drains(steps))
        disturbed = unfinished or drains(steps)
        if manages_cdi(self.node, steps) and (disturbed or not self.facts["cdi"]["current"]):
            steps.append(step("cdi", "refresh", None, None, "The CDI spec must match the loaded driver."))
        if disturbed:
            reason = (
                "An earlier run did not finish." if unfinished else "Verifies that the GPUs work before the uncordon."
            )
            steps.append(step("node", "verify", None, None, reason))
        elif self.node.k8s_node and self.node.k8s_node["stale_mark"]:
            steps.append(
                step(
                    "node",
                    "unmark",
                    None,
                    None,
                    "Someone uncordoned the node during a rollout. Its GPU Operator pods may still be paused.",
                )
            )
        elif self.node.is_waiting:
            steps.append(
                step(
                    "node", "unmark", None, None, "The node was cordoned to wait for its jobs, and needs no drain now."
                )
            )
        return steps

    def _driver_reboots(self, steps: list[Step]) -> list[str]:
        if "driver" in changed_components(steps):
            return ["Loads the new driver."]
        return [] if "driver" in self.node.from_operator else self.facts["reboot"]["reasons"]

    def _component(self, component: str) -> list[Step]:
        steps = list(self._moves(component)) or list(self._repairs(component))
        present = self.node.stack.get(component)
        if component == "containerd":
            steps += self._config(steps[-1]["to"] if steps else present)
        if component == "driver" and steps:
            old = self.facts["driver"]["loaded_flavor"] or self.facts["driver"]["on_disk_flavor"]
            new = driver_flavor(self.fleet, self.node, steps[-1]["to"] or "")
            steps[-1]["args"] = {"flavor": new}
            if old and old != new:
                steps[-1]["flavors"] = [old, new]
        state = facts_of(self.facts, component)
        waits = any(upgrade["component"] == component for upgrade in self.route.later)
        if not steps and component in self.route.choices and state and state["packages"] and not state["pinned"]:
            reason = (
                "Pins the installed version until a later run upgrades it."
                if waits
                else self.route.choices[component].reason
            )
            steps.append(step(component, "pin", present, present, reason))
        return steps

    def _moves(self, component: str) -> Iterator[Step]:
        start = self.node.stack.get(component)
        for upgrade in self.route.roll:
            if upgrade["component"] != component:
                continue
            choice, (wanted, floor) = self.route.choices[component], self.route.needs(upgrade)
            is_target = wanted == choice.version
            resolved = self.offers.resolve(self.node, component, wanted, floor)
            reason = (
                f"{choice.reason} {upgrade['reason']}".replace(" The target.", "") if is_target else upgrade["reason"]
            )
            move = step(component, _action(start, upgrade["to"]), start, resolved or wanted.text, reason)
            if resolved is None:
                move["unresolved"] = True
                move["reason"] += f" Needs {floor} or later." if floor and floor != wanted else ""
            yield move
            start = move["to"]

    def _repairs(self, component: str) -> Iterator[Step]:
        present = self.node.stack.get(component)
        if component not in self.route.choices or present is None:
            return
        if reason := self._fault(component, present):
            self.offers.resolve(self.node, component, parse_version(present, component), None)
            yield step(component, "repair", present, present, reason)

    def _fault(self, component: str, present: str) -> str | None:
        """Why a component that is at its target version still needs the package manager."""
        state = facts_of(self.facts, component)
        source = source_of(self.node, component)
        if state and source and source != state.get("source"):
            return f"Moves to the {source} source."
        if state and not state.get("in_lockstep", True):
            return "Its packages are not all at one version."
        return self._driver_fault(present) if component == "driver" else None

    def _driver_fault(self, present: str) -> str | None:
        driver, cdmm = self.facts["driver"], self.node.settings.cdmm
        if driver["missing_packages"]:
            return f"Adds {', '.join(driver['missing_packages'])}."
        if driver["on_disk"] != present:
            return "The kernel that boots next has no module of this version."
        if (flavor := driver_flavor(self.fleet, self.node, present)) != driver["on_disk_flavor"]:
            return f"Moves to {flavor} kernel modules."
        if (kind := self.node.settings.driver_modules) not in ("auto", "prebuilt" if is_prebuilt(driver) else "dkms"):
            return f"Moves to {kind} kernel modules."
        if cdmm is not None and driver["cdmm"] not in (None, cdmm):
            return f"Switches CDMM {'on' if cdmm else 'off'}."
        return None

    def _config(self, version: str | None) -> Iterator[Step]:
        # With the Operator's toolkit, the runtime entry is the Operator's to write.
        configure = self.facts["toolkit"]["owner"] == "packages" or "toolkit" in self.route.choices
        containerd, target = self.facts["containerd"], find_version(version or "")
        if containerd is None or target is None:
            return
        needs_migration = self._would_get_newer_drop_in(containerd, target)
        migrate = self.node.settings.containerd_migrate_config or needs_migration
        review = review_containerd(self.node, version, configure, migrate)
        if review is None:
            return
        self.config_findings = for_toolkit_version(self.fleet, review.findings, self._operators_toolkit)
        is_left_alone = is_kept(self.node.settings.containerd)
        if (
            needs_migration
            and (containerd["owner"] not in ("host", "package") or is_left_alone)
            and target.parts >= (2, 3)
        ):
            self.conflicts.append(drop_in_too_new("", containerd["config_path"], target, is_ours=False))
        if review.changed and not is_left_alone:
            reason = "Sets the NVIDIA runtime and CDI." if configure else "Moves the config to the newest version."
            reason += " The GPU Operator's toolkit writes its drop-in at that version." * (
                needs_migration and not configure
            )
            change = step("containerd", "configure", version, version, reason)
            change["diff"] = review.diff
            if needs_migration:
                change["args"] = {"migrate": True}
            yield change
        elif containerd["restart_owed"] and is_halfway(self.facts):
            yield step(
                "containerd",
                "configure",
                version,
                version,
                "containerd has not been restarted since its files changed.",
            )

    @property
    def _operators_toolkit(self) -> str | None:
        return self.operator.versions(self.node).get("toolkit")

    def _would_get_newer_drop_in(self, containerd: ContainerdFacts, target: Version) -> bool:
        """Whether the Operator's toolkit would write a drop-in with a newer config version than the main file.

        Up to 2.2, containerd then ignores the main file's CRI settings. From 2.3 it does not start.
        """
        main, *imports = config_versions(containerd) or [highest_config(target)]
        if "toolkit" not in self.node.from_operator or target.parts < (2,) or main >= highest_config(target):
            return False
        present = find_version(containerd["version"] or "")
        if max(imports, default=0) > main or (
            containerd["owner"] == "host" and present and present.head(2) != target.head(2)
        ):
            return True
        restarts_toolkit = self.route.roll or self.node.is_unfinished or self.operator.is_due(self.node, False)
        writes_newest = writes_newest_drop_in(self.fleet.operator, self.fleet.helm_values, self._operators_toolkit)
        return bool(restarts_toolkit) and writes_newest


def _action(start: str | None, end: str) -> str:
    if start is None:
        return "install"
    old, new = parse_version(start, "from"), parse_version(end, "to")
    return "downgrade" if new < old and not new.covers(old) else "upgrade"
