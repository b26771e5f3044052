"""dkms, after dkms.in of release 3.2.2. Its build writes a module's notes where the real one would run make."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from . import kmod, machine, mokutil
from .machine import KERNEL

TREE = Path("/var/lib/dkms")
SIGNER = "DKMS module signing key"
ARCH = "x86_64"


def _directory(kernel: str) -> Path:
    return kmod.MODULES / kernel / ("extra" if Path("/etc/redhat-release").exists() else "updates/dkms")


@dataclass
class Module:
    name: str
    version: str
    action: str

    @property
    def tree(self) -> Path:
        return TREE / self.name / self.version

    @property
    def source(self) -> Path:
        return Path(f"/usr/src/{self.name}-{self.version}")

    def kernels(self) -> list[str]:
        return sorted(path.parents[1].name for path in self.tree.glob(f"*/{ARCH}/module"))

    def _active(self, kernel: str) -> Path:
        return TREE / self.name / f"kernel-{kernel}-{ARCH}"

    def is_installed(self, kernel: str) -> bool:
        return self._active(kernel).resolve() == self.tree / kernel / ARCH

    def _directive(self, name: str, kernel: str) -> str:
        """A value from dkms.conf, or from a file in /etc/dkms that overrides it. All are shell scripts."""
        parts = (self.name, self.version, kernel, ARCH)
        files = [self.source / "dkms.conf", *(Path(f"/etc/dkms/{'-'.join(parts[:n])}.conf") for n in range(1, 5))]
        script = "".join(f". {file}\n" for file in files if file.exists()) + f'echo "${name}"'
        known = {"action": self.action, "dkms_tree": str(TREE), "kernelver": kernel, "arch": ARCH}
        return subprocess.check_output(["bash", "-c", script], env=os.environ | known, text=True).strip()

    def add(self, kernel: str) -> None:
        if (self.tree / "source").exists():
            sys.exit(f"Error! DKMS tree already contains: {self.name}/{self.version}")
        if not self.source.is_dir():
            sys.exit(f"Error! Could not find module source directory.\nDirectory: {self.source} does not exist.")
        self.tree.mkdir(parents=True, exist_ok=True)
        (self.tree / "source").symlink_to(self.source)
        if script := self._directive("POST_ADD", kernel):
            subprocess.run(f"{self.tree}/source/{script}".split(), check=False)

    def _fail_if_broken(self, kernel: str) -> None:
        if (broken := machine.fault("driver-does-not-build")) is not None and self.version.startswith(broken):
            log = self.tree / "build/make.log"
            machine.write(log, "nvidia/nv-pci.c:237:9: error: too few arguments to function 'pci_resize_resource'\n")
            print(f"Error! Bad return status for module build on kernel: {kernel} ({ARCH})", file=sys.stderr)
            print(f"Consult {log} for more information.", file=sys.stderr)
            sys.exit(10)

    def build(self, kernel: str) -> None:
        if not (self.tree / "source").exists():
            self.add(kernel)
        if kernel in self.kernels():
            return
        if not (kmod.MODULES / kernel / "build/Makefile").exists():
            sys.exit(
                f"Error! Your kernel headers for kernel {kernel} cannot be found at {kmod.MODULES / kernel}/build."
            )
        self._fail_if_broken(kernel)
        is_open = "MIT" in (self.source / "nv-version.h").read_text()
        for name in kmod.NVIDIA_MODULES:
            content = kmod.module_file(name, self.version, kernel, is_open=is_open, signer=SIGNER)
            machine.write(self.tree / kernel / ARCH / f"module/{name}.ko", content)
        if not [*TREE.glob("mok.pub"), *Path("/var/lib/shim-signed/mok").glob("MOK.der")]:
            mokutil.write_dkms_key()

    def install(self, kernel: str) -> None:
        # The faults show in a maintainer script also where the module was built beforehand.
        if (seconds := machine.fault("slow-dpkg")) is not None:
            machine.write(machine.RUN / "building", self.version)
            time.sleep(float(seconds or 20))
            (machine.RUN / "building").unlink()
        self.build(kernel)
        self._fail_if_broken(kernel)
        shutil.copytree(self.tree / kernel / ARCH / "module", _directory(kernel), dirs_exist_ok=True)
        self._active(kernel).unlink(missing_ok=True)
        self._active(kernel).symlink_to(f"{self.version}/{kernel}/{ARCH}")
        kmod.write_index(kernel)

    def remove(self, kernels: list[str]) -> None:
        for kernel in kernels:
            if self.is_installed(kernel):
                for file in (self.tree / kernel / ARCH / "module").iterdir():
                    installed = _directory(kernel) / file.name
                    if installed.exists() and kmod.notes(installed.read_bytes())["version"] == self.version:
                        installed.unlink()
                self._active(kernel).unlink()
                kmod.write_index(kernel)
            shutil.rmtree(self.tree / kernel, ignore_errors=True)
        if not self.kernels():
            shutil.rmtree(self.tree, ignore_errors=True)

    def status(self) -> str:
        states = [f", {k}, {ARCH}: {'installed' if self.is_installed(k) else 'built'}" for k in self.kernels()]
        return "\n".join(f"{self.name}/{self.version}{state}" for state in states or [": added"])


def dkms() -> None:
    parser = machine.parser()
    parser.add_argument("action", choices=["add", "autoinstall", "build", "install", "remove", "status"])
    parser.add_argument("name", nargs="?")
    parser.add_argument("-m", dest="module", default="*")
    parser.add_argument("-v", dest="version")
    parser.add_argument("-k", "--kernelver", dest="kernel", default=KERNEL)
    parser.add_argument("-a", "--arch", choices=[ARCH])
    parser.add_argument("-j", type=int)
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--force", action="store_true")
    args = parser.parse_intermixed_args()
    name, _, version = (args.name or args.module).partition("/")
    version = version or args.version
    links = sorted(TREE.glob(f"{name}/{version or '*'}/source"))
    added = [Module(*link.parts[-3:-1], args.action) for link in links]
    if args.action == "status":
        print("".join(f"{module.status()}\n" for module in added), end="")
    elif args.action == "autoinstall":
        for module in added:
            module.install(args.kernel)
    elif name == "*" or not version:
        sys.exit("Error! Arguments <module> and <module-version> are not specified.")
    elif args.action == "remove":
        module = Module(name, version, args.action)
        module.remove(module.kernels() if args.all else [args.kernel])
    else:
        getattr(Module(name, version, args.action), args.action)(args.kernel)
