"""A change of driver loses nothing that the user installed, or else is refused. So does its rollback."""

import json

import pytest

from tests.integration.rollout.support import play
from tests.lab.packages.model import KERNEL_IN_NAMES, Package
from tests.lab.packages.system import NEWER_KERNEL

OLD, BELOW_FLOOR, R580, R595, R620 = "535.261.03", "580.173.02", "580.178.04", "595.91.07", "620.70.06"
HEADERS = "linux-headers-generic"


def test_patch_upgrade_stays_in_canonicals_plain_family_with_nvenc_gl_and_32_bit(boot):
    gpu = boot("ubuntu-bare")
    gpu.sh("dpkg --add-architecture i386")
    gpu.install(f"{HEADERS} nvidia-driver-580-open libnvidia-compute-580:i386", BELOW_FLOOR)
    names, before = set(gpu.packages()), gpu.everything()
    gpu.change_with_journal(R580)
    assert set(gpu.packages()) ^ names == {f"nvidia-firmware-580-{version}" for version in (BELOW_FLOOR, R580)}
    assert gpu.sh("dpkg-query -W -f '${Version}' libnvidia-compute-580:i386").startswith(R580)
    assert (gpu.driver_builds(), gpu.manual(), gpu.autoremovable()) == ({R580}, before[1], set())
    assert gpu.offer()["versions"]["distro"] == [OLD, BELOW_FLOOR, R580]
    gpu.roll_back()
    assert gpu.everything() == before


def test_branch_change_renames_every_package_and_keeps_its_mark(boot):
    gpu = boot("ubuntu-canonical")
    gpu.sh("dpkg --add-architecture i386; apt-mark manual libnvidia-encode-535-server")
    gpu.install("libnvidia-compute-535-server:i386")
    before = gpu.everything()
    assert gpu.change_with_journal(R580)["dropped"] == []
    assert {name for name in gpu.manual() if "nvidia" in name and "-server" in name} == {
        "nvidia-driver-580-server-open",
        "libnvidia-encode-580-server",
        "libnvidia-compute-580-server:i386",
    }
    assert {"libnvidia-gl-580-server", "libnvidia-decode-580-server"} <= gpu.packages().keys()
    assert gpu.autoremovable() == set()
    gpu.roll_back()
    assert gpu.everything() == before


def test_removing_a_retired_branchs_stub_leaves_nothing_to_autoremove(boot):
    gpu = boot("ubuntu-bare")
    gpu.install(f"{HEADERS} nvidia-driver-570-server-open", R580)
    before = gpu.everything()
    result = gpu.change_with_journal("580.173.02")
    assert gpu.autoremovable() == set()
    assert "nvidia-driver-580-server-open" in gpu.manual()
    assert (result["dropped"], gpu.driver_builds()) == ([], {BELOW_FLOOR})
    gpu.roll_back()
    assert gpu.everything() == before
    assert gpu.facts()["driver"]["in_lockstep"]


def test_stub_and_the_driver_behind_it_can_be_brought_to_that_same_version(boot):
    gpu = boot("ubuntu-bare")
    gpu.install(f"{HEADERS} nvidia-driver-570-server-open", R580)
    gpu.run("driver", version=R580)
    assert gpu.autoremovable() == set()


def test_prebuilt_metapackage_a_kernel_behind_blocks_until_that_kernel_is_installed(boot):
    gpu = boot("ubuntu-prebuilt")
    meta = "linux-modules-nvidia-535-server-generic-6.8"
    gpu.install(f"{meta} linux-modules-nvidia-535-server-generic-")
    message = gpu.refusal("driver", version=R580)
    assert meta in message
    assert "Install the newest kernel first" in message
    assert gpu.offer()["losses"]["distro"] == {version: [meta] for version in (BELOW_FLOOR, R580, R595)}
    assert meta in play(gpu.lab, "plan", succeeds=False, rollout_cluster=False)["output"]

    gpu.install(f"linux-image-{NEWER_KERNEL}")
    assert gpu.offer()["losses"] == {}
    gpu.run("driver", version=R580)
    modules = {name for name in gpu.packages() if name.startswith("linux-modules")}
    series = ("generic-6.8", KERNEL_IN_NAMES, NEWER_KERNEL)
    assert modules == {f"linux-modules-nvidia-580-server-open-{name}" for name in series}
    assert modules & gpu.manual() >= {"linux-modules-nvidia-580-server-open-generic-6.8"}
    assert gpu.sh(f"modinfo -k {NEWER_KERNEL} -F version nvidia") == R580


def test_32_bit_library_that_the_other_source_lacks_blocks_the_change(boot):
    gpu = boot("ubuntu-canonical")
    gpu.sh("dpkg --add-architecture i386")
    gpu.install("libnvidia-compute-535-server:i386")
    assert "libnvidia-compute-535-server:i386" in gpu.refusal("driver", version=R580, source="nvidia")
    losses = gpu.offer()["losses"]
    assert (losses["nvidia"][R580], "distro" in losses) == (["libnvidia-compute-535-server:i386"], False)

    gpu.sh("apt-get -y remove libnvidia-compute-535-server:i386")
    gpu.run("driver", version=R580, source="nvidia")
    features = {f"libnvidia-{name}-580" for name in ("encode", "decode", "gl")}
    assert {"nvidia-driver-580-open", *features} <= gpu.packages().keys()
    assert gpu.autoremovable() == set()


