"""What a change board has to know of a plan, in a few rows that head the Markdown and the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...module_utils.phrases import counted, some
from ..model.plan import EXPECTED_DEFERRAL, MAINTENANCE, PACKAGE_ACTIONS, REPLACE
from ..model.steps import Step
from ..plan.newer_versions import NEWER_VERSION
from .digest import Digest
from .words import component_name, move, rough_duration

_MAX_LINES = 8
_MOVES = (*PACKAGE_ACTIONS, REPLACE, "partition", "restore")
_MOMENTS = {
    "rollout_before_drain": "Before the drain",
    "rollout_after_drain": "After the drain",
    "rollout_before_release": "Before the uncordon",
}


def decision_rows(digest: Digest, arrow: str = "->") -> dict[str, list[str]]:
    """Returns the rows that have content, by label. Only a plan that can be carried out has any."""
    report = digest.report
    if not digest.is_plan or "conditions" not in report or report["error"] or digest.marked("blocking"):
        return {}
    steps = [
        (step, len(group.nodes))
        for group in digest.node_groups
        if group.first["status"] == "work"
        for step in group.first["steps"]
    ]
    rows = {
        "Changes": _changes(digest, steps, arrow),
        "Kernel modules": _on_nodes((f" {arrow} ".join(step["flavors"]), n) for step, n in steps if "flavors" in step),
        "Kernel": _kernels(digest, steps, arrow),
        "Sharing": _sharing(digest),
        "Hooks": _hooks(digest),
        "Disruption": _disruption(digest),
        "Expected": _expected(digest),
        "When": _conditions(digest) if steps or report["cluster_steps"] else iter(()),
        "Rollback": _rollback(digest),
        "Newer versions": _newer_versions(digest),
    }
    return {label: _cut(lines, label) for label, row in rows.items() if (lines := list(row))}


def _cut(lines: list[str], label: str) -> list[str]:
    """Shortens a long row. Hooks run as root, so they are always listed in full."""
    if len(lines) <= _MAX_LINES or label == "Hooks":
        return lines
    return [*lines[: _MAX_LINES - 1], f"And {len(lines) - _MAX_LINES + 1:,} more, in report.json."]


def _on_nodes(counts: Iterator[tuple[str, int]]) -> Iterator[str]:
    totals: Counter[str] = Counter()
    for text, nodes in counts:
        totals[text] += nodes
    return (f"{text} on {counted(nodes, 'node')}" for text, nodes in totals.most_common())


def _changes(digest: Digest, steps: list[tuple[Step, int]], arrow: str) -> Iterator[str]:
    yield from _on_nodes((f"Maintenance {step['to']}", n) for step, n in steps if step["action"] == MAINTENANCE)
    for item in digest.report["cluster_steps"]:
        yield f"{component_name(item['component'])} {move(item, arrow)}, {item['when']} the nodes"
    # Of a component that takes several steps, only the last counts.
    ends = [
        (end, len(group.nodes))
        for group in digest.node_groups
        if group.first["status"] == "work"
        for end in {step["component"]: step["to"] for step in group.first["steps"] if step["action"] in _MOVES}.items()
    ]
    yield from sorted(_on_nodes((f"{component_name(component)} to {to}", n) for (component, to), n in ends if to))
    yield from _on_nodes(("containerd's config", n) for step, n in steps if step["action"] == "configure")


def _kernels(digest: Digest, steps: list[tuple[Step, int]], arrow: str) -> Iterator[str]:
    def text(step: Step) -> str:
        return f"Stays {step['to']}" if step["from"] == step["to"] else move(step, arrow)

    reboots = [(step, n) for step, n in steps if step["action"] == "reboot" and step["to"]]
    for changes in (True, False):
        yield from _on_nodes((text(step), n) for step, n in reboots if (step["from"] != step["to"]) == changes)
    if digest.report.get("hooks") and digest.report["playbook"] in ("plan", "upgrade"):
        yield "A kernel that a hook installs is activated too, and a hook can ask for a reboot."


def _sharing(digest: Digest) -> Iterator[str]:
    """Lists the rollout_sharing in effect for each node, including the nodes that already have it."""
    hosts: dict[str, list[str]] = {}
    for host, node in digest.report["nodes"].items():
        if "sharing" in node:
            hosts.setdefault(node["sharing"], []).append(host)
    return (f"{sharing} on {counted(len(names), 'node')} ({some(names, 4)})" for sharing, names in hosts.items())


def _hooks(digest: Digest) -> Iterator[str]:
    hooks = digest.report.get("hooks", [])
    for variable, moment in _MOMENTS.items():
        for hook in (hook for hook in hooks if hook["variable"] == variable):
            where = f"{moment}, as root on {counted(hook['nodes'], 'node')}"
            yield f"{where}: {hook['file']} (digest {hook['digest'][:12]})"
    yield from _caveats(digest, "maintenance-without-hooks", "hook-not-covered")


def _caveats(digest: Digest, *ids: str) -> Iterator[str]:
    variants = (each for group in digest.marked("open") if group.first["id"] in ids for each in group.variants)
    return (f"On {counted(len(each.subjects), 'node')}: {each.finding['message']}" for each in variants)


def _disruption(digest: Digest) -> Iterator[str]:
    nodes = [digest.report["nodes"][host] for wave in digest.report["waves"] for host in wave]
    if nodes:
        reboots = sum(node["reboots"] for node in nodes)
        yield f"{counted(len(nodes), 'drain')} and {counted(reboots, 'reboot')}, with {digest.limits}"
    if blocked := sum(node["note"].startswith(EXPECTED_DEFERRAL) for node in nodes):
        yield f"{blocked:,} of those drains would be blocked at present"
    outcomes = Counter((item["awaited"], item["job"]) for item in digest.workloads)
    parts = {
        f"{counted(outcomes[False, True], 'job')} interrupted": outcomes[False, True],
        f"{counted(outcomes[True, True] + outcomes[True, False], 'workload')} awaited": outcomes[True, True]
        + outcomes[True, False],
        f"{counted(outcomes[False, False], 'workload')} evicted": outcomes[False, False],
    }
    if outcomes:
        yield ", ".join(text for text, count in parts.items() if count)
    if digest.has_forecast and not digest.forecast:
        yield "Nothing is known that would block a drain."


def _expected(digest: Digest) -> Iterator[str]:
    if forecast := digest.report.get("forecast"):
        length = rough_duration(forecast["seconds"])
        yield f"About {length} and {forecast['gpu_hours']:,g} GPU-hours out of service, by {forecast['basis']}"
        if "end" in forecast:
            end = forecast["end"].replace("T", " ")
            yield f"{counted(forecast['windows'], 'window')}, ending {end}, counted from when the nodes were read"
        if any(item["awaited"] for item in digest.workloads):
            yield "Longer if the run has to wait for jobs"


def _conditions(digest: Digest) -> Iterator[str]:
    conditions = digest.report["conditions"]
    yield from (f"Window: {window}" for window in conditions["windows"])
    yield from (f"Gate {name}: {query}" for name, query in conditions["gates"].items())


def _rollback(digest: Digest) -> Iterator[str]:
    report = digest.report
    if report["waves"] and report["playbook"] in ("plan", "upgrade"):
        hooks = " It does not undo what hooks did." if report.get("hooks") else ""
        yield f"gpufleet.rollout.rollback restores a node's earlier packages, configs and kernel.{hooks}"
    if hosts := {host for hosts in digest.rollback_gaps.values() for host in hosts}:
        yield f"A rollback would be incomplete on {counted(len(hosts), 'node')}."
    yield from _caveats(digest, "kernel-no-fallback")


def _newer_versions(digest: Digest) -> Iterator[str]:
    variants = (
        each for group in digest.marked("open") if group.first["id"].endswith(NEWER_VERSION) for each in group.variants
    )
    return (f"{each.finding['message'].rstrip('.')} on {counted(len(each.subjects), 'node')}" for each in variants)
