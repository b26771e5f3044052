"""People and controllers act on a node in the middle of its upgrade."""

import json
import signal
import time

from tests.lab import wait_for

from .support import (
    Background,
    assert_new,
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


def gate(lab):
    return hook(lab, "wait-for-the-test", "until test -e /run/go; do sleep 0.2; done")


def loaded_driver(lab, name):
    return lab.node(name).sh("grep -o ' 5[0-9][0-9]' /proc/driver/nvidia/version").stdout.split()[0]


def test_a_pod_that_lands_after_the_drain_stops_the_change_or_is_drained_again(make_lab):
    lab = make_lab(gpu1="outdated")
    node, boot = lab.node("gpu1"), lab.node("gpu1").boot_id()
    with Background(lab, rollout_after_drain=gate(lab)) as run:
        run.reach("TASK: wait-for-the-test")
        lab.kubectl("uncordon", "gpu1")
        start_pod(lab, pod("late", "gpu1"))
        node.write("/run/go", "")
        assert run.wait() != 0
    assert "rollout_evict_bare_pods" in report_of(lab)["nodes"]["gpu1"]["note"]
    assert (node.boot_id(), cordoned(lab), lab.get("pod", "late")["status"]["phase"]) == (boot, {"gpu1"}, "Running")
    assert node.sh("dpkg-query --show nvidia-driver-cuda").stdout.split()[1].startswith("535")

    with Background(lab, rollout_evict_bare_pods=True) as run:
        wait_for("the driver", lambda: "580" in node.sh("dpkg-query --show libcuda1").stdout, timeout=600)
        lab.kubectl("uncordon", "gpu1")
        assert run.wait() == 0, run.output[-6000:]
    events = lab.get("events", "--field-selector=reason=RolloutCordoned")["items"]
    assert len(events) == 3
    assert_new(lab, "gpu1")


def test_a_node_that_registers_anew_and_fails_takes_no_pods(make_lab):
    lab = make_lab(gpu1="outdated")
    lab.node("gpu1").fault("gpu-missing")
    with Background(lab, rollout_verify_timeout=15, rollout_auto_rollback=False) as run:
        run.reach("reboot : Reboot on")
        lab.kubectl("delete", "node", "gpu1")
        assert run.wait() != 0
    assert (statuses(report_of(lab)), cordoned(lab)) == ({"gpu1": "failed"}, {"gpu1"})
    mark = json.loads(lab.get("node", "gpu1")["metadata"]["annotations"]["rollout.gpufleet.io/cordon"])
    assert (mark["allocatable"], "missing" in mark["failure"]) == ({"nvidia.com/gpu": 2}, True)


def test_a_failed_soak_holds_until_the_canary_is_fixed(make_lab):
    lab = make_lab(gpu1="outdated", gpu2="outdated")
    options = {"rollout_max_unavailable": 2}
    with Background(lab, rollout_soak=300, **options) as run:
        run.reach("Watching gpu1")
        time.sleep(5)
        lab.node("gpu1").reboot()
        assert run.wait() != 0
    assert cordoned(lab) == {"gpu1"}
    assert "node-of-another-cluster" not in ids(report_of(lab), "gpu1")
    lab.kubectl("uncordon", "gpu1")
    held = play(lab, "upgrade", "--limit", "gpu2", succeeds=False, **options)
    assert (statuses(held), loaded_driver(lab, "gpu2")) == ({"gpu2": "not_started"}, "535")
    assert "gpu1" in held["verdict"]["headline"]

    lab.kubectl("label", "node", "gpu1", "rollout.gpufleet.io/skip=true")
    assert statuses(play(lab, "upgrade", "--limit", "gpu1", succeeds=False)) == {"gpu1": "deferred"}
    lab.kubectl("label", "node", "gpu1", "rollout.gpufleet.io/skip-")
    assert statuses(play(lab, "upgrade", **options)) == {"gpu1": "done", "gpu2": "done"}


def test_nothing_is_evicted_after_a_hangup(make_lab):
    lab = make_lab(gpu1="outdated")
    start_pod(lab, pod("guarded", "gpu1", labels={"app": "guarded"}))
    lab.apply(budget("guarded", {"app": "guarded"}, minAvailable=1))
    with Background(lab, rollout_evict_bare_pods=True, rollout_drain_timeout=90) as run:
        wait_for("the cordon", lambda: cordoned(lab), timeout=600)
        assert run.signal(signal.SIGHUP) == -signal.SIGHUP
    wait_for("the Lease to be free", lambda: not lab.get("-n", "kube-system", "lease", "gpufleet-rollout")["spec"])
    lab.kubectl("delete", "pdb", "guarded")
    time.sleep(15)
    assert "deletionTimestamp" not in lab.get("pod", "guarded")["metadata"]
