"""The one list of node components. docs/architecture.md says how to add one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Optional

from ..errors import RolloutError
from ..shape import shape_error
from .containerd.component import Containerd
from .driver.component import Driver
from .facts import ComponentFacts, JournalFacts, NodeFacts
from .interface import NodeComponent
from .toolkit.component import Toolkit

# In the order in which they are read, checked and shown.
_ALL: list[NodeComponent[Any]] = [
    Driver(),
    Containerd(),
    Toolkit(),
]

COMPONENTS = {component.name: component for component in _ALL}
CHANGE_ORDER = tuple(sorted(COMPONENTS, key=lambda name: not COMPONENTS[name].changes_first))
REPOSITORIES = tuple(name for component in _ALL for name in component.repositories)
# The keys of rollout_repositories.
MIRRORS = (*REPOSITORIES, *(name for component in _ALL for name in component.downloads))


def require_known(names: Iterable[str], option: str, others: Collection[str] = ()) -> None:
    """Refuses a name in a module's option that is neither a component nor among `others`."""
    for name in names:
        if name not in COMPONENTS and name not in others:
            raise RolloutError(f"{option}: {name} is not a component.", f"Use {', '.join([*COMPONENTS, *others])}.")


def facts_of(node: NodeFacts, name: str) -> ComponentFacts | None:
    """A component's section. None where the node has none, or was read before the component was added."""
    sections: Mapping[str, Any] = node
    section: ComponentFacts | None = sections.get(name)
    return section


def versions_in(document: Mapping[str, Any]) -> dict[str, str | None]:
    """The versions, by component, in a baseline or in a report's `before` or `after`.

    None means that the component is absent. One that was added after the document was written is left out.
    """
    return {name: document[name] for name in COMPONENTS if name in document}


def versions_error(document: Mapping[str, Any], place: str) -> str | None:
    """Says which of those versions is neither text nor null."""
    return shape_error(versions_in(document), dict[str, Optional[str]], place)


def unknown_change(record: JournalFacts, saved: Iterable[str] = ()) -> RolloutError | None:
    """The refusal to finish or undo a later release's change of a component that this release does not know."""
    names = ", ".join(sorted({*record["target"], *saved} - COMPONENTS.keys()))
    if not names:
        return None
    return RolloutError(
        f"The node's last upgrade includes {names}, which this release of gpufleet.rollout does not know, "
        "so it can neither finish nor roll back that upgrade.",
        "Use the release of gpufleet.rollout that began that upgrade, or a newer one.",
    )
