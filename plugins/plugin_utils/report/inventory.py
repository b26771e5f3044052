"""`gpus.csv`: one row for each physical GPU."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from functools import lru_cache

from ...module_utils.node.components import versions_in
from ..model.report import Report, ReportGpu, ReportNode
from .words import printable

_NODE_COLUMNS = ("host", "node", "groups", "system", "driver_version")
_GPU_COLUMNS = (
    "pci_address",
    "device_id",
    "subsystem_id",
    "numa_node",
    "model",
    "generation",
    "uuid",
    "bound_driver",
    "mig_capable",
    "mig_mode",
    "mig_pending",
    "mig_layout",
    "fabric",
)
# Where a spreadsheet would start a formula. In many locales it also starts a new cell at a semicolon.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')


def gpus_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow((*_NODE_COLUMNS, *_GPU_COLUMNS))
    for host, node in report["nodes"].items():
        shared = _node_cells(host, node)
        writer.writerows((*shared, *_gpu_cells(gpu)) for gpu in node["gpus"])
    return text.getvalue()


def mig_layout(gpu: ReportGpu) -> str:
    """Describes a GPU's MIG instances, as in `2x 1g.10gb + 1x 3g.40gb`."""
    profiles = Counter(instance["profile"] for instance in gpu["mig_instances"]) if gpu["mig_instances"] else {}
    return " + ".join(f"{count}x {profile}" for profile, count in profiles.items())


def _node_cells(host: str, node: ReportNode) -> list[str]:
    # The GPUs were read before the run, and so was this version.
    driver = versions_in(node["before"] or {}).get("driver")
    return [_text(value) for value in (host, node["node"], " ".join(node["groups"]), node["system"], driver)]


def _gpu_cells(gpu: ReportGpu) -> tuple[str | int | None, ...]:
    return (
        _text(gpu["address"]),
        _hexadecimal(gpu["device_id"]),
        _hexadecimal(gpu["subsystem_id"]),
        gpu["numa_node"],
        _text(gpu["model"]),
        _text(gpu["generation"]),
        _text(gpu["uuid"]),
        _text(gpu["bound_driver"]),
        None if gpu["mig_capable"] is None else "yes" if gpu["mig_capable"] else "no",
        _text(gpu["mig_mode"]),
        _text(gpu["mig_pending"]),
        _text(mig_layout(gpu)),
        _text(gpu["fabric"]),
    )


@lru_cache(maxsize=256)
def _hexadecimal(digits: str | None) -> str:
    """Adds the prefix 0x, without which a spreadsheet reads the ID 1E30 as a number."""
    return _text(digits and f"0x{digits}")


@lru_cache(maxsize=256)
def _text(value: str | None) -> str:
    if not value:
        return ""
    text = printable(value)
    return text if text[0].isalnum() and ";" not in text else _FORMULA.sub(r"\1'", text)
