"""What a newer chart of the GPU Operator breaks, from manifests and from a live cluster."""

import base64
import json
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import Forbidden
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.values import merged, nested
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit import scan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.monitoring import monitoring_objects
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.observe import _scan_values

from .cases import alert, dashboard, monitor
from .objects import (
    AS_OF,
    NO_QUERIES,
    deployment,
    named,
    owned,
    plain_spec,
    pod,
    running,
    scan_objects,
    thing,
    workload,
)
from .test_live import Scripted

STRATEGY, PODS, RENAMED = "gpu-operator-device-list-strategy", "workload-visible-devices", "dcgm-metric-renamed"
TOOLKIT_ENV, MOVED, REMOVED = "gpu-operator-toolkit-env", "gpu-operator-image-moved", "gpu-operator-value-removed"
TOOLKIT, PINNED, UNKNOWN = "gpu-operator-toolkit-pinned", "gpu-operator-version-pinned", "gpu-operator-values-unknown"
MIG, EMPTY = "gpu-operator-mig-config-fixed", "gpu-operator-plugin-config-empty"
IDS = {STRATEGY, PODS, RENAMED, TOOLKIT_ENV, MOVED, REMOVED, TOOLKIT, PINNED, UNKNOWN, MIG, EMPTY}
UTIL = "DCGM_FI_DEV_GPU_UTIL"
PARAMS = ("kubernetes", "rules", "nodes", "selinux_metrics")
SECRETS = "/api/v1/namespaces/gpu/secrets"


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def operator(version="25.3.4"):
    return deployment("gpu-operator", plain_spec(f"nvcr.io/nvidia/gpu-operator:v{version}"), "gpu")


def policy(settings, **metadata):
    return thing("nvidia.com/v1", "ClusterPolicy", "cluster-policy", None, spec=nested(settings), **metadata)


def seeing(devices="all", gpus=0, **fields):
    spec = plain_spec(gpus=gpus, **fields)
    spec["containers"][0]["env"] = env(TOKEN="hunter2", NVIDIA_VISIBLE_DEVICES=devices)
    return spec


def ours(result):
    assert not named(result, "object-malformed")
    assert "hunter2" not in json.dumps(result)
    return {item["id"]: item["severity"] for item in result["findings"] if item["id"] in IDS}


def audit(directory, objects, start="25.3.4", target="25.10"):
    objects = [*objects, operator(start)] if start else objects
    return scan_objects(directory, objects, addons={"gpu_operator": target} if target else {})


ENVVAR = {"devicePlugin.env": env(DEVICE_LIST_STRATEGY="envvar", LICENCE="hunter2")}
AGENT = workload("DaemonSet", "agent", seeing())
SANDBOX = {"sandboxWorkloads.enabled": True}
MICROK8S = {"CONTAINERD_CONFIG": "/var/snap/microk8s/current/args/containerd-template.toml"}


@pytest.mark.parametrize(
    ("start", "target", "expected"),
    [
        ("25.3.4", "25.10", {STRATEGY: "error", PODS: "warning"}),
        ("24.9.2", "26.3.3", {STRATEGY: "error", PODS: "warning"}),
        (None, "26.3", {STRATEGY: "warning", PODS: "warning"}),
        ("24.9.2", "25.3", {}),
        ("25.10.0", "26.3", {}),
        ("25.3.4", None, {}),
        ("26.3.3", "25.10", {}),
        (None, None, {}),
    ],
)
def test_only_a_move_across_the_change_is_evaluated(tmp_path, start, target, expected):
    assert ours(audit(tmp_path, [policy(ENVVAR), AGENT], start, target)) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"cdi.enabled": False}, set()),
        ({"toolkit.enabled": False}, set()),
        ({"toolkit.env": env(NVIDIA_RUNTIME_SET_AS_DEFAULT="true")}, {STRATEGY}),
        ({"toolkit.env": env(NVIDIA_RUNTIME_SET_AS_DEFAULT="true", NVIDIA_CONTAINER_RUNTIME_MODE="legacy")}, set()),
        ({"toolkit.env": env(CONTAINERD_SET_AS_DEFAULT="false")}, {STRATEGY}),
        ({"toolkit.env": env(CONTAINERD_SET_AS_DEFAULT="true")}, {STRATEGY, PODS, TOOLKIT_ENV}),
        ({"devicePlugin.env": env(DEVICE_LIST_STRATEGY="envvar,cdi-cri")}, {PODS}),
    ],
)
def test_a_site_can_keep_the_old_behaviour(tmp_path, settings, expected):
    assert set(ours(audit(tmp_path, [policy(ENVVAR | settings), AGENT]))) == expected


