"""The gpu_operator module with real Helm against a real API server."""

import json
import sys

import pytest

from tests.lab import conda, wait_for
from tests.lab.operator import crds

from .support import HOST_MANAGED, SECRET, drive, errors, gpu_deployment, history, names, run, values

BOTH_SERVE = {"gpu1": {"nvidia.com/gpu": 2}, "gpu2": {"nvidia.com/gpu": 2}}


def driver_pods(operator):
    return names(operator, "pods", "-A", "-l", "app=nvidia-driver-daemonset")


@pytest.mark.sample
def test_gate_then_two_upgrade_steps_that_keep_values_and_pin_the_driver(operator):
    own = {"driver": {"env": [{"name": "TOKEN", "value": SECRET}]}}
    operator.add_node("old", "containerd://1.7.24")
    operator.install("25.10.1", own)

    refused = drive(operator, version="26.7", chart="/no/such/chart", fails=True)
    assert errors(refused) == {("gpu-operator-needs-newer-containerd", "old")}
    assert history(operator) == [("v25.10.1", "deployed")]

    operator.lab.kubectl("delete", "node", "old")
    # Kubernetes takes a minute to collect these, and until then they hold up the DaemonSets' updates.
    operator.lab.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=old", "--force")
    drivers = driver_pods(operator)
    more = {"toolkit": {"env": [{"name": "PROXY", "value": f"{SECRET}-2"}]}}
    done = drive(operator, "-vvv", "--diff", version="26.7", values=more)
    assert [(step["from"], step["to"]) for step in done["steps"]] == [("25.10.1", "26.3.3"), ("26.3.3", "26.7.3")]
    assert [version for version, _ in history(operator)] == ["v25.10.1", "v26.3.3", "v26.7.3"]
    spec = operator.lab.get("clusterpolicy", "cluster-policy")["spec"]
    assert (spec["driver"]["version"], spec["toolkit"]["version"]) == ("580.105.08", "v1.20.2")
    assert (spec["driver"]["env"], spec["toolkit"]["env"]) == (own["driver"]["env"], more["toolkit"]["env"])
    assert '+driver.version: "580.105.08"' in done["output"]
    assert "s3cr3t" not in json.dumps(done)
    images = {pod["spec"]["containers"][0]["image"] for pod in operator.lab.get("pods", "-A")["items"]}
    assert {image.rpartition(":")[2] for image in images if "device-plugin" in image} == {"v0.20.2"}
    # The module drains nothing, so the driver pods stay, and the Operator may not replace them either.
    assert driver_pods(operator) == drivers
    assert names(operator, "nodes", "-l", "nvidia.com/gpu-driver-upgrade.skip=true") == {"gpu1", "gpu2"}
    assert "only in a drain" in done["output"]

    again = drive(operator, version="26.7", values=more)
    assert (again["changed"], again["steps"]) == (False, [])


def test_check_mode_lists_the_upgrade_steps_without_a_chart_or_helm(operator):
    operator.install("25.10.1", HOST_MANAGED)
    result = drive(operator, "--check", "--diff", version="26.7.0", chart="/no/such/chart", helm="no-helm")
    assert result["changed"]
    assert "@@ gpu_operator 26.3.3 -> 26.7.0 @@" in result["output"]
    assert len(history(operator)) == 1
    assert not names(operator, "configmaps", "-A", "-l", "grafana_dashboard")


