"""Clusters on which the GPU Operator runs the driver and the toolkit, as it does with its chart's defaults."""

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.verdict import verdict
from tests import fleets

SKIP = {"nvidia.com/gpu-driver-upgrade.skip": "true"}
RUNTIME = """
[plugins."{plugin}".containerd.runtimes.nvidia]
  runtime_type = "io.containerd.runc.v2"
[plugins."{plugin}".containerd.runtimes.nvidia.options]
  BinaryName = "/usr/local/nvidia/toolkit/nvidia-container-runtime"
  SystemdCgroup = true
"""
DROP_INS = {
    2: fleets.PLAIN_CONFIG + RUNTIME.format(plugin="io.containerd.grpc.v1.cri"),
    3: "version = 3\n" + RUNTIME.format(plugin="io.containerd.cri.v1.runtime"),
}
NO_PACKAGES = {"packages": {}, "pinned": False}


def node(host, driver="580.126.20", containerd="1.7.28", drop_in=2, **overrides):
    facts = fleets.node_facts(host)
    main = 'imports = ["/etc/containerd/conf.d/*.toml"]\n' + fleets.PLAIN_CONFIG
    facts["containerd"] = fleets.containerd_facts(containerd, pinned=True, config=main)
    if drop_in:
        file = {"path": "/etc/containerd/conf.d/99-nvidia.toml", "text": DROP_INS[drop_in], "sha256": "0" * 64}
        facts["containerd"]["config_files"].append(file)
    absent = dict.fromkeys(("source", "on_disk", "on_disk_flavor", "libraries", "installed"))
    facts["driver"] |= {**absent, **NO_PACKAGES, "owner": "operator" if driver else "none", "loaded": driver}
    facts["toolkit"] |= {**NO_PACKAGES, "owner": "operator", "version": None}
    facts["cdi"] = fleets.cdi_facts()
    return fleets.merged(facts, overrides)


def defaults(version="26.3.3", driver=None, toolkit=None, settings=(), **overrides):
    bundled = load_matrix(None).operator_components(version)
    components = {"driver": driver or bundled["driver"], "toolkit": toolkit or bundled["toolkit"]}
    values = {
        "cdi.enabled": not version.startswith("25.3"),
        "daemonsets.updateStrategy": "RollingUpdate",
        "dcgmExporter.enabled": True,
        "driver.enabled": True,
        "driver.upgradePolicy.autoUpgrade": True,
        "driver.version": components["driver"],
        "toolkit.enabled": True,
        "toolkit.version": f"v{components['toolkit']}",
        **dict(settings),
    }
    return fleets.operator(version, **{"components": components, "settings": values, "explicit": [], **overrides})


def fleet(operator, nodes=None, kubernetes="1.33.5", node_variables=None, k8s_nodes=(), labels=None, **variables):
    nodes = nodes or [node("a"), node("b")]
    waivers = [{"id": "kubernetes-end-of-life", "reason": "Not the subject."}]
    document = fleets.snapshot(
        {facts["hostname"]: facts for facts in nodes},
        k8s_nodes=k8s_nodes,
        variables={"rollout_operator_options": {"monitoring": False} if operator else {}, **variables},
        node_variables={"rollout_waivers": waivers, **(node_variables or {})},
        kubernetes=kubernetes,
        operator=operator,
    )
    for k8s_node in document["cluster"]["nodes"].values():
        k8s_node["labels"] |= labels or {}
    return fleets.fleet_of(document)


def plan(*args, goal="upgrade", **options):
    return make_plan(fleet(*args, **options), goal).plan


def steps(result, host="a"):
    return [(step["component"], step["action"], step["to"]) for step in result["nodes"][host]["steps"]]


def outline(items):
    return [(item["to"], item["args"].get("hold")) for item in items]


def blockers(result):
    return {item["id"] for item in result["blockers"]}


def headline(whole, playbook="plan"):
    report = empty_report(playbook, playbook == "plan", fleets.CREATED, fleets.AS_OF)
    add_fleet(report, whole, make_plan(whole, "upgrade"))
    return verdict(report, "error")


def held(**overrides):
    record = {"revision": 4, "restore": {"daemonsets.updateStrategy": None}, "awaited": {}}
    settings = {"daemonsets.updateStrategy": "OnDelete"}
    return defaults("26.7.0", "580.178.04", settings=settings, **{"hold": record, **overrides})
