"""The Operator's reconciliation, and its operands' behaviour, traps included.

Like NVIDIA's, it keeps `ready` and a MIG `success` until it has reacted, evicts nobody for a MIG change, lets the
cluster's MIG strategy override a node's config, and does not notice an edit of the plugin config that is in use.
"""

from __future__ import annotations

import re
import time
import traceback
from collections import Counter
from typing import Any

import yaml

from plugins.module_utils.cluster.client import NotFound, api_path, connect
from plugins.module_utils.cluster.pods import is_ready

from . import PRETEND_GPUS, Operator
from .machines import PAUSE_IMAGE, Partition, PretendMachine, RealMachine

Json = dict[str, Any]

DEPLOY = "nvidia.com/gpu.deploy."
FINALIZER = "gpucluster.nvidia.com/dra-resourceclaim"
PATHS = {"ClusterPolicy": "/apis/nvidia.com/v1/clusterpolicies", "GPUCluster": "/apis/nvidia.com/v1alpha1/gpuclusters"}
PLUGIN, MIG_MANAGER, DRA_PLUGIN = (
    "nvidia-device-plugin-daemonset",
    "nvidia-mig-manager",
    "nvidia-dra-driver-kubelet-plugin",
)
# By resource: each DaemonSet, its label, and its section of the spec.
OPERANDS = {
    "ClusterPolicy": [
        (PLUGIN, "device-plugin", "devicePlugin"),
        (MIG_MANAGER, "mig-manager", "migManager"),
        ("nvidia-operator-validator", "operator-validator", "validator"),
    ],
    "GPUCluster": [(DRA_PLUGIN, "dra-driver", "draDriver")],
}
_REACTION_SECONDS = 1.0


