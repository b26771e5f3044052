"""Hardware and package sets that the lab does not have."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.action.driver import choose_flavor
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver import driver_facts, reboot_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.boot import check_boot
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.catalog import Catalog
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.install import ensure_driver
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.names import package_names
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.resolve import Target, resolve
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.settings import boot_settings
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages import (
    Request,
    Staged,
    Transaction,
    package_manager,
)
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.apt_index import AptIndex
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.delivery import Mode
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.dnf_index import DnfIndex
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.system import System
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from tests.unit.node.fake_host import KERNEL, FakeHost

R580, R595 = "580.178.04", "595.91.07"
DRIVER = {"nvidia-dkms-580-open": f"{R580}-1ubuntu1", "libnvidia-compute-580": f"{R580}-1ubuntu1"}


def node(tmp_path, installed=DRIVER, gpu="2330", on_disk=R580, libraries=R580, signer=""):
    host = FakeHost(tmp_path).with_os("ubuntu", "24.04").with_gpus(gpu).with_driver(R580).program("apt-get")
    rows = {"dpkg": "1.22", **installed}.items()
    host.program(
        "dpkg-query", "".join(f"{name}\tamd64\t{version}\tinstall ok installed\tx\n" for name, version in rows)
    )
    host.program("modinfo", f"filename: /m/nvidia.ko\nversion: {on_disk}\nlicense: Dual MIT/GPL\nsigner: {signer}\n")
    host.put(f"/boot/vmlinuz-{KERNEL}")
    return host.symlink("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1", f"libnvidia-ml.so.{libraries}")


def read(host):
    system = System(host)
    return system, package_manager(host, system.os)


def facts(host):
    system, packages = read(host)
    driver = driver_facts(host, packages, system)
    return driver, reboot_facts(host, system, driver)


def catalog(host, offered):
    """Over a real index, whose apt answers with these (name, version) pairs."""
    stanzas = "".join(f"Package: {name}\nVersion: {version}\nFilename: f\n\n" for name, version in offered)
    host.program("apt-cache", lambda argv: stanzas if "show" in argv else "\n".join(name for name, _ in offered))
    system, packages = read(host)
    packages.installed()
    return Catalog(AptIndex(packages, "/index", []), system, "nvidia", package_names(system.os, "nvidia"), False)


def with_nvlink5(host):
    return host.put("/sys/class/infiniband/mlx5_0/device/vpd", "SW_MNG")


def test_tools_and_other_nvidia_software_do_not_count_as_the_driver(tmp_path):
    others = {
        "nvidia-settings": "510.47.03-0ubuntu4",
        "nvidia-firmware-580-580.95.05": "580.95.05-0ubuntu1",
        "nvidia-container-toolkit": "1.20.0-1",
        "libnvidia-egl-wayland1": "1:1.1.13-1",
        "nvidia-fs-dkms": "2.26.6-1",
    }
    driver, reboot = facts(node(tmp_path, {**DRIVER, **others}))
    assert (driver["installed"], driver["in_lockstep"], reboot["owed"]) == (R580, True, False)
    assert driver["packages"].keys() == {*DRIVER, "nvidia-settings", "nvidia-firmware-580-580.95.05"}


def test_fabric_manager_of_the_same_branch_is_not_in_lockstep(tmp_path):
    driver, _ = facts(node(tmp_path, {**DRIVER, "nvidia-fabricmanager": "580.173.02-1"}))
    assert (driver["installed"], driver["in_lockstep"]) == (R580, False)


@pytest.mark.parametrize("marked", [True, False])
def test_runfile_driver_beside_a_packaged_fabric_manager(tmp_path, marked):
    host = node(tmp_path, {"nvidia-fabricmanager": f"{R580}-1"})
    if marked:
        host.put("/usr/bin/nvidia-uninstall")
    assert facts(host)[0]["owner"] == "runfile"


@pytest.mark.parametrize(
    ("state", "reason"),
    [({"on_disk": R595, "libraries": R595}, f"{R595} is on disk"), ({"libraries": R595}, f"libraries are {R595}")],
)
def test_required_reboot_is_found_without_nvidia_smi(tmp_path, state, reason):
    assert reason in facts(node(tmp_path, **state))[1]["reasons"][0]


def test_no_reboot_into_a_module_that_its_libraries_do_not_match(tmp_path):
    with pytest.raises(RolloutError, match=f"would load driver {R580} under libraries of {R595}"):
        check_boot(*read(node(tmp_path, libraries=R595)), None, None, False)


def test_no_reboot_into_the_wrong_version_or_flavour(tmp_path):
    host = node(tmp_path)
    with pytest.raises(RolloutError, match=f"would load driver {R580}, not 595"):
        check_boot(*read(host), find_version("595"), None, False)
    with pytest.raises(RolloutError, match="would load the open module"):
        check_boot(*read(host), find_version("580"), "proprietary", False)


def test_no_reboot_into_an_unsigned_module_where_the_kernel_enforces_signatures(tmp_path):
    host = node(tmp_path, on_disk=R595, libraries=R595).put("/sys/module/module/parameters/sig_enforce", "Y\n")
    with pytest.raises(RolloutError, match="it is not signed"):
        check_boot(*read(host), None, None, False)


def test_initramfs_that_stays_stale_is_rebuilt_once_and_then_explained(tmp_path):
    host = node(tmp_path, on_disk=R595, libraries=R595).put(f"/boot/initrd.img-{KERNEL}").put("/var/tmp/.keep")
    host.program("lsinitramfs", "usr/lib/modules/x/nvidia.ko.zst\n").program("update-initramfs")
    with pytest.raises(RolloutError, match="even after a rebuild"):
        check_boot(*read(host), None, None, False)
    assert host.ran("update-initramfs") == [["-u", "-k", KERNEL]]


def test_nvlink5_needs_its_subnet_manager_and_module(tmp_path):
    host = with_nvlink5(node(tmp_path, gpu="2901"))
    assert facts(host)[0]["missing_packages"] == ["nvidia-fabricmanager", "libnvidia-nscq", "nvlsm", "infiniband-diags"]
    assert "ib_umad\n" in boot_settings(host, System(host))["/etc/modules-load.d/gpufleet-rollout.conf"]
    fabric = [(name, f"{R580}-1") for name in ("nvidia-fabricmanager", "libnvidia-nscq", "nvidia-imex")]
    offered = [*DRIVER.items(), *fabric, ("nvlsm", "2025.10.14-1"), ("infiniband-diags", "50.0-2")]
    selection = catalog(host, offered).select(find_version(R580), "open")
    assert selection.required.keys() == {*DRIVER, "nvidia-fabricmanager", "libnvidia-nscq", "nvlsm", "infiniband-diags"}
    assert (selection.optional, selection.lacking) == ({"nvidia-imex": f"{R580}-1"}, [])


@pytest.mark.parametrize(("gpu", "installed"), [("2941", {}), ("2330", {"nvidia-imex-570": "570.211.01-1"})])
def test_only_builds_with_imex_are_offered_where_it_is_needed_or_in_use(tmp_path, gpu, installed):
    newer = [("nvidia-dkms-open", f"{R595}-1ubuntu1"), ("libnvidia-compute", f"{R595}-1ubuntu1")]
    offered = [*DRIVER.items(), ("nvidia-imex", f"{R580}-1"), *newer]
    found = catalog(node(tmp_path, {**DRIVER, **installed}, gpu), offered)
    assert [version.text for version in found.versions(["open"])] == [R580]
    assert "matching nvidia-imex" in str(found.near_miss(find_version("595"), "open"))


def test_canonicals_build_of_the_same_name_is_not_taken_for_nvidias(tmp_path):
    theirs = [(name, "580.196.07-0ubuntu0.24.04.1") for name in DRIVER]
    assert [v.text for v in catalog(node(tmp_path), [*DRIVER.items(), *theirs]).versions(["open"])] == [R580]


@pytest.mark.parametrize("override", [{"opne": []}, {"open": ["{0}"]}, {"open": ["-oEvil"]}, {"open": {"a": 1}}])
def test_bad_package_names_are_refused(override):
    with pytest.raises(RolloutError, match="package_names"):
        package_names({"id": "debian", "family": "debian"}, "nvidia", override)


@pytest.mark.parametrize(
    ("gpu", "installed", "chosen"),
    [("2330", "proprietary", "proprietary"), ("2901", "proprietary", "open"), ("1DB6", "open", "proprietary")],
)
def test_installed_flavour_is_kept_only_where_it_drives_the_gpus(gpu, installed, chosen):
    driver = {"installed": R580, "on_disk_flavor": installed, "packages": DRIVER}
    facts = {"gpus": [{"device_id": gpu}], "driver": driver}
    assert choose_flavor(load_matrix(), facts, find_version("580"), "auto") == chosen


@pytest.mark.parametrize("name", ["nvidia", "nvidia-open"])
def test_no_reboot_into_a_module_signed_with_a_key_that_is_not_enrolled(tmp_path, name):
    host = node(tmp_path, on_disk=R595, libraries=R595, signer="DKMS module signing key")
    host.put("/sys/module/module/parameters/sig_enforce", "Y\n").put(f"/var/lib/dkms/{name}/{R595}/source")
    host.put("/var/lib/dkms/mok.pub").program("mokutil", "/var/lib/dkms/mok.pub is not enrolled\n")
    with pytest.raises(RolloutError, match="is not enrolled"):
        check_boot(*read(host), None, None, False)


def test_a_module_that_was_not_built_is_asked_of_dkms_by_the_name_of_its_source(tmp_path):
    host = node(tmp_path).put(f"/usr/src/nvidia-srv-{R595}/dkms.conf").program("dkms")
    system, packages = read(host)
    transaction = Transaction(Request("driver", {}), {}, [])
    packages.require_staged = lambda *_: Staged(transaction, find_version(R595), "/s", {}, {}, {"flavor": "open"})
    params = {"version": R595, "flavor": "open", "source": "keep", "kernel_modules": "auto"}
    with pytest.raises(RolloutError, match=f"/var/lib/dkms/nvidia-srv/{R595}/"):
        ensure_driver(system, packages, {**params, "package_names": None, "cdmm": None}, Mode(offline=True))
    assert host.ran("dkms") == [["install", "--force", "-m", "nvidia-srv", "-v", R595, "-k", KERNEL]]


def test_debians_name_for_the_open_module_is_known(tmp_path):
    host = node(tmp_path).put("/etc/nvidia/current/nvidia-modprobe.conf")
    host.put(f"/lib/modules/{KERNEL}/modules.dep", "updates/dkms/nvidia-current-open.ko.xz:\n")
    found = f"version: {R580}\nlicense: Dual MIT/GPL\n"
    host.program("modinfo", lambda argv: found if "nvidia-current-open" in argv else (1, "", "not found"))
    assert facts(host)[0]["on_disk"] == R580


def test_the_signatures_of_prebuilt_modules_belong_to_the_driver(tmp_path):
    prebuilt = {f"linux-{part}-{KERNEL}": "6.12.0-1.1" for part in ("modules-nvidia-580-server", "signatures-nvidia")}
    assert facts(node(tmp_path, {**DRIVER, **prebuilt}))[0]["packages"].keys() == {*DRIVER, *prebuilt}


def dnf_arguments(tmp_path, more):
    """What dnf is asked for R580 on a bare RHEL node, where (name, version, release) in `more` are on offer too."""
    rows = [(name, R580, "1.el9") for name in ("nvidia-driver-cuda", "kmod-nvidia-open-dkms")]
    listing = "".join(f"{name}|0|{version}|{release}|x86_64|r\n" for name, version, release in [*rows, *more])
    host = FakeHost(tmp_path).with_os("rhel", "9.5").put("/proc/sys/kernel/osrelease", "5.14.0-503.el9_5.x86_64")
    host.put("/lib/modules/5.14.0-503.el9_5.x86_64/build").program("rpm")
    system, packages = read(host.program("dnf", lambda argv: listing if "repoquery" in argv else ""))
    target = Target(find_version(R580), "open", "nvidia", package_names(system.os, "nvidia"), False)
    resolve(DnfIndex(packages, "/index", []), system, target)
    return host.ran("dnf")[-1]


def test_dkms_does_not_bring_a_newer_kernel_on_rhel(tmp_path):
    offered = [("kernel-devel-matched", "5.14.0", release) for release in ("503.el9_5", "570.el9_6")]
    assert "kernel-devel-matched-5.14.0-503.el9_5" in dnf_arguments(tmp_path, offered)


def test_a_repository_with_thousands_of_builds_fits_dnfs_command_line(tmp_path):
    arguments = dnf_arguments(tmp_path, [("kmod-nvidia-open-dkms", "570.86.15", f"{n}.el9") for n in range(4000)])
    lists = [item.removeprefix("--setopt=excludepkgs=") for item in arguments if "excludepkgs=" in item]
    hidden = ",".join(lists).split(",")
    assert (len(set(hidden)), hidden[0], hidden.count("")) == (4001, "", 1)
    assert max(map(len, arguments)) < 128 << 10


def test_r615_has_no_proprietary_modules():
    facts = {"gpus": [{"device_id": "2330"}], "driver": {"installed": R580, "on_disk_flavor": None, "packages": DRIVER}}
    assert choose_flavor(load_matrix(), facts, find_version("610"), "proprietary") == "proprietary"
    with pytest.raises(RolloutError, match="R615 takes only open modules"):
        choose_flavor(load_matrix(), facts, find_version("615"), "proprietary")


@pytest.mark.parametrize(
    ("smi", "module"),
    [("nvidia-smi", "nvidia-kernel-dkms"), ("nvidia-tesla-535-smi", "nvidia-tesla-535-kernel-dkms")],
    ids=["550", "tesla-535"],
)
def test_both_of_debians_families_have_successors_at_nvidia(tmp_path, smi, module):
    """The installed names are those that apt gives a Debian 13 node."""
    is_tesla = "tesla" in smi
    infix, build = ("tesla-535-", "535.274.02-1") if is_tesla else ("", "550.163.01-2")
    libraries = [f"libnvidia-{infix}{name}" for name in ("ml1", "cfg1", "ptxjitcompiler1", "encode1")]
    support = [f"nvidia-{infix}alternative", f"nvidia-{infix}kernel-support", "nvidia-legacy-check"]
    installed = dict.fromkeys([smi, module, "libnvidia-tesla-535-cuda1" if is_tesla else "libcuda1"], build)
    installed |= dict.fromkeys([*libraries, *support], build) | {"glx-alternative-nvidia": "1.2.2"}
    names = ["nvidia-driver-cuda", "nvidia-kernel-open-dkms", "libcuda1"]
    names += [name.replace(infix, "") for name in libraries]

    def losses(directory, offered):
        host = node(tmp_path / directory, installed).with_os("debian", "13")
        found = catalog(host, [(name, f"{R595}-1") for name in offered])
        return found.losses(found.select(find_version(R595), "open"))

    assert losses("whole", names) == []
    assert losses("without-nvenc", names[:-1]) == [libraries[-1]]


def test_a_patch_upgrade_keeps_r620s_metapackage_for_fabric_manager(tmp_path):
    def driver(version):
        names = ("nvidia-dkms-open", "libnvidia-compute", "libnvidia-fmdrv1", "libnvidia-nscq")
        return dict.fromkeys(names, f"{version}-1ubuntu1")

    manager = {"nvidia-fabricmanager": "620-1", "nvidia-fabricmanager-direct": "2.0.0.rel106-1"}
    host = node(tmp_path, driver("620.70.06") | manager).put("/proc/driver/nvidia-nvswitch/devices/x")
    offered = catalog(host, [*driver("620.70.06").items(), *driver("620.80.01").items(), *manager.items()])
    selection = offered.select(find_version("620.80.01"), "open")
    assert (selection.successors["nvidia-fabricmanager"], "nvidia-fabricmanager" in selection.replaces) == (
        "620-1",
        False,
    )
