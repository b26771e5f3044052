"""The filters under real Ansible, and the pages about them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from ansible_collections.gpufleet.rollout.plugins.filter.matrix import FilterModule
from tests.unit.matrix.helpers import check
from tools import matrix_tables

ROOT = matrix_tables.ROOT
PAGES = [*sorted((ROOT / "plugins/filter").glob("*.yml")), ROOT / "plugins/test/compatible.yml"]


def ansible(binary, *arguments):
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".venv/collections")}
    command = [Path(sys.executable).with_name(binary), *arguments]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def gate(tmp_path, **variables):
    inventory = tmp_path / "hosts.yml"
    inventory.write_text(yaml.safe_dump({"gpu_nodes": {"hosts": {"n1": {"ansible_connection": "local"}}}}))
    extra = json.dumps({"rollout_as_of": "2026-12-25", **variables})
    return ansible("ansible-playbook", "-i", inventory, "-e", extra, ROOT / "examples/gate.yml")


def test_the_gate_opens_for_sound_versions(tmp_path):
    result = gate(tmp_path)
    assert (result.returncode, "The gate is open." in result.stdout) == (0, True), result.stdout


def test_the_gate_stops_the_play_and_says_why(tmp_path):
    result = gate(tmp_path, containerd_version="1.7.28")
    assert result.returncode == 2
    assert "error gpu-operator-needs-newer-containerd" in result.stdout
    assert "The gate is open." not in result.stdout


TYPED = """
- name: Values as Ansible hands them over
  ansible.builtin.assert:
    that:
      - stack | gpufleet.rollout.compat_check(as_of=day) | map(attribute='id') == ['driver-unknown']
      - stack is gpufleet.rollout.compatible(as_of=day, waivers=omit, overlay=site)
      - stack is not gpufleet.rollout.compatible(as_of=omit)
  vars:
    day: 2026-12-25
    stack: {Kubernetes: 1.36, driver: 625, gpu: 2330, cuda: "{{ unset | default(omit) }}"}
    site: {components: {driver: {lines: {625: {end_of_life: 2030-01-31}}}}}
- name: A lost zero
  ansible.builtin.debug: {msg: "{{ {'kubernetes': 1.30} | gpufleet.rollout.compat_check }}"}
  register: lost
  ignore_errors: true
- ansible.builtin.assert: {that: "lost is failed and 'Put the version in quotes' in lost.msg"}
"""


def test_the_documented_examples_run(tmp_path):
    tasks = [task for page in PAGES for task in yaml.safe_load(yaml.safe_load(page.read_text())["EXAMPLES"])]
    manual = re.findall(r"```yaml\n(- name:.*?)```", (ROOT / "docs/matrix.md").read_text(), re.DOTALL)
    tasks += [task for text in (*manual, TYPED) for task in yaml.safe_load(text)]
    playbook = tmp_path / "examples.yml"
    playbook.write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    result = ansible("ansible-playbook", playbook)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"ok={len(tasks)} " in result.stdout


def test_ansible_doc_has_a_page_with_the_true_options_for_each_filter():
    filters = {f"gpufleet.rollout.{name}": function for name, function in FilterModule().filters().items()}
    pages = json.loads(ansible("ansible-doc", "--json", "-t", "filter", *filters).stdout)
    for name, function in filters.items():
        arguments = function.__code__.co_varnames[1 : function.__code__.co_argcount]
        assert set(pages[name]["doc"]["options"]) == {"_input", *arguments}


def test_the_overlay_in_the_manual_does_what_it_says():
    text = re.search(r"```yaml\n(rollout_matrix_overlay:.*?)```", (ROOT / "docs/matrix.md").read_text(), re.DOTALL)[1]
    stack = {"gpu_operator": "26.7.9", "kubernetes": "1.38", "driver": "595.91.07", "gpu": "GB200"}
    findings = check(stack, overlay=yaml.safe_load(text)["rollout_matrix_overlay"])
    assert [item["id"] for item in findings if not item.get("unknown")] == ["site-efa-driver"]


def test_the_page_of_tables_is_current():
    assert matrix_tables.PAGE.read_text() == matrix_tables.render(), "Run make docs"
