"""Which CUDA runs on which driver, and how."""

from __future__ import annotations

from typing import Literal

from ...module_utils.findings import Finding, Severity, finding
from ...module_utils.version import Version
from .gpus import Gpu
from .model import Matrix, highest_at
from .ranges import at_least
from .stack import Stack, undecided

Support = Literal["native", "minor", "forward", "none", "unknown"]


def _reaches(driver: Version, needed: Version) -> bool:
    """Whether `driver` is `needed` or later. A branch alone, such as 580, counts as its newest version."""
    return driver.covers(needed) or at_least(driver, needed)


def _native_driver(matrix: Matrix, cuda: Version) -> Version | None:
    lines = matrix.components["cuda"].lines_of(cuda)
    if not lines:
        return None
    updates = [item.native_driver for item in lines[0].releases if item.native_driver and item.version <= cuda]
    return updates[-1] if updates else lines[0].native_driver


def _minor_driver(matrix: Matrix, cuda: Version) -> Version | None:
    """The lowest driver that runs this CUDA without cuda-compat. A minor version's limit applies to later ones too."""
    component = matrix.components["cuda"]
    limits = [
        line.minor_driver
        for line in component.lines.values()
        if line.minor_driver and cuda.parts[:1] <= line.version.parts <= cuda.parts
    ]
    return limits[-1] if limits else highest_at(component.minimum_drivers, cuda)


def _line_support(matrix: Matrix, driver: Version, cuda: Version) -> Support:
    native, minor = _native_driver(matrix, cuda), _minor_driver(matrix, cuda)
    lowest = highest_at(matrix.components["cuda"].minimum_drivers, cuda)
    if native and _reaches(driver, native):
        return "native"
    if lowest and not _reaches(driver, lowest):
        return "none"
    if minor and not _reaches(driver, minor):
        return "forward"
    return "minor" if native and minor else "unknown"


def _support(matrix: Matrix, driver: Version, cuda: Version, gpu: Gpu | None) -> Support:
    if gpu and not (gpu.allows_cuda(cuda) and gpu.allows_driver(driver)):
        return "none"
    lines = [line.version for line in matrix.components["cuda"].lines_of(cuda)] if len(cuda.parts) == 1 else []
    answers = {_line_support(matrix, driver, version) for version in lines or [cuda]}
    answer = answers.pop() if len(answers) == 1 else "unknown"
    return "none" if answer == "forward" and gpu and gpu.datacenter is False else answer


def cuda_support(matrix: Matrix, driver: object, cuda: object, gpu: object = None) -> Support:
    """How this driver runs this CUDA. A GPU that the matrix does not know makes anything but `none` unknown."""
    components, model = matrix.components, None if gpu is None else matrix.gpu(gpu)
    runtime = components["cuda"].read(cuda, "cuda")
    answer = _support(matrix, components["driver"].read(driver, "driver"), runtime, model)
    unlisted = (gpu is not None and model is None) or not components["cuda"].lines_of(runtime)
    return "unknown" if unlisted and answer != "none" else answer


def max_cuda(matrix: Matrix, driver: object, gpu: object = None) -> str:
    """The newest CUDA minor version that this driver runs natively, `none` or `unknown`."""
    component, model = matrix.components["driver"], None if gpu is None else matrix.gpu(gpu)
    version = component.read(driver, "driver")
    if component.line(version) is None or (gpu is not None and model is None):
        return "unknown"
    lines = sorted(matrix.components["cuda"].lines, reverse=True)
    return next((line.text for line in lines if _support(matrix, version, line, model) == "native"), "none")


def min_driver(matrix: Matrix, cuda: object) -> str:
    """The oldest driver that runs this CUDA natively, or `unknown`. A major version alone, such as 13, means 13.0."""
    native = _native_driver(matrix, matrix.components["cuda"].read(cuda, "cuda"))
    return native.text if native else "unknown"


def driver_branch(matrix: Matrix, driver: object) -> str:
    return matrix.components["driver"].read(driver, "driver").head(1).text


def evaluate_cuda(matrix: Matrix, stack: Stack) -> list[Finding]:
    component, cuda, driver = matrix.components["cuda"], stack.versions["cuda"], stack.versions["driver"]
    support, source = _support(matrix, driver, cuda, None), component.source
    native = _native_driver(matrix, cuda)
    upgrade = f"Upgrade the driver to {native} or later" if native else "Upgrade the driver"
    pair = f"CUDA {cuda} runs on {matrix.components['driver'].label(driver)}"
    if support == "native":
        return []
    if support == "unknown":
        doubt = f"whether {pair} depends on CUDA's minor version."
        return [undecided("cuda-needs-newer-driver", "error", "driver", doubt, source)] if native else []
    if support == "none":
        lowest = highest_at(component.minimum_drivers, cuda)
        message = f"CUDA {cuda} does not run on driver {driver}: it needs driver {lowest} or later."
        return [finding("cuda-needs-newer-driver", "error", "driver", "", message, f"{upgrade}.", source)]
    can_forward = not (stack.gpu and stack.gpu.datacenter is False)
    if can_forward and stack.settings.get("cuda_forward_compat") == "true":
        return []
    other = "ship cuda-compat in the image and set cuda_forward_compat" if can_forward else "use an older CUDA"
    fix = f"{upgrade}, or {other}."
    if support == "forward":
        message = f"{pair} only with the forward-compatibility package, which needs a data-centre GPU."
        return [finding("cuda-needs-forward-compat", "error", "driver", "", message, fix, source)]
    message = (
        f"{pair} only through minor-version compatibility, which covers neither PTX nor calls that need a newer driver"
        " (cudaErrorCallRequiresNewerDriver)."
    )
    if stack.settings.get("cuda_ptx") == "true":
        severity: Severity = "error" if component.lines_of(cuda)[0].verified else "warning"
        return [finding("cuda-ptx-needs-newer-driver", severity, "driver", "", message, fix, source)]
    return [finding("cuda-minor-compat", "warning", "driver", "", message, fix, source)]
