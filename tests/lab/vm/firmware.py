"""What runs before the kernel, all of it Debian's: OVMF with Microsoft's keys, the signed shim and the signed GRUB."""

from __future__ import annotations

from pathlib import Path

from .. import base_image, images
from ..guest.mokutil import SHIM
from ..packages.model import Files

# The one that images.GRUB writes into grub.cfg.
ROOT_UUID = "1ab00000-0000-4000-8000-000000000000"

# GRUB's signed image looks for its configuration in /EFI/debian.
_DOWNLOAD = f"""
apt-get -qq update
apt-get -qq install --no-install-recommends ovmf python3-virt-firmware
cd /tmp
apt-get -qq download shim-signed shim-helpers-amd64-signed grub-efi-amd64-signed
for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
mkdir -p /esp/EFI/BOOT /esp/EFI/debian
cp unpacked/usr/lib/shim/shimx64.efi.signed /esp/EFI/BOOT/BOOTX64.EFI
cp unpacked/usr/lib/shim/mmx64.efi.signed /esp/EFI/BOOT/mmx64.efi
cp unpacked/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed /esp/EFI/BOOT/grubx64.efi
cat > /esp/EFI/debian/grub.cfg <<'END'
search.fs_uuid {ROOT_UUID} root
set prefix=($root)/boot/grub
configfile $prefix/grub.cfg
END
apt-get clean
"""
_ENROL = f"""
virt-fw-vars -i /usr/share/OVMF/OVMF_VARS_4M.ms.fd -o /variables.fd --add-mok {SHIM} /mok.der --add-db {SHIM} /db.der
"""


def _layers() -> list[Path]:
    base = base_image.directory()
    sources: Files = {"/etc/apt/sources.list": base / "downloads/sources.list"}
    return [images._layer("vm-firmware", [base / "root"], sources, _DOWNLOAD, None), base / "root"]


def code() -> Path:
    return _layers()[0] / "usr/share/OVMF/OVMF_CODE_4M.secboot.fd"


def system_partition() -> Path:
    """The content of the EFI system partition."""
    return _layers()[0] / "esp"


def variables(mok: Path, db: Path) -> Path:
    """A store of UEFI variables with Secure Boot on, one certificate in the MOK list and one added to db."""
    return images._layer("vm-variables", _layers(), {"/mok.der": mok, "/db.der": db}, _ENROL, None) / "variables.fd"
