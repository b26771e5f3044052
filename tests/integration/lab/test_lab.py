"""The lab itself: other tests prove nothing if its faults do not bite or its fakes are lenient."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.lab import Lab, LabError, base_image, wait_for
from tests.lab.packages import repositories

APT = "apt-get -qq -y -oDpkg::Options::=--force-confold"
R580 = "Package: *nvidia* cuda-* libcuda*\nPin: version 580.178.04-*\nPin-Priority: 1000\n"


@pytest.fixture
def node(make_lab):
    return make_lab(gpu1="outdated", cluster=False).node("gpu1")


def install_r580(node, packages="nvidia-open"):
    node.write("/etc/apt/preferences.d/test", R580)
    return node.sh(f"{APT} install {packages}", check=False)


def smi(node, field="driver_version"):
    """The answer for each GPU, or the exit code."""
    result = node.sh(f"nvidia-smi --query-gpu={field} --format=csv,noheader", check=False)
    return result.returncode or result.stdout.splitlines()


def test_a_new_driver_loads_only_at_boot(node):
    assert smi(node) == ["535.261.03"] * 2
    assert smi(node, "no.such.field") == 2
    install_r580(node)
    assert smi(node) == 18
    node.reboot()
    assert smi(node) == ["580.178.04"] * 2
    assert "Open Kernel Module" in node.read("/proc/driver/nvidia/version")


def test_nvidia_smi_is_debians_and_its_faults_act_at_once(node):
    assert "NVIDIA System Management Interface -- v535." in node.sh("nvidia-smi -h").stdout
    assert smi(node, "index,fabric.state") == ["0, state  N/A", "1, state  N/A"]
    node.fault("smi-unreadable", "580")
    assert smi(node, "index,mig.mode.current") == ["0, Disabled", "1, Disabled"]
    node.fault("smi-unreadable", "535")
    assert smi(node, "index,mig.mode.current") == ["0; Disabled", "1; Disabled"]
    node.fault("gpu-lost")
    assert smi(node) == 15
    assert node.sh("nvidia-smi -L", check=False).stdout.count("UUID") == 1


def test_a_metapackage_version_does_not_hold_the_driver(node):
    assert "nvidia-kernel-open-dkms (620." in node.sh("apt-get -s install nvidia-open=580.178.04-1").stdout


@pytest.mark.parametrize(
    ("fault", "value", "answer"),
    [
        ("driver-does-not-load", "580", 9),
        ("driver-does-not-load", "595", ["580.178.04"] * 2),
        ("driver-does-not-build", "580", 9),
        ("gpu-missing", "580", ["580.178.04"]),
        ("secure-boot", "", 9),
        ("secure-boot", "enrolled", ["580.178.04"] * 2),
        ("stale-initramfs", "", 18),
    ],
)
def test_a_fault_shows_after_the_reboot(node, fault, value, answer):
    node.fault(fault, value)
    install_r580(node)
    node.reboot()
    assert smi(node) == answer


def test_power_can_fail_inside_dpkg(node):
    node.fault("slow-dpkg", 60)
    node.write("/etc/apt/preferences.d/test", R580)
    node.sh(f"systemd-run {APT} install nvidia-open")
    wait_for("dpkg", lambda: node.sh("ls /run/lab/building", check=False).stdout)
    node.power_off()
    node.power_on()
    assert "half configured" in node.sh("dpkg --audit").stdout


def test_outages_begin_and_end(make_lab):
    lab = make_lab(gpu1="outdated", cluster=False, python39=True)
    node = lab.node("gpu1")
    for fault, probe in [
        (lambda on: node.fault("ssh-cut", on=on), lambda: lab.run("ansible", "gpu1", "-m", "ping")),
        (lambda on: node.fault("disk-full", on=on), lambda: node.sh("cp /bin/bash /var/copy", check=False)),
        (lambda on: lab.fault("repository-down", on=on), lambda: node.sh("apt-get download dkms", check=False)),
    ]:
        fault(True)
        assert probe().returncode != 0
        fault(False)
        assert probe().returncode == 0
    node.fault("no-return")
    before = node.boot_id()
    node.sh("systemctl reboot", check=False)
    with pytest.raises(LabError):
        wait_for("a new boot", lambda: node.sh("sleep 0.5", check=False) and node.boot_id() != before, timeout=10)
    node.fault("no-return", on=False)
    assert node.boot_id() != before


def test_hardware_limits_the_driver(make_lab):
    lab = make_lab(volta="volta", switched="nvswitch", cluster=False)
    volta, switched = lab.node("volta"), lab.node("switched")
    for node in lab.nodes:
        install_r580(node)
        node.reboot()
    assert smi(volta) == 9
    assert smi(switched, "fabric.state") == ["state  In Progress"] * 4
    install_r580(switched, "nvidia-fabricmanager")
    switched.sh("systemctl restart nvidia-fabricmanager")
    assert smi(switched, "fabric.state") == ["state  Completed"] * 4


def test_containerd_comes_from_docker_and_from_a_tarball(node):
    version, url = base_image.upstream_version("new", "containerd"), repositories.URL
    tarball = f"containerd-{version}-linux-amd64.tar.gz"
    address = f"{url}/containerd/v{version}/{tarball}"
    node.sh(f"cd /tmp && busybox wget -q {address} {address}.sha256sum")
    assert (
        version
        in node.sh(f"cd /tmp && sha256sum -c --quiet *.sha256sum && tar xf {tarball} && bin/containerd -v").stdout
    )
    node.sh(f"busybox wget -qO /etc/apt/keyrings/docker.asc {url}/docker/debian/gpg")
    source = f"deb [signed-by=/etc/apt/keyrings/docker.asc] {url}/docker/debian {base_image.SUITE} stable\n"
    node.write("/etc/apt/sources.list.d/docker.list", source)
    node.sh(f"{APT} update && {APT} install containerd.io")
    assert version in node.sh("ctr version").stdout.partition("Server:")[2]


def test_a_pod_gets_one_gpu_through_cdi_after_a_kubelet_restart(make_lab):
    lab = make_lab(gpu1="current")
    lab.node("gpu1").sh(
        "systemctl restart kubelet; until ls /var/lib/kubelet/device-plugins/nvidia-*; do sleep 1; done"
    )
    container = {
        "name": "job",
        "image": "registry.example.test/busybox:1",
        "command": ["sh", "-c", "env; nvidia-smi -L"],
    }
    container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    spec = {"restartPolicy": "Never", "containers": [container]}
    lab.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": {"spec": spec}}}
    )
    lab.kubectl("wait", "--for=condition=Complete", "--timeout=120s", "job/job")
    log = lab.kubectl("logs", "--tail=-1", "--selector=job-name=job").stdout
    assert "NVIDIA_CTK_LIBCUDA_DIR" in log
    assert log.count("UUID: GPU-") == 1


def test_nothing_is_left_after_a_crash(make_lab):
    lab = make_lab(gpu1="outdated")
    pids, cgroups = lab.processes.pids(), json.loads((lab.directory / "cgroups.json").read_text())
    lab.processes.stop("power-gpu1")
    subprocess.run([Path(repositories.__file__).parents[1] / "ctl", "down"], env=lab.environment(), check=True)
    wait_for("its processes to be reaped", lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), timeout=30)
    assert not any(Path(cgroup).exists() for cgroup in cgroups)
    assert not list(Path("/run/netns").glob(f"{lab.namespace}*"))
    assert not Lab(lab.name).directory.exists()
