"""Debian's own kernel, build tools and NVIDIA 535 packages, for the nodes that run the real ones."""

from __future__ import annotations

import re
import shutil
import tempfile
from pathlib import Path

from . import base_image, cache
from .errors import call
from .packages import modules, programs
from .packages.model import Files, write_files

# The cloud flavour is signed like the generic one, and a quarter of its size.
BOOT = "linux-image-cloud-amd64 kmod initramfs-tools grub2-common mokutil"
TOOLCHAIN = "linux-headers-cloud-amd64 dkms"
DRIVER = "nvidia-tesla-535-kernel-dkms nvidia-tesla-535-smi libnvidia-tesla-535-cuda1"
_LIBRARIES = "usr/lib/x86_64-linux-gnu/nvidia/tesla-535"
SYSCALLS = Path(__file__).with_name("syscalls.c")
# The snapshot keeps apt's lists too, so that layers install from it with the very versions that were downloaded.
_DOWNLOAD = """
set -e
mount -t overlay overlay -o "lowerdir=$BASE,upperdir=$PWD/root,workdir=$PWD/work" merged
cp --remove-destination /etc/resolv.conf /etc/hosts merged/etc/
sed 's/ main$/ main contrib non-free non-free-firmware/' "$BASE/../downloads/sources.list" > merged/etc/apt/sources.list
export TMPDIR=/tmp
chroot merged apt-get -qq -oAcquire::Check-Valid-Until=false update
chroot merged apt-get -qq install --download-only --no-install-recommends $PACKAGES
"""
# Modules that are built against these headers get the new release. The kernel's own are never loaded.
_RENUMBER = """
set -e
dpkg-deb --raw-extract "$0" root
find root -depth -name "*$OLD*" | while read -r path; do
    mv "$path" "$(dirname "$path")/$(basename "$path" | sed "s/$OLD/$NEW/")"
done
find root -type l -lname "*$OLD*" | while read -r link; do
    ln -sfn "$(readlink "$link" | sed "s/$OLD/$NEW/")" "$link"
done
grep -rlIF "$OLD" root | xargs sed -i "s/$OLD/$NEW/g"
rm -f root/DEBIAN/md5sums
dpkg-deb -Zgzip -z1 --build root .
rm -r root
"""
# grub-probe cannot tell which disk an overlay is on.
GRUB_PROBE = """\
#!/bin/sh
case "$*" in
    *--target=device*) echo /dev/vda ;;
    *--target=fs_uuid*) echo 1ab00000-0000-4000-8000-000000000000 ;;
    *--target=fs*) echo ext2 ;;
esac
"""
# Debian's own hooks of this name do nothing in a container.
_UPDATE_GRUB = "#!/bin/sh\nexec update-grub\n"


def downloads(wanted: str = f"{BOOT} {TOOLCHAIN} {DRIVER}") -> Path:
    """A layer over the base image in which apt has these packages in its cache, with all that they depend on."""
    base = base_image.directory()

    def build(directory: Path) -> None:
        for name in ("root", "work", "merged"):
            (directory / name).mkdir()
        call(
            "env", f"BASE={base}/root", f"PACKAGES={wanted}", "unshare", "--mount", "sh", "-c", _DOWNLOAD, cwd=directory
        )

    return cache.entry("debian-downloads", build, base, wanted, _DOWNLOAD) / "root"


def _files(pattern: str = "*") -> list[Path]:
    return sorted(downloads().glob(f"var/cache/apt/archives/{pattern}.deb"))


def kernel() -> str:
    """The release of the packaged kernel."""
    return _files("linux-image-[0-9]*")[0].name.partition("_")[0].removeprefix("linux-image-")


def driver_version() -> str:
    return _files("nvidia-tesla-535-smi_*")[0].name.split("_")[1].partition("-")[0]


def _repack(package: Path, without: str, files: Files, directory: Path) -> None:
    """The package with its own control data and scripts, and with files in the place of those that match a pattern."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        call("dpkg-deb", "--raw-extract", package, root)
        for path in list(root.glob(without)):
            if path.name != "dkms.conf":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        write_files(root, files)
        call("sh", "-c", "find usr -type f -exec md5sum {} + > DEBIAN/md5sums", cwd=root)
        call("dpkg-deb", "-Zgzip", "-z1", "--build", root, directory / package.name)


def _swapped() -> dict[str, tuple[str, Files]]:
    version = driver_version()
    clients = ("nvidia-modeset", "nvidia-drm", "nvidia-uvm", "nvidia-peermem")
    source = f"usr/src/nvidia-tesla-535-{version}"
    nvml, cuda = (f"{_LIBRARIES}/{name}.so.{version}" for name in ("libnvidia-ml", "libcuda"))
    return {
        "nvidia-tesla-535-kernel-dkms": (
            f"{source}/*",
            modules.source(source, version, is_open=False, clients=clients),
        ),
        "libnvidia-tesla-535-ml1": (nvml, {nvml: programs.library("libnvidia-ml", version)}),
        "libnvidia-tesla-535-cuda1": (cuda, {cuda: programs.library("libcuda", version)}),
    }


def libcuda() -> Path:
    """Debian's real library, which finds no GPU without the real kernel module."""

    def build(directory: Path) -> None:
        call("dpkg-deb", "--extract", _files("libnvidia-tesla-535-cuda1_*")[0], directory)

    return cache.entry("libcuda", build, downloads()) / f"{_LIBRARIES}/libcuda.so.{driver_version()}"


def pool() -> list[Path]:
    """The package files for the lab's repository. The module's source is made small, and NVML and CUDA fake."""
    swapped = _swapped()

    def build(directory: Path) -> None:
        for name, (without, files) in swapped.items():
            _repack(_files(f"{name}_*")[0], without, files, directory)

    directory = cache.entry("debian-nvidia", build, downloads(), modules.SOURCE, _contents(swapped))
    return [directory / file.name if file.name.partition("_")[0] in swapped else file for file in _files()]


def _contents(swapped: dict[str, tuple[str, Files]]) -> list[object]:
    """What the files hold, in a form that does not depend on where the checkout is."""
    items = [item for _, files in swapped.values() for item in files.items()]
    return [(name, content.name if isinstance(content, Path) else content) for name, content in items]


def newer_kernel() -> tuple[str, list[Path]]:
    """The release and the package files of a second kernel: Debian's own, with its scripts, under a higher number."""
    old = kernel()
    new = re.sub(r"(?<=\.)[0-9]+(?=[+-])", lambda number: str(int(number[0]) + 1), old, count=1)

    def build(directory: Path) -> None:
        for package in _files(f"linux-*-{old}_*"):
            call("env", f"OLD={old}", f"NEW={new}", "sh", "-c", _RENUMBER, package, cwd=directory)

    return new, sorted(cache.entry("newer-kernel", build, downloads(), _RENUMBER).glob("*.deb"))


def preload() -> Files:
    """The files with which a node takes a packaged kernel for the running one, and can write GRUB's config."""

    def build(directory: Path) -> None:
        call("gcc", "-shared", "-fPIC", "-Os", f'-DKERNEL="{kernel()}"', "-o", directory / "syscalls.so", SYSCALLS)

    library = "/usr/lib/liblab-syscalls.so"
    return {
        library: cache.entry("syscalls", build, SYSCALLS, kernel()) / "syscalls.so",
        "/etc/ld.so.preload": f"{library}\n",
        "/usr/sbin/grub-probe": GRUB_PROBE,
        **{f"/etc/kernel/{event}.d/zz-update-grub": _UPDATE_GRUB for event in ("postinst", "postrm")},
    }
