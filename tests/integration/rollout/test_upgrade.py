"""The main job on three outdated nodes, from the first audit to a second, quiet run. The tests run in order."""

import json

import pytest

from .support import Watch, assert_new, cordoned, fingerprints, ids, play, statuses

pytestmark = pytest.mark.sample
HOSTS = ("gpu1", "gpu2", "gpu3")


@pytest.fixture(scope="module")
def lab(make_module_lab):
    return make_module_lab()


@pytest.fixture(scope="module")
def read_only_runs(lab):
    before = fingerprints(lab)
    audit, plan = play(lab, "audit", succeeds=False), play(lab, "plan")
    (lab.directory / "rollout-report" / "plan.json").rename(lab.directory / "approved.json")
    check = play(lab, "upgrade", "--check", "--limit", "gpu2")
    return {"audit": audit, "plan": plan, "check": check, "before": before, "after": fingerprints(lab)}


@pytest.fixture(scope="module")
def upgraded(lab, read_only_runs):
    boots = {node.name: node.boot_id() for node in lab.nodes}
    with Watch(lab) as watch:
        report = play(lab, "upgrade", rollout_plan="approved.json")
    return {"report": report, "watch": watch, "boots": boots}


def test_audit_plan_and_check_mode_change_nothing(lab, read_only_runs):
    assert read_only_runs["after"] == read_only_runs["before"]
    assert cordoned(lab) == set()


def test_audit_names_what_is_wrong(read_only_runs):
    expected = {"driver-end-of-life", "toolkit-cve", "cdi-missing", "driver-not-pinned", "containerd-not-pinned"}
    assert expected <= ids(read_only_runs["audit"], "gpu1")


def test_check_mode_shows_the_plan_of_the_limited_hosts(read_only_runs):
    check = read_only_runs["check"]
    assert statuses(check) == {"gpu2": "work"}
    assert check["nodes"]["gpu2"]["steps"] == read_only_runs["plan"]["nodes"]["gpu2"]["steps"]
    assert check["nodes"]["gpu2"]["after"]["driver"] in check["output"]


def test_every_node_ends_upgraded_and_serves_gpu_pods(lab, upgraded):
    assert statuses(upgraded["report"]) == dict.fromkeys(HOSTS, "done")
    for host in HOSTS:
        assert_new(lab, host)
        assert lab.node(host).boot_id() != upgraded["boots"][host]
    runtimes = {item["status"]["nodeInfo"]["containerRuntimeVersion"][:15] for item in lab.get("nodes")["items"]}
    assert runtimes == {"containerd://2."}
    assert not [item for item in upgraded["report"]["findings"] if item["severity"] == "error"]


def test_limits_held_throughout(upgraded):
    watch = upgraded["watch"]
    assert (watch.most_out, watch.ever_out) == (1, set(HOSTS))
    assert watch.fewest_web >= 2


def test_the_upgrade_did_what_the_plan_said(lab, read_only_runs, upgraded):
    plan = json.loads((lab.directory / "approved.json").read_text())
    for host, done in upgraded["report"]["nodes"].items():
        assert done["steps"] == plan["nodes"][host]["steps"]
        # One is the plan's forecast, the other was read from the node afterwards.
        assert done["after"] == read_only_runs["plan"]["nodes"][host]["after"]
        assert done["seconds"]["cordoned"] > done["seconds"]["packages"] > 0
    events = lab.get("events", "--field-selector=involvedObject.kind=Node")["items"]
    ours = {event["involvedObject"]["name"] for event in events if "rollout" in json.dumps(event.get("source", {}))}
    assert ours == set(HOSTS)


def test_a_second_run_changes_drains_and_restarts_nothing(lab, upgraded):
    before = fingerprints(lab)
    with Watch(lab) as watch:
        reports = [play(lab, "upgrade"), play(lab, "upgrade", rollout_plan="approved.json")]
    for report in reports:
        assert statuses(report) == dict.fromkeys(HOSTS, "current")
        assert "changed:" not in report["output"]
    assert watch.ever_out == set()
    assert fingerprints(lab) == before


def test_the_pins_survive_a_system_upgrade(lab, upgraded):
    node = lab.node("gpu1")
    simulated = node.sh("apt-get update -qq && apt-get --simulate dist-upgrade").stdout
    assert not [line for line in simulated.splitlines() if line.startswith("Inst") and "nvidia" in line]
    assert "595." in node.sh("apt-cache madison nvidia-open").stdout
