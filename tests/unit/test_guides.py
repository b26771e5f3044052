"""The recipes and the node's lifecycle say what the code does."""

import re
from pathlib import Path
from typing import get_args

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.report import NodeStatus, PhaseName
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import (
    FleetSettings,
    NodeSettings,
    read_settings,
)

ROOT = Path(__file__).resolve().parents[2]
LIFECYCLE = (ROOT / "docs/node-lifecycle.md").read_text()
RECIPES = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text())


def test_the_state_diagram_has_each_status_and_phase_of_a_run():
    drawn = {name for pair in re.findall(r"(\w+|\[\*\]) --> (\w+)", LIFECYCLE) for name in pair}
    told_in_prose = {"work", "in_progress", "hooks"}
    of_an_audit = {"ok", "warning", "error"}
    states = {*get_args(NodeStatus), *get_args(PhaseName)} - of_an_audit
    assert drawn - {"[*]", "read", "staging"} == states - told_in_prose
    assert [name for name in told_in_prose if f"`{name}`" not in LIFECYCLE] == []


def test_the_lifecycle_names_each_event_on_a_node():
    sources = "".join(file.read_text() for file in ROOT.glob("plugins/module_utils/cluster/*.py"))
    assert set(re.findall(r"`(Rollout\w+)`", LIFECYCLE)) == set(re.findall(r'event\(\s*"(\w+)"', sources))


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_line_of_a_recipe_changes_a_setting(recipe):
    def read(variables):
        return [read_settings(kind, variables) for kind in (FleetSettings, NodeSettings)]

    assert [name for name, value in yaml.safe_load(recipe).items() if read({name: value}) == read({})] == []