def test_first_install_from_a_repository_with_monitoring(operator):
    lab = operator.lab
    operator.define(crds.prometheus())
    lab.run("helm", "repo", "index", operator.charts, check=True)
    with lab.network():
        lab.processes.start(
            "charts", sys.executable, "-m", "http.server", "-b", "127.0.0.1", "8879", cwd=operator.charts
        )
    index = "http://127.0.0.1:8879"
    wait_for("the repository", lambda: not lab.run("helm", "show", "chart", "gpu-operator", "--repo", index).returncode)
    args = {"version": "26.7.0", "chart": None, "repository": index, "monitoring_labels": {"release": "prometheus"}}

    assert drive(operator, **args)["changed"]
    assert operator.allocatable() == BOTH_SERVE
    assert values(operator)["driver"] == {"enabled": True, "version": "580.178.04"}
    assert values(operator)["dcgmExporter"] == {
        "enabled": True,
        "serviceMonitor": {"enabled": True, "additionalLabels": {"release": "prometheus"}},
    }
    assert (
        lab.get("namespace", "gpu-operator")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"
    )
    assert len(names(operator, "configmaps", "-A", "-l", "grafana_dashboard=1")) == 3
    assert names(operator, "prometheusrules", "-A", "-l", "release=prometheus") == {"gpufleet-gpu-alerts"}
    assert not drive(operator, **args)["changed"]

    lab.kubectl(
        "-n", "gpu-operator", "patch", "cm", "gpufleet-dashboard-mig", "-p", '{"data": {"gpufleet-mig.json": "{}"}}'
    )
    assert drive(operator, **args)["steps"][0]["diff"] == "+ConfigMap/gpu-operator/gpufleet-dashboard-mig\n"
    assert drive(operator, monitoring=False)["changed"]
    assert not names(operator, "configmaps,prometheusrules", "-A", "-l", "release=prometheus")
    assert len(history(operator)) == 1


def test_an_upgrade_that_is_ready_but_serves_no_gpu_is_rolled_back(operator):
    operator.install("26.3.3", HOST_MANAGED)
    operator.broken.write_text("v26.7.0")
    result = drive(operator, version="26.7.0", timeout=25, fails=True)
    assert "no allocatable GPUs on gpu1, gpu2" in result["msg"]
    assert (result["rolled_back"], result["changed"]) == (True, True)
    assert history(operator)[-1] == ("v26.3.3", "deployed")
    assert operator.allocatable() == BOTH_SERVE


def test_helm_3_installs_upgrades_and_changes_the_mode(operator):
    helm = str(conda.environment("helm3", "kubernetes-helm 3.*") / "bin/helm")
    drive(operator, helm=helm, version="26.3.3", driver="host", toolkit="host")
    done = drive(operator, helm=helm, version="26.7.0", mode="dra", experimental_dra=True)
    assert [step["to"] for step in done["steps"]] == ["26.7.0", "dra"]
    assert len(names(operator, "resourceslices")) == 2


def test_a_failed_first_install_is_removed(operator):
    operator.broken.write_text("v26.7.0")
    # The garbage collector takes up to 30 s to learn of a new CRD.
    result = drive(operator, version="26.7.0", timeout=40, fails=True)
    assert result["rolled_back"], result["msg"]
    assert json.loads(operator.helm("list", "--output=json")) == []


def test_helms_errors_do_not_quote_the_values(operator):
    operator.install("26.3.3", HOST_MANAGED)
    result = drive(operator, "-vvv", values={"mig": {"strategy": SECRET}}, fails=True)
    assert "Unsupported value" in result["msg"]
    assert "s3cr3t" not in json.dumps(result)
    assert history(operator)[-1] == ("v26.3.3", "deployed")
    assert values(operator) == HOST_MANAGED


def test_a_node_that_is_down_does_not_fail_the_upgrade(operator):
    operator.install("26.3.3", HOST_MANAGED)
    down = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    operator.lab.kubectl("patch", "node", "gpu2", "--subresource=status", "--type=merge", "-p", json.dumps(down))
    operator.lab.kubectl("taint", "node", "gpu2", "node.kubernetes.io/unreachable:NoSchedule")
    pods = operator.lab.get("pods", "-A", "--field-selector=spec.nodeName=gpu2")["items"]
    for pod in pods:
        operator.lab.kubectl("-n", "gpu-operator", "delete", "pod", pod["metadata"]["name"], "--force")
    assert drive(operator, version="26.7.0")["version"] == "26.7.0"


def test_a_setting_patched_past_helm_is_kept(operator):
    operator.install("26.3.3", HOST_MANAGED)
    patch = '{"spec": {"mig": {"strategy": "mixed"}}}'
    operator.lab.kubectl("patch", "clusterpolicy", "cluster-policy", "--type=merge", "-p", patch)
    drive(operator, version="26.7.0")
    assert values(operator)["mig"] == {"strategy": "mixed"}


