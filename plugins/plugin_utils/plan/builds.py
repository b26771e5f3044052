"""Resolves a branch or line to one build for all like nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ...module_utils.errors import RolloutError
from ...module_utils.version import Version, find_version
from ..fleet import NODE_COMPONENTS, Node


def source_of(node: Node, component: str) -> str | None:
    """The source that the user named, or None for the node's present one."""
    named = getattr(node.settings, f"{component}_source", "keep")
    return None if named == "keep" else str(named)


class Builds:
    def __init__(self, nodes: Iterable[Node], approved: Mapping[str, Mapping[str, list[str]]] | None = None) -> None:
        """`approved` gives, by host and component, the builds of a plan that is being carried out."""
        self._approved = approved or {}
        self._common: dict[tuple[str, str, str], set[str]] = {}
        self._in_use: dict[tuple[str, str], set[str]] = {}
        for node in nodes:
            for component, offer in (node.offers or {}).items():
                for source, versions in offer["versions"].items():
                    key = (node.kind, component, source)
                    self._common[key] = self._common.get(key, set(versions)) & set(versions)
            journal = node.known["journal"]
            for component in NODE_COMPONENTS:
                if journal and journal["state"] in ("changing", "done") and component in journal["target"]:
                    self._in_use.setdefault((node.kind, component), set()).add(journal["target"][component])

    def resolve(self, node: Node, component: str, wanted: Version, floor: Version | None) -> str | None:
        """The build to install, or None where no repository was asked."""
        offer = (node.offers or {}).get(component)
        if offer is None:
            return None
        source = source_of(node, component) or offer["source"]
        if source in offer["errors"]:
            raise RolloutError(
                f"The {source} repository for {component} cannot be read: {offer['errors'][source]}",
                "Check the node's network and rollout_repositories.",
            )
        fitting = _fitting(tuple(offer["versions"].get(source, ())), wanted, floor)
        if not fitting:
            raise _not_offered(component, wanted, floor, source, offer["versions"])
        # A rerun, or the rest of the fleet a week later, should get the build that the first nodes got.
        for preferred in (
            self._approved.get(node.host, {}).get(component, ()),
            self._in_use.get((node.kind, component), ()),
            self._common[node.kind, component, source],
        ):
            if shared := [version for version in fitting if version.text in preferred]:
                return max(shared).text
        return max(fitting).text


@lru_cache(maxsize=1024)
def _fitting(versions: tuple[str, ...], wanted: Version, floor: Version | None) -> Sequence[Version]:
    parsed = (find_version(text) for text in versions)
    return [version for version in parsed if version and wanted.covers(version) and not (floor and version < floor)]


def _not_offered(
    component: str, wanted: Version, floor: Version | None, source: str, versions: Mapping[str, list[str]]
) -> RolloutError:
    at_floor = f" at {floor} or later" if floor and floor != wanted and wanted.covers(floor) else ""
    newest = ", ".join(versions.get(source, [])[-6:]) or "nothing"
    cause = f"The {source} repository has no {component} {wanted}{at_floor}; it offers {newest}."
    if others := [name for name, offered in versions.items() if _fitting(tuple(offered), wanted, floor)]:
        return RolloutError(cause, f"Set rollout_{component}_source to {' or '.join(others)}, which has it.")
    return RolloutError(cause, f"Set rollout_{component} to a version on offer, or name a mirror that has it.")
