"""Set-ups of the GPU Operator that it does not support."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...findings import Finding, finding
from ...phrases import some
from ..fields import part, text
from .check import Check
from .gpu_nodes import is_gpu_node
from .journey import Journey
from .objects import CLUSTER_POLICY, GPU_CLUSTER, NODE, Item, declared_in, labels_of
from .workloads import Owners

_DOCS = "https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/"
_OS_LABEL = "feature.node.kubernetes.io/system-os_release."


class OperatorCheck(Check):
    title = "the GPU Operator's resources"
    component = "gpu_operator"
    kinds = (NODE, CLUSTER_POLICY, GPU_CLUSTER)

    def __init__(self, journey: Journey, owners: Owners) -> None:
        super().__init__(journey, owners)
        self._policies: list[Item] = []
        self.gpu_clusters: list[Item] = []
        self._driver_containers: list[Item] = []
        self._systems: dict[str, list[str]] = defaultdict(list)

    def see(self, item: Item) -> None:
        if item.kind == GPU_CLUSTER:
            self.gpu_clusters.append(item)
        elif item.kind == CLUSTER_POLICY:
            self._policies.append(item)
            driver = part(item.spec, "driver")
            if driver.get("enabled") is not False and not driver.get("useNvidiaDriverCRD"):
                self._driver_containers.append(item)
        elif is_gpu_node(item):
            labels = labels_of(part(item.body, "metadata"))
            # The Operator picks the driver image by these two labels.
            system = " ".join(labels.get(_OS_LABEL + key, "") for key in ("ID", "VERSION_ID")).strip()
            has_container = text(labels.get("nvidia.com/gpu.deploy.driver", "true")) == "true"
            if system and has_container:
                self._systems[system].append(item.ref.name)

    def findings(self) -> Iterator[Finding]:
        for cluster in self.gpu_clusters if self._policies else ():
            message = (
                f"{cluster.ref} exists beside {some(policy.ref for policy in self._policies)}."
                f" The GPU Operator serves only one of the two.{declared_in(cluster.origin)}"
            )
            fix = (
                "Keep the ClusterPolicy for device-plugin mode or the GPUCluster for DRA. A switch is a fresh install."
            )
            id, source = "gpu-cluster-beside-cluster-policy", _DOCS + "dra-intro-install.rst"
            yield finding(id, "error", self.component, str(cluster.ref), message, fix, source)
        for policy in self._driver_containers if len(self._systems) > 1 else ():
            systems = "; ".join(f"{system} on {some(nodes)}" for system, nodes in sorted(self._systems.items()))
            message = f"{policy.ref} runs one driver container on GPU nodes with different systems: {systems}."
            fix = "Bring the nodes to one OS version, install the driver on the hosts, or use NVIDIADriver resources."
            id, source = "driver-container-mixed-os", _DOCS + "gpu-driver-configuration.rst"
            yield finding(id, "error", self.component, str(policy.ref), message, fix, source)
