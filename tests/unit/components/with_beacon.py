"""Tests of a collection that has the made-up component of beacon.py. conftest.py runs them against such a copy."""

import json
import os
from datetime import date
from pathlib import Path

import jsonschema
import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.inventory import node_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import JOURNAL
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.observe import Observer
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.offers import read_offers
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.steps import exclusive_unless_checking
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.checks import host_checks, read_expected
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import read_document, to_json
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import read_snapshot
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import plan_lines, write_reports
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.orders import order_for
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.repositories import questions_for
from tests import fleets
from tests.unit.node.test_journal import OLD, TARGET, AptNode, journal
from tests.unit.report.samples import report_of

ROOT = Path(__file__).resolve().parents[3]
RELEASED, STORED = ROOT / "tests/stored/7f1d676", Path(os.environ["STORED"])
CONFIG, PIN = "/etc/beacon.conf", "/etc/apt/preferences.d/00-gpufleet-rollout-beacon.pref"


@pytest.fixture
def node(tmp_path):
    return AptNode(tmp_path).install(OLD | {"gpu-beacon": "1.4.0-1"}).put(CONFIG, "old")


def change(node):
    with exclusive_unless_checking(node, False):
        node.install(node.packages | {"gpu-beacon": "2.1.3-1"}).put(CONFIG, "new").put(PIN, "pin")


def snapshot_of(node, **variables):
    """A node that needs nothing else, with the beacon and the journal of this one."""
    read = node_facts(node)
    facts = fleets.current_facts("a") | {"beacon": read["beacon"]}
    if read["journal"]:
        before = {"beacon": read["journal"]["before"]["beacon"], "driver_flavor": "open"}
        facts["journal"] = fleets.journal(read["journal"]["state"], fleets.CURRENT)
        facts["journal"]["target"] = read["journal"]["target"]
        facts["journal"]["before"] |= before
    offers = fleets.offers(beacon=fleets.offer("distro", ["1.4.0", "2.0.1", "2.1.3"]))
    return fleets.snapshot({"a": fleets.entry(facts, offers=offers)}, node_variables=variables)


def moves(plan):
    return [
        (item["action"], item["from"], item["to"])
        for item in plan["nodes"]["a"]["steps"]
        if item["component"] == "beacon"
    ]


def test_it_is_observed_and_audited(node):
    assert node_facts(node)["beacon"]["packages"] == {"gpu-beacon": "1.4.0-1"}
    assert "beacon-not-pinned" in [item["id"] for item in audit(fleets.fleet_of(snapshot_of(node)))]


def test_its_repositories_are_asked(node):
    fleet = fleets.fleet_of(snapshot_of(node))
    assert questions_for(fleet, make_plan(fleet, "upgrade").plan["nodes"], False)["a"]["needed"] == ["beacon"]
    offers = read_offers(node, {"components": ["beacon"], "repositories": {"beacon": {"manage": False}}})
    assert list(offers) == ["beacon"]


@pytest.mark.parametrize(
    ("wanted", "steps"),
    [("auto", [("upgrade", "1.4.0", "2.1.3")]), ("2.0", [("upgrade", "1.4.0", "2.0.1")]), ("keep", [])],
)
def test_it_is_planned(node, wanted, steps):
    plan = make_plan(fleets.fleet_of(snapshot_of(node, rollout_beacon=wanted)), "upgrade").plan
    assert (plan["blockers"], moves(plan)) == ([], steps)


def test_the_roles_are_told_to_save_install_and_verify_it(node):
    fleet = fleets.fleet_of(snapshot_of(node))
    order = order_for(fleet, fleet.nodes["a"], make_plan(fleet, "upgrade").plan["nodes"]["a"], "upgrade")
    assert (order["journaled"], order["target"], order["prechecks"]) == (True, {"beacon": "2.1.3"}, ["beacon", "cdi"])
    assert (order["components"], order["expected"]["beacon"]) == ({"beacon": {"version": "2.1.3"}}, "2.1.3")


def test_an_approval_covers_it(node):
    approved = make_plan(fleets.fleet_of(snapshot_of(node)), "upgrade").plan
    node.install(OLD | {"gpu-beacon": "1.4.1-1"})
    (blocker,) = make_plan(fleets.fleet_of(snapshot_of(node)), "upgrade", approved).plan["blockers"]
    assert blocker["message"] == "The node's beacon has changed since the plan was made, from 1.4.0 to 1.4.1."


