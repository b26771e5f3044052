"""A real Kubernetes cluster on one machine, with stand-ins for GPUs and NVIDIA's programs. See docs/lab.md."""

from .errors import LabError, wait_for
from .host import obstacle
from .lab import Lab

__all__ = ["Lab", "LabError", "obstacle", "wait_for"]
