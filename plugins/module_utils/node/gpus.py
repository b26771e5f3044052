"""A node's GPUs: from PCI data, which needs no driver, and from the driver where it answers."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from typing import Literal

from .facts import Flavor, GpuFacts, MigInstance
from .host import NOT_FOUND, TIMED_OUT, Host, Output

OPERATOR_DRIVER_ROOT = "/run/nvidia/driver"
FABRIC_READY = "Completed/Success"
SMI_TIMEOUT = 30
UVM_DEVICE = "/dev/nvidia-uvm"

_PCI = "/sys/bus/pci/devices"
_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")
_NVSWITCH_CLASS = "0x0680"
_FIELDS = "pci.bus_id,index,uuid,mig.mode.current,mig.mode.pending"
_FABRIC_FIELDS = "fabric.state,fabric.status"
_BAD_ARGUMENT = 2
_KILLED = (TIMED_OUT, 137, -9)
_BUS_ID = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", re.I)
_LISTED_GPU = re.compile(r"GPU \d+: .*\(UUID: (GPU-[^)\s]+)\)")
_LISTED_MIG = re.compile(r"\s+MIG\s+(\S+)\s+Device\s+\d+:\s*\(UUID: ([^)\s]+)\)")


@dataclass
class GpuSurvey:
    gpus: list[GpuFacts]
    error: str | None = None  # why nvidia-smi gave no answer, or not a whole one
    smi_rc: int | None = None  # None where it was not run
    indexes: dict[str, str] = field(default_factory=dict)  # address: index, of the GPUs that answered

    @property
    def hangs(self) -> bool:
        return self.smi_rc in _KILLED

    @property
    def answering(self) -> list[GpuFacts]:
        return [gpu for gpu in self.gpus if gpu["address"] in self.indexes]


def pci_gpus(host: Host) -> list[GpuFacts]:
    """Every physical NVIDIA GPU, with the fields that only a driver knows left empty."""
    return [
        _from_pci(host, folder) for folder in _nvidia_devices(host, _GPU_CLASSES) if not host.link(f"{folder}/physfn")
    ]


def has_nvswitch(host: Host) -> bool:
    return bool(host.glob("/proc/driver/nvidia-nvswitch/devices/*") or _nvidia_devices(host, (_NVSWITCH_CLASS,)))


def has_nvlink5(host: Host) -> bool:
    """NVLink 5 switches are managed through InfiniBand ports that say so in their product data."""
    ports = host.glob("/sys/class/infiniband/*/device/vpd")
    if not ports:
        # Without mlx5_ib there is no such class, which is the very fault that has to be found.
        ports = [path for path in host.glob(f"{_PCI}/*/vpd") if _value(host, f"{path[:-4]}/vendor") == "0x15b3"]
    return any("SW_MNG" in _value(host, path) for path in ports)


def loaded_driver(host: Host) -> tuple[str | None, Flavor | None]:
    """Version and flavour of the kernel module in use."""
    line = next((x for x in _value(host, "/proc/driver/nvidia/version").splitlines() if "NVRM version" in x), "")
    version = re.search(r"\s(\d{3,}\.\d+(?:\.\d+)?)(?:\s|$)", line)
    if not version:
        return None, None
    return version[1], "open" if "Open Kernel Module" in line else "proprietary"


def run_smi(host: Host, *arguments: str, timeout: int = SMI_TIMEOUT) -> Output:
    """Run the host's nvidia-smi, or that of the GPU Operator's driver container."""
    if host.which("nvidia-smi") is None and host.exists(f"{OPERATOR_DRIVER_ROOT}/usr/bin/nvidia-smi"):
        return host.run("chroot", OPERATOR_DRIVER_ROOT, "nvidia-smi", *arguments, timeout=timeout)
    return host.run("nvidia-smi", *arguments, timeout=timeout)


def load_driver(host: Host) -> None:
    """Where nothing loads the module at boot, the first nvidia-smi does, and makes the device files."""
    if not host.exists("/proc/driver/nvidia/version"):
        run_smi(host, "-L", timeout=120)
    if host.exists("/proc/driver/nvidia/version") and not host.exists(UVM_DEVICE):
        # Otherwise this waits for the host's first CUDA program, and a Kubernetes node runs none.
        host.run("nvidia-modprobe", "-u", "-c=0", timeout=60)


def survey_gpus(host: Host, timeout: int = SMI_TIMEOUT) -> GpuSurvey:
    survey = GpuSurvey(pci_gpus(host))
    if not host.exists("/proc/driver/nvidia/version"):
        # nvidia-smi would load the module, and reading must change nothing.
        if survey.gpus and host.which("nvidia-smi"):
            survey.error = "The NVIDIA kernel module is not loaded."
        return survey
    output = _query(host, f"{_FIELDS},{_FABRIC_FIELDS}", timeout)
    if output.rc == _BAD_ARGUMENT:
        output = _query(host, _FIELDS, timeout)
    survey.smi_rc = output.rc
    if survey.hangs:
        # The driver's files in /proc wait for the same lock, so they are left alone too.
        survey.error = f"nvidia-smi did not answer within {timeout} s."
        return survey
    if not output.ok:
        survey.error = output.tail if output.rc == NOT_FOUND else f"nvidia-smi exited with {output.rc}: {output.tail}"
    _add_rows(survey, output.stdout)
    for gpu in survey.gpus:
        if gpu["address"] not in survey.indexes:
            _add_from_proc(host, gpu)
    if any(gpu["mig_mode"] == "enabled" for gpu in survey.gpus):
        _add_mig_instances(survey, run_smi(host, "-L", timeout=timeout))
    return survey


def parse_listing(text: str) -> dict[str, list[MigInstance]]:
    """The MIG instances of each GPU in the output of `nvidia-smi -L`, by the GPU's UUID."""
    listing: dict[str, list[MigInstance]] = {}
    instances: list[MigInstance] = []
    for line in text.splitlines():
        gpu, instance = _LISTED_GPU.search(line), _LISTED_MIG.match(line)
        if gpu:
            instances = listing.setdefault(gpu[1], [])
        elif instance:
            instances.append(MigInstance(profile=instance[1], uuid=instance[2]))
    return listing


