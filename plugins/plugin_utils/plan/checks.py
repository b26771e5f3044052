"""What a node's steps would run into: errors that stop the run, and drains that would block."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ...module_utils.cluster.operator.facts import outdated_nodes_of, runs
from ...module_utils.cluster.operator.gpu_nodes import opts_out
from ...module_utils.findings import Finding, Severity, finding
from ...module_utils.node.components import CHANGE_ORDER, COMPONENTS, facts_of, unknown_change
from ...module_utils.node.os_family import by_family, unsupported
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..audit import about
from ..fleet import Fleet, Node, Stack
from ..model.plan import MAINTENANCE, PACKAGE_ACTIONS, changed_components, pod_step
from ..model.steps import Step
from ..settings.targets import is_named
from ..settings.values import nodes_of
from .availability import counts_as_failed
from .route import OPERATOR, refusal
from .steps import is_halfway

_DRAIN_BLOCKERS = {
    "budget": (
        "Pod {pod} is covered by PodDisruptionBudget {budgets}, which allows no disruption now.",
        "Add a replica or relax the PodDisruptionBudget. Otherwise the node is deferred.",
    ),
    "several-budgets": (
        "Pod {pod} is covered by several PodDisruptionBudgets ({budgets}), so Kubernetes refuses every eviction of it.",
        "Change the PodDisruptionBudgets' selectors so that only one matches the pod.",
    ),
    "bare-pod": (
        "Pod {pod} has no controller, so nothing would recreate it.",
        "Let the pod finish, or allow its eviction with rollout_evict_bare_pods: true.",
    ),
    "empty-dir": (
        "Pod {pod} would lose its emptyDir data.",
        "Let the pod finish, or allow its eviction with rollout_delete_emptydir_data: true.",
    ),
    "no-room": (
        "Pod {pod} needs GPUs that no other node has free, so it would stay Pending until this node is uncordoned.",
        "Free some GPUs, or accept that downtime.",
    ),
}


def end_stack(node: Node, steps: list[Step], operator: Stack) -> Stack:
    """The node's stack after the run. `operator` is what the Operator's upgrade changes."""
    stack = {**node.stack, **operator}
    for item in steps:
        if item["component"] in COMPONENTS:
            stack[item["component"]] = item["to"]
    if node.settings.cdmm is not None:
        stack["cdmm"] = node.settings.cdmm
    return {key: value for key, value in stack.items() if value is not None}


def resulting_errors(fleet: Fleet, node: Node, steps: list[Step], stack: Stack) -> Iterator[Finding]:
    """Errors that the steps would bring in, or would leave in a component that they change."""
    present = {item["id"] for item in fleet.evaluate(node.stack) if item["severity"] == "error"}
    changed = changed_components(steps)
    # The stack has the Operator's version as soon as Helm has upgraded it. A held node gets its pods in its drain.
    meets_operator = pod_step(steps) is not None and node.name in outdated_nodes_of(fleet.operator)
    for item in fleet.evaluate(stack):
        is_met = meets_operator and "gpu-operator" in item["id"] and item["component"] in COMPONENTS
        if item["severity"] == "error" and (item["id"] not in present or item["component"] in changed or is_met):
            yield item


def platform_refusals(node: Node) -> Iterator[Finding]:
    facts = node.known
    if facts["package_manager"] is None or facts["os"]["family"] == "other":
        yield refusal("node-unsupported-os", "node", unsupported(facts["os"]))
    for problem in facts["problems"]:
        if problem["component"] in COMPONENTS:
            message = f"No safe plan can be made without knowing the {problem['component']}: {problem['message']}"
            yield finding("node-unplannable", "error", problem["component"], "", message, "Fix that, then run again.")


def unknown_change_refusal(node: Node, is_undone: bool) -> Iterator[Finding]:
    """Refuses to finish or undo a later release's upgrade, if that includes a component which is unknown here."""
    journal = node.known["journal"]
    if journal and (is_undone or is_halfway(node.known)) and (error := unknown_change(journal)):
        yield refusal("node-unplannable", "node", error)


def ignored_targets(fleet: Fleet, node: Node, ours: tuple[str, ...]) -> Iterator[Finding]:
    for component in CHANGE_ORDER:
        wanted, state = str(getattr(node.settings, component)), facts_of(node.known, component)
        is_applied = component in ours or (component in node.from_operator and runs(fleet.operator, component))
        if not is_applied and state and is_named(wanted):
            owner = "the GPU Operator" if state["owner"] in ("operator", "none") else state["owner"]
            owner = state.get("owner_name") or owner.replace("other", "another tool")
            message = (
                f"rollout_{component} is {wanted}, but this node's {component} is managed by {owner}, so it is not "
                "changed."
            )
            yield finding(
                f"{component}-not-ours", "warning", component, "", message, f"Set the version through {owner}."
            )


