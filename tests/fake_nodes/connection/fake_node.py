"""A connection to a node that does not exist. It answers each module from the file that `fake_node_file` names.

The answers have the fields that the modules' RETURN sections document. What the reboot action sends and expects is
taken from ansible/plugins/action/reboot.py.
"""

import json
import re
import time
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: fake_node
short_description: Answers in the place of a GPU node
description: For tests and benchmarks of the controller.
author: gpufleet.rollout maintainers
extends_documentation_fragment: connection_pipelining
options:
  file:
    description: The node's answers, as JSON.
    vars: [{name: fake_node_file}]
  connection_timeout:
    description: The reboot action sets it.
    default: 10
"""


class Connection(ConnectionBase):
    transport = "fake_node"
    has_pipelining = True

    def _connect(self):
        return self

    def exec_command(self, cmd, in_data=None, sudoable=True):
        file = Path(self.get_option("file"))
        rebooted = file.with_suffix(".rebooted")
        node = json.loads(file.read_text())
        if in_data:
            module = re.search(rb"^ansible_module='(?:[\w.]+\.)?(\w+)'", in_data, re.MULTILINE)[1].decode()
            answers = node["answers"] | (node["after_reboot"] if rebooted.exists() else {})
            return 0, json.dumps(answers[module]).encode(), b""
        if "systemctl reboot" in cmd:
            time.sleep(node["reboot_seconds"])
            rebooted.touch()
        return 0, b"second" if rebooted.exists() else b"first", b""

    def put_file(self, in_path, out_path):
        raise AnsibleError(f"A fake node takes no file ({out_path}). Turn pipelining on.")

    def fetch_file(self, in_path, out_path):
        raise AnsibleError(f"A fake node has no file to fetch ({in_path}).")

    def reset(self):
        pass

    def close(self):
        pass