class Controller:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._kube = connect({"kubeconfig": str(operator.lab.kubeconfig)})
        self._machines: dict[str, RealMachine | PretendMachine] = {}
        self._done: dict[tuple[str, str], object] = {}
        self._layouts_applied: Counter[str] = Counter()
        self._namespace = ""

    def run(self) -> None:
        while True:
            try:
                self._step()
            except Exception:  # Nodes reboot and objects vanish under it. It tries again, as any controller does.
                traceback.print_exc(limit=-2)
            time.sleep(0.4)

    def _list(self, path: str, **selectors: str) -> list[Json]:
        try:
            return list(self._kube.list(path, **selectors))
        except NotFound:
            return []

    def _is_news(self, subject: str, topic: str, state: object) -> bool:
        return self._done.get((subject, topic)) != state

    def _step(self) -> None:
        nodes = [node for node in self._list("/api/v1/nodes") if is_ready(node) and self._machine(node)]
        pods = self._list("/api/v1/pods")
        resource = next((item for path in PATHS.values() for item in self._list(path)), None)
        for pod in pods:
            machine = self._machines.get(pod["spec"].get("nodeName", ""))
            if isinstance(machine, PretendMachine) and any(
                n["metadata"]["name"] == pod["spec"]["nodeName"] for n in nodes
            ):
                machine.run_pod(pod)
        deployments = self._list("/apis/apps/v1/deployments", label_selector="app.kubernetes.io/component=gpu-operator")
        if resource and deployments and deployments[0]["status"].get("availableReplicas"):
            self._namespace = deployments[0]["metadata"]["namespace"]
            self._reconcile(resource, nodes)
        for node in nodes:
            here = [pod for pod in pods if pod["spec"].get("nodeName") == node["metadata"]["name"]]
            alive = [pod["metadata"] for pod in here if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]
            self._operate(node, {item.get("labels", {}).get("app"): item["uid"] for item in alive}, resource)

    def _machine(self, node: Json) -> RealMachine | PretendMachine:
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        if self._is_news(name, "uid", node["metadata"]["uid"]):
            pretend = labels.get(PRETEND_GPUS)
            self._machines[name] = (
                PretendMachine(self._kube, name, int(pretend))
                if pretend
                else RealMachine(self._operator.lab.node(name))
            )
            self._done[name, "uid"] = node["metadata"]["uid"]
        return self._machines[name]

    def _label(self, name: str, labels: dict[str, str]) -> None:
        self._kube.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}})

    def _reconcile(self, resource: Json, nodes: list[Json]) -> None:
        kind, metadata = resource["kind"], resource["metadata"]
        path = f"{PATHS[kind]}/{metadata['name']}"
        if kind == "GPUCluster" and (wanted := [] if "deletionTimestamp" in metadata else [FINALIZER]) != metadata.get(
            "finalizers", []
        ):
            self._kube.patch(path, {"metadata": {"finalizers": wanted}})
            return
        defaults = {"nvidia.com/gpu.present": "true", **{DEPLOY + label: "true" for _, label, _ in OPERANDS[kind]}}
        if kind == "ClusterPolicy":
            defaults |= {f"{DEPLOY}driver": "true", f"{DEPLOY}container-toolkit": "true"}
            defaults["nvidia.com/mig.config"] = "all-disabled"
        for node in nodes:
            if missing := {key: value for key, value in defaults.items() if key not in node["metadata"]["labels"]}:
                self._label(node["metadata"]["name"], missing)
        revision = (metadata["uid"], metadata["generation"])
        if self._is_news("", "operands", revision):
            time.sleep(_REACTION_SECONDS)
            self._make_operands(resource, nodes)
            self._done["", "operands"] = revision
        daemon_sets = self._list(api_path("apps/v1", "daemonsets", self._namespace))
        is_up = all(d["status"]["numberReady"] == d["status"]["desiredNumberScheduled"] for d in daemon_sets)
        condition = (
            {"type": "Ready", "reason": "Reconciled"} if is_up else {"type": "Error", "reason": "OperandNotReady"}
        )
        status = {
            "state": "ready" if is_up else "notReady",
            "namespace": self._namespace,
            "conditions": [condition | {"status": "True"}],
        }
        if resource.get("status") != status:
            self._kube.patch(f"{path}/status", {"status": status})

    def _make_operands(self, resource: Json, nodes: list[Json]) -> None:
        runtimes = sorted({node["status"]["nodeInfo"]["containerRuntimeVersion"] for node in nodes})
        print("reconciling", resource["metadata"]["labels"]["app.kubernetes.io/version"], "on", *runtimes, flush=True)
        owner = {key: resource[key] for key in ("apiVersion", "kind")}
        owners = [owner | {key: resource["metadata"][key] for key in ("name", "uid")}]
        for name, label, section in OPERANDS[resource["kind"]]:
            spec = resource["spec"][section]
            image = f"registry.example.test/{label}:{spec['version']}" if "version" in spec else PAUSE_IMAGE
            for node in nodes if image != PAUSE_IMAGE else ():
                self._machine(node).pull(image)
            pod = {
                "nodeSelector": {DEPLOY + label: "true"},
                "hostNetwork": True,
                "automountServiceAccountToken": False,
                "terminationGracePeriodSeconds": 1,
                "containers": [
                    {"name": "main", "image": image, "command": ["sh", "-c", "trap exit TERM; sleep 9999999 & wait"]}
                ],
                "volumes": [{"name": "config", "configMap": {"name": spec["config"]["name"]}}]
                if "config" in spec
                else [],
            }
            daemon_set = {
                "apiVersion": "apps/v1",
                "kind": "DaemonSet",
                "metadata": {"name": name, "labels": {"app": name}, "ownerReferences": owners},
                "spec": {
                    "selector": {"matchLabels": {"app": name}},
                    "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
                },
            }
            self._kube.apply(api_path("apps/v1", "daemonsets", self._namespace, name), daemon_set, force=True)
        if resource["kind"] == "GPUCluster":
            device_class = {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "DeviceClass",
                "metadata": {"name": "gpu.nvidia.com", "ownerReferences": owners},
                "spec": {"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]},
            }
            self._kube.apply("/apis/resource.k8s.io/v1/deviceclasses/gpu.nvidia.com", device_class, force=True)

    def _operate(self, node: Json, running: dict[str | None, str], resource: Json | None) -> None:
        """`running` has the UIDs of the node's operand pods."""
        name, labels, boot = node["metadata"]["name"], node["metadata"]["labels"], node["status"]["nodeInfo"]["bootID"]
        spec = resource["spec"] if resource else {}
        is_dra = "draDriver" in spec
        broken = self._operator.broken.read_text() if self._operator.broken.exists() else None
        is_broken = broken == ("dra" if is_dra else spec.get("validator", {}).get("version", ""))
        layout = (running.get(MIG_MANAGER), labels.get("nvidia.com/mig.config"), boot)
        if all(layout) and "migManager" in spec and self._is_news(name, "mig", layout):
            time.sleep(_REACTION_SECONDS)
            self._label(name, {"nvidia.com/mig.config.state": "pending"})
            partition = self._partition(spec, layout[1], self._machine(node).gpus())
            is_done = partition is not None and self._machine(node).partition(partition)
            self._label(name, {"nvidia.com/mig.config.state": "success" if is_done else "failed"})
            self._done[name, "mig"] = layout
            self._layouts_applied[name] += 1
        key = labels.get("nvidia.com/device-plugin.config")
        serves = PLUGIN in running and "devicePlugin" in spec and not is_broken
        plugin = serves and (running[PLUGIN], key, spec["mig"]["strategy"], boot, self._layouts_applied[name])
        if self._is_news(name, "plugin", plugin):
            self._machine(node).serve(self._plugin_config(spec, key) if serves else None)
            self._done[name, "plugin"] = plugin
        if (
            is_dra
            and not is_broken
            and DRA_PLUGIN in running
            and self._is_news(name, "dra", (running[DRA_PLUGIN], boot))
        ):
            self._publish(name, self._machine(node).gpus())
            self._done[name, "dra"] = (running[DRA_PLUGIN], boot)

    def _data(self, section: Json) -> dict[str, str]:
        return dict(self._kube.get(api_path("v1", "configmaps", self._namespace, section["config"]["name"]))["data"])

    def _plugin_config(self, spec: Json, key: str | None) -> Json:
        section = spec["devicePlugin"]
        key = "config" in section and (key or section["config"].get("default"))
        config = yaml.safe_load(self._data(section)[key]) if key else {"version": "v1"}
        return config | {"flags": {"migStrategy": spec["mig"]["strategy"]}}

    def _partition(self, spec: Json, name: str, gpus: int) -> Partition | None:
        if "config" not in spec["migManager"]:
            if name == "all-balanced":
                return [["1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb"]] * gpus
            if match := re.fullmatch(r"all-((\d)g\.(\d+)gb)", name):
                return [[match[1]] * min(7 // int(match[2]), 80 // int(match[3]))] * gpus
            return [None] * gpus if name == "all-disabled" else None
        entries = yaml.safe_load(self._data(spec["migManager"])["config.yaml"])["mig-configs"].get(name)
        partition: Partition = [None] * gpus
        for entry in entries or ():
            if "0x20B510DE" in entry.get("device-filter", ["0x20B510DE"]):
                for index in range(gpus) if entry["devices"] == "all" else entry["devices"]:
                    partition[index] = list(Counter(entry["mig-devices"]).elements()) if entry["mig-enabled"] else None
        return partition if entries else None

    def _publish(self, node: str, gpus: int) -> None:
        devices = [{"name": f"gpu-{index}", "attributes": {"type": {"string": "gpu"}}} for index in range(gpus)]
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        body = {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceSlice",
            "metadata": {"name": f"{node}-gpus"},
            "spec": {"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": devices},
        }
        self._kube.apply(f"/apis/resource.k8s.io/v1/resourceslices/{node}-gpus", body, force=True)
