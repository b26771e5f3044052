import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]

MATRIX_ENTRY = """\
  beacon:
    install_floor: 2.0.0
    source: https://example.com/beacon
    lines: {"1.4": {}, "2.0": {}, "2.1": {latest: 2.1.3}}
"""
# All that docs/architecture.md asks for, short of installing it. Each line goes before the given text.
EDITS = [
    ("module_utils/node/components.py", "from .containerd.", "from .beacon.component import Beacon\n"),
    ("module_utils/node/components.py", "]\n\nCOMPONENTS", "    Beacon(),\n"),
    ("plugin_utils/matrix/data/runtimes.yml", "  toolkit:\n    title", MATRIX_ENTRY),
    (
        "plugin_utils/settings/variables.py",
        "    cuda: Any",
        '    beacon: Any = _variable("auto", as_given, "The same.", stored=True)\n',
    ),
]


@pytest.fixture(scope="session")
def later_release(tmp_path_factory):
    """Runs with_beacon.py against a copy of the collection that has a fourth component.

    Returns the outcome, and the directory with the documents that the copy stored.
    """
    directory = tmp_path_factory.mktemp("later")
    plugins = shutil.copytree(ROOT / "plugins", directory / "ansible_collections/gpufleet/rollout/plugins")
    (plugins / "module_utils/node/beacon").mkdir()
    shutil.copy(HERE / "beacon.py", plugins / "module_utils/node/beacon/component.py")
    for name, anchor, line in EDITS:
        text = (plugins / name).read_text()
        assert text.count(anchor) == 1, name
        (plugins / name).write_text(text.replace(anchor, line + anchor))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-o", f"pythonpath={directory} ."]
    command += [f"--basetemp={directory / 'tmp'}", HERE / "with_beacon.py"]
    env = os.environ | {"STORED": str(directory), "ANSIBLE_COLLECTIONS_PATH": str(directory), "PYTHONPATH": ""}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False), directory
