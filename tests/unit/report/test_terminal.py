import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.findings import finding
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import plan_lines, summary_lines
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.words import duration
from tests import fleets
from tests.unit.report import samples
from tools.example_fleet import example_fleet

SCREEN = 35


def flowing(lines):
    return " ".join(" ".join(lines).split())


@pytest.mark.parametrize("sample", samples.EVERY_KIND)
def test_every_summary_fits_a_screen_and_leaves_the_verdict_to_the_task(sample):
    lines = summary_lines(sample())
    assert len(lines) <= SCREEN
    assert all(len(line) <= 120 for line in lines)
    assert sample()["verdict"]["headline"] not in flowing(lines)


def after_a_bad_run(report):
    """Every tenth node has failed, each for a reason of its own."""
    for number, (host, node) in enumerate(report["nodes"].items()):
        if node["status"] == "work":
            node.update(status="done", evicted=[f"web/{host}"])
        if number % 10 == 0:
            node.update(status="failed", note=f"Verify: {host} has lost a GPU.")
    return samples.with_verdict(report)


@pytest.mark.parametrize("size", [60, 2000])
def test_the_summaries_do_not_grow_with_the_fleet_and_name_every_error(size):
    snapshot = example_fleet(size)
    plan, audit, upgrade = (samples.report_of(snapshot, playbook) for playbook in ("plan", "audit", "upgrade"))
    assert len(plan_lines(upgrade)) <= SCREEN
    for report in (plan, audit, after_a_bad_run(upgrade)):
        lines = summary_lines(report)
        remaining = [item for item in report["findings"] if not (item.get("fixed_by_plan") and report is plan)]
        urgent = {item["id"] for item in remaining if item["severity"] == "error" or item["id"].startswith("drain-")}
        assert len(lines) <= SCREEN
        assert urgent
        assert [id for id in urgent if f" {id} (" not in flowing(lines)] == []


def test_no_error_is_left_out_to_save_room():
    errors = [finding(f"site-rule-{number}", "error", "node", "a", "It is bad.", "Fix it.") for number in range(300)]
    text = flowing(summary_lines(samples.with_verdict(samples.audit() | {"findings": errors})))
    assert [item["id"] for item in errors if f"{item['id']} (a)" not in text] == []
    assert "It is bad. Fix it." in text


def test_identical_nodes_share_a_row_and_diffs_come_on_request():
    report = samples.report_of(samples.outdated(412), "upgrade")
    text, line = flowing(plan_lines(report)), '+ BinaryName = "/usr/bin/nvidia-container-runtime"'
    assert "412 to change 535.183.01 -> 580.178.04 1.7.24 -> 2.3.7 1.17.3 -> 1.20.0 no -> yes reboot gpu-0001" in text
    assert "at most 41 GPU nodes unavailable at once" in text
    assert "Config changes: on 412 nodes." in text
    assert (text.count(line), flowing(plan_lines(report, with_diffs=True)).count(line)) == (0, 1)


def test_a_fleet_in_which_no_two_nodes_are_alike_still_gets_a_short_summary():
    hosts = {f"{'long-' * 30}{number}": (f"535.{number}.01", "1.7.24", "1.17.3") for number in range(45)}
    nodes = {host: fleets.node_facts(host, versions=versions) for host, versions in hosts.items()}
    drain = {host: [fleets.blocker("bare-pod", f"ml/{host}")] for host in hosts}
    lines = summary_lines(samples.report_of(fleets.snapshot(nodes, drain=drain)))
    assert len(lines) <= SCREEN
    assert "And 39 nodes with other versions (to change)." in lines


def test_an_upgrade_ends_with_before_and_after_and_the_time_cordoned():
    text = flowing(summary_lines(samples.upgrade()))
    assert "2 changed 535.183.01 -> 580.178.04 1.7.24 -> 2.3.7" in text
    assert "no -> yes 3m10s-4m10s gpu-0001" in text
    assert "1 rolled back 535.183.01 1.7.24 1.17.3 no gpu-0003" in text
    assert "gpu-0003: Verify: nvidia-smi sees 1 of 2 GPUs." in text
    assert text.index("rolled back") < text.index("not started") < text.index("changed 535") < text.index("Errors")
    assert "Median time cordoned: 3m40s (waiting for jobs 0s, drain 20s, packages 1m00s, reboot 2m00s" in text
    assert "GPU Operator 26.3.3 -> 26.7.3 (not done)" in text
    assert "rollout_max_failures" not in text


def test_failed_nodes_whose_reasons_do_not_fit_are_still_named():
    text = flowing(summary_lines(after_a_bad_run(samples.report_of(samples.outdated(50), "upgrade"))))
    assert "gpu-0021: Verify: gpu-0021 has lost a GPU. The report has the reasons for gpu-0031, gpu-0041." in text


def test_a_node_that_was_cut_off_is_not_shown_as_unchanged():
    report = samples.report_of(samples.outdated(1), "upgrade")
    report["nodes"]["gpu-0001"].update(status="in_progress", after=None)
    assert "in progress 535.183.01 -> ?" in flowing(summary_lines(samples.with_verdict(report)))


def test_each_blocker_is_said_once_between_summary_and_headline():
    report = samples.blocked()
    shown = flowing([*summary_lines(report), report["verdict"]["headline"]])
    blockers = [item["message"] for item in report["findings"] if item.get("blocks")]
    assert len(blockers) >= 2
    assert [shown.count(message) for message in blockers] == [1] * len(blockers)


def test_a_plan_leads_with_what_the_user_has_to_decide():
    text = flowing(summary_lines(samples.plan()))
    order = [
        "Errors that the plan does not fix: driver-security-floor (serve-l40s-12): Driver 580.126.20",
        "Drains that need a decision: drain-bare-pod (dev-v100-01): Pod notebooks/scratch-0 has no controller",
        "Nodes Status",
        "Kubernetes 1.34.3 -> 1.35 (with your own tool)",
        "Fixed by the plan: ",
        "SELinux volumes: conflict",
    ]
    assert sorted(order, key=text.index) == order
    assert "driver-end-of-life" not in text


def test_a_run_that_read_nothing_has_no_summary():
    assert summary_lines(samples.early_failure()) == []


@pytest.mark.parametrize("text", samples.HOSTILE)
def test_no_control_character_reaches_the_terminal(text):
    lines = summary_lines(samples.hostile(text))
    assert all(line.isprintable() for line in lines)
    assert "site-" + text[:4].replace("\x1b", "\\x1b") in "\n".join(lines)


@pytest.mark.parametrize(("seconds", "text"), [(0.2, "0s"), (59.6, "1m00s"), (3599, "59m59s"), (7500, "2h05m")])
def test_durations(seconds, text):
    assert duration(seconds) == text
