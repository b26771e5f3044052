"""Whether boot_check allows a reboot into a module, given its signature."""

import gzip
import hashlib
import lzma
import struct
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.resolve import _require_vendors_key
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.system import System
from tests.lab.guest.mokutil import signature_list
from tests.unit.node.fake_host import KERNEL
from tests.unit.node.secure_boot_node import MODULE, SecureBootNode, make_keys


@pytest.fixture
def node(tmp_path):
    return SecureBootNode(tmp_path)


@pytest.fixture
def keys():
    return make_keys()


def test_only_the_enrolled_key_counts_not_its_name(node, keys):
    assert node.refusal() == ""
    refusal = node.signed_by("other").refusal()
    assert f"{keys['other'].sig_key}, which is not enrolled" in refusal


def test_a_module_signed_by_hand_needs_no_dkms_key(node, keys):
    node.set(MokListRT=keys["no name"].listed).program("mokutil", "/var/lib/dkms/mok.pub is not enrolled\n")
    assert node.signed_by("no name").refusal() == ""


def test_an_unsigned_module_is_refused(node):
    assert "it is not signed" in node.signed_by(None).refusal()
    assert "rollout_driver_source: distro" in node.refusal()


def test_nvidia_uvm_must_pass_too(node):
    node.put(MODULE.replace("nvidia.ko", "nvidia-uvm.ko"))
    assert node.signed_by("dkms", uvm="dkms").refusal() == ""
    assert "nvidia-uvm.ko.xz is signed by" in node.signed_by("dkms", uvm="other").refusal()


def test_a_long_mok_list_is_read_to_its_end(node, keys):
    node.signed_by("other").set(MokListRT1=keys["other"].listed)
    assert node.refusal() == ""
    node.put("/sys/firmware/efi/mok-variables/MokListRT", keys["ca"].listed + keys["vendor"].listed)
    assert node.signed_by("vendor").refusal() == ""


@pytest.mark.parametrize(
    "damage", [b"\0" * 40, b"\xff" * 40, signature_list(b"\x30\x03\x30\x01\x02"), signature_list(b"\x30")], ids=range(4)
)
def test_a_damaged_mok_list_enrols_nothing(node, damage):
    assert "not enrolled" in node.set(MokListRT=damage).refusal()


@pytest.mark.parametrize(
    ("variable", "said"),
    [
        ("dbx", "revoked in the firmware's dbx"),
        ("MokListXRT", "revoked in shim's MokListX"),
        ("MokXNew", "about to be revoked"),
        ("MokDel", "about to be removed"),
    ],
)
def test_a_revoked_key_is_refused(node, keys, variable, said):
    assert node.set(**{variable: keys["other"].listed}).refusal() == ""
    assert said in node.set(**{variable: keys["dkms"].listed}).refusal()


def test_a_key_revoked_by_its_hash_is_refused(node, keys):
    der = keys["dkms"].der
    signed_part = der[4 : 8 + int.from_bytes(der[6:8], "big")]
    entry = hashlib.sha256(signed_part).digest() + bytes(16)
    assert "revoked" in node.set(dbx=signature_list(entry, "3bd2a492-96c0-4079-b420-fcf98ef103ed")).refusal()


def test_a_pending_reset_of_the_mok_list_is_refused(node, keys):
    assert "--reset" in node.set(MokAuth=b"hash").refusal()
    assert node.set(MokNew=keys["other"].listed).refusal() == ""


@pytest.mark.parametrize(("seconds", "stops"), [(-1, True), (3600, True), (60, False), (0, False)])
def test_no_reboot_into_a_prompt_that_nobody_will_answer(node, keys, seconds, stops):
    assert node.set(MokTimeout=struct.pack("<i", seconds)).refusal() == ""
    assert ("wait at the console" in node.set(MokNew=keys["other"].listed).refusal()) == stops


def test_a_pending_enrolment_is_not_counted_on(node, keys):
    assert "confirmed at the console" in node.signed_by("other").set(MokNew=keys["other"].listed).refusal()


@pytest.mark.parametrize(
    ("name", "config", "trusted"),
    [
        ("debian", "CONFIG_INTEGRITY_MACHINE_KEYRING=y\n", True),
        ("rocky", "CONFIG_INTEGRITY_MACHINE_KEYRING=y\n", True),
        ("ubuntu", "CONFIG_INTEGRITY_PLATFORM_KEYRING=y\n", True),
        ("ubuntu", "CONFIG_INTEGRITY_MACHINE_KEYRING=y\n", False),
        ("ubuntu", "", False),
    ],
)
def test_db_and_an_untrusted_mok_list_count_where_the_distribution_says_so(node, keys, name, config, trusted):
    node.with_os(name).put(f"/boot/config-{KERNEL}", config).set(db=keys["other"].listed)
    assert ("--trust-mok" in node.refusal()) != trusted
    assert node.set(MokListTrustedRT=b"\1").refusal() == ""
    assert ("db for modules" in node.signed_by("other").refusal()) != trusted
    node.signed_by("dkms").set(MokListTrustedNew=b"\1" + bytes(39))
    assert ("--trust-mok" in node.refusal()) != trusted


