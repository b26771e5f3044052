"""A node that is worse than before stays out. Its software goes back only where that can help."""

import json

from tests.lab import real_packages

from .support import assert_new, assert_old, cordoned, hook, ids, lines_of, play, statuses, waivers

QUICK = {"rollout_verify_timeout": 20}
HEALTH = ("gpu-", "gpudirect-", "rdma-", "cuda-", "node-health-")
HOLD_OPEN = "import os, time; os.open('/dev/nvidia1', os.O_PATH); time.sleep(600)"


def health(report, host):
    return {id for id in ids(report, host) if id.startswith(HEALTH)}


def message(report, id):
    return next(item["message"] for item in report["findings"] if item["id"] == id)


def test_a_dead_infiniband_link_keeps_the_node_out_with_no_rollback_until_it_is_repaired(make_lab):
    lab = make_lab(gpu1="infiniband")
    node = lab.node("gpu1")
    node.fault("ib-link-down", "at-boot")
    for _ in ("the upgrade", "a rerun, which must not take the dead link for the baseline"):
        report = play(lab, "upgrade", succeeds=False, **QUICK)
        assert (statuses(report), cordoned(lab)) == ({"gpu1": "failed"}, {"gpu1"}), report["output"][-6000:]
        note = report["nodes"]["gpu1"]["note"]
        assert "InfiniBand port mlx5_0/1 was active, and is DOWN (Polling)." in note
        assert "The hardware is at fault" in note
        assert "mlx5_2" not in note
        assert health(report, "gpu1") == {"rdma-port-degraded"}
        assert lines_of(lab, "gpu1")[0] == "580"
    boot = node.boot_id()
    node.fault("ib-link-down", on=False)
    report = play(lab, "upgrade", **QUICK)
    assert (statuses(report), health(report, "gpu1"), node.boot_id()) == ({"gpu1": "done"}, set(), boot)
    assert_new(lab, "gpu1")


def test_a_waiver_accepts_a_narrow_link_and_a_rollback_is_not_stranded_by_an_old_fault(make_lab):
    lab = make_lab(gpu1="outdated")
    node = lab.node("gpu1")
    narrow = hook(lab, "narrow", "touch /opt/lab/machine/faults/pcie-narrow")
    report = play(lab, "upgrade", succeeds=False, rollout_after_drain=[narrow], **QUICK)
    assert (statuses(report), cordoned(lab)) == ({"gpu1": "failed"}, {"gpu1"}), report["output"][-6000:]
    assert "add check-pcie to its rollout_waivers" in report["nodes"]["gpu1"]["note"]
    assert statuses(play(lab, "upgrade", rollout_waivers=waivers("check-pcie"))) == {"gpu1": "done"}
    node.fault("remap-failed")
    assert statuses(play(lab, "rollback", **QUICK)) == {"gpu1": "done"}
    assert_old(lab, "gpu1")


def test_a_driver_under_which_cuda_does_not_start_is_rolled_back(make_lab):
    lab = make_lab(gpu1="outdated")
    lab.node("gpu1").fault("cuda-does-not-start", "580")
    report = play(lab, "upgrade", succeeds=False, **QUICK)
    assert statuses(report) == {"gpu1": "rolled_back"}, report["output"][-6000:]
    assert "cuInit fails with CUDA_ERROR_UNKNOWN" in report["nodes"]["gpu1"]["note"]
    assert_old(lab, "gpu1")


def test_a_node_where_cuda_stops_for_good_stays_out_and_one_where_it_never_started_is_not_drained(make_lab):
    lab = make_lab(gpu1="outdated")
    node = lab.node("gpu1")
    node.fault("cuda-does-not-start")
    report = play(lab, "upgrade", succeeds=False, **QUICK)
    assert (statuses(report), cordoned(lab)) == ({"gpu1": "deferred"}, set())
    assert "[check-cuda]" in report["nodes"]["gpu1"]["note"]
    node.fault("cuda-does-not-start", on=False)
    stop = hook(lab, "stop", "touch /opt/lab/machine/faults/cuda-does-not-start")
    report = play(lab, "upgrade", succeeds=False, rollout_after_drain=[stop], **QUICK)
    assert (statuses(report), cordoned(lab)) == ({"gpu1": "failed"}, {"gpu1"}), report["output"][-6000:]
    note = report["nodes"]["gpu1"]["note"]
    assert "CUDA does not work" in note
    assert note.endswith("It failed in the same way during the recovery.")
    assert lines_of(lab, "gpu1")[0] == "535"


def test_the_audit_reports_each_fault_through_the_real_nvidia_smi(make_lab):
    lab = make_lab(hgx="nvswitch", volta="volta", new="current", cluster=False)
    hgx, volta, new = map(lab.node, ("hgx", "volta", "new"))
    report = play(lab, "audit", rollout_fail_on="never")
    assert [health(report, host) for host in ("hgx", "volta", "new")] == [set()] * 3
    for fault in ("ecc-errors", "remap-failed", "reset-required", "pcie-narrow", "nvlink-down", "xid"):
        hgx.fault(fault)
    for fault in ("ecc-errors", "remap-pending", "cuda-crashes"):
        volta.fault(fault)
    new.write("/etc/modules-load.d/rdma.conf", "nvidia-peermem\n")
    new.sh(f'systemd-run --unit=monitor --service-type=exec python3 -c "{HOLD_OPEN}"')
    report = play(lab, "audit", rollout_fail_on="never")
    of_memory = {"gpu-ecc-errors", "gpu-row-remap"}
    assert health(report, "hgx") - of_memory == {
        "gpu-recovery-action",
        "gpu-pcie-narrow",
        "gpu-nvlink-degraded",
        "gpu-fatal-xid",
    }
    assert health(report, "volta") == {*of_memory, "cuda-does-not-start"}
    assert of_memory < health(report, "hgx")
    assert health(report, "new") == {"gpudirect-module-not-loaded", "gpu-held-open"}
    assert "nvidia_peermem is listed for boot" in message(report, "gpudirect-module-not-loaded")
    assert message(report, "gpu-held-open").startswith("GPU 0000:2a:00.0 is held open by python3")
    new.sh("modprobe nvidia-peermem; systemctl stop monitor")
    assert health(play(lab, "audit", "--limit=new", rollout_fail_on="never"), "new") == set()


def test_debians_real_libcuda_has_every_call_and_finds_no_gpu_where_nvidia_smi_does(make_lab):
    lab = make_lab(gpu1="current", cluster=False)
    node = lab.node("gpu1")
    (node.directory / "machine/libcuda").write_bytes(real_packages.libcuda().read_bytes())
    node.sh("cat /opt/lab/machine/libcuda > /usr/lib/x86_64-linux-gnu/libcuda.so.1; nvidia-smi")
    result = lab.run("ansible", "gpu1", "--module-name=gpufleet.rollout.node_verify", "--args=cdi=false")
    checks = json.loads(result.stdout[result.stdout.index("=> {") + 3 :])["checks"]
    (failed,) = (check for check in checks if check["status"] == "failed")
    assert failed["name"] == "cuda"
    assert "cuInit fails with CUDA_ERROR_" in failed["message"]
