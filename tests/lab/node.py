"""One node of a lab: making it, running things on it, and breaking it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import conda, images, network, node_files
from .errors import LabError, call, wait_for
from .faults import FAULTS
from .kinds import Kind
from .packages.model import write_files
from .packages.stock import Stock
from .processes import Processes

DISK_SIZE = "16G"
ENVIRONMENT = (
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive"
)
PYTHON39 = "/opt/python3.9"


class Node:
    def __init__(self, name: str, lab_directory: Path, lab_namespace: str, processes: Processes) -> None:
        self.name = name
        self.directory = lab_directory / "nodes" / name
        self.namespace = f"{lab_namespace}.{name}"
        self.processes = processes
        self.cgroup = f"node-{name}"
        self._lab = lab_directory.name
        self._lab_namespace = lab_namespace
        self._faults = self.directory / "machine/faults"

    @property
    def record(self) -> dict[str, Any]:
        if not (self.directory / "node.json").exists():
            raise LabError(f"The lab {self._lab!r} has no node {self.name!r}.")
        return dict(json.loads((self.directory / "node.json").read_text()))

    @property
    def address(self) -> str:
        return str(self.record["address"])

    def create(
        self, kind: Kind, number: int, stock: Stock, kubeconfig: Path | None, kubelet: Path, *, python39: bool
    ) -> None:
        """Make the node and switch it on."""
        address, own = f"10.77.0.{10 + number}", node_files.own_config(kind)
        kubeconfig = kubeconfig if kind.joins else None
        for name in ("disk", "containerd", "kubelet", "machine/faults"):
            (self.directory / name).mkdir(parents=True)
        os.mkfifo(self.directory / "button")
        write_files(self.directory / "own", node_files.files(self.name, number, address, kind, kubeconfig))
        write_files(self.directory, {"machine/hardware.json": json.dumps(kind.hardware(self.name))})
        binds = [f"--bind-ro={images.guest()}:/opt/lab", f"--bind={self.directory}/machine:/opt/lab/machine"]
        binds.append(f"--bind={self.directory}/containerd:{own.root if own else '/var/lib/containerd'}")
        if kubeconfig:
            write_files(self.directory, {"kubelet/config.yaml": node_files.kubelet(kind)})
            binds.append(f"--bind={self.directory}/kubelet:/var/lib/kubelet")
            binds.append(f"--bind-ro={kubelet}:/usr/bin/kubelet")
        if python39:
            binds.append(f"--bind-ro={conda.environment('python3.9', 'python 3.9.*')}:{PYTHON39}")
        layers = [str(layer) for layer in (self.directory / "own", *images.layers(kind.software, stock))]
        record = {
            "address": address,
            "layers": layers,
            "binds": binds,
            "joins": bool(kubeconfig),
            "offers_gpus": kind.offers_gpus,
            "groups": kind.groups,
        }
        write_files(self.directory, {"node.json": json.dumps(record)})
        network.attach(self._lab_namespace, self.name, f"port{number}", address)
        power = ("unshare", "--mount", sys.executable, "-m", f"{__package__}.power", self._lab, self.name)
        self.processes.start(f"power-{self.name}", *power, cwd=Path(__file__).parents[2])

    def _init(self) -> int | None:
        """The machine's PID of the node's systemd."""
        for pid in self.processes.pids(self.cgroup):
            with contextlib.suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                if status.startswith("Name:\tsystemd\n") and "\t1\nNSpgid" in status:
                    return pid
        return None

    def root(self) -> Path | None:
        """The node's files as this boot has them, or None while it is off. An absolute link leads out of them."""
        return Path(f"/proc/{init}/root") if (init := self._init()) else None

    def command(self, *argv: str) -> list[str]:
        """A command line that runs argv on the node, as root and without SSH."""
        if not (init := self._init()):
            raise LabError(f"{self.name} is off.")
        # The shell forks, not nsenter: that would stop for good when a shutdown pauses its child, and hang the node.
        enter = ("nsenter", f"--target={init}", "--all", "--root", "--wd", "--no-fork")
        # nsenter brings the caller's capabilities along, and no node may load a module into the machine's kernel.
        enter = ("setpriv", "--bounding-set=-sys_module", "--inh-caps=-sys_module", *enter)
        return [*enter, "/bin/sh", "-c", '/usr/bin/env -i "$@"; exit', "sh", *ENVIRONMENT.split(), *argv]

    def sh(self, script: str, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
        return call(*self.command("sh", "-c", script), check=check, **options)

    def read(self, path: str) -> str:
        return call(*self.command("cat", path)).stdout

    def write(self, path: str, text: str) -> None:
        call(*self.command("sh", "-c", 'mkdir -p "$(dirname "$0")" && cat > "$0"', path), input=text)

    def boot_id(self) -> str:
        return self.read("/proc/sys/kernel/random/boot_id").strip()

    def wait_until_up(self, *, after: str = "") -> None:
        """Wait for the end of a boot, other than the one whose ID is given."""

        def is_up() -> bool:
            if not self.processes.pids(f"power-{self.name}"):
                raise LabError(
                    f"{self.name} cannot boot:\n{self.processes.log(f'power-{self.name}').read_text()[-2000:]}"
                )
            with contextlib.suppress(LabError):
                state = self.sh("systemctl is-system-running --wait", check=False).stdout.strip()
                return state in ("running", "degraded") and self.boot_id() != after
            return False

        wait_for(f"{self.name} to boot (see {self.processes.log(f'power-{self.name}')})", is_up)

    def check_containerd(self) -> None:
        """Raise an error, in containerd's own words, if it has not started or a plugin for the kubelet has failed."""
        if self.sh("systemctl is-active containerd", check=False).returncode:
            log = self.sh("journalctl --boot --identifier=containerd --output=cat").stdout.splitlines()
            raise LabError(f"{self.name}: containerd does not start with its config. {' '.join(log[-1:])}")
        if self.record["joins"] and not re.search(r"grpc.v1 +cri .* ok", self.sh("ctr plugins ls").stdout):
            errors = re.findall(r"Message:\s+(.*)", self.sh("ctr plugins ls --detailed id==cri").stdout)
            raise LabError(f"{self.name}: containerd does not serve CRI with its config. {' '.join(errors)}")

    def reboot(self) -> None:
        before = self.boot_id()
        self.sh("systemctl reboot", check=False)
        self.wait_until_up(after=before)

    def power_off(self) -> None:
        self.processes.stop(self.cgroup)

    def power_on(self) -> None:
        def pressed() -> bool:
            with contextlib.suppress(OSError):
                os.close(os.open(self.directory / "button", os.O_WRONLY | os.O_NONBLOCK))
                return True
            return bool(self._init())

        wait_for(f"{self.name} to take power", pressed)
        self.wait_until_up()

    def has_fault(self, name: str) -> bool:
        return (self._faults / name).exists()

    def fault(self, name: str, value: str | int = "", *, on: bool = True) -> None:
        """Switch one of FAULTS on or off."""
        if name not in FAULTS:
            raise LabError(f"Nodes have no fault {name!r}. They have: {', '.join(FAULTS)}.")
        if on:
            (self._faults / name).write_text(str(value))
        else:
            (self._faults / name).unlink(missing_ok=True)
        if name == "power-off" and on:
            self.power_off()
        elif name in ("power-off", "no-return") and not on:
            self.power_on()
        elif name == "ssh-cut":
            self.sh("systemctl kill --signal=KILL ssh; systemctl stop ssh" if on else "systemctl restart ssh")
        elif name == "disk-full":
            self._leave_free(int(value or 0) if on else None)
        elif name == "secure-boot":
            self.sh("PYTHONPATH=/opt/lab python3 -P -m guest show-firmware")
        elif name == "ib-link-down" and value != "at-boot":
            self.sh("PYTHONPATH=/opt/lab python3 -P -m guest show-ports")
        elif name == "xid" and on:
            self.sh(f"PYTHONPATH=/opt/lab python3 -P -m guest log-xid {int(value or 79)}")
        elif name == "stale-initramfs":
            self._embed_module(on)

    def _leave_free(self, mebibytes: int | None) -> None:
        size = DISK_SIZE
        if mebibytes is not None:
            size = f"{int(self.sh('df -k --output=used /').stdout.split()[1]) + 1024 * mebibytes}k"
        supervisor = min(self.processes.pids(f"power-{self.name}"))
        remount = ("mount", "--options-mode=ignore", "-o", f"remount,size={size}", self.directory / "disk")
        call("nsenter", f"--target={supervisor}", "--mount", *remount)

    def _embed_module(self, on: bool) -> None:
        if self.sh("command -v dracut", check=False).stdout:
            self.write("/etc/dracut.conf.d/site.conf", 'add_drivers+=" nvidia "\n' if on else "")
            self.sh("dracut --force")
        else:
            self.write("/etc/initramfs-tools/modules", "nvidia\n" if on else "")
            self.sh("update-initramfs -u -k all")
