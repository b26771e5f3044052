"""What the command line, a plan and a hook can get wrong. The one host is never reached, so no lab is needed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.lab import CHECKOUT

# A connection that fails without any traffic.
INVENTORY = "[gpu_nodes]\na\nb\n[gpu_nodes:vars]\nansible_ssh_executable=/bin/false\nrollout_cluster=false\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "hosts.ini").write_text(INVENTORY)

    def run(playbook, *args, **variables):
        command = [Path(sys.executable).with_name("ansible-playbook"), "-i", "hosts.ini", playbook, *args]
        env = {"ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / ".venv/collections"), **os.environ}
        result = subprocess.run(
            [*command, "-e", json.dumps(variables)], cwd=tmp_path, env=env, capture_output=True, text=True, input=""
        )
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    return run


@pytest.mark.parametrize("playbook", ["audit", "plan"])
def test_with_no_host_readable_the_exit_code_is_not_zero(run, playbook):
    code, output = run(f"gpufleet.rollout.{playbook}")
    assert (code, "node-unknown" in output) == (2, True)


@pytest.mark.parametrize(
    "option", ["--tags=driver", "--skip-tags=untagged", "--start-at-task=Write the reports", "--start-at-task=Drain"]
)
def test_running_only_some_tasks_is_refused(run, option):
    code, output = run("gpufleet.rollout.upgrade", option)
    assert code != 0
    assert f"cannot run with {option.partition('=')[0]}" in output


def test_tags_select_the_whole_playbook_within_a_users_own(run, tmp_path):
    (tmp_path / "site.yml").write_text("- import_playbook: gpufleet.rollout.audit\n  tags: gpu\n")
    assert "node-unknown" in run("site.yml", "--tags=gpu")[1]
    code, output = run("site.yml", "--tags=web")
    assert (code, "node-unknown" in output) == (0, False)


def test_a_report_directory_with_the_time_in_its_name(run, tmp_path):
    assert "differs" not in run("gpufleet.rollout.audit", rollout_report_dir="out-{{ now().timestamp() }}")[1]
    (report,) = tmp_path.glob("out-*/report.json")
    assert set(json.loads(report.read_text())["nodes"]) == {"a", "b"}


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("- ansible.builtin.comand: ls", "ansible.builtin.comand"),
        ("- block: [{debug: {}}]\n  rescue: [{shel: ls}]", "shel"),
        ("- command: ls\n  regster: out", "regster"),
        ("- include_tasks: inner.yml", "sytemd"),
        ("- import_tasks: missing.yml", "missing.yml"),
        ("- include_role: {name: no_such_role}", "no_such_role"),
        ("- ls Zq8", "hook.yml"),
        ("- uri: url=x password='Zq8", "quotes"),
        ("- action: comand ls", "comand"),
        ("- local_action: {module: shel, cmd: ls}", "shel"),
        ("- include_tasks: {file: inner.yml, aply: {}}", "aply"),
        ("- include_role: {name: gpufleet.rollout.drain, tasks_from: rechek}", "rechek"),
        ("- import_tasks: hook.yml", "hook.yml"),
        ("- debug: {}\n- debug: {msg: [}", "hook.yml:2"),
        ("- {pause: {seconds: 5}, when: false}", "Wait with ansible.builtin.wait_for"),
        ("- ansible.builtin.add_host: {name: x}", "uses add_host"),
        ("- {block: [{command: ls}], run_once: true}", "a play of your own"),
        ("- {command: ls, throttle: 1}", "uses throttle"),
        ("- {command: ls, any_errors_fatal: true}", "rollout_max_failures"),
        ("- meta: end_play", "uses meta: end_play"),
        ("debug: {}", "not a list of tasks"),
    ],
)
def test_a_hook_that_ansible_cannot_load_stops_the_plan(run, tmp_path, hook, message):
    (tmp_path / "hook.yml").write_text(hook)
    (tmp_path / "inner.yml").write_text("- sytemd: {name: site}")
    run("gpufleet.rollout.plan", rollout_after_drain="hook.yml")
    error = json.loads((tmp_path / "rollout-report/report.json").read_text())["error"] or ""
    assert ("rollout_after_drain" in error, message in error, "Zq8" in error) == (True, True, False), error


def test_a_sound_hook_is_accepted(run, tmp_path):
    tasks = [
        {"command": "echo {{ later }}", "register": "later"},
        {"include_tasks": "{{ later }}.yml"},
        {"include_tasks": {"file": "hook.yml"}, "when": False},
        {"import_role": {"name": "gpufleet.rollout.verify"}},
        {"meta": "flush_handlers"},
        {"command": "ls", "run_once": False, "throttle": 0},
        {"local_action": "command ls", "with_items": [1]},
    ]
    (tmp_path / "hook.yml").write_text(json.dumps(tasks))
    run("gpufleet.rollout.plan", rollout_after_drain="hook.yml")
    assert json.loads((tmp_path / "rollout-report/report.json").read_text())["error"] is None


def test_a_hook_may_use_what_only_ansibles_search_finds(run, tmp_path, monkeypatch):
    files = {
        "hook.yml": "- include_tasks: checks/gpu.yml\n- include_role: {name: site}",
        "checks/gpu.yml": "- include_tasks: common.yml\n- import_tasks: common.yml",
        "checks/common.yml": "- debug: {}",
        "roles/site/library/site_check.py": "#!/usr/bin/python\n# WANT_JSON\nprint('{}')",
        "roles/site/meta/main.yml": "collections: [gpufleet.rollout]",
        "roles/site/tasks/main.yml": "- include_tasks: linux/main.yml\n- {include_tasks: windows.yml, when: false}",
        "roles/site/tasks/linux/main.yml": "- include_tasks: linux/check.yml",
        "roles/site/tasks/linux/check.yml": "- site_check:\n- {node_info: {}, when: false}",
        "plain.yml": f"- {{hosts: localhost, gather_facts: false, tasks: [include_tasks: {tmp_path}/hook.yml]}}",
        "roles/site/tasks/windows.yml": "- not_installed.windows.win_ping:",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", str(tmp_path / "roles"))
    code, output = run("plain.yml")
    assert code == 0, output
    run("gpufleet.rollout.plan", rollout_after_drain="hook.yml")
    assert json.loads((tmp_path / "rollout-report/report.json").read_text())["error"] is None


def test_a_plan_tells_hooks_by_their_tasks_and_not_by_their_place(run, tmp_path):
    def digests(directory, inner):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "hook.yml").write_text("- import_tasks: inner.yml")
        (tmp_path / directory / "inner.yml").write_text(inner)
        run("gpufleet.rollout.plan", rollout_after_drain=f"{directory}/hook.yml")
        return json.loads((tmp_path / "rollout-report/plan.json").read_text())["nodes"]["a"]["hooks"]

    assert digests("here", "- command: ls") == digests("moved", "- command: ls") != digests("edited", "- command: id")


@pytest.mark.parametrize(
    ("given", "refused"),
    [
        ({"rollout_driver": 595}, "rollout_driver"),
        ({"rollout_max_unavailable": 2}, "rollout_max_unavailable"),
        ({"rollout_driver": "R580", "rollout_canary": "yes"}, None),
    ],
)
def test_a_value_that_contradicts_the_approved_plan_is_refused(run, tmp_path, given, refused):
    run("gpufleet.rollout.plan", rollout_driver=580)
    run("gpufleet.rollout.upgrade", rollout_plan="rollout-report/plan.json", **given)
    error = json.loads((tmp_path / "rollout-report/report.json").read_text())["error"]
    assert f"{refused} is given as" in error if refused else error is None


@pytest.mark.parametrize("playbook", ["status", "pause"])
def test_steering_says_what_it_lacks_and_writes_no_report(run, tmp_path, playbook):
    assert "rollout_cluster is false" in run(f"gpufleet.rollout.{playbook}")[1]
    code, output = run(f"gpufleet.rollout.{playbook}", rollout_cluster=True, rollout_kubeconfig="missing.conf")
    assert (code, "missing.conf" in output, (tmp_path / "rollout-report").exists()) == (2, True, False)


def test_a_hooks_digest_covers_the_scripts_templates_and_roles_that_it_uses(run, tmp_path):
    hooks = {
        "files/patch.sh": "- script: patch.sh --password Zq8",
        "templates/motd.j2": "- template: {src: motd.j2, dest: /etc/motd}",
        "tree/deep/unit": "- copy: {src: tree/, dest: /etc}",
        "roles/site/tasks/Debian.yml": f"- include_role: {{name: '{tmp_path}/roles/site'}}",
    }
    for number, tasks in enumerate([*hooks.values(), "- script: '{{ tool }} --password Zq8'"]):
        (tmp_path / f"hook{number}.yml").write_text(tasks)

    def snapshot(content):
        for name in hooks:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        (tmp_path / "roles/site/tasks/main.yml").write_text("- include_tasks: '{{ family }}.yml'")
        run("gpufleet.rollout.plan", rollout_after_drain=[f"hook{number}.yml" for number in range(5)])
        return json.loads((tmp_path / "rollout-report/snapshot.json").read_text())["nodes"]["a"]

    first, second = snapshot("[]"), snapshot("- command: id")
    pairs = zip(*(node["hooks"]["rollout_after_drain"] for node in (first, second)), strict=True)
    assert ([old != new for old, new in pairs], first["hook_gaps"]) == (
        [True] * 4 + [False],
        ["{{ tool }} in hook4.yml"],
    )


def test_what_a_hook_reaches_unseen_is_named_also_in_a_plan_from_a_snapshot(run, tmp_path):
    files = {
        "hook.yml": f"- include_role: {{name: '{tmp_path}/site'}}\n- template: {{src: motd.j2, dest: /etc/motd}}",
        "motd.j2": "{% include 'more.j2' %}",
        "site/tasks/main.yml": "- {include_role: {name: other}, when: a}\n- {include_tasks: ../../x.yml, when: a}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    snapshot = str(CHECKOUT / "examples/fleet/snapshot.json")
    run("gpufleet.rollout.plan", rollout_snapshot=snapshot, rollout_as_of="2026-12-25", rollout_after_drain="hook.yml")
    report = (tmp_path / "rollout-report/report.md").read_text()
    assert "After the drain, as root" in report
    for gap in ("the role other in main.yml", "../../x.yml in main.yml", "what motd.j2 includes"):
        assert gap in (tmp_path / "rollout-report/report.json").read_text()
