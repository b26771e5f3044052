"""The compatibility matrix: data, and pure functions over it. Nothing here reads a clock or the network."""

from __future__ import annotations

from .check import compat_check, is_compatible
from .cuda import cuda_support, driver_branch, max_cuda, min_driver
from .gpus import Gpu
from .hardware import module_flavor
from .inputs import read_date
from .lifecycle import Deadline, deadlines, is_about_age
from .load import load_matrix
from .model import Line, Matrix
from .path import NoPath, upgrade_path
from .stack import read_version
from .targets import Choice, choose_target, other_targets
from .waivers import apply_waivers, read_waivers

__all__ = [
    "Choice",
    "Deadline",
    "Gpu",
    "Line",
    "Matrix",
    "NoPath",
    "apply_waivers",
    "choose_target",
    "compat_check",
    "cuda_support",
    "deadlines",
    "driver_branch",
    "is_about_age",
    "is_compatible",
    "load_matrix",
    "max_cuda",
    "min_driver",
    "module_flavor",
    "other_targets",
    "read_date",
    "read_version",
    "read_waivers",
    "upgrade_path",
]
