"""The virtual machine as a node of a lab. It is on the lab's bridge, and is reached over SSH only."""

from __future__ import annotations

import json
import os
import shlex
import shutil

from .. import host, inventory, network, node_files
from ..errors import LabError, call, wait_for
from ..lab import Lab
from ..node import ENVIRONMENT, Node
from ..packages import repositories
from ..packages.model import write_files
from . import disk, firmware

NEEDS = {"qemu-system-x86_64": "qemu-system-x86", "mkfs.ext4": "e2fsprogs"}
ADDRESS = "10.77.0.11"
BOOT_TIMEOUT = 600
# OVMF guards its variables in system management mode (SMM).
_BOARD = "qemu-system-x86_64 -machine q35,smm=on -nodefaults -display none"


def accelerator() -> str:
    """KVM if QEMU can start this board with it, and else emulation. Some hosts have a /dev/kvm without SMM."""
    trial = call(*f"{_BOARD} -accel kvm -S -monitor stdio".split(), input="quit\n", check=False)
    return "tcg,tb-size=1024" if trial.returncode else "kvm"


class VirtualMachine(Node):
    """Runs commands and reboots like any node. Of the faults it has none."""

    def __init__(self, lab: Lab, name: str) -> None:
        super().__init__(name, lab.directory, lab.namespace, lab.processes)
        self.console = self.processes.log(self.cgroup)
        self._answered = 0
        self._connection = lab.directory / "ssh" / name

    def assemble(self) -> None:
        """Make the disk, UEFI variables in which the DKMS key is enrolled, and a port on the lab's bridge."""
        write_files(self.directory, {"node.json": json.dumps({"address": ADDRESS, "joins": False})})
        self._connection.parent.mkdir(exist_ok=True)
        os.mkfifo(self.directory / "keyboard")
        disk.create(self.directory, self.name, ADDRESS)
        shutil.copy(firmware.variables(disk.certificate("dkms"), disk.certificate("db")), self.directory / "variables")
        network.configure(self._lab_namespace, "tuntap add vm mode tap", "link set vm master br0 up")

    def power_on(self) -> None:
        options = [
            f"{_BOARD} -accel {accelerator()} -smp 1 -m 2G -serial stdio",
            "-global driver=cfi.pflash01,property=secure,value=on",
            f"-drive if=pflash,format=raw,readonly=on,file={firmware.code()}",
            "-drive if=pflash,format=raw,file=variables",
            "-drive if=none,id=root,format=raw,cache=unsafe,file=disk -device virtio-blk-pci,drive=root,bootindex=2",
            f"-drive if=none,id=esp,format=raw,readonly=on,file=fat:{firmware.system_partition()}",
            "-device virtio-blk-pci,drive=esp,bootindex=1 -device virtio-rng-pci",
            "-netdev tap,id=lab,ifname=vm,script=no,downscript=no -device virtio-net-pci,netdev=lab,romfile=",
        ]
        qemu = ["sh", "-c", 'exec "$@" <> keyboard', "sh", *" ".join(options).split()]
        with network.inside(self._lab_namespace):
            self.processes.start(self.cgroup, *qemu, cwd=self.directory)
        self.wait_until_up()

    def answer(self, prompt: str, keys: str) -> None:
        """Wait until the serial console shows a prompt, later than the last answer, and type."""

        def is_asked() -> bool:
            return prompt.encode() in self.console.read_bytes()[self._answered :]

        wait_for(f"{prompt!r} in {self.console}", is_asked, timeout=BOOT_TIMEOUT)
        self._answered = self.console.stat().st_size
        (self.directory / "keyboard").write_text(keys)

    def command(self, *argv: str) -> list[str]:
        keys = node_files.ssh_keys()
        options = (
            f"UserKnownHostsFile={keys}/known_hosts IdentityFile={keys}/client IdentitiesOnly=yes BatchMode=yes"
            f" ControlMaster=auto ControlPath={self._connection} ControlPersist=600"
            " ConnectTimeout=60 ServerAliveInterval=20"
        )
        ssh = ["ssh", "-F/dev/null", *(f"-o{option}" for option in options.split()), f"root@{ADDRESS}"]
        remote = shlex.join(["env", "-i", *ENVIRONMENT.split(), *argv])
        return ["nsenter", f"--net={network.NAMESPACES / self._lab_namespace}", *ssh, remote]

    def wait_until_up(self, *, after: str = "") -> None:
        def is_up() -> bool:
            if not self.processes.pids(self.cgroup):
                raise LabError(f"QEMU has ended:\n{self.console.read_text(errors='replace')[-2000:]}")
            script = "systemctl is-system-running --wait; cat /proc/sys/kernel/random/boot_id"
            state, _, boot_id = self.sh(script, check=False).stdout.strip().partition("\n")
            return state in ("running", "degraded") and boot_id not in ("", after)

        wait_for(f"{self.name} to boot (see {self.console})", is_up, timeout=BOOT_TIMEOUT, interval=3)


def boot(lab: Lab, name: str) -> VirtualMachine:
    """Make a virtual machine the one node of a lab that is up without any, and return when it has booted."""
    host.install(host.NODE_NEEDS | NEEDS)
    repositories.lay_out([disk.KIND.software], lab.served)
    lab.fault("repository-down", on=False)
    machine = VirtualMachine(lab, name)
    machine.assemble()
    lab.inventory.write_text(inventory.render([machine], inventory.standard_variables(), python39=False))
    machine.power_on()
    return machine
