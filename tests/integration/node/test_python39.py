"""The checker of stored documents under a real Python 3.9, which cannot evaluate `X | None`."""

import json
import subprocess

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.facts import NodeFacts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import Record
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.kernel_fallback import Fallback
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import shape_error
from tests.lab import conda
from tests.unit.test_shape import FALLBACK, ROOT

STORED = ROOT / "tests/stored/7f1d676"
_ON_A_NODE = """
import json, sys
from plugins.module_utils.node.facts import NodeFacts
from plugins.module_utils.node.journal.store import Record
from plugins.module_utils.node.kernel_fallback import Fallback
from plugins.module_utils.shape import shape_error
faults = [shape_error(document, globals()[name]) for name, document in json.load(sys.stdin)]
print(json.dumps([sys.version_info[:2], faults]))
"""


def with_one_fault(value):
    """For each scalar in a document, a copy of the document with a nested list in its place."""
    if not isinstance(value, dict | list):
        yield [[]]
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        for damaged in with_one_fault(item):
            copy = value.copy()
            copy[key] = damaged
            yield copy


@pytest.mark.sample
@pytest.mark.usefixtures("_lab_machine")
def test_python_3_9_finds_each_fault_where_this_python_does():
    record = json.loads((STORED / "journal.json").read_text())["current"]
    facts = json.loads((STORED / "snapshot.json").read_text())["nodes"]["gpu1"]["facts"]
    shapes = {"Record": Record, "NodeFacts": NodeFacts, "Fallback": Fallback}
    sound = [("Record", record), ("NodeFacts", facts), ("Fallback", FALLBACK)]
    damaged = [(name, copy) for name, document in sound for copy in with_one_fault(document)]
    python = conda.environment("python3.9", "python 3.9.*") / "bin/python3.9"
    cases = json.dumps([*sound, *damaged])
    said = subprocess.run([python, "-B", "-c", _ON_A_NODE], cwd=ROOT, input=cases, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    version, faults = json.loads(said.stdout)
    assert (version, faults[:3]) == ([3, 9], [None] * 3)
    assert faults[3:] == [shape_error(document, shapes[name]) for name, document in damaged]
    assert "before.gpus[0].mig_mode is missing or invalid" in faults
