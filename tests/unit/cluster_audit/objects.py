"""Small, valid Kubernetes objects. The API server accepts all of them, so the lab tests use them too."""

import json
import re

import yaml

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit import scan

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

AS_OF = "2026-09-04"
NO_QUERIES = {"rules": [], "removed_apis": []}
DRIVER = "csi.example.com"
L1, L2, L3 = ({"level": f"s0:c{n},c{n + 1}"} for n in (1, 3, 5))
HOSTNAME = "kubernetes.io/hostname"
GIT_REPO = {"name": "source", "gitRepo": {"repository": "https://example.com/app.git"}}


def thing(api_version, kind, name, namespace="team", annotations=None, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations, "labels": labels}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def container(name="main", image="app:1", options=None, privileged=False, mounts=("data",), **fields):
    context = {"seLinuxOptions": options} if options is not None else {}
    return {
        "name": name,
        "image": image,
        "volumeMounts": [{"name": volume, "mountPath": f"/{volume}{n}"} for n, volume in enumerate(mounts)],
        "securityContext": context | ({"privileged": True} if privileged else {}),
        **fields,
    }


def plain_spec(image="app:1", gpus=0, args=(), **fields):
    resources = {"limits": {"nvidia.com/gpu": gpus}} if gpus else {}
    return {"containers": [container(image=image, mounts=(), resources=resources, args=list(args))], **fields}


def mounting(options=None, claim="data", recursive=False, containers=None, **fields):
    """A pod spec that mounts `claim`, with `options` at pod level."""
    context = {"seLinuxOptions": options} if options is not None else {}
    return {
        "securityContext": context | ({"seLinuxChangePolicy": "Recursive"} if recursive else {}),
        "containers": containers or [container()],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else [],
        **fields,
    }


def pod(name, spec, namespace="team", **metadata):
    return thing("v1", "Pod", name, namespace, spec=spec, **metadata)


def running(body, node="node1"):
    """As the API server would return it."""
    body["metadata"]["uid"] = f"uid-{body['metadata']['name']}"
    return body | {"spec": body["spec"] | {"nodeName": node}, "status": {"phase": "Running"}}


def owned(body, kind, name, api_version="apps/v1", uid="1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}
    body["metadata"]["ownerReferences"] = [owner]
    return body


def workload(kind, name, spec, namespace="team", annotations=None, **fields):
    """Scaled to zero or suspended, unless `fields` say otherwise."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": spec}
    job = {"template": template | {"spec": spec | {"restartPolicy": "Never"}}}
    selected = {"selector": {"matchLabels": labels}, "template": template}
    if kind == "PodTemplate":
        return thing("v1", kind, name, namespace, template=template)
    api_version, body = {
        "Job": ("batch/v1", job | {"suspend": True}),
        "CronJob": ("batch/v1", {"schedule": "0 0 * * *", "suspend": True, "jobTemplate": {"spec": job}}),
        "DaemonSet": ("apps/v1", selected),
        "ReplicationController": ("v1", {"replicas": 0, "selector": labels, "template": template}),
    }.get(kind, ("apps/v1", selected | {"replicas": 0}))
    return thing(api_version, kind, name, namespace, spec=body | fields)


def deployment(name, spec, namespace="team", **fields):
    return workload("Deployment", name, spec, namespace, **fields)


def csi_driver(name=DRIVER, supports=True):
    return thing("storage.k8s.io/v1", "CSIDriver", name, None, spec={"seLinuxMount": supports})


def storage_class(name, provisioner=DRIVER, default=False):
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"} if default else None
    return thing("storage.k8s.io/v1", "StorageClass", name, None, annotations, provisioner=provisioner)


def claim(name="data", namespace="team", mode="ReadWriteMany", **spec):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}, **spec}
    return thing("v1", "PersistentVolumeClaim", name, namespace, spec=spec)


def bound(name="data", namespace="team", handle=None, mode="ReadWriteMany", source=None, **spec):
    """A PersistentVolume and the claim that is bound to it."""
    volume = f"{namespace}-{name}"
    source = source or {"csi": {"driver": DRIVER, "volumeHandle": handle or volume}}
    body = {"accessModes": [mode], "capacity": {"storage": "1Gi"}, **source, **spec}
    return [
        thing("v1", "PersistentVolume", volume, None, spec=body),
        claim(name, namespace, mode, volumeName=volume, storageClassName="", **spec),
    ]


def node(name, labels=None, kubelet="v1.34.3", runtime="containerd://2.3.0", taints=()):
    status = {"nodeInfo": {"kubeletVersion": kubelet, "containerRuntimeVersion": runtime}}
    return thing("v1", "Node", name, None, labels=labels, spec={"taints": list(taints)}, status=status)


def gpu_node(name, driver="580.178.04", product="NVIDIA-H100-80GB-HBM3", labels=None, **fields):
    found = {"nvidia.com/cuda.driver-version.full": driver, "nvidia.com/gpu.product": product}
    return node(name, found | (labels or {}), **fields)


def avoiding(app, key=HOSTNAME, **term):
    rule = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **term}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}


def scan_objects(directory, objects, **args):
    """Reads the objects from JSON and from YAML, which must agree in all but the places that findings name."""
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    (directory / "objects.json").write_text(listed)
    (directory / "objects.yaml").write_text(yaml.dump_all(json.loads(listed)["items"], Dumper=_DUMPER, sort_keys=False))
    from_json, from_yaml = (scan_path(directory / name, **args) for name in ("objects.json", "objects.yaml"))
    assert _without_places(from_yaml) == _without_places(from_json)
    return from_json


def _without_places(result):
    place = r"objects\.(?:json|yaml)(?::\d+)?"
    return json.loads(re.sub(rf"{place}(?:, {place})*(?: and \d+ more)?", "FILE", json.dumps(result)))


def scan_path(path, **args):
    return scan(None, {"manifests": str(path), "kubernetes": "1.37", "as_of": AS_OF, **args})


def named(result, id):
    """The findings with this id, by subject."""
    return {item["subject"]: item for item in result["findings"] if item["id"] == id}