# The Operator before and since a change, the settings, and the findings. The lab tests use these too.
OVERRIDES = [
    ("25.3.4", "25.10.1", {"cdi.default": True}, {REMOVED: "warning"}),
    ("25.3.4", "25.10.1", {"cdi.default": False, "cdi.enabled": False}, {}),
    ("25.3.4", "25.10.1", {"toolkit.env": env(CDI_ENABLED="false")}, {TOOLKIT_ENV: "warning"}),
    ("25.3.4", "25.10.1", {"toolkit.env": env(RUNTIME_CONFIG="/hunter2")}, {TOOLKIT_ENV: "warning"}),
    ("25.3.4", "25.10.1", {"toolkit.env": env(RUNTIME_CONFIG="/a", CRIO_CONFIG="/b")}, {}),
    ("25.3.4", "25.10.1", {"toolkit.env": env(**MICROK8S)}, {TOOLKIT_ENV: "warning"}),
    ("25.3.4", "25.10.1", {"toolkit.env": env(**MICROK8S, RUNTIME_CONFIG_SOURCE="file=/a")}, {}),
    ("25.3.4", "25.10.1", {"toolkit.version": "v1.17.8-ubuntu20.04"}, {TOOLKIT: "warning"}),
    ("25.3.4", "25.10.1", {"toolkit.version": "v1.18.0"}, {}),
    ("25.3.4", "25.10.1", {"validator.image": "gpu-operator-validator"}, {MOVED: "error"}),
    ("25.3.4", "25.10.1", {"validator.repository": "mirror/nvidia/cloud-native"}, {MOVED: "warning"}),
    ("25.3.4", "25.10.1", {"validator.version": "v25.3.4"}, {MOVED: "warning"}),
    ("25.3.4", "25.10.1", {"validator.repository": "mirror/nvidia"}, {}),
    ("25.3.4", "25.10.1", {"nodeStatusExporter.version": "v25.3.4"}, {}),
    ("25.3.4", "25.10.1", {"nodeStatusExporter": {"enabled": True, "version": "v25.3.4"}}, {MOVED: "warning"}),
    ("25.10.1", "26.3.3", {"vfioManager.image": "cuda"}, {}),
    ("25.10.1", "26.3.3", {"vfioManager.image": "cuda", **SANDBOX}, {MOVED: "warning"}),
    ("25.10.1", "26.3.3", {"operator.initContainer.image": "cuda"}, {REMOVED: "info"}),
    ("25.10.1", "26.3.3", {"kataManager.enabled": True, **SANDBOX}, {REMOVED: "warning"}),
    ("25.10.1", "26.3.3", {"migManager.config.name": "default-mig-parted-config"}, {MIG: "warning"}),
    ("25.10.1", "26.3.3", {"gfd.version": "v0.18.1"}, {PINNED: "warning"}),
    ("25.10.1", "26.3.3", {"gfd.version": "v0.19.3", "dcgm.version": "4.4.2-1", "driver.version": "570.1"}, {}),
    ("26.3.3", "26.7.0", {"kataManager.enabled": True, **SANDBOX}, {REMOVED: "warning"}),
    ("26.3.3", "26.7.0", {"devicePlugin.config": {"create": True, "name": "c"}}, {EMPTY: "warning"}),
    ("26.3.3", "26.7.0", {"devicePlugin.config": {"create": True, "name": "c", "data": {"a": "hunter2"}}}, {}),
]


@pytest.mark.parametrize(("before", "since", "settings", "expected"), OVERRIDES)
def test_overrides_that_no_longer_fit(tmp_path, before, since, settings, expected):
    assert ours(audit(tmp_path, [policy(settings)], before, since)) == expected
    assert not ours(audit(tmp_path, [policy(settings)], since, since))
    assert ours(Scripted([policy(settings), operator(before)]).scan(addons={"gpu_operator": since})) == expected


