"""Checks the add-ons and the nodes' runtimes against the matrix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange
from ...module_utils.findings import Finding, finding, unknown
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..matrix import Matrix, compat_check

_RUNTIMES = {"containerd": "containerd", "cri-o": "crio"}


def _identity(item: Finding) -> tuple[str, str]:
    return item["id"], item["message"]


def addon_findings(matrix: Matrix, version_range: VersionRange, survey: Json, as_of: date) -> Iterator[Finding]:
    """Checks the versions that will run after the upgrade.

    A finding's subject is the workload that runs its component.
    """
    stack: dict[str, object] = {
        key: version_range.end(key) for key in {**version_range.present, **version_range.targets}
    }
    if survey["operator"]["gpu_clusters"]:
        stack["mode"] = "dra"
    installations = sorted(
        survey["addons"]["installations"], key=lambda entry: find_version(entry["version"]) or (), reverse=True
    )
    subjects = {entry["component"]: entry["subject"] for entry in installations}
    if (
        version_range.end("gpu_operator") != version_range.present.get("gpu_operator")
        and "device_plugin" not in version_range.targets
    ):
        # The next Operator brings its own device plugin. Today's is checked below, as a further installation.
        stack.pop("device_plugin", None)
        subjects.pop("device_plugin", None)
    shared = compat_check(matrix, stack, as_of)
    for item in shared:
        item["subject"] = subjects.get(item["component"], "cluster")
        yield item
    # Further installations may have faults of their own.
    for entry in installations:
        key = entry["component"]
        if entry["subject"] != subjects.get(key) and key not in version_range.targets:
            found = compat_check(matrix, {**stack, key: entry["version"]}, as_of, subject=entry["subject"])
            yield from (item for item in found if item["component"] == key)
    for key, target in version_range.targets.items():
        present = version_range.present.get(key)
        if present and target < present and not target.covers(present):
            message = f"The target {matrix.components[key].label(target)} is older than the present {present}."
            yield finding(
                "target-below-present",
                "warning",
                key,
                "cluster",
                message,
                "Check the target version, and that the kubeconfig's context is the right cluster.",
            )


def unknown_addons(found: Json, version_range: VersionRange) -> Iterator[Finding]:
    for subject in () if "calico" in version_range.targets else found["unsettled_calico"]:
        message = f"{subject} installs Calico through the Tigera operator. The manifests do not give its version."
        fix = "Give calico in rollout_addons, or audit the live cluster."
        yield unknown("addon-version-unknown", "calico", subject, message, fix)
    for addon in found["without_version"]:
        key, subject = addon["component"], addon["subject"]
        if key not in version_range.targets:
            message = f"{subject} runs {key}, but neither its image tag nor its labels give the version."
            # The playbooks do not take the Operator as an add-on.
            fix = "Put the version in its image tag." if key == "gpu_operator" else f"Give {key} in rollout_addons."
            yield unknown("addon-version-unknown", key, subject, message, fix)


def runtime_findings(
    matrix: Matrix, version_range: VersionRange, runtimes: Mapping[str, list[str]], as_of: date
) -> Iterator[Finding]:
    """Findings for runtimes that do not work with the Kubernetes version. The node audit checks the rest."""
    kubernetes = version_range.end("kubernetes")
    for runtime, nodes in runtimes.items():
        name, _separator, text = runtime.partition("://")
        key, version = _RUNTIMES.get(name), find_version(text)
        if not (kubernetes and key and version and nodes) or key in version_range.targets:
            continue
        parts = [{"kubernetes": kubernetes}, {key: version}]
        alone = {_identity(item) for stack in parts for item in compat_check(matrix, stack, as_of)}
        for item in compat_check(
            matrix, parts[0] | parts[1], as_of, subject=nodes[0] if len(nodes) == 1 else "cluster"
        ):
            if _identity(item) not in alone:
                item["message"] += f" It runs on {some(nodes)}."
                yield item
