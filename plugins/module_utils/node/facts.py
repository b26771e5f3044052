"""What `node_info` returns, and so what a snapshot stores of a node.

Versions are upstream's text (580.178.04, 1.7.24), without epoch or packaging suffix. None means absent; what could not
be read is also listed under `problems`.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Flavor = Literal["open", "proprietary"]


class OsFacts(TypedDict):
    id: str  # os-release ID
    version: str  # os-release VERSION_ID
    codename: str
    name: str
    family: Literal["debian", "rhel", "other"]
    arch: str  # uname -m
    glibc: str | None


class _OptionalKernelFacts(TypedDict, total=False):
    selectable: list[str]  # the kernels that we can make the boot loader's default
    held_back: str  # the kernel that would boot next, had a rollback not made an older one the default
    booted_elsewhere: bool  # the running kernel is not from this /boot, as with network boot


class KernelFacts(_OptionalKernelFacts):
    running: str
    next: str | None  # the one that boots next


class MigInstance(TypedDict):
    profile: str
    uuid: str | None


class _OptionalGpuFacts(TypedDict, total=False):
    error: str  # what nvidia-smi says of a GPU that does not answer


class GpuFacts(_OptionalGpuFacts):
    address: str  # 0000:19:00.0
    device_id: str  # four upper-case hex digits
    subsystem_id: str | None
    numa_node: int | None
    bound_driver: str | None
    model: str | None
    uuid: str | None
    mig_mode: Literal["enabled", "disabled", "unsupported"] | None
    mig_pending: Literal["enabled", "disabled", "unsupported"] | None
    mig_instances: list[MigInstance]
    fabric: str | None  # "Completed/Success" when healthy; None without a fabric


class _OptionalKubeletFacts(TypedDict, total=False):
    allows_cgroup_v1: bool  # only there where failCgroupV1 is set to false


class KubeletFacts(_OptionalKubeletFacts):
    running: bool
    runs_pods: bool
    endpoint: str | None
    cgroup_driver: str | None


class _OptionalComponentFacts(TypedDict, total=False):
    source: str | None  # where its packages come from, if rollout_NAME_source offers a choice
    owner_name: str  # of the package or the other tool that owns it
    in_lockstep: bool  # False has the plan repair packages that are not all at one version


class ComponentFacts(_OptionalComponentFacts):
    """What the common code reads in any component's section."""

    owner: str  # `none` where it is absent, and `operator` where the GPU Operator provides it
    packages: dict[str, str]  # name: package version
    pinned: bool
    foreign_holds: list[str]


class DriverFacts(TypedDict):
    owner: Literal["packages", "operator", "runfile", "none"]
    source: Literal["nvidia", "distro"] | None
    loaded: str | None
    loaded_flavor: Flavor | None
    on_disk: str | None  # the module of the kernel that boots next
    on_disk_flavor: Flavor | None
    libraries: str | None
    installed: str | None  # by the package manager
    packages: dict[str, str]  # name: package version
    in_lockstep: bool  # every package of the set, Fabric Manager included, is at `installed`
    pinned: bool  # the whole set, to the exact version
    foreign_holds: list[str]
    missing_packages: list[str]  # what this hardware needs and lacks, such as Fabric Manager
    extra_modules: list[str]  # loaded companions, such as nvidia_peermem
    cdmm: bool | None  # None where the mode cannot be read
    smi_error: str | None


class ConfigFile(TypedDict):
    path: str
    text: str  # secrets redacted
    sha256: str  # of the real file


class UnitFacts(TypedDict):
    path: str
    site_settings: list[str]  # the names of those that no stock unit has


class _OptionalContainerdFacts(TypedDict, total=False):
    owner_name: str  # of the package or the other tool, where known
    unit: UnitFacts  # of containerd.service, where we may replace it


class ContainerdFacts(_OptionalContainerdFacts):
    owner: Literal["host", "package", "k3s", "rke2", "kubespray", "deckhouse", "other"]
    source: Literal["distro", "docker", "tarball", "embedded"]
    version: str | None  # of the binary on disk
    running_version: str | None
    binary: str
    socket: str
    config_path: str
    config_files: list[ConfigFile]  # the main file first, then its imports
    effective: dict[str, Any]  # the settings that we evaluate and keep, as containerd resolves them
    cri_serving: bool
    restart_owed: bool  # the daemon is older than its binary or our config change
    open_file_limit: str | None
    deprecations: list[str]
    packages: dict[str, str]
    pinned: bool
    foreign_holds: list[str]


class CrioFacts(TypedDict):
    version: str | None
    socket: str
    cri_serving: bool


class ToolkitFacts(TypedDict):
    owner: Literal["packages", "operator", "none"]
    version: str | None  # of the oldest package
    packages: dict[str, str]
    in_lockstep: bool  # all four, at one version
    pinned: bool
    foreign_holds: list[str]


class CdiSpecFacts(TypedDict):
    path: str
    schema: str | None
    driver: str | None
    devices: list[str]
    stale: list[str]  # reasons; empty where the spec matches the live driver


class _OptionalCdiFacts(TypedDict, total=False):
    refresh_failed: bool  # nvidia-cdi-refresh.service failed as the node booted


class CdiFacts(_OptionalCdiFacts):
    specs: list[CdiSpecFacts]  # of kind nvidia.com/gpu
    duplicates: list[str]
    survives_reboot: bool
    current: bool  # the `cdi` module would change nothing


class RebootFacts(TypedDict):
    owed: bool
    reasons: list[str]


