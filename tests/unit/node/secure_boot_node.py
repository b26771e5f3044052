"""A node under Secure Boot, with certificates that OpenSSL makes."""

import functools
import ssl
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver import boot
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.system import System
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from tests.lab.guest.mokutil import signature_list
from tests.unit.node.fake_host import KERNEL, FakeHost

OWNERS = {
    **dict.fromkeys(("SecureBoot", "SetupMode"), "8be4df61-93ca-11d2-aa0d-00e098032b8c"),
    **dict.fromkeys(("db", "dbx"), "d719b2cb-3d3a-4596-a3bc-dad00e67656f"),
}
SHIM = "605dab50-e046-4300-abb6-3dd810dd8b23"
MODULE = f"/lib/modules/{KERNEL}/updates/dkms/nvidia.ko.xz"
DKMS = "DKMS module signing key"
OLD, NEW = "550.163.01", "580.178.04"


@dataclass
class Certificate:
    der: bytes
    signer: str
    sig_key: str

    @property
    def listed(self):
        return signature_list(self.der)


@functools.cache
def make_keys():
    with tempfile.TemporaryDirectory() as directory:
        return _make_keys(Path(directory))


def _make_keys(directory):
    def make(name, subject, signer, serial, *more):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        options = ["-subj", subject, "-set_serial", f"0x{serial}", "-out", f"{name}.pem", *more]
        subprocess.run([*command.split(), *options], cwd=directory, check=True, capture_output=True)
        der = ssl.PEM_cert_to_DER_cert((directory / f"{name}.pem").read_text())
        digits = bytes.fromhex(serial).hex(":").upper()
        return Certificate(der, signer, digits[:60] + "\n\t\t" * (len(digits) > 60) + digits[60:])

    return {
        "dkms": make("dkms", f"/CN={DKMS}", DKMS, "25AE2F5D15CE5226B80531BEBEF3C37620CD6BDE"),
        "other": make("other", f"/CN={DKMS}", DKMS, "1C230EBB5107C157186B62BAA97296D6C78719B9"),
        "ca": make("ca", "/O=Vendor/CN=Vendor CA", "Vendor CA", "01"),
        # modinfo names the issuer, and leaves out the zero that DER puts before a first byte above 7F.
        "vendor": make("vendor", "/CN=GPU signing", "Vendor CA", "E9DF13", "-CA", "ca.pem", "-CAkey", "ca.key"),
        "no name": make("plain", "/C=DE/O=Site", "Site", "0A" * 22),
    }


class SecureBootNode(FakeHost):
    """Debian under Secure Boot with the DKMS key enrolled. It owes a reboot into a module that this key signed."""

    def __init__(self, root):
        super().__init__(root)
        self.keys = keys = make_keys()
        self.with_os().with_gpus("2330").with_driver(OLD).put(f"/boot/vmlinuz-{KERNEL}")
        self.put("/var/lib/dkms/mok.key").put("/var/lib/dkms/mok.pub", keys["dkms"].der)
        self.program("mokutil", "/var/lib/dkms/mok.pub is already enrolled\n", rc=1)
        self.set(SecureBoot=b"\1", SetupMode=b"\0", MokListRT=keys["ca"].listed + keys["dkms"].listed)
        self.signed_by("dkms")

    def set(self, **variables):
        for name, value in variables.items():
            self.put(f"/sys/firmware/efi/efivars/{name}-{OWNERS.get(name, SHIM)}", b"\6\0\0\0" + value)
        return self

    def signed_by(self, name, uvm=None):
        def modinfo(argv):
            key = self.keys.get(uvm if "uvm" in argv[-1] else name)
            signature = key and f"sig_id:         PKCS#7\nsigner:         {key.signer}\nsig_key:        {key.sig_key}\n"
            return f"filename:       {MODULE}\nversion:        {NEW}\nlicense:        Dual MIT/GPL\n{signature or ''}"

        return self.program("modinfo", modinfo)

    def refusal(self):
        try:
            assert boot.check_boot(System(self), None, find_version(NEW), None, check=True)["reboot_required"]
        except RolloutError as error:
            return str(error)
        return ""
