"""The path that each node takes through the matrix, cut to what one run does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, finding
from ...module_utils.node.components import CHANGE_ORDER, COMPONENTS, facts_of
from ...module_utils.version import Version, find_version, parse_version
from ..fleet import Fleet, Node, Stack
from ..matrix import Choice, NoPath, choose_target, other_targets, upgrade_path
from ..model.steps import UpgradeStep
from ..settings.targets import is_kept, is_latest, is_named
from .offers import Offers, lacks, newer_version, offer_key, source_in_use, sources_with, switch_source

OPERATOR = "gpu_operator"


@dataclass(frozen=True)
class Route:
    """A node's upgrade path, split into what this run does and what is left for `later`.

    A run upgrades the GPU Operator `before` and `after` one `roll` of the nodes.
    """

    choices: dict[str, Choice] = field(default_factory=dict)
    before: list[UpgradeStep] = field(default_factory=list)
    roll: list[UpgradeStep] = field(default_factory=list)
    after: list[UpgradeStep] = field(default_factory=list)
    later: list[UpgradeStep] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def needs(self, upgrade: UpgradeStep) -> tuple[Version, Version | None]:
        """The branch or version that an upgrade step has to install, and the lowest exact version that will do."""
        choice, stop = self.choices[upgrade["component"]], parse_version(upgrade["to"], upgrade["component"])
        return (choice.version, choice.floor) if choice.version.covers(stop) else (stop.head(2), None)


def managed_components(fleet: Fleet, node: Node) -> tuple[str, ...]:
    """The components that this collection may change. One that another tool owns is never installed twice."""
    facts, ours = node.known, []
    for name in CHANGE_ORDER:
        wanted = getattr(node.settings, name)
        # A snapshot from before a component was added says nothing of it.
        if name not in facts or name in node.from_operator or is_kept(wanted):
            continue
        if COMPONENTS[name].can_manage(facts_of(facts, name), facts, is_named(wanted)):
            ours.append(name)
    return tuple(name for name in ours if name != "driver" or not _may_be_operators(fleet, node))


def _may_be_operators(fleet: Fleet, node: Node) -> bool:
    """Whether a missing driver may be a GPU Operator driver pod that is restarting, which leaves no trace."""
    problems = fleet.cluster["problems"] if fleet.cluster else ()
    is_absent = node.known["driver"]["owner"] == "none"
    has_traces = "toolkit" in node.from_operator or any(item["component"] == OPERATOR for item in problems)
    return is_absent and has_traces and not fleet.operator and not is_named(node.settings.driver)


class Router:
    def __init__(self, fleet: Fleet, offers: Offers) -> None:
        self._fleet, self._offers = fleet, offers
        self._routes: dict[str, Route] = {}

    def route(self, node: Node, components: tuple[str, ...]) -> Route:
        key = repr(
            (
                id(node.settings),
                components,
                node.stack,
                node.from_operator,
                [offer_key(node, name) for name in components],
                [self._offers.candidates(node, name) for name in _wanting_latest(node, components)],
            )
        )
        if key not in self._routes:
            self._routes[key] = self._find(node, components)
        return self._routes[key]

    def _find(self, node: Node, components: tuple[str, ...]) -> Route:
        fleet, choices = self._fleet, {}
        for component in components:
            wanted = getattr(node.settings, component)
            try:
                choices[component] = choose_target(
                    fleet.matrix,
                    component,
                    wanted if is_named(wanted) else "auto",
                    {**node.stack, **fleet.goals},
                    fleet.as_of,
                )
            except RolloutError as error:
                return Route(refusals=[refusal(f"{component}-bad-target", component, error)])
        route = self._route_to(node, choices)
        for component in components:
            if not is_named(getattr(node.settings, component)) and not _is_available(node, component, route):
                route = self._best_available(node, component, route)
        if route.refusals:
            return self._offering_keep(node, route)
        for component in _wanting_latest(node, components):
            route = route if route.refusals else self._to_latest(node, component, route)
        return route

    def _offering_keep(self, node: Node, route: Route) -> Route:
        """If one target that nobody named blocks the path, the fix also offers to leave that component alone."""
        for component in route.choices:
            others = {name: choice for name, choice in route.choices.items() if name != component}
            if not is_named(getattr(node.settings, component)) and not self._route_to(node, others).refusals:
                keep = f"Or set rollout_{component}: keep, which leaves that component as it is."
                return replace(route, refusals=[{**item, "fix": f"{item['fix']} {keep}"} for item in route.refusals])
        return route

    def _to_latest(self, node: Node, component: str, route: Route) -> Route:
        try:
            offered = self._offers.candidates(node, component, strict=True)
        except RolloutError as error:
            return replace(route, refusals=[refusal(f"{component}-not-installable", component, error)])
        if offered is None:
            message = f"rollout_{component} is latest, and the snapshot does not say which versions are available."
            unknown = finding(
                f"{component}-latest-unknown",
                "warning",
                component,
                "",
                message,
                "Run the plan without rollout_snapshot.",
            )
            return replace(route, warnings=[*route.warnings, unknown])
        choice = route.choices[component]
        newer = newer_version(self._fleet, component, offered, choice.version, node.stack.get(component))
        if newer is None or (choice.floor and newer < choice.floor):
            return route
        latest = Choice(newer, choice.floor, f"{newer} is the newest available patch release.")
        return replace(self._route_to(node, {**route.choices, component: latest}), warnings=route.warnings)

    def _best_available(self, node: Node, component: str, best: Route) -> Route:
        """The route to the best target that the node's source has. Without one, `best` stays and is refused later."""
        fleet = self._fleet
        for choice in other_targets(fleet.matrix, component, {**node.stack, **fleet.goals}, fleet.as_of):
            route = self._route_to(node, {**best.choices, component: choice})
            if not route.refusals and _is_available(node, component, route):
                warnings = _better_not_offered(node, component, best.choices[component], choice)
                return replace(route, warnings=[*best.warnings, *warnings])
        return best

    def _route_to(self, node: Node, choices: dict[str, Choice]) -> Route:
        fleet = self._fleet
        target = {**fleet.goals, **{key: _goal(choice, node.stack.get(key)) for key, choice in choices.items()}}
        try:
            path = upgrade_path(fleet.matrix, _path_start(node), target, fleet.as_of, node.settings.waivers)
        except NoPath as error:
            return Route(choices, refusals=error.findings)
        except RolloutError as error:
            return Route(choices, refusals=[refusal("plan-no-path", "node", error)])
        before = _run_of(path, (OPERATOR,))
        roll = _run_of(path[len(before) :], CHANGE_ORDER)
        after = _run_of(path[len(before) + len(roll) :], (OPERATOR,))
        later = path[len(before) + len(roll) + len(after) :]
        return Route(choices, before, roll, after, later) if roll else Route(choices, after=before, later=later)


