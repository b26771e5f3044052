"""What a GPU rules out: driver branches, CUDA versions, MIG and kernel module flavours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, finding, unknown
from .inputs import read_choice, shown
from .lifecycle import ADD_TO_OVERLAY
from .model import Matrix
from .ranges import at_least
from .schema import FLAVOURS
from .stack import Stack


def evaluate_gpu(stack: Stack) -> list[Finding]:
    gpu, driver, cuda = stack.gpu, stack.versions.get("driver"), stack.versions.get("cuda")
    if gpu is None:
        message = f"The GPU {shown(stack.settings['gpu'])} is unknown to the matrix, so its limits were not checked."
        return [unknown("gpu-unknown", "gpu", "", message, ADD_TO_OVERLAY)]
    findings = []
    if driver and not gpu.allows_driver(driver):
        message = f"Driver {driver} does not support {gpu.model} GPUs: their last driver branch is R{gpu.last_branch}."
        fix = f"Keep these nodes on R{gpu.last_branch}."
        findings.append(finding("driver-too-new-for-gpu", "error", "driver", "", message, fix, gpu.source))
    if cuda and not gpu.allows_cuda(cuda):
        message = f"CUDA {cuda} does not support {gpu.model} GPUs, whatever the driver."
        fix = f"Use an image with CUDA {gpu.last_cuda}.x, or schedule the workload on newer GPUs."
        findings.append(finding("cuda-too-new-for-gpu", "error", "cuda", "", message, fix, gpu.source))
    if gpu.mig is False and stack.settings.get("mig") in ("single", "mixed"):
        # A cluster-wide MIG strategy is harmless on a node that is never partitioned, so this does not block.
        message, fix = f"{gpu.model} GPUs cannot be partitioned with MIG.", "Share them by time-slicing instead."
        findings.append(finding("mig-unsupported-gpu", "warning", "mig", "", message, fix, gpu.source))
    return findings


def module_flavor(
    matrix: Matrix, gpus: Iterable[object], driver_version: object, wanted: object = "auto"
) -> Literal["open", "proprietary"]:
    """The kernel modules that drive all of these GPUs on that driver. An unknown GPU is taken to be a new one."""
    component = matrix.components["driver"]
    driver = component.read(driver_version, "driver")
    choice = read_choice(wanted, ("auto", *FLAVOURS), "kernel module flavour")
    line = component.newest if component.is_newer_than_data(driver) else component.line(driver)
    limits = {component.label(driver.head(1)): line.modules if line else FLAVOURS}
    has_unknown = False
    for gpu in map(matrix.gpu, gpus):
        if gpu is None:
            has_unknown = True
        elif gpu.allows_driver(driver):
            limits[gpu.model] = gpu.modules
        else:
            raise RolloutError(
                f"Driver {driver} does not support {gpu.model} GPUs.", f"Keep this node on R{gpu.last_branch}."
            )
    allowed = [flavour for flavour in FLAVOURS if all(flavour in modules for modules in limits.values())]
    needs = "; ".join(f"{name} takes only {modules[0]} modules" for name, modules in limits.items() if len(modules) < 2)
    if not allowed:
        raise RolloutError(
            f"No kernel module flavour supports all of the GPUs: {needs}.", "Put these GPUs in separate nodes."
        )
    if choice == "auto":
        prefers_open = has_unknown or at_least(driver, matrix.open_modules_from)
        choice = allowed[0] if prefers_open else allowed[-1]
    if choice not in allowed:
        raise RolloutError(
            f"The {choice} kernel modules cannot be used: {needs}.", f"Use the flavour {allowed[0]} or auto."
        )
    return "open" if choice == "open" else "proprietary"
