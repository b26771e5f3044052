"""Set-ups of the GPU Operator that it does not support."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.findings import Finding, finding
from ...module_utils.phrases import some
from .wording import declared_in

DOCS = "https://github.com/NVIDIA/cloud-native-docs/blob/main/gpu-operator/"
OPERATOR = "gpu_operator"


def operator_findings(found: Json) -> Iterator[Finding]:
    for cluster in found["gpu_clusters"] if found["policies"] else ():
        message = (
            f"{cluster['subject']} exists beside {some(policy['subject'] for policy in found['policies'])}."
            f" The GPU Operator serves only one of the two.{declared_in(cluster['origin'])}"
        )
        fix = "Keep the ClusterPolicy for device-plugin mode or the GPUCluster for DRA. A switch is a fresh install."
        source = DOCS + "dra-intro-install.rst"
        yield finding("gpu-cluster-beside-cluster-policy", "error", OPERATOR, cluster["subject"], message, fix, source)
    for policy in found["driver_containers"] if len(found["systems"]) > 1 else ():
        systems = "; ".join(f"{system} on {some(nodes)}" for system, nodes in sorted(found["systems"].items()))
        message = (
            f"{policy['subject']} runs one driver container on GPU nodes with different operating systems: {systems}."
        )
        fix = "Bring the nodes to one OS version, install the driver on the hosts, or use NVIDIADriver resources."
        source = DOCS + "gpu-driver-configuration.rst"
        yield finding("driver-container-mixed-os", "error", OPERATOR, policy["subject"], message, fix, source)
