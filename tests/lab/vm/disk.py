"""The virtual machine's root file system. All that can be is done beforehand in a chroot, which is not emulated."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from .. import images, node_files
from ..errors import call
from ..kinds import CURRENT, Kind
from ..network import GATEWAY
from ..packages.model import Files, Link, write_files
from .firmware import ROOT_UUID

DRIVER = "580.173.02"
KIND = Kind(replace(CURRENT, driver=DRIVER, real=True), nvidia_runtime=True)
# Key pairs, NAME.key and NAME.der: the MOK list has `dkms`, the firmware's db has `db`, and nothing has `unknown`.
KEYS = "/root/keys"

# Without address randomisation, QEMU can reuse the code that it has translated for an earlier process.
_ARGUMENTS = "console=ttyS0 net.ifnames=0 norandmaps mitigations=off cryptomgr.notests init_on_alloc=0 audit=0"
_FILES: Files = {
    "/etc/default/grub": (
        f'GRUB_DEFAULT=saved\nGRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="{_ARGUMENTS}"\n'
        "GRUB_CMDLINE_LINUX_DEFAULT=quiet\n"
    ),
    "/etc/fstab": "/dev/vda / ext4 noatime,nobarrier 0 0\n",
    "/etc/initramfs-tools/modules": "virtio_pci\nvirtio_blk\n",
    "/etc/modules-load.d/labpci.conf": "labpci\nnvidia-uvm\n",
    "/usr/src/labpci/Kbuild": "obj-m := labpci.o\n",
    "/usr/src/labpci/labpci.c": Path(__file__).with_name("labpci.c").read_text(),
}
_PREPARE = f"""
kernel=$(ls /lib/modules)
mkdir -p {KEYS} /lib/modules/$kernel/extra
for name in db unknown; do
    openssl req -x509 -newkey rsa:2048 -nodes -subj "/CN=DKMS module signing key" -days 36500 \\
        -keyout {KEYS}/$name.key -outform DER -out {KEYS}/$name.der
done
cp /var/lib/dkms/mok.key {KEYS}/dkms.key
cp /var/lib/dkms/mok.pub {KEYS}/dkms.der
make -C /lib/modules/$kernel/build M=/usr/src/labpci modules
/lib/modules/$kernel/build/scripts/sign-file sha256 /var/lib/dkms/mok.key /var/lib/dkms/mok.pub \\
    /usr/src/labpci/labpci.ko /lib/modules/$kernel/extra/labpci.ko
depmod $kernel
update-initramfs -u -k $kernel
# The signed GRUB lacks the module that this script loads, and would wait for a key press.
rm /etc/grub.d/25_bli
{images.GRUB}
grub-editenv /boot/grub/grubenv create
"""
_NETWORK = """\
[Unit]
Description=Join the lab's network
Requires=sys-subsystem-net-devices-eth0.device
After=sys-subsystem-net-devices-eth0.device
Before=ssh.service

[Service]
Type=oneshot
ExecStart=sh -c 'ip address add {address}/24 dev eth0 && ip link set eth0 up && ip route add default via {gateway}'
"""
_FORMAT = """
set -e
mount -t overlay overlay -o "lowerdir=$LAYERS" merged
mount --bind "$GUEST" merged/opt/lab
mkfs.ext4 -q -U "$UUID" -d merged disk 6G
"""


def layers() -> list[Path]:
    """Top first."""
    lower = images.layers(KIND.software)
    return [images._layer("vm", lower, _FILES, _PREPARE, None), *lower]


def certificate(name: str) -> Path:
    """One of `dkms`, `db` and `unknown`."""
    return layers()[0] / f"{KEYS[1:]}/{name}.der"


def _own_files(name: str, address: str) -> Files:
    """Those of any lab node, less what fakes a kernel or keeps the node away from the real one."""
    units = "/etc/systemd/system"
    # With real=True these would include the library that keeps kmod from loading modules.
    files = node_files.files(name, 1, address, replace(KIND, software=CURRENT), None)
    left_out = re.compile(r"/(lab-boot|kmod-|modprobe|systemd-(modules|sysctl|udev))[^/]*$")
    return {path: content for path, content in files.items() if not left_out.search(path)} | {
        f"{units}/lab-network.service": _NETWORK.format(address=address, gateway=GATEWAY),
        f"{units}/multi-user.target.wants/lab-network.service": Link("../lab-network.service"),
        "/etc/systemd/system-generators/systemd-ssh-generator": Link("/dev/null"),
        f"{units}/serial-getty@ttyS0.service": Link("/dev/null"),
        # The fake daemon needs the fake kernel, and the fake nvidia-uvm registers no device.
        f"{units}/nvidia-persistenced.service.d/vm.conf": "[Service]\nExecStart=\nExecStart=true\nExecStop=\n",
        "/etc/tmpfiles.d/nvidia-uvm.conf": "c /dev/nvidia-uvm 666 - - - 510:0\n",
        # Under emulation on a busy machine, systemd's usual limits are too short.
        "/etc/systemd/system.conf.d/vm.conf": "[Manager]\nDefaultTimeoutStartSec=600\nDefaultDeviceTimeoutSec=600\n",
    }


def create(directory: Path, name: str, address: str) -> None:
    """Write the file `disk` in this directory."""
    write_files(directory / "own", _own_files(name, address))
    (directory / "own").chmod(0o755)
    (directory / "merged").mkdir()
    values = {
        "LAYERS": ":".join(map(str, [directory / "own", *layers()])),
        "GUEST": str(images.guest()),
        "UUID": ROOT_UUID,
    }
    call("unshare", "--mount", "sh", "-c", _FORMAT, cwd=directory, env=os.environ | values)
