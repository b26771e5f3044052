"""Kill the controller, cut SSH or cut the power: the same command finishes the job."""

import time

import pytest

from tests.lab import wait_for

from .support import Background, Watch, assert_new, cordoned, hook, play, report_of, statuses

# Each is killed a moment after it starts, and the next run is taken to the step after it.
STEPS = (
    "Download the driver",
    "Save the rollback packages",
    "Cordon and drain",
    "Record that changes begin",
    "Install, configure and pin containerd",
    "Install and pin the driver",
    "Install and pin the toolkit",
    "Check that the next boot",
    "reboot : Reboot on",
    "Verify that the GPUs work",
    "Record that the changes are verified",
    "Wait for the GPUs, then uncordon",
)


def test_a_kill_at_each_step(make_lab):
    lab = make_lab(gpu1="outdated", gpu2="current", gpu3="current", workloads=True)
    with Watch(lab) as watch:
        for number, step in enumerate(STEPS):
            with Background(lab, "--limit", "gpu1") as run:
                # Staging prints the names of the later steps too, as it skips them.
                run.reach(step, after="Cordon and drain" if number > STEPS.index("Cordon and drain") else "")
                time.sleep(0.2)
            if step == "reboot : Reboot on":
                # A reboot that the killed run set off must have begun before the next run reads the node.
                time.sleep(10)
            if step == "Record that changes begin":
                assert statuses(report_of(lab)) == {"gpu1": "in_progress"}
            lab.node("gpu1").wait_until_up()
        play(lab, "upgrade", "--limit", "gpu1")
    assert (watch.ever_out, cordoned(lab)) == ({"gpu1"}, set())
    assert watch.fewest_web >= 2
    assert_new(lab, "gpu1")


def test_a_rerun_waits_for_a_node_that_is_still_rebooting(make_lab):
    lab = make_lab(gpu1="outdated")
    node = lab.node("gpu1")
    node.fault("no-return")
    with Background(lab) as run:
        run.reach("reboot : Reboot on")
        wait_for("the node to go down", lambda: not lab.processes.pids(node.cgroup))
    with Background(lab) as rerun:
        rerun.reach("TASK: Wait for the node")
        node.fault("no-return", on=False)
        assert rerun.wait() == 0, rerun.output[-6000:]
    assert_new(lab, "gpu1")


def test_the_report_adds_up_a_slow_reboot_and_the_one_that_a_hook_asks_for(make_lab):
    lab = make_lab(gpu1="outdated")
    node = lab.node("gpu1")
    node.fault("no-return")
    with Background(lab, rollout_before_release=hook(lab, "late", "touch /run/reboot-required")) as run:
        run.reach("reboot : Reboot on")
        wait_for("the node to go down", lambda: not lab.processes.pids(node.cgroup))
        time.sleep(30)
        node.fault("no-return", on=False)
        assert run.wait() == 0, run.output[-6000:]
    done = report_of(lab)["nodes"]["gpu1"]
    assert [phase["name"] for phase in done["phases"]].count("reboot") == 2
    assert done["seconds"]["boot"] >= 30


@pytest.mark.parametrize("fault", ["power-off", "ssh-cut"])
def test_a_cut_in_the_middle_of_dpkg(make_lab, fault):
    lab = make_lab(gpu1="outdated")
    node = lab.node("gpu1")
    node.fault("slow-dpkg", 10)
    with Background(lab) as run:
        wait_for("dpkg", lambda: node.sh("test -e /run/lab/building", check=False).returncode == 0, timeout=600)
        node.fault(fault)
        assert run.wait() != 0
    assert (statuses(report_of(lab)), cordoned(lab)) == ({"gpu1": "failed"}, {"gpu1"})
    node.fault(fault, on=False)
    node.wait_until_up()
    node.fault("slow-dpkg", on=False)
    play(lab, "upgrade")
    assert node.sh("dpkg --audit").stdout == ""
    assert_new(lab, "gpu1")
