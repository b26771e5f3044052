"""The monthly job on real nodes: its hooks, its approval, its windows and its gates."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.integration.packages.machine import Machine
from tests.lab.lab import CHECKOUT
from tests.lab.packages.model import Package
from tests.lab.prometheus import Prometheus

from .support import Background, Watch, cordoned, hook, play, report_of, run_gpu_pod, statuses

HOOKS = CHECKOUT / "examples/hooks"
UNTOUCHED = dict.fromkeys(("rollout_driver", "rollout_containerd", "rollout_toolkit"), "keep")


@pytest.mark.sample
def test_an_approved_maintenance_runs_once_and_only_with_the_hooks_that_were_approved(make_lab):
    lab = make_lab(a="current")
    node, script, tasks = lab.node("a"), lab.directory / "patch.sh", lab.directory / "patch.yml"
    approved = "#!/bin/sh\necho ran >> /root/patched\ntouch /run/reboot-required\n"
    script.write_text(approved)
    tasks.write_text("- ansible.builtin.script: patch.sh\n")
    play(lab, "plan", rollout_maintenance="2027-01", rollout_after_drain="patch.yml", rollout_scan=False, **UNTOUCHED)
    assert "After the drain, as root on 1 node: patch.yml" in (lab.directory / "rollout-report/report.md").read_text()
    options, boot = {"rollout_plan": "rollout-report/plan.json", "rollout_after_drain": "patch.yml"}, node.boot_id()

    script.write_text(f"{approved}touch /root/unapproved\n")
    refused = play(lab, "upgrade", succeeds=False, **options)
    assert "The tasks of rollout_after_drain have changed since" in refused["verdict"]["headline"]

    script.write_text(approved)
    assert statuses(play(lab, "upgrade", **options)) == {"a": "done"}
    assert statuses(play(lab, "upgrade", **options)) == {"a": "current"}
    assert (node.sh("cat /root/patched /root/unapproved", check=False).stdout, cordoned(lab)) == ("ran\n", set())
    assert node.boot_id() != boot


def test_a_closed_window_and_a_firing_alert_each_hold_the_run_and_let_it_go_on(make_lab, tmp_path):
    lab = make_lab(a="current", b="current")
    with lab.network(), Prometheus().running(tmp_path) as prometheus, Watch(lab) as watch:
        opens = (datetime.now(UTC) + timedelta(seconds=150)).replace(second=0, microsecond=0)
        gate = {"name": "alerts", "url": f"http://{prometheus.address}", "query": "ALERTS", "token": "s3cr3t-t0ken"}
        options = {
            "rollout_windows": [f"{opens:%a %H:%M}-{opens + timedelta(hours=1):%H:%M} UTC"],
            "rollout_gates": [gate],
            "rollout_maintenance": "jan",
            "rollout_after_drain": hook(lab, "patch", "true"),
            **UNTOUCHED,
        }
        (tmp_path / "gates.json").write_text(json.dumps({"rollout_gates": options.pop("rollout_gates")}))
        with Background(lab, "-vvv", "-e", f"@{tmp_path}/gates.json", **options) as run:
            run.reach("Waiting for the next window")
            prometheus.metrics = 'gpu_temperature{node="elsewhere"} 95'
            prometheus.await_alerts(1)
            assert datetime.now(UTC) < opens
            run.reach("The gate alerts is closed: GpuTooHot elsewhere")
            assert (datetime.now(UTC) >= opens, watch.ever_out) == (True, set())
            prometheus.metrics = ""
            assert run.wait() == 0, run.output[-6000:]
    assert (statuses(report_of(lab)), watch.most_out) == ({"a": "done", "b": "done"}, 1)
    written = [run.output, *(file.read_text() for file in (lab.directory / "rollout-report").iterdir())]
    assert not any(gate["token"] in text for text in written)


def site_package(name, version, **more):
    return Package(name, version, files={f"/usr/share/{name}/version": version}, **more)


@pytest.mark.parametrize("kind", ["outdated", "el"])
def test_the_example_installs_security_updates_only_and_the_node_reboots_for_them(make_lab, kind):
    gpu = Machine(make_lab(gpu1=kind), kind)
    names = ("dbus-broker", "editor", "kube-tool")
    gpu.add_repository(*(site_package(name, version) for name in names for version in ("1.0-1", "3.0-1")))
    install = "dnf -y install" if kind == "el" else "apt-get update && apt-get -y install"
    gpu.sh(" ".join([install, *(name + ("-1.0" if kind == "el" else "=1.0-1") for name in names)]))
    flag = "" if kind == "el" else "touch /run/reboot-required; echo dbus-broker >> /run/reboot-required.pkgs\n"
    gpu.add_repository(
        site_package("dbus-broker", "2.0-1", installed=flag), site_package("kube-tool", "2.0-1"), security=True
    )
    gpu.node.reboot()
    gpu.lab.wait_until_ready("gpu1")
    assert gpu.facts()["reboot_requests"] == []
    boot = gpu.node.boot_id()

    report = play(
        gpu.lab,
        "upgrade",
        rollout_maintenance="jan",
        rollout_after_drain=str(HOOKS / "security-updates.yml"),
        **UNTOUCHED,
    )
    # dnf takes the newest build of a package that has a security fix.
    assert [gpu.packages()[name] for name in names] == ["3.0-1" if kind == "el" else "2.0-1", "1.0-1", "1.0-1"]
    assert (statuses(report), gpu.node.boot_id() != boot, gpu.facts()["reboot_requests"]) == (
        {"gpu1": "done"},
        True,
        [],
    )


@pytest.mark.parametrize("kind", ["outdated", "el"])
def test_the_example_upgrades_the_kubelets_package(make_lab, kind):
    gpu = Machine(make_lab(gpu1=kind), kind)
    # Both packages lead to the lab's one real kubelet.
    gpu.sh("cp /usr/bin/kubelet /opt/kubelet && umount --lazy /usr/bin/kubelet && rm /usr/bin/kubelet")
    builds = ("1.34.2-1.1", "1.34.3-1.1", "1.34.4-1.1")
    script = '#!/bin/sh\necho {} > /run/kubelet-package\nexec /opt/kubelet "$@"\n'
    gpu.add_repository(
        *(Package("kubelet", build, files={"/usr/bin/kubelet": script.format(build)}) for build in builds)
    )
    if kind == "el":
        gpu.sh("dnf -y install kubelet-1.34.2 && echo exclude=kubelet >> /etc/yum.repos.d/site.repo")
    else:
        gpu.sh("apt-get update && apt-get -y install kubelet=1.34.2-1.1 && apt-mark hold kubelet")

    too_new = gpu.lab.directory / "too-new.yml"
    too_new.write_text((HOOKS / "kubelet.yml").read_text().replace("1.34.3", "1.99.0"))
    refused = play(
        gpu.lab, "upgrade", succeeds=False, rollout_maintenance="k8s", rollout_after_drain=str(too_new), **UNTOUCHED
    )
    assert ("The API server is at 1.34" in refused["nodes"]["gpu1"]["note"], cordoned(gpu.lab)) == (True, set())

    play(gpu.lab, "upgrade", rollout_maintenance="k8s", rollout_after_drain=str(HOOKS / "kubelet.yml"), **UNTOUCHED)
    assert (gpu.sh("cat /run/kubelet-package"), "GPU 0" in run_gpu_pod(gpu.lab, "gpu1")) == (builds[1], True)
    assert kind == "el" or gpu.sh("apt-mark showhold") == "kubelet"
    # The hook would fail, if it acted in a rollback.
    assert statuses(play(gpu.lab, "rollback", rollout_after_drain=str(too_new))) == {"gpu1": "done"}


def test_a_node_with_the_operators_driver_is_rebooted_for_a_hook(make_lab):
    lab = make_lab(gpu1="operator")
    lab.run("python", "-m", "tests.lab.operator", "start", "--install", "26.3.3", cwd=CHECKOUT, check=True)
    boot, patch = lab.node("gpu1").boot_id(), hook(lab, "patch", "touch /run/reboot-required")
    report = play(lab, "upgrade", rollout_maintenance="jan", rollout_after_drain=patch, **UNTOUCHED)
    assert (statuses(report), lab.node("gpu1").boot_id() != boot, cordoned(lab)) == ({"gpu1": "done"}, True, set())
    assert "GPU 0" in run_gpu_pod(lab, "gpu1")
