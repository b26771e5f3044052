"""A throwaway copy of the node, with staged packages laid over it, in which a compiler can run while the node serves.

It is made of overlay mounts in namespaces of its own. What runs in it writes only to memory and to one directory, and
reaches neither systemd nor the GPUs. All of it ends with the process that started it, however that ends.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable

from ...errors import RolloutError
from ..host import Host, Output
from ..packages import PackageManager

_GIB = 1 << 30
# The largest compiler or linker process of NVIDIA's module takes 600 MB.
_MEMORY_PER_JOB = _GIB
_MAX_JOBS = 16
_TIMEOUT = 4 * 3600
# The kernel's makefiles drop LC_ALL, and the compiler's errors are wanted in English and ASCII.
_LOCALE = dict.fromkeys(("LANG", "LC_MESSAGES", "LC_CTYPE"), "C")
_ENVIRONMENT = {**_LOCALE, "TMPDIR": "/tmp", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
_ENTER = r"""
set -e
umask 022
work=$1 shared=$2
shift 2
mount -t tmpfs -o mode=755,size=1g tmpfs "$work/memory"
root=$work/memory/root
overlay() {
    lower=$work/packages$1:$1
    # A package does not replace the site's configuration.
    if [ "$1" = /etc ]; then lower=$1:$work/packages$1; fi
    layer=$(mktemp -d "$work/memory/layer.XXXXXX")
    mkdir -p "$work/packages$1" "$layer/upper" "$layer/work" "$root$1"
    mount -t overlay -o "lowerdir=$lower,upperdir=$layer/upper,workdir=$layer/work" overlay "$root$1"
}
mkdir -p "$root/boot" "$root/dev" "$root/proc" "$root/run" "$root/tmp" "$root/var/tmp" "$root/work"
for dir in /usr /etc /var/lib /bin /sbin /lib /lib64; do
    if [ -L $dir ] && [ $dir != /var/lib ]; then cp -P $dir "$root$dir"
    elif [ -d $dir ]; then overlay $dir
    fi
done
# An overlay shows nothing of what is mounted below its lower directory.
for dir in $(cut -d' ' -f2 /proc/mounts | grep -E '^/(usr/(src|lib|local)|var/lib/(dkms|shim-signed))' | sort -u); do
    if [ -d "$dir" ]; then overlay "$dir"; fi
done
for dir in $shared; do
    if [ -d "$dir" ] && [ -z "$(ls -A "$root$dir" 2>/dev/null)" ]; then
        mkdir -p "$root$dir"
        mount --rbind "$dir" "$root$dir"
        mount -o remount,bind,ro "$root$dir"
    fi
done
for device in null zero random urandom; do
    touch "$root/dev/$device"
    mount --bind /dev/$device "$root/dev/$device"
done
cp -P /dev/fd /dev/stdin /dev/stdout /dev/stderr "$root/dev"
mount -t proc -o ro proc "$root/proc"
mount --bind "$work" "$root/work"
mount --bind "$work/tmp" "$root/tmp"
touch "$work/entered"
# DKMS 3.4 signs nothing where its root differs from that of process 1, so that process moves in too.
exec setpriv --bounding-set=-sys_module,-sys_boot chroot "$root" "$@"
"""


class UnavailableError(RolloutError):
    """The node cannot make a sandbox, so nothing was run."""


class Sandbox:
    def __init__(self, host: Host, directory: str, shared: Iterable[str], *, serving: bool) -> None:
        """`shared` are further directories to show, read-only. With `serving`, work has the lowest priority."""
        self._host, self.directory, self._shared, self._serving = host, directory, ["/opt", "/root", *shared], serving
        self.packages = f"{directory}/packages"
        for name in ("memory", "packages", "tmp"):
            host.path(f"{directory}/{name}").mkdir(parents=True)
        host.write(f"{directory}/enter.sh", _ENTER)
        self.jobs = self._count_jobs()

    def unpack(self, packages: PackageManager, files: Iterable[str]) -> None:
        """Lay the contents of these packages over the node's own files. None of their scripts run."""
        for file in files:
            packages.unpack(file, self.packages)
        # Older packages still ship /lib, which on the node is a link to /usr/lib.
        for name in ("bin", "sbin", "lib", "lib64"):
            shipped = self._host.path(f"{self.packages}/{name}")
            if self._host.link(f"/{name}") and shipped.is_dir():
                merged = self._host.path(f"{self.packages}/usr/{name}")
                shutil.copytree(shipped, merged, symlinks=True, dirs_exist_ok=True, copy_function=os.replace)

    def run(self, script: str, *arguments: str) -> Output:
        """Run a shell script in a fresh copy of the node, which has the sandbox's directory at /work."""
        host, work = self._host, str(self._host.path(self.directory))
        host.write(f"{self.directory}/script.sh", script)
        host.remove(f"{self.directory}/entered")
        output = host.run(
            *self._limits(),
            *("setpriv", "--pdeathsig=KILL"),
            # As a slave, the namespace lets go of a pod's volume when the kubelet unmounts it.
            *("unshare", "--mount", "--propagation=slave", "--pid", "--kill-child"),
            *("sh", f"{work}/enter.sh", work, " ".join(self._shared)),
            *("timeout", str(_TIMEOUT), "sh", "/work/script.sh", *arguments),
            # Some dkms.conf files ask nproc for the number of jobs, and nproc obeys this variable.
            env={**_ENVIRONMENT, "OMP_NUM_THREADS": str(self.jobs)},
        )
        if not host.exists(f"{self.directory}/entered"):
            raise _unavailable(f"its mount namespace and overlay mounts could not be made: {output.tail}")
        return output

    def _count_jobs(self) -> int:
        """The number of compiler jobs that memory and CPUs allow. A node that runs pods gives half of each."""
        available = re.search(r"^MemAvailable:\s*(\d+) kB", self._host.read("/proc/meminfo") or "", re.MULTILINE)
        memory, share = int(available[1]) * 1024 if available else 0, 2 if self._serving else 1
        if memory < _MEMORY_PER_JOB:
            raise _unavailable(f"it needs 1024 MiB of memory, and {memory >> 20} MiB are available")
        return max(1, min(_MAX_JOBS, len(os.sched_getaffinity(0)) // share, memory // share // _MEMORY_PER_JOB))

    def _limits(self) -> list[str]:
        if not self._serving:
            return []
        memory = self.jobs * _MEMORY_PER_JOB + _GIB
        limits = ["nice", "-n19", "ionice", "-c3", "choom", "-n1000", "--", "prlimit", f"--data={memory}"]
        if not self._host.exists("/run/systemd/system"):
            return limits
        # nice counts only within one cgroup, and prlimit for each process. Starting a scope does not reload systemd.
        properties = ("CPUWeight=1", f"MemoryMax={memory}")
        return ["systemd-run", "--scope", "--quiet", "--collect", *(f"--property={p}" for p in properties), *limits]


def _unavailable(reason: str) -> UnavailableError:
    return UnavailableError(
        f"The kernel module cannot be compiled ahead of the installation: {reason}.",
        "Fix that, or set rollout_driver_precompile to false to compile after the drain.",
    )
