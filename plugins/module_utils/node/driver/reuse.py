"""Has DKMS take modules from a store of builds, where a package's scripts would have it compile them.

Every DKMS release since 2.8 lets a file in /etc/dkms override a module's dkms.conf, whoever packaged it. We set:

- POST_ADD, to copy the finished build into DKMS's tree, so that the script's `dkms build` has nothing left to do;
- MAKE, for a build that starts all the same, to unpack the modules. DKMS then signs and compresses them again.

The file takes effect only while this process holds a lock on it. One that a crash leaves behind does nothing.
"""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator

from ..host import Host
from ..system import System
from . import builds
from .builds import DKMS_TREE, INPUTS, MARKER, Build

_OVERRIDE = """\
{marker} It has no effect once that run has ended, and may be deleted.
flock --nonblock --shared --conflict-exit-code 75 {path} true
if [ $? = 75 ]; then
    # `dkms build` and `dkms install` may add a module too, but do not expect to find it built afterwards.
    if [[ -n "{finished}" && -z $POST_ADD && $action == *add* ]]; then
        POST_ADD="{to_root}bin/sh {helper} add $dkms_tree/{module} {arch} {module} {finished}"
    fi
    if sh {helper} fits {kernel} {inputs}; then
        for index in "${{!MAKE[@]}}" "${{!MAKE_MATCH[@]}}"; do MAKE[index]="" MAKE_MATCH[index]=""; done
        MAKE[0]="sh {helper} unpack {directory}"
        for index in 0 "${{!BUILT_MODULE_NAME[@]}}"; do
            built=${{BUILT_MODULE_NAME[index]:-$PACKAGE_NAME}}
            MAKE[0]+=" ${{DEST_MODULE_NAME[index]:-$built}}:${{BUILT_MODULE_LOCATION[index]:-.}}/$built"
        done
        PRE_BUILD="" CLEAN=true
    fi
fi
"""
_HELPER = f"""\
set -e
{INPUTS}
store=$(dirname "$0") command=$1
shift
case $command in
fits)  # KERNEL INPUTS
    [ "$(build_inputs "$1")" = "$2" ]
    ;;
add)  # TREE ARCH NAME/VERSION KERNEL:INPUTS...
    tree=$1 arch=$2 module=$3
    shift 3
    for build in "$@"; do
        kernel=${{build%:*}}
        if [ "$(build_inputs "$kernel")" != "${{build##*:}}" ] || [ -e "$tree/$kernel" ]; then continue; fi
        # DKMS takes a directory for a finished build, so it gets its name only once it is whole.
        rm -rf "$tree/build/$kernel"
        mkdir -p "$tree/build/$kernel"
        cp -R "$store/$kernel/$module" "$tree/build/$kernel/$arch"
        sync "$tree/build/$kernel/$arch"/module/*
        mv "$tree/build/$kernel" "$tree/$kernel"
    done
    ;;
unpack)  # DIRECTORY INSTALLED_NAME:BUILT_PATH...
    directory=$1/module
    shift
    if [ -f "$directory/Module.symvers" ]; then cp "$directory/Module.symvers" .; fi
    for pair in "$@"; do
        # DKMS may append a variable for make.
        case $pair in *:*) ;; *) continue ;; esac
        file=$directory/${{pair%%:*}}.ko target=${{pair#*:}}.ko
        # dkms.conf may exclude a module for this kernel. DKMS itself notices if another is missing.
        ls "$file"* > /dev/null 2>&1 || continue
        mkdir -p "$(dirname "$target")"
        if [ -f "$file.xz" ]; then xz -dc "$file.xz"
        elif [ -f "$file.zst" ]; then zstd -dc "$file.zst"
        elif [ -f "$file.gz" ]; then gzip -dc "$file.gz"
        else cat "$file"
        fi > "$target"
    done
    ;;
esac
"""


@contextlib.contextmanager
def reusing(system: System, store: str) -> Iterator[None]:
    """Within this, DKMS compiles none of the store's modules for a kernel whose headers they still fit."""
    host = system.host
    remove_overrides(host)
    found = builds.load(host, store)
    with contextlib.ExitStack() as stack:
        if found:
            stack.callback(remove_overrides, host)
            host.write(f"{store}/reuse.sh", _HELPER)
        for path, text in _overrides(system, store, found).items():
            # The site's own file of that name stays, and DKMS compiles.
            if not host.exists(path):
                host.write(path, text)
                fcntl.flock(stack.enter_context(host.path(path).open()), fcntl.LOCK_EX)
        yield


def remove_overrides(host: Host) -> None:
    for path in host.glob("/etc/dkms/*-*-*.conf"):
        if (host.read(path) or "").startswith(MARKER):
            host.remove(path)


def install_missing(system: System, store: str) -> None:
    """Install the store's driver for the kernels that a package's script skipped. RPM scripts build for one only."""
    for module, kernel in missing_installs(system, store):
        system.host.run("dkms", "install", "--force", module, "-k", kernel)


def missing_installs(system: System, store: str) -> list[tuple[str, str]]:
    """The NAME/VERSION and the kernel of each build whose driver DKMS knows, but has not installed."""
    host, arch = system.host, system.os["arch"]
    return [
        (module, kernel)
        for kernel, build in builds.load(host, store).items()
        for module in build.modules[:1]
        if host.exists(f"/lib/modules/{kernel}/modules.dep")
        and host.exists(f"{DKMS_TREE}/{module}/source")
        and not host.link(f"{DKMS_TREE}/{module.partition('/')[0]}/kernel-{kernel}-{arch}")
    ]


def _overrides(system: System, store: str, found: dict[str, Build]) -> dict[str, str]:
    """One file for each module and kernel. `dkms add` reads the running kernel's, even if nothing is built for that."""
    arch, files = system.os["arch"], {}
    certificate = builds.certificate(system) if found else ""
    for module in {module for build in found.values() for module in build.modules}:
        having = {kernel: build for kernel, build in found.items() if module in build.modules}
        # A build that was signed under another key has to go through MAKE, to be signed again.
        finished = [f"{kernel}:{build.inputs}" for kernel, build in having.items() if build.certificate == certificate]
        for kernel in {*having, system.kernel["running"]}:
            path = f"/etc/dkms/{module.replace('/', '-')}-{kernel}-{arch}.conf"
            files[path] = _OVERRIDE.format(
                marker=MARKER,
                path=path,
                helper=f"{store}/reuse.sh",
                module=module,
                kernel=kernel,
                arch=arch,
                inputs=having[kernel].inputs if kernel in having else "none",
                directory=f"{store}/{kernel}/{module}",
                finished=" ".join(finished),
                # DKMS looks for the script in the module's source directory.
                to_root="../" * 16,
            )
    return files
