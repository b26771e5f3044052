"""A Host over a directory, with scripted programs.

    host = FakeHost(tmp_path).with_os("debian", "13").with_gpus("2330", "2330").with_driver("580.178.04")
    host.program("modinfo", "580.178.04\\n")              # one answer to every call
    host.program("apt-get", lambda argv: (100, "", "E"))  # or a function of the arguments
    host.ran("apt-get")                                   # the argument lists that it was called with

A program that was not scripted is not installed.
"""

import posixpath
from pathlib import Path

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.host import Host

KERNEL = "6.12.0-1-amd64"


class FakeHost(Host):
    def __init__(self, root):
        super().__init__(self._answer, str(root))
        self.root = Path(root)
        self.calls = []
        self.environments = []
        self._programs = {}
        self.put("/proc/sys/kernel/osrelease", KERNEL + "\n")
        self.put("/proc/sys/kernel/arch", "x86_64\n")
        self.put("/proc/sys/kernel/hostname", "gpu1\n")
        self.put("/proc/sys/kernel/random/boot_id", "11111111-2222-3333-4444-555555555555\n")

    def put(self, path, content="", mode=0o644):
        file = self.path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        file.chmod(mode)
        return self

    def symlink(self, path, target):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).unlink(missing_ok=True)
        self.path(path).symlink_to(target)
        return self

    def program(self, name, answer="", rc=0, stderr=""):
        """`answer` is the output, or a function from the arguments to the output or to (rc, stdout, stderr)."""
        path = name if "/" in name else f"/usr/bin/{name}"
        self._programs[path] = answer if callable(answer) else lambda argv: (rc, answer, stderr)
        return self.put(path, mode=0o755)

    def ran(self, name):
        return [call[1:] for call in self.calls if name in (call[0], posixpath.basename(call[0]))]

    def files(self):
        """Every file with its content, to show that nothing changed."""
        return {f"/{p.relative_to(self.root)}": p.read_bytes() for p in self.root.rglob("*") if p.is_file()}

    def process(self, pid, *argv, name=None):
        self.put(f"/proc/{pid}/comm", (name or posixpath.basename(argv[0]))[:15] + "\n")
        return self.put(f"/proc/{pid}/cmdline", "\0".join(argv) + "\0").symlink(f"/proc/{pid}/exe", argv[0])

    def with_os(self, id="debian", version="13", codename="", like=""):
        return self.put(
            "/etc/os-release", f'ID={id}\nVERSION_ID="{version}"\nVERSION_CODENAME={codename}\nID_LIKE="{like}"\n'
        )

    def with_pci(self, address, device_id, pci_class="0x030200", driver="nvidia", vendor="0x10de"):
        directory = f"/sys/bus/pci/devices/{address}"
        values = {"vendor": vendor, "device": f"0x{device_id.lower()}", "class": pci_class, "numa_node": "0"}
        for name, value in values.items():
            self.put(f"{directory}/{name}", value + "\n")
        return self.symlink(f"{directory}/driver", f"../../../bus/pci/drivers/{driver}") if driver else self

    def with_gpus(self, *device_ids, driver="nvidia"):
        for index, device_id in enumerate(device_ids):
            self.with_pci(gpu_address(index), device_id, driver=driver)
        return self

    def with_driver(self, version, flavor="open"):
        """The kernel module that is loaded."""
        kind = "Open Kernel Module for x86_64" if flavor == "open" else "x86_64 Kernel Module"
        return self.put(
            "/proc/driver/nvidia/version",
            f"NVRM version: NVIDIA UNIX {kind}  {version}  Release Build\nGCC version:  gcc version 14.2.0\n",
        )

    def _answer(self, argv, env):
        argv = list(argv[3:] if argv[0] == "timeout" else argv)
        self.calls.append(argv)
        self.environments.append(dict(env))
        answer = self._programs[argv[0]](argv[1:])
        return answer if isinstance(answer, tuple) else (0, answer or "", "")


def gpu_address(index):
    return f"0000:{0x19 + index:02x}:00.0"