def test_refusals_change_nothing(operator):
    operator.install("26.3.3", {})
    needed = drive(operator, driver="host", host_managed={"driver": ["gpu1"]}, fails=True)
    assert errors(needed) == {("gpu-operator-driver-still-needed", "")}
    assert "gpu2" in needed["msg"]
    wrong = drive(operator, version="26.7.0", chart=str(operator.charts / "gpu-operator-v25.10.1.tgz"), fails=True)
    assert "not gpu-operator v26.7.0" in wrong["msg"]
    assert "Install Helm" in drive(operator, version="26.7.0", helm="no-helm", fails=True)["msg"]

    secret = "sh.helm.release.v1.gpu-operator.v1"
    operator.lab.kubectl("-n", "gpu-operator", "label", "secret", secret, "--overwrite", "status=pending-upgrade")
    stuck = drive(operator, version="26.7.0", fails=True)
    assert errors(stuck) == {("gpu-operator-release-pending", "Release/gpu-operator/gpu-operator")}
    assert len(history(operator)) == 1


def test_an_upgrade_after_which_no_gpu_container_starts_is_rolled_back(operator):
    operator.install("26.3.3", HOST_MANAGED)
    operator.broken.write_text("containers-v26.7.0")
    result = drive(operator, version="26.7.0", fails=True)
    assert "A pod that asks for a GPU failed" in result["msg"]
    assert history(operator)[-1] == ("v26.3.3", "deployed")
    assert not names(operator, "pods", "-A", "-l", "rollout.gpufleet.io/part")


def test_an_upgrade_is_neither_done_nor_undone_while_no_gpu_is_free(operator):
    operator.install("26.3.3", HOST_MANAGED)
    busy = gpu_deployment("busy")
    busy["spec"]["replicas"] = 4
    operator.lab.apply(busy)
    operator.lab.kubectl("rollout", "status", "deployment/busy", "--timeout=60s")
    assert "No GPU was free" in drive(operator, version="26.7.0", timeout=35, fails=True)["msg"]
    assert history(operator)[-1] == ("v26.7.0", "deployed")
    operator.lab.kubectl("delete", "deployment", "busy")
    assert "not ready or not yet verified" in drive(operator, version="26.7.0")["steps"][0]["reason"]
    assert drive(operator, version="26.7.0")["steps"] == []


def test_an_upgrade_passes_with_auto_upgrade_off_and_leaves_the_crds_to_helm(operator):
    operator.install("26.3.3", {"driver": {"upgradePolicy": {"autoUpgrade": False}}})
    assert drive(operator, version="26.7.0")["version"] == "26.7.0"
    operator.helm("uninstall", "gpu-operator")
    operator.helm("install", "gpu-operator", operator.charts / "gpu-operator-v26.3.3.tgz")


def test_each_owner_is_recognised_and_versions_come_from_what_runs(operator):
    lab = operator.lab
    operator.install("26.3.3", {})

    def facts():
        return run(operator, "cluster_info", {"gather": ["operator"]})["cluster"]["operator"]

    operator.define([crds._definition("HelmChart", "helmcharts", "helm.cattle.io/v1", crds._ANY, "Namespaced")])
    chart = {"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": "gpu-operator"}}
    lab.apply(chart | {"spec": {"targetNamespace": "elsewhere"}})
    assert facts()["managed_by"] == "helm"
    lab.apply(chart | {"spec": {"targetNamespace": "gpu-operator"}})
    assert facts()["managed_by"] == "helm-controller"
    lab.kubectl("label", "clusterpolicy", "cluster-policy", "helm.toolkit.fluxcd.io/name=gpu-operator")
    assert facts()["managed_by"] == "flux"

    # Under OLM there is no release, and the ClusterPolicy names no version.
    operator.stop()
    lab.kubectl("-n", "gpu-operator", "delete", "secrets", "-l", "owner=helm")
    lab.kubectl("-n", "gpu-operator", "label", "deployment", "gpu-operator", "olm.owner=gpu-operator-certified.v26.3.3")
    bare = {"metadata": {"labels": None}, "spec": {"driver": {"version": None}, "toolkit": {"version": None}}}
    lab.kubectl("patch", "clusterpolicy", "cluster-policy", "--type=merge", "-p", json.dumps(bare))
    found = facts()
    assert (found["managed_by"], found["version"]) == ("olm", "26.3.3")
    assert (found["components"]["driver"], found["components"]["toolkit"]) == ("580.126.20", "1.19.1")
