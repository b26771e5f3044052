"""Whatever goes wrong, each node ends healthy on the old stack, healthy on the new one, or cordoned and reported."""

import pytest

from tests.lab import wait_for

from .support import (
    Background,
    Watch,
    assert_new,
    assert_old,
    budget,
    cordoned,
    hook,
    ids,
    play,
    pod,
    report_of,
    start_pod,
    statuses,
)

QUICK = {"rollout_verify_timeout": 20}


def two_nodes(make_lab):
    return make_lab(gpu1="outdated", gpu2="outdated")


@pytest.mark.parametrize("fault", [pytest.param("driver-does-not-load", marks=pytest.mark.sample), "gpu-missing"])
def test_a_bad_driver_is_rolled_back_and_stops_the_rollout(make_lab, fault):
    lab = two_nodes(make_lab)
    lab.node("gpu1").fault(fault, "580")
    with Watch(lab) as watch:
        report = play(lab, "upgrade", succeeds=False, **QUICK)
    assert statuses(report) == {"gpu1": "rolled_back", "gpu2": "not_started"}, report["output"][-6000:]
    assert report["nodes"]["gpu1"]["note"]
    assert watch.ever_out == {"gpu1"}
    assert_old(lab, "gpu1")
    assert report["output"].partition("PLAY RECAP")[0].strip().endswith(f"\n{report['verdict']['headline']}")


def test_a_driver_that_does_not_compile_costs_no_drain(make_lab):
    lab = two_nodes(make_lab)
    lab.node("gpu1").fault("driver-does-not-build", "580")
    with Watch(lab) as watch:
        report = play(lab, "upgrade", succeeds=False)
    assert statuses(report) == {"gpu1": "failed", "gpu2": "not_started"}, report["output"][-6000:]
    assert "error" in report["nodes"]["gpu1"]["note"]
    assert watch.ever_out == set()
    assert_old(lab, "gpu1")


def whose_new_containerd_has_no_cri(make_lab):
    """Only containerd 2.x is given a config whose CRI plugin cannot load, and only when it starts."""
    lab = make_lab(gpu1="outdated")
    lab.node("gpu1").write(
        "/usr/local/bin/start-containerd",
        "#!/bin/sh\n"
        "containerd --version | grep -q ' 2\\.' || exit 0\n"
        "echo 'version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\"]' > /run/dead.toml\n"
        "mount --bind /run/dead.toml /etc/containerd/config.toml\n",
    )
    unit = (
        "[Service]\n"
        "ExecStartPre=/bin/sh /usr/local/bin/start-containerd\n"
        "ExecStartPost=-/bin/umount /etc/containerd/config.toml\n"
    )
    lab.node("gpu1").write("/etc/systemd/system/containerd.service.d/fault.conf", unit)
    lab.node("gpu1").sh("systemctl daemon-reload")
    return lab


def test_a_node_that_takes_the_api_server_down_with_it_is_rolled_back(make_lab):
    lab = whose_new_containerd_has_no_cri(make_lab)
    with Background(lab, rollout_drain_timeout=15, **QUICK) as run:
        run.reach("TASK: Run the after-drain hooks")
        wait_for(
            "containerd 2", lambda: " 2." in lab.node("gpu1").sh("containerd --version || true").stdout, timeout=300
        )
        lab.stop_api_server()
        wait_for(
            "containerd 1", lambda: " 1." in lab.node("gpu1").sh("containerd --version || true").stdout, timeout=300
        )
        lab.restart_api_server()
        assert run.wait() != 0
    assert statuses(report_of(lab)) == {"gpu1": "rolled_back"}, run.output[-6000:]
    assert_old(lab, "gpu1")


def test_containerd_that_comes_up_with_cri_dead(make_lab):
    lab = whose_new_containerd_has_no_cri(make_lab)
    report = play(lab, "upgrade", succeeds=False, **QUICK)
    assert statuses(report) == {"gpu1": "rolled_back"}, report["output"][-6000:]
    assert "CRI" in report["nodes"]["gpu1"]["note"]
    assert_old(lab, "gpu1")


