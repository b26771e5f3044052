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

from . import base_image, cache, real_packages
from .errors import call
from .kinds import Software
from .network import GATEWAY
from .packages import modules, repositories, toolkit
from .packages.model import Files, write_files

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
IDENTITIES: dict[str, Files] = {
    "debian": {},
    "ubuntu": {
        "/usr/lib/os-release": 'PRETTY_NAME="Ubuntu 24.04.3 LTS"\nNAME="Ubuntu"\nVERSION_ID="24.04"\n'
        "VERSION_CODENAME=noble\nID=ubuntu\nID_LIKE=debian\nUBUNTU_CODENAME=noble\n",
        "/var/lib/shim-signed/mok/.keep": "",
    },
    "el": {
        "/usr/lib/os-release": 'NAME="Rocky Linux"\nID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"\n'
        'PLATFORM_ID="platform:el9"\nPRETTY_NAME="Rocky Linux 9.6 (Blue Onyx)"\n',
        "/etc/redhat-release": "Rocky Linux release 9.6 (Blue Onyx)\n",
    },
}


def _image_archive(path: Path) -> None:
    """A container image with a static busybox. It serves as the pause image too."""
    busybox = base_image.folder() / "root/usr/bin/busybox"
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for name in ("bin", "etc", "tmp"):
            archive.add(busybox.parent, name, recursive=False)
        archive.add(busybox, "bin/busybox")
        # The real nvidia-smi, which the toolkit mounts into GPU pods, needs the C library.
        glibc = base_image.folder() / "root/usr/lib/x86_64-linux-gnu"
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
    """The folder that nodes see as /opt/lab."""

    def build(folder: Path) -> None:
        shutil.copytree(GUEST, folder / "guest", ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "machine").mkdir()
        _image_archive(folder / "busybox.tar")
        # Nodes cannot write here, so their Python's bytecode is made now.
        script = 'mount --bind "$1" "$0/mnt" && chroot "$0" /usr/bin/python3 -B -m compileall -q -d /opt/lab /mnt'
        call("unshare", "--mount", "sh", "-c", script, base_image.folder() / "root", folder)

    return cache.entry("guest", build, GUEST, base_image.folder(), Path(__file__))


def _layer(name: str, lower: list[Path], files: Files, script: str, shares: list[str] | None) -> Path:
    """Run a script on the lower layers: with these shares of the lab's web server, or else with the network."""

    def build(layer: Path) -> None:
        for folder in ("root", "work"):
            (layer / folder).mkdir()
        write_files(layer / "root", files)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "root").mkdir()
            if shares:
                repositories.lay_out(shares, Path(scratch, "www"))
            values = {"LOWER": ":".join(map(str, lower)), "LAYER": layer, "GUEST": guest(), "SCRIPT": script}
            values |= {"PYTHON": sys.executable, "GATEWAY": GATEWAY, "PORT": repositories.PORT}
            unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", *(["--net"] if shares else [])]
            env = os.environ | {key: str(value) for key, value in values.items()}
            Path(scratch, "build").write_text(BUILD)
            call(*unshare, "sh", "build", cwd=scratch, env=env)

    content = [guest(), *repositories.trees(shares)] if shares else []
    return cache.entry(name, build, BUILD, files, script, *lower, *content) / "root"


def _apt_script(software: Software) -> str:
    flavour = "generic" if software.system == "ubuntu" else "amd64"
    containerd = base_image.package_version(software.containerd, "containerd")
    wanted = [software.packages, *(f"{name}={software.toolkit}-1" for name in toolkit.NAMES if software.toolkit)]
    pin = f"Package: *nvidia* cuda-* libcuda*\\nPin: version {software.driver}-*\\nPin-Priority: 1000\\n"
    kernel = f"linux-image-{flavour} mokutil" + f" linux-headers-{flavour}" * bool(software.driver)
    return f"""
        printf '{pin}' > /etc/apt/preferences.d/first-install
        apt-get -qq update
        apt-get -qq install {"" if software.real else kernel} containerd={containerd}
        apt-get -qq install {" ".join(wanted)}
        rm /etc/apt/preferences.d/first-install
        apt-get clean
    """


def _dnf_script(software: Software) -> str:
    containerd = base_image.upstream_version(software.containerd, "containerd")
    script = "dnf -y --releasever=9 install rocky-release\n"
    if software.real:
        # The real ones are there already. rpm only has to believe that they are installed.
        script += """
            dnf -y download --destdir=/tmp/fakes kmod dracut dkms mokutil kernel-core kernel-devel kernel-devel-matched
            rpm --install --justdb --nodeps --noscripts /tmp/fakes/*.rpm
            rm -r /tmp/fakes
        """
    else:
        script += "dnf -y install kmod dracut\n"
    script += f"dnf -y install kernel-core mokutil containerd.io-{containerd}\n"
    if software.driver:
        toolkit_packages = " ".join(f"{name}-{software.toolkit}" for name in toolkit.NAMES)
        script += f"""
            dnf -y module enable nvidia-driver:{software.driver.partition(".")[0]}-dkms
            dnf -y install kernel-devel-matched {software.packages} {toolkit_packages}
        """
    # The package builds for the running kernel, which at this point is the machine's.
    return script + (f"dkms autoinstall -k {real_packages.kernel()}\n" if software.real else "")


def real_layers(*, toolchain: bool = True) -> list[Path]:
    """Top first: the headers, compiler and DKMS; the kernel, kmod, initramfs-tools and GRUB; the base image."""
    layers = [base_image.folder() / "root"]
    install = "apt-get -qq install --no-download --no-install-recommends {}\nrm -f /var/cache/apt/*.bin\n"
    steps = [("kernel", SMALL_INITRAMFS, install.format(real_packages.BOOT) + GRUB)]
    steps += [("toolchain", {}, install.format(real_packages.TOOLCHAIN))] * toolchain
    for name, files, script in steps:
        # The downloads lie under the layer only while it is built.
        lower = [*layers[:-1], real_packages.downloads(), layers[-1]]
        layers.insert(0, _layer(name, lower, files, script, None))
    return layers


def layers(software: Software) -> list[Path]:
    """Top first."""
    system, lower = software.system, [base_image.folder() / "root"]
    if software.real:
        lower = real_layers(toolchain=bool(software.driver))
    if system == "el":
        debian: Files = {"/etc/apt/sources.list": base_image.folder() / "downloads/sources.list"}
        lower.insert(0, _layer("dnf", lower, debian, DNF, None))
    files = IDENTITIES[system] | repositories.sources(
        system, nvidia=software.from_nvidia, toolkit=bool(software.toolkit), real=software.real
    )
    if system != "el" and not software.real:
        files |= modules.COMMON_POSTINST
    script = (_dnf_script if system == "el" else _apt_script)(software) + software.finish
    return [_layer(f"node-{system}", lower, files, script, software.repositories), *lower]
