"""Turns a node's plan into its work order: the arguments of the roles that carry the plan out."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from ...module_utils.cluster.operator.gpu_pod import WAIVER
from ...module_utils.node.components import COMPONENTS
from ...module_utils.node.facts import GpuFacts
from ...module_utils.node.kernel import kernel_to_restore
from ..fleet import Fleet, Node, node_versions
from ..matrix.waivers import in_force
from ..model.plan import MAINTENANCE, Goal, NodePlan, changed_components, host_versions, pod_step, pod_versions
from ..model.steps import Step
from ..plan.maintenance import new_kernel, reboot_causes, system_reasons
from ..plan.steps import driver_flavor, has_host_toolkit, is_halfway, manages_cdi, migrates

# The id of a failed check's finding is this and the check's name.
CHECK = "check-"


class OperatorOrder(TypedDict):
    """For a node whose driver or toolkit is the GPU Operator's, or whose pods are to be replaced."""

    namespace: str
    provides_driver: bool
    toolkit: str | None  # its version before the run, which the node itself cannot tell
    replaces: bool  # its outdated pods
    gpu_pod: bool
    can_undo: bool  # the Helm release is rolled back if this node fails before any of its class is done


class Order(TypedDict):
    node: str | None
    rollout: str  # its name; empty for a run that changes no package or config
    boot_id: str | None  # None on a node that an earlier run cordoned and whose kubelet has yet to report this boot
    resumed: bool  # cordoned by us, failed or half changed, in an earlier run
    halfway: bool
    stops_at_deadline: bool  # it is known to be unchanged, so it can be uncordoned as it is
    repairs_first: bool
    drains: bool
    journaled: bool  # has changes that a rollback can undo
    maintenance: str | None
    reboot_for: list[str]  # besides the driver
    restores: bool
    closing: Literal["done", "restored"] | None  # the journal's state once the node is verified
    removes_annotation: bool
    target: dict[str, str]
    components: dict[str, dict[str, Any]]  # by name, what the role of each component that changes is given
    operator: OperatorOrder | None
    cdi: bool
    sharing: Step | None
    expected: dict[str, Any]
    # The planned changes, which may fix a check that fails before the drain. None to skip those checks.
    prechecks: list[str] | None
    waived_checks: list[str]


def order_for(fleet: Fleet, node: Node, entry: NodePlan, goal: Goal) -> Order:
    facts, restoring = node.known, goal == "rollback"
    steps = [] if restoring else entry["steps"]
    ends, halfway, pods = host_versions(steps), is_halfway(facts), pod_step(entry["steps"])
    provided = pod_versions(pods) if pods and not restoring else {}
    changed = changed_components(steps) & set(COMPONENTS)
    sharing = [item for item in steps if item["component"] in ("mig", "sharing")]
    maintenance = next((item["to"] for item in steps if item["action"] == MAINTENANCE), None)
    # Any hook may install a kernel, and a kernel gets its trial boot only under an open journal.
    runs_hooks = entry["drains"] and bool(entry.get("hooks")) and not node.is_unfinished
    patches = goal == "upgrade" and bool(
        maintenance or runs_hooks or (entry["reboots"] and system_reasons(fleet, node))
    )
    journaled = not restoring and (bool(changed or provided) or halfway or patches)
    restores = any(item["action"] == "restore" for item in entry["steps"])
    expected = _expected(fleet, node, ends, restoring, restores)
    if "driver" in provided:
        expected["driver"] = provided["driver"]
    # Deferring a node that is out of service already, or that only has to be verified again, would make nothing safer.
    is_checked = not (halfway or node.cordoned_by_us) and (journaled or not node.has_failed)
    return Order(
        node=entry["node"],
        rollout="",
        boot_id=facts["boot_id"] if node.matches_k8s_node else None,
        resumed=halfway or node.is_unfinished,
        halfway=halfway,
        stops_at_deadline=not (halfway or node.has_failed) and (journaled or not node.is_unfinished),
        repairs_first=halfway and facts["packages_interrupted"] and not restoring,
        drains=entry["drains"],
        journaled=journaled,
        maintenance=maintenance,
        reboot_for=reboot_causes(fleet, node) if goal == "upgrade" else [],
        restores=restores,
        closing="done" if journaled else "restored" if restores else None,
        removes_annotation=any(item["action"] == "unmark" for item in entry["steps"]),
        target={**(facts["journal"]["target"] if facts["journal"] and halfway else {}), **provided, **ends},
        components={name: _role_arguments(fleet, node, name, version, steps) for name, version in ends.items()},
        operator=_operator(fleet, node, pods is not None),
        cdi=any(item["component"] == "cdi" for item in steps),
        sharing=sharing[0] if sharing else None,
        expected=expected,
        prechecks=_changes(entry["steps"], expected["cdi"] and not restoring, bool(entry.get("hooks")))
        if entry["drains"] and is_checked
        else None,
        waived_checks=[
            id.removeprefix(CHECK) for id in in_force(node.settings.waivers, fleet.as_of) if id.startswith(CHECK)
        ],
    )


