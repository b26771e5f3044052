"""The versions that the GPU Operator's driver and toolkit are to have. Its resource has one of each for all nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils.cluster.operator.facts import OperatorFacts, running_versions, runs
from ...module_utils.cluster.operator.values import lookup
from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding
from ...module_utils.node.components import versions_in
from ...module_utils.phrases import some
from ...module_utils.version import Version, find_version, parse_version
from ..fleet import Fleet, Node
from ..gpu_operator.context import FOLLOW_CHART, OPERATOR
from ..gpu_operator.options import VARIABLE, read_options
from ..matrix import Choice, choose_target
from ..model.plan import Goal
from ..settings.targets import is_kept, is_latest, is_named
from .route import refusal

COMPONENTS = ("driver", "toolkit")
_TOO_OLD = "toolkit-too-old-for-gpu-operator"


@dataclass
class Targets:
    versions: dict[str, str] = field(default_factory=dict)  # where known
    pins: dict[str, str] = field(default_factory=dict)  # what has to be set in the Helm values
    reasons: dict[str, str] = field(default_factory=dict)
    is_asked: bool = False  # the user has named the Operator, or a version that it runs
    refusals: list[Finding] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def operator_targets(fleet: Fleet, goal: Goal, nodes: Sequence[Node], chart: str | None) -> Targets:
    """`chart` is the Operator's version afterwards. In a rollback, `nodes` are those to roll back."""
    targets = Targets(is_asked=OPERATOR in fleet.goals and goal != "rollback")
    facts = fleet.operator
    for component in COMPONENTS:
        users = [node for node in nodes if component in node.from_operator]
        try:
            if facts and runs(facts, component) and not (component == "driver" and facts.get("site_drivers")):
                _Chooser(fleet, facts, goal, component, users, chart, targets).choose()
            elif goal == "upgrade" and any(is_named(getattr(node.settings, component)) for node in users):
                _refuse_named(fleet, component, users)
        except RolloutError as error:
            targets.refusals.append(refusal(f"{component}-bad-target", component, error))
    return targets


def _refuse_named(fleet: Fleet, component: str, nodes: Sequence[Node]) -> None:
    """Raises where a named version would be ignored, because it cannot be set through the Operator."""
    facts = fleet.operator
    if facts is None and OPERATOR not in fleet.goals:
        raise RolloutError(
            f"rollout_{component} is set, and the GPU Operator that provides the {component} of "
            f"{some(node.host for node in nodes)} was not found in the cluster.",
            "Check the kubeconfig's access to ClusterPolicies, and that rollout_cluster is not false.",
        )
    if facts and runs(facts, component):
        raise RolloutError(
            f"rollout_driver is set, and the NVIDIADriver resources {some(facts['site_drivers'])} choose "
            "the nodes' drivers.",
            "Leave rollout_driver at auto, and set the version in those resources.",
        )


