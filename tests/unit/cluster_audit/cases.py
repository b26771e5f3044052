"""Hits and near misses. The unit tests read them from YAML and JSON, and the lab tests from a real API server."""

from typing import NamedTuple

from .objects import (
    GIT_REPO,
    L1,
    L2,
    bound,
    container,
    deployment,
    gpu_node,
    mounting,
    node,
    plain_spec,
    pod,
    thing,
    workload,
)

OLD, NEW = "volume_operation_total_errors", "volume_operation_errors_total"
TEMPLATE_KINDS = (
    "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob", "PodTemplate",
)  # fmt: skip
TARGETS = {"kubernetes": "1.37", "addons": {"cilium": "1.20", "cert_manager": "1.21"}}
NOWHERE = {"nodeSelector": {"pool": "none"}}


class Detection(NamedTuple):
    hits: list
    near_misses: list
    context: tuple = ()


def subject(body):
    return "/".join(filter(None, (body["kind"], body["metadata"].get("namespace"), body["metadata"]["name"])))


def alert(name, expr):
    groups = [{"name": "storage", "rules": [{"alert": "VolumeErrors", "expr": expr}]}]
    return thing("monitoring.coreos.com/v1", "PrometheusRule", name, spec={"groups": groups})


def dashboard(name, *queries):
    panels = ", ".join(f'{{"targets": [{{"expr": "{query}"}}]}}' for query in queries)
    return thing("v1", "ConfigMap", name, data={"board.json": f'{{"panels": [{panels}]}}'})


def monitor(name, regex):
    endpoints = [{"metricRelabelings": [{"action": "keep", "regex": regex}]}]
    return thing("monitoring.coreos.com/v1", "ServiceMonitor", name, spec={"endpoints": endpoints})