def only_serves_vms(node: Node) -> bool:
    """Whether all GPUs are passed through to virtual machines, so that no driver could be loaded or verified."""
    gpus = node.known["gpus"]
    is_unfinished = node.cordoned_by_us or is_halfway(node.known)
    return bool(gpus) and all("vfio" in (gpu["bound_driver"] or "") for gpu in gpus) and not is_unfinished


def unplanned_operator_upgrade(fleet: Fleet) -> Iterator[Finding]:
    """Refuses a GPU Operator target when no node can be planned.

    The Operator's upgrade steps come from the nodes' routes, so the target would otherwise be silently ignored.
    """
    wanted, present = (find_version(versions.get(OPERATOR, "")) for versions in (fleet.goals, fleet.stack))
    if fleet.cluster and wanted and not (present and wanted.covers(present)):
        message = f"No selected node can be planned, so the upgrade path to GPU Operator {wanted} is unknown."
        yield finding("plan-no-path", "error", OPERATOR, "", message, "Select a node that is readable and not skipped.")


def failure_forecast(fleet: Fleet, unread: Iterable[Node]) -> Iterator[Finding]:
    lost = [node.host for node in unread if counts_as_failed(node)]
    allowed = nodes_of(fleet.settings.max_failures, fleet.size)
    if len(lost) > allowed:
        message = (
            f"The run would stop before its first drain: {some(lost)} could not be read, and rollout_max_failures "
            f"allows {allowed}."
        )
        fix = "Fix those hosts, exclude them with --limit, or raise rollout_max_failures."
        yield finding("plan-too-many-unreachable", "warning", "node", "", message, fix)


def duplicate_host_refusal(fleet: Fleet, node: Node) -> Iterator[Finding]:
    """Refuses a host that is the same machine as another, since it would be drained and rebooted twice."""
    if (first := fleet.first_names[node.machine]) != node.host:
        message = f"This host is the same machine as {first}, so it would be changed twice at once."
        yield finding("node-listed-twice", "error", "node", "", message, "Keep one of the two in the host group.")


def operator_upgrade_forecast(upgrades: list[str], held_back: list[str], comes_first: bool) -> Iterator[Finding]:
    """Reports deferred hosts whose upgrade the GPU Operator's upgrade was planned to rely on."""
    fix = "Fix what defers those nodes, then run again."
    if upgrades and held_back and comes_first:
        message = (
            f"{some(held_back)} will not be upgraded in this run, but GPU Operator {upgrades[-1]} requires their "
            "upgrade."
        )
        yield finding("plan-operator-may-wait", "error", OPERATOR, "", message, fix)
    elif upgrades and held_back:
        message = f"{some(held_back)} will not be upgraded in this run, so GPU Operator {upgrades[-1]} may be refused."
        yield finding("plan-operator-may-wait", "warning", OPERATOR, "", message, fix)


def toolkits_left_behind(fleet: Fleet, chart: str | None, rolled: Collection[str]) -> Iterator[Finding]:
    """Reports toolkits that this run does not upgrade, and that are too old for the new chart.

    The chart's device plugin goes to every GPU node, selected or not.
    """
    installed = fleet.stack.get(OPERATOR)
    if not (chart and installed):
        return

    def breaks(toolkit: str) -> list[Finding]:
        before, after = (fleet.evaluate({**fleet.stack, OPERATOR: v, "toolkit": toolkit}) for v in (installed, chart))
        known = {item["id"] for item in before}
        return [item for item in after if item["component"] == "toolkit" and item["id"] not in known]

    read = {node.name: node for node in fleet.nodes.values() if node.facts}
    for node in read.values():
        if node.host not in rolled and "toolkit" not in node.from_operator and "toolkit" in node.stack:
            yield from about(node.host, breaks(node.stack["toolkit"]))
    has_chart_toolkit = runs(fleet.operator, "toolkit")
    unread = [
        name
        for name, k8s_node in fleet.gpu_k8s_nodes.items()
        if name not in read and (not has_chart_toolkit or opts_out(k8s_node["labels"], "toolkit"))
    ]
    if unread and breaks(fleet.matrix.component("toolkit").oldest.version.text):
        message = (
            f"GPU Operator {chart} needs a newer toolkit than earlier versions do, and the toolkit version of "
            f"{some(unread)} is unknown."
        )
        fix = "Select those nodes too, or check their toolkits and waive this finding."
        yield finding("gpu-operator-toolkit-unknown", "error", "toolkit", "cluster", message, fix)


