"""The one checker of stored documents."""

import json
import typing
from pathlib import Path

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import Record
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.kernel_fallback import Fallback
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import build, field_types
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.plan import Plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.report import Report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import Snapshot

ROOT = Path(__file__).resolve().parents[2]
ROOTS = {"snapshot": Snapshot, "plan": Plan, "report": Report, "record": Record}
FALLBACK = {"old": "6.1", "new": "6.2", "on_trial": True, "saved_default": "0", "known": ["6.1"]}


def records(shape, path):
    """Each TypedDict within the shape, with the fields that lead to it."""
    if typing.is_typeddict(shape):
        yield path, shape
        for name, kind in typing.get_type_hints(shape).items():
            yield from records(kind, f"{path}.{name}")
    else:
        for kind in typing.get_args(shape):
            yield from records(kind, path)


@pytest.mark.parametrize("root", ROOTS)
def test_annotations_are_read_as_python_reads_them(root):
    for _, shape in records(ROOTS[root], root):
        assert {name: kind for name, (kind, _) in field_types(shape).items()} == typing.get_type_hints(shape)


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/stored/*/required-fields.json")), ids=lambda f: f.parent.name)
def test_a_field_that_a_release_did_not_require_is_optional(file):
    then = json.loads(file.read_text())
    added = [
        f"{path}.{name}"
        for root, document in ROOTS.items()
        for path, shape in records(document, root)
        for name, (_, is_required) in field_types(shape).items()
        if is_required and path in then and name not in then[path]
    ]
    assert added == []


def test_a_dataclass_is_built_from_the_fields_that_it_knows():
    assert build(Fallback, FALLBACK | {"later": 1}) == Fallback(**FALLBACK)
    with pytest.raises(ValueError, match=r"^known\[0\] is missing or invalid"):
        build(Fallback, FALLBACK | {"known": [6]})
    with pytest.raises(ValueError, match=r"^new is missing"):
        build(Fallback, {"old": "6.1"})