class _BaselineKernel(TypedDict, total=False):
    kernel: str  # only during a rollback that has to end on this one


class Baseline(_BaselineKernel):
    """What worked before the first change: `node_verify` compares the node with it, and a rollback returns to it.

    It also maps each component's name to its version: see `components.versions_in`.
    """

    driver_flavor: Flavor | None
    cdi: bool
    gpus: list[GpuFacts]
    extra_modules: list[str]


class _OptionalJournalFacts(TypedDict, total=False):
    rollout: str  # when the rollout that made this record began
    maintenance: str  # the name of the maintenance that it includes
    kernel: str  # the kernel that ran before the first change
    booted: str  # the kernel that ran when it was done
    seconds: int  # from the first change until it was done
    rebooted: bool  # in that time


class JournalFacts(_OptionalJournalFacts):
    # staged: the rollback packages are saved. changing and restoring: a run was or is under way.
    state: Literal["staged", "changing", "done", "restoring", "restored"]
    updated: str  # ISO 8601, UTC
    before: Baseline
    target: dict[str, str]  # component: version
    unsecured: list[str]  # why a rollback would be incomplete; empty where everything is saved
    failure: str | None  # why the last upgrade was rolled back


class Problem(TypedDict):
    component: str
    message: str


class GpuHealth(TypedDict):
    """A number is None, and a flag False, where the GPU does not report it."""

    address: str
    uuid: str
    ecc_volatile: int | None  # uncorrectable errors since the driver was loaded
    ecc_aggregate: int | None  # and in the GPU's life
    ecc_threshold_exceeded: bool
    remap_pending: bool  # also a page retirement or a repair
    remap_failed: bool
    recovery_action: str | None  # such as "Reset"
    pcie_width: int | None
    pcie_max_width: int | None
    idle: bool  # so its PCIe link may be narrower than under load
    nvlinks: int | None  # active ones
    fabric_faults: list[str]  # such as "Degraded"


class RdmaPort(TypedDict):
    device: str  # mlx5_0
    port: int
    address: str | None  # of the adapter
    link_layer: str  # InfiniBand, or Ethernet for RoCE
    state: str  # ACTIVE when it works
    physical_state: str  # LinkUp when it works
    rate: float | None  # Gb/s
    interface_down: bool  # RoCE only: no network interface of the adapter has been set up


class Xid(TypedDict):
    address: str
    code: int


class _OptionalHealth(TypedDict, total=False):
    cuda_error: str


class Health(_OptionalHealth):
    gpus: list[GpuHealth]
    ports: list[RdmaPort]
    xids: list[Xid]  # the fatal ones since the boot
    unloaded_modules: dict[str, str]  # GPUDirect module: where it is listed for boot
    unreadable: list[str]


class HealthBaseline(TypedDict):
    gpus: list[GpuHealth]
    ports: list[RdmaPort]
    held: bool  # the node has failed verification since, so staging does not replace this


class _OptionalGpuHolder(TypedDict, total=False):
    gpus: list[str]  # addresses; empty where it has only the driver's own devices open


class GpuHolder(_OptionalGpuHolder):
    pod: str | None  # namespace/name, or the UID where the name is unknown
    unit: str | None  # systemd's, of a process outside pods
    command: str  # the name only
    pid: int  # the lowest, where the pod or unit runs several of that name


class GpuHolders(TypedDict):
    listed: list[GpuHolder]
    complete: bool  # False where the search or the list was cut short


class PlannedRollout(TypedDict):
    rollout: str
    target: dict[str, str]


class _OptionalNodeFacts(TypedDict, total=False):
    gpu_holders: GpuHolders
    health: Health
    health_baseline: HealthBaseline
    planned_rollout: PlannedRollout  # the newest rollout that was to change the node, until it has
    maintenance: list[str]  # the names of the maintenances that the node has been through
    reboot_requests: list[str]  # why the operating system asks for a reboot
    reboot_requests_unknown: str  # why it could not be asked
    broken_packages: list[str]  # half installed or half configured
    fabric_partitioned: bool  # Fabric Manager runs with FABRIC_MODE 1 or 2
    smi_unreadable: list[str]  # lines that nvidia-smi printed and we cannot parse


class NodeFacts(_OptionalNodeFacts):
    """Each component has a section under its name. Those that other code reads by name are typed here."""

    schema: int
    hostname: str
    boot_id: str
    os: OsFacts
    kernel: KernelFacts
    cgroup_version: int
    selinux: Literal["enforcing", "permissive", "disabled"]
    secure_boot: bool | None
    package_manager: Literal["apt", "dnf"] | None
    packages_interrupted: bool  # a transaction was cut short
    gpus: list[GpuFacts]
    nvswitch: bool
    nvlink5: bool
    kubelet: KubeletFacts
    driver: DriverFacts
    containerd: ContainerdFacts | None  # the one that the kubelet uses
    crio: CrioFacts | None
    toolkit: ToolkitFacts
    cdi: CdiFacts
    reboot: RebootFacts
    journal: JournalFacts | None
    problems: list[Problem]


class _OptionalOffer(TypedDict, total=False):
    losses: dict[str, dict[str, list[str]]]  # source: version: installed packages that would go with no successor


class Offer(_OptionalOffer):
    """What `package_info` found for one component."""

    versions: dict[str, list[str]]  # source: installable versions, oldest first
    source: str  # the one that would be used unless the user names another
    restorable: bool  # what is installed now can still be fetched, for a rollback
    errors: dict[str, str]  # source: why it could not be read
