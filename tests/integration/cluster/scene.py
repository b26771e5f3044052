"""Nodes and pods on a real API server. There is no kubelet, so the tests report status in its place."""

import contextlib
import importlib
import io
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

from ansible.module_utils.testing import patch_module_args

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import ApiError, api_path, connect
from tests.lab import wait_for

GPU = "nvidia.com/gpu"
CORDON_ANNOTATION = "rollout.gpufleet.io/cordon"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/gpufleet-rollout"
READY = [{"type": "Ready", "status": "True"}]
NOT_READY = [{"type": "Ready", "status": "False"}]


def soon(what, probe):
    return wait_for(what, probe, timeout=60, interval=0.05)


@contextlib.contextmanager
def meanwhile(work):
    """Run `work` beside the block, and raise what it raises."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        yield
        future.result()


class Scene:
    """One test's namespace and nodes."""

    def __init__(self, lab):
        self.lab = lab
        self.kube = connect({"kubeconfig": str(lab.kubeconfig)})
        self.namespace = f"scene-{uuid.uuid4().hex[:8]}"
        self._made = []
        self.add("v1", "Namespace", self.namespace)
        soon("the service account", lambda: self.kube.find(self.path("serviceaccounts", "default")))

    def remove(self):
        for path in reversed(self._made):
            self.kube.delete(path)

    def path(self, plural, name=None, api_version="v1"):
        return api_path(api_version, plural, self.namespace, name)

    def key(self, name):
        return f"{self.namespace}/{name}"

    def add(self, api_version, kind, name, metadata=None, **fields):
        body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}
        made = self.kube.create(self.kube.path(api_version, kind, self.namespace), body, fieldManager="test")
        self._made.append(self.kube.path(api_version, kind, self.namespace, name))
        return made

    def node(self, gpus=2, labels=None, **spec):
        name = f"{self.namespace}-{len(self._made)}"
        resources = {"cpu": "8", "memory": "8Gi", "pods": "100", **({GPU: str(gpus)} if gpus else {})}
        status = {
            "conditions": READY,
            "capacity": resources,
            "allocatable": resources,
            "nodeInfo": {
                "bootID": "boot-1",
                "kubeletVersion": "v1.34.3",
                "containerRuntimeVersion": "containerd://1.7",
            },
        }
        self.add("v1", "Node", name, {"labels": {"scene": self.namespace, **(labels or {})}}, spec=spec, status=status)
        return name

    def read(self, node):
        return self.kube.get(f"/api/v1/nodes/{node}")

    def cordoned(self, node):
        return self.read(node)["spec"].get("unschedulable", False)

    def report(self, node, **status):
        self.kube.patch(f"/api/v1/nodes/{node}/status", {"status": status}, fieldManager="kubelet")

    def pod_spec(self, gpus=0, **spec):
        container = {"name": "main", "image": "app", "resources": {"limits": {GPU: gpus} if gpus else {}}}
        selector = {"scene": self.namespace, **spec.pop("nodeSelector", {})}
        return {"containers": [container], "terminationGracePeriodSeconds": 0, "nodeSelector": selector, **spec}

    def pod(self, name, node, labels=None, *, bare=False, phase="Running", ready=True, metadata=None, **spec):
        """Its controller is a ConfigMap, so that nothing replaces it."""
        metadata = {"labels": labels or {}, **(metadata or {})}
        if not bare:
            uid = self.add("v1", "ConfigMap", name)["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": True}
            metadata["ownerReferences"] = [owner]
        pod = self.add("v1", "Pod", name, metadata, spec=self.pod_spec(nodeName=node, **spec))
        self.start(name, phase, ready)
        return pod

    def start(self, name, phase="Running", ready=True):
        status = {"phase": phase, "conditions": READY if ready else NOT_READY}
        self.kube.patch(self.path("pods", name) + "/status", {"status": status})

    def pods(self, selector=None):
        return sorted(pod["metadata"]["name"] for pod in self.kube.list(self.path("pods"), label_selector=selector))

    def workload(self, kind, name, **spec):
        """A real DaemonSet, Deployment or Job, whose one pod is running when this returns."""
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": self.pod_spec(**spec)}
        if kind == "Job":
            self.add("batch/v1", kind, name, spec={"backoffLimit": 0, "template": template})
        else:
            self.add("apps/v1", kind, name, spec={"selector": {"matchLabels": labels}, "template": template})
        return self.start_pod_of(name)

    def start_pod_of(self, name):
        def placed():
            pods = self.kube.list(self.path("pods"), label_selector=f"app={name}")
            return next((pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName")), None)

        pod = soon(f"a pod of {name}", placed)
        self.start(pod)
        return pod

    def budget(self, name, labels, *, expect, **spec):
        """Returns once the controller has counted `expect`, which is (healthy pods, disruptions allowed)."""
        selector = {} if labels is None else {"selector": {"matchLabels": labels}}
        self.add("policy/v1", "PodDisruptionBudget", name, spec={"minAvailable": 1, **selector, **spec})

        def counted():
            status = self.kube.get(self.path("poddisruptionbudgets", name, "policy/v1"))["status"]
            return "observedGeneration" in status and (status["currentHealthy"], status["disruptionsAllowed"]) == expect

        soon(f"the status of budget {name}", counted)

    def resource_slice(self, node, devices, generation=1, slices=1):
        spec = {
            "driver": "gpu.nvidia.com",
            "nodeName": node,
            "pool": {"name": node, "generation": generation, "resourceSliceCount": slices},
            "devices": [{"name": f"gpu-{uuid.uuid4().hex[:6]}"} for _ in range(devices)],
        }
        name = f"{node}-{len(self._made)}"
        self.add("resource.k8s.io/v1", "ResourceSlice", name, spec=spec)
        return f"/apis/resource.k8s.io/v1/resourceslices/{name}"

    def eviction_reply(self, name):
        """The HTTP status of a real eviction."""
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            return self.kube.request("POST", self.path("pods", name) + "/eviction", body, retry_refusals=False)["code"]
        except ApiError as error:
            return error.status

    def events(self, node):
        found = self.kube.list("/api/v1/namespaces/default/events", field_selector=f"involvedObject.name={node}")
        ours = [event for event in found if event["reason"].startswith("Rollout")]
        return [event["reason"] for event in sorted(ours, key=lambda event: int(event["metadata"]["resourceVersion"]))]

    def module(self, module, check=False, **args):
        """Run a module's main in this process."""
        args = {"kubeconfig": str(self.lab.kubeconfig), "_ansible_check_mode": check, **args}
        main = importlib.import_module(f"ansible_collections.gpufleet.rollout.plugins.modules.{module}").main
        with patch_module_args(args), contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
            main()
        return {"failed": False, **json.loads(out.getvalue())}

    def maintain(self, node, state, **args):
        return self.module("node_maintenance", name=node, state=state, **{"timeout": 60, **args})

    def info(self, *gather, **args):
        result = self.module("cluster_info", **({"gather": list(gather)} if gather else {}), **args)
        assert not result["failed"], result["msg"]
        return result["cluster"]
