"""Starts a pod that asks for a GPU. The Operator's own validator starts none, and passes where none could run."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Collection, Iterator

from ...errors import RolloutError
from ..client import ApiError, Json, Kube, api_path
from ..clock import Deadline
from ..dra import DRA_GPU
from ..pods import GPU_POD_LABELS
from .names import DRA_API, NAME_PREFIX
from .operand_pods import image_of, operands, with_role
from .values import lookup

WAIVER = "check-gpu-pod"
_NODE_LABEL = "rollout.gpufleet.io/checks-node"


class NoFreeGpu(RolloutError):
    """No GPU was free for the test pod, so the Operator is neither verified nor known to be broken."""


class NoValidator(RolloutError):
    """The Operator runs no validator, so there is no image for the test pod."""


class GpuPod:
    """The GPU test pod.

    It runs nvidia-smi in the validator's image, which every GPU node has. `node` may be cordoned.
    """

    def __init__(self, kube: Kube, namespace: str, node: str | None = None) -> None:
        self._kube, self._namespace, self._node = kube, namespace, node
        self._pods = api_path("v1", "pods", namespace)
        self._labels = {**GPU_POD_LABELS, _NODE_LABEL: uuid.uuid5(uuid.NAMESPACE_DNS, node or "").hex}
        validators = with_role(operands(kube, namespace), "operator-validator", "dra-validator")
        if not validators:
            raise NoValidator(
                "The GPU Operator runs no validator, whose image the GPU test pod needs.",
                f"See the Operator's log, or waive {WAIVER}.",
            )
        self._validator = validators[0]

    def dry_run(self) -> None:
        """Finds out whether the API server and its admission policies would take the pod."""
        try:
            self._kube.create(self._pods, self._pod("nvidia.com/gpu"), dry_run=True)
        except ApiError as error:
            raise RolloutError(
                f"The pod that verifies each node's GPUs would be refused. {error.cause}",
                f"Allow pods with the labels {GPU_POD_LABELS} in {self._namespace}, or waive {WAIVER}.",
            ) from None

    def run(self, resources: Collection[str], timeout: float) -> None:
        """One pod for each of these resources, or with a claim for DRA_GPU. The first that succeeds is enough."""
        with self._cleaning_up():
            names = {resource: self._create(resource) for resource in resources}
            pods: dict[str, Json] = {}
            for _attempt in Deadline(timeout).attempts():
                pods = {resource: self._kube.find(f"{self._pods}/{name}") or {} for resource, name in names.items()}
                if any(lookup(pod, "status.phase") == "Succeeded" for pod in pods.values()):
                    return
                for resource, pod in pods.items():
                    if lookup(pod, "status.phase") == "Failed" and lookup(pod, "status.containerStatuses"):
                        raise self._failure(pod, "failed")
                    # The kubelet refuses a pod for good until the device plugin has registered.
                    if not pod or lookup(pod, "status.phase") == "Failed":
                        self._delete(names[resource])
                        names[resource] = self._create(resource)
            placed = [pod for pod in pods.values() if lookup(pod, "spec.nodeName")]
            if placed or self._node:
                raise self._failure(next(iter(placed or pods.values()), {}), f"did not finish in {timeout:g} s")
            raise NoFreeGpu(
                f"No GPU was free for {timeout:g} s, so the GPU test pod could not run and the GPU Operator is not "
                "verified.",
                f"Run again once a GPU is free, or waive {WAIVER}.",
            )

    def _pod(self, resource: str) -> Json:
        model, name = self._validator["spec"]["template"]["spec"], f"{NAME_PREFIX}gpu-pod-{uuid.uuid4().hex[:10]}"
        container: Json = {
            "name": "nvidia-smi",
            "image": image_of(self._validator),
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", "nvidia-smi -L"],
            "securityContext": {"allowPrivilegeEscalation": False},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "resources": {"claims": [{"name": "gpu"}]} if resource == DRA_GPU else {"limits": {resource: 1}},
        }
        copied = ("imagePullSecrets", "runtimeClassName", "tolerations", "nodeSelector")
        spec: Json = {key: model[key] for key in copied if key in model}
        spec |= {"containers": [container], "restartPolicy": "Never", "automountServiceAccountToken": False}
        if resource == DRA_GPU:
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        if self._node and resource == DRA_GPU:
            # Only the scheduler allocates a claim.
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [self._node]}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec |= {"affinity": {"nodeAffinity": required}, "tolerations": [{"operator": "Exists"}]}
        elif self._node:
            spec["nodeName"] = self._node
        return {"metadata": {"name": name, "labels": self._labels}, "spec": spec}

    def _create(self, resource: str) -> str:
        pod = self._pod(resource)
        created = self._kube.create(self._pods, pod)["metadata"]
        if resource == DRA_GPU:
            owner = {"apiVersion": "v1", "kind": "Pod", "name": created["name"], "uid": created["uid"]}
            claim = {
                "metadata": {**pod["metadata"], "ownerReferences": [owner]},
                "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRA_GPU}}]}},
            }
            self._kube.create(api_path(DRA_API, "resourceclaims", self._namespace), claim)
        return str(created["name"])

    def _delete(self, name: str) -> None:
        self._kube.delete(f"{self._pods}/{name}", {"gracePeriodSeconds": 0})

    @contextlib.contextmanager
    def _cleaning_up(self) -> Iterator[None]:
        """Deletes the test pods afterwards, and also beforehand, since a killed run leaves its pod behind."""
        selector = ",".join(f"{key}={value}" for key, value in self._labels.items())

        def clean() -> None:
            for pod in self._kube.list(self._pods, label_selector=selector):
                self._delete(pod["metadata"]["name"])

        clean()
        try:
            yield
        finally:
            clean()

    def _failure(self, pod: Json, what: str) -> RolloutError:
        where = lookup(pod, "spec.nodeName") or self._node
        return RolloutError(
            f"A pod that asks for a GPU {what} on {where}: {trouble_of(pod)}.",
            "Check the node's Container Toolkit and device plugin.",
        )


def trouble_of(pod: Json) -> str:
    """What the pod's status says is wrong with it."""
    status = pod.get("status") or {}
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = [state for item in containers if not item.get("ready") for state in item.get("state", {}).values()]
    reasons = [*states, status, *(item for item in status.get("conditions", ()) if item["status"] != "True")]
    found = next((item for item in reasons if item.get("reason")), None)
    text = f"{found['reason']} {found.get('message', '')}" if found else f"it is {status.get('phase', 'gone')}"
    return " ".join(text.split())[:400].rstrip(".")
