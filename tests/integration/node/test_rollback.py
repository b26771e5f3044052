"""The journal on real apt, dnf and containerd, driven by plain module calls."""

import json
import re
import subprocess

import pytest

from tests.integration.node.support import HERE, call, new_stack, old_stack, play, stack
from tests.lab import wait_for

SETTINGS = "/etc/apt /etc/dnf /etc/yum.repos.d /etc/containerd /etc/cdi /etc/modprobe.d /etc/udev/rules.d"


def state(node):
    """The stack's packages, and the checksums of the files around them."""
    packages = "(dpkg-query -Wf '${db:Status-Abbrev}${Package} ${Version}\\n' | grep -v ^rc; rpm -qa | sort)"
    # dnf's plugin for pins stays once it is installed.
    files = f"find {SETTINGS} -type f ! -name versionlock.conf | sort | xargs md5sum"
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
            wait_for(
                "the module build", lambda: node.sh("test -e /run/lab/building", check=False).returncode == 0, 600, 1
            )
            node.power_off()
        finally:
            run.terminate()
    node.fault("slow-dpkg", on=False)
    node.power_on()
    assert node.sh("dpkg --audit", check=False).stdout


@pytest.fixture(scope="module")
def upgraded(make_module_lab):
    """A node with pods and a bare Python 3.9 after its upgrade, and its state before."""
    lab = make_module_lab(gpu1="outdated", workloads=True, python39=True)
    original = state(lab.node("gpu1"))
    play(lab, "up")
    return lab, original


def test_every_node_module_does_its_work_under_a_bare_python_39(upgraded):
    lab, node = upgraded[0], upgraded[0].node("gpu1")
    host = json.loads(lab.run("ansible-inventory", "--host", "gpu1").stdout)
    python = host["ansible_python_interpreter"]
    assert node.sh(f"{python} -V").stdout.startswith("Python 3.9.")
    for library in ("yaml", "packaging", "tomli", "apt"):
        assert node.sh(f"{python} -c 'import {library}'", check=False).returncode != 0
    offers = call(lab, "package_info", components=["driver"], repositories=host["rollout_repositories"])["offers"]
    assert new_stack()[0] in offers["driver"]["versions"]["nvidia"]
    assert stack(lab) == new_stack()
    assert "failed" not in {check["status"] for check in call(lab, "node_precheck", changes=["cdi"])["checks"]}

    modules = HERE.parents[2].glob("plugins/modules/*.py")
    on_nodes = {path.stem for path in modules if "module_utils.node." in path.read_text()}
    assert on_nodes == set(re.findall(r"gpufleet\.rollout\.(\w+)\[", node.sh("journalctl").stdout))


def test_back_through_a_power_cut_and_up_again_with_pods(upgraded):
    lab, original = upgraded
    node = lab.node("gpu1")
    assert "version = 3" in node.read("/etc/containerd/config.toml")
    assert new_pods_run(lab)

    lab.fault("repository-down")
    cut_power_in_dpkg(lab, "back.yml")
    assert "was interrupted" in call(lab, "node_journal", state="restored", fails=True)["msg"]
    play(lab, "back")
    lab.fault("repository-down", on=False)
    assert (stack(lab), state(node)) == (old_stack(), original)
    assert new_pods_run(lab)
    assert node.sh("setpriv --reuid=65534 ls /var/lib/gpufleet-rollout/backups", check=False).returncode == 2

    play(lab, "up")
    assert stack(lab) == new_stack()
    assert new_pods_run(lab)
    assert node.sh("ls /var/lib/gpufleet-rollout/backups").stdout == "2\n"


def test_back_from_an_upgrade_that_lost_power_in_dpkg(make_lab):
    lab = make_lab(gpu1="outdated", cluster=False)
    original = state(lab.node("gpu1"))
    cut_power_in_dpkg(lab, "up.yml")
    play(lab, "back")
    assert (stack(lab), state(lab.node("gpu1"))) == (old_stack(), original)


def test_up_and_back_with_dnf(make_lab):
    lab = make_lab(gpu1="el", cluster=False)
    original = state(lab.node("gpu1"))
    play(lab, "up")
    assert stack(lab) == new_stack()
    play(lab, "back")
    assert (stack(lab), state(lab.node("gpu1"))) == (old_stack(), original)
