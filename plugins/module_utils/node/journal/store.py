"""The journal on disk. It is one file, replaced atomically, so a kill leaves either the old state or the new."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass, field
from typing import Any, TypedDict, cast

from ...errors import RolloutError
from ...shape import shape_error
from ..facts import JournalFacts, PlannedRollout
from ..host import STATE_DIR, Host
from .files import SavedFile

SCHEMA = 1
JOURNAL = f"{STATE_DIR}/journal.json"
BACKUPS = f"{STATE_DIR}/backups"
STATES = ("staged", "changing", "done", "restoring", "restored")

_MAX_BYTES = 4 * 1024 * 1024


class PackageSet(TypedDict):
    """Packages that were saved together, and are restored in one transaction."""

    components: list[str]
    versions: dict[str, str]


class _OptionalRecord(TypedDict, total=False):
    boot_id: str  # when the changes began


class Record(JournalFacts, _OptionalRecord):
    number: int  # names its backup directory
    package_sets: list[PackageSet]
    files: dict[str, SavedFile]
    runtime_paths: list[str]  # those of `files` that containerd has to be restarted for
    runtime_owed: bool  # a rollback has begun on containerd, and has not yet seen it serve again


class _OptionalDocument(TypedDict, total=False):
    planned: PlannedRollout | None
    maintenance: list[str]


class _Document(_OptionalDocument):
    schema: int
    current: Record | None
    staged: Record | None


@dataclass
class Journal:
    current: Record | None = None  # the last upgrade that began to change the node
    staged: Record | None = None  # the next one, kept apart so that the last one can still be rolled back
    planned: PlannedRollout | None = None  # the newest rollout that was to change the node, until it has
    maintenance: list[str] = field(default_factory=list)  # the names of finished maintenances, oldest first
    others: dict[str, Any] = field(default_factory=dict)  # a later release's fields, which are written back

    @classmethod
    def load(cls, host: Host) -> Journal:
        if not host.exists(JOURNAL):
            return cls()
        if host.path(JOURNAL).stat().st_size > _MAX_BYTES:
            raise damaged(f"it is larger than {_MAX_BYTES // 2**20} MiB")
        try:
            document = json.loads(host.path(JOURNAL).read_bytes())
        except (ValueError, RecursionError) as error:
            raise damaged(f"it is not valid JSON ({error})") from error
        _check(document)
        del document["schema"]
        known = {name: document.pop(name) for name in _Document.__annotations__ if name in document}
        return cls(**known, others=document)

    def save(self, host: Host) -> None:
        document = {"schema": SCHEMA, **vars(self)}
        document.update(document.pop("others"))
        host.write(JOURNAL, json.dumps(document, indent=1, sort_keys=True) + "\n", mode=0o600)

    @property
    def shown(self) -> Record | None:
        """The record that a rollback or a resume would act on, or else the newest."""
        if self.current and self.current["state"] != "restored":
            return self.current
        return self.staged or self.current

    def prune(self, host: Host, keep: int) -> None:
        """Leave `keep` backups, the current one among them, and the staged one."""
        in_use = {record["number"] for record in (self.current, self.staged) if record}
        older = sorted(set(_described(host)) - in_use, reverse=True)
        kept = {f"{BACKUPS}/{number}" for number in [*in_use, *older[: keep - 1]]}
        for directory in set(host.glob(f"{BACKUPS}/[0-9]*")) - kept:
            shutil.rmtree(host.path(directory))

    def next_number(self, host: Host) -> int:
        if self.staged:
            return self.staged["number"]
        # Backups outlive a journal that was moved away.
        return max([self.current["number"] if self.current else 0, *_described(host)]) + 1


def describe_backup(host: Host, record: Record) -> None:
    """Writes the record into its backup, which can then be used by hand after the journal has moved on."""
    document = {"schema": SCHEMA, **record}
    host.write(f"{backup_dir(record)}/record.json", json.dumps(document, indent=1, sort_keys=True), mode=0o600)


def _described(host: Host) -> list[int]:
    names = [path.split("/")[-2] for path in host.glob(f"{BACKUPS}/*/record.json")]
    return [int(name) for name in names if name.isdecimal()]


def journal_facts(host: Host) -> JournalFacts | None:
    return public(Journal.load(host).shown)


def planned_rollout(host: Host) -> PlannedRollout | None:
    """The newest rollout that was to change the node. For a staged record without one, its staging time names it."""
    journal = Journal.load(host)
    staged = journal.staged
    if staged and (
        journal.planned is None or ("rollout" not in staged and staged["updated"] > journal.planned["rollout"])
    ):
        return PlannedRollout(rollout=staged.get("rollout", staged["updated"]), target=staged["target"])
    return journal.planned


def public(record: Record | None) -> JournalFacts | None:
    if record is None:
        return None
    return cast(JournalFacts, {key: value for key, value in record.items() if key in JournalFacts.__annotations__})


def files_dir(record: Record) -> str:
    return f"{backup_dir(record)}/files"


def backup_dir(record: Record) -> str:
    return f"{BACKUPS}/{record['number']}"


def make_private(host: Host) -> None:
    """Makes the backups readable by root alone, since they hold registry and mirror passwords."""
    host.path(BACKUPS).mkdir(mode=0o700, parents=True, exist_ok=True)
    host.path(BACKUPS).chmod(0o700)


def _check(document: Any) -> None:
    schema = document.get("schema") if isinstance(document, dict) else None
    if isinstance(schema, int) and schema > SCHEMA:
        raise RolloutError(
            f"{JOURNAL} has schema {schema}: a newer gpufleet.rollout wrote it, and this one reads schema {SCHEMA}.",
            "Upgrade the collection.",
        )
    if schema != SCHEMA or not {"current", "staged"} <= document.keys():
        raise damaged("it is not a rollout journal")
    if fault := shape_error(document, _Document):
        raise damaged(fault)
    for name, states in (("current", STATES[1:]), ("staged", STATES[:1])):
        if document[name] and document[name]["state"] not in states:
            raise damaged(f"{name}.state cannot be {document[name]['state']}")


def damaged(why: str) -> RolloutError:
    return RolloutError(
        f"The rollback journal {JOURNAL} is damaged: {why}.",
        f"Repair it, or move it away to accept the node as it is now. The old packages and files are in {BACKUPS}.",
    )
