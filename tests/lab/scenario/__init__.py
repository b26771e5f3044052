"""Reads a molecule scenario's lab.yml, boots that lab and runs the scenario in it. See docs/testing-your-path.md."""

from .reading import Scenario, read
from .running import Outcome, boot, introduction, prepare, rehearse

__all__ = ["Outcome", "Scenario", "boot", "introduction", "prepare", "read", "rehearse"]
