"""The Operator's own pod: it labels nodes, keeps the DaemonSets, and sets its resource's status.

It follows state_manager.go, nodelabeling_controller.go and isDaemonSetReady in controllers/ of NVIDIA/gpu-operator.
Like that, it keeps `ready` until it has reacted to a change.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from . import daemonsets
from .api import NODES, PODS, Api, log
from .objects import AUTO_UPGRADE, DEPLOY, DRA_VALIDATOR, DRIVER, Json, annotations, is_ending, labels, name, uid
from .releases import numbers, with_images
from .upgrade import Upgrades

DAEMON_SETS = "/apis/apps/v1/daemonsets"
HAS_GPU = "feature.node.kubernetes.io/pci-10de.present"
SYSTEM = tuple(f"feature.node.kubernetes.io/system-os_release.{key}" for key in ("ID", "VERSION_ID"))
REACTION_SECONDS = 1.0
_FINALIZER = "gpucluster.nvidia.com/dra-resourceclaim"
_HASH = "nvidia.com/last-applied-hash"
_DRA = "/apis/resource.k8s.io/v1"
_PATHS = {"ClusterPolicy": "/apis/nvidia.com/v1/clusterpolicies", "GPUCluster": "/apis/nvidia.com/v1alpha1/gpuclusters"}
_SUFFIXES = {
    "ClusterPolicy": "driver container-toolkit device-plugin operator-validator mig-manager gpu-feature-discovery dcgm"
    " dcgm-exporter node-status-exporter",
    "GPUCluster": "driver dra-driver dra-validator dcgm-dra dcgm-exporter-dra",
}


def _is_up(daemon_set: Json, release: str) -> bool:
    status = daemon_set["status"]
    wanted = status["desiredNumberScheduled"]
    # Before 26.7, old pods that a rolling update has yet to reach go unnoticed.
    needs_update = daemon_set["spec"]["updateStrategy"]["type"] == "OnDelete" or numbers(release) >= (26, 7)
    return bool(
        status.get("observedGeneration") == daemon_set["metadata"]["generation"]
        and status["numberReady"] >= wanted
        and (not needs_update or status.get("updatedNumberScheduled", 0) >= wanted)
    )


class Reconciler:
    def __init__(self, api: Api, pull: Callable[[set[str]], None]) -> None:
        self._api = api
        self._pull = pull
        self._upgrades = Upgrades(api)
        self._revision: tuple[str, int] | None = None
        self._due: float | None = None
        self._namespace = ""

    def step(self, broken: list[str]) -> None:
        deployments = self._api.list("/apis/apps/v1/deployments")
        own = next((d for d in deployments if labels(d).get("app.kubernetes.io/component") == "gpu-operator"), None)
        resource = next((item for path in _PATHS.values() for item in self._api.list(path)), None)
        if not (resource and own and own["status"].get("availableReplicas")):
            return
        self._namespace = own["metadata"]["namespace"]
        repository, _, tag = own["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")
        release = labels(resource).get("app.kubernetes.io/version", tag)
        if (resource["kind"] == "GPUCluster" and self._finalize(resource)) or is_ending(resource):
            return
        if not self._has_reacted(resource, release):
            return
        spec, nodes = resource["spec"], [node for node in self._api.list(NODES) if labels(node).get(HAS_GPU) == "true"]
        policy = {}
        if resource["kind"] == "GPUCluster":
            validator = dict(zip(("repository", "image"), repository.rsplit("/", 1), strict=True), version=tag)
            # A broken mode calls itself ready, which it could not with a validator.
            wanted = daemonsets.of_gpu_cluster(spec, validator)[: 1 if "dra" in broken else None]
        else:
            system = "".join(labels(nodes[0]).get(key, "") for key in SYSTEM) if nodes else ""
            wanted = (
                daemonsets.of_cluster_policy(with_images(spec, release.lstrip("v")), release, system) if nodes else []
            )
            policy = spec["driver"].get("upgradePolicy", {}) if daemonsets.is_enabled(spec["driver"]) else {}
        for node in nodes:
            self._api.mark(node, "annotations", {AUTO_UPGRADE: "true" if policy.get("autoUpgrade") else None})
            self._label(node, resource["kind"], release)
        self._keep(resource, wanted)
        present = self._daemon_sets(resource)
        self._report(resource, all(_is_up(item, release) for item in present.values()))
        if not policy.get("autoUpgrade"):
            self._upgrades.forget()
        elif DRIVER in present:
            self._upgrades.step(policy, present[DRIVER], restarts_in_place=numbers(release) >= (26, 7))

    def _has_reacted(self, resource: Json, release: str) -> bool:
        if (revision := (uid(resource), resource["metadata"]["generation"])) != self._revision:
            self._due = self._due or time.monotonic() + REACTION_SECONDS
            if time.monotonic() < self._due:
                return False
            runtimes = {node["status"]["nodeInfo"]["containerRuntimeVersion"] for node in self._api.list(NODES)}
            log("reconciling", release, "on", *sorted(runtimes))
            self._make_classes(resource)
            self._revision, self._due = revision, None
        return True

    def _finalize(self, resource: Json) -> bool:
        """Whether the finalizer changed. It stays until the validator has given its claim back."""
        wanted = [_FINALIZER]
        if is_ending(resource):
            if DRA_VALIDATOR in self._daemon_sets(resource):
                self._api.delete(f"{self._collection}/{DRA_VALIDATOR}")
            if not any(labels(pod).get("app.kubernetes.io/name") == DRA_VALIDATOR for pod in self._api.list(PODS)):
                wanted = []
        present = resource["metadata"].get("finalizers", [])
        if (_FINALIZER in present) == bool(wanted):
            return False
        others = [item for item in present if item != _FINALIZER]
        self._api.patch(f"{_PATHS['GPUCluster']}/{name(resource)}", {"metadata": {"finalizers": others + wanted}})
        return True

    def _label(self, node: Json, kind: str, release: str) -> None:
        suffixes, others = _SUFFIXES[kind].split(), {"nvidia.com/gpu.present": "true"}
        if kind == "ClusterPolicy":
            suffixes += ["client"] * (numbers(release) >= (26, 7))
            others["nvidia.com/mig.config"] = "all-disabled"
        deploy = [DEPLOY + suffix for suffix in suffixes]
        if kind == "ClusterPolicy" and labels(node).get(f"{DEPLOY}operands") == "false":
            self._api.mark(node, "labels", dict.fromkeys(deploy))
        else:
            defaults = others | dict.fromkeys(deploy, "true")
            self._api.mark(node, "labels", {key: value for key, value in defaults.items() if key not in labels(node)})

    @property
    def _collection(self) -> str:
        return f"/apis/apps/v1/namespaces/{self._namespace}/daemonsets"

    def _daemon_sets(self, resource: Json) -> dict[str, Json]:
        return {
            name(item): item
            for item in self._api.list(DAEMON_SETS)
            if any(owner["uid"] == uid(resource) for owner in item["metadata"].get("ownerReferences", ()))
        }

    def _make(self, resource: Json, collection: str, item: Json) -> None:
        path, kind = _PATHS[resource["kind"]], resource["kind"]
        owner = {"apiVersion": "/".join(path.split("/")[2:4]), "kind": kind, "name": name(resource)}
        owner |= {"uid": uid(resource), "controller": True, "blockOwnerDeletion": True}
        self._api.apply(collection, item | {"metadata": item["metadata"] | {"ownerReferences": [owner]}})

    def _keep(self, resource: Json, wanted: list[Json]) -> None:
        present = self._daemon_sets(resource)
        for item in wanted:
            digest, old = daemonsets.digest(item), present.pop(name(item), None)
            if not old or annotations(old).get(_HASH) != digest:
                pod = item["spec"]["template"]["spec"]
                self._pull({container["image"] for container in pod["initContainers"] + pod["containers"]})
                item["metadata"]["annotations"] = {_HASH: digest}
                self._make(resource, self._collection, item)
        for unwanted in present:
            self._api.delete(f"{self._collection}/{unwanted}")

    def _make_classes(self, resource: Json) -> None:
        def make(collection: str, kind: str, item: str, **content: object) -> None:
            head = {"apiVersion": "/".join(collection.split("/")[2:4]), "kind": kind, "metadata": {"name": item}}
            self._make(resource, collection, head | content)

        if resource["kind"] == "ClusterPolicy":
            if not resource["spec"]["cdi"].get("nriPluginEnabled"):
                make("/apis/node.k8s.io/v1/runtimeclasses", "RuntimeClass", "nvidia", handler="nvidia")
            return
        selectors = [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]
        make(f"{_DRA}/deviceclasses", "DeviceClass", "gpu.nvidia.com", spec={"selectors": selectors})
        access = {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
        self._api.patch(f"/api/v1/namespaces/{self._namespace}", access)
        request = {"name": "validation-gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "adminAccess": True}}
        templates, claim = f"{_DRA}/namespaces/{self._namespace}/resourceclaimtemplates", {"requests": [request]}
        make(templates, "ResourceClaimTemplate", daemonsets.VALIDATOR_CLAIM, spec={"spec": {"devices": claim}})

    def _report(self, resource: Json, is_up: bool) -> None:
        kind, reason = ("Ready", "Reconciled") if is_up else ("Error", "OperandNotReady")
        status = {
            "state": "ready" if is_up else "notReady",
            "namespace": self._namespace,
            "conditions": [{"type": kind, "reason": reason, "status": "True"}],
        }
        if resource.get("status") != status:
            self._api.patch(f"{_PATHS[resource['kind']]}/{name(resource)}/status", {"status": status})
