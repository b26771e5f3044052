"""Resolves a driver branch or minor version to one exact version for all nodes of a class.

An offer is what a node's package repositories have of one component.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ...module_utils.errors import RolloutError
from ...module_utils.node.components import CHANGE_ORDER
from ...module_utils.node.facts import Offer
from ...module_utils.phrases import some
from ...module_utils.version import Version, find_version
from ..fleet import Fleet, Node


def source_of(node: Node, component: str) -> str | None:
    """The source that the user named, or None for the node's present one."""
    named = getattr(node.settings, f"{component}_source", "keep")
    return None if named == "keep" else str(named)


def source_in_use(node: Node, component: str) -> str | None:
    """None where the repositories were not asked about the component."""
    offer = (node.offers or {}).get(component)
    return (source_of(node, component) or offer["source"]) if offer else None


def offer_key(node: Node, component: str) -> object:
    """A value that is equal for nodes whose repositories offer the same versions."""
    offer = (node.offers or {}).get(component)
    return offer and (offer["source"], offer["versions"], sorted(offer["errors"]))


def lacks(node: Node, component: str, wanted: Version, floor: Version | None) -> bool:
    """Whether the node's source is known to have no such version. A source that could not be read may have it."""
    offer, source = (node.offers or {}).get(component), source_in_use(node, component)
    if offer is None or source is None or source in offer["errors"]:
        return False
    return not _fitting(tuple(offer["versions"].get(source, ())), wanted, floor)


def sources_with(node: Node, component: str, wanted: Version, floor: Version | None) -> list[str]:
    """The other sources that have such a version."""
    offered = (node.offers or {})[component]["versions"]
    others = (name for name in offered if name != source_in_use(node, component))
    return [name for name in others if _fitting(tuple(offered[name]), wanted, floor)]


def switch_source(component: str, sources: list[str]) -> str:
    return f"Set rollout_{component}_source to {' or '.join(sources)}, which has it."


def newer_version(
    fleet: Fleet, component: str, offered: Iterable[str], minor: Version, present: str | None
) -> Version | None:
    """The newest offered version in the branch or minor version, if it is above `present` and not known to be bad."""
    installed, minor = find_version(present or ""), minor.head(fleet.matrix.component(component).line_fields)

    def errors(version: Version | None) -> set[str]:
        findings = fleet.evaluate({component: version.text}) if version else []
        return {item["id"] for item in findings if item["severity"] == "error"}

    newer = [version for version in _fitting(tuple(offered), minor, None) if not installed or version > installed]
    return next(
        (version for version in sorted(newer, reverse=True) if errors(version) <= errors(minor) | errors(installed)),
        None,
    )


class Offers:
    def __init__(self, nodes: Iterable[Node], approved: Mapping[str, Mapping[str, list[str]]] | None = None) -> None:
        """`approved` gives, by host and component, the versions of a plan that is being carried out."""
        self._approved, self._is_approved = approved or {}, approved is not None
        self._common: dict[tuple[str, str, str], set[str]] = {}
        self._in_use: dict[tuple[str, str], set[str]] = {}
        for node in nodes:
            for component, offer in (node.offers or {}).items():
                for source, versions in offer["versions"].items():
                    key = (node.node_class, component, source)
                    self._common[key] = self._common.get(key, set(versions)) & set(versions)
            journal = node.known["journal"]
            for component in CHANGE_ORDER:
                if journal and journal["state"] in ("changing", "done") and component in journal["target"]:
                    self._in_use.setdefault((node.node_class, component), set()).add(journal["target"][component])

    def candidates(self, node: Node, component: str, strict: bool = False) -> list[str] | None:
        """What `latest` chooses from: the approved version, or those offered to the whole class. None if unknown."""
        if self._is_approved:
            return list(self._approved.get(node.host, {}).get(component, ()))
        offer, source = (node.offers or {}).get(component), source_in_use(node, component)
        if offer is None or source is None:
            return None
        if strict:
            _require_readable(offer, component, source)
        return sorted(self._common.get((node.node_class, component, source), ()))

    def resolve(self, node: Node, component: str, wanted: Version, floor: Version | None) -> str | None:
        """The exact version to install, or None if no repository was queried."""
        offer, source = (node.offers or {}).get(component), source_in_use(node, component)
        if offer is None or source is None:
            return None
        _require_readable(offer, component, source)
        fitting = _fitting(tuple(offer["versions"].get(source, ())), wanted, floor)
        if not fitting:
            raise _not_offered(node, component, wanted, floor, source)
        resolved = self._preferred(node, component, source, fitting).text
        if lost := offer.get("losses", {}).get(source, {}).get(resolved):
            raise RolloutError(
                f"Installing {component} {resolved} from the {source} source would remove {some(lost, 20)}, "
                "and that source has no replacement for them.",
                f"Choose another rollout_{component} or rollout_{component}_source, or remove those packages first.",
            )
        return resolved

    def _preferred(self, node: Node, component: str, source: str, fitting: Sequence[Version]) -> Version:
        """Prefers the approved version, then one that earlier nodes got, then one that the whole class is offered.

        That way a rerun, or the rest of the fleet a week later, ends on the same version as the first nodes.
        """
        for preferred in (
            self._approved.get(node.host, {}).get(component, ()),
            self._in_use.get((node.node_class, component), ()),
            self._common[node.node_class, component, source],
        ):
            if shared := [version for version in fitting if version.text in preferred]:
                return max(shared)
        return max(fitting)


def _require_readable(offer: Offer, component: str, source: str) -> None:
    if source in offer["errors"]:
        raise RolloutError(
            f"The {source} repository for {component} cannot be read: {offer['errors'][source]}",
            "Check the node's network and rollout_repositories.",
        )


@lru_cache(maxsize=1024)
def _fitting(versions: tuple[str, ...], wanted: Version, floor: Version | None) -> Sequence[Version]:
    parsed = (find_version(text) for text in versions)
    return [version for version in parsed if version and wanted.covers(version) and not (floor and version < floor)]


def _not_offered(node: Node, component: str, wanted: Version, floor: Version | None, source: str) -> RolloutError:
    versions = (node.offers or {})[component]["versions"]
    at_floor = f" at {floor} or later" if floor and floor != wanted and wanted.covers(floor) else ""
    newest = ", ".join(versions.get(source, [])[-6:]) or "nothing"
    cause = f"The {source} repository has no {component} {wanted}{at_floor}; it offers {newest}."
    if others := sources_with(node, component, wanted, floor):
        return RolloutError(cause, switch_source(component, others))
    return RolloutError(
        cause,
        f"Set rollout_{component} to one of those versions, or set a mirror that has the version in "
        "rollout_repositories.",
    )
