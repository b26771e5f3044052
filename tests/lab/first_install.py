"""The script that installs a node's starting versions, with its own package manager, while its image is built."""

from __future__ import annotations

from . import real_packages
from .kinds import Software
from .packages import containerd, repositories, toolkit
from .packages.model import KERNEL, Files
from .packages.stock import Stock

CDMM = "mkdir -p /etc/modprobe.d; echo options nvidia NVreg_CoherentGPUMemoryMode=driver > /etc/modprobe.d/site.conf"
# As in containerd's getting-started guide.
TARBALL = """
busybox wget -qO- {url}/containerd/v{version}/containerd-{version}-linux-amd64.tar.gz | tar -C /usr/local -xz
busybox wget -qO /usr/local/sbin/runc {url}/runc/v{runc}/runc.amd64
chmod 755 /usr/local/sbin/runc
systemctl enable containerd
"""


def files(software: Software) -> Files:
    """What the script needs in place."""
    if software.containerd_source != "tarball":
        return {}
    return {"/usr/local/lib/systemd/system/containerd.service": containerd.UNIT.replace("/usr/bin", "/usr/local/bin")}


def script(software: Software, stock: Stock) -> str:
    build = containerd.find(software.containerd, stock)
    lines = [(_dnf if software.system.is_el else _apt)(software, build)]
    if software.containerd_source == "tarball":
        lines.append(TARBALL.format(url=repositories.URL, version=build.version, runc=build.runc_version))
    lines += ["systemctl enable nvidia-fabricmanager"] * software.fabric_manager + [CDMM] * software.cdmm
    return "\n".join(lines)


def _fabric(software: Software) -> list[str]:
    branch = software.branch
    if not software.fabric_manager:
        return []
    if software.driver_source == "distro" or branch < 580:
        manager = "nvidia-fabric-manager" if software.system.is_el else f"nvidia-fabricmanager-{branch}"
        return [manager, f"libnvidia-nscq-{branch}"]
    if branch < 620:
        return ["nvidia-fabricmanager", "libnvidia-nscq"]
    return ["nvidia-fabricmanager-direct", "libnvidia-fmdrv" + "1" * (not software.system.is_el), "libnvidia-nscq"]


def _deb_driver(software: Software) -> list[str]:
    branch, is_open = software.branch, software.driver_flavor == "open"
    flavor, is_ubuntu = "-open" * is_open, software.system.id == "ubuntu"
    if software.driver_source == "distro":
        if not is_ubuntu:
            return [real_packages.DRIVER]
        family = f"{branch}{'-server' * software.driver_server}"
        if software.driver_modules == "dkms":
            return [f"nvidia-driver-{family}{flavor}"]
        modules = f"linux-modules-nvidia-{family}{flavor}-generic"
        return [modules, f"nvidia-headless-no-dkms-{family}{flavor}", f"nvidia-utils-{family}"]
    # The metapackage nvidia-open came with R560.
    if is_open and branch < 560:
        debian = ["nvidia-kernel-open-dkms", "nvidia-driver", "nvidia-driver-cuda"]
        return [f"nvidia-driver-{branch}-open"] if is_ubuntu else debian
    return [("nvidia-open" if is_open else "cuda-drivers") + f"-{branch}" * (is_ubuntu and branch <= 580)]


def _apt(software: Software, build: containerd.Build) -> str:
    flavor = "generic" if software.system.id == "ubuntu" else "amd64"
    wanted = [*_deb_driver(software), *_fabric(software)] if software.driver else []
    wanted += [f"{name}={software.toolkit}-1" for name in toolkit.NAMES if software.toolkit]
    pin = f"Package: *nvidia* cuda-* libcuda* libnvsdm*\\nPin: version {software.driver}-*\\nPin-Priority: 1000\\n"
    kernel = f"linux-image-{flavor} mokutil" + f" linux-headers-{flavor}" * bool(software.driver)
    runtime = {
        "distro": f"containerd={build.package_version}",
        "docker": f"containerd.io={build.version}-{containerd.docker_revision(software.system)}",
        "tarball": "",
    }[software.containerd_source]
    return f"""
        printf '{pin}' > /etc/apt/preferences.d/first-install
        apt-get -qq update
        {"" if software.containerd_source == "distro" else "dpkg --purge containerd runc"}
        apt-get -qq install --allow-downgrades {"" if software.real else kernel} {runtime}
        apt-get -qq install {" ".join(wanted)}
        rm /etc/apt/preferences.d/first-install
        apt-get clean
    """


def _rpm_driver(software: Software) -> str:
    """The metapackages would take the newest version of the branch, so every package is named with its version."""
    branch, is_open = software.branch, software.driver_flavor == "open"
    names = ["nvidia-driver", "nvidia-driver-cuda", *_fabric(software)]
    if software.driver_modules == "prebuilt":
        stream, others = f"{branch}", [f"kmod-nvidia-{software.driver}-{KERNEL.partition('.el')[0]}"]
    else:
        stream, others = f"{branch}-{'open' if is_open else 'dkms'}", ["kernel-devel-matched"]
        names.append(f"kmod-nvidia-{'open' if is_open else 'latest'}-dkms")
        names += ["nvidia-open"] * (branch >= 560) if is_open else ["cuda-drivers"]
    wanted = [*others, *(name if name.endswith("-direct") else f"{name}-{software.driver}" for name in names)]
    enable = f"dnf -y module enable nvidia-driver:{stream}\n" if software.system.major == "9" else ""
    return f"{enable}dnf -y install {' '.join(wanted)}\n"


def _dnf(software: Software, build: containerd.Build) -> str:
    text = f"dnf -y --releasever={software.system.major} install rocky-release\n"
    if software.real:
        # The real ones are there already. rpm only has to believe that they are installed.
        text += """
            dnf -y download --destdir=/tmp/fakes kmod dracut dkms mokutil kernel-core kernel-devel kernel-devel-matched
            rpm --install --justdb --nodeps --noscripts /tmp/fakes/*.rpm
            rm -r /tmp/fakes
        """
    else:
        text += "dnf -y install kmod dracut\n"
    wanted = ["kernel-core", "mokutil", *[f"containerd.io-{build.version}"] * (software.containerd_source == "docker")]
    wanted += [f"{name}-{software.toolkit}" for name in toolkit.NAMES if software.toolkit]
    text += f"dnf -y install {' '.join(wanted)}\n" + (_rpm_driver(software) if software.driver else "")
    # The package builds for the running kernel, which at this point is the machine's.
    return text + (f"dkms autoinstall -k {real_packages.kernel()}\n" if software.real else "")
