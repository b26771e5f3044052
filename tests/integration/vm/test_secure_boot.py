"""Secure Boot on a real kernel: each verdict of the collection is compared with what the kernel then does.

Booting is slow, so the tests share one virtual machine. They run in this order, and each fixture takes it one step on.
"""

import contextlib
from pathlib import Path

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.kernel_image import built_in_keys
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.host import Host
from tests.integration.packages.machine import Machine
from tests.integration.rollout.support import play, statuses
from tests.lab import vm
from tests.lab.vm import disk

OLD, NEW = disk.DRIVER, "580.178.04"
GPUS = ["0010:07:00.0", "0010:07:01.0"]
# MokManager asks for three of its characters at random.
PASSWORD = "00000000"
DOWN, ENTER = "\x1b[B", "\r"
UNLOAD = "modprobe --remove --all nvidia_uvm nvidia"
# The kernel reads the last signature of a module, and unpacks only this variant of xz.
SIGN = """
set -e
for module in $(modinfo -n nvidia nvidia_uvm); do
    xz --decompress $module
    /lib/modules/$(uname -r)/build/scripts/sign-file sha256 {key} {certificate} ${{module%.xz}}
    xz --check=crc32 --lzma2=dict=1MiB ${{module%.xz}}
done
"""


@pytest.fixture(scope="module")
def gpu(make_module_lab):
    lab = make_module_lab(api_only=True, cluster=False)
    machine = Machine(lab, "vm")
    machine.node = vm.boot(lab, "gpu1")
    return machine


@pytest.fixture(scope="module")
def upgrade(gpu):
    """The report of the upgrade, and the boot that it started in."""
    boot_id = gpu.node.boot_id()
    return play(gpu.lab, "upgrade", rollout_driver=NEW, rollout_toolkit="1.20.0"), boot_id


@pytest.fixture
def unloaded(gpu, upgrade):
    """The upgraded machine with its driver unloaded, so that it needs a reboot."""
    gpu.sh(UNLOAD)
    return gpu


@pytest.fixture(scope="module")
def not_validating(gpu, upgrade):
    """Turns shim's validation off as an administrator does, and boots with the module signed by an unknown key.

    That boot is once into a copy of the kernel that looks older. Gives what the collection said beforehand.
    """
    sign(gpu, "unknown")
    gpu.sh("""
        cd /boot
        for file in vmlinuz initrd.img; do cp $file-$(uname -r) $file-1.0.0-copy; done
        update-grub
        grub-reboot '1>2'
    """)
    mokutil(gpu, "--disable-validation")
    mokutil(gpu, "--timeout -1")
    said = {"facts": gpu.facts(), "precheck": gpu.attempt("node_precheck", changes=["driver", "reboot"])}
    boot_id = gpu.node.boot_id()
    gpu.sh("systemctl reboot", check=False)
    # No countdown comes before this menu, so the machine stays there until it is answered.
    gpu.node.answer("Change Secure Boot state", DOWN + ENTER)
    for _ in range(3):
        gpu.node.answer("Enter password character", PASSWORD[0] + ENTER)
    gpu.node.answer("Yes", DOWN + ENTER)
    gpu.node.answer("Reboot", ENTER)
    gpu.node.wait_until_up(after=boot_id)
    return said


def mokutil(gpu, request):
    gpu.sh(f"cd {disk.KEYS} && yes {PASSWORD} | mokutil {request}")


def sign(gpu, name):
    """Sign the driver's modules again, with a key that has the same name as DKMS's own."""
    gpu.sh(SIGN.format(key=f"{disk.KEYS}/{name}.key", certificate=f"{disk.KEYS}/{name}.der"))


def answering(gpu):
    return gpu.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader").split()


@contextlib.contextmanager
def pending(gpu, request, withdrawal):
    """A request that mokutil has filed, and that nobody has confirmed at the console yet."""
    mokutil(gpu, request)
    try:
        yield
    finally:
        mokutil(gpu, withdrawal)


def test_node_info_agrees_with_the_kernel(gpu):
    facts, running = gpu.facts(), gpu.sh("uname -r")
    assert facts["problems"] == []
    assert "Secure boot enabled" in gpu.sh("dmesg")
    assert facts["secure_boot"] is True
    assert facts["kernel"] == {"running": running, "next": running, "selectable": [running]}
    assert (facts["cgroup_version"], gpu.sh("stat -f -c %T /sys/fs/cgroup")) == (2, "cgroup2fs")
    assert (facts["boot_id"], facts["hostname"], facts["selinux"]) == (gpu.node.boot_id(), "gpu1", "disabled")
    found = [(card["address"], card["device_id"], card["bound_driver"], bool(card["uuid"])) for card in facts["gpus"]]
    assert found == [(address, "20B0", "nvidia", True) for address in GPUS]
    assert facts["driver"]["loaded"] == facts["driver"]["on_disk"] == gpu.sh("cat /sys/module/nvidia/version") == OLD
    assert not facts["reboot"]["owed"]


