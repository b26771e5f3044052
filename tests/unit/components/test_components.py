"""The node components are listed once, and documents survive a change of that list in either direction."""

import ast
import json
import re
from pathlib import Path

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.components import CHANGE_ORDER, COMPONENTS
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.inventory import node_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import JOURNAL
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.offers import read_offers
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.checks import read_expected
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.precheck import precheck
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import read_document
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import read_snapshot
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import write_reports
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import NodeSettings
from tests import fleets
from tests.unit.node.test_journal import AptNode, journal, upgraded

ROOT = Path(__file__).resolve().parents[3]
# These name components one by one for a reason of their own.
NOT_THE_LIST = {
    "module_utils/node/facts.py": "NodeFacts types the sections that other code reads by name",
    "modules/node_verify.py": "released options, beside `versions`",
    "plugin_utils/settings/variables.py": "each component's variable has a description of its own",
}


def names_in(node):
    """The names that one display, call, class body or signature has side by side."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Tuple) and child.elts and not isinstance(node, ast.For | ast.Compare):
            child = child.elts[0]
        if isinstance(child, ast.Subscript):
            child = child.slice
        if isinstance(child, ast.AnnAssign):
            child = child.target
        yield getattr(child, "arg", None) or getattr(child, "id", None) or getattr(child, "value", None)


def spells_the_list(source):
    released = {"driver", "containerd", "toolkit"}
    return any(
        released <= {name for name in names_in(node) if isinstance(name, str)} for node in ast.walk(ast.parse(source))
    )


@pytest.mark.parametrize(
    "source",
    [
        'for name in ("containerd", "driver", "toolkit"): pass',
        '{"driver": 1, "containerd": 2, "toolkit": 3, "cdi": 4}',
        "Versions(driver=1, containerd=2, toolkit=3)",
        '[("driver", a), ("containerd", b), ("toolkit", c)]',
        '(v["driver"], v["containerd"], v["toolkit"])',
        "class Versions:\n driver: str\n containerd: str\n toolkit: str",
    ],
)
def test_each_way_to_spell_the_list_is_recognised(source):
    assert spells_the_list(source)


def test_the_list_is_spelled_out_nowhere_else():
    plugins = ROOT / "plugins"
    found = {str(file.relative_to(plugins)) for file in plugins.rglob("*.py") if spells_the_list(file.read_text())}
    assert found == NOT_THE_LIST.keys(), "Iterate over COMPONENTS"


def test_each_component_has_its_variable_its_matrix_entry_and_its_task():
    assert COMPONENTS.keys() <= NodeSettings.__annotations__.keys() & load_matrix(None).components.keys()
    tasks = (ROOT / "playbooks/parts/tasks/packages.yml").read_text()
    assert tuple(dict.fromkeys(re.findall(r"_rollout_order\.components\.(\w+)", tasks))) == CHANGE_ORDER


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda node: read_offers(node, {"components": ["drivers"]}), "components"),
        (lambda node: precheck(node, {"changes": ["reboot", "drivers"]}, True), "changes"),
        (lambda node: read_expected({"versions": {"drivers": "580"}}), "versions"),
    ],
)
def test_a_module_refuses_a_name_that_is_no_component(tmp_path, call, option):
    with pytest.raises(RolloutError, match=f"{option}: drivers is not a component. Use driver, containerd, toolkit"):
        call(AptNode(tmp_path))


def test_a_fourth_component_goes_from_observation_to_report(later_release):
    outcome, _ = later_release
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


@pytest.fixture
def stored(later_release):
    return later_release[1]


def in_state(stored, state):
    document = json.loads((stored / "journal.json").read_text())
    document["current"]["state"] = state
    return json.dumps(document)


def test_a_journal_with_an_unknown_component_opens_and_is_kept(stored, tmp_path):
    node = AptNode(tmp_path).put(JOURNAL, in_state(stored, "done"))
    facts = node_facts(node)
    assert (facts["problems"], facts["journal"]["target"]) == ([], {"beacon": "2.1.3"})
    journal(node, "staged")
    assert json.loads(node.read(JOURNAL))["current"] == json.loads(in_state(stored, "done"))["current"]


@pytest.mark.parametrize(
    ("state", "step"),
    [
        ("done", "restoring"),
        ("restoring", "restored"),
        ("restoring", "changing"),
        ("changing", "staged"),
        ("changing", "done"),
    ],
)
def test_a_change_of_an_unknown_component_is_neither_finished_nor_rolled_back(stored, tmp_path, state, step):
    node = upgraded(AptNode(tmp_path)).put(JOURNAL, in_state(stored, state))
    before = node.settings(), node.read(JOURNAL)
    with pytest.raises(RolloutError, match="includes beacon, which this release"):
        journal(node, step)
    assert (node.settings(), node.read(JOURNAL)) == before


@pytest.mark.parametrize(
    ("state", "goal", "is_blocked"),
    [("done", "rollback", True), ("changing", "upgrade", True), ("done", "upgrade", False)],
)
def test_the_plan_says_so_before_any_drain(state, goal, is_blocked):
    record = fleets.journal(state)
    record["target"]["beacon"] = "2.1.3"
    plan = make_plan(fleets.fleet_of(fleets.snapshot({"a": fleets.node_facts("a", journal=record)})), goal).plan
    assert ["includes beacon" in item["message"] for item in plan["blockers"]] == [True] * is_blocked


def test_a_later_snapshot_plans_and_a_later_report_is_drawn(stored, tmp_path):
    assert make_plan(fleets.fleet_of(read_snapshot(str(stored))), "upgrade").plan["nodes"]["a"]["status"] == "current"
    assert write_reports(json.loads((stored / "report.json").read_text()), str(tmp_path)).exists()


def test_a_later_plan_is_carried_out_only_if_it_leaves_the_unknown_component_alone(stored):
    fleet, approved = fleets.fleet_of(read_snapshot(str(stored))), read_document(str(stored), "plan")
    with pytest.raises(RolloutError, match="The plan changes beacon, which this release"):
        make_plan(fleet, "upgrade", approved)
    outdated = fleets.fleet_of(fleets.snapshot({"a": fleets.node_facts("a")}))
    approved = make_plan(outdated, "upgrade").plan
    approved["nodes"]["a"]["state"]["beacon"] = "1.4.0"
    assert make_plan(outdated, "upgrade", approved).plan["blockers"] == []
