"""The Operator's findings on a real API server, through the playbook and with the least role."""

import json

import pytest

from tests.lab import wait_for
from tests.unit.cluster_audit.cases import alert
from tests.unit.cluster_audit.objects import deployment
from tests.unit.cluster_audit.test_chart import ENVVAR, PODS, RENAMED, STRATEGY, UNKNOWN, UTIL, installed, ours, seeing

from .test_detections import ROLE, definitions, restricted


@pytest.fixture(scope="module")
def filled(cluster):
    operator, _agent, policy, secret = installed(ENVVAR)
    custom = [policy, alert("idle", UTIL)]
    cluster.namespaces("team", "gpu")
    cluster.create(*definitions(custom))

    def all_served():
        cluster.kube.forget_discovery()
        return all(body["kind"] in str(cluster.kube.resources(body["apiVersion"])) for body in custom)

    wait_for("the CRDs", all_served)
    cluster.create(operator, secret, deployment("agent", seeing()), *custom)
    return cluster


def test_the_playbook_names_what_the_move_breaks(filled, tmp_path):
    run = filled.lab.playbook("cluster_audit", rollout_operator="26.7", rollout_report_dir=tmp_path)
    assert run.returncode == 2, run.stdout + run.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert ours(report) == {STRATEGY: "error", PODS: "warning", RENAMED: "warning"}


def test_the_least_role_leaves_the_values_unknown(filled, tmp_path):
    kubeconfig = restricted(filled, tmp_path, "chart-reader", ROLE["rules"])
    result = filled.scan(kubeconfig=kubeconfig, addons={"gpu_operator": "25.10"})
    assert ours(result) == {STRATEGY: "warning", PODS: "warning", UNKNOWN: "warning"}
