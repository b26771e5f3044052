"""A FakeHost with GPUs, and an nvidia-smi and nvidia-ctk that answer from its state.

The output follows that of the real nvidia-smi 535 and 550 over the lab's library.
"""

import json
import re
import sys

import yaml

from tests.unit.node.fake_host import FakeHost, gpu_address

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
NO_FABRIC = "state  N/A, status N/A"
LOST = "Unable to determine the device handle for GPU{}: GPU is lost.  Reboot the system to recover this GPU\n\n\n"
MANAGER_CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
REFRESH_UNITS = ("nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path")


class GpuNode(FakeHost):
    def __init__(self, root, count=2, driver="580.178.04"):
        super().__init__(root)
        self.schema = "0.7.0"
        self.properties = {}  # what `systemctl show` answers
        self.cards = [
            {"address": gpu_address(n), "uuid": f"GPU-{n:08}-aaaa", "mig": False, "slices": [], "fabric": NO_FABRIC}
            for n in range(count)
        ]
        self.with_os().with_gpus(*["2330"] * count).install_driver(driver)
        # Making device files takes root, so these are the machine's null and zero devices, 1:3 and 1:5.
        self.symlink("/dev/nvidiactl", "/dev/zero").symlink("/dev/nvidia-uvm", "/dev/null")
        self.program("nvidia-smi", self.smi).program("nvidia-ctk", self._ctk).program("nvidia-cdi-hook")
        self.program("systemctl", self._systemctl).program(sys.executable, self._cuda)
        self.put("/dev/kmsg", "5,0,0,-;Linux version 6.12.0\n")
        self.cuda_failure = None  # what the probe says last

    def install_driver(self, version):
        for path in self.glob(f"{LIBRARIES}/libcuda.so.*"):
            self.remove(path)
        self.driver = version
        return self.with_driver(version).put(f"{LIBRARIES}/libcuda.so.{version}")

    def with_refresh_units(self):
        for unit in REFRESH_UNITS:
            self.put(f"/usr/lib/systemd/system/{unit}", "[Unit]\n")
        return self

    def slice(self, index, *profiles):
        self.cards[index].update(mig=True, slices=list(profiles))
        return self

    def device_names(self):
        return [
            name
            for n, card in enumerate(self.cards)
            for name in ([f"MIG-{n}-{i}" for i in range(len(card["slices"]))] if card["mig"] else [card["uuid"]])
        ]

    def spec(self, names=None):
        edits = {"deviceNodes": [{"path": "/dev/nvidiactl", "major": 1, "minor": 5}]}
        mounts = ["/usr/bin/nvidia-smi", f"{LIBRARIES}/libcuda.so.{self.driver}"]
        hook = ["nvidia-cdi-hook", "enable-cuda-compat", f"--host-driver-version={self.driver}"]
        return {
            "cdiVersion": self.schema,
            "kind": "nvidia.com/gpu",
            "devices": [{"name": name, "containerEdits": edits} for name in names or [*self.device_names(), "all"]],
            "containerEdits": {
                "deviceNodes": [{"path": "/dev/nvidia-uvm", "major": 1, "minor": 3}],
                "hooks": [{"hookName": "createContainer", "path": "/usr/bin/nvidia-cdi-hook", "args": hook}],
                "mounts": [{"hostPath": path, "containerPath": path} for path in mounts],
            },
        }

    def save_spec(self, path, spec=None):
        return self.put(path, render(spec or self.spec(), path.rsplit(".", 1)[1]))

    def listing(self):
        lines = []
        for n, card in enumerate(self.cards):
            if card.get("lost"):
                lines.append(LOST.format(n))
                continue
            lines.append(f"GPU {n}: NVIDIA H100 80GB HBM3 (UUID: {card['uuid']})")
            plain = [re.split("[+-]", name)[0] for name in card["slices"]]
            lines += [f"  MIG {name:<11} Device {i:2}: (UUID: MIG-{n}-{i})" for i, name in enumerate(plain)]
        return "\n".join(lines) + "\n"

    def smi(self, argv):
        chosen = argv[argv.index("-i") + 1] if "-i" in argv else None
        cards = {n: card for n, card in enumerate(self.cards) if chosen is None or card["address"] in chosen}
        lost = [n for n, card in cards.items() if card.get("lost")]
        if argv == ["-L"]:
            return (15, self.listing(), "") if lost else self.listing()
        if lost or not cards:
            return (15, LOST.format(lost[0]), "") if lost else (6, "No devices were found\n", "")
        if argv[0].startswith("--query-gpu="):
            return "".join(self._row(n, card) for n, card in cards.items())
        if argv[0] == "-q" and "-x" not in argv:
            return "".join(report(card["address"], card["uuid"], card.get("report", {})) for card in cards.values())
        if argv[0] == "nvlink":
            return "".join(nvlinks(n, card["uuid"], card["nvlinks"]) for n, card in cards.items() if "nvlinks" in card)
        [card] = cards.values()
        if "-lgi" in argv:
            return gpu_instances(card["slices"])
        if "-x" in argv:
            return mig_devices(card["slices"])
        if "-mig" in argv:
            card["mig"] = argv[-1] == "1"
        elif "-dgi" in argv:
            card["slices"] = []
        elif "-cci" in argv or "-C" in argv:
            card["slices"] += argv[argv.index("-cci" if "-cci" in argv else "-cgi") + 1].split(",")
        return "Successfully created GPU instance ID  2 on GPU  0\n" if "-cgi" in argv else ""

    def _row(self, index, card):
        mode = "Enabled" if card["mig"] else "Disabled"
        cells = ["0000" + card["address"].upper(), index, card["uuid"], mode, mode, card["fabric"], "NVIDIA H100"]
        return ", ".join(map(str, cells)) + "\n"

    def _cuda(self, argv):
        count = len(self.environments[-1]["CUDA_VISIBLE_DEVICES"].split(","))
        return json.dumps(self.cuda_failure or {"count": count, "copied": count * (argv[-1] == "copy")})

    def _ctk(self, argv):
        return render(self.spec(), argv[-1].removeprefix("--format="))

    def _systemctl(self, argv):
        if argv[0] == "show":
            return self.properties.get(argv[1].removeprefix("--property="), "")
        for unit in argv[2:] if argv[0] == "enable" else ():
            self.symlink(
                f"/etc/systemd/system/multi-user.target.wants/{unit}", self.path(f"/usr/lib/systemd/system/{unit}")
            )
        return "running\n" if argv[0] == "is-system-running" else ""


