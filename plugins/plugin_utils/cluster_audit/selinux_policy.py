"""The SELinux admission policy as a file, and why it was not applied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import yaml

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.selinux.policy import policy_objects
from ...module_utils.findings import Finding, finding
from ...module_utils.phrases import some

_NOT_APPLIED = "selinux-policy-not-applied"


class _BlockDumper(yaml.SafeDumper):
    """Keeps the lines of the contracts and expressions, for whoever reviews the policy."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def policy_text(selinux: Json, warn_only: bool) -> str:
    objects = policy_objects(selinux["contracts"], warn_only)
    if not objects:
        return ""
    notes = ["Holds new pods to one SELinux label for each shared claim. Apply it with: kubectl apply -f FILE"]
    if selinux["departing"]:
        notes.append(f"These workloads would be refused today, so change them first: {some(selinux['departing'])}")
    # A name from a manifest could hold a line break, and end the comment.
    return "".join(f"# {' '.join(note.split())}\n" for note in notes) + yaml.dump_all(
        objects, Dumper=_BlockDumper, sort_keys=False, explicit_start=True, width=110
    )


def policy_findings(selinux: Json, applied: Json | None) -> Iterator[Finding]:
    """For a run that asked for the policy. `applied` is None where manifests were read."""
    if applied is None:
        message = "The SELinux admission policy was written but not applied: manifests were read, not a cluster."
        fix = "Commit the policy file, or audit the live cluster."
        yield finding(_NOT_APPLIED, "info", "selinux", "cluster", message, fix)
    elif applied["obstacle"]:
        cause, fix = {
            "unread": (
                f"{some(selinux['missed'])} could not be read, so its contracts may be wrong.",
                "Grant the missing permissions, then run again.",
            ),
            "departing": (
                f"it would refuse the next pods of {some(selinux['departing'])}.",
                "Resolve the conflicts first. Until then, set rollout_selinux_policy to warn.",
            ),
            "refused": (
                applied.get("cause"),
                "Grant the permissions in docs/cluster-audit.md, or apply the policy file yourself.",
            ),
        }[applied["obstacle"]]
        message = f"The SELinux admission policy was not {'fully ' if applied['changes'] else ''}applied: {cause}"
        yield finding(_NOT_APPLIED, "error", "selinux", "cluster", message, fix)
