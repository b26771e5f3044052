"""Ansible reads the shipped YAML without a warning on the user's terminal."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOAD = """
import sys
from ansible.parsing.dataloader import DataLoader
for path in sys.argv[1:]:
    DataLoader().load_from_file(path)
"""


def test_no_key_is_given_twice():
    """To Ansible, a key that overrides one from `<<` is a duplicate too, and a site may have made that an error."""
    files = [path for top in ("playbooks", "roles", "examples/hooks") for path in (ROOT / top).rglob("*.yml")]
    strict = {**os.environ, "ANSIBLE_DUPLICATE_YAML_DICT_KEY": "error"}
    loaded = subprocess.run(
        [sys.executable, "-c", LOAD, *files], env=strict, capture_output=True, text=True, check=False
    )
    assert files
    assert (loaded.returncode, loaded.stderr) == (0, "")
