"""Checks the CUDA version of each image against the drivers and GPUs of the nodes that it may run on."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from ...module_utils.cluster.scan.cuda import FORWARD_COMPAT_ANNOTATION
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange
from ...module_utils.findings import SEVERITIES, Finding, finding, unknown
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..matrix import Matrix
from ..matrix.cuda import evaluate_cuda
from ..matrix.stack import read_stack
from .wording import declared_in


class CudaAudit:
    def __init__(self, matrix: Matrix, version_range: VersionRange) -> None:
        self._matrix = matrix
        self._driver = str(version_range.targets.get("driver") or "")
        self._evaluate = cache(self._evaluate_hardware)

    def _evaluate_hardware(
        self, cuda: str, compat: bool, ptx: bool, driver: str, gpus: tuple[str, ...]
    ) -> list[Finding] | None:
        """None where the driver or a GPU is not known and nothing else rules the pair out."""
        matrix = self._matrix
        settings = {"cuda": cuda, "cuda_forward_compat": compat, "cuda_ptx": ptx}
        is_known = bool(find_version(driver)) and bool(
            matrix.components["cuda"].lines_of(matrix.components["cuda"].read(cuda, "cuda"))
        )
        findings = []
        for name in gpus or (None,):
            stack = read_stack(matrix, {**settings, "driver": find_version(driver), "gpu": name})
            is_known = is_known and (name is None or stack.gpu is not None)
            if stack.gpu and not stack.gpu.allows_cuda(stack.versions["cuda"]):
                message = f"CUDA {cuda} does not support {stack.gpu.model} GPUs, whatever the driver."
                fix = f"Use an image with CUDA {stack.gpu.last_cuda}.x, or keep the workload to newer GPUs."
                findings.append(finding("cuda-too-new-for-gpu", "error", "cuda", "", message, fix, stack.gpu.source))
            elif "driver" in stack:
                findings += evaluate_cuda(matrix, stack)
        return findings if findings or is_known else None

    def findings(self, uses: list[Json]) -> Iterator[Finding]:
        undecided: dict[str, None] = {}
        for use in uses:
            nodes = use["nodes"] or [{"driver": "", "gpus": [], "count": 0, "example": ""}]
            hits: dict[str, list[tuple[Finding, Json]]] = {}
            for group in nodes:
                driver, gpus = self._driver or group["driver"], tuple(group["gpus"])
                found = self._evaluate(use["cuda"], use["forward_compat"], use["ptx"], driver, gpus)
                if found is None and use["asks_for_gpu"]:
                    undecided[f"{use['workload']} (CUDA {use['cuda']})"] = None
                for item in {item["id"]: item for item in found or ()}.values():
                    hits.setdefault(item["id"], []).append((item, group))
            yield from (_about_workload(use, same) for same in hits.values())
        if undecided:
            message = (
                f"CUDA compatibility was not checked for {some(undecided)}: the driver, GPU or CUDA release is not "
                "known."
            )
            fix = "Audit a live cluster that runs GPU Feature Discovery, or use the audit playbook."
            yield unknown("workload-cuda-unknown", "cuda", "cluster", message, fix)


def _about_workload(use: Json, hits: list[tuple[Finding, Json]]) -> Finding:
    cause, group = hits[0]
    others = sum(entry["count"] for _item, entry in hits) - 1
    where = f", and may run on {group['example']}" if group["example"] else ""
    where += f" and {others} more such node{'s' if others > 1 else ''}" if others > 0 else ""
    item = cause.copy()
    item["id"], item["component"], item["subject"] = f"workload-{cause['id']}", "cuda", use["workload"]
    item["message"] = f"{use['workload']} uses the image {use['image']}{where}. {cause['message']}"
    item["fix"] = cause["fix"].replace(
        "set cuda_forward_compat", f'annotate its pods {FORWARD_COMPAT_ANNOTATION}: "true"'
    )
    if not use["asks_for_gpu"]:
        item["severity"] = SEVERITIES[SEVERITIES.index(cause["severity"]) + (cause["severity"] != "info")]
        item["message"] += " The container asks for no GPU, so this matters only if it gets one another way."
    item["message"] += declared_in(use["origin"])
    return item
