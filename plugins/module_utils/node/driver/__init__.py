"""The NVIDIA driver: its packages, its kernel module, and whether the node will boot into it."""

from __future__ import annotations

from .state import driver_facts, reboot_facts

__all__ = ["driver_facts", "reboot_facts"]