@dataclass
class _Chooser:
    fleet: Fleet
    facts: OperatorFacts
    goal: Goal
    component: str
    nodes: Sequence[Node]
    chart: str | None
    targets: Targets

    def __post_init__(self) -> None:
        self.key = f"{self.component}.version"
        self.present = running_versions(self.facts).get(self.component)

    def choose(self) -> None:
        component, targets = self.component, self.targets
        named = self._named()
        targets.is_asked |= named is not None
        if self.goal == "upgrade" and any(is_kept(getattr(node.settings, component)) for node in self.nodes):
            self._keep(named)
            return
        version = named or (self._auto_driver() if component == "driver" else self._auto_toolkit())
        follows = component == "toolkit" and version == self._bundled(self.chart) and not self._in_options
        if version:
            targets.versions[component] = parse_version(version, component).text
        if version and targets.versions[component] != self.present:
            targets.pins[component] = FOLLOW_CHART if follows else version
            if not follows and self.goal != "rollback":
                findings = self.fleet.evaluate({component: version})
                targets.findings += [item for item in findings if item["severity"] == "error"]

    def _keep(self, named: str | None) -> None:
        """Keeps the running version.

        The toolkit is pinned, since a new chart has a new default; the driver always is.
        """
        component = self.component
        if named and parse_version(named, component).text != self.present:
            raise RolloutError(
                f"The GPU Operator runs one {component} on all its nodes, and both keep and {named} are asked for.",
                f"Give rollout_{component} one value for these nodes.",
            )
        if self.present:
            self.targets.versions[component] = self.present
            if (
                component == "toolkit"
                and self.chart != self.facts["version"]
                and self.key not in self.facts["explicit"]
            ):
                self.targets.pins[component] = self.present

    def _latest_driver(self, node: Node) -> str:
        """The newest version that the matrix has for the chart. There is no index of images to ask."""
        choice = self._choice("auto", node)
        known = (choice.version, choice.floor, find_version(self._bundled(self.chart) or ""))
        newest = max(item for item in known if item and choice.version.head(1).covers(item))
        return self._exact(replace(choice, version=newest))

    @property
    def _in_options(self) -> str | None:
        options = read_options(self.fleet.settings.operator_options)
        given = lookup(options.values, self.key) or getattr(options, f"{self.component}_version")
        return str(given).lstrip("v") if given and not str(given).startswith("sha256:") else None

    def _requests(self) -> Iterator[tuple[str, str]]:
        """Each exact version that is asked for, and who asks."""
        component = self.component
        if given := self._in_options:
            is_exact = len(parse_version(given, self.key).parts) >= 3 or self._is_precompiled
            # A rollback overrides the option, but not the user's values, which win over ours.
            if self.goal != "rollback" or lookup(self.fleet.helm_values, self.key):
                yield given if is_exact else self._exact(self._choice(given, None)), VARIABLE
        for node in self.nodes:
            journal, wanted = node.known["journal"], getattr(node.settings, component)
            if self.goal == "upgrade" and is_named(wanted):
                yield self._exact(self._choice(wanted, node)), node.host
            elif self.goal == "upgrade" and component == "driver" and is_latest(wanted):
                yield self._latest_driver(node), node.host
            elif self.goal == "rollback" and component == "driver" and journal and "driver" in journal["target"]:
                before = find_version(versions_in(journal["before"]).get("driver") or "")
                yield from [(self._as_tag(before), node.host)] if before else ()

    def _named(self) -> str | None:
        askers: dict[str, list[str]] = {}
        for version, who in self._requests():
            askers.setdefault(version, []).append(who)
        if len(askers) > 1:
            views = "; ".join(f"{version} for {some(names, 3)}" for version, names in askers.items())
            raise RolloutError(
                f"The GPU Operator runs one {self.component} on all its nodes, and several are asked for: {views}.",
                "Roll back one group at a time, with --limit."
                if self.goal == "rollback"
                else f"Give rollout_{self.component} one value for these nodes.",
            )
        return next(iter(askers), None)

    def _auto_driver(self) -> str | None:
        """Chooses as `auto` does on a host, but only if rollout_operator is set and no image digest is pinned."""
        is_digest = str(self.facts["settings"].get(self.key)).startswith("sha256:")
        if self.goal != "upgrade" or OPERATOR not in self.fleet.goals or is_digest:
            return self.present
        classes = {(node.node_class, self.present or node.stack.get("driver")): node for node in self.nodes}
        choices = [self._choice("auto", node) for node in classes.values()]
        return max(map(self._exact, choices), key=lambda text: parse_version(text, "driver"), default=self.present)

    def _auto_toolkit(self) -> str | None:
        """Chooses the chart's default, unless the site has pinned a version.

        A pin at the old chart's default is dropped if it is too old for the new device plugin, which would stop every
        GPU.
        """
        facts, installed = self.facts, self._bundled(self.facts["version"])
        is_default = self.present == installed
        is_pinned = self.key in (*facts["explicit"], *facts["patched"]) or (installed is not None and not is_default)
        if self.chart == facts["version"] or lookup(self.fleet.helm_values, self.key):
            return self.present
        stack = {**self.fleet.stack, OPERATOR: self.chart, "toolkit": self.present}
        serves = not self.present or all(item["id"] != _TOO_OLD for item in self.fleet.evaluate(stack))
        if is_pinned and (serves or not is_default):
            return self.present
        self.targets.reasons["toolkit"] = (
            "The Helm release pins the old chart's default toolkit, which is too old for the new device plugin."
            if is_pinned
            else "Follows the chart."
        )
        return self._bundled(self.chart)

    def _bundled(self, chart: str | None) -> str | None:
        return self.fleet.matrix.operator_components(chart).get(self.component) if chart else None

    def _choice(self, wanted: object, node: Node | None) -> Choice:
        """Chooses a target, starting from the Operator's version.

        A node with outdated pods does not run that one yet.
        """
        stack = {**(node.stack if node else {}), **({self.component: self.present} if self.present else {})}
        choice = choose_target(self.fleet.matrix, self.component, wanted, stack, self.fleet.as_of)
        self.targets.reasons[self.component] = choice.reason
        return choice

    @property
    def _is_precompiled(self) -> bool:
        return self.component == "driver" and bool(self.facts["settings"].get("driver.usePrecompiled"))

    def _as_tag(self, version: Version) -> str:
        """The image tag of a version. Precompiled driver images are tagged by branch."""
        return version.head(1).text if self._is_precompiled else version.text

    def _exact(self, choice: Choice) -> str:
        """A full version. With no index of images to ask, a branch means the chart's version or the lowest accepted."""
        if len(choice.version.parts) >= 3 or self._is_precompiled:
            return self._as_tag(choice.version)
        known = (find_version(self._bundled(self.chart) or ""), choice.floor)
        versions = [item for item in known if item and choice.version.covers(item)]
        if not versions:
            raise RolloutError(
                f"The matrix knows no full version of {self.component} {choice.version} for the GPU Operator to run.",
                f"Give rollout_{self.component} the full version of one of NVIDIA's images.",
            )
        return max(versions).text
