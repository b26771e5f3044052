"""A node's GPUs: from PCI data, which needs no driver, and from the driver where it answers."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field

from ..phrases import some
from . import smi_output
from .facts import Flavor, GpuFacts
from .host import NOT_FOUND, TIMED_OUT, Host, Output

OPERATOR_DRIVER_ROOT = "/run/nvidia/driver"
SMI_TIMEOUT = 30
VERSION_FILE = "/proc/driver/nvidia/version"
KILLED = (TIMED_OUT, 137, -9)
UVM_DEVICE = "/dev/nvidia-uvm"
# Either makes that device. nvidia-modprobe is a package of its own, which a node may lack.
UVM_COMMANDS = (
    ("nvidia-modprobe", "-u", "-c=0"),
    ("nvidia-ctk", "system", "create-device-nodes", "--control-devices", "--load-kernel-modules"),
)
UNREADABLE_FIX = "Look at the GPUs with nvidia-smi yourself, and report the line to this collection's maintainers."

_PCI = "/sys/bus/pci/devices"
_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")
_NVSWITCH_CLASS = "0x0680"
_BAD_ARGUMENT = 2
_GPU_LOST = 15
# Exit codes that concern the whole driver: not loaded, no library, an old library, a library of another version.
_DRIVER_FAILURES = (9, 12, 13, 18, NOT_FOUND)
# Not supported, no permission. A virtual machine with a MIG-backed vGPU cannot see the GPU instance behind it.
_HIDDEN = (3, 4)


@dataclass
class GpuSurvey:
    gpus: list[GpuFacts]
    failure: str | None = None  # why nvidia-smi gave no answer, or not a whole one
    smi_rc: int | None = None  # None where it was not run
    indexes: dict[str, str] = field(default_factory=dict)  # address: index, of the GPUs that answered
    unreadable: list[str] = field(default_factory=list)  # lines that nvidia-smi printed and we cannot parse
    excluded: list[str] = field(default_factory=list)  # addresses of GPUs that the driver is set to leave alone

    @property
    def error(self) -> str | None:
        """Why the survey is not complete."""
        return self.failure or (describe_unreadable(self.unreadable) if self.unreadable else None)

    @property
    def hangs(self) -> bool:
        return self.smi_rc in KILLED

    @property
    def answering(self) -> list[GpuFacts]:
        return [gpu for gpu in self.gpus if gpu["address"] in self.indexes]


def describe_unreadable(lines: list[str]) -> str:
    return f"nvidia-smi printed output that cannot be parsed: {some([repr(line[:300]) for line in lines], 2)}."


def pci_gpus(host: Host) -> list[GpuFacts]:
    """Every physical NVIDIA GPU, with the fields that only a driver knows left empty."""
    return [
        _from_pci(host, directory)
        for directory in _nvidia_devices(host, _GPU_CLASSES)
        if not host.link(f"{directory}/physfn")
    ]


def has_nvswitch(host: Host) -> bool:
    """Whether the node has NVSwitches. Passed-through ones belong to the virtual machine that runs Fabric Manager."""
    drivers = [host.link(f"{directory}/driver") or "" for directory in _nvidia_devices(host, (_NVSWITCH_CLASS,))]
    return bool(host.glob("/proc/driver/nvidia-nvswitch/devices/*")) or any("vfio" not in name for name in drivers)


def has_nvlink5(host: Host) -> bool:
    """Whether the node has NVLink 5 switches, which are managed through InfiniBand ports with SW_MNG in their VPD."""
    ports = host.glob("/sys/class/infiniband/*/device/vpd")
    if not ports:
        # Without mlx5_ib there is no such class, which is the very fault that has to be found.
        ports = [path for path in host.glob(f"{_PCI}/*/vpd") if kernel_text(host, f"{path[:-4]}/vendor") == "0x15b3"]
    return any("SW_MNG" in kernel_text(host, path) for path in ports)


def loaded_driver(host: Host) -> tuple[str | None, Flavor | None]:
    """Version and flavour of the kernel module in use."""
    line = next((x for x in kernel_text(host, VERSION_FILE).splitlines() if "NVRM version" in x), "")
    version = re.search(r"\s(\d{3,}\.\d+(?:\.\d+)?)(?:\s|$)", line)
    if not version:
        return None, None
    return version[1], "open" if "Open Kernel Module" in line else "proprietary"


def driver_root(host: Host) -> str:
    """Where the driver's binaries, libraries and devices are: on the host, or in the GPU Operator's container."""
    is_contained = host.which("nvidia-smi") is None and host.exists(f"{OPERATOR_DRIVER_ROOT}/usr/bin/nvidia-smi")
    return OPERATOR_DRIVER_ROOT if is_contained else "/"


def run_smi(host: Host, *arguments: str, timeout: int = SMI_TIMEOUT) -> Output:
    if (root := driver_root(host)) != "/":
        return host.run("chroot", root, "nvidia-smi", *arguments, timeout=timeout)
    return host.run("nvidia-smi", *arguments, timeout=timeout)


def load_driver(host: Host) -> None:
    """Loads the kernel module and creates the device files, where nothing did so at boot."""
    if not host.exists(VERSION_FILE):
        run_smi(host, "-L", timeout=120)
    for command in UVM_COMMANDS:
        if host.exists(VERSION_FILE) and not host.exists(UVM_DEVICE):
            # Otherwise this waits for the host's first CUDA program, and a Kubernetes node runs none.
            host.run(*command, timeout=60)


def survey_gpus(host: Host, timeout: int = SMI_TIMEOUT) -> GpuSurvey:
    survey = GpuSurvey(pci_gpus(host))
    if not host.exists(VERSION_FILE):
        # nvidia-smi would load the module, and reading must change nothing.
        if survey.gpus and host.which("nvidia-smi"):
            survey.failure = "The NVIDIA kernel module is not loaded."
        return survey
    try:
        _SmiQueries(host, survey, timeout).ask()
    except _Hang:
        # The driver's files in /proc wait for the same lock, so they are left alone too.
        survey.failure = f"nvidia-smi did not answer within {timeout} s."
        for gpu in survey.gpus:
            if gpu["mig_mode"] == "enabled":
                gpu["mig_mode"], gpu["mig_instances"] = None, []
        return survey
    for gpu in survey.gpus:
        if gpu["address"] not in survey.indexes:
            _add_from_proc(host, survey, gpu)
    return survey


class _Hang(Exception):
    """nvidia-smi had to be killed. Another call would hang as well."""


class _SmiQueries:
    """Fills in a survey with nvidia-smi's answers. None of the commands changes anything."""

    def __init__(self, host: Host, survey: GpuSurvey, timeout: int) -> None:
        self._host, self._survey, self._timeout = host, survey, timeout
        self._fields = smi_output.FIELDS

    def ask(self) -> None:
        survey = self._survey
        output = self._query()
        if output.rc == _BAD_ARGUMENT:
            self._fields = smi_output.FIELDS_WITHOUT_FABRIC
            output = self._query()
        survey.smi_rc = output.rc
        if not output.ok:
            survey.failure = output.tail if output.rc == NOT_FOUND else _describe_exit("nvidia-smi", output)
        if not output.ok and output.rc not in _DRIVER_FAILURES:
            self._query_one_by_one()
        elif not survey.error:
            # The driver leaves out a GPU that it could not start, and nvidia-smi succeeds without it.
            for gpu in self._silent():
                gpu["error"] = "nvidia-smi does not list it."
        if any(gpu["mig_mode"] == "enabled" for gpu in survey.gpus):
            self._add_mig_instances()

    def _smi(self, *arguments: str) -> Output:
        output = run_smi(self._host, *arguments, timeout=self._timeout)
        if output.rc in KILLED:
            self._survey.smi_rc = output.rc
            raise _Hang
        return output

    def _query(self, *selection: str) -> Output:
        output = self._smi(f"--query-gpu={self._fields}", "--format=csv,noheader", *selection)
        rows, unread = smi_output.parse_rows(output.stdout, self._fields)
        by_address = {gpu["address"]: gpu for gpu in self._survey.gpus}
        for row in rows:
            gpu = by_address.get(row.address)
            if gpu is None:
                self._fail(f"nvidia-smi lists {row.uuid} at {row.address}, where the PCI bus has no NVIDIA GPU.")
                continue
            self._survey.indexes[row.address] = row.index
            gpu["uuid"], gpu["model"], gpu["fabric"] = row.uuid, row.model, row.fabric
            gpu["mig_mode"], gpu["mig_pending"] = row.mig_mode, row.mig_pending
        # After a failure, the other lines are its message.
        self._survey.unreadable += unread if output.ok else []
        return output

    def _query_one_by_one(self) -> None:
        """Queries each GPU by its address. With one GPU lost, a query of all GPUs prints no row at all."""
        for gpu in self._silent():
            output = self._query("-i", gpu["address"])
            if not output.ok and gpu["address"] not in self._survey.indexes:
                gpu["error"] = output.tail
        if not self._survey.answering and self._survey.smi_rc != _GPU_LOST:
            # Nothing shows that the GPUs are at fault, and not the driver.
            for gpu in self._survey.gpus:
                gpu.pop("error", None)

    def _silent(self) -> list[GpuFacts]:
        """The driver's GPUs that have not answered yet."""
        survey = self._survey
        return [gpu for gpu in survey.gpus if gpu["bound_driver"] == "nvidia" and gpu["address"] not in survey.indexes]

    def _fail(self, reason: str) -> None:
        self._survey.failure = self._survey.failure or reason

    def _add_mig_instances(self) -> None:
        output = self._smi("-L")
        listing, unread = smi_output.parse_listing(output.stdout)
        if output.ok:
            self._survey.unreadable += unread
        else:
            self._fail(_describe_exit("`nvidia-smi -L`", output))
        for gpu in self._survey.answering:
            if gpu["mig_mode"] != "enabled":
                continue
            if gpu["uuid"] not in listing or (output.ok and unread):
                self._forget_layout(gpu, f"`nvidia-smi -L` does not list {gpu['uuid']}.")
            elif listing[gpu["uuid"]]:
                gpu["mig_instances"] = listing[gpu["uuid"]]
                self._add_suffixes(gpu)

    def _add_suffixes(self, gpu: GpuFacts) -> None:
        """Adds suffixes such as +me and +gfx to the MIG profiles. `nvidia-smi -L` omits them; `mig -lgi` does not."""
        output = self._smi("mig", "-i", gpu["address"], "-lgi")
        if output.rc in _HIDDEN:
            return
        profiles, unread = smi_output.parse_gpu_instances(output.stdout)
        if not output.ok or unread or not profiles:
            self._survey.unreadable += unread if output.ok else []
            self._forget_layout(gpu, _describe_exit("`nvidia-smi mig -lgi`", output))
        elif any(smi_output.PROFILE_SUFFIX.search(profile) for profile in profiles.values()):
            owners = smi_output.parse_device_owners(self._smi("-q", "-x", "-i", gpu["address"]).stdout)
            if len(owners) != len(gpu["mig_instances"]) or not set(owners) <= set(profiles):
                self._forget_layout(gpu, f"`nvidia-smi -q -x` does not list the MIG devices of {gpu['address']}.")
                return
            for instance, owner in zip(gpu["mig_instances"], owners):
                suffix = "".join(smi_output.PROFILE_SUFFIX.findall(profiles[owner]))
                instance["profile"] = smi_output.PROFILE_SUFFIX.sub("", instance["profile"]) + suffix

    def _forget_layout(self, gpu: GpuFacts, reason: str) -> None:
        """Discards a MIG layout that was only partly read, so that it is not restored as if it were complete."""
        gpu["mig_mode"], gpu["mig_instances"] = None, []
        if not self._survey.unreadable:
            self._fail(reason)


