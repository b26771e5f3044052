"""Which rollout a node's journal belongs to. A rollout is named by the time at which its first run began."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ...module_utils.node.facts import JournalFacts, NodeFacts
from ..fleet import Fleet
from .steps import is_halfway


@dataclass(frozen=True)
class Rollout:
    name: str
    target: Mapping[str, str]
    is_named: bool = True

    def made(self, record: JournalFacts) -> bool:
        """Whether this rollout wrote the journal.

        One that names no rollout, as from a user's playbook, is matched by target.
        """
        if "rollout" in record:
            return record["rollout"] == self.name
        return not self.is_named and record["target"] == self.target

    def may_have_made(self, record: JournalFacts) -> bool:
        """Whether it is unknown if this rollout wrote the journal.

        One rollout can give its nodes different targets, and without names that looks the same as two rollouts.
        """
        return not self.is_named and "rollout" not in record and not self.made(record)


def newest_rollout(fleet: Fleet) -> Rollout | None:
    """The last one that began on any selected node, whether or not it got as far as a change."""
    return max(_traces(fleet), key=lambda rollout: rollout.name, default=None)


def name_for(fleet: Fleet, targets: Mapping[str, Mapping[str, str]], started: datetime) -> str:
    """The rollout that a run with these targets, by host, belongs to. A rerun continues the one that it finishes."""
    newest = newest_rollout(fleet)
    if newest is None:
        return _name(started)
    if targets and all(_continues(fleet.nodes[host].known, newest.name, target) for host, target in targets.items()):
        return newest.name
    try:
        # This controller's clock may be behind the last one's.
        return _name(max(started, datetime.fromisoformat(newest.name).astimezone(UTC) + timedelta(seconds=1)))
    except ValueError:
        return _name(started)


def _continues(facts: NodeFacts, name: str, target: Mapping[str, str]) -> bool:
    planned, journal = facts.get("planned_rollout"), facts["journal"]
    if journal and (is_halfway(facts) or (journal["state"] == "restored" and not planned)):
        return journal.get("rollout") == name and target.items() <= journal["target"].items()
    return bool(planned and (planned["rollout"], planned["target"]) == (name, target))


def _name(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _traces(fleet: Fleet) -> Iterator[Rollout]:
    for facts in (node.facts for node in fleet.nodes.values() if node.facts):
        if planned := facts.get("planned_rollout"):
            yield Rollout(planned["rollout"], planned["target"])
        if journal := facts["journal"]:
            yield Rollout(journal.get("rollout", journal["updated"]), journal["target"], "rollout" in journal)
    # A canary that never came back cannot be read, and may be the only node that its rollout reached.
    for node in fleet.nodes.values():
        if node.k8s_node and (cordon := node.k8s_node["cordon"]) and (name := cordon.get("rollout")):
            yield Rollout(name, {})
