"""Audits generated clusters of 15,000 and 150,000 pods. Exits 1 on a missed target.

The real client pages through JSON that is made on demand in place of HTTP replies, so the figures hold the making,
the parsing, every check and the evaluation, but neither the network nor the API server's own time.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from plugins.module_utils.cluster.client import Kube
from plugins.module_utils.cluster.scan.live import scan_cluster
from plugins.plugin_utils.cluster_audit import scan

ROUNDS = 2
SIZES = (15_000, 150_000)
MAX_SECONDS, MAX_MIB, MAX_RATIO = 60, 1024, 12
PODS_PER_NODE, REPLICAS = 30, 10
DRIVER = "csi.example.com"


def metadata(name, namespace=None, owner=None, labels=None):
    managed = {f"f:field{n}": {".": {}, "f:name": {}, "f:value": {}} for n in range(25)}
    return {
        "name": name,
        "namespace": namespace,
        "uid": "0f8fad5b-d9cb-469f-a165-70867728950e",
        "creationTimestamp": "2026-09-01T00:00:00Z",
        "labels": {"app": "app-@O@", "team": "team", **(labels or {})},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner[0], "name": owner[1], "controller": True}]
        if owner
        else [],
        "managedFields": [{"manager": "controller", "operation": "Update", "apiVersion": "v1", "fieldsV1": managed}],
    }


def spec(claim=None, level="s0:c1,c2", image="registry.example.com/app:1.2", gpus=0, volumes=(), **fields):
    claims = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    volumes = [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}, *claims, *volumes]
    container = {
        "image": image,
        "env": [{"name": f"SETTING_{n}", "value": "some value"} for n in range(6)],
        "resources": {"limits": {"cpu": "1", "memory": "1Gi", **({"nvidia.com/gpu": "1"} if gpus else {})}},
        "volumeMounts": [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes],
    }
    return {
        "containers": [container | {"name": "main"}, container | {"name": "helper"}],
        "securityContext": {"seLinuxOptions": {"level": level}},
        "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}],
        "volumes": volumes,
        **fields,
    }


def pod(name, pod_spec, owner=None):
    conditions = [
        {"type": f"Ready{n}", "status": "True", "lastTransitionTime": "2026-09-01T00:00:00Z"} for n in range(5)
    ]
    return {
        "metadata": metadata(name, "team", owner, {"pod": name}),
        "spec": pod_spec | {"nodeName": "node-@H@"},
        "status": {"phase": "Running", "conditions": conditions},
    }


def workload(name, pod_spec, owner=None, replicas=REPLICAS, **fields):
    template = {"metadata": {"labels": {"app": "app-@O@"}}, "spec": pod_spec}
    return {"metadata": metadata(name, "team", owner), "spec": {"replicas": replicas, "template": template, **fields}}


def storage(name):
    source = {"csi": {"driver": DRIVER, "volumeHandle": name}, "claimRef": {"name": name, "namespace": "team"}}
    claim = {"metadata": metadata(name, "team"), "spec": {"volumeName": name, "accessModes": ["ReadWriteMany"]}}
    return claim, {"metadata": metadata(name), "spec": source, "status": {"phase": "Bound"}}


def node(driver):
    labels = {"nvidia.com/cuda.driver-version.full": driver, "nvidia.com/gpu.product": "NVIDIA-H100", "rack": "@O@"}
    labels |= {f"feature.node.kubernetes.io/feature-{n}": "true" for n in range(60)}
    info = {"kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://2.3.0"}
    return {
        "metadata": metadata("node-@N@", labels=labels | {"kubernetes.io/hostname": "node-@N@"}),
        "status": {"nodeInfo": info},
    }


class Generated(Kube):
    """In a template, @N@ is the object's number, @O@ its owner's, @R@ its ordinal and @H@ its node's."""

    def __init__(self, pods):
        self._groups, self._resources = None, {}
        self._nodes = pods // PODS_PER_NODE
        self._lists = {}
        self.bytes = 0
        part = pods // 15
        self.add("v1", "Node", node("580.178.04"), self._nodes - 10)
        self.add("v1", "Node", node("535.309.01"), 10, first=self._nodes - 10)
        self.add("storage.k8s.io/v1", "CSIDriver", {"metadata": {"name": DRIVER}, "spec": {"seLinuxMount": True}}, 1)
        self.add("storage.k8s.io/v1", "StorageClass", {"metadata": {"name": "fast"}, "provisioner": DRIVER}, 1)
        # The hard case: one claim under bare pods that no owner sums up, each with a level of its own.
        self.add("v1", "Pod", pod("sharer-@N@", spec("shared", "s0:c@N@")), part)
        self.add_storage("shared", 1)
        claims = [{"metadata": {"name": "data"}, "spec": {"storageClassName": "fast"}}]
        self.add(
            "apps/v1",
            "StatefulSet",
            workload("db-@N@", spec("data"), volumeClaimTemplates=claims),
            3 * part // REPLICAS,
        )
        self.add("v1", "Pod", pod("db-@O@-@R@", spec("data-db-@O@-@R@"), ("StatefulSet", "db-@O@")), 3 * part)
        self.add_storage("data-db-@O@-@R@", 3 * part)
        self.add_deployments("train", 3 * part, image="nvidia/cuda:13.0.1", gpus=1, nodeSelector={"rack": "@D@"})
        self.add_deployments(
            "clone", part, volumes=[{"name": "source", "gitRepo": {"repository": "https://example.com"}}]
        )
        self.add_deployments("files", 2 * part, claim="files-@D@")
        self.add_storage("files-@N@", 2 * part // REPLICAS)
        self.add_deployments("web", 5 * part)

    def add(self, api_version, kind, template, count, first=0, deployment="@N@"):
        text = json.dumps(template).replace("@D@", deployment)
        self._lists.setdefault((api_version, kind), []).append((text, range(first, first + count)))

    def add_storage(self, name, count):
        for kind, template in zip(("PersistentVolumeClaim", "PersistentVolume"), storage(name), strict=True):
            self.add("v1", kind, template, count)

    def add_deployments(self, name, pods, **fields):
        pod_spec, count, owner = spec(**fields), pods // REPLICAS, ("Deployment", f"{name}-@N@")
        self.add("apps/v1", "Deployment", workload(f"{name}-@N@", pod_spec), count)
        self.add("apps/v1", "ReplicaSet", workload(f"{name}-@N@-old", pod_spec, owner, 0), count)
        self.add("apps/v1", "ReplicaSet", workload(f"{name}-@N@-new", pod_spec, owner), count)
        self.add("v1", "Pod", pod(f"{name}-@N@", pod_spec, ("ReplicaSet", f"{name}-@O@-new")), pods, deployment="@O@")

    def _page(self, api_version, kind, start, limit):
        items, offset = [], 0
        for text, numbers in self._lists[api_version, kind]:
            for n in numbers[max(start - offset, 0) : max(start + limit - offset, 0)]:
                item = text.replace("@N@", str(n)).replace("@O@", str(n // REPLICAS))
                items.append(item.replace("@R@", str(n % REPLICAS)).replace("@H@", str(n % self._nodes)))
            offset += len(numbers)
        more = {"continue": str(start + limit)} if start + limit < offset else {}
        head = json.dumps({"apiVersion": api_version, "kind": f"{kind}List", "metadata": more})
        return f'{head[:-1]}, "items": [{",".join(items)}]}}'

    def _reply(self, path, query):
        if path == "/version":
            return json.dumps({"gitVersion": "v1.34.3"})
        if path == "/apis":
            return json.dumps(
                {"groups": [{"name": name, "versions": [{"version": "v1"}]} for name in ("apps", "storage.k8s.io")]}
            )
        resources = []
        for api_version, kind in self._lists:
            root = f"/apis/{api_version}" if "/" in api_version else "/api/v1"
            if path == f"{root}/{kind.lower()}":
                return self._page(api_version, kind, int(query.get("continue", [0])[0]), int(query["limit"][0]))
            resources += [{"name": kind.lower(), "kind": kind}] if path == root else []
        return json.dumps({"resources": resources})

    def _send(self, method, url, *_rest):
        reply = self._reply(urlsplit(url).path, parse_qs(urlsplit(url).query)).encode()
        self.bytes += len(reply)
        return reply

    def call(self, _module, params):
        return json.loads(json.dumps(scan_cluster(self, params, False)))


def measure(pods):
    cluster = Generated(pods)
    wall, cpu = time.perf_counter(), time.process_time()
    result = scan(cluster, {"kubernetes": "1.37", "as_of": "2026-09-04"})
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    ids = [item["id"] for item in result["findings"]]
    found = {
        "sharers": [len(conflict["workloads"]) for conflict in result["selinux"]["conflicts"]],
        "clones": ids.count("git-repo-volume"),
        "trainers": ids.count("workload-cuda-needs-newer-driver") > 0,
        "gaps": result["selinux"]["missing"],
    }
    if found != {"sharers": [pods // 15], "clones": pods // 150, "trainers": True, "gaps": []}:
        sys.exit(f"The audit missed what was planted: {str(found)[:500]}")
    return {
        "wall": wall,
        "cpu": cpu,
        "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "objects": result["objects"],
        "read": cluster.bytes / 2**20,
        "result": len(json.dumps(result)) / 2**20,
    }


def apart(pods):
    """In a process of its own, since peak memory never goes down."""
    return json.loads(subprocess.run([sys.executable, __file__, str(pods)], stdout=subprocess.PIPE, check=True).stdout)


def main():
    # A shared machine's speed drifts, so both sizes get the same share of time: ten small runs around each large one.
    order = ([SIZES[0]] * 5 + [SIZES[1]] + [SIZES[0]] * 5) * ROUNDS
    measured = [(pods, apart(pods)) for pods in order]
    runs = []
    for pods in SIZES:
        alike = [run for size, run in measured if size == pods]
        run = {**alike[0], **{key: statistics.mean(each[key] for each in alike) for key in ("wall", "cpu", "mib")}}
        runs.append(run)
        print(
            f"{pods:,} pods, {pods // PODS_PER_NODE:,} nodes, {pods // 15:,} pods on one claim"
            f" ({run['objects']:,} objects, {run['read']:.0f} MiB of JSON): {run['wall']:.1f} s,"
            f" {run['cpu']:.1f} s of CPU, peak {run['mib']:.0f} MiB, result {run['result']:.1f} MiB"
        )
    small, large = runs
    ratio = large["cpu"] / small["cpu"]
    print(f"Ten times the pods cost {ratio:.1f} times the CPU and {large['mib'] / small['mib']:.1f} times the memory.")
    print(f"Targets: under {MAX_SECONDS} s and {MAX_MIB} MiB, at most {MAX_RATIO} times the CPU.")
    return int(large["wall"] >= MAX_SECONDS or large["mib"] >= MAX_MIB or ratio > MAX_RATIO)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        sys.exit(main())
