"""What a release has stored opens whole. Each directory of tests/stored holds what that commit wrote on the lab."""

import json
import types
import typing
from dataclasses import replace
from datetime import date
from pathlib import Path

import jsonschema
import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.node_annotations import (
    CORDON,
    DEFERRED,
    deferral_annotation,
    read_cordon_annotation,
)
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import JOURNAL, Record
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.versions import load_journal
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import require_shape
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.plan import Plan, read_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.report import Report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import Snapshot, read_snapshot
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import write_reports
from tests.fleets import fleet_of, operator
from tests.unit.node.fake_host import FakeHost
from tests.unit.node.test_journal import AptNode, journal

ROOT = Path(__file__).resolve().parents[2]
LATER = {"from_a_later_release": {"a": [1]}}


@pytest.fixture(params=sorted(ROOT.glob("tests/stored/*")), ids=lambda directory: directory.name)
def directory(request):
    return request.param


def load(directory, name):
    return json.loads((directory / f"{name}.json").read_text())


def with_later_fields(value, shape):
    """The document as a later release might write it, with one more field in each record."""
    if typing.is_typeddict(shape) and isinstance(value, dict):
        # An approval covers a step's arguments, so one that is unknown here rightly makes the plan stale.
        kinds = typing.get_type_hints(shape) | {"args": None}
        return {name: with_later_fields(item, kinds.get(name)) for name, item in value.items()} | LATER
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin is list and value:
        return [with_later_fields(item, arguments[0]) for item in value]
    if origin is dict and value:
        return {key: with_later_fields(item, arguments[1]) for key, item in value.items()}
    return with_later_fields(value, arguments[0]) if origin in (typing.Union, types.UnionType) else value


def later_journal(document):
    return document | LATER | {name: with_later_fields(document[name], Record) for name in ("current", "staged")}


def test_a_journal_is_saved_again_with_nothing_lost(directory, tmp_path):
    host = FakeHost(tmp_path).put(JOURNAL, (directory / "journal.json").read_text())
    load_journal(host).save(host)
    assert load(directory, "journal").items() <= json.loads(host.read(JOURNAL)).items()


def test_a_node_annotation_is_written_again_with_nothing_lost(directory):
    annotations = load(directory, "annotations")
    annotation = read_cordon_annotation({"metadata": {"name": "gpu1", "annotations": annotations}})
    assert json.loads(annotations[CORDON]).items() <= json.loads(annotation.to_json()).items()


def test_an_approved_plan_still_fits_its_snapshot(directory):
    snapshot, approved = read_snapshot(str(directory)), read_plan(str(directory))
    plan = make_plan(fleet_of(snapshot, date.fromisoformat(approved["as_of"])), "upgrade", approved).plan

    def moves(document):
        steps = document["nodes"]["gpu1"]["steps"]
        return [(step["component"], step["action"], step["action"] == "reboot" or step["to"]) for step in steps]

    assert (plan["blockers"], plan["waves"], moves(plan)) == ([], [["gpu1"]], moves(approved))


def test_a_snapshot_with_groups_that_disagree_on_sharing_is_planned_by_the_value_in_effect(directory):
    snapshot, sliced = load(directory, "snapshot"), {"mode": "time_slicing", "replicas": 4}
    snapshot["cluster"]["operator"] = operator()
    snapshot["nodes"]["gpu1"]["variables"]["rollout_sharing"] = sliced
    snapshot["nodes"]["gpu1"]["sharing_by_group"] = {"a": {"mode": "exclusive"}, "b": sliced}
    require_shape(snapshot, Snapshot, "snapshot.json")
    plan = make_plan(fleet_of(snapshot), "stack").plan
    assert (plan["blockers"], plan["nodes"]["gpu1"]["sharing"]) == ([], "time-slicing x4")


def test_a_report_fits_the_schema_and_is_drawn_in_every_format(directory, tmp_path):
    report = load(directory, "report")
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    write_reports(report, str(tmp_path))
    for name in ("report.html", "report.md", "gpus.csv"):
        assert "gpu1" in (tmp_path / name).read_text()


def test_a_journal_keeps_the_fields_of_a_later_release(directory, tmp_path):
    later = later_journal(load(directory, "journal"))
    host = FakeHost(tmp_path).put(JOURNAL, json.dumps(later))
    load_journal(host).save(host)
    assert later.items() <= json.loads(host.read(JOURNAL)).items()


def test_they_last_from_staging_through_a_rollback(tmp_path):
    node = AptNode(tmp_path)
    original = node.settings()
    for state in ("staged", "changing"):
        journal(node, state)
        assert ("from_a_later_release" in (json.loads(node.read(JOURNAL))["current"] or {})) == (state == "changing")
        node.put(JOURNAL, json.dumps(later_journal(json.loads(node.read(JOURNAL)))))
    node.upgrade()
    assert [journal(node, "restoring")["changed"] for _ in range(2)] == [True, False]
    journal(node, "restored")
    document = json.loads(node.read(JOURNAL))
    assert (node.settings(), later_journal(document)) == (original, document)


def test_node_annotations_keep_the_fields_of_a_later_release(directory):
    cordon = json.loads(load(directory, "annotations")[CORDON]) | LATER
    deferral = {"schema": 1, "since": "then", "reason": "old"} | LATER
    node = {"metadata": {"name": "gpu1", "annotations": {CORDON: json.dumps(cordon), DEFERRED: json.dumps(deferral)}}}
    assert LATER.items() <= json.loads(replace(read_cordon_annotation(node), failure="new").to_json()).items()
    assert json.loads(deferral_annotation(node, "now", "new")) == deferral | {"reason": "new"}


def test_a_snapshot_a_plan_and_a_report_may_have_the_fields_of_a_later_release(directory, tmp_path):
    for name, shape in {"snapshot": Snapshot, "plan": Plan, "report": Report}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(with_later_fields(load(directory, name), shape)))
    test_an_approved_plan_still_fits_its_snapshot(tmp_path)
    test_a_report_fits_the_schema_and_is_drawn_in_every_format(tmp_path, tmp_path / "drawn")
