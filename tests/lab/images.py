"""A node's file system, as layers on the base image. Each is built by the node's own package manager."""

from __future__ import annotations

import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from . import base_image, cache, first_install, real_packages
from .errors import call
from .kinds import Software
from .network import GATEWAY
from .packages import modules, repositories
from .packages.model import Files, write_files
from .packages.stock import STANDARD, Stock

GUEST = Path(__file__).with_name("guest")
WORKLOAD_IMAGE = "registry.example.test/busybox:1"

# Runs in namespaces of its own, so that its mounts and its web server end with it.
BUILD = """
set -e
mount -t overlay overlay -o "lowerdir=$LOWER,upperdir=$LAYER/root,workdir=$LAYER/work" root
mkdir -p root/opt/lab root/proc
mount --bind --read-only "$GUEST" root/opt/lab
mount -t proc proc root/proc
if [ -d www ]; then
    ip link set lo up
    ip address add "$GATEWAY/32" dev lo
    "$PYTHON" -m http.server --directory www --bind "$GATEWAY" "$PORT" 2>/dev/null >&2 &
    until ss -Hltn | grep -q .; do sleep 0.1; done
    unset http_proxy https_proxy
else
    cp --remove-destination /etc/resolv.conf /etc/hosts root/etc/
fi
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive TMPDIR=/tmp
setpriv --bounding-set=-sys_module chroot root sh -ec "$SCRIPT"
"""
# The real dnf and rpm, from Debian, take the place of apt and dpkg.
DNF = """
apt-get -qq update
apt-get -qq install --no-install-recommends dnf dnf-plugins-core rpm gpg gpg-agent
dpkg --purge --force-depends containerd runc
rm -rf /etc/apt /var/lib/apt /var/cache/apt /var/lib/dpkg /usr/bin/apt* /usr/bin/dpkg* /etc/debian_version
mkdir -p /etc/rpm /etc/dnf/plugins
echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros.db
printf '[main]\\ngpgcheck=1\\nbest=True\\nskip_if_unavailable=False\\n' > /etc/dnf/dnf.conf
cd /usr/lib/python3/dist-packages/dnf-plugins
# Debian bundles the plugins that Enterprise Linux packages apart.
mv versionlock.py /usr/share/dnf-versionlock.py
rm -rf local.py system_upgrade.py *leaves.py *actions.py /etc/dnf/plugins/*
echo /usr/lib64 > /etc/ld.so.conf.d/lib64.conf
"""
GRUB = f"""
cat > /tmp/grub-probe <<'END'
{real_packages.GRUB_PROBE}END
chmod +x /tmp/grub-probe
mount --bind /tmp/grub-probe /usr/sbin/grub-probe
mkdir -p /boot/grub
grub-mkconfig -o /boot/grub/grub.cfg
umount /usr/sbin/grub-probe
rm /tmp/grub-probe
"""
# Without the drivers of every disk and network card, an initramfs is quick to build.
SMALL_INITRAMFS: Files = {"/etc/initramfs-tools/conf.d/lab.conf": "MODULES=list\nBUSYBOX=n\nCOMPRESS=gzip\n"}


def _image_archive(path: Path) -> None:
    """A container image with a static busybox. It serves as the pause image too."""
    busybox = base_image.directory() / "root/usr/bin/busybox"
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for name in ("bin", "etc", "tmp"):
            archive.add(busybox.parent, name, recursive=False)
        archive.add(busybox, "bin/busybox")
        # The real nvidia-smi, which the toolkit mounts into GPU pods, needs the C library.
        glibc = base_image.directory() / "root/usr/lib/x86_64-linux-gnu"
        archive.add(glibc / "ld-linux-x86-64.so.2", "lib64/ld-linux-x86-64.so.2")
        for name in ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"):
            archive.add(glibc / name, f"usr/lib/x86_64-linux-gnu/{name}")
        for applet in set(call(busybox, "--list").stdout.split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 9999999 & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [WORKLOAD_IMAGE], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def guest() -> Path:
    """The directory that nodes see as /opt/lab."""

    def build(directory: Path) -> None:
        shutil.copytree(GUEST, directory / "guest", ignore=shutil.ignore_patterns("__pycache__"))
        (directory / "machine").mkdir()
        _image_archive(directory / "busybox.tar")
        # Nodes cannot write here, so their Python's bytecode is made now.
        script = 'mount --bind "$1" "$0/mnt" && chroot "$0" /usr/bin/python3 -B -m compileall -q -d /opt/lab /mnt'
        call("unshare", "--mount", "sh", "-c", script, base_image.directory() / "root", directory)

    return cache.entry("guest", build, GUEST, base_image.directory(), Path(__file__))


def _layer(name: str, lower: list[Path], files: Files, script: str, served: tuple[Software, Stock] | None) -> Path:
    """Run a script on the lower layers: with the lab's repositories for such a node, or else with the network."""

    def build(layer: Path) -> None:
        for directory in ("root", "work"):
            (layer / directory).mkdir()
        write_files(layer / "root", files)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "root").mkdir()
            if served:
                repositories.lay_out([served[0]], Path(scratch, "www"), served[1])
            values = {"LOWER": ":".join(map(str, lower)), "LAYER": layer, "GUEST": guest(), "SCRIPT": script}
            values |= {"PYTHON": sys.executable, "GATEWAY": GATEWAY, "PORT": repositories.PORT}
            unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", *(["--net"] if served else [])]
            env = os.environ | {key: str(value) for key, value in values.items()}
            Path(scratch, "build").write_text(BUILD)
            call(*unshare, "sh", "build", cwd=scratch, env=env)

    content = [guest(), *repositories.trees([served[0]], served[1])] if served else []
    return cache.entry(name, build, BUILD, files, script, *lower, *content) / "root"


def real_layers(*, toolchain: bool = True) -> list[Path]:
    """Top first: the headers, compiler and DKMS; the kernel, kmod, initramfs-tools and GRUB; the base image."""
    layers = [base_image.directory() / "root"]
    install = "apt-get -qq install --no-download --no-install-recommends {}\nrm -f /var/cache/apt/*.bin\n"
    steps = [("kernel", SMALL_INITRAMFS, install.format(real_packages.BOOT) + GRUB)]
    steps += [("toolchain", {}, install.format(real_packages.TOOLCHAIN))] * toolchain
    for name, files, script in steps:
        # The downloads lie under the layer only while it is built.
        lower = [*layers[:-1], real_packages.downloads(), layers[-1]]
        layers.insert(0, _layer(name, lower, files, script, None))
    return layers


def layers(software: Software, stock: Stock = STANDARD) -> list[Path]:
    """Top first."""
    system, lower = software.system, [base_image.directory() / "root"]
    if software.real:
        lower = real_layers(toolchain=bool(software.driver))
    if system.is_el:
        debian: Files = {"/etc/apt/sources.list": base_image.directory() / "downloads/sources.list"}
        lower.insert(0, _layer("dnf", lower, debian, DNF, None))
    files = system.identity | repositories.sources(software) | first_install.files(software)
    if not system.is_el and not software.real:
        files |= modules.COMMON_POSTINST
    script = first_install.script(software, stock)
    return [_layer(f"node-{system.id}", lower, files, script, (software, stock)), *lower]
