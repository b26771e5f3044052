"""The driver's way from one branch to another, on real apt and dnf."""

import pytest

OLD, R580, R595 = "535.261.03", "580.178.04", "595.91.07"


@pytest.mark.parametrize(
    "kind",
    ["outdated", "ubuntu", "ubuntu-canonical", "ubuntu-prebuilt", "el"],
)
def test_stages_then_switches_branch_offline_and_stays_pinned(boot, kind):
    gpu = boot(kind)
    before = gpu.live_state()
    staged = gpu.run("driver", version=R580, download_only=True)
    assert (staged["changed"], staged["flavor"], staged["reboot_required"]) == (True, "open", False)
    assert gpu.live_state() == before

    gpu.lab.fault("repository-down")
    result = gpu.run("driver", version=R580, flavor="open", offline=True)
    assert (result["previous"], result["version"], result["reboot_required"]) == (OLD, R580, True)
    assert gpu.driver_builds() == {R580}
    again = gpu.run("driver", version="R580")
    assert (again["changed"], again["reboot_required"]) == (False, True)

    gpu.lab.fault("repository-down", on=False)
    gpu.upgrade_everything()
    assert gpu.driver_builds() == {R580}
    assert gpu.reboot_into() == R580
    assert ("dkms" in gpu.sh("modinfo -n nvidia")) == (kind not in ("ubuntu-prebuilt", "el"))


@pytest.mark.parametrize("kind", ["bare", "ubuntu-bare", "el-bare"])
def test_bare_node_gets_source_headers_and_driver_in_place_of_nouveau(boot, kind):
    gpu = boot(kind)
    result = gpu.run("driver", version=580)
    assert (result["previous"], result["version"]) == (None, "580.196.07")
    assert gpu.run("container_toolkit", version="1.20")["version"] == "1.20.1"
    assert gpu.reboot_into() == "580.196.07"
    assert gpu.sh("systemctl is-active nvidia-persistenced") == "active"
    gpu.upgrade_everything()
    facts = gpu.facts()
    assert (facts["driver"]["installed"], facts["driver"]["pinned"], facts["reboot"]["owed"]) == (
        "580.196.07",
        True,
        False,
    )


def test_check_mode_shows_the_change_and_writes_nothing(boot):
    gpu = boot("outdated")
    before = gpu.live_state()
    result = gpu.run("driver", version=R580, check=True)
    assert (result["changed"], result["reboot_required"]) == (True, True)
    assert f"-libcuda1 {OLD}-1\n" in result["output"]
    assert f"+libcuda1 {R580}-1 (pinned)\n" in result["output"]
    assert gpu.live_state() == before
    assert gpu.sh("ls -d /var/cache/gpufleet* /var/lib/gpufleet* /var/tmp/gpufleet*", check=False) == ""


@pytest.mark.parametrize("kind", ["outdated", "el"])
def test_pinning_alone_needs_no_network_reloads_nothing_and_lets_other_updates_through(boot, kind):
    gpu = boot(kind)
    if kind == "el":
        # The one thing that a pin may have to fetch is dnf's versionlock plugin.
        gpu.run("driver", version=OLD)
        gpu.sh(": > /etc/dnf/plugins/versionlock.list")
    reloads = "journalctl -b _PID=1 | grep -c Reload"
    before, count = gpu.packages(), gpu.sh(reloads, check=False)
    gpu.lab.fault("repository-down")
    result = gpu.run("driver", version=OLD)
    assert (result["changed"], result["reboot_required"]) == (True, False)
    assert (gpu.packages(), gpu.sh(reloads, check=False)) == (before, count)
    gpu.lab.fault("repository-down", on=False)
    gpu.upgrade_everything()
    assert gpu.driver_builds() == {OLD}
    assert gpu.packages()["nvidia-container-toolkit"] != before["nvidia-container-toolkit"]


def test_unattended_update_under_a_loaded_driver_requires_a_reboot(boot):
    gpu = boot("current")
    gpu.upgrade_everything()
    facts = gpu.facts()
    assert facts["driver"]["loaded"] == R580
    assert facts["driver"]["on_disk"] == facts["driver"]["libraries"] != R580
    assert facts["reboot"]["owed"]


