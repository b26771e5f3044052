"""The steps that return one node to the state in its journal."""

from __future__ import annotations

from ..fleet import NODE_COMPONENTS, Node
from .model import Step, step


def rollback_steps(node: Node) -> list[Step]:
    journal = node.known["journal"]
    verify = step("node", "verify", None, None, "Proves that the GPUs work before the release.")
    if journal is None or journal["state"] in ("staged", "restored"):
        return [verify] if node.cordoned_by_us else []
    before, reason = journal["before"], f"As recorded before the upgrade of {journal['updated']}."
    steps = [
        step(component, "restore", node.stack.get(component), before[component], reason)  # type: ignore[literal-required]
        for component in NODE_COMPONENTS
        if node.stack.get(component) != before[component]  # type: ignore[literal-required]
    ]
    steps.append(step("node", "restore", None, None, "Puts back the recorded configs, pins and sources."))
    driver = node.known["driver"]
    if (driver["loaded"], driver["loaded_flavor"]) != (before["driver"], before["driver_flavor"]):
        steps.append(step("node", "reboot", None, None, "Loads the earlier driver."))
    return [*steps, verify]
