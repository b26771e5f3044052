"""Compiles a staged driver's kernel modules with DKMS, in a sandbox, while the working driver stays as it is."""

from __future__ import annotations

import contextlib
import hashlib
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator

from ...errors import RolloutError
from ...version import Version
from ..host import CACHE_DIR, TIMED_OUT, Output
from ..os_family import by_family
from ..packages import Package, PackageManager, Staged, cache
from ..packages.failures import compiler_errors
from ..packages.model import matches, version_order
from ..system import System
from . import builds
from .builds import INPUTS, Build
from .companions import companions
from .module import boot_kernel, is_driver_file, module_for, read_module
from .package_set import COMPONENT, is_versioned
from .sandbox import Sandbox
from .settings import extra_modules
from .signing import ENROL, dkms_key_files, signature_problem

_STORES = f"{CACHE_DIR}/dkms"
_SCRATCH = f"{CACHE_DIR}/sandbox"
# Of the driver's packages, those that can hold the module's source. Canonical keeps dkms.conf in one apart.
_SOURCE_PACKAGES = ("*dkms*", "*-source*", "kmod-*")
# DKMS leaves out a kernel that dkms.conf excludes with these exit codes, the first up to release 3.0.10.
_EXCLUDED = (9, 77)
_BUILD = (
    INPUTS
    + r"""
kernel=$1 arch=$2 jobs=$3 driver=$4
shift 4
build_inputs "$kernel" > /work/out/inputs

# The site's DKMS settings hold, except those that move its directories or act on the node after an install.
mkdir -p /etc/dkms/framework.conf.d
printf '\ndkms_tree=/var/lib/dkms\npost_transaction=""\nmodprobe_on_install=""\n' |
    tee -a /etc/dkms/framework.conf > /etc/dkms/framework.conf.d/zzzz.conf
# Packages make these links in their scripts, which have not run.
command -v cc > /dev/null || ln -sf gcc /usr/bin/cc
command -v c++ > /dev/null || ln -sf g++ /usr/bin/c++
command -v ld > /dev/null || ln -sf ld.bfd /usr/bin/ld

# As after the upgrade, nothing of the old driver's source is left. It has the same path where only the flavour changes.
source=/usr/src/$(echo "$driver" | tr / -)
for old in /var/lib/dkms/nvidia*/[0-9][0-9][0-9]*; do
    old_source=$(readlink "$old/source") && [ "$old_source" != "$source" ] && rm -rf "$old_source"
    rm -rf "$(dirname "$old")"
done
if [ -f "/work/packages$source/Makefile" ]; then mount --bind "/work/packages$source" "$source"; fi

build() {
    tree=/var/lib/dkms/${1%/*}
    mkdir -p "$tree" "/work/out/${1%/*}"
    mount --bind "/work/out/${1%/*}" "$tree" && dkms add "$1" -k "$kernel" -a "$arch" &&
        dkms build "$1" -k "$kernel" -a "$arch" -j "$jobs"
}
build "$driver" || exit
# These look for the driver's symbols in its installed module.
if [ $# != 0 ]; then dkms install "$driver" -k "$kernel" -a "$arch" --force || exit; fi
for companion in "$@"; do
    build "$companion" > "/work/out/${companion%/*}.log" 2>&1 && touch "/work/out/${companion%/*}.built"
done
exit 0
"""
)


def store_for(version: Version) -> str:
    return f"{_STORES}/{version}"