def test_crosses_the_renaming_and_replaces_the_pinning_package(boot):
    gpu = boot("ubuntu")
    gpu.sh("apt-get update && apt-get -y install nvidia-driver-pinning-580")
    gpu.run("driver", version=R580)
    assert "nvidia-dkms-580-open" in gpu.packages()
    gpu.run("driver", version=R595)
    packages = gpu.packages()
    assert {"nvidia-dkms-open", "nvidia-open", "nvidia-driver-pinning-595"} <= packages.keys()
    assert not [name for name in packages if "580" in name]
    gpu.upgrade_everything()
    assert gpu.driver_builds() == {R595}


@pytest.mark.parametrize(("kind", "source"), [("ubuntu", "distro"), ("ubuntu-prebuilt", "nvidia")])
def test_switches_between_nvidia_and_canonical(boot, kind, source):
    gpu = boot(kind)
    assert gpu.run("driver", version=R580, source=source)["source"] == source
    # Canonical has no build of that tool, and it works with any driver.
    assert [name for name, build in gpu.packages().items() if OLD in build] in ([], ["nvidia-modprobe"])
    assert gpu.reboot_into() == R580
    assert gpu.facts()["driver"]["source"] == source


@pytest.mark.parametrize("kind", ["current", "el"])
def test_changes_flavour_and_goes_down_a_build(boot, kind):
    gpu = boot(kind)
    gpu.run("driver", version=R580, flavor="open")
    gpu.run("driver", version=R580, flavor="proprietary")
    assert gpu.sh("modinfo -F license nvidia") == "NVIDIA"
    gpu.run("driver", version="580.173.02", flavor="proprietary")
    assert gpu.driver_builds() == {"580.173.02"}


def test_fabric_manager_moves_in_lockstep_under_its_new_name(boot):
    gpu = boot("nvswitch")
    gpu.run("driver", version=R580)
    packages = gpu.packages()
    assert packages["nvidia-fabricmanager"] == packages["libnvidia-nscq"] == f"{R580}-1"
    assert gpu.driver_builds() == {R580}
    assert gpu.reboot_into() == R580
    assert gpu.sh("systemctl is-system-running --wait >/dev/null; systemctl is-active nvidia-fabricmanager") == "active"


def test_missing_or_stray_fabric_manager_is_fixed(boot):
    gpu = boot("nvswitch")
    gpu.sh("dpkg --purge nvidia-fabricmanager-535")
    assert gpu.facts()["driver"]["missing_packages"] == ["nvidia-fabricmanager"]
    gpu.run("driver", version=OLD)
    assert gpu.sh("systemctl is-enabled nvidia-fabricmanager") == "enabled"
    gpu.sh("rm /etc/apt/preferences.d/*gpufleet*; apt-get update && apt-get -y install nvidia-fabricmanager")
    assert not gpu.facts()["driver"]["in_lockstep"]
    gpu.run("driver", version=OLD)
    assert gpu.driver_builds() == {OLD}


def test_volta_gets_proprietary_modules_and_no_branch_past_its_last(boot):
    gpu = boot("volta")
    assert "Keep this node on R580" in gpu.refusal("driver", version=595)
    assert "only proprietary" in gpu.refusal("driver", version=580, flavor="open")
    assert gpu.run("driver", version=R580)["flavor"] == "proprietary"
    assert gpu.reboot_into() == R580


def test_grace_keeps_its_memory_mode_across_a_new_default_and_peermem_comes_back(boot):
    gpu = boot("grace")
    assert gpu.run("driver", version="580.173.02", cdmm=False)["reboot_required"]
    gpu.node.reboot()
    gpu.sh("rm /etc/modprobe.d/site.conf /etc/modprobe.d/zz-*; modprobe nvidia_peermem")
    gpu.run("driver", version=620)
    gpu.reboot_into()
    driver = gpu.facts()["driver"]
    assert (driver["cdmm"], driver["extra_modules"]) == (False, ["nvidia_peermem"])


def test_runs_under_a_bare_python_39(boot):
    gpu = boot("outdated", python39=True)
    assert R580 in gpu.run("package_info")["offers"]["driver"]["versions"]["nvidia"]
    gpu.run("driver", version=R580)
    gpu.run("container_toolkit", version="1.20.0")
    assert gpu.reboot_into() == R580


def test_dnf_holds_loose_dependencies_to_the_version_and_switches_the_stream(boot):
    gpu = boot("el-bare")
    # The metapackage accepts any newer driver.
    names = {"common": ["nvidia-open"], "open": [], "optional": []}
    gpu.run("driver", version=R580, package_names=names)
    assert gpu.driver_builds() == {R580}
    assert "580-open" in gpu.sh("dnf -q module list --enabled nvidia-driver")
