"""The kernel module's source, and the maintainer scripts that hand it to DKMS.

The source is small, and really compiles and loads. The scripts and dkms.conf files follow each vendor's packaging:
NVIDIA/debian-packaging-nvidia-driver (dh_dkms), canonical/nvidia-graphics-drivers, from which NVIDIA's Ubuntu packages
derive, and NVIDIA/yum-packaging-dkms-nvidia.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .model import Files, Package

SOURCE = Path(__file__).with_name("module_source")
# The real driver has three more. Each costs a second or two at every build.
CLIENTS = ("nvidia-uvm",)
MAKEFILE = """\
KERNEL_UNAME ?= $(shell uname -r)
SYSSRC ?= /lib/modules/$(KERNEL_UNAME)/build

modules module:
\t$(MAKE) -C $(SYSSRC) M=$(CURDIR) modules

clean:
\trm -f *.o *.ko
"""
DEBIAN_MAKE = "env NV_VERBOSE=1 make ${parallel_jobs+-j$parallel_jobs} modules KERNEL_UNAME=${kernelver}"
UBUNTU_MAKE = "unset ARCH; env NV_VERBOSE=1 'make' -j$(nproc) SYSSRC=$kernel_source_dir modules"
RPM_MAKE = "'make' -j2 module SYSSRC=${kernel_source_dir}"
# What the fake DKMS has in place of the script of this name in the real one's package.
COMMON_POSTINST: Files = {
    "/usr/lib/dkms/common.postinst": """\
#!/bin/sh
set -e
if [ -e "/var/lib/dkms/$1/$2" ]; then dkms remove -m "$1" -v "$2" --all; fi
dkms add -m "$1" -v "$2"
for kernel in $(ls /lib/modules); do
    if [ -e "/lib/modules/$kernel/build/Makefile" ]; then dkms install -m "$1" -v "$2" -k "$kernel"
    else echo "Module build for kernel $kernel was skipped: its headers are not installed."; fi
done
"""
}


def source(directory: str, version: str, *, is_open: bool, clients: Sequence[str] = CLIENTS) -> Files:
    """The files of a source tree that builds nvidia.ko and these modules, without a dkms.conf."""
    banner = f"x86_64 Kernel Module  {version}"
    if is_open:
        banner = f"Open Kernel Module for x86_64  {version}  Release Build  (builder@lab)"
    values = {"VERSION": version, "BANNER": banner, "LICENSE": "Dual MIT/GPL" if is_open else "NVIDIA"}
    files: Files = {
        "Makefile": MAKEFILE,
        "Kbuild": "obj-m := " + " ".join(f"{name}.o" for name in ("nvidia", *clients)) + "\n",
        "nv-version.h": "".join(f'#define NV_{name} "{value}"\n' for name, value in values.items()),
        "nvidia.c": SOURCE / "nv.c",
        **{f"{name}.c": SOURCE / "client.c" for name in clients},
    }
    return {f"{directory}/{name}": content for name, content in files.items()}


def _dkms_conf(name: str, version: str, make: str, location: str) -> str:
    modules = "".join(
        f'BUILT_MODULE_NAME[{index}]="{module}"\nDEST_MODULE_LOCATION[{index}]="{location}"\n'
        for index, module in enumerate(("nvidia", *CLIENTS))
    )
    return f'PACKAGE_NAME="{name}"\nPACKAGE_VERSION="{version}"\nAUTOINSTALL="yes"\nMAKE[0]="{make}"\n{modules}'


def with_dkms_source(package: Package, version: str, *, is_open: bool) -> Package:
    """Add the source and the scripts. The package's name and revision say whose they are."""
    name = "nvidia-srv" if "-server" in package.name else "nvidia"
    which = f"-m {name} -v {version}"
    if package.name.startswith("kmod-"):
        # For the running kernel only, and a failure does not fail the package.
        make, location = RPM_MAKE, "/extra"
        package.installed = (
            f"dkms add {which} -q || :\ndkms build {which} -q || :\ndkms install {which} -q --force || :\n"
        )
        package.removing = f"dkms remove {which} -q --all || :\n"
    else:
        if "ubuntu" in package.version:
            make, location, rest = UBUNTU_MAKE, "/kernel/drivers/char/drm", f"/usr/share/{name} x86_64"
        else:
            make, location, rest = DEBIAN_MAKE, "/updates/dkms", f'/usr/share/{name}-dkms ""'
        package.installed = (
            f'if [ "$1" = configure ]; then /usr/lib/dkms/common.postinst {name} {version} {rest} $2; fi\n'
        )
        package.removing = f'if [ "$(dkms status {which})" ]; then dkms remove {which} --all; fi\n'
    directory = f"/usr/src/{name}-{version}"
    package.files |= source(directory, version, is_open=is_open)
    package.files[f"{directory}/dkms.conf"] = _dkms_conf(name, version, make, location)
    return package
