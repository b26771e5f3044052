"""Kubelets outside the version skew policy."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange
from ...module_utils.findings import Finding, finding, unknown
from ...module_utils.phrases import some
from ...module_utils.version import find_version

SKEW_POLICY = "https://kubernetes.io/releases/version-skew-policy/"
_MAX_LAG = 3


def kubelet_findings(found: Json, version_range: VersionRange) -> Iterator[Finding]:
    end = version_range.end("kubernetes")
    present = version_range.present.get("kubernetes", end)
    if end is None or present is None:
        return
    for version, nodes in found["versions"].items():
        kubelet, subject = find_version(version), nodes[0] if len(nodes) == 1 else "cluster"
        if kubelet is None:
            message = f"The kubelet's version is not known on {some(nodes)}."
            yield unknown("kubelet-version-unknown", "kubernetes", subject, message, "Check that the kubelet runs.")
        elif kubelet > present.head(2):
            message = f"Kubelet {kubelet} is newer than the API server, {present}, on {some(nodes)}."
            fix = "Upgrade the control plane first, or downgrade these kubelets."
            yield finding("kubelet-too-new", "error", "kubernetes", subject, message, fix, SKEW_POLICY)
        elif (oldest := end.parts[1] - _MAX_LAG) > kubelet.parts[1]:
            message = f"Kubelet {kubelet} is more than three minor versions behind Kubernetes {end}, on {some(nodes)}."
            fix = (
                f"Drain and upgrade these kubelets before the control plane passes 1.{kubelet.parts[1] + _MAX_LAG}."
                f" They must reach 1.{oldest} or later."
            )
            yield finding("kubelet-too-old", "error", "kubernetes", subject, message, fix, SKEW_POLICY)