def test_only_pods_with_no_other_way_to_a_gpu_are_named(tmp_path):
    referring = seeing()
    referring["containers"][0]["env"][-1] = {"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": {"configMapKeyRef": {}}}
    sidecar = plain_spec(gpus=1)
    sidecar["containers"].append(seeing()["containers"][0] | {"name": "stats"})
    hits = [pod("by-uuid", seeing("GPU-hunter2")), pod("index", seeing(0)), pod("ref", referring), pod("two", sidecar)]
    near_misses = [
        *(pod(f"off{number}", seeing(value)) for number, value in enumerate(("void", "none", "", None))),
        pod("asks", seeing(gpus=1)),
        pod("classed", seeing(runtimeClassName="nvidia")),
        pod("annotated", seeing(), annotations={"cdi.k8s.io/gpu": "nvidia.com/gpu=all"}),
        owned(workload("DaemonSet", "plugin", seeing()), "ClusterPolicy", "cluster-policy", "nvidia.com/v1"),
        running(owned(pod("plugin-1", seeing()), "DaemonSet", "plugin")),
        owned(workload("ReplicaSet", "fixed-1", seeing()), "Deployment", "fixed"),
        workload("DaemonSet", "mutated", seeing()),
        running(owned(pod("mutated-1", seeing(runtimeClassName="nvidia")), "DaemonSet", "mutated")),
    ]
    agents = [AGENT, running(owned(pod("agent-1", seeing()), "DaemonSet", "agent"))]
    result = audit(tmp_path, hits + near_misses + agents)
    found = named(result, PODS)
    assert ours(result) == {PODS: "warning"}
    assert {subject.rpartition("/")[2] for subject in found} == {"by-uuid", "index", "ref", "two", "agent"}
    assert "container stats," in found["Pod/team/two"]["message"]
    assert "its template and 1 pod" in found["DaemonSet/team/agent"]["message"]


CHART_LABELS = {"helm.sh/chart": "gpu-operator-v25.3.4", "app.kubernetes.io/version": "v25.3.4"}
CHART_DEFAULTS = {
    "cdi": {"enabled": False, "default": False},
    "validator": {"repository": "nvcr.io/nvidia/cloud-native", "image": "gpu-operator-validator", "version": "v25.3.4"},
    "toolkit": {"enabled": True, "version": "v1.17.8-ubuntu20.04"},
    "gfd": {"version": "v0.17.4"},
}


def installed(values, edits=None):
    """The objects of a Helm release of 25.3.4, its Secret last."""
    notes = {"meta.helm.sh/release-name": "gpu", "meta.helm.sh/release-namespace": "gpu"}
    rendered = policy(merged(CHART_DEFAULTS, nested(values)), labels=CHART_LABELS, annotations=notes)
    chart = {"metadata": {"name": "gpu-operator", "version": "v25.3.4"}}
    stored = json.dumps({"chart": chart, "config": nested(values), "manifest": yaml.safe_dump(rendered)})
    labels = {"owner": "helm", "name": "gpu", "status": "deployed", "version": "1"}
    data = {"release": base64.b64encode(base64.b64encode(stored.encode())).decode()}
    live = nested({"migManager.config.name": "default-mig-parted-config", **(edits or {})})
    secret = thing("v1", "Secret", "gpu.v1", "gpu", labels=labels, type="helm.sh/release.v1", data=data)
    return [operator(), AGENT, merged(rendered, {"spec": live}), secret]


def audit_live(objects, reply=None, values=None):
    cluster = Scripted(objects[:-1], {SECRETS: reply or {"items": objects[-1:]}})
    args = {"addons": {"gpu_operator": "26.3"}, "as_of": AS_OF}
    assert "hunter2" not in json.dumps(
        cluster.call("", {**dict.fromkeys(PARAMS), **args, "policy": "none", "rules": NO_QUERIES})
    )
    return ours(scan(cluster, args, values))


