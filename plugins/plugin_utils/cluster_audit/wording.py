"""What the cluster audit's findings have in common."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils.findings import Finding


def declared_in(origin: str) -> str:
    return f" Declared in {origin}." if origin else ""


def about_all(item: Finding, subjects: Sequence[str]) -> Finding:
    """Makes one finding stand for several subjects. Its message may cut the list short; `subjects` never does."""
    if len(subjects) > 1:
        item["subjects"] = list(subjects)
    return item


def if_reached(item: Finding, meets: bool | None) -> list[Finding]:
    """`item` where its rule applies. Where the versions are not known, it turns into an unknown."""
    if meets is None:
        component = item["component"]
        option = "rollout_kubernetes" if component == "kubernetes" else f"{component} in rollout_addons"
        item["severity"] = "info" if item["severity"] == "info" else "warning"
        item["message"] += f" Whether this applies is not known: there is no present or target version of {component}."
        item["fix"] += f" Set {option} to find out."
        item["unknown"] = True
    return [] if meets is False else [item]
