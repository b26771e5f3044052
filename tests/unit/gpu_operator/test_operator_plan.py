import json
from dataclasses import asdict

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.values import secret_digest
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.direct import (
    plan_direct,
    read_desired_state,
)
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.options import read_options
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.plan import OperatorPlan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix

from .support import CHART_MANAGED, TODAY, cluster, found, host, k8s_node, operator, outline, plan

OLD = "containerd://1.7.24"
GATE = "gpu-operator-needs-newer-containerd"
QUIET = {"monitoring": False}
DRA = {"experimental_dra": True, **QUIET}


@pytest.mark.parametrize("facts", [None, operator("25.10.1", CHART_MANAGED, ready=False)])
def test_nothing_asked_is_nothing_done(facts):
    assert plan(facts, options={"chart": "/charts"}) == OperatorPlan()


def test_the_gate_counts_nodes_that_the_run_does_not_select_and_not_those_that_it_fixes():
    k8s_nodes = {
        "a": k8s_node(OLD),
        "other": k8s_node(OLD),
        "cpu": k8s_node(OLD, gpu_node=False),
        "crio": k8s_node("cri-o://1.35.0"),
    }
    nodes = {"a": host(containerd="2.1")}
    assert found(plan(operator("26.3.3"), nodes, k8s_nodes, versions_after=["26.7"])) == {(GATE, "other")}
    assert found(plan(operator("26.3.3"), nodes, k8s_nodes, versions_before=["26.7"])) == {(GATE, "a"), (GATE, "other")}


def test_an_unknown_runtime_is_no_pass():
    result = plan(operator("26.3.3"), k8s_nodes={"a": k8s_node("")}, versions_before=["26.7"])
    assert found(result) == {("gpu-operator-runtime-unknown", "a")}


def test_each_upgrade_step_needs_a_kubernetes_in_its_range():
    result = plan(operator("25.3.4"), kubernetes="v1.36.1-eks-1", versions_before=["25.10", "26.3"])
    assert found(result) == {("gpu-operator-too-old-for-kubernetes", "")}


def test_upgrade_steps_keep_their_sides_and_only_the_first_pins():
    nodes = {"a": host(owner="operator")}
    result = plan(
        operator("25.10.1", CHART_MANAGED), nodes, versions_before=["26.3"], versions_after=["26.7"], options=QUIET
    )
    assert outline(result.before) == [("gpu_operator", "25.10.1", "26.3.3")]
    assert outline(result.after) == [("gpu_operator", "26.3.3", "26.7.3")]
    assert result.before[0]["diff"] == '+driver.version: "580.126.20"\n'
    assert result.after[0]["diff"] == ""


@pytest.mark.parametrize(
    ("asked", "pinned"), [(580, "580.126.20"), ("R595", "595.91.07"), ("580.196.07", "580.196.07")]
)
def test_the_charts_driver_moves_only_when_asked(asked, pinned):
    result = plan(operator(settings=CHART_MANAGED), {}, options={"driver_version": asked})
    assert f'+driver.version: "{pinned}"' in result.after[0]["diff"]


def test_the_charts_driver_is_not_moved_to_a_branch_that_has_ended():
    result = plan(operator(settings=CHART_MANAGED), {}, options={"driver_version": "535.309.01"})
    assert ("driver-end-of-life", "") in found(result)


def test_a_first_install_switches_off_what_the_hosts_have_and_never_takes_the_charts_driver():
    assert "+driver.enabled: false\n+toolkit.enabled: false" in plan(None, versions_after=["26.7"]).after[0]["diff"]
    diff = plan(None, {"a": host(owner="none")}, versions_after=["26.7"]).after[0]["diff"]
    assert '+driver.version: "580.178.04"' in diff
    assert "toolkit.version" not in diff


