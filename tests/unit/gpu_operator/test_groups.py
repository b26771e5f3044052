"""With a real inventory, since the answer depends on how Ansible layers its variables."""

import json
import os
import subprocess
import sys
from pathlib import Path

ACTION = """
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.ansible.action import Action
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.ansible.groups import GroupSharing

class ActionModule(Action):
    def act(self, args):
        self.say([f"RIVALS {self.host} {','.join(sorted(GroupSharing(self).of(self.host)))}"])
        return {}
"""
INVENTORY = {
    "parent": {"vars": {"rollout_sharing": "exclusive"}, "children": {"child": {"hosts": {"nested": {}}}}},
    "child": {"vars": {"rollout_sharing": {"mode": "mig"}}},
    "a": {"vars": {"rollout_sharing": "exclusive"}, "hosts": {"torn": {}, "ranked": {}, "own": {}}},
    "b": {"hosts": {"torn": {}, "own": {"rollout_sharing": "exclusive"}}},
    "first": {"vars": {"rollout_sharing": {"mode": "mig"}, "ansible_group_priority": 5}, "hosts": {"ranked": {}}},
}


def test_only_groups_of_equal_standing_are_rivals(tmp_path):
    files = {
        "inventory.json": json.dumps(INVENTORY),
        "group_vars/b.yml": "rollout_sharing: {mode: time_slicing, replicas: '{{ 2 * 2 }}'}",
        "action_plugins/rivals.py": ACTION,
        "play.yml": "[{hosts: all, connection: local, gather_facts: false, tasks: [{rivals: {}}]}]",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    collections = Path(__file__).resolve().parents[3] / ".venv/collections"
    done = subprocess.run(
        [sys.executable, "-m", "ansible", "playbook", "-i", "inventory.json", "play.yml"],
        cwd=tmp_path,
        env={"ANSIBLE_COLLECTIONS_PATH": str(collections), **os.environ},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    rivals = {line.split()[1]: line.split()[2:] for line in done.stdout.splitlines() if line.startswith("RIVALS")}
    assert rivals == {"torn": ["a,b"], "nested": [], "ranked": [], "own": []}, done.stdout + done.stderr