def test_without_rollback_a_failed_node_stays_cordoned_until_a_rerun(make_lab):
    lab = make_lab(gpu1="outdated")
    failing = hook(lab, "site-test", "test -e /etc/fixed")
    options = {"rollout_auto_rollback": False, "rollout_before_release": failing}
    report = play(lab, "upgrade", succeeds=False, **options)
    assert (statuses(report), cordoned(lab)) == ({"gpu1": "failed"}, {"gpu1"})
    assert "site-test" in report["nodes"]["gpu1"]["note"]
    assert "node-unfinished" in ids(report, "gpu1")
    boot = lab.node("gpu1").boot_id()
    lab.node("gpu1").write("/etc/fixed", "")
    play(lab, "upgrade", **options)
    assert lab.node("gpu1").boot_id() == boot
    assert_new(lab, "gpu1")


def test_a_node_that_never_returns_keeps_its_place_in_the_limit(make_lab):
    lab = make_lab(gpu1="outdated", gpu2="outdated", gpu3="outdated")
    lab.node("gpu1").fault("no-return")
    options = {"rollout_reboot_timeout": 45, "rollout_max_failures": 1, "rollout_max_unavailable": 2}
    with Watch(lab) as watch:
        report = play(lab, "upgrade", succeeds=False, **options)
    assert statuses(report) == {"gpu1": "failed", "gpu2": "done", "gpu3": "done"}, report["output"][-6000:]
    assert (cordoned(lab), watch.most_out) == ({"gpu1"}, 2)
    assert_new(lab, "gpu3")


def test_a_full_disk_costs_no_drain(make_lab):
    lab = make_lab(gpu1="outdated")
    lab.node("gpu1").fault("disk-full", 5)
    with Watch(lab) as watch:
        report = play(lab, "upgrade", succeeds=False)
    assert watch.ever_out == set()
    assert "space" in (report["nodes"]["gpu1"]["note"] + report["verdict"]["headline"]).lower()
    lab.node("gpu1").fault("disk-full", on=False)
    assert_old(lab, "gpu1")


def test_a_disk_that_fills_up_after_the_drain(make_lab):
    lab = make_lab(gpu1="outdated")
    with Background(lab, **QUICK) as run:
        run.reach("Enter the phase in which the node changes")
        lab.node("gpu1").fault("disk-full", 1)
        assert run.wait() != 0
    assert (statuses(report_of(lab)), cordoned(lab)) in (
        ({"gpu1": "failed"}, {"gpu1"}),
        ({"gpu1": "rolled_back"}, set()),
    )
    lab.node("gpu1").fault("disk-full", on=False)
    play(lab, "upgrade")
    assert_new(lab, "gpu1")


def test_a_vanished_repository_blocks_the_plan_but_not_a_staged_roll_or_its_rollback(make_lab):
    lab = make_lab(gpu1="outdated")
    lab.fault("repository-down")
    assert "cannot be read" in play(lab, "upgrade", succeeds=False)["verdict"]["headline"]
    assert cordoned(lab) == set()
    lab.fault("repository-down", on=False)
    with Background(lab) as run:
        run.reach("gpu1 started")
        lab.fault("repository-down")
        assert run.wait() == 0, run.output[-6000:]
    assert_new(lab, "gpu1")
    play(lab, "rollback")
    assert_old(lab, "gpu1")


def test_an_api_server_restart_during_a_drain(make_lab):
    lab = make_lab(gpu1="outdated")
    start_pod(lab, pod("slow", "gpu1", "trap '' TERM; sleep 9999", terminationGracePeriodSeconds=20))
    with Background(lab, rollout_evict_bare_pods=True) as run:
        wait_for("the eviction", lambda: "deletionTimestamp" in lab.get("pod", "slow")["metadata"], timeout=600)
        lab.restart_api_server()
        assert run.wait() == 0, run.output[-6000:]
    assert_new(lab, "gpu1")


