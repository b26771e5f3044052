"""Collects the versions of add-ons and kubelets, which the controller checks against the matrix."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...version import Version, find_version
from ..addons import addons_in
from ..fields import entries, part, text
from .collector import Collector, ListRequest
from .objects import CLUSTER_POLICY, DAEMON_SET, DEPLOYMENT, NODE, Item, Json, Kind, labels_of
from .version_range import VersionRange
from .workloads import Owners

_OPERATOR_IMAGE = re.compile(r"(?:^|/)(?:nvidia[/-])?gpu-operator(?::([^@/]+))?(?:@|$)")
_TIGERA_IMAGE = re.compile(r"(?:^|[/-])tigera[/-]operator(?::([^@/]+))?(?:@|$)")
_INSTALLATION = Kind("operator.tigera.io", "Installation")
# Each minor version of the Tigera operator installs one minor version of Calico.
_CALICO_OF = {"1.34": "3.28", "1.36": "3.29", "1.38": "3.30", "1.40": "3.31", "1.42": "3.32", "1.44": "3.33"}


def is_from_chart(item: Item) -> bool:
    labels = labels_of(part(item.body, "metadata"))
    return "helm.sh/chart" in labels or labels.get("app.kubernetes.io/managed-by") == "Helm"


def _labelled_operator(item: Item) -> Version | None:
    """The Operator's version as OLM or its own chart writes it on an object."""
    labels = labels_of(part(item.body, "metadata"))
    if labels.get("olm.owner", "").startswith("gpu-operator"):
        return find_version(labels["olm.owner"].partition(".")[2])
    is_operator_chart = labels.get("helm.sh/chart", "").startswith("gpu-operator-")
    return find_version(labels.get("app.kubernetes.io/version", "")) if is_operator_chart else None


def addons_of(item: Item) -> dict[str, Version | None]:
    """The add-ons that a Deployment or DaemonSet runs, by component name."""
    versions, problems = addons_in([item.body])
    found = {problem["component"]: None for problem in problems} | {k: find_version(v) for k, v in versions.items()}
    # From 25.10 the validator's DaemonSet has the Operator's image too, at a version of its own.
    for container in entries(part(item.spec, "template", "spec"), "containers") if item.kind == DEPLOYMENT else ():
        image = text(container.get("image"))
        if (match := _OPERATOR_IMAGE.search(image)) and not re.search("rocm|amd", image.rpartition("/")[0]):
            found["gpu_operator"] = find_version(match[1] or "") or _labelled_operator(item)
    return found


def _declared_plugin(policy: Item) -> dict[str, Version | None]:
    """Manifests lack the DaemonSet that the Operator builds from its ClusterPolicy."""
    plugin = part(policy.spec, "devicePlugin")
    if not policy.origin or plugin.get("enabled") is False or not plugin.get("version"):
        return {}
    return {"device_plugin": find_version(text(plugin["version"]))}


def _calico_minors(item: Item) -> Iterator[Version | None]:
    """For each Tigera operator that `item` runs, the Calico that it installs."""
    for container in entries(part(item.spec, "template", "spec"), "containers"):
        if match := _TIGERA_IMAGE.search(text(container.get("image"))):
            version = find_version(match[1] or "")
            yield find_version(_CALICO_OF.get(".".join(map(str, version.parts[:2])), "")) if version else None


class AddonCollector(Collector):
    key = "addons"
    title = "add-on versions"
    kinds = (DAEMON_SET, DEPLOYMENT, CLUSTER_POLICY, _INSTALLATION)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._installations: list[Json] = []
        self._without_version: list[tuple[str, str]] = []
        self._tigera_operators: list[tuple[Version | None, str]] = []
        self._tigera_installations: list[Item] = []
        self._has_calico_node = False
        self._chart: tuple[Version, str] | None = None
        self._unsettled_calico: list[str] = []

    def needs(self) -> Iterable[ListRequest]:
        return [ListRequest(DAEMON_SET), ListRequest(DEPLOYMENT)]

    def see(self, item: Item) -> None:
        if item.kind == _INSTALLATION:
            if item.origin:
                self._tigera_installations.append(item._replace(body={"spec": item.spec}))
            return
        if item.kind == CLUSTER_POLICY and (chart := _labelled_operator(item)):
            self._chart = chart, str(item.ref)
        found = _declared_plugin(item) if item.kind == CLUSTER_POLICY else addons_of(item)
        self._has_calico_node |= "calico" in found
        for key, version in found.items():
            if version is None:
                self._without_version.append((key, str(item.ref)))
            else:
                self._add(key, version, str(item.ref))
        if item.origin and item.kind == DEPLOYMENT:
            self._tigera_operators += [(minor, str(item.ref)) for minor in _calico_minors(item)]

    def _add(self, key: str, version: Version, subject: str) -> None:
        self._installations.append({"component": key, "version": str(version), "subject": subject})
        self.version_range.present[key] = min(version, self.version_range.present.get(key, version))

    def finish(self) -> None:
        if self._chart and "gpu_operator" not in self.version_range.present:
            self._add("gpu_operator", *self._chart)
            self._without_version = [entry for entry in self._without_version if entry[0] != "gpu_operator"]
        self._infer_calico()

    def _infer_calico(self) -> None:
        """Manifests lack the DaemonSet that the Tigera operator builds, unless they are a dump of a cluster."""
        if self._has_calico_node:
            return
        installations = self._tigera_installations
        # Calico Enterprise comes from the same operator, and has versions of its own.
        is_calico = all(text(item.spec.get("variant")) in ("", "Calico") for item in installations)
        for minor, subject in self._tigera_operators or [(None, str(item.ref)) for item in installations]:
            if minor and is_calico:
                self._add("calico", minor, subject)
            else:
                self._unsettled_calico.append(subject)

    def result(self) -> Json:
        return {
            "installations": self._installations,
            "without_version": [{"component": key, "subject": subject} for key, subject in self._without_version],
            "unsettled_calico": self._unsettled_calico,
        }


class KubeletCollector(Collector):
    key = "kubelets"
    title = "kubelet skew"
    kinds = (NODE,)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._kubelets: dict[Version | None, list[str]] = defaultdict(list)
        self._runtimes: dict[str, list[str]] = defaultdict(list)

    def see(self, item: Item) -> None:
        info = part(item.body, "status", "nodeInfo")
        # A Node in a manifest usually only carries labels.
        if info or not item.origin:
            version = find_version(text(info.get("kubeletVersion")))
            self._kubelets[version.head(2) if version and len(version.parts) > 1 else None].append(item.ref.name)
            self._runtimes[text(info.get("containerRuntimeVersion"))].append(item.ref.name)

    def result(self) -> Json:
        """Node names by the kubelet's minor version, which is empty where it is not known, and by runtime."""
        versions = {str(version or ""): nodes for version, nodes in self._kubelets.items()}
        return {"versions": versions, "runtimes": dict(self._runtimes)}
