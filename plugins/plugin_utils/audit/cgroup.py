"""Nodes on cgroup v1, on which the kubelet of Kubernetes 1.35 and later does not start."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.findings import Finding, finding
from ...module_utils.version import find_version
from ..fleet import Fleet, Node

SOURCE = "https://github.com/kubernetes/enhancements/tree/master/keps/sig-node/5573-remove-cgroup-v1"
_REFUSED_FROM = (1, 35)
_FIX = (
    "Drain the node and boot it with cgroup v2: set systemd.unified_cgroup_hierarchy=1 on the kernel command line."
    " Use the systemd cgroup driver in the kubelet and the container runtime."
)


def _refuses(kubernetes: str | None) -> bool:
    version = find_version(kubernetes or "")
    return version is not None and version.parts >= _REFUSED_FROM


def cgroup_findings(fleet: Fleet, node: Node) -> Iterator[Finding]:
    facts, k8s_node = node.known, node.k8s_node
    if facts["cgroup_version"] != 1 or not _refuses(fleet.goals.get("kubernetes") or fleet.stack.get("kubernetes")):
        return
    # A kubelet of 1.35 or later that is Ready on cgroup v1 must have failCgroupV1: false somewhere.
    if facts["kubelet"].get("allows_cgroup_v1") or (k8s_node and k8s_node["ready"] and _refuses(k8s_node["kubelet"])):
        message = (
            "The node boots with cgroup v1, which is deprecated. From Kubernetes 1.35 its kubelet starts only as long"
            " as its config keeps failCgroupV1: false, and `kubeadm upgrade` overwrites that config."
        )
        yield finding("kubelet-cgroup-v1-deprecated", "warning", "kubernetes", node.host, message, _FIX, SOURCE)
    else:
        message = "The node boots with cgroup v1, on which the kubelet of Kubernetes 1.35 and later refuses to start."
        fix = f"{_FIX} Until then, failCgroupV1: false in the kubelet's config lets it start."
        yield finding("kubelet-refuses-cgroup-v1", "error", "kubernetes", node.host, message, fix, SOURCE)
