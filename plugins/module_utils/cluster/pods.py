"""A pod as a drain sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .client import Json, Kube
from .dra import DRA_GPU

NVIDIA = "nvidia.com/"
GPU_POD_LABELS = {"rollout.gpufleet.io/part": "gpu-pod"}
_NOT_TO_BE_EVICTED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
# The GPU Operator's validator gives its test pods the owner of its own DaemonSet. On a broken node they never end.
_OPERATOR_KINDS = ("ClusterPolicy", "GPUCluster")
# Labels that name the distributed job to which a pod belongs, with the kind that we show for it.
_DISTRIBUTED_JOBS = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "training.kubeflow.org/job-name": "KubeflowJob",
    "volcano.sh/job-name": "VolcanoJob",
    "kueue.x-k8s.io/pod-group-name": "PodGroup",
}
RUNNING = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
_SUFFIXES = {"k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "m": 0.001}


@dataclass(frozen=True)
class Pod:
    raw: Json

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"]["uid"])

    @property
    def namespace(self) -> str:
        return str(self.raw["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def labels(self) -> Mapping[str, str]:
        return self.raw["metadata"].get("labels") or {}

    @property
    def spec(self) -> Json:
        return self.raw.get("spec") or {}

    @property
    def phase(self) -> str:
        return str(self.raw.get("status", {}).get("phase", "Pending"))

    @property
    def ready(self) -> bool:
        return is_ready(self.raw)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def terminating(self) -> bool:
        return "deletionTimestamp" in self.raw["metadata"]

    @property
    def controller(self) -> Json | None:
        return next(
            (owner for owner in self.raw["metadata"].get("ownerReferences", ()) if owner.get("controller")), None
        )

    @property
    def stays(self) -> bool:
        """Whether a drain leaves it. Static and DaemonSet pods would be back at once if they were evicted."""
        mirror = "kubernetes.io/config.mirror" in self.raw["metadata"].get("annotations", ())
        # A GPU test pod that a killed run has left behind stays too. The next test removes it.
        is_test = GPU_POD_LABELS.items() <= (self.raw["metadata"].get("labels") or {}).items()
        return mirror or is_test or (self.controller or {}).get("kind") == "DaemonSet"

    @property
    def has_empty_dir(self) -> bool:
        """Whether it has an emptyDir on disk.

        One in memory, such as a larger /dev/shm, does not count: losing it is like losing the process's own memory.
        """
        media = (
            volume["emptyDir"].get("medium", "") for volume in self.spec.get("volumes", ()) if "emptyDir" in volume
        )
        return "" in media

    @property
    def is_job(self) -> bool:
        """A GPU pod that runs to completion, or any pod that asks the autoscalers not to evict it.

        The launcher or parameter server of a distributed job counts too: it has no GPU, but the job ends with it.
        """
        annotations = self.raw["metadata"].get("annotations") or {}
        if any(annotations.get(name) == value for name, value in _NOT_TO_BE_EVICTED.items()):
            return True
        return self._completes and (self.may_use_gpus or self._distributed_job is not None)

    @property
    def _completes(self) -> bool:
        owner = (self.controller or {}).get("kind", "")
        # The workers of a PyTorchJob, an MPIJob or a Volcano Job may have any restart policy.
        completes = self.spec.get("restartPolicy", "Always") != "Always" or owner.endswith("Job")
        return completes and owner not in _OPERATOR_KINDS

    @property
    def _distributed_job(self) -> str | None:
        # Kueue reads its key from either.
        metadata = {**(self.raw["metadata"].get("annotations") or {}), **self.labels}
        names = (
            f"{kind}/{self.namespace}/{metadata[key]}" for key, kind in _DISTRIBUTED_JOBS.items() if key in metadata
        )
        return next(names, None)

    @property
    def owner(self) -> str:
        """Its controller as Kind/namespace/name: the Deployment for a ReplicaSet, and itself if it has none."""
        owner, revision = self.controller, self.labels.get("pod-template-hash")
        if owner is None:
            return f"Pod/{self.key}"
        if owner["kind"] == "ReplicaSet" and revision:
            return f"Deployment/{self.namespace}/{owner['name'].removesuffix(f'-{revision}')}"
        return f"{owner['kind']}/{self.namespace}/{owner['name']}"

    @property
    def workload(self) -> str:
        """The name of its workload. All pods of a distributed job share one, even with several controllers."""
        return (self._distributed_job if self._completes else None) or self.owner

    @property
    def may_use_gpus(self) -> bool:
        return bool(self.gpus({})) or "resourceClaims" in self.spec or self.sees_gpus_unasked

    def gpus(self, claimed: Mapping[str, int]) -> dict[str, int]:
        """The GPU resources that the scheduler has set aside for it. `claimed` is from `claimed_devices`."""
        running: dict[str, int] = {}
        starting: dict[str, int] = {}
        for group in ("containers", "initContainers"):
            for container in self.spec.get(group, ()):
                keeps_running = group == "containers" or container.get("restartPolicy") == "Always"
                for resource, count in nvidia_resources(container.get("resources", {}).get("limits")).items():
                    if keeps_running:
                        running[resource] = running.get(resource, 0) + count
                    else:
                        starting[resource] = max(starting.get(resource, 0), count)
        needs = {name: max(running.get(name, 0), starting.get(name, 0)) for name in {**running, **starting}}
        needs = {name: count for name, count in needs.items() if count}
        return {**needs, DRA_GPU: claimed[self.uid]} if self.uid in claimed else needs

    @property
    def sees_gpus_unasked(self) -> bool:
        """Whether it gets GPUs from the NVIDIA runtime without requesting them."""
        return any(
            variable["name"] == "NVIDIA_VISIBLE_DEVICES" and variable.get("value", "set") not in ("", "void", "none")
            for container in self.spec.get("containers", ())
            for variable in container.get("env", ())
        )


def is_ready(item: Json) -> bool:
    """For a pod or a node."""
    conditions = item.get("status", {}).get("conditions") or ()
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def nvidia_resources(quantities: Mapping[str, str] | None) -> dict[str, int]:
    return {name: _count(str(text)) for name, text in (quantities or {}).items() if name.startswith(NVIDIA)}


def _count(quantity: str) -> int:
    # The server writes 1000 time slices as 1k.
    number = quantity.rstrip("kKMGim")
    return round(float(number) * _SUFFIXES.get(quantity[len(number) :], 1))


def selected_pods(kube: Kube, selector: str) -> set[str]:
    """The UIDs of the pods that match a label selector."""
    return {pod["metadata"]["uid"] for pod in kube.list("/api/v1/pods", label_selector=selector, metadata_only=True)}


def pods_on(kube: Kube, node: str, label_selector: str | None = None) -> list[Pod]:
    found = kube.list("/api/v1/pods", field_selector=f"spec.nodeName={node}", label_selector=label_selector)
    return [Pod(item) for item in found]
