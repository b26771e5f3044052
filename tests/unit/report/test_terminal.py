import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report import plan_lines, summary_lines
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.words import duration
from tests import fleets
from tests.unit.report import samples


def flowing(lines):
    return " ".join(" ".join(lines).split())


@pytest.mark.parametrize("sample", samples.EVERY_KIND)
def test_every_summary_fits_and_leaves_the_headline_to_the_task(sample):
    lines = summary_lines(sample())
    assert all(len(line) <= 110 for line in lines)
    assert sample()["verdict"]["headline"] not in flowing(lines)


def test_like_nodes_share_one_entry_with_their_steps_and_diff():
    text = flowing(plan_lines(samples.report_of(samples.outdated(412), "upgrade")))
    assert "412 nodes: gpu-0001, gpu-0002," in text
    assert text.count("to change 535.183.01 -> 580.178.04 1.7.24 -> 2.3.7 1.17.3 -> 1.20.0 no -> yes") == 1
    assert "drain and reboot: upgrade containerd, configure containerd, upgrade driver" in text
    assert text.count('+ BinaryName = "/usr/bin/nvidia-container-runtime"') == 1
    assert "at most 41 GPU nodes out at once 1. 1 node: gpu-0001 2. 2 nodes:" in text


def test_a_fleet_in_which_no_two_nodes_are_alike_still_gets_a_short_summary():
    def lines(count):
        hosts = {f"{'long-' * 30}{number}": (f"535.{number}.01", "1.7.24", "1.17.3") for number in range(count)}
        nodes = {host: fleets.node_facts(host, versions=versions) for host, versions in hosts.items()}
        drain = {host: [fleets.blocker("bare-pod", f"ml/{host}")] for host in hosts}
        return summary_lines(samples.report_of(fleets.snapshot(nodes, drain=drain)))

    few, many = lines(15), lines(45)
    assert len(many) <= len(few) < 150
    assert "... and 35 more nodes in the report." in many


def test_an_upgrade_ends_with_before_and_after_and_the_time_cordoned():
    text = flowing(summary_lines(samples.upgrade()))
    assert "2 nodes: gpu-0001, gpu-0002 changed 535.183.01 -> 580.178.04 1.7.24 -> 2.3.7" in text
    assert "no -> yes 3m10s-4m10s" in text
    assert "1 node: gpu-0003 rolled back 535.183.01 1.7.24 1.17.3 no Verify: nvidia-smi sees 1 of 2 GPUs." in text
    assert text.index("rolled back") < text.index("not started") < text.index("changed 535")
    assert "Median time cordoned: 3m40s (waiting for jobs 0s, drain 20s, packages 1m00s, reboot 2m00s" in text
    assert "GPU Operator 26.3.3 -> 26.7.3: not done" in text
    assert "rollout_max_failures" not in text


def test_a_node_that_was_cut_off_is_not_shown_as_unchanged():
    report = samples.report_of(samples.outdated(1), "upgrade")
    report["nodes"]["gpu-0001"].update(status="in_progress", after=None)
    assert "in progress 535.183.01 -> ?" in flowing(summary_lines(samples.judged(report)))


def test_each_blocker_is_said_once_between_summary_and_headline():
    report = samples.blocked()
    shown = flowing([*summary_lines(report), report["verdict"]["headline"]])
    blockers = [item["message"] for item in report["findings"] if item.get("blocks")]
    assert len(blockers) >= 2
    assert [shown.count(message) for message in blockers] == [1] * len(blockers)


def test_a_plan_tells_forecast_foreign_steps_and_what_it_fixes_from_what_remains():
    text = flowing(summary_lines(samples.plan()))
    assert "dev-v100-01: Pod notebooks/scratch-0 has no controller" in text
    assert "Kubernetes 1.34.3 -> 1.35 (not ours" in text
    assert "Fixed by the plan: driver-end-of-life (34)" in text
    assert "driver-end-of-life:" not in text
    assert "driver-security-floor: serve-l40s-12" in text
    assert "SELinux volumes: conflict" in text


def test_a_run_that_read_nothing_has_no_summary():
    assert summary_lines(samples.early_failure()) == []


@pytest.mark.parametrize("text", samples.HOSTILE)
def test_no_control_character_reaches_the_terminal(text):
    lines = summary_lines(samples.hostile(text))
    assert all(line.isprintable() for line in lines)
    assert "1 node: " + text[:4].replace("\x1b", "\\x1b") in "\n".join(lines)


@pytest.mark.parametrize(("seconds", "text"), [(0.2, "0s"), (59.6, "1m00s"), (3599, "59m59s"), (7500, "2h05m")])
def test_durations(seconds, text):
    assert duration(seconds) == text
