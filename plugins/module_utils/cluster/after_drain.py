"""The steps after a drain: resume the operands, return the node to service, or leave it cordoned."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..errors import RolloutError
from . import operands
from .client import Json
from .clock import Deadline, seconds_between, timestamp
from .dra import DRA_GPU, published_devices
from .managed_node import ManagedNode, annotation_patch
from .node_annotations import CordonAnnotation

_MAX_REASON = 2000


def resume_operands(node: ManagedNode) -> Json:
    node.restore_operands()
    return node.result()


def return_to_service(
    node: ManagedNode, boot_id: str | None, allocatable: Mapping[str, int] | None, timeout: float
) -> Json:
    """Uncordons the node once it can run GPU pods. A GPU pod that reaches the kubelet sooner fails permanently."""
    # With a boot ID the node was changed, so wait for it even if someone has uncordoned it or deleted its Node.
    annotation = node.our_cordon or (node.annotation or CordonAnnotation.for_gpus({}) if boot_id else None)
    node.restore_operands()
    deadline = Deadline(timeout)
    is_undisturbed = annotation is not None and annotation.waiting and not boot_id
    if annotation and not is_undisturbed and not node.check_mode:
        for _attempt in deadline.attempts():
            node.refresh()
            missing = why_not_ready(node, annotation, boot_id, allocatable)
            if not missing:
                break
        else:
            raise RolloutError(
                f"Node {node.name} is not back after {timeout:g} s{', and stays cordoned' * node.cordoned}: "
                f"{'; '.join(missing)}.",
                "Check its kubelet and its GPU device plugin or DRA driver, then run again.",
                **node.result(),
            )
    waited = round(deadline.elapsed, 1)
    cordoned_seconds = 0
    if node.uncordon() and annotation:
        cordoned_seconds = round(seconds_between(annotation.since, node.kube.now()) or 0)
        node.event("RolloutReleased", f"Back in service after {cordoned_seconds} s.")
    result = {**node.result(), "wait_seconds": waited, "cordoned_seconds": cordoned_seconds}
    if node.cordoned:
        result["msg"] = f"Node {node.name} was cordoned by someone else, and stays cordoned."
    return result


def why_not_ready(
    node: ManagedNode, annotation: CordonAnnotation, boot_id: str | None, exactly: Mapping[str, int] | None
) -> list[str]:
    """Why the node cannot serve GPU pods yet."""
    missing = []
    if boot_id and node.boot_id != boot_id:
        missing.append(f"its kubelet has not reported the boot ID {boot_id}")
    if not node.ready:
        missing.append("it is not Ready")
    wanted = exactly or annotation.gpus
    offered = node.allocatable
    if wanted.get(DRA_GPU) or (exactly and DRA_GPU in exactly):
        offered[DRA_GPU] = published_devices(node.kube, node.name).get(node.name, 0)
    for resource, count in wanted.items():
        found = offered.get(resource, 0)
        if found != count if exactly else found < count:
            missing.append(f"it offers {found} {resource} instead of {count}")
    # The counts lag behind a plugin that was stopped a moment ago, so its pod has to be back as well.
    if plugins := operands.labelled(node.labels, annotation.plugins, "true"):
        back = operands.serving(plugins, node.pods())
        missing += [f"its {label.rpartition('.')[2]} pod is not Ready" for label in plugins if label not in back]
    return missing


def leave_cordoned(node: ManagedNode, reason: str, fresh: CordonAnnotation | None = None) -> Json:
    """Keeps the node cordoned and records why. A node without our annotation is cordoned only if `fresh` gives one."""
    reason = reason.strip()[:_MAX_REASON] or "No reason was given."

    def decide() -> Json | None:
        annotation = node.annotation or (fresh and replace(fresh, since=timestamp(node.kube.now()), drained=True))
        if annotation is None or (node.cordoned and annotation.failure == reason):
            return None
        emptied = annotation.emptied and node.our_cordon is not None
        return annotation_patch(
            replace(annotation, failure=reason, emptied=emptied), cordoned=None if node.cordoned else True
        )

    if node.change(decide) or node.annotation is None:
        node.event("RolloutFailed", reason, warning=True)
    return node.result()