@pytest.mark.parametrize(
    ("values", "edits", "expected"),
    [
        ({}, {}, {PODS: "warning"}),
        (ENVVAR, {}, {PODS: "warning", STRATEGY: "error"}),
        ({}, ENVVAR, {PODS: "warning", STRATEGY: "error"}),
        ({"cdi.enabled": False, **ENVVAR}, {}, {}),
        ({}, {"toolkit.enabled": False, "gfd.version": "v0.17.0"}, {}),
        ({"cdi.enabled": False, "gfd.version": "v0.17.4"}, {}, {PINNED: "warning"}),
    ],
)
def test_a_release_tells_the_sites_values_from_the_old_charts(values, edits, expected):
    assert audit_live(installed(values, edits)) == expected


def test_without_the_release_the_old_defaults_are_taken_to_change(tmp_path):
    expected = {PODS: "warning", STRATEGY: "warning", UNKNOWN: "warning"}
    assert audit_live(installed(ENVVAR), Forbidden("No.", status=403)) == expected
    assert ours(audit(tmp_path, installed(ENVVAR)[1:3], None)) == expected


@pytest.mark.parametrize(("start", "is_hit"), [("25.3.2", False), ("25.3.3", True)])
def test_an_early_chart_has_the_strategy_among_its_defaults(tmp_path, start, is_hit):
    defaults = env(PASS_DEVICE_SPECS="true", FAIL_ON_INIT_ERROR="true", DEVICE_LIST_STRATEGY="envvar")
    defaults += env(DEVICE_ID_STRATEGY="uuid", NVIDIA_VISIBLE_DEVICES="all", NVIDIA_DRIVER_CAPABILITIES="all")
    rendered = policy({"devicePlugin.env": defaults}, labels=CHART_LABELS)
    assert (STRATEGY in ours(audit(tmp_path, [rendered], start))) is is_hit


@pytest.mark.parametrize(
    ("options", "goal", "expected"),
    [
        ({}, None, {STRATEGY, PODS, TOOLKIT}),
        ({}, "upgrade", {STRATEGY, PODS}),
        ({"toolkit_version": "1.19.1", "values": {"devicePlugin": {"env": []}}}, None, {PODS}),
        ({"values": {"devicePlugin": {"env": None}}}, "upgrade", {PODS}),
        ({"values": {"cdi": {"enabled": False}}}, "upgrade", set()),
        ({"toolkit": "host"}, "upgrade", set()),
    ],
)
def test_what_the_upgrade_itself_fixes_is_no_finding(options, goal, expected):
    run = SimpleNamespace(goal=goal, settings=SimpleNamespace(operator="26.3", operator_options=options))
    values = _scan_values(run, SimpleNamespace(operator_owner="helm", operator={"settings": {}}))
    assert set(audit_live(installed({**ENVVAR, "toolkit.version": "v1.17.8"}), values=values)) == expected


def test_the_present_version_comes_from_labels_where_no_tag_has_it(tmp_path):
    by_digest = deployment("gpu-operator", plain_spec("nvcr.io/nvidia/gpu-operator@sha256:ab"))
    by_olm = merged(by_digest, nested({"metadata.labels": {"olm.owner": "gpu-operator-certified.v25.3.4"}}))
    validator = workload("DaemonSet", "validator", plain_spec("nvcr.io/nvidia/gpu-operator:v24.9.0"))
    for objects in ([by_olm, validator], [by_digest, policy({}, labels=CHART_LABELS)]):
        result = audit(tmp_path, objects, None, None)
        assert result["versions"]["present"]["gpu_operator"] == "25.3.4"
        assert not named(result, "addon-version-unknown")


def config_map(name, content):
    return thing("v1", "ConfigMap", name, data={"file": content if isinstance(content, str) else json.dumps(content)})