def _describe_exit(command: str, output: Output) -> str:
    return f"{command} exited with {output.rc}: {output.tail}"


def _add_from_proc(host: Host, survey: GpuSurvey, gpu: GpuFacts) -> None:
    text = kernel_text(host, f"/proc/driver/nvidia/gpus/{gpu['address']}/information")
    # The driver prints question marks for what it has not read from the GPU yet.
    known = dict(re.findall(r"^(Model|GPU UUID|GPU Excluded):[ \t]*([^?\n]*[^?\s])[ \t\r]*$", text, re.M))
    gpu["model"], gpu["uuid"] = known.get("Model"), known.get("GPU UUID")
    if known.get("GPU Excluded") == "Yes":
        survey.excluded.append(gpu["address"])
        gpu.pop("error", None)


def _nvidia_devices(host: Host, classes: tuple[str, ...]) -> list[str]:
    return [
        directory
        for directory in host.glob(f"{_PCI}/*")
        if kernel_text(host, f"{directory}/vendor") == _NVIDIA
        and kernel_text(host, f"{directory}/class").startswith(classes)
    ]


def _from_pci(host: Host, directory: str) -> GpuFacts:
    numa_node = kernel_text(host, f"{directory}/numa_node")
    return GpuFacts(
        address=posixpath.basename(directory),
        device_id=kernel_text(host, f"{directory}/device")[2:].upper(),
        subsystem_id=kernel_text(host, f"{directory}/subsystem_device")[2:].upper() or None,
        numa_node=int(numa_node) if numa_node.isdigit() else None,
        bound_driver=posixpath.basename(host.link(f"{directory}/driver") or "") or None,
        model=None,
        uuid=None,
        mig_mode=None,
        mig_pending=None,
        mig_instances=[],
        fabric=None,
    )


def kernel_text(host: Host, path: str) -> str:
    """A kernel file's text. Those of a failed device give I/O errors."""
    try:
        return (host.read(path) or "").strip()
    except OSError:
        return ""