def _query(host: Host, fields: str, timeout: int) -> Output:
    # The name goes last because it may hold a comma.
    return run_smi(host, f"--query-gpu={fields},name", "--format=csv,noheader", timeout=timeout)


def _add_rows(survey: GpuSurvey, text: str) -> None:
    by_address = {gpu["address"]: gpu for gpu in survey.gpus}
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        bus = _BUS_ID.fullmatch(cells[0])
        gpu = by_address.get(f"{int(bus[1], 16):04x}:{bus[2].lower()}") if bus else None
        if gpu is None or len(cells) < 6 or not cells[2].startswith("GPU-"):
            continue
        survey.indexes[gpu["address"]] = cells[1]
        gpu["uuid"] = cells[2]
        gpu["mig_mode"], gpu["mig_pending"] = _mig_mode(cells[3]), _mig_mode(cells[4])
        has_fabric_fields = len(cells) >= 8
        gpu["model"] = ", ".join(cells[7 if has_fabric_fields else 5 :])
        if has_fabric_fields and not _not_applicable(cells[5]):
            gpu["fabric"] = f"{cells[5]}/{cells[6].strip('[]')}"


def _not_applicable(cell: str) -> bool:
    return cell.strip("[]").lower() in ("n/a", "not supported")


def _mig_mode(cell: str) -> Literal["enabled", "disabled", "unsupported"] | None:
    if cell == "Enabled":
        return "enabled"
    if cell == "Disabled":
        return "disabled"
    return "unsupported" if _not_applicable(cell) else None


def _add_mig_instances(survey: GpuSurvey, output: Output) -> None:
    if not output.ok:
        survey.error = survey.error or f"`nvidia-smi -L` exited with {output.rc}: {output.tail}"
    listing = parse_listing(output.stdout)
    for gpu in survey.gpus:
        gpu["mig_instances"] = listing.get(gpu["uuid"] or "", [])


def _add_from_proc(host: Host, gpu: GpuFacts) -> None:
    text = _value(host, f"/proc/driver/nvidia/gpus/{gpu['address']}/information")
    # The driver prints question marks for what it has not read from the GPU yet.
    known = dict(re.findall(r"^(Model|GPU UUID):[ \t]*([^?\n]*[^?\s])[ \t\r]*$", text, re.M))
    gpu["model"], gpu["uuid"] = known.get("Model"), known.get("GPU UUID")


def _nvidia_devices(host: Host, classes: tuple[str, ...]) -> list[str]:
    return [
        folder
        for folder in host.glob(f"{_PCI}/*")
        if _value(host, f"{folder}/vendor") == _NVIDIA and _value(host, f"{folder}/class").startswith(classes)
    ]


def _from_pci(host: Host, folder: str) -> GpuFacts:
    numa_node = _value(host, f"{folder}/numa_node")
    return GpuFacts(
        address=posixpath.basename(folder),
        device_id=_value(host, f"{folder}/device")[2:].upper(),
        subsystem_id=_value(host, f"{folder}/subsystem_device")[2:].upper() or None,
        numa_node=int(numa_node) if numa_node.isdigit() else None,
        bound_driver=posixpath.basename(host.link(f"{folder}/driver") or "") or None,
        model=None,
        uuid=None,
        mig_mode=None,
        mig_pending=None,
        mig_instances=[],
        fabric=None,
    )


def _value(host: Host, path: str) -> str:
    """A kernel file's text. Those of a failed device give I/O errors."""
    try:
        return (host.read(path) or "").strip()
    except OSError:
        return ""
