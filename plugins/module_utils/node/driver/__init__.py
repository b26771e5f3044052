"""The NVIDIA driver: its packages, its kernel module, and whether the node will boot into it."""

from __future__ import annotations

from .members import driver_packages
from .names import driver_repository
from .settings import MANAGED_PATHS
from .state import driver_facts, reboot_facts

__all__ = ["MANAGED_PATHS", "driver_facts", "driver_packages", "driver_repository", "reboot_facts"]
