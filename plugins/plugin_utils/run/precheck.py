"""The steps of staging that keep a node from being drained."""

from __future__ import annotations

from typing import Any

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, finding, is_blocking
from ...module_utils.node.verify.health import HARDWARE_CHECKS
from ..ansible.action import Action
from ..audit import about
from ..matrix import apply_waivers
from ..plan.checks import rollback_gap_findings
from .context import Run
from .orders import CHECK
from .outcomes import set_status


def precheck(run: Run, action: Action) -> dict[str, Any]:
    host = action.host
    order = run.store.orders[host].read()
    args = {"changes": order["prechecks"], "baseline": True, "matrix_overlay": run.settings.matrix_overlay}
    try:
        checks = action.call_action("node_precheck", args)["checks"]
    except RolloutError as error:
        if "checks" not in error.details:
            raise
        checks = error.details["checks"]
    failed = [check for check in checks if check["status"] == "failed"]
    if run.goal == "rollback":
        # No check blocks a rollback, and a hardware fault that the node already served with does not keep it cordoned.
        order["waived_checks"] += [check["name"] for check in failed if check["name"] in HARDWARE_CHECKS]
        run.store.orders[host].write(order)
        return {"refused": False}
    # A waiver for the whole group must not hide a failure that the upgrade brings to a healthy node.
    order["waived_checks"] = [check["name"] for check in failed if check["name"] in order["waived_checks"]]
    run.store.orders[host].write(order)
    findings = [finding(CHECK + item["name"], "error", "node", host, item["message"], item["fix"]) for item in failed]
    return _defer_on(run, host, findings, "it fails a check that the upgrade does not fix")


def require_rollback(run: Run, action: Action, gaps: list[str]) -> dict[str, Any]:
    """Defers a node whose rollback packages could not all be saved. The plan knew only what repositories list."""
    findings = list(about(action.host, rollback_gap_findings(gaps, "error")))
    return _defer_on(run, action.host, findings, "it could not be rolled back")


def _defer_on(run: Run, host: str, findings: list[Finding], reason: str) -> dict[str, Any]:
    findings = apply_waivers(findings, run.node_settings(host).waivers, run.as_of)
    run.store.prechecks[host].write([*(run.store.prechecks[host].find() or ()), *findings])
    refusals = [item for item in findings if is_blocking(item)]
    if refusals:
        causes = " ".join(f"[{item['id']}] {item['message']} {item['fix']}" for item in refusals)
        note = f"Not drained, because {reason}. {causes} To upgrade it anyway, add the id to rollout_waivers."
        set_status(run, host, "deferred", note)
    return {"refused": bool(refusals)}