def test_it_is_verified(node):
    def status():
        checks = host_checks(Observer(node), read_expected({"versions": {"beacon": "2.1"}}))
        return {check.name: check.status for check in checks}["beacon"]

    assert status() == "failed"
    change(node)
    assert status() == "passed"


def test_it_is_reported(node):
    snapshot = snapshot_of(node)
    report = report_of(snapshot)
    assert [report["nodes"]["a"][when]["beacon"] for when in ("before", "after")] == ["1.4.0", "2.1.3"]
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    write_reports(report, str(STORED))
    texts = ["\n".join(plan_lines(report)), *((STORED / name).read_text() for name in ("report.md", "report.html"))]
    assert all("Beacon" in text and "2.1.3" in text for text in texts)
    (STORED / "snapshot.json").write_text(to_json(snapshot))
    (STORED / "plan.json").write_text(to_json(make_plan(fleets.fleet_of(snapshot), "upgrade").plan))


def test_it_is_rolled_back(node):
    original = node.settings()
    assert journal(node, "changing", target={"beacon": "2.1.3"})["journal"]["before"]["beacon"] == "1.4.0"
    change(node)
    journal(node, "done")
    (STORED / "journal.json").write_text(node.read(JOURNAL))
    assert moves(make_plan(fleets.fleet_of(snapshot_of(node)), "rollback").plan) == [("restore", "2.1.3", "1.4.0")]
    journal(node, "restoring")
    assert journal(node, "restored")["journal"]["state"] == "restored"
    assert (node.settings(), node.ran("systemctl")[-1]) == (original, ["restart", "beacon"])


def forget_the_beacon(node):
    """Makes the journal one that a release without the component wrote."""
    document = json.loads(node.read(JOURNAL))
    record = document["current"] or document["staged"]
    del record["before"]["beacon"]
    record["files"] = {path: saved for path, saved in record["files"].items() if "beacon" not in path}
    node.put(JOURNAL, json.dumps(document))
    for path in node.glob("/var/lib/gpufleet-rollout/backups/*/ledger.json"):
        node.remove(path)


def test_the_rollback_of_an_earlier_journal_leaves_it_alone(node):
    journal(node, "changing")
    forget_the_beacon(node)
    change(node)
    journal(node, "restoring")
    assert (node.packages["gpu-beacon"], node.read(CONFIG)) == ("2.1.3-1", "new")
    facts = fleets.current_facts("a", journal=fleets.journal()) | {"beacon": node_facts(node)["beacon"]}
    plan = make_plan(fleets.fleet_of(fleets.snapshot({"a": facts})), "rollback").plan
    assert (plan["nodes"]["a"]["status"], moves(plan)) == ("work", [])


def test_an_earlier_upgrade_that_is_resumed_with_it_can_be_rolled_back(node):
    original = node.settings()
    journal(node, "changing")
    forget_the_beacon(node)
    assert journal(node, "changing", target=TARGET | {"beacon": "2.1.3"})["journal"]["before"]["beacon"] == "1.4.0"
    change(node)
    journal(node, "restoring")
    assert node.settings() == original


def test_the_released_documents_open_and_do_not_pass_it_as_absent(node, tmp_path):
    assert node_facts(node.put(JOURNAL, (RELEASED / "journal.json").read_text()))["journal"]["state"] == "changing"
    snapshot, approved = read_snapshot(str(RELEASED)), read_document(str(RELEASED), "plan")
    snapshot["nodes"]["gpu1"]["variables"]["rollout_beacon"] = "2.1"
    fleet = fleets.fleet_of(snapshot, date.fromisoformat(approved["as_of"]))
    assert make_plan(fleet, "upgrade", approved).plan["blockers"] == []
    assert [item["id"] for item in audit(fleet) if item["component"] == "beacon"] == ["node-unreadable"]
    assert "beacon" not in report_of(snapshot)["nodes"]["gpu1"]["before"]
    write_reports(json.loads((RELEASED / "report.json").read_text()), str(tmp_path / "report"))


def test_damage_to_its_facts_is_found_when_a_snapshot_is_read(node, tmp_path):
    snapshot = snapshot_of(node)
    snapshot["nodes"]["a"]["facts"]["beacon"]["packages"] = None
    (tmp_path / "snapshot.json").write_text(to_json(snapshot))
    with pytest.raises(RolloutError, match=r"nodes\[a\]\.facts\.beacon\.packages is missing"):
        read_snapshot(str(tmp_path))
