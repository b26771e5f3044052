"""The playbooks and examples that need neither nodes nor a cluster."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.lab import CHECKOUT

SNAPSHOT = CHECKOUT / "examples/fleet/snapshot.json"


@pytest.fixture
def play(tmp_path):
    def run(playbook, *args, **variables):
        command = [Path(sys.executable).with_name("ansible-playbook"), f"gpufleet.rollout.{playbook}", *args]
        command += ["-e", json.dumps({"rollout_as_of": "2026-12-25", **variables}, default=str)]
        env = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / ".venv/collections")}
        result = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        assert "Traceback" not in result.stdout + result.stderr
        report = json.loads((tmp_path / "rollout-report/report.json").read_text())
        assert report["verdict"]["ok"] == (result.returncode == 0), result.stdout + result.stderr
        return report

    return run


def test_the_example_fleet_is_planned_with_every_report(play, tmp_path):
    assert play("plan", rollout_snapshot=SNAPSHOT)["verdict"]["ok"]
    written = {path.name for path in (tmp_path / "rollout-report").iterdir()}
    assert {"report.json", "report.html", "report.md", "gpus.csv", "snapshot.json", "plan.json"} <= written


def test_a_plan_that_fails_sets_the_earlier_one_aside(play, tmp_path):
    directory = tmp_path / "rollout-report"
    directory.mkdir()
    (directory / "plan.json").write_text("earlier")
    assert "rollout_driver" in play("plan", rollout_snapshot=SNAPSHOT, rollout_drivr="580")["error"]
    assert [path.read_text() for path in directory.glob("plan*")] == ["earlier"]
    assert not (directory / "plan.json").exists()


def test_a_what_if_goes_over_the_snapshots_variables(play):
    report = play("plan", rollout_snapshot=SNAPSHOT, rollout_driver="R595", rollout_fail_on="never")
    assert "595" in {node["after"]["driver"][:3] for node in report["nodes"].values() if node["after"]}


def test_limit_applies_to_a_snapshot(play):
    first, second = list(json.loads(SNAPSHOT.read_text())["nodes"])[:2]
    report = play("audit", "-i", f"{first},{second}", "--limit", second, rollout_snapshot=SNAPSHOT)
    assert list(report["nodes"]) == [second]


def test_nothing_is_changed_from_a_snapshot(play):
    assert "A snapshot works only with audit and plan" in play("upgrade", rollout_snapshot=SNAPSHOT)["error"]


def test_manifests_are_audited_with_no_inventory(play):
    report = play("cluster_audit", rollout_manifests=CHECKOUT / "examples/manifests", rollout_kubernetes="1.37")
    assert not report["verdict"]["ok"]
    assert report["selinux"]["verdict"] == "conflict"
    assert any("gitRepo" in item["message"] for item in report["findings"])


def test_manifests_are_evaluated_by_the_operator_and_driver_that_are_planned(play, tmp_path):
    container = {"name": "main", "image": "nvidia/cuda:13.0.0-base", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train"}, "spec": {"containers": [container]}}
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    targets = {"rollout_kubernetes": "1.36", "rollout_operator": "25.10.1", "rollout_driver": "535.261.03"}
    found = {item["id"] for item in play("cluster_audit", rollout_manifests="pod.json", **targets)["findings"]}
    assert "gpu-operator-too-old-for-kubernetes" in found
    assert any(id.startswith("workload-cuda") and not id.endswith("unknown") for id in found)


def test_a_pattern_in_the_inventory_is_refused(play, tmp_path):
    (tmp_path / "hosts.ini").write_text("[gpu_nodes]\na\n[gpu_nodes:vars]\nrollout_hosts=other\n")
    assert "-e rollout_hosts=other" in play("audit", "-i", "hosts.ini")["error"]


def test_the_example_inventory_holds_only_valid_settings(play):
    report = play("audit", "-i", CHECKOUT / "examples/inventory", rollout_snapshot=SNAPSHOT, rollout_fail_on="never")
    assert report["error"] is None


def test_a_broken_template_is_named_by_its_variable(play):
    error = play("plan", rollout_snapshot=SNAPSHOT, rollout_driver="{{ site_driver }}")["error"]
    assert "rollout_driver" in error
    assert "'site_driver' is undefined" in error


@pytest.mark.parametrize(("priority", "winner"), [(1, "2"), (10, "4")])
def test_ansibles_precedence_decides_between_two_groups_sharing(play, tmp_path, priority, winner):
    def group(replicas, **variables):
        sharing = {"mode": "time_slicing", "replicas": replicas}
        return {"hosts": {host: None}, "vars": {"rollout_sharing": sharing, **variables}}

    host = next(name for name in json.loads(SNAPSHOT.read_text())["nodes"] if "l40s" in name)
    groups = {"batch": group(4, ansible_group_priority=priority), "notebooks": group(2)}
    (tmp_path / "hosts.yml").write_text(json.dumps({"gpu_nodes": {"children": groups}}))
    sharing = play("plan", "-i", "hosts.yml", rollout_snapshot=SNAPSHOT)["nodes"][host]["sharing"]
    assert [digit for digit in sharing if digit.isdigit()] == [winner]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"password": "a{%hunter2"}, "Syntax error in template"),
        ({"password": "{{a hunter2"}, "Syntax error in template"),
        ("{{ lookup('env', 'SITE_VALUES') | from_yaml }}", "line 1, column 11"),
    ],
)
def test_a_password_that_breaks_a_template_is_not_quoted(play, monkeypatch, values, cause):
    monkeypatch.setenv("SITE_VALUES", "password: !hunter2")
    report = play("plan", rollout_snapshot=SNAPSHOT, rollout_operator_options={"values": values})
    assert report["error"].startswith("rollout_operator_options cannot be evaluated")
    assert cause in report["error"]
    assert "hunter2" not in json.dumps(report)
