"""The NVIDIA Container Toolkit."""

from __future__ import annotations

from .install import MANAGED_PATHS, ensure_toolkit, toolkit_offer, toolkit_repository
from .state import toolkit_facts, toolkit_packages

__all__ = [
    "MANAGED_PATHS",
    "ensure_toolkit",
    "toolkit_facts",
    "toolkit_offer",
    "toolkit_packages",
    "toolkit_repository",
]
