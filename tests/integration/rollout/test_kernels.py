"""New kernels, on nodes with Debian's own kernel packages, DKMS and GRUB tools."""

import pytest

from tests.lab import real_packages
from tests.lab.errors import call
from tests.lab.operator import Operator

from ..gpu_operator.support import HOST_MANAGED
from .support import Watch, cordoned, fingerprints, hook, ids, play, run_gpu_pod, statuses, waivers

INSTALL = "dpkg --skip-same-version --install /opt/lab/machine/*.deb"
UNTOUCHED = dict.fromkeys(("rollout_driver", "rollout_containerd", "rollout_toolkit"), "keep")


@pytest.fixture
def lab(make_lab):
    lab = make_lab(a="real")
    lab.old, (lab.new, packages) = real_packages.kernel(), real_packages.newer_kernel()
    call("cp", *packages, lab.node("a").directory / "machine")
    return lab


def boots(lab):
    """The kernels that GRUB has started since the first."""
    return (lab.node("a").directory / "machine/boots").read_text().split()[1:]


def assert_serves_on(lab, kernel):
    assert (lab.node("a").sh("uname -r").stdout.strip(), cordoned(lab)) == (kernel, set())
    assert "GPU 0" in run_gpu_pod(lab, "a")


def test_a_kernel_and_a_driver_patch_take_one_drain_and_one_reboot(lab):
    node = lab.node("a")
    first = play(lab, "upgrade", rollout_driver="595.91.07")
    assert (statuses(first), boots(lab)) == ({"a": "done"}, [lab.old])
    assert "driver-newer-build" in ids(play(lab, "plan", rollout_driver="595.91.07"), "a")

    monthly = {
        "rollout_maintenance": "2027-01",
        "rollout_driver": "latest",
        "rollout_after_drain": hook(lab, "kernel", INSTALL),
    }
    report = play(lab, "upgrade", **monthly)["nodes"]["a"]
    assert (report["status"], report["after"]["driver"], boots(lab)[1:]) == ("done", "595.104.02", [lab.new])
    assert [phase["name"] for phase in report["phases"]] == [
        "drain",
        "hooks",
        "packages",
        "reboot",
        "verify",
        "uncordon",
    ]
    assert_serves_on(lab, lab.new)
    assert node.sh("ls /etc/default/grub.d; grub-editenv list").stdout == ""

    before = fingerprints(lab)
    with Watch(lab) as watch:
        assert statuses(play(lab, "upgrade", **monthly)) == {"a": "current"}
    assert (fingerprints(lab), watch.ever_out) == (before, set())

    back = play(lab, "rollback")
    assert (back["nodes"]["a"]["after"]["driver"], boots(lab)[2:]) == ("595.91.07", [lab.old])
    assert_serves_on(lab, lab.old)


def test_a_bad_kernel_goes_back_and_is_tried_again(lab):
    node = lab.node("a")
    options = {**UNTOUCHED, "rollout_maintenance": "jan", "rollout_after_drain": hook(lab, "kernel", INSTALL)}

    node.fault("kernel-panics", lab.new)
    report = play(lab, "upgrade", succeeds=False, **options)
    assert (statuses(report), boots(lab)) == ({"a": "rolled_back"}, [lab.new, lab.old])
    assert f"booted kernel {lab.old}, not {lab.new}" in report["nodes"]["a"]["note"]
    assert "kernel-pending" in ids(report, "a")
    assert_serves_on(lab, lab.old)

    node.fault("kernel-panics", on=False)
    node.fault("kernel-refuses-driver", lab.new)
    report = play(lab, "upgrade", succeeds=False, **options)
    assert (statuses(report), boots(lab)[2:]) == ({"a": "rolled_back"}, [lab.new, lab.old])
    node.reboot()
    lab.wait_until_ready("a")
    assert_serves_on(lab, lab.old)
    waived = play(lab, "plan", rollout_waivers=waivers("kernel-pending"), **UNTOUCHED)
    assert waived["nodes"]["a"]["steps"] == []

    node.fault("kernel-refuses-driver", on=False)
    assert statuses(play(lab, "upgrade", **UNTOUCHED)) == {"a": "done"}
    node.reboot()
    assert boots(lab)[-2:] == [lab.new, lab.new]


def test_a_kernel_for_which_the_driver_does_not_compile_is_never_booted(lab):
    spoiler = "#if __has_include(<linux/newer.h>)\n#error an interface has changed\n#endif\n"
    lab.node("a").sh("cat >> $(echo /usr/src/nvidia*/nvidia.c)", input=spoiler)
    lab.node("a").write(f"/usr/src/linux-headers-{lab.new}/include/linux/newer.h", "")
    options = {**UNTOUCHED, "rollout_maintenance": "jan", "rollout_after_drain": hook(lab, "kernel", INSTALL)}
    assert (statuses(play(lab, "upgrade", succeeds=False, **options)), boots(lab)) == ({"a": "rolled_back"}, [])
    lab.node("a").reboot()
    lab.wait_until_ready("a")
    assert_serves_on(lab, lab.old)


def test_a_kernel_that_a_last_hook_installs_is_booted_before_the_uncordon(lab):
    no_build = f"touch /etc/dkms/no-autoinstall; {INSTALL}; rm /etc/dkms/no-autoinstall"
    report = play(
        lab, "upgrade", rollout_maintenance="jan", rollout_before_release=hook(lab, "late", no_build), **UNTOUCHED
    )
    assert (statuses(report), boots(lab)) == ({"a": "done"}, [lab.new])
    assert_serves_on(lab, lab.new)


def test_a_reboot_for_mig_mode_tries_a_new_kernel_and_keeps_it(lab):
    operator, node = Operator(lab).start(), lab.node("a")
    operator.install("26.7.0", HOST_MANAGED)
    node.fault("mig-needs-reboot")
    report = play(
        lab,
        "upgrade",
        rollout_maintenance="jan",
        rollout_after_drain=hook(lab, "kernel", INSTALL),
        rollout_waivers=waivers("kernel-pending", "node-reboot-requested"),
        rollout_sharing={"mode": "mig", "layout": {"3g.40gb": 2}},
        rollout_operator_options={"chart": str(operator.charts)},
        **UNTOUCHED,
    )
    assert (statuses(report), boots(lab), cordoned(lab)) == ({"a": "done"}, [lab.new], set())
    assert sum(operator.allocatable()["a"].values()) == 4
    node.reboot()
    assert boots(lab) == [lab.new, lab.new]
