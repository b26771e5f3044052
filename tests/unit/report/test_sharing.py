"""A plan shows the rollout_sharing that Ansible's precedence has given each node."""

import json
from pathlib import Path

import jsonschema

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import write_reports
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.terminal import summary_lines
from tests import fleets

from .samples import report_of

LAYOUT = [{"gpus": [1], "instances": {"1g.10gb": 3, "4g.40gb": 1}}]
SHARING = {
    "whole": ({"mode": "exclusive"}, "exclusive"),
    "sliced": ({"mode": "time_slicing", "replicas": 4}, "time-slicing x4"),
    "cut": ({"mode": "mig", "layout": LAYOUT}, "MIG 3x 1g.10gb + 1x 4g.40gb (GPU 1)"),
}


def test_every_format_shows_each_nodes_sharing_also_where_it_does_not_change(tmp_path):
    nodes = {
        host: fleets.entry(fleets.current_facts(host), variables={"rollout_sharing": value})
        for host, (value, _words) in SHARING.items()
    }
    report = report_of(fleets.snapshot(nodes | {"unset": fleets.current_facts("unset")}, operator=fleets.operator()))
    jsonschema.validate(report, json.loads((Path(__file__).parents[3] / "docs/report.schema.json").read_text()))
    assert (report["nodes"]["whole"]["status"], "sharing" in report["nodes"]["unset"]) == ("current", False)
    write_reports(report, str(tmp_path))
    terminal, page = " ".join(" ".join(summary_lines(report)).split()), (tmp_path / "report.html").read_text()
    for host, (_value, words) in SHARING.items():
        assert report["nodes"][host]["sharing"] == words
        assert f"GPU sharing: {words}" in page
        for text in (terminal, page, (tmp_path / "report.md").read_text().replace("\\", "")):
            assert f"{words} on 1 node ({host})" in text
