"""`refresh_matrix` under real Ansible, and the tool that updates the shipped data."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.unit.matrix.test_playbooks import ROOT, ansible


@pytest.fixture(autouse=True)
def _in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refresh(locations, *arguments):
    # In a file, because -vvv prints the command line.
    with open("feeds.json", "w") as file:
        json.dump({"rollout_matrix_feeds": locations}, file)
    result = ansible("ansible-playbook", "gpufleet.rollout.refresh_matrix", "-e", "@feeds.json", *arguments)
    return result.returncode, result.stdout + result.stderr


def test_its_file_takes_a_plan_to_the_new_release_and_keeps_the_sites_rule(server, tmp_path):
    rule = {"severity": "info", "component": "driver", "when": {"driver": 580}, "message": "Ours.", "fix": "None."}
    group = {"hosts": {"n1": None}, "vars": {"rollout_matrix_overlay": {"rules": {"site-rule": rule}}}}
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump({"gpu_nodes": group}))
    server.login = "ops:s3cret"
    code, output = refresh(server.locations(userinfo="ops:s3cret@"), "-i", "hosts.yml", "-vvvv", "--diff")
    assert (code, "changed=1" in output, "s3cret" in output) == (0, True, False), output
    assert "\n+ GPU Operator 26.7.90, released 2026-12-15" in output
    assert "\n+  upstream:" in output

    variables = ("-e", f"rollout_snapshot={ROOT}/examples/fleet/snapshot.json", "-e", "rollout_as_of=2026-12-25")
    result = ansible("ansible-playbook", "gpufleet.rollout.plan", "-e", "@matrix-overlay.yml", *variables)
    assert result.returncode == 0, result.stdout + result.stderr
    plan = (tmp_path / "rollout-report/plan.json").read_text()
    assert '"to": "26.7.90"' in plan
    assert "so it inherits those of 26.7." in plan
    assert '"id": "site-rule"' in (tmp_path / "rollout-report/report.json").read_text()


def test_check_mode_and_a_bad_feed_write_nothing(server, tmp_path):
    code, output = refresh(server.locations("cilium"), "--check")
    assert (code, "Would write matrix-overlay.yml" in output) == (0, True), output
    del server.files["cilium.json"]
    code, output = refresh(server.locations(userinfo="ops:s3cret@"), "-vvvv")
    assert (code, "Feed cilium: Cannot fetch" in output, "s3cret" in output) == (2, True, False), output
    assert not (tmp_path / "matrix-overlay.yml").exists()


def test_the_tool_updates_a_copy_of_the_shipped_data_and_the_default_tarballs(server, tmp_path):
    copy = tmp_path / "ansible_collections/gpufleet/rollout"
    for directory in ("plugins", "tools"):
        shutil.copytree(ROOT / directory, copy / directory)

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.run([sys.executable, *arguments], cwd=copy, env=environment, capture_output=True, text=True)

    def tool():
        return python("-m", "tools.refresh_matrix", *(f"{name}={url}" for name, url in server.locations().items()))

    assert "+ Kubernetes 1.90" in tool().stdout
    assert '"2.3": ("2.3.90", ' in (copy / "plugins/module_utils/node/containerd/releases.py").read_text()
    tables = python("-c", "from tools.matrix_tables import render; print(render())").stdout
    assert ("| 26.7.90 |" in tables, "CVE-2090-1" in tables, "only from a feed" in tables) == (True, True, True)
    data = copy / "plugins/plugin_utils/matrix/data/upstream.yml"
    written = data.read_text()
    assert "They add nothing" in tool().stdout
    del server.files["calico.json"]
    failed = tool()
    assert (failed.returncode, failed.stderr.startswith("Feed calico"), data.read_text()) == (1, True, written)
