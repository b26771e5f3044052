"""How the real ansible-playbook ends: with the summary, the verdict and its recap, under every kind of callback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.lab import CHECKOUT

OFFLINE = ("-e", f"rollout_snapshot={CHECKOUT}/examples/fleet/snapshot.json", "-e", "rollout_as_of=2026-12-25")
CRASH = re.compile(r"\[ERROR\]|Origin:|fatal:|FAILED!|NO MORE HOSTS")
# Like ansible.posix.json, which does not come with ansible-core: one document on stdout, at the end.
JSON_CALLBACK = """
import json
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json"
    failures = []

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.failures.append(result.result["msg"])

    def v2_playbook_on_stats(self, stats):
        self._display.display(json.dumps(self.failures))
"""


@pytest.fixture
def play(tmp_path):
    def run(playbook, *args, **environment):
        name = playbook if playbook.endswith(".yml") else f"gpufleet.rollout.{playbook}"
        env = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / ".venv/collections"), **environment}
        command = [Path(sys.executable).with_name("ansible-playbook"), "-i", "a,b", name, *args]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    return run


def last_line(result):
    return result.stdout.partition("PLAY RECAP")[0].strip().splitlines()[-1]


@pytest.mark.parametrize(
    ("playbook", "args", "verdict"),
    [
        ("audit", OFFLINE, "Audit failed: "),
        ("audit", (*OFFLINE, "-vvv"), "Audit failed: "),
        ("audit", (*OFFLINE, "--limit", "b"), "Audit failed: "),
        ("plan", (*OFFLINE, "-e", "rollout_driver=595"), "Blocked, and nothing was changed."),
        ("plan", (*OFFLINE, "-e", "rollout_fail_on=warning"), "Plan failed, because it leaves errors or warnings"),
        ("upgrade", (), "No host matches 'gpu_nodes'."),
        ("status", ("-e", "rollout_cluster=false"), "rollout_cluster is false"),
        ("pause", ("-e", "rollout_kubeconfig=missing"), "missing"),
        ("refresh_matrix", ("-e", "rollout_matrix_feed=x"), "rollout_matrix_feeds"),
    ],
)
def test_an_expected_failure_ends_with_its_verdict(play, playbook, args, verdict):
    result = play(playbook, *args)
    assert result.returncode == 2
    assert verdict in last_line(result)
    assert CRASH.findall(result.stdout + result.stderr) == []
    # With -v, Ansible also prints the result that holds the run's statistic.
    assert result.stdout.count(last_line(result)) - result.stdout.count('"headline": ') == 1


def test_an_option_that_would_skip_tasks_is_refused_in_one_line(play):
    result = play("plan", "--tags", "driver")
    assert result.returncode == 4
    assert "cannot run with --tags" in result.stderr.splitlines()[-1]
    assert "Origin:" not in result.stderr


def test_a_misspelt_waiver_is_pointed_out_and_changes_no_exit_code(play):
    waivers = [{"id": id, "reason": "Later"} for id in ("toolkit-cves", "drain-budget")]
    result = play("plan", *OFFLINE, "-e", json.dumps({"rollout_waivers": waivers}))
    warnings = " ".join(result.stderr.split()).split("[WARNING]")[1:]
    assert (result.returncode, ["Did you mean toolkit-cve?" in text for text in warnings]) == (0, [True])


def test_the_minimal_callback_shows_the_verdict_in_its_own_form(play):
    result = play("audit", *OFFLINE, ANSIBLE_STDOUT_CALLBACK="minimal")
    assert result.returncode == 2
    assert '"msg": "Audit failed: ' in result.stdout
    assert CRASH.findall(result.stdout + result.stderr) == ["FAILED!"]


def test_a_json_callback_has_stdout_to_itself(play, tmp_path):
    (tmp_path / "json.py").write_text(JSON_CALLBACK)
    result = play("audit", *OFFLINE, ANSIBLE_STDOUT_CALLBACK="json", ANSIBLE_CALLBACK_PLUGINS=str(tmp_path))
    assert [message.partition(":")[0] for message in json.loads(result.stdout)] == ["Audit failed"]
    assert "GPU fleet audit" in result.stderr


def test_a_users_own_failures_are_shown_as_ever(play, tmp_path):
    task = {"name": "Mine", "ansible.builtin.set_fact": {"x": 1}, "failed_when": True}
    plays = [{"import_playbook": "gpufleet.rollout.plan"}, {"hosts": "a", "gather_facts": False, "tasks": [task]}]
    (tmp_path / "site.yml").write_text(json.dumps(plays))
    ours, _, theirs = play("site.yml", *OFFLINE).stdout.partition("TASK [Mine]")
    assert "\nReady: " in ours
    assert {"[ERROR]", "fatal:"} <= set(CRASH.findall(theirs))


def test_a_failed_verdict_ends_the_playbook_that_imports_ours(play, tmp_path):
    mine = {"name": "Mine", "hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.debug": {}}]}
    (tmp_path / "site.yml").write_text(json.dumps([mine, {"import_playbook": "gpufleet.rollout.audit"}, mine]))
    result = play("site.yml", *OFFLINE)
    assert (result.returncode, result.stdout.count("PLAY [Mine]")) == (2, 1)
    assert last_line(result).startswith("Audit failed: ")


def with_broken(tmp_path, module, code):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / f"{module}.py").write_text(code)
    return {"PYTHONPATH": str(tmp_path / "broken")}


def test_a_crash_of_the_last_step_is_shown_in_full(play, tmp_path):
    broken = with_broken(tmp_path, "sitecustomize", "import csv\ncsv.writer = csv.DictWriter = lambda *a, **k: 1 / 0")
    result = play("audit", *OFFLINE, **broken)
    assert (result.returncode, "division by zero" in result.stdout) == (2, True)
    assert {"[ERROR]", "Origin:", "fatal:"} <= set(CRASH.findall(result.stdout))


def test_a_crash_of_the_module_that_it_calls_is_shown_in_full(play, tmp_path):
    broken = with_broken(tmp_path, "kubernetes", "raise SystemExit('a broken library')")
    result = play("status", "-e", "rollout_kubeconfig=missing", **broken)
    assert (result.returncode, "a broken library" in result.stdout) == (2, True)
    assert {"[ERROR]", "Origin:", "fatal:"} <= set(CRASH.findall(result.stdout))


def test_a_crash_of_an_earlier_step_shows_its_traceback_and_no_value(play, tmp_path):
    code = "import tomlkit\ntomlkit.parse = tomlkit.loads = lambda text: {}['s3' + 'cr3t']"
    result = play("plan", *OFFLINE, **with_broken(tmp_path, "sitecustomize", code))
    assert (result.returncode, last_line(result)) == (2, "gpufleet.rollout failed at sitecustomize.py:2: KeyError.")
    assert re.search(r"Traceback.*decide\.py", result.stdout, re.DOTALL)
    assert "s3cr3t" not in result.stdout + result.stderr