def test_the_charts_driver_stays_while_any_node_may_need_it():
    facts, asked = operator(settings=CHART_MANAGED), {"version": "26.7", "options": QUIET}
    assert "+driver.enabled: false" in plan(facts, **asked).after[0]["diff"]
    kept = plan(facts, k8s_nodes={"other": k8s_node()}, **asked)
    assert "enabled" not in kept.after[0]["diff"]
    assert ("gpu-operator-driver-kept", "") in found(kept, "warning")
    labelled = plan(
        facts, k8s_nodes={"other": k8s_node(labels={"nvidia.com/gpu.deploy.driver": "pre-installed"})}, **asked
    )
    assert "+driver.enabled: false" in labelled.after[0]["diff"]
    assert "toolkit.enabled" not in labelled.after[0]["diff"]
    forced = plan(facts, k8s_nodes={"other": k8s_node()}, options={"values": {"driver": {"enabled": False}}})
    assert found(forced) == {("gpu-operator-driver-still-needed", "")}


def test_the_users_values_are_applied_once_and_never_shown():
    values = {"driver": {"version": "580.999.01", "secretEnv": "hunter2"}}
    asked = {"nodes": {"a": host(owner="operator")}, "options": {"values": values}}
    result = plan(operator(settings=CHART_MANAGED), **asked)
    assert len(result.after) == 1
    assert not any(secret in json.dumps(asdict(result)) for secret in ("hunter2", "580.999"))
    assert plan(operator(settings=CHART_MANAGED, values_digest=secret_digest(values, "u")), **asked) == OperatorPlan()


def test_an_exporter_that_the_site_switched_off_stays_off_unless_monitoring_is_named():
    facts = operator(settings={"dcgmExporter.enabled": False}, explicit=["dcgmExporter.enabled"])
    assert "dcgmExporter" not in plan(facts, {}, version="26.7").after[0]["diff"]
    assert "+dcgmExporter.enabled: true" in plan(facts, {}, options={"monitoring": True}).after[0]["diff"]


@pytest.mark.parametrize(
    ("facts", "id", "says"),
    [
        ({"status": "pending-upgrade"}, "gpu-operator-release-pending", "helm rollback gpu-operator 3 --namespace"),
        ({"status": "pending-install", "revision": None}, "gpu-operator-release-pending", "helm uninstall"),
        ({"managed_by": "flux"}, "gpu-operator-managed-elsewhere", "in the tool that deploys it"),
        ({"managed_by": "unknown"}, "gpu-operator-unreadable", "Secrets"),
        ({"both_modes": True}, "gpu-operator-both-modes", "Delete"),
    ],
)
def test_a_release_that_helm_may_not_touch_is_explained(facts, id, says):
    [item] = plan(operator("26.3.3", **facts), versions_before=["26.7"]).findings
    assert (item["id"], item["severity"]) == (id, "error")
    assert says in item["fix"]


def test_an_operator_that_could_not_be_read_is_not_installed_again():
    result = plan(None, problems=[{"component": "gpu_operator", "message": "Forbidden."}], versions_before=["26.7"])
    assert (found(result), result.before) == ({("gpu-operator-unreadable", "")}, [])


def test_a_run_that_was_cut_short_before_the_operands_were_up_waits_for_them():
    [step] = plan(operator(ready=False), version="26.7", options=QUIET).after
    assert "not ready or not yet verified" in step["reason"]


@pytest.mark.parametrize(
    ("config", "options", "is_refused"),
    [
        ("version = 2", {}, True),
        ("version = 4", {}, False),
        ("version = 3", {"values": {"toolkit": {"env": [{"name": "RUNTIME_CONFIG_SOURCE", "value": "file"}]}}}, False),
        (
            "version = 3",
            {
                "toolkit_version": "1.19.1",
                "values": {"toolkit": {"env": [{"name": "RUNTIME_CONFIG_SOURCE", "value": "file"}]}},
            },
            True,
        ),
    ],
)
def test_the_drop_in_that_the_charts_toolkit_would_write_is_foreseen(config, options, is_refused):
    nodes = {"a": host(owner="operator", config=config, containerd="2.3")}
    result = plan(operator("26.3.3", CHART_MANAGED), nodes, versions_after=["26.7"], options=options)
    assert found(result) == ({("toolkit-drop-in-too-new", "a")} if is_refused else set())


def test_an_upgrade_step_with_no_roll_keeps_the_new_plugin_from_meeting_the_old_toolkit():
    old = operator("25.3.4", CHART_MANAGED, components={"driver": "580.82.07", "toolkit": "1.17.8"})
    result = plan(old, {}, {"a": k8s_node()}, kubernetes="1.33.5", versions_after=["25.10"])
    assert found(result) == {("toolkit-too-old-for-gpu-operator", "")}