@pytest.mark.parametrize("ignored", [{"MokIgnoreDB": b"\1"}, {"MokDB": bytes(40)}], ids=["now", "pending"])
def test_shim_can_switch_db_off(node, keys, ignored):
    assert "ignore db" in node.signed_by("other").set(db=keys["other"].listed, **ignored).refusal()


def zstd(data):
    """A frame with one raw block, as RFC 8878 lays it out."""
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, zstd, None])
def test_a_vendors_module_needs_its_key_in_the_kernel_that_boots_next(node, keys, pack):
    def image(key):
        kernel = bytes(56) + b"ARM\x64" + keys[key].der + bytes(99)
        stub = b"MZ \x1f\x8b\x08 \xfd7zXZ\x00 \x28\xb5\x2f\xfd "
        return stub + pack(kernel) + b"decompressor" if pack else kernel

    node.signed_by("vendor").put(f"/boot/vmlinuz-{KERNEL}", image("vendor"))
    assert node.refusal() == ""
    assert "not built into kernel 9.1.0" in node.put("/boot/vmlinuz-9.1.0", image("ca")).refusal()
    assert "could not be read" in node.put("/boot/vmlinuz-9.1.0", b"MZ").refusal()


@pytest.mark.parametrize("off", [{"MokSBStateRT": b"\1"}, {"SetupMode": b"\1"}, {"SecureBoot": b"\0"}], ids=str)
def test_without_validation_an_unsigned_module_passes(node, off):
    assert node.signed_by(None).set(**off).refusal() == ""
    assert System(node).secure_boot is False


def test_a_pending_change_of_validation_counts_only_if_it_harms(node):
    assert "not signed" in node.signed_by(None).set(MokSB=bytes(40)).refusal()
    assert "not signed" in node.set(MokSBStateRT=b"\1", MokSB=b"\1" + bytes(39)).refusal()
    assert node.signed_by("dkms").refusal() == ""


def grub(arguments):
    return f"menuentry 'Debian' {{\n\tlinux /boot/vmlinuz-{KERNEL} ro {arguments}\n}}\n"


@pytest.mark.parametrize(
    ("path", "off", "on"),
    [
        ("/sys/module/module/parameters/sig_enforce", "N\n", "Y\n"),
        ("/sys/kernel/security/lockdown", "[none] integrity confidentiality\n", "none [integrity] confidentiality\n"),
        ("/boot/grub/grub.cfg", grub("module.sig_enforce=0"), grub("module.sig_enforce=1")),
        ("/boot/grub/grub.cfg", grub("quiet"), grub("lockdown=confidentiality quiet")),
        (f"/boot/config-{KERNEL}", "# CONFIG_MODULE_SIG_FORCE is not set\n", "CONFIG_MODULE_SIG_FORCE=y\n"),
    ],
    ids=["sig_enforce", "lockdown", "next sig_enforce", "next lockdown", "config"],
)
def test_a_kernel_can_enforce_signatures_without_secure_boot_and_then_ignores_moks(node, path, off, on):
    assert node.set(SecureBoot=b"\0").put(path, off).refusal() == ""
    assert "ignores the MOK list" in node.put(path, on).refusal()


def test_a_kernel_that_is_seen_not_to_enforce_is_believed_until_another_boots(node):
    node.signed_by(None).put("/sys/module/module/parameters/sig_enforce", "N\n")
    assert "not signed" in node.refusal()
    assert node.put("/sys/kernel/security/lockdown", "[none] integrity confidentiality\n").refusal() == ""
    assert "not signed" in node.put("/boot/vmlinuz-9.1.0").refusal()


def test_the_vendors_key_is_checked_before_a_prebuilt_driver_is_staged(node):
    packages = SimpleNamespace(installed=lambda: {"kmod-nvidia-580.178.04-5.14.0-503.14.1": None})
    _require_vendors_key(packages, System(node))
    with pytest.raises(RolloutError, match="would reject the vendor's prebuilt modules"):
        _require_vendors_key(packages, System(node.signed_by("other")))