def ingress(name, class_name=None, annotations=None):
    spec = {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    spec |= {"ingressClassName": class_name} if class_name else {}
    return thing("networking.k8s.io/v1", "Ingress", name, annotations=annotations, spec=spec)


def ingress_class(name, controller, annotations=None):
    return thing("networking.k8s.io/v1", "IngressClass", name, None, annotations, spec={"controller": controller})


def vault(name, account="cert-manager", namespace="cert-manager"):
    spec = {"vault": {"auth": {"kubernetes": {"serviceAccountRef": {"name": account}}}}}
    return thing("cert-manager.io/v1", "Issuer", name, namespace, spec=spec)


def route53(name, account="cert-manager"):
    solver = {"dns01": {"route53": {"auth": {"kubernetes": {"serviceAccountRef": {"name": account}}}}}}
    return thing(
        "cert-manager.io/v1", "ClusterIssuer", name, None, spec={"acme": {"solvers": [{"http01": {}}, solver]}}
    )


def token_grant(name, accounts=("cert-manager",), holder="cert-manager"):
    rbac = "rbac.authorization.k8s.io"
    rule = {"apiGroups": [""], "resources": ["serviceaccounts/token"], "verbs": ["create"], "resourceNames": accounts}
    subjects = [{"kind": "ServiceAccount", "name": holder, "namespace": "cert-manager"}]
    role = {"apiGroup": rbac, "kind": "Role", "name": name}
    return [
        thing(f"{rbac}/v1", "Role", name, "cert-manager", rules=[rule]),
        thing(f"{rbac}/v1", "RoleBinding", name, "cert-manager", subjects=subjects, roleRef=role),
    ]


def cert_manager(version="1.20.2"):
    image, args = (
        f"quay.io/jetstack/cert-manager-controller:v{version}",
        ["--cluster-resource-namespace=$(POD_NAMESPACE)"],
    )
    return deployment("cert-manager", plain_spec(image, args=args, serviceAccountName="cert-manager"), "cert-manager")


def l7(direction, rules):
    return {direction: [{"toPorts": [{"ports": [{"port": "80"}]}]}, {"toPorts": [{"rules": rules}]}]}


def cilium_policy(name, kind="CiliumNetworkPolicy", **fields):
    return thing("cilium.io/v2", kind, name, "team" if kind == "CiliumNetworkPolicy" else None, **fields)


def daemon(name, image):
    return workload("DaemonSet", name, plain_spec(image, **NOWHERE))


def trainer(name, image, pool):
    return deployment(name, plain_spec(image, gpus=1, nodeSelector={"pool": pool}))


def on_system(version):
    prefix = "feature.node.kubernetes.io/system-os_release."
    return {f"{prefix}ID": "ubuntu", f"{prefix}VERSION_ID": version}


def cluster_policy(name="cluster-policy", **driver):
    return thing("nvidia.com/v1", "ClusterPolicy", name, None, spec={"driver": driver})


GPU_CLUSTER = thing("nvidia.com/v1alpha1", "GPUCluster", "gpu-cluster", None, spec={})
_REWRITE = {"nginx.ingress.kubernetes.io/rewrite-target": "/"}
_CLONING = plain_spec(volumes=[GIT_REPO], **NOWHERE)
_RAY = {"headGroupSpec": {"template": {"spec": plain_spec()}}, "workerGroupSpecs": [{"template": {"spec": _CLONING}}]}

DETECTIONS = {
    "git-repo-volume": Detection(
        [
            pod("clone", _CLONING),
            *(workload(kind, f"clone-{kind.lower()}", _CLONING) for kind in TEMPLATE_KINDS),
            thing("ray.io/v1", "RayCluster", "clone", spec=_RAY),
        ],
        [pod("sync", plain_spec(volumes=[{"name": "gitrepo", "emptyDir": {}}], **NOWHERE))],
    ),
    "scheduling-v1alpha1-removed": Detection([thing("scheduling.k8s.io/v1alpha1", "Workload", "gang")], []),
    "scheduling-v1alpha1-reference": Detection(
        [
            thing(
                "ray.io/v1", "RayCluster", "gang", spec={"template": {"spec": plain_spec(workloadRef={"name": "gang"})}}
            )
        ],
        [],
    ),
    "scheduling-v1alpha2-removed": Detection(
        [thing("scheduling.k8s.io/v1alpha2", "PodGroup", "gang")],
        [thing("scheduling.volcano.sh/v1alpha2", "PodGroup", "volcano")],
    ),
    "volume-metric-renamed": Detection(
        [
            alert("old", f"rate({OLD}[5m]) > 0"),
            dashboard("old", f"sum(\\n{OLD})"),
            dashboard("half-fixed", NEW, OLD),
            monitor("old", f"(up|{OLD})"),
        ],
        [
            alert("both", f"{OLD}\nor {NEW}"),
            alert("seconds", "volume_operation_total_seconds_count"),
            alert("recorded", f"job:{OLD}:rate5m + my_{OLD} + {OLD}_count"),
            dashboard("both", f"{OLD} or {NEW}"),
            monitor("both", f"{OLD}|{NEW}"),
            thing("v1", "ConfigMap", "plain", data={"greeting": "hello"}),
            thing("v1", "ConfigMap", "empty"),
        ],
    ),
    "ingress-nginx-retired": Detection(
        [
            deployment(
                "edge", plain_spec("registry.k8s.io/ingress-nginx/controller:v1.15.1", args=["--ingress-class=edge"])
            )
        ],
        [deployment("f5", plain_spec("nginx/nginx-ingress:5.0.0"))],
    ),
    "ingress-on-ingress-nginx": Detection(
        [
            ingress("by-class", "public"),
            ingress("by-annotation", annotations={"kubernetes.io/ingress.class": "public"}),
            ingress("by-settings", "gone", _REWRITE),
        ],
        [ingress("on-f5", "nginx"), ingress("moved", "nginx", _REWRITE), ingress("classless")],
        (ingress_class("public", "k8s.io/ingress-nginx"), ingress_class("nginx", "nginx.org/ingress-controller")),
    ),
    "cert-manager-controller-account": Detection(
        [vault("vault"), route53("dns")],
        [vault("own-account", "vault-login"), vault("elsewhere", namespace="team"), route53("own-dns", "dns-login")],
        (cert_manager(), *token_grant("cert-manager-tokenrequest"), *token_grant("vault-login", ["vault-login"])),
    ),
    "cilium-policy-removed-rules": Detection(
        [
            cilium_policy("kafka", spec=l7("ingress", {"kafka": [{"topic": "orders"}]})),
            cilium_policy("listed", specs=[l7("ingress", {"http": [{}]}), l7("egress", {"l7proto": "redis"})]),
            cilium_policy("wide", "CiliumClusterwideNetworkPolicy", spec=l7("egress", {"l7": [{"key": "value"}]})),
        ],
        [cilium_policy("http", spec=l7("ingress", {"http": [{"path": "/kafka"}]})), cilium_policy("bare", spec={})],
    ),
    "cilium-node-config-old-version": Detection(
        [thing("cilium.io/v2alpha1", "CiliumNodeConfig", "old", spec={"defaults": {}})],
        [thing("cilium.io/v2", "CiliumNodeConfig", "new", spec={"defaults": {}})],
    ),
    "gpu-cluster-beside-cluster-policy": Detection([GPU_CLUSTER], []),
    "driver-container-mixed-os": Detection(
        [cluster_policy(enabled=True)],
        [cluster_policy("on-hosts", enabled=False), cluster_policy("by-resource", useNvidiaDriverCRD=True)],
        (gpu_node("jammy", labels=on_system("22.04")), gpu_node("noble", labels=on_system("24.04"))),
    ),
    "device-plugin-rdma-defaults": Detection(
        [daemon("affected", "nvcr.io/nvidia/k8s-device-plugin:v0.19.2")],
        [daemon(f"plugin-{n}", f"nvcr.io/nvidia/k8s-device-plugin:v{v}") for n, v in enumerate(("0.18.2", "0.19.3"))],
    ),
    "calico-too-old-for-kubernetes": Detection(
        [daemon("calico-node", "quay.io/calico/node:v3.32.0")], [daemon("exporter", "prom/node-exporter:v1.9.0")]
    ),
    "workload-cuda-needs-newer-driver": Detection(
        [trainer("too-new", "nvidia/cuda:13.0.1-runtime-ubuntu24.04", "r535")],
        [trainer("fits", "pytorch/pytorch:2.1.0-cuda12.1-cudnn8", "r535"), trainer("away", "app:1-cu130", "r580")],
        (gpu_node("r535", "535.309.01", labels={"pool": "r535"}), gpu_node("r580", labels={"pool": "r580"})),
    ),
    "workload-cuda-too-new-for-gpu": Detection(
        [trainer("on-volta", "app:1-cu130", "volta")],
        [trainer("old-on-volta", "app:1-cu126", "volta")],
        (gpu_node("volta", product="Tesla-V100-SXM2-32GB", labels={"pool": "volta"}),),
    ),
    "kubelet-too-old": Detection(
        [node("lagging", kubelet="v1.33.5")], [node("current", kubelet="v1.34.1-eks-a737599")]
    ),
}


def expected(id):
    return {body["metadata"]["name"] if body["kind"] == "Node" else subject(body) for body in DETECTIONS[id].hits}


def everything():
    return [body for hits, misses, context in DETECTIONS.values() for body in (*context, *hits, *misses)]


class Row(NamedTuple):
    """Pods on one volume that takes a label: what the kubelet does, and what the warning controller reports."""

    pods: list
    conflict: str | None
    controller: set
    # Why the two differ.
    difference: str = ""
    volumes: str = "one"


def _block(options):
    devices = [{"name": "data", "devicePath": "/dev/data"}]
    return mounting(options, containers=[container(mounts=(), volumeDevices=devices)])


def _two(first, second, **fields):
    return [mounting(containers=[container("a", options=first), container("b", options=second)], **fields)]


BETWEEN, WITHIN = "between-pods", "within-pod"
LABEL, POLICY, EVENT = "SELinuxLabel", "SELinuxChangePolicy", "MultipleSELinuxLabels"
_PRIVILEGED, _SPC = [container(privileged=True)], {"type": "spc_t"}
_TYPE_ONLY = [container(options=_SPC)]

DECISION_TABLE = {
    "same-level": Row([mounting(L1), mounting(L1)], None, set()),
    "two-levels": Row([mounting(L1), mounting(L2)], BETWEEN, {LABEL}),
    "level-and-none": Row([mounting(L1), mounting()], BETWEEN, {LABEL}),
    "level-and-privileged": Row([mounting(L1), mounting(containers=_PRIVILEGED)], BETWEEN, {LABEL}),
    "no-options": Row([mounting(), mounting()], None, set()),
    "privileged-with-level": Row([mounting(L1), mounting(L1, containers=_PRIVILEGED)], None, set()),
    "one-recursive": Row([mounting(L1, recursive=True), mounting(L1)], BETWEEN, {LABEL, POLICY}),
    "both-recursive": Row([mounting(L1, recursive=True), mounting(L2, recursive=True)], None, set()),
    "recursive-and-none": Row([mounting(L1, recursive=True), mounting()], None, {POLICY}, "false alarm"),
    "two-types": Row([mounting(L1 | {"type": "a_t"}), mounting(L1 | {"type": "b_t"})], None, {LABEL}, "false alarm"),
    "other-user": Row([mounting(L1 | {"user": "staff_u"}), mounting(L1)], BETWEEN, set(), "silent"),
    "type-only": Row([mounting(_SPC), mounting(_SPC)], BETWEEN, set(), "silent"),
    "category-order": Row([mounting({"level": "s0:c1,c2"}), mounting({"level": "s0:c2,c1"})], BETWEEN, {LABEL}),
    "container-replaces": Row([mounting(L1), mounting(L1, containers=_TYPE_ONLY)], BETWEEN, {LABEL}),
    "same-handle": Row([mounting(L1), mounting(L2, "twin")], BETWEEN, {LABEL}, volumes="twins"),
    "block": Row([_block(L1), _block(L2)], None, set(), volumes="block"),
    "two-in-a-pod": Row(_two(L1, L2), WITHIN, {EVENT}),
    "empty-in-a-pod": Row(_two(L1, {}), WITHIN, {EVENT}),
    "two-in-a-recursive-pod": Row(_two(L1, L2, recursive=True), WITHIN, {EVENT}),
    "unset-in-a-pod": Row(_two(L1, None), None, set()),
}


def row_objects(name):
    """The storage and the pods of a row, in a namespace of its name."""
    row = DECISION_TABLE[name]
    storage = bound("data", name, name, **({"volumeMode": "Block"} if row.volumes == "block" else {}))
    storage += bound("twin", name, name) if row.volumes == "twins" else []
    return storage, [pod(f"pod-{index}", spec, name) for index, spec in enumerate(row.pods)]