def mig_forecast(fleet: Fleet, node: Node, steps: list[Step]) -> Iterator[Finding]:
    unread = (fleet.matrix.gpu(f"10de:{gpu['device_id']}") for gpu in node.known["gpus"] if gpu["mig_mode"] is None)
    reboots = any(item["action"] == "reboot" for item in steps)
    if reboots and node.known["driver"]["smi_error"] and any(gpu and gpu.mig for gpu in unread):
        message = "nvidia-smi cannot read the GPUs' MIG layout, so it cannot be restored after the reboot."
        fix = "If the GPUs are partitioned and no MIG manager does that, partition them in a before-release hook."
        yield finding("mig-layout-unknown", "warning", "mig", "", message, fix)


def live_pods_refusal(fleet: Fleet, node: Node) -> Iterator[Finding]:
    if fleet.cluster is None and node.known["kubelet"]["runs_pods"]:
        message = "The host's kubelet runs pods, and with rollout_cluster: false nothing would drain them."
        yield finding("node-runs-pods", "error", "node", "", message, "Remove rollout_cluster: false.")


def missing_rollback_packages(node: Node, steps: list[Step]) -> list[str]:
    moved = {item["component"] for item in steps if item["action"] in PACKAGE_ACTIONS and item["from"]}
    return [
        f"{component} {node.stack[component]} is in no repository and no package cache"
        for component, offer in (node.offers or {}).items()
        if component in moved and component in node.stack and not offer["restorable"]
    ]


def hold_forecast(node: Node, steps: list[Step]) -> Iterator[Finding]:
    moved = {item["component"] for item in steps if item["action"] in PACKAGE_ACTIONS and item["from"] != item["to"]}
    for component in sorted(moved):
        state = facts_of(node.known, component)
        if state and state["foreign_holds"]:
            message = (
                f"A package hold that gpufleet.rollout did not set locks {some(state['foreign_holds'])}, so staging "
                "would fail."
            )
            fix = "Remove the hold (apt-mark unhold, dnf versionlock delete). The upgrade sets a pin of its own."
            yield finding(f"{component}-held", "warning", component, "", message, fix)


def drain_forecast(fleet: Fleet, node: Node) -> Iterator[Finding]:
    if fleet.cluster is None or node.k8s_node is None:
        return
    settings = node.settings
    consent = {"job": True, "bare-pod": settings.evict_bare_pods, "empty-dir": settings.delete_emptydir_data}
    blockers = fleet.cluster["drain"].get(node.k8s_node["name"], ())
    # A job that is awaited is never evicted, so nothing else about it matters.
    awaited = {item["pod"] for item in blockers if item["kind"] == "job" and not settings.evict_jobs}
    for blocker in blockers:
        if not consent.get(blocker["kind"]) and blocker["pod"] not in awaited:
            message, fix = _DRAIN_BLOCKERS[blocker["kind"]]
            text = message.format(pod=blocker["pod"], budgets=", ".join(blocker["budgets"]))
            yield finding(f"drain-{blocker['kind']}", "warning", "drain", "", text, fix)


def obstacles(fleet: Fleet, node: Node) -> list[Finding]:
    """What would defer the node if its drain began now. A pod with nowhere else to run is evicted all the same."""
    return [item for item in drain_forecast(fleet, node) if item["id"] != "drain-no-room" and not node.cordoned_by_us]


def rollback_gap_findings(gaps: Iterable[str], severity: Severity) -> Iterator[Finding]:
    for gap in gaps:
        message = f"A rollback would be incomplete: {gap.rstrip('.')}."
        fix = "Put that version back in a repository that the node can reach, or waive node-no-way-back."
        yield finding("node-no-way-back", severity, "node", "", message, fix)


def broken_packages(node: Node, steps: list[Step]) -> Iterator[Finding]:
    """Reports a package transaction that another tool left unfinished, which would fail the upgrade after the drain.

    One that a rollout left unfinished is completed by the rerun.
    """
    facts = node.known
    uses_packages = any(item["action"] in (*PACKAGE_ACTIONS, "restore", MAINTENANCE) for item in steps)
    if facts["packages_interrupted"] and uses_packages and not is_halfway(facts):
        names = some(facts.get("broken_packages", ()))
        cause = f"These packages are half installed: {names}" if names else "A package transaction was interrupted"
        repair = by_family(facts["os"], debian="dpkg --configure --pending", rhel="dnf remove --duplicates")
        message, fix = (
            f"{cause}. No other package can be changed until that is repaired.",
            f"Run `{repair}` on the node.",
        )
        yield finding("node-packages-broken", "error", "node", "", message, fix)
