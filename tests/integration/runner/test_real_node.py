"""A job of ansible-runner on a node with real packages and services."""

import yaml

from tests.integration.rollout.support import assert_new, cordoned, report_of, statuses
from tests.lab import wait_for

from .job import Job

SECRET = "Zq8w"


def leaks(job):
    """Events hold each task's whole result, at any verbosity."""
    files = [path for path in job.artifacts.rglob("*") if path.is_file()]
    assert len(files) > 50
    return [path.read_text()[:2000] for path in files if SECRET in path.read_text()]


def test_a_job_that_is_cancelled_in_dpkg_is_resumed_and_no_secret_reaches_its_events(make_lab):
    lab = make_lab(gpu1="outdated")
    node = lab.node("gpu1")
    auth = '[plugins."io.containerd.grpc.v1.cri".registry.configs."mirror.example.test".auth]'
    node.write(
        "/etc/containerd/config.toml", f'{node.read("/etc/containerd/config.toml")}{auth}\npassword = "{SECRET}"\n'
    )
    node.sh("rm /etc/apt/sources.list.d/cuda-* /etc/apt/sources.list.d/nvidia-*")
    inventory = yaml.safe_load(lab.inventory.read_text())
    for entry in inventory["all"]["vars"]["rollout_repositories"].values():
        entry["url"] = entry["url"].replace("//", f"//ops:{SECRET}@")
    lab.inventory.write_text(yaml.safe_dump(inventory))

    node.fault("slow-dpkg", 10)
    job = Job(lab)
    job.reach("dpkg", lambda: node.sh("test -e /run/lab/building", check=False).returncode == 0)
    job.cancel()
    wait_for("the last report", lambda: "stale_after" not in report_of(lab), timeout=30)
    assert (statuses(report_of(lab)), cordoned(lab)) == ({"gpu1": "in_progress"}, {"gpu1"})
    assert "half changed: gpu1." in report_of(lab)["verdict"]["headline"]
    assert leaks(job) == []

    node.fault("slow-dpkg", on=False)
    rerun = Job(lab)
    assert rerun.wait() == "successful", rerun.output[-6000:]
    assert leaks(rerun) == []
    assert node.sh("dpkg --audit").stdout == ""
    assert_new(lab, "gpu1")