def test_dra_comes_after_the_last_upgrade_step_and_leaving_it_before_the_roll():
    there = plan(operator("26.3.3"), versions_before=["26.7"], mode="dra", options=DRA)
    assert outline(there.before + there.after) == [
        ("gpu_operator", "26.3.3", "26.7.3"),
        ("mode", "device_plugin", "dra"),
    ]
    assert "mode" not in there.before[0]["args"]
    assert not found(there)
    back = plan(operator(mode="dra"), {"a": host({"mode": "time_slicing", "replicas": 2})}, mode="device_plugin")
    assert outline(back.before) == [("mode", "dra", "device_plugin"), ("sharing", "exclusive", "time-slicing x2")]


def test_dra_prerequisites():
    facts = operator("26.3.3", workloads=["Deployment/ml/train"])
    result = plan(facts, {"a": host(driver="570.211.01")}, {"other": k8s_node()}, kubernetes="1.34.1", mode="dra")
    assert found(result) == {
        ("dra-needs-opt-in", ""),
        ("dra-needs-newer-gpu-operator", ""),
        ("dra-needs-newer-kubernetes", ""),
        ("dra-needs-newer-driver", "a"),
        ("mode-leaves-workload-unserved", "Deployment/ml/train"),
    }
    assert ("dra-driver-unknown", "other") in found(result, "warning")


def test_under_dra_the_charts_driver_becomes_an_nvidia_driver_resource():
    result = plan(operator(settings=CHART_MANAGED), {"a": host(owner="operator")}, mode="dra", options=DRA)
    assert "+driver.nvidiaDriverCRD.enabled: true" in result.after[0]["diff"]


def test_dra_is_not_installed_beside_another_device_plugin():
    assert found(plan(None, versions_before=["26.7"], mode="dra", options=DRA)) == {("dra-beside-device-plugin", "")}


def direct(installed, wanted, waivers=()):
    matrix, known = load_matrix(), cluster(operator(installed), {"a": k8s_node()}, "1.33.1")
    steps, _ = plan_direct(
        matrix, known, read_desired_state(matrix, {"version": wanted}), read_options(QUIET), list(waivers), TODAY
    )
    return [item.step["to"] for item in steps]


def test_the_module_alone_moves_one_minor_version_at_a_time():
    assert direct("25.3.2", "v26.7.0") == ["25.10.1", "26.3.3", "26.7.0"]
    assert direct("26.3.1", "26.3") == []
    assert direct("26.3.1", "26.3.3") == ["26.3.3"]
    assert direct("25.10.1", "26.7", [{"id": "gpu-operator-unsupported-hop", "reason": "tested"}]) == ["26.7.3"]
    with pytest.raises(RolloutError, match="no downgrade"):
        direct("26.7.0", "26.3")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"namespase": "x"}, "Did you mean namespace"),
        ({"repository": "https://me:hunter2@charts.example"}, "password"),
        ({"values": "token: hunter2"}, "not a dictionary"),
        ({"values": {"x": "hunter2" * 100_000}}, "larger than"),
        ({"values": {"gpuCluster": {"deployCR": True}}}, "rollout_mode"),
        ({"driver_version": 580.10}, "quotes"),
        ({"namespace": "GPU Operator"}, "lower-case"),
    ],
)
def test_bad_options_are_explained_without_their_secrets(options, says):
    with pytest.raises(RolloutError, match=says) as error:
        plan(operator(), options=options)
    assert "hunter2" not in str(error.value)


def test_monitoring_labels_reach_the_service_monitor():
    key, options = "dcgmExporter.serviceMonitor.additionalLabels", {"monitoring_labels": {"release": "kps"}}

    def diff(labels, prometheus=("ServiceMonitor",)):
        facts = operator(settings={"dcgmExporter.serviceMonitor.enabled": True, key: labels})
        return plan(facts, {}, prometheus=prometheus, options={"monitoring": True, **options}).after[0]["diff"]

    [line] = [line for line in diff({"team": "a"}).splitlines() if line.startswith(f"+{key}")]
    assert "kps" in line
    assert "team" in line
    assert key not in diff({"release": "kps", "team": "a"}) + diff({}, prometheus=())
