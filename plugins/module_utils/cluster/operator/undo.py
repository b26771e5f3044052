"""Rolls the release back to the revision that began the hold, so that a failed canary can be rolled back."""

from __future__ import annotations

from ...errors import RolloutError
from ..client import Kube
from ..clock import Deadline
from ..helm_releases import release_named, releases_in
from .edits import SavedEdits, apply_edits, find_edits
from .helm import Helm
from .hold import Hold
from .installed import release_secret
from .verify import Goal, wait_for_templates


def undo_held_change(kube: Kube, helm: Helm, goal: Goal) -> bool:
    """Returns whether the release changed. Canaries that fail together may all call this at once."""
    record, edits = Hold(kube, goal.namespace).read(), SavedEdits(kube, goal.namespace, goal.mode)
    secret = (
        record and record["revision"] and kube.find(release_secret(goal.namespace, helm.release, record["revision"]))
    )
    if not (record and secret):
        raise RolloutError(
            "Helm has no revision from before this change of the GPU Operator.",
            "Set the earlier rollout_driver or rollout_toolkit, and run again.",
        )
    earlier, changed = releases_in([secret])[0], False
    for _attempt in Deadline(helm.timeout).attempts():
        present = release_named(kube, helm.namespace, helm.release)
        if present.status.startswith("pending"):
            continue
        if (present.version, present.values) == (earlier.version, earlier.values):
            break
        helm.hidden += [present.values, earlier.values]
        edits.add(find_edits(kube, present))
        try:
            helm.rollback(earlier.revision)
            changed = True
            break
        except RolloutError as error:
            if "another operation" not in error.cause and "already exists" not in error.cause:
                raise
    else:
        raise RolloutError(
            f"The Helm release {helm.release} is stuck in {present.status}.",
            f"See `helm history {helm.release} --namespace {helm.namespace}`.",
        )
    apply_edits(kube, edits.read())
    edits.delete()
    wait_for_templates(kube, goal, helm.timeout)
    return changed
