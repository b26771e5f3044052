"""Which workloads ask for GPUs, and in which mode."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..client import Json, Kube, api_path
from ..pods import Pod
from .installed import listed
from .names import DRA_API, Mode
from .values import lookup

_TEMPLATES = (
    ("apps/v1", "deployments", "spec.template.spec"),
    ("apps/v1", "statefulsets", "spec.template.spec"),
    ("apps/v1", "daemonsets", "spec.template.spec"),
    ("batch/v1", "cronjobs", "spec.jobTemplate.spec.template.spec"),
    ("batch/v1", "jobs", "spec.template.spec"),
)
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


def is_gpu_resource(name: str) -> bool:
    return name.startswith(("nvidia.com/gpu", "nvidia.com/mig-"))


def requests_gpus(pod_spec: Mapping[str, list[Json]]) -> bool:
    return any(
        is_gpu_resource(name) and str(amount) != "0"
        for container in [*(pod_spec.get("containers") or []), *(pod_spec.get("initContainers") or [])]
        for name, amount in (lookup(container, "resources.limits") or {}).items()
    )


class GpuUsers:
    """The users of one mode. The Operator's own operands are not among them."""

    def __init__(self, kube: Kube, mode: Mode, operator_namespace: str) -> None:
        self._kube = kube
        self._mode = mode
        self._operator_namespace = operator_namespace
        self._claims = self._gpu_claims() if mode == "dra" else set()

    def pods(self) -> Iterator[Json]:
        for pod in self._kube.list(api_path("v1", "pods"), field_selector=_UNFINISHED):
            if self._uses_gpus(pod, pod["spec"]):
                yield pod

    def workloads(self) -> list[str]:
        """Kind/namespace/name of each template, also one scaled to zero, and of each pod that none of them explains."""
        names = set()
        for api_version, plural, spec in _TEMPLATES:
            for item in self._kube.list(api_path(api_version, plural)):
                if not _is_finished(item) and self._uses_gpus(item, lookup(item, spec) or {}):
                    names.add(_name(item["kind"], item, item["metadata"]["name"]))
        return sorted(names | {Pod(pod).owner for pod in self.pods()})

    def _gpu_claims(self) -> set[tuple[str, str, str]]:
        classes = {
            item["metadata"]["name"]
            for item in listed(self._kube, api_path(DRA_API, "deviceclasses"))
            if "nvidia.com" in str(item["spec"].get("selectors"))
        }
        claims = set()
        for field, plural, key in (
            ("resourceClaimName", "resourceclaims", "spec.devices.requests"),
            ("resourceClaimTemplateName", "resourceclaimtemplates", "spec.spec.devices.requests"),
        ):
            for claim in listed(self._kube, api_path(DRA_API, plural)):
                requests = lookup(claim, key) or []
                options = [option for item in requests for option in item.get("firstAvailable") or [item["exactly"]]]
                if any(
                    o["deviceClassName"] in classes or o["deviceClassName"].endswith(".nvidia.com") for o in options
                ):
                    claims.add((field, claim["metadata"]["namespace"], claim["metadata"]["name"]))
        return claims

    def _uses_gpus(self, item: Json, spec: Mapping[str, list[Json]]) -> bool:
        namespace = item["metadata"]["namespace"]
        if namespace == self._operator_namespace and is_operand(item):
            return False
        if self._mode == "dra":
            claims = spec.get("resourceClaims") or []
            return any((field, namespace, name) in self._claims for claim in claims for field, name in claim.items())
        return requests_gpus(spec)


def is_operand(item: Json) -> bool:
    """For a pod or DaemonSet in the Operator's namespace."""
    owners = {owner["kind"] for owner in item["metadata"].get("ownerReferences") or []}
    app = str((item["metadata"].get("labels") or {}).get("app", ""))
    return bool(owners & {"DaemonSet", "ClusterPolicy", "GPUCluster"}) and app.startswith(("nvidia-", "gpu-feature-"))


def _is_finished(item: Json) -> bool:
    conditions = lookup(item, "status.conditions") or []
    return any(entry["type"] in ("Complete", "Failed") and entry["status"] == "True" for entry in conditions)


def _name(kind: str, item: Json, name: str) -> str:
    return f"{kind}/{item['metadata']['namespace']}/{name}"
