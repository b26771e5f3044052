"""What a release has stored opens whole. Each folder of tests/stored holds what that commit wrote on the lab."""

import json
from datetime import date
from pathlib import Path

import jsonschema
import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.marks import CORDON, read_mark
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import JOURNAL, Journal
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import require_shape
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import read_document
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.plan import Plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import Snapshot
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import write_reports
from tests.fleets import fleet_of, operator
from tests.unit.node.fake_host import FakeHost

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/stored/*")), ids=lambda folder: folder.name)


def load(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def test_a_journal_is_saved_again_with_nothing_lost(folder, tmp_path):
    host = FakeHost(tmp_path).put(JOURNAL, (folder / "journal.json").read_text())
    Journal.load(host).save(host)
    assert load(folder, "journal").items() <= json.loads(host.read(JOURNAL)).items()


def test_a_node_annotation_is_written_again_with_nothing_lost(folder):
    annotations = load(folder, "annotations")
    mark = read_mark({"metadata": {"name": "gpu1", "annotations": annotations}})
    assert json.loads(annotations[CORDON]).items() <= json.loads(mark.annotation()).items()


def test_an_approved_plan_still_fits_its_snapshot(folder):
    snapshot, approved = (read_document(str(folder), kind) for kind in ("snapshot", "plan"))
    require_shape(snapshot, Snapshot, "snapshot.json")
    require_shape(approved, Plan, "plan.json")
    plan = make_plan(fleet_of(snapshot, date.fromisoformat(approved["as_of"])), "upgrade", approved).plan

    def moves(document):
        steps = document["nodes"]["gpu1"]["steps"]
        return [(step["component"], step["action"], step["action"] == "reboot" or step["to"]) for step in steps]

    assert (plan["blockers"], plan["waves"], moves(plan)) == ([], [["gpu1"]], moves(approved))


def test_a_snapshot_with_groups_that_disagree_on_sharing_is_planned_by_the_value_in_effect(folder):
    snapshot, sliced = load(folder, "snapshot"), {"mode": "time_slicing", "replicas": 4}
    snapshot["cluster"]["operator"] = operator()
    snapshot["nodes"]["gpu1"]["variables"]["rollout_sharing"] = sliced
    snapshot["nodes"]["gpu1"]["sharing_by_group"] = {"a": {"mode": "exclusive"}, "b": sliced}
    require_shape(snapshot, Snapshot, "snapshot.json")
    plan = make_plan(fleet_of(snapshot), "stack").plan
    assert (plan["blockers"], plan["nodes"]["gpu1"]["sharing"]) == ([], "time-slicing x4")


def test_a_report_fits_the_schema_and_is_drawn_in_every_format(folder, tmp_path):
    report = load(folder, "report")
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    write_reports(report, str(tmp_path))
    for name in ("report.html", "report.md", "gpus.csv"):
        assert "gpu1" in (tmp_path / name).read_text()
