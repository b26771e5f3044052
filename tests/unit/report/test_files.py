"""The report directory, its schema and the example fleet."""

import json
import os
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model import report as model
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import to_json
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import write_reports
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.words import STATUSES
from tests.unit.report import samples
from tools.example_fleet import SNAPSHOT, example_fleet

ROOT = Path(__file__).resolve().parents[3]
SCHEMA_TEXT = (ROOT / "docs/report.schema.json").read_text()
SCHEMA = json.loads(SCHEMA_TEXT)


def closed(schema):
    """Readers must allow new fields, but each field that we write has to be documented."""
    return {"additionalProperties": False, **schema} if "required" in schema else schema


def validate(path):
    strict = json.loads(SCHEMA_TEXT, object_hook=closed)
    report = json.loads(path.read_text())
    Draft202012Validator(strict, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(report)
    return report


@pytest.mark.parametrize("sample", samples.EVERY_KIND)
def test_every_report_is_written_and_fits_the_schema(sample, tmp_path):
    assert write_reports(sample(), str(tmp_path / "new")) == tmp_path / "new/report.html"
    names = {"report.json", "report.md", "report.html", *(["gpus.csv"] if sample()["nodes"] else [])}
    assert {file.name for file in (tmp_path / "new").iterdir()} == names
    assert validate(tmp_path / "new/report.json") == sample()


def test_the_schema_and_the_manual_know_every_field_and_status():
    Draft202012Validator.check_schema(SCHEMA)
    shapes = {"node": model.ReportNode, "finding": model.ReportFinding, "gpu": model.ReportGpu, "step": model.Step}
    for name, shape in shapes.items():
        assert SCHEMA["$defs"][name]["properties"].keys() == shape.__annotations__.keys()
    statuses = set(typing.get_args(model.NodeStatus))
    assert set(SCHEMA["$defs"]["node"]["properties"]["status"]["enum"]) == statuses == STATUSES.keys()
    manual = (ROOT / "docs/reports.md").read_text()
    assert [name for name in (*statuses, *SCHEMA["properties"]) if f"`{name}`" not in manual] == []


def test_text_that_is_not_unicode_is_still_written(tmp_path):
    write_reports(samples.hostile("bad\udc80byte"), str(tmp_path))
    assert all("bad\\udc80byte" in (tmp_path / name).read_text() for name in ("report.html", "gpus.csv", "report.md"))


def test_a_directory_that_cannot_be_made_names_the_variable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RolloutError, match="Set rollout_report_dir"):
        write_reports(samples.early_failure(), str(tmp_path / "file"))


def test_the_example_snapshot_is_current():
    is_current = SNAPSHOT.read_text() == to_json(example_fleet())
    assert is_current, "Run `make docs`."


def test_the_example_is_planned_offline_by_the_real_playbook(tmp_path):
    program = Path(sys.executable).with_name("ansible-playbook")
    variables = ["-e", f"rollout_snapshot={SNAPSHOT}", "-e", "rollout_as_of=2026-12-25"]
    result = subprocess.run(
        [program, "-i", "localhost,", "gpufleet.rollout.plan", *variables],
        cwd=tmp_path,
        env={**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".venv/collections")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert "\n18     to change " in result.stdout
    assert len(result.stdout.splitlines()) <= 45
    report = validate(tmp_path / "rollout-report/report.json")
    assert report["verdict"]["headline"].startswith("Ready: 43 of 60 nodes to change")
    assert len((tmp_path / "rollout-report/gpus.csv").read_text().splitlines()) == 1 + 356