class Precompilation:
    def __init__(self, system: System, packages: PackageManager, staged: Staged, *, serving: bool) -> None:
        self._system, self._host, self._packages = system, system.host, packages
        self._staged, self._serving = staged, serving
        self._store, self._flavor = store_for(staged.version), staged.notes["flavor"]
        arriving = [Package(name, version) for name, version in staged.transaction.install.items()]
        self._sources = [item.name for item in arriving if is_versioned(item) and matches(item.name, _SOURCE_PACKAGES)]
        # What else arrives may be DKMS, the compiler or the headers. The driver's libraries are large, and no help.
        self._needed = sorted([*self._sources, *(item.name for item in arriving if not is_versioned(item))])
        self.compiled: list[str] = []
        self.warnings: list[str] = []

    def run(self) -> None:
        """Leave a checked build in the store for each kernel that needs one, and no other."""
        kernels = self._kernels()
        due = self.discard_stale(kernels)
        if due:
            cache.verify(self._host, self._staged)
            with self._sandbox() as sandbox:
                driver = self._driver(sandbox)
                for kernel in due if driver else []:
                    self._compile(sandbox, kernel, driver)
        self._check_next_kernel()

    def discard_stale(self, kernels: list[str] | None = None) -> list[str]:
        """Drop the builds that no longer fit the staged packages or the node. Returns the kernels without one."""
        host, found = self._host, builds.load(self._host, self._store)
        kernels = list(found) if kernels is None else kernels
        staged = [store_for(item.version) for item in cache.load_all(host, COMPONENT)]
        for store in set(host.glob(f"{_STORES}/*")) - {*staged, self._store}:
            shutil.rmtree(host.path(store))
        fitting = [kernel for kernel in kernels if kernel in found and self._fits(found[kernel])]
        for directory in host.glob(f"{self._store}/*/"):
            if posixpath.basename(directory) not in fitting:
                builds.discard(host, self._store, posixpath.basename(directory))
        return [kernel for kernel in kernels if kernel not in fitting]

    def _fits(self, build: Build) -> bool:
        return (
            build.origin == self._origin(build.kernel)
            and builds.build_inputs(self._host, build.kernel) in (build.inputs, build.node_inputs)
            # After the drain it is quicker to have DKMS sign the module again than to compile it.
            and (not self._serving or builds.certificate(self._system) in (build.certificate, ""))
        )

    def _origin(self, kernel: str) -> str:
        sources = [cache.digest(self._host.path(self._staged.files[name])) for name in sorted(self._sources)]
        arriving = self._staged.transaction.install
        others = [(name, arriving[name]) for name in self._needed if matches(name, ("linux-*", "kernel-*"))]
        return hashlib.sha256(repr([self._flavor, sources, others, self._companions(kernel)]).encode()).hexdigest()

    def _companions(self, kernel: str) -> dict[str, bool]:
        """The kernel's companion modules as NAME/VERSION, with whether each is loaded."""
        loaded = extra_modules(self._host)
        found = [item for item in companions(self._system) if item.kernel == kernel]
        return {f"{item.name}/{item.version}": item.module in loaded for item in found}

    def _kernels(self) -> list[str]:
        """The kernels to compile for: the one that boots next, then those that the package's scripts build for."""
        host, following = self._host, boot_kernel(self._system)
        if not self._sources:
            module = module_for(host, following)
            is_built = module and (module.version, module.flavor) == (str(self._staged.version), self._flavor)
            return [following] if not is_built else []
        installed = [posixpath.basename(path) for path in host.glob("/lib/modules/*")]
        others = [self._system.kernel["running"]]
        scripts_build_for_other_kernels = by_family(self._system.os, debian=True, rhel=False)
        if scripts_build_for_other_kernels:
            bootable = [kernel for kernel in installed if host.glob(f"/boot/vmlinu[xz]-{kernel}")]
            others += installed if self._builds_for_all_kernels() else sorted(bootable, key=version_order)[-1:]
        arriving = self._staged.transaction.install
        with_headers = [
            kernel
            for kernel in others
            if host.exists(f"/lib/modules/{kernel}/build")
            or {f"linux-headers-{kernel}", f"kernel-devel-{kernel}"} & arriving.keys()
        ]
        return list(dict.fromkeys([following, *with_headers]))

    def _builds_for_all_kernels(self) -> bool:
        """Whether DKMS's autoinstall_all_kernels is set, as it is by Debian's own package of DKMS."""
        if not self._host.which("dkms"):
            return self._system.os["id"] == "debian"
        files = ["/etc/dkms/framework.conf", *self._host.glob("/etc/dkms/framework.conf.d/*.conf")]
        text = "\n".join(self._host.read(path) or "" for path in files)
        return any(re.findall(r"""^\s*autoinstall_all_kernels=["']?(\w*)""", text, re.MULTILINE)[-1:])

    @contextlib.contextmanager
    def _sandbox(self) -> Iterator[Sandbox]:
        scratch = self._host.path(_SCRATCH)
        # Left by a run that was killed.
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(0o700, parents=True, exist_ok=True)
        keys = [posixpath.dirname(path) for path in dkms_key_files(self._system) if path.startswith("/")]
        try:
            directory = f"{_SCRATCH}/{posixpath.basename(tempfile.mkdtemp(dir=scratch))}"
            sandbox = Sandbox(self._host, directory, keys, serving=self._serving)
            sandbox.unpack(self._packages, [self._staged.files[name] for name in self._needed])
            yield sandbox
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _driver(self, sandbox: Sandbox) -> str:
        """The driver's NAME/VERSION in DKMS. Its source is in the staged packages, or else installed already."""
        version = self._staged.version
        pattern = f"/usr/src/nvidia*-{version}/dkms.conf"
        for path in self._host.glob(sandbox.packages + pattern) or self._host.glob(pattern):
            return f"{path.split('/')[-2].removesuffix(f'-{version}')}/{version}"
        self.warnings.append(f"The packages of driver {version} have no DKMS source, so nothing was compiled.")
        return ""

    def _compile(self, sandbox: Sandbox, kernel: str, driver: str) -> None:
        host, arch, out = self._host, self._system.os["arch"], f"{sandbox.directory}/out"
        shutil.rmtree(host.path(out), ignore_errors=True)
        host.path(out).mkdir()
        linked, node_inputs = self._companions(kernel), builds.build_inputs(host, kernel)
        # Where DKMS has no key it makes one, which ends with the sandbox.
        certificate = builds.certificate(self._system) or "discarded"
        output = sandbox.run(_BUILD, kernel, arch, str(sandbox.jobs), driver, *linked)
        if output.rc in _EXCLUDED and kernel != boot_kernel(self._system):
            return
        if not output.ok:
            raise self._failure(f"Driver {self._staged.version}", kernel, f"{out}/{driver}", output, "driver")
        modules = [driver]
        for module, is_loaded in linked.items():
            name = module.partition("/")[0]
            if host.exists(f"{out}/{name}.built"):
                modules.append(module)
            elif is_loaded:
                subject = f"{module.replace('/', ' ')} is in use, but with driver {self._staged.version} it"
                printed = Output(1, host.read(f"{out}/{name}.log") or "", "")
                raise self._failure(subject, kernel, f"{out}/{module}", printed, name)
        inputs = (host.read(f"{out}/inputs") or "").strip()
        build = Build(kernel, self._origin(kernel), inputs, node_inputs, certificate, modules)
        builds.save(host, self._store, build, {module: f"{out}/{module}/{kernel}/{arch}" for module in modules})
        self.compiled.append(kernel)

    def _failure(self, subject: str, kernel: str, tree: str, output: Output, name: str) -> RolloutError:
        log = f"{self._store}/{kernel}/make.log"
        self._host.write(log, self._host.read(f"{tree}/build/make.log") or output.stdout + output.stderr)
        # DKMS names the log by its path in the sandbox.
        printed = re.sub(r"Consult \S+ for more information\.", "", output.tail).strip()
        printed = "The build timed out." if output.rc == TIMED_OUT else printed
        errors = compiler_errors(self._host, f"Consult {log}") or printed
        choice = "Set rollout_driver to a version" if name == "driver" else f"Install a version of {name}"
        return RolloutError(
            f"{subject} does not compile for kernel {kernel}. {errors}",
            f"Nothing was installed. The whole log is {log}. {choice} that supports this kernel"
            + ("." if kernel == boot_kernel(self._system) else ", or remove that kernel's headers."),
        )

    def _check_next_kernel(self) -> None:
        """Refuse a module that is not the one asked for, or that the kernel would reject."""
        kernel, version = boot_kernel(self._system), str(self._staged.version)
        build = builds.load(self._host, self._store).get(kernel)
        will_be_signed_again = build and build.certificate != builds.certificate(self._system)
        for path in filter(is_driver_file, self._host.glob(f"{self._store}/{kernel}/*/{version}/module/*")):
            module = read_module(self._host, str(self._host.path(path)))
            if module is None or (module.version, module.flavor) != (version, self._flavor):
                found = f"the {module.flavor} module {module.version}" if module else "a module that modinfo rejects"
                raise RolloutError(
                    f"The packages of the {self._flavor} driver {version} compile to {found}.",
                    "Nothing was installed. Check rollout_package_names and the repository.",
                )
            if will_be_signed_again:
                continue
            if rejection := signature_problem(self._system, module):
                # The cause may be in DKMS's settings, so the next run builds again.
                builds.discard(self._host, self._store, kernel)
                raise RolloutError(f"Secure Boot would reject driver {version} as DKMS builds it: {rejection}.", ENROL)