def test_the_key_read_from_the_kernels_image_signed_its_own_modules(gpu, tmp_path):
    kernel = gpu.sh("uname -r")
    (tmp_path / "boot").symlink_to(next(path.parent for x in disk.layers() for path in x.glob("boot/vmlinuz-*")))
    signer, serial = (gpu.sh(f"modinfo -F {field} virtio_blk") for field in ("signer", "sig_key"))
    keys = built_in_keys(Host(None, str(tmp_path)), kernel)
    assert [(key.issuer, key.serial) for key in keys] == [(signer, int(serial.replace(":", ""), 16))]


def test_an_upgrade_reboots_into_the_new_module(gpu, upgrade):
    report, first_boot = upgrade
    assert statuses(report) == {"gpu1": "done"}
    assert gpu.node.boot_id() != first_boot
    assert gpu.sh("cat /sys/module/module/parameters/sig_enforce") == "Y"
    # Out of tree, but not E for a signature that the kernel could not verify.
    assert gpu.sh("cat /sys/module/nvidia/version /sys/module/nvidia/taint").split() == [NEW, "O"]
    assert answering(gpu) == [NEW, NEW]


@pytest.mark.parametrize(
    ("change", "withdrawal", "said"),
    [
        ("--delete dkms.der", "--revoke-delete", "removed from the MOK list (see"),
        ("--reset", "--revoke-import", "removed from the MOK list (`mokutil --reset`"),
        ("--mokx --import dkms.der", "--mokx --revoke-import", "revoked"),
    ],
    ids=["delete", "reset", "revoke"],
)
def test_no_reboot_while_the_key_is_about_to_go(unloaded, change, withdrawal, said):
    with pending(unloaded, change, withdrawal):
        assert f"about to be {said}" in unloaded.attempt("boot_check", driver=NEW)["msg"]


def test_a_key_in_db_is_accepted_and_loads(unloaded):
    sign(unloaded, "db")
    assert unloaded.run("boot_check", driver=NEW)["reboot_required"]
    unloaded.sh("modprobe nvidia")
    assert answering(unloaded) == [NEW, NEW]


def test_the_wrong_key_is_refused_before_the_reboot_and_by_the_kernel(unloaded):
    gpu, boot_id = unloaded, unloaded.node.boot_id()
    sign(gpu, "unknown")
    result = gpu.lab.playbook(Path(__file__).with_name("reboot.yml"), driver=NEW)
    assert gpu.node.boot_id() == boot_id
    assert result.returncode != 0
    assert f"{gpu.sh('modinfo -F sig_key nvidia')}, which is not enrolled" in result.stdout
    assert "Key was rejected by service" in gpu.node.sh("modprobe nvidia", check=False).stderr
    with pending(gpu, "--import unknown.der", "--revoke-import"):
        assert "confirmed at the console" in gpu.attempt("boot_check", driver=NEW)["msg"]


def test_a_boot_that_stops_at_shims_menu_is_foreseen(not_validating):
    assert not_validating["facts"]["secure_boot"] is True
    (failed,) = (check for check in not_validating["precheck"]["checks"] if check["status"] == "failed")
    assert failed["name"] == "boot"
    assert "wait at the console" in failed["message"]


def test_without_validation_an_unenrolled_module_is_accepted_and_loads(gpu, not_validating):
    assert "validation is disabled in shim" in gpu.sh("mokutil --sb-state")
    assert (answering(gpu), gpu.sh("cat /sys/module/nvidia/taint")) == ([NEW, NEW], "OE")
    assert "Secure boot disabled" in gpu.sh("dmesg")
    facts = gpu.facts()
    assert facts["secure_boot"] is False
    # GRUB has used up the entry that was chosen for one boot.
    assert facts["kernel"]["next"] == gpu.sh("uname -r")
    gpu.sh(UNLOAD)
    assert gpu.run("boot_check", driver=NEW)["reboot_required"]
    with pending(gpu, "--enable-validation", "--disable-validation"):
        assert "is not enrolled" in gpu.attempt("boot_check", driver=NEW)["msg"]


def test_without_validation_the_kernel_ignores_the_mok_list(gpu, not_validating):
    assert "already enrolled" in gpu.sh(f"mokutil --test-key {disk.KEYS}/dkms.der", check=False)
    gpu.sh(f"{UNLOAD} && echo 1 > /sys/module/module/parameters/sig_enforce")
    sign(gpu, "dkms")
    assert "ignores the MOK list" in gpu.attempt("boot_check", driver=NEW)["msg"]
    assert "Key was rejected by service" in gpu.node.sh("modprobe nvidia", check=False).stderr


def test_grub_boots_the_kernel_that_node_info_named(gpu, not_validating):
    assert not_validating["facts"]["kernel"]["next"] == "1.0.0-copy"
    assert gpu.sh("cat /proc/cmdline").startswith("BOOT_IMAGE=/boot/vmlinuz-1.0.0-copy ")