def test_queries_with_only_an_old_name_are_named(tmp_path):
    board = {"panels": [{"targets": [{"expr": "DCGM_FI_DEV_FB_USED"}]}]}
    hits = [
        alert("idle", f"avg({UTIL}) < 5 and DCGM_FI_DEV_GPU_TEMP > 30"),
        alert("by-driver", "count by (DCGM_FI_DRIVER_VERSION) (up)"),
        alert("matcher", '{__name__=~"DCGM_FI_DEV_(SM|MEM)_CLOCK"}'),
        dashboard("half", f"{UTIL} or {UTIL}_RATIO * 100", UTIL),
        monitor("keep", "DCGM_FI_DEV_(GPU_UTIL|FB_USED)"),
        config_map("rule-file", f"groups:\n- rules:\n  - alert: A\n    expr: |\n      {UTIL} > 1\n"),
        thing("grafana.integreatly.org/v1beta1", "GrafanaDashboard", "board", spec={"json": json.dumps(board)}),
    ]
    near_misses = [
        alert("both", f"{UTIL} or {UTIL}_RATIO * 100"),
        alert("others", f"job:{UTIL}:avg + DCGM_FI_PROF_PCIE_RX_BYTES # not {UTIL}"),
        monitor("prefix", f"{UTIL}.*"),
        monitor("slow", "DCGM(.*)*(.*)*x"),
        monitor("broken", "DCGM_("),
        config_map("counters", f"# Utilization\n{UTIL}, gauge, GPU utilization (in %).\n"),
        config_map("prose", {"panels": [{"description": UTIL, "targets": [{"expr": "up"}]}]}),
        config_map("two-targets", {"panels": [{"targets": [{"expr": UTIL}, {"expr": f"{UTIL}_RATIO * 100"}]}]}),
        config_map("loop", "&a [DCGM_, *a]"),
        owned(alert("operators", UTIL), "ClusterPolicy", "cluster-policy", "nvidia.com/v1"),
    ]
    result = audit(tmp_path, hits + near_misses, "26.3.3", "26.7.3")
    found = named(result, RENAMED)
    assert ours(result) == {RENAMED: "warning"}
    assert {subject.rpartition("/")[2] for subject in found} == {body["metadata"]["name"] for body in hits}
    assert (
        f"DCGM_FI_DEV_GPU_TEMP becomes DCGM_FI_DEV_GPU_TEMP_CELSIUS; {UTIL} becomes {UTIL}_RATIO (0 to 1 instead of"
        in found["PrometheusRule/team/idle"]["message"]
    )


@pytest.mark.parametrize(
    ("start", "target", "exporter", "is_hit"),
    [
        ("26.7.0", "26.7.3", {}, True),
        (None, "26.7.3", {"env": env(DCGM_EXPORTER_COLLECTORS="/etc/dcgm-exporter/dcp-metrics-included.csv")}, True),
        ("26.3.3", "26.7.2", {}, False),
        ("26.7.0", "26.7", {}, False),
        ("26.7.3", "26.7.4", {}, False),
        ("26.7.0", "26.7.3", {"enabled": False}, False),
        ("26.7.0", "26.7.3", {"version": "4.6.0-4.8.3-distroless"}, False),
        ("26.7.0", "26.7.3", {"config": {"name": "counters"}}, False),
        ("26.7.0", "26.7.3", {"args": ["-f", "/hunter2.csv"]}, False),
        ("26.7.0", "26.7.3", {"env": env(DCGM_EXPORTER_COLLECTORS="/own.csv")}, False),
    ],
)
def test_names_change_only_with_the_charts_own_exporter_and_metrics_file(start, target, exporter, is_hit):
    objects = [policy({"dcgmExporter": exporter}), alert("idle", UTIL), *([operator(start)] if start else [])]
    assert (RENAMED in ours(Scripted(objects).scan(addons={"gpu_operator": target}))) is is_hit


def test_a_minor_version_means_the_release_that_an_upgrade_installs(tmp_path):
    has_new_exporter = load_matrix().operator_release("26.7").parts >= (26, 7, 3)
    assert (RENAMED in ours(audit(tmp_path, [alert("idle", UTIL)], "26.3.3", "26.7"))) is has_new_exporter


def test_a_name_that_the_site_records_again_goes_on_working(tmp_path):
    shim = config_map("shim", {"groups": [{"rules": [{"record": UTIL, "expr": f"{UTIL}_RATIO * 100"}]}]})
    assert not ours(audit(tmp_path, [alert("idle", UTIL), shim], "26.7.0", "26.7.3"))


def test_our_dashboards_and_rules_draw_nothing_even_as_a_sites_copy(tmp_path):
    objects = monitoring_objects("gpu", {}, ["PrometheusRule"])
    copies = [body | {"metadata": {"name": f"copy-{number}"}} for number, body in enumerate(objects)]
    outdated = dashboard("ours", UTIL) | {"metadata": objects[0]["metadata"]}
    assert not ours(audit(tmp_path, [*copies, outdated], "26.7.0", "26.7.3"))
