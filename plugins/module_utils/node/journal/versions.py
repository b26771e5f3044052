"""Checks the journal's versions by component. It is apart from store.py, as importing the components is slow."""

from __future__ import annotations

from ..components import COMPONENTS, unknown_change, versions_error
from ..host import Host
from .store import Journal, Record, damaged


def load_journal(host: Host) -> Journal:
    """Loads the journal, and checks the versions in its records too."""
    journal = Journal.load(host)
    for name, record in (("current", journal.current), ("staged", journal.staged)):
        if record is None:
            continue
        if fault := versions_error(record["before"], f"{name}.before"):
            raise damaged(fault)
        if lost := [key for key in saved_components(record) if key in COMPONENTS and key not in record["before"]]:
            raise damaged(f"{name}.before.{lost[0]} is missing")
    return journal


def saved_components(record: Record) -> list[str]:
    """The components whose packages a rollback restores."""
    return [name for item in record["package_sets"] for name in item["components"]]


def refuse_unknown(record: Record) -> None:
    if error := unknown_change(record, saved_components(record)):
        raise error
