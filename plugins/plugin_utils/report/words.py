"""The words and small formats that every report shares."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from typing import Any

from ...module_utils.phrases import counted
from ..model.plan import AffectedWorkload
from ..model.report import NodeStatus, PhaseName, Report

# In the order in which nodes are listed: what needs attention comes first.
STATUSES: dict[NodeStatus, str] = {
    "failed": "failed",
    "rolled_back": "rolled back",
    "in_progress": "in progress",
    "blocked": "blocked",
    "deferred": "deferred",
    "unknown": "unknown",
    "error": "errors",
    "warning": "warnings",
    "not_started": "not started",
    "work": "to change",
    "done": "changed",
    "skipped": "skipped",
    "current": "nothing to do",
    "ok": "ok",
}
PHASE_NAMES: dict[PhaseName, str] = {
    "waiting": "waiting for jobs",
    "hooks": "hooks",
    "drain": "drain",
    "packages": "packages",
    "reboot": "reboot",
    "verify": "verification",
    "uncordon": "uncordon",
    "rollback": "rollback",
    "failed": "left cordoned",
}
_TITLES = {
    "audit": "GPU fleet audit",
    "plan": "GPU fleet upgrade plan",
    "upgrade": "GPU fleet upgrade",
    "rollback": "GPU fleet rollback",
    "stack": "GPU Operator change",
    "cluster_audit": "Cluster audit",
}
_COMPONENTS = {
    "calico": "Calico",
    "cdi": "CDI",
    "cert_manager": "cert-manager",
    "cilium": "Cilium",
    "crio": "CRI-O",
    "cuda": "CUDA",
    "device_plugin": "device plugin",
    "dra": "DRA",
    "gpu_operator": "GPU Operator",
    "helm": "Helm",
    "ingress_nginx": "ingress-nginx",
    "kubernetes": "Kubernetes",
    "mig": "MIG",
    "selinux": "SELinux",
}


def title(report: Report) -> str:
    checking = report["dry_run"] and report["playbook"] in ("upgrade", "rollback", "stack")
    return _TITLES[report["playbook"]] + (" (check mode)" if checking else "")


def component_name(component: str) -> str:
    return _COMPONENTS.get(component, component)


def step_name(step: Mapping[str, Any]) -> str:
    """Names a step, as in `upgrade driver` or `reboot`."""
    return str(
        step["action"] if step["component"] == "node" else f"{step['action']} {component_name(step['component'])}"
    )


def move(step: Mapping[str, Any], arrow: str = "->") -> str:
    """Gives a step's versions, as in `1.7.24 -> 2.3.7`."""
    start, end = step["from"], step["to"]
    text = f"{start or 'none'} {arrow} {end or 'none'}" if start != end else str(end or "")
    return f"{text} (exact version unresolved)" if step.get("unresolved") else text


def outcome_of(workload: AffectedWorkload) -> str:
    """What the drains will do to a workload."""
    return "awaited" if workload["awaited"] else "interrupted" if workload["job"] else "evicted"


def size_of(workload: AffectedWorkload) -> str:
    gpus = f" with {counted(workload['gpus'], 'GPU')}" if workload["gpus"] else ""
    return f"{counted(workload['pods'], 'pod')}{gpus} on {counted(len(workload['hosts']), 'node')}"


def printable(value: object) -> str:
    """Makes a value one line of text, and escapes what could move the cursor, change direction or hide text."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    if character in "\t\n\r" or unicodedata.category(character) == "Zs":
        return " "
    return character.encode("unicode_escape").decode()


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def rough_duration(seconds: float) -> str:
    """A duration, rounded to the minute."""
    return duration(60 * max(1, round(seconds / 60))).removesuffix("00s")
