"""The words that a component's variable, such as rollout_driver, takes besides a version."""

from __future__ import annotations


def _word(wanted: object) -> str:
    return str(wanted).strip().lower()


def is_named(wanted: object) -> bool:
    """Whether the value is a branch, a minor version or an exact version."""
    return _word(wanted) not in ("auto", "latest", "keep")


def is_latest(wanted: object) -> bool:
    return _word(wanted) == "latest"


def is_kept(wanted: object) -> bool:
    return _word(wanted) == "keep"