@pytest.mark.parametrize(("kind", "epoch"), [("outdated", ""), ("el", "3:")])
def test_package_without_a_successor_blocks_and_one_whose_content_moved_does_not(boot, kind, epoch):
    gpu = boot(kind)
    gpu.add_repository(
        Package("libnvidia-old", f"{epoch}{OLD}-1"),
        Package("libnvidia-new", f"{epoch}{R580}-1", provides=["libnvidia-old"], replaces=["libnvidia-old"]),
    )
    gpu.install(f"libnvidia-old-{OLD}" if kind == "el" else "libnvidia-old")
    assert "libnvidia-old" in gpu.refusal("driver", version=R595)
    losses = gpu.offer()["losses"]["nvidia"]
    assert (losses[R595], R580 in losses) == (["libnvidia-old"], False)
    gpu.run("driver", version=R580)
    assert "libnvidia-new" in gpu.manual()


def test_successor_that_cannot_be_installed_is_not_left_out(boot):
    gpu = boot("outdated")
    gpu.add_repository(Package("libnvidia-fbc1", f"{OLD}-1"), Package("libnvidia-fbc1", f"{R580}-1", ["libabsent"]))
    gpu.install("libnvidia-fbc1", OLD)
    assert "libnvidia-fbc1" in gpu.refusal("driver", version=R580)


def test_dnf_keeps_marks_and_32_bit_libraries_and_takes_the_merged_nvml_package(boot):
    gpu = boot("el")
    gpu.install("nvidia-driver-cuda-libs.i686")
    gpu.sh("dnf mark remove kmod-nvidia-latest-dkms")  # a dependency, as after `dnf install cuda-drivers`
    before = gpu.everything()
    gpu.change_with_journal(R580)
    assert f"ii nvidia-driver-cuda-libs.i686 {R580}-1.el9" in gpu.everything()[0]
    assert gpu.everything()[1:] == (before[1] - {"cuda-drivers"} | {"nvidia-open"}, set())
    assert "nvidia-driver-cuda-libs.i686" in gpu.refusal("driver", version=R595)
    gpu.roll_back()
    assert gpu.everything() == before


def test_nvidia_driver_common_takes_the_place_of_libnvidia_ml_and_gives_it_back(boot):
    gpu = boot("el")
    gpu.sh("dnf mark install libnvidia-ml")
    before = gpu.everything()
    assert gpu.change_with_journal(R620)["dropped"] == []
    assert "nvidia-driver-common" in gpu.manual()
    assert gpu.reboot_into() == R620
    gpu.roll_back()
    assert gpu.everything() == before


def precompiled(gpu):
    gpu.sh("dnf mark install nvidia-driver-cuda nvidia-driver")
    gpu.sh("dnf -y module reset nvidia-driver; dnf -y module enable nvidia-driver:535")
    gpu.sh(f"rpm -e --nodeps cuda-drivers kmod-nvidia-latest-dkms dkms; dnf -y install 'kmod-nvidia-{OLD}-*'")
    return gpu


def test_rhel_keeps_precompiled_modules(boot):
    gpu = precompiled(boot("el"))
    before = gpu.everything()
    result = gpu.change_with_journal(R580)
    (module,) = (name for name in gpu.packages() if "dkms" in name or name.startswith("kmod-nvidia"))
    assert module.startswith(f"kmod-nvidia-{R580}-")
    assert (result["flavor"], gpu.offer()["versions"]["nvidia"]) == ("proprietary", [OLD, R580])
    assert "stream=580\n" in gpu.node.read("/etc/dnf/modules.d/nvidia-driver.module")
    assert gpu.reboot_into() == R580
    assert f"kmod-nvidia-{R595}-" in gpu.refusal("driver", version=R595)
    gpu.run("driver", version=R595, kernel_modules="dkms")
    assert gpu.sh("modinfo -F version nvidia") == R595
    gpu.roll_back()
    assert gpu.everything() == before
    assert gpu.sh("modinfo -F version nvidia") == OLD


def test_plan_keeps_precompiled_modules_unless_told_to_use_dkms(boot):
    gpu = precompiled(boot("el"))

    def driver_step(**variables):
        play(gpu.lab, "plan", rollout_cluster=False, **variables)
        steps = json.loads((gpu.lab.directory / "rollout-report/plan.json").read_text())["nodes"]["gpu1"]["steps"]
        return next((step["to"], step["args"]["flavor"]) for step in steps if step["component"] == "driver")

    assert driver_step() == (R580, "proprietary")
    assert driver_step(rollout_driver_modules="dkms") == ("580.196.07", "open")


def test_debians_own_driver_moves_to_nvidias_and_back(boot):
    gpu = boot("real")
    before, old = gpu.everything(), gpu.facts()["driver"]
    assert (old["source"], old["in_lockstep"], gpu.offer()["losses"]) == ("distro", True, {})
    assert gpu.change_with_journal(R580)["dropped"] == []
    debians = ("tesla", "glx", "nvidia-support", "nvidia-kernel-common", "nvidia-installer")
    assert [name for name in gpu.packages() if any(part in name for part in debians)] == []
    assert gpu.sh("find /etc/modprobe.d /etc/modules-load.d /usr/bin /usr/lib/*-gnu/ -xtype l") == ""
    assert (gpu.driver_builds(), gpu.autoremovable()) == ({R580}, before[2])
    assert gpu.reboot_into() == R580
    gpu.roll_back()
    assert gpu.everything() == before
    gpu.node.reboot()
    assert old["installed"] in gpu.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader")
