"""The NVIDIA Container Toolkit."""

from __future__ import annotations

from .install import ensure_toolkit, toolkit_repository
from .state import toolkit_facts

__all__ = ["ensure_toolkit", "toolkit_facts", "toolkit_repository"]
