"""The journal on real apt, dnf and containerd, driven by plain module calls."""

import subprocess

from tests.integration.node.support import HERE, NEW, OLD, call, play, stack
from tests.lab import wait_for

SETTINGS = "/etc/apt /etc/dnf /etc/yum.repos.d /etc/containerd /etc/cdi /etc/modprobe.d /etc/udev/rules.d"


def state(node):
    """The stack's packages, and the checksums of the files around them."""
    packages = "(dpkg-query -Wf '${db:Status-Abbrev}${Package} ${Version}\\n' | grep -v ^rc; rpm -qa | sort)"
    files = f"find {SETTINGS} -type f | sort | xargs md5sum"
    return node.sh(f"{packages} | grep -E 'nvidia|cuda|containerd|runc'; {files}").stdout.splitlines()


def new_pods_run(lab):
    lab.kubectl("delete", "pods", "--all", "--grace-period=1")
    for name in ("web", "inference"):
        lab.kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")
    wait_for(
        "the GPU pod to list its GPU", lambda: "GPU-" in lab.kubectl("logs", "deploy/inference", check=False).stdout
    )
    return True


def cut_power_in_dpkg(lab, playbook):
    node = lab.node("gpu1")
    node.fault("slow-dpkg", 120)
    with lab.popen(*lab.playbook_command(HERE / playbook), stdout=subprocess.DEVNULL) as run:
        try:
            wait_for("the module build", lambda: node.sh("test -e /run/lab/building", check=False).returncode == 0, 400)
            node.power_off()
        finally:
            run.terminate()
    node.fault("slow-dpkg", on=False)
    node.power_on()
    assert call(lab, "node_info")["node"]["packages_interrupted"]


def test_up_back_and_up_again_with_pods(make_lab):
    lab = make_lab(gpu1="outdated", workloads=True)
    node = lab.node("gpu1")
    original = state(node)
    play(lab, "up")
    assert stack(lab) == NEW
    assert "version = 3" in node.read("/etc/containerd/config.toml")
    assert new_pods_run(lab)

    lab.fault("repository-down")
    play(lab, "back")
    lab.fault("repository-down", on=False)
    assert (stack(lab), state(node)) == (OLD, original)
    assert new_pods_run(lab)
    assert node.sh("setpriv --reuid=65534 ls /var/lib/gpufleet-rollout/backups", check=False).returncode != 0

    play(lab, "up")
    assert stack(lab) == NEW
    assert new_pods_run(lab)
    assert node.sh("ls /var/lib/gpufleet-rollout/backups").stdout == "2\n"


def test_power_cuts_in_dpkg_on_the_way_up_and_on_the_way_back(make_lab):
    lab = make_lab(gpu1="outdated", cluster=False)
    original = state(lab.node("gpu1"))
    cut_power_in_dpkg(lab, "up.yml")
    cut_power_in_dpkg(lab, "back.yml")
    assert "cut short" in call(lab, "node_journal", state="restored", fails=True)["msg"]
    play(lab, "back")
    assert (stack(lab), state(lab.node("gpu1"))) == (OLD, original)

    cut_power_in_dpkg(lab, "up.yml")
    play(lab, "up", "--skip-tags=stage")
    assert stack(lab) == NEW


def test_up_and_back_with_dnf(make_lab):
    lab = make_lab(gpu1="el", cluster=False)
    original = state(lab.node("gpu1"))
    play(lab, "up")
    assert stack(lab) == NEW
    play(lab, "back")
    assert (stack(lab), state(lab.node("gpu1"))) == (OLD, original)