def _operator(fleet: Fleet, node: Node, replaces: bool) -> OperatorOrder | None:
    facts = fleet.operator
    if (
        facts is None
        or facts["platform"] != "operator"
        or not facts["namespace"]
        or not (replaces or node.from_operator)
    ):
        return None
    return OperatorOrder(
        namespace=facts["namespace"],
        provides_driver="driver" in node.from_operator,
        toolkit=node.stack.get("toolkit") if "toolkit" in node.from_operator else None,
        replaces=replaces,
        gpu_pod=replaces and WAIVER not in in_force(node.settings.waivers, fleet.as_of),
        can_undo=facts["managed_by"] == "helm" and node.node_class not in fleet.classes_on_new_pods,
    )


def _changes(steps: list[Step], has_cdi: bool, has_hooks: bool) -> list[str]:
    actions = {item["action"] for item in steps}
    others = {
        "reboot": "reboot" in actions,
        "hooks": MAINTENANCE in actions and has_hooks,
        "kernel": bool(new_kernel(steps)),
        "mig": "partition" in actions,
        "cdi": has_cdi,
    }
    return sorted({*changed_components(steps) & set(COMPONENTS), *filter(others.get, others)})


def _role_arguments(fleet: Fleet, node: Node, name: str, version: str, steps: list[Step]) -> dict[str, Any]:
    if name == "containerd":
        configure = name in changed_components(steps) and has_host_toolkit(node, steps)
        migrate = any(migrates(node, item) for item in steps)
        upgrades = dict.fromkeys(item["to"] for item in steps if item["component"] == name)
        return {
            "upgrade_steps": [{"version": upgrade, "configure": configure, "migrate": migrate} for upgrade in upgrades]
        }
    return {"version": version, **({"flavor": driver_flavor(fleet, node, version)} if name == "driver" else {})}


def _expected(fleet: Fleet, node: Node, ends: dict[str, str], restoring: bool, restores: bool) -> dict[str, Any]:
    """What the node is verified against before it is uncordoned."""
    facts, journal = node.known, node.known["journal"]
    if journal and (restores or (restoring and journal["state"] == "restored")):
        kernel = kernel_to_restore(journal, facts["kernel"]) if restores else None
        return {**journal["before"], "kernel": kernel}
    # Halfway through, the GPUs may be hidden by a driver that does not match; the journal saw them all.
    seen: list[GpuFacts] = journal["before"]["gpus"] if journal and is_halfway(facts) else facts["gpus"]
    modules = journal["before"]["extra_modules"] if journal and is_halfway(facts) else facts["driver"]["extra_modules"]
    driver = ends.get("driver") or facts["driver"]["installed"]
    present = {**node_versions(facts), **ends}
    return {
        **{name: present.get(name) for name in COMPONENTS},
        "driver": driver,
        "driver_flavor": driver_flavor(fleet, node, driver) if driver and "driver" in ends else None,
        "cdi": "toolkit" in ends or (manages_cdi(node, []) and not restoring),
        "gpus": seen,
        "extra_modules": modules,
    }
