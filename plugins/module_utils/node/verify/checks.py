"""The checks that a node has to pass before it takes work again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ...errors import RolloutError
from ...version import Version, find_version, parse_version
from ..cdi.refresh import is_enabled
from ..cdi.state import operator_writes_specs
from ..facts import GpuFacts
from ..gpus import FABRIC_READY, loaded_driver
from ..mig import Layout, check_recorded, counterpart, differences
from ..observe import Observer
from ..system import loaded_modules

_MANAGEMENT_MODULES = ("mlx5_core", "ib_umad")


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str
    fix: str = ""
    may_settle: bool = False  # a failure that waiting can mend


@dataclass(frozen=True)
class Expected:
    driver: Version | None = None
    flavor: str | None = None
    containerd: Version | None = None
    toolkit: Version | None = None
    gpus: Sequence[Mapping[str, Any]] = ()
    gpu_count: int = 0
    modules: Sequence[str] = ()

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> Expected:
        def version(key: str) -> Version | None:
            return None if options.get(key) in (None, "") else parse_version(options[key], key)

        gpus = options.get("gpus")
        is_count = isinstance(gpus, (int, str)) and str(gpus).strip().isdecimal()
        if gpus is not None and not is_count and not isinstance(gpus, list):
            raise RolloutError(f"gpus: {gpus!r} is not a number of GPUs or a list of them.", "Give a count such as 8.")
        return cls(
            driver=version("driver"),
            flavor=options.get("flavor"),
            containerd=version("containerd"),
            toolkit=version("toolkit"),
            gpus=check_recorded(gpus) if isinstance(gpus, list) else (),
            gpu_count=int(str(gpus)) if is_count else 0,
            modules=[name.strip().replace("-", "_") for name in options.get("extra_modules") or ()],
        )


def host_checks(node: Observer, expected: Expected) -> Iterator[Check]:
    """Everything but the container, which is worth starting only on a node that passes these."""
    driver = _driver(node, expected)
    yield driver
    if driver.status == "passed":
        yield _gpus(node, expected)
        yield from _fabric(node)
        yield from _mig(node, expected)
        yield from _modules(node, expected)
    yield _runtime(node, expected)
    if expected.toolkit:
        yield _toolkit(node, expected.toolkit)


def _is(wanted: Version | None, found: str | None) -> bool:
    version = find_version(found or "")
    return wanted is None or (version is not None and wanted.covers(version))


def _driver(node: Observer, expected: Expected) -> Check:
    version, flavor = loaded_driver(node.host)
    if version is None:
        fix = "See `journalctl -k` for why the module did not load."
        return Check("driver", "failed", "No NVIDIA driver is loaded.", fix, operator_writes_specs(node.host))
    fix = "Reboot if the driver has just changed. If the node has rebooted, the initramfs may hold the old module."
    if not _is(expected.driver, version):
        return Check("driver", "failed", f"Driver {version} is loaded, not {expected.driver}.", fix)
    if expected.flavor not in (None, flavor):
        return Check("driver", "failed", f"The {flavor} kernel module is loaded, not the {expected.flavor} one.", fix)
    survey = node.system.survey
    if survey.error and not survey.answering:
        fix = "Reboot if the driver has just changed; otherwise see `journalctl -k`."
        return Check("driver", "failed", f"Driver {version} is loaded but does not work. {survey.error}", fix)
    return Check("driver", "passed", f"Driver {version} ({flavor}) is loaded and answers.")


def _gpus(node: Observer, expected: Expected) -> Check:
    survey = node.system.survey
    # A GPU that is passed through to a virtual machine is present, but is not this driver's.
    lent = [gpu for gpu in survey.gpus if _is_lent(gpu)]
    wanted = expected.gpus or ([] if expected.gpu_count else survey.gpus)
    missing = [gpu for gpu in wanted if not counterpart(gpu, survey.gpus if _is_lent(gpu) else survey.answering)]
    fix = "See `journalctl -k` for Xid errors. A GPU that fell off the bus needs a power cycle."
    if missing:
        names = ", ".join(f"{gpu['address']} ({gpu.get('uuid') or 'no UUID'})" for gpu in missing)
        return Check("gpus", "failed", f"{len(missing)} of {len(wanted)} GPUs are missing: {names}.", fix)
    if len(survey.answering) < max(expected.gpu_count, 1):
        return Check("gpus", "failed", f"{len(survey.answering)} GPUs answer, not {expected.gpu_count or 1}.", fix)
    if survey.error:
        return Check("gpus", "failed", survey.error, fix)
    passed_through = f", and {len(lent)} are passed through" if lent else ""
    return Check("gpus", "passed", f"{len(survey.answering)} GPUs answer{passed_through}.")


def _is_lent(gpu: Mapping[str, Any]) -> bool:
    return "vfio" in str(gpu.get("bound_driver"))


def _fabric(node: Observer) -> Iterator[Check]:
    """nvidia-smi looks fine on a node whose fabric is down, and every CUDA program fails."""
    gpus = node.system.survey.answering
    switched = node.system.nvswitch or node.system.nvlink5
    reporting = [gpu for gpu in gpus if gpu["fabric"]]
    if not switched and not reporting:
        return
    unready = [gpu for gpu in reporting if gpu["fabric"] != FABRIC_READY]
    absent = [name for name in _MANAGEMENT_MODULES if node.system.nvlink5 and not _has_module(node, name)]
    fix = "See `journalctl -u nvidia-fabricmanager`. Fabric Manager has to be at the driver's exact version."
    if absent:
        message = f"This NVLink 5 system has not loaded {' or '.join(absent)}, so its fabric cannot be managed."
        yield Check("fabric", "failed", message, "Install the modules and list them in /etc/modules-load.d.", True)
    elif unready:
        yield Check("fabric", "failed", f"The fabric is not ready: {_states(unready)}.", fix, True)
    elif switched and is_enabled(node.host, "nvidia-fabricmanager.service") and not _manager_runs(node):
        # GPUs that have joined the fabric go on saying so after its manager has stopped.
        yield Check("fabric", "failed", "Fabric Manager is enabled, but not running.", fix, True)
    elif len(reporting) == len(gpus):
        yield Check("fabric", "passed", "Every GPU has joined the fabric.")
    # Before Hopper a GPU reports no fabric state, and the service is all there is to go by.
    elif reporting or node.system.nvlink5:
        yield Check("fabric", "failed", f"Not every GPU reports a fabric: {_states(gpus)}.", fix, True)
    elif operator_writes_specs(node.host) and not node.host.which("nvidia-smi"):
        yield Check("fabric", "skipped", "These GPUs report no fabric state, and the GPU Operator runs Fabric Manager.")
    elif _manager_runs(node):
        yield Check("fabric", "passed", "Fabric Manager is running. These GPUs report no fabric state of their own.")
    else:
        yield Check("fabric", "failed", "Fabric Manager is not running on this NVSwitch system.", fix, True)


def _manager_runs(node: Observer) -> bool:
    return node.host.run("systemctl", "is-active", "--quiet", "nvidia-fabricmanager", timeout=30).ok


def _states(gpus: Sequence[GpuFacts]) -> str:
    return ", ".join(f"{gpu['address']} is {gpu['fabric'] or 'N/A'}" for gpu in gpus)


def _mig(node: Observer, expected: Expected) -> Iterator[Check]:
    changed = differences(expected.gpus, node.system.survey.answering)
    if changed:
        message = "; ".join(f"{gpu['address']} has {Layout.of(gpu)}, not {wanted}" for gpu, wanted in changed)
        yield Check("mig", "failed", f"The MIG layout has changed: {message}.", "Run gpufleet.rollout.mig_layout.")
    elif any(gpu.get("mig_mode") == "enabled" for gpu in expected.gpus):
        yield Check("mig", "passed", "The MIG layout is as it was.")


def _has_module(node: Observer, name: str) -> bool:
    return name in loaded_modules(node.host) or node.host.exists(f"/sys/module/{name}")


def _modules(node: Observer, expected: Expected) -> Iterator[Check]:
    absent = [name for name in expected.modules if not _has_module(node, name)]
    if absent:
        fix = "Check that each builds for this driver and kernel, and is listed in /etc/modules-load.d."
        yield Check("modules", "failed", f"These kernel modules are not loaded: {', '.join(absent)}.", fix)
    elif expected.modules:
        yield Check("modules", "passed", f"Loaded: {', '.join(expected.modules)}.")


def _runtime(node: Observer, expected: Expected) -> Check:
    runtime = node.runtime
    if runtime is None:
        return Check("runtime", "failed", "Neither containerd nor CRI-O is installed.", "Install one of them.")
    versions = " and ".join(map(str, runtime.versions)) or "of an unknown version"
    if not runtime.cri_serving:
        fix = f"See `journalctl -u {runtime.name}`: a config error can stop CRI while the service stays active."
        return Check("runtime", "failed", f"{runtime.title} {versions} does not serve CRI.", fix, True)
    is_expected = runtime.name == "containerd" and all(_is(expected.containerd, str(v)) for v in runtime.versions)
    if expected.containerd and not (is_expected and runtime.versions):
        message = f"The runtime is {runtime.title} {versions}, not containerd {expected.containerd}."
        return Check("runtime", "failed", message, "Run gpufleet.rollout.containerd, which also restarts it.")
    return Check("runtime", "passed", f"{runtime.title} {versions} serves CRI.")


def _toolkit(node: Observer, wanted: Version) -> Check:
    toolkit = node.toolkit
    others = sorted({version for version in toolkit["packages"].values() if not _is(wanted, version)})
    if others or not _is(wanted, toolkit["version"]):
        message = f"The Container Toolkit is {' and '.join(others) or toolkit['version'] or 'absent'}, not {wanted}."
        return Check("toolkit", "failed", message, "Run gpufleet.rollout.container_toolkit.")
    return Check("toolkit", "passed", f"The Container Toolkit is {toolkit['version']}.")
