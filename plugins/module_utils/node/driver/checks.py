"""The checks of the driver and of what depends on it: the GPUs, the fabric, the MIG layout and other modules."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from .. import fabric
from ..cdi.state import operator_writes_specs
from ..facts import GpuFacts
from ..gpus import UNREADABLE_FIX, VERSION_FILE, GpuSurvey, describe_unreadable, kernel_text, loaded_driver
from ..host import NOT_FOUND
from ..mig import Layout, counterpart, differences, with_known_layout
from ..observe import Observer
from ..packages import Package
from ..system import loaded_modules
from ..units import is_active, is_enabled
from ..verify.model import Check, Expected, fits
from .package_set import is_versioned, stem

_MANAGEMENT_MODULES = ("mlx5_core", "ib_umad")
# nvidia-smi's exit codes for "driver not loaded", "NVML library not found" and "driver/library version mismatch".
_BROKEN_INSTALL = (9, 12, 18, NOT_FOUND)
_MISMATCH = 18
_PACKAGES_OF = {
    "fabric": ("nvidia-fabricmanager", "libnvidia-fmdrv", "nvlsm", "infiniband-diags"),
    "imex": ("nvidia-imex", "libnvidia-imex"),
}


def driver_checks(node: Observer, expected: Expected) -> Iterator[Check]:
    driver = _driver(node, expected)
    yield driver
    if driver.status == "passed":
        yield _gpus(node, expected)
        yield from _fabric(node, expected)
        yield from _imex(node)
        yield from _mig(node, expected)
        yield from _modules(node, expected)


def _driver(node: Observer, expected: Expected) -> Check:
    version, flavor = loaded_driver(node.host)
    if version is None and (line := kernel_text(node.host, VERSION_FILE).partition("\n")[0]):
        return Check("driver", "failed", f"{VERSION_FILE} cannot be parsed: {line!r}.", UNREADABLE_FIX)
    if version is None:
        fix = "See `journalctl -k` for why the module did not load."
        return Check("driver", "failed", "No NVIDIA driver is loaded.", fix, operator_writes_specs(node.host))
    fix = "Reboot if the driver has just changed. If the node has rebooted, the initramfs may hold the old module."
    if not fits(wanted := expected.versions.get("driver"), version):
        return Check("driver", "failed", f"Driver {version} is loaded, not {wanted}.", fix)
    if expected.flavor not in (None, flavor):
        return Check("driver", "failed", f"The {flavor} kernel module is loaded, not the {expected.flavor} one.", fix)
    survey = node.system.survey
    # A lost GPU and output that we cannot parse are for the `gpus` check to name.
    if survey.failure and not survey.answering and not any("error" in gpu for gpu in survey.gpus):
        fix = "Reboot if the driver has just changed; otherwise see `journalctl -k`."
        return Check("driver", "failed", f"Driver {version} is loaded but does not work. {survey.failure}", fix)
    return Check("driver", "passed", f"Driver {version} ({flavor}) is loaded and answers.")


def _gpus(node: Observer, expected: Expected) -> Check:
    survey = node.system.survey
    if survey.unreadable:
        return _unreadable("gpus", survey)
    # A GPU that is passed through to a virtual machine is present, but is not this driver's.
    passed_through = [gpu for gpu in survey.gpus if _is_passed_through(gpu)]
    excluded = [gpu for gpu in survey.gpus if gpu["address"] in survey.excluded]
    known = expected.gpus or ([] if expected.gpu_count else survey.gpus)
    wanted = [gpu for gpu in known if not counterpart(gpu, excluded)]
    missing = [
        gpu for gpu in wanted if not counterpart(gpu, survey.gpus if _is_passed_through(gpu) else survey.answering)
    ]
    fix = "See `journalctl -k` for Xid errors. A GPU that fell off the bus needs a power cycle."
    uuids = {gpu.get("uuid") for gpu in wanted}
    slots = {gpu["address"]: gpu["uuid"] for gpu in survey.answering if gpu["uuid"] not in uuids}
    if missing and all(gpu["address"] in slots for gpu in missing):
        swaps = ", ".join(f"{gpu['address']} is {slots[gpu['address']]}, not {gpu.get('uuid')}" for gpu in missing)
        return Check(
            "gpus",
            "failed",
            f"GPUs have been replaced: {swaps}.",
            "If that was intended, waive check-gpus.",
            hardware=True,
        )
    if missing:
        names = ", ".join(f"{gpu['address']} ({gpu.get('uuid') or 'no UUID'})" for gpu in missing)
        message = f"{len(missing)} of {len(wanted)} GPUs are missing: {names}. {survey.failure or ''}"
        return Check("gpus", "failed", message.strip(), fix)
    if len(survey.answering) < max(expected.gpu_count, 1):
        return Check("gpus", "failed", f"{len(survey.answering)} GPUs answer, not {expected.gpu_count or 1}.", fix)
    if survey.error:
        return Check("gpus", "failed", survey.error, fix)
    others = {"passed through": passed_through, "excluded by NVreg_ExcludedGpus": excluded}
    rest = "".join(f", and {len(gpus)} are {how}" for how, gpus in others.items() if gpus)
    return Check("gpus", "passed", f"{len(survey.answering)} GPUs answer{rest}.")


def _is_passed_through(gpu: Mapping[str, Any]) -> bool:
    return "vfio" in str(gpu.get("bound_driver"))


def _unreadable(name: str, survey: GpuSurvey) -> Check:
    return Check(name, "failed", describe_unreadable(survey.unreadable), UNREADABLE_FIX)


def _fabric(node: Observer, expected: Expected) -> Iterator[Check]:
    """Checks the NVLink fabric. While it is down, nvidia-smi looks fine and every CUDA program fails."""
    survey = node.system.survey
    switched = (node.system.nvswitch or node.system.nvlink5) and not fabric.is_nvlink_disabled(node.host)
    recorded = [gpu for gpu in expected.gpus if fabric.reports_fabric(gpu.get("fabric"))]
    reporting = [gpu for gpu in survey.answering if gpu["fabric"]]
    if not (switched or recorded or reporting):
        return
    if survey.unreadable and any(not _is_passed_through(gpu) and gpu not in survey.answering for gpu in survey.gpus):
        yield _unreadable("fabric", survey)
    elif not survey.answering:
        yield Check("fabric", "skipped", "No GPU answers, so the fabric cannot be checked.")
    elif failure := _fabric_failure(node, switched, recorded):
        yield Check("fabric", "failed", *failure, may_settle=True)
    elif not reporting:
        yield Check("fabric", "passed", "Fabric Manager is running. These GPUs report no fabric state of their own.")
    elif all(fabric.is_healthy(str(gpu["fabric"]), partitioned=False) for gpu in reporting):
        yield Check("fabric", "passed", "Every GPU has joined the fabric.")
    else:
        yield Check("fabric", "passed", "Fabric Manager is running. GPUs join when their partition is activated.")


def _fabric_failure(node: Observer, switched: bool, recorded: list[Mapping[str, Any]]) -> tuple[str, str] | None:
    """What is wrong with the fabric, and how to fix it."""
    host, gpus = node.host, node.system.survey.answering
    absent = [name for name in _MANAGEMENT_MODULES if switched and node.system.nvlink5 and not _has_module(node, name)]
    if absent:
        message = f"This NVLink 5 system has not loaded {' or '.join(absent)}, so its fabric cannot be managed."
        return message, "Install the modules and list them in /etc/modules-load.d."
    fix = "See `journalctl -u nvidia-fabricmanager`. Fabric Manager has to be at the driver's exact version."
    if not switched:
        fix = "This node has no switch of its own. See `journalctl -k`, and the fabric's manager on the switch tray."
    partitioned = switched and fabric.is_partitioned(host)
    reporting = [gpu for gpu in gpus if gpu["fabric"]]
    if unready := [gpu for gpu in reporting if not fabric.is_healthy(str(gpu["fabric"]), partitioned)]:
        return f"The fabric is not ready: {_states(unready)}.", fix
    # A GPU whose fabric is broken can read N/A, just as one that never had a fabric does.
    silent = [gpu for gpu in gpus if not gpu["fabric"]]
    if dropped := [gpu for before in recorded if (gpu := counterpart(before, silent))]:
        return f"GPUs that had a fabric before report none now: {_states(dropped)}.", fix
    models = {gpu["device_id"] for gpu in reporting}
    if any(gpu["device_id"] in models for gpu in silent) or (switched and node.system.nvlink5 and not reporting):
        return f"Not every GPU reports a fabric: {_states(gpus)}.", fix
    # Before Hopper a GPU reports no fabric state. Later ones go on saying Completed after the manager has stopped.
    needs_manager = switched and (partitioned or not reporting or is_enabled(host, fabric.MANAGER))
    if needs_manager and not fabric.manager_runs(host):
        return "Fabric Manager is not running on this NVSwitch system.", fix
    return None


def _imex(node: Observer) -> Iterator[Check]:
    if not fabric.uses_imex(node.host):
        return
    if is_active(node.host, fabric.IMEX):
        yield Check("imex", "passed", "IMEX is running.")
    else:
        message = "IMEX is enabled and has peers, but is not running. GPUs cannot share memory with other nodes."
        fix = "See `journalctl -u nvidia-imex`. IMEX has to match the driver, and may be waiting for its peers."
        yield Check("imex", "failed", message, fix, may_settle=True)


def _states(gpus: Sequence[GpuFacts]) -> str:
    return ", ".join(f"{gpu['address']} is {gpu['fabric'] or 'N/A'}" for gpu in gpus)


def _mig(node: Observer, expected: Expected) -> Iterator[Check]:
    survey = node.system.survey
    changed = differences(expected.gpus, survey.answering)
    sliced = [gpu for gpu in expected.gpus if gpu.get("mig_mode") == "enabled"]
    unknown = [gpu["address"] for gpu in sliced if not counterpart(gpu, with_known_layout(survey))]
    if changed:
        message = "; ".join(f"{gpu['address']} has {Layout.of(gpu)}, not {wanted}" for gpu, wanted in changed)
        yield Check("mig", "failed", f"The MIG layout has changed: {message}.", "Run gpufleet.rollout.mig_layout.")
    elif unknown and survey.unreadable:
        yield _unreadable("mig", survey)
    elif unknown:
        yield Check("mig", "skipped", f"The MIG layout of {', '.join(unknown)} cannot be read.")
    elif sliced:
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


def is_fixed(node: Observer, name: str, changes: Collection[str]) -> bool:
    """Whether the changes fix that check's failure. A new driver does not fix a lost GPU or unknown output."""
    if name == "driver" and "reboot" in changes:
        exit_code = node.system.survey.smi_rc
        if not node.host.exists(VERSION_FILE):
            return "driver" in changes or node.reboot["owed"]
        return exit_code == _MISMATCH or ("driver" in changes and exit_code in _BROKEN_INSTALL)
    return name in _PACKAGES_OF and "driver" in changes and _cannot_run(node, _PACKAGES_OF[name])


def _cannot_run(node: Observer, stems: Collection[str]) -> bool:
    """Whether one of a daemon's own packages is missing, or is not of the loaded driver's version."""
    driver = node.driver
    own = (Package(name, version) for name, version in driver["packages"].items() if stem(name) in stems)
    out_of_step = any(is_versioned(package) and str(package.upstream) != driver["loaded"] for package in own)
    return out_of_step or any(stem(name) in stems for name in driver["missing_packages"])
