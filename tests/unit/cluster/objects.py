"""API objects with only the fields that matter."""

GPU = "nvidia.com/gpu"
TOKEN = "very-secret-token"


def kubeconfig(server, name="main", user=None, **cluster):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server, **cluster}}],
        "users": [{"name": name, "user": user or {"token": TOKEN}}],
    }


def pod(name, node="a", gpus=0, labels=None, namespace="ns", owner="ReplicaSet", **spec):
    return {
        "metadata": {
            "name": name,
            "namespace": namespace,
            "uid": name,
            "labels": labels or {},
            "ownerReferences": [{"kind": owner, "name": owner, "uid": owner, "controller": True}] if owner else [],
        },
        "spec": {"nodeName": node, "containers": [container(gpus)], **spec},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


def container(gpus, **fields):
    return {"name": "main", "resources": {"limits": {GPU: str(gpus)} if gpus else {}}, **fields}


def budget(name, selector, allowed=0, namespace="ns"):
    return {
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": selector},
        "status": {"disruptionsAllowed": allowed},
    }


def node(gpus, **fields):
    return {"gpu_node": True, "ready": True, "unschedulable": False, "labels": {}, "allocatable": {GPU: gpus}, **fields}
