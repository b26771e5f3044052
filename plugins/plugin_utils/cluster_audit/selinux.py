"""The SELinux verdict and findings: whether two pods could want different labels on one volume, on one node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.selinux.analysis import Conflict, Party
from ...module_utils.cluster.scan.selinux.labels import DEFAULT_USER, UNLABELLED
from ...module_utils.cluster.scan.selinux.users import REASON_ANNOTATION
from ...module_utils.cluster.scan.version_range import VersionRange, since
from ...module_utils.findings import Finding, Severity, finding, unknown
from ...module_utils.phrases import some
from .wording import declared_in

SOURCE = "https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1710-selinux-relabeling"
_REPORTED_AS_COLLECTED = ("nodes", "drivers", "opt_outs", "contracts", "departing", "separated", "observed")


def selinux_summary(found: Json) -> Json:
    """The verdict, with what backs it."""
    missing = [] if found["is_off"] else [f"{what} could not be read." for what in found["missed"]]
    missing += [f"{workload}: {gap}." for workload, gap in found["gaps"].items()]
    conflicts = [
        {
            **{key: conflict[key] for key in conflict if key not in ("agreed_label", "changing")},
            "remedy": _fix_for(conflict),
        }
        for conflict in found["conflicts"]
    ]
    return {
        "verdict": "conflict" if conflicts else "unknown" if missing else "safe",
        "affected": True if conflicts or found["counts"]["in_scope"] else None if missing else False,
        "reasons": _reasons(found),
        "assumptions": _assumptions(found),
        "conflicts": conflicts,
        "missing": missing,
        **{key: found[key] for key in _REPORTED_AS_COLLECTED},
    }


def selinux_findings(found: Json, version_range: VersionRange) -> Iterator[Finding]:
    yield from (_conflict_finding(conflict, version_range) for conflict in found["conflicts"])
    for workload, gap in found["gaps"].items():
        message = f"SELinux volume safety could not be verified for {workload}: {gap}."
        fix = (
            "Add the missing objects or permissions to the audit. For pods that an operator builds, enforce the "
            "generated admission policy."
        )
        yield unknown("selinux-unproven", "selinux", workload, message, fix, SOURCE)
    yield from map(_opt_out_finding, found["opt_outs"])
    for node, counters in found["observed"]["kubelets"].items():
        counted = some(f"{name} = {count}" for name, count in sorted(counters.items()))
        message = f"The kubelet of {node} has counted SELinux label mismatches since it started: {counted}."
        fix = (
            "Look for this node's pods among the SELinux conflicts. If there are none, the pods were short-lived: "
            "set rollout_selinux_policy to enforce to refuse such pods."
        )
        yield finding("selinux-kubelet-mismatch", "warning", "selinux", node, message, fix, SOURCE)
    for place in found["unreadable_metrics"]:
        message = f"The SELinux metrics at {place['name']} could not be read. {place['cause']}"
        yield unknown("selinux-metrics-unreadable", "selinux", place["name"], message, place["fix"])


def _who(party: Party) -> str:
    where = " in an old revision" if party["revisions"] else f" ({party['origin']})" if party["origin"] else ""
    return f"{party['workload']}{where} wants {party['label']}"


def _one_of_each_first(parties: list[Party]) -> list[Party]:
    """Sorts one workload of each label to the front, so that a shortened message still shows the difference."""
    counts = Counter(party["label"] for party in parties)
    firsts = {party["label"]: party for party in reversed(parties)}
    return sorted(parties, key=lambda party: (firsts[party["label"]] is not party, counts[party["label"]]))


def _how_to_get(label: str) -> str:
    """What every workload of a sharing group must set to want `label`."""
    if label == UNLABELLED:
        return "securityContext.seLinuxChangePolicy: Recursive"
    user, _colon, level = label.partition(":")
    user = "" if user == DEFAULT_USER else f"user: {user}, "
    return f'securityContext.seLinuxOptions: {{{user}level: "{level}"}}'


def _fix_for(conflict: Conflict) -> str:
    label, changing = conflict["agreed_label"], conflict["changing"]
    workloads = list(dict.fromkeys(party["workload"] for party in changing if not party["revisions"]))
    revisions = [revision for party in changing for revision in party["revisions"]]
    if conflict["kind"] == "within-pod" and not revisions:
        return (
            "Set seLinuxOptions with a level once, on the pod, and remove them from the containers that mount the"
            " volume. seLinuxChangePolicy: Recursive does not fix this."
        )
    steps = []
    if workloads and label == UNLABELLED:
        steps.append(f"Set {_how_to_get(label)} on {some(workloads)}, so that no user of the volume wants a label.")
    elif workloads:
        steps.append(
            f"Give every user of the volume {_how_to_get(label)}, with no override in a container and no Recursive"
            f" policy: change {some(workloads)}. If they must keep their labels, set"
            f" {_how_to_get(UNLABELLED)} on all of them, never on one alone."
        )
    if workloads:
        steps.append("Finish this before the upgrade, and then delete the revisions that it leaves behind.")
    if revisions:
        steps.append(f"Delete {some(revisions)}, which a rollback would bring back.")
    return " ".join(steps)


def _conflict_finding(conflict: Conflict, version_range: VersionRange) -> Finding:
    # ReadWriteOncePod volumes have been mounted with a label since 1.28.
    is_due = conflict["single_pod"] or version_range.meets("kubernetes", since(1, 37)) is not False
    severity: Severity = "error" if is_due else "warning"
    when = "With SELinux on" + ("" if conflict["single_pod"] else ", from Kubernetes 1.37")
    parties, claims = conflict["workloads"], some(conflict["claims"])
    if conflict["kind"] == "within-pod":
        message = f"{_who(parties[0])} on {claims}, within one pod. {when}, such a pod cannot start."
        subject = parties[0]["workload"]
        return finding("selinux-pod-conflict", severity, "selinux", subject, message, _fix_for(conflict), SOURCE)
    nodes = some(conflict["nodes"])
    # A volume that does not exist yet is named after its claim.
    volume = "" if conflict["volume"].endswith(claims) else f" ({conflict['volume']})"
    message = (
        f"The users of {claims}{volume} want different SELinux labels:"
        f" {some(map(_who, _one_of_each_first(parties)))}. "
        + (f"They share a node today: {nodes}." if nodes else "Nothing keeps their pods off one node.")
        + f" {when}, the later pod on a node stays in ContainerCreating."
    )
    subject = conflict["claims"][0]
    return finding("selinux-volume-conflict", severity, "selinux", subject, message, _fix_for(conflict), SOURCE)


def _reasons(found: Json) -> list[str]:
    if found["is_off"]:
        return [f"SELinux is disabled on all {found['nodes']['disabled']} nodes."]
    counts, drivers, separated = found["counts"], found["drivers"], found["separated"]
    reasons = [
        f"CSI drivers that set seLinuxMount: {some(drivers) or 'none'}. In-tree fc and iscsi volumes count too.",
        f"Volumes that workloads mount: {counts['volumes']}. Mounted with a label, or not known to be otherwise:"
        f" {counts['in_scope']}. Shared among pods: {counts['shared']}.",
    ]
    if separated:
        reasons.append(
            f"The users of {some(separated)} want different labels, but required scheduling rules keep them apart."
        )
    if counts["in_scope"] and not found["conflicts"]:
        reasons.append("No two pods that can meet on a node are known to want different labels on one volume.")
    return reasons


def _assumptions(found: Json) -> list[str]:
    if found["is_off"]:
        return ["No node with SELinux enabled joins the cluster."]
    counts = found["nodes"]
    conditional = {
        "SELinux is assumed to be enabled, since its state is not known for every node.": counts["unknown"]
        or not counts["enabled"],
        f"The nodes' policy gives container files the user {DEFAULT_USER}.": True,
        "Admission does not change SELinux options, except where live pods show it.": True,
        "Pods yet to come from backup tools, debug containers or new workloads follow the contracts.": True,
        "No PersistentVolume is added for a handle in use, and no CSIDriver turns seLinuxMount on.": True,
        "Nodes are not relabelled under running pods.": found["separated"],
        "The manifests hold every user of these volumes, and objects without a namespace share one.": not found[
            "is_live"
        ],
    }
    return [assumption for assumption, applies in conditional.items() if applies]


def _opt_out_finding(opt_out: Json) -> Finding:
    workload, reason = opt_out["workload"], opt_out["reason"]
    message = f"{workload} opts out of SELinux mounts with seLinuxChangePolicy: Recursive"
    if reason:
        message += f", for this reason: {reason}{declared_in(opt_out['origin'])}"
        fix = "Remove the opt-out, from all users of its volumes at once, when the reason no longer holds."
        return finding("selinux-opt-out", "info", "selinux", workload, message, fix, SOURCE)
    message += (
        ", and gives no reason. That suits a workload that sets its own file labels. Elsewhere it hides deferred work"
        f" and gives up protection against attacks such as CVE-2021-25741.{declared_in(opt_out['origin'])}"
    )
    fix = (
        f"Give the ticket or reason in the annotation {REASON_ANNOTATION}, or give all users of the volume the same "
        "SELinux level."
    )
    return finding("selinux-opt-out-unexplained", "warning", "selinux", workload, message, fix, SOURCE)