def refusal(id: str, component: str, error: RolloutError) -> Finding:
    return finding(id, "error", component, "", error.cause, error.fix)


def shared_operator_upgrades(routes: Iterable[Route]) -> tuple[list[UpgradeStep], list[UpgradeStep]]:
    """The GPU Operator upgrade steps that suit every node, before and after the roll."""
    routes = [route for route in routes if not route.refusals]
    upgrades = min(([*route.before, *route.after] for route in routes), key=len, default=[])
    early = max((len(route.before) for route in routes if len(route.before) <= len(upgrades)), default=0)
    return upgrades[:early], upgrades[early:]


def _wanting_latest(node: Node, components: Iterable[str]) -> list[str]:
    return [component for component in components if is_latest(getattr(node.settings, component))]


def _is_available(node: Node, component: str, route: Route) -> bool:
    return not any(
        lacks(node, component, *route.needs(upgrade)) for upgrade in route.roll if upgrade["component"] == component
    )


def _better_not_offered(node: Node, component: str, best: Choice, taken: Choice) -> Iterator[Finding]:
    """Warns if another source has the better target, or if the node has to stay on its version."""
    others = sources_with(node, component, best.version, best.floor)
    present = find_version(node.stack.get(component, ""))
    stays = present is not None and taken.version.head(2).covers(present)
    if others or stays:
        message = (
            f"The {source_in_use(node, component)} source does not offer {component} {best.version}, "
            f"so the node {'stays on' if stays else 'goes to'} {taken.version}."
        )
        fix = (
            switch_source(component, others)
            if others
            else "Set a mirror that has that version in rollout_repositories."
        )
        yield finding(f"{component}-better-not-offered", "warning", component, "", message, fix)


def _goal(choice: Choice, present: str | None) -> str:
    """The version to find a path to. That is the security floor for a node on the right branch but below the floor."""
    installed = find_version(present or "")
    below_floor = installed and choice.floor and installed != choice.version and choice.version.covers(installed)
    return str(choice.floor if below_floor else choice.version)


def _path_start(node: Node) -> Stack:
    """The node's stack without what is upgraded together with the GPU Operator, which must not block that upgrade."""
    bundled = {"device_plugin", *({"toolkit"} & set(node.from_operator))} if OPERATOR in node.stack else set()
    return {key: value for key, value in node.stack.items() if key not in bundled}


def _run_of(path: list[UpgradeStep], components: tuple[str, ...]) -> list[UpgradeStep]:
    return list(takewhile(lambda upgrade: upgrade["component"] in components, path))