def test_a_blocking_pod_disruption_budget_defers_its_node_and_the_rest_goes_on(make_lab):
    lab = two_nodes(make_lab)
    start_pod(lab, pod("only", "gpu1", labels={"app": "only"}))
    lab.apply(budget("only", {"app": "only"}, minAvailable=1))
    options = {"rollout_evict_bare_pods": True, "rollout_drain_timeout": 5}
    assert "drain-budget" in ids(play(lab, "plan", **options), "gpu1")
    report = play(lab, "upgrade", succeeds=False, **options)
    assert statuses(report) == {"gpu1": "deferred", "gpu2": "done"}
    assert "default/only" in report["nodes"]["gpu1"]["note"]
    assert lab.get("pod", "only")["status"]["phase"] == "Running"
    assert_old(lab, "gpu1")
    assert_new(lab, "gpu2")


def test_someone_elses_cordon_is_counted_and_never_lifted(make_lab):
    lab = two_nodes(make_lab)
    lab.kubectl("cordon", "gpu1")
    assert statuses(play(lab, "upgrade", succeeds=False)) == {"gpu1": "deferred", "gpu2": "deferred"}
    report = play(lab, "upgrade", succeeds=False, rollout_max_unavailable=2)
    assert statuses(report) == {"gpu1": "deferred", "gpu2": "done"}
    assert cordoned(lab) == {"gpu1"}
    assert_new(lab, "gpu2")


def test_a_cordon_that_appears_during_the_run_uses_up_the_limit(make_lab):
    lab = make_lab(gpu1="outdated", gpu2="outdated", gpu3="current")
    with Watch(lab) as watch, Background(lab, rollout_soak=8, rollout_budget_timeout=5) as run:
        run.reach("Watching gpu1")
        lab.kubectl("cordon", "gpu3")
        assert run.wait() != 0
    report = report_of(lab)
    assert (report["nodes"]["gpu1"]["status"], report["nodes"]["gpu2"]["status"]) == ("done", "not_started")
    assert "gpu3 out of service" in report["verdict"]["headline"]
    assert (watch.most_out, cordoned(lab)) == (1, {"gpu3"})


def test_a_second_rollout_is_turned_away_by_name(make_lab):
    lab = make_lab(gpu1="outdated")
    gate = hook(lab, "wait-for-the-test", "until test -e /run/go; do sleep 0.2; done")
    with Background(lab, rollout_before_drain=gate) as first:
        first.reach("TASK: wait-for-the-test")
        second = play(lab, "upgrade", succeeds=False)
        assert "pid" in second["verdict"]["headline"]
        lab.node("gpu1").write("/run/go", "")
        assert first.wait() == 0, first.output[-6000:]
    assert_new(lab, "gpu1")


def test_skip_label_deadline_and_an_unanswered_confirmation(make_lab):
    lab = make_lab(gpu1="outdated", gpu2="outdated", gpu3="outdated")
    lab.kubectl("label", "node", "gpu3", "rollout.gpufleet.io/skip=true")
    late = play(lab, "upgrade", succeeds=False, rollout_deadline="2020-01-01T00:00Z")
    assert statuses(late) == {"gpu1": "not_started", "gpu2": "not_started", "gpu3": "skipped"}
    asked = play(lab, "upgrade", succeeds=False, rollout_confirm=True)
    assert statuses(asked) == {"gpu1": "done", "gpu2": "not_started", "gpu3": "skipped"}
    assert "not confirmed" in asked["verdict"]["headline"]


def test_hooks_run_in_order_around_the_changes(make_lab):
    lab = make_lab(gpu1="outdated")
    note = "echo {} $(cut -d' ' -f8- /proc/driver/nvidia/version | grep -o '5[0-9][0-9]' | head -1) >> /root/hooks"
    names = ("before_drain", "after_drain", "before_release")
    play(lab, "upgrade", **{f"rollout_{name}": hook(lab, name, note.format(name)) for name in names})
    assert lab.node("gpu1").read("/root/hooks").splitlines() == [
        "before_drain 535",
        "after_drain 535",
        "before_release 580",
    ]
