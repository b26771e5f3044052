"""The steps that return one node to the state in its journal."""

from __future__ import annotations

from ...module_utils.node.components import CHANGE_ORDER, versions_in
from ...module_utils.node.kernel import kernel_to_restore
from ..fleet import Node
from ..model.steps import Step, step
from .operator_roll import OperatorRoll
from .rollouts import Rollout
from .steps import is_halfway


def has_changes(node: Node) -> bool:
    journal = node.known["journal"]
    return journal is not None and journal["state"] not in ("staged", "restored")


def is_in_scope(node: Node, newest: Rollout | None) -> bool:
    """Whether the node is to be rolled back, as a half-changed node always is.

    `newest` is None if each node's own last change is to be undone.
    """
    journal = node.known["journal"]
    return (
        journal is not None and has_changes(node) and (newest is None or newest.made(journal) or is_halfway(node.known))
    )


def rollback_steps(node: Node, newest: Rollout | None, operator: OperatorRoll) -> list[Step]:
    journal = node.known["journal"]
    verify = step("node", "verify", None, None, "Verifies that the GPUs work before the node is uncordoned.")
    if journal is None or not is_in_scope(node, newest):
        cordon = node.k8s_node and node.k8s_node["cordon"]
        if node.has_failed or (node.cordoned_by_us and node.known["reboot"]["owed"]):
            return [*operator.steps(node, drains_anyway=True), verify]
        is_annotated = cordon or (node.k8s_node and node.k8s_node["stale_mark"])
        return (
            [step("node", "unmark", None, None, "The node is cordoned, and has no change to roll back.")]
            if is_annotated
            else []
        )
    before, reason = journal["before"], f"As recorded before the upgrade of {journal['updated']}."
    # A component that was added after the journal was written has not been changed under it.
    recorded = versions_in(before)
    steps = [
        step(name, "restore", node.stack.get(name), recorded[name], reason)
        for name in CHANGE_ORDER
        if name in recorded and name not in node.from_operator and node.stack.get(name) != recorded[name]
    ]
    steps.append(step("node", "restore", None, None, "Restores the recorded configs, pins and sources."))
    driver = node.known["driver"]
    is_loaded = (driver["loaded"], driver["loaded_flavor"]) == (recorded.get("driver"), before["driver_flavor"])
    kernel = node.known["kernel"]
    following = kernel_to_restore(journal, kernel)
    reasons = ["Loads the earlier driver."] * (not is_loaded and "driver" not in node.from_operator)
    reasons += ["Boots the earlier kernel."] * (following not in (None, kernel["running"]))
    if reasons:
        steps.append(
            step(
                "node", "reboot", kernel["running"], following or kernel["next"] or kernel["running"], " ".join(reasons)
            )
        )
    return [*steps, *operator.steps(node, drains_anyway=True), verify]
