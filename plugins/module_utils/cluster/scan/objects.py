"""Names for API objects and their kinds."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..fields import entries, part, text

Json = dict[str, Any]


class Kind(NamedTuple):
    group: str
    name: str
    version: str = ""  # empty: whichever the server prefers

    def __str__(self) -> str:
        return "/".join(part for part in (self.group, self.version, self.name) if part)


NODE = Kind("", "Node")
DEPLOYMENT = Kind("apps", "Deployment")
DAEMON_SET = Kind("apps", "DaemonSet")
CLUSTER_POLICY = Kind("nvidia.com", "ClusterPolicy")
GPU_CLUSTER = Kind("nvidia.com", "GPUCluster")

# Listed here, because API discovery is not available when manifests are read.
CLUSTER_SCOPED = frozenset({
    "APIService", "AuditSink", "CSIDriver", "CSINode", "CertificateSigningRequest", "CiliumClusterwideNetworkPolicy",
    "ClusterCIDR", "ClusterIssuer", "ClusterPolicy", "ClusterRole", "ClusterRoleBinding", "ClusterTrustBundle",
    "CustomResourceDefinition", "DeviceClass", "DeviceTaintRule", "FlowSchema", "GPUCluster", "GatewayClass",
    "IPAddress", "IngressClass", "InitializerConfiguration", "Installation", "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "NVIDIADriver", "Namespace", "Node",
    "PersistentVolume", "PodSecurityPolicy", "PriorityClass", "PriorityLevelConfiguration", "ResourceClass",
    "ResourceSlice", "RuntimeClass", "ServiceCIDR", "StorageClass", "StorageVersionMigration", "ThirdPartyResource",
    "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
    "VolumeAttachment", "VolumeAttributesClass",
})  # fmt: skip


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


class Item(NamedTuple):
    """An object as the collectors see it."""

    kind: Kind  # without its version
    ref: Ref
    body: Json
    origin: str  # file:line, or empty for a live object

    @property
    def spec(self) -> Json:
        return part(self.body, "spec")

    def described(self) -> Json:
        return {"subject": str(self.ref), "origin": self.origin}


def labels_of(metadata: Json) -> dict[str, str]:
    return {key: text(value) for key, value in part(metadata, "labels").items()}


def annotations_of(body: Json) -> Json:
    return part(body, "metadata", "annotations")


def flag_values(pod_spec: Json, flag: str) -> list[str]:
    """The values that the containers' command lines give `flag`."""
    values = []
    for container in entries(pod_spec, "containers"):
        words = [text(word) for word in entries(container, "command") + entries(container, "args")]
        for index, word in enumerate(words):
            name, equals, value = word.partition("=")
            if name == flag:
                values += [value] if equals else words[index + 1 : index + 2]
    return values
