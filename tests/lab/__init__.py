"""A real Kubernetes cluster on one machine, with fakes of the GPUs and of NVIDIA's binaries. See docs/lab.md."""

from .errors import LabError, wait_for
from .host import obstacle
from .lab import Lab

__all__ = ["Lab", "LabError", "obstacle", "wait_for"]
