"""The GPU Operator's resources, and the operating systems on which it runs its driver container."""

from __future__ import annotations

from collections import defaultdict

from ..fields import part, text
from .collector import Collector
from .gpu_nodes import is_gpu_node
from .objects import CLUSTER_POLICY, GPU_CLUSTER, NODE, Item, Json, labels_of
from .version_range import VersionRange
from .workloads import Owners

_OS_LABEL = "feature.node.kubernetes.io/system-os_release."


class OperatorCollector(Collector):
    key = "operator"
    title = "the GPU Operator's resources"
    component = "gpu_operator"
    kinds = (NODE, CLUSTER_POLICY, GPU_CLUSTER)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._policies: list[Json] = []
        self._gpu_clusters: list[Json] = []
        self._driver_containers: list[Json] = []
        self._systems: dict[str, list[str]] = defaultdict(list)

    def see(self, item: Item) -> None:
        if item.kind == GPU_CLUSTER:
            self._gpu_clusters.append(item.described())
        elif item.kind == CLUSTER_POLICY:
            self._policies.append(item.described())
            driver = part(item.spec, "driver")
            if driver.get("enabled") is not False and not driver.get("useNvidiaDriverCRD"):
                self._driver_containers.append(item.described())
        elif is_gpu_node(item):
            labels = labels_of(part(item.body, "metadata"))
            # The Operator picks the driver image by these two labels.
            system = " ".join(labels.get(_OS_LABEL + key, "") for key in ("ID", "VERSION_ID")).strip()
            has_container = text(labels.get("nvidia.com/gpu.deploy.driver", "true")) == "true"
            if system and has_container:
                self._systems[system].append(item.ref.name)

    def result(self) -> Json:
        return {
            "policies": self._policies,
            "gpu_clusters": self._gpu_clusters,
            "driver_containers": self._driver_containers,
            "systems": dict(self._systems),
        }