def report(address, uuid, changes):
    """`nvidia-smi -q` for one GPU. A change of None leaves that line out."""
    values = {
        "GPU UUID": uuid,
        "GPU Recovery Action": "None",
        "PCI/GPU Link Info/Link Width/Max": "16x",
        "PCI/GPU Link Info/Link Width/Current": "16x",
        "Performance State": "P0",
        "ECC Errors/Volatile/DRAM Uncorrectable": 0,
        "ECC Errors/Aggregate/DRAM Uncorrectable": 0,
        "Remapped Rows/Pending": "No",
        "Remapped Rows/Remapping Failure Occurred": "No",
    }
    lines = [f"GPU 0000{address.upper()}"]
    for path, value in (values | changes).items():
        if value is not None:
            lines += ["    " * depth + name for depth, name in enumerate(path.split("/"), 1)]
            lines[-1] = f"{lines[-1]:<42} : {value}"
    return "\n".join(lines) + "\n\n"


def nvlinks(index, uuid, active):
    links = [f"\t Link {n}: {'26.562 GB/s' if n < active else '<inactive>'}" for n in range(18)]
    links = links if active else ["NVML: Unable to retrieve NVLink information as all links are inActive"]
    return "\n".join([f"GPU {index}: NVIDIA H100 80GB HBM3 (UUID: {uuid})", *links, ""])


def gpu_instances(slices):
    """One GPU instance for each device, in the table's order, which is by profile."""
    rule = f"+{'-' * 55}+"
    lines = [rule, f"| {'GPU instances:':<54}|", "| GPU   Name             Profile  Instance   Placement  |"]
    lines += [f"| {'ID       ID       Start:Size':>53} |", f"|{'=' * 55}|"]
    for name, n in sorted((re.sub(r"^\dc\.", "", name), n) for n, name in enumerate(slices)):
        lines += [f"|   0  MIG {name:<15} 19 {n + 3:8} {n:10}:1     |", rule]
    return "\n".join(lines) + "\n"


def mig_devices(slices):
    device = "<mig_device><index>{}</index><gpu_instance_id>{}</gpu_instance_id></mig_device>"
    devices = "".join(device.format(n, n + 3) for n in range(len(slices)))
    return f"<nvidia_smi_log><gpu><mig_devices>{devices}</mig_devices></gpu></nvidia_smi_log>"


def render(spec, form):
    return json.dumps(spec) if form == "json" else yaml.safe_dump(json.loads(json.dumps(spec)))
