"""The journal's states, and their transitions. Each state is recorded only after its data is on disk."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, cast

from ...errors import RolloutError
from ...shape import build
from ...version import parse_version
from ..components import COMPONENTS, require_known
from ..facts import PlannedRollout
from ..host import Host
from ..kernel import kernel_to_restore
from ..observe import Observer
from ..packages import require_package_manager
from ..packages.model import matches
from ..system import boot_id
from . import saving
from .edits import keeping_edits, start_ledger
from .files import describe_all
from .restoring import Restoration
from .store import PackageSet, Record, describe_backup, public
from .versions import load_journal, refuse_unknown, saved_components

_UNDER_WAY = ("changing", "restoring")
_MAX_FAILURE = 2000
_KEPT_NAMES = 200
_KERNEL_PACKAGES = ("linux-*",)
_TIME = "%Y-%m-%dT%H:%M:%SZ"


def advance(host: Host, options: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    machine = _StateMachine(host, options, check_mode)
    before = copy.deepcopy(machine.journal)
    record: Record | None = getattr(machine, options["state"])()
    states = [f"state: {item['state'] if item else 'none'}\n" for item in (before.shown, record)]
    changed = machine.touched_node or machine.journal != before
    return {
        "changed": changed,
        "journal": public(record),
        "diff": {side: state * changed + machine.diff[side] for side, state in zip(("before", "after"), states)},
        "package_seconds": round(machine.packages.seconds, 2),
    }


class _StateMachine:
    """Has one method for each state, which moves the journal to that state."""

    def __init__(self, host: Host, options: Mapping[str, Any], check_mode: bool) -> None:
        if options["keep"] < 1:
            raise RolloutError(
                f"keep: {options['keep']} would delete the backup that a rollback needs.", "Set it to 1 or more."
            )
        self._target = _read_target(options.get("target") or {})
        self._host, self._options, self._check_mode = host, options, check_mode
        self._rollout: str | None = options.get("rollout")
        self._maintenance: str | None = options.get("maintenance")
        self._node = Observer(host)
        self.packages = self._node.packages = require_package_manager(
            host, self._node.system.os, options["lock_timeout"]
        )
        self.journal = load_journal(host)
        self.touched_node = False
        self.diff = {"before": "", "after": ""}

    def planned(self) -> Record | None:
        self.journal.planned = PlannedRollout(rollout=self._rollout or _now(), target=self._target)
        self._save()
        return self.journal.shown

    def staged(self) -> Record:
        current = self.journal.current
        if current and current["state"] in _UNDER_WAY:
            return self._extend(current)
        return self._stage(is_drained=False)

    def changing(self) -> Record:
        record = self.journal.current
        if record and record["state"] in _UNDER_WAY:
            refuse_unknown(record)
        if record and record["state"] == "restoring" and (record["runtime_owed"] or self._is_interrupted()):
            # Only the backup holds the packages that a cut-short rollback needs.
            self._restore(record)
        if self._is_interrupted():
            self.touched_node = True
            if not self._check_mode:
                self.packages.recover()
        if record and record["state"] in _UNDER_WAY:
            self._extend(record)
        else:
            record = self._stage(is_drained=True)
            self.journal.current, self.journal.staged = record, None
            record["boot_id"], record["kernel"] = boot_id(self._host), self._node.system.kernel["running"]
            if not self._check_mode:
                start_ledger(self._host, record, ours={})
        record["before"].pop("kernel", None)
        if self._maintenance:
            record["maintenance"] = self._maintenance
        self._set(record, state="changing", failure=None)
        if not self._check_mode:
            describe_backup(self._host, record)
        return record

    def done(self) -> Record | None:
        self.journal.planned = None
        record = self.journal.current
        if record and record["state"] == "changing" and not self.journal.staged:
            began = datetime.strptime(record["updated"], _TIME).replace(tzinfo=timezone.utc).timestamp()
            record["seconds"] = round(time.time() - began)
            record["rebooted"] = record.get("boot_id") != boot_id(self._host)
            record["booted"] = self._node.system.kernel["running"]
            self._note_maintenance(record, is_done=True)
        return self._close("changing", "done")

    def restoring(self) -> Record | None:
        record, failure = self.journal.current, (self._options.get("failure") or "")[:_MAX_FAILURE]
        if self.journal.staged and (failure or record is None or record["state"] == "restored"):
            return self.journal.staged
        if record is None:
            raise RolloutError(
                "This node has no journal record to roll back to.",
                "Only an upgrade that node_journal recorded can be rolled back.",
            )
        if record["state"] != "restored":
            self._restore(record, failure)
        return record

    def restored(self) -> Record | None:
        return self._close("restoring", "restored")

    def _note_maintenance(self, record: Record, is_done: bool) -> None:
        if name := record.get("maintenance"):
            others = [other for other in self.journal.maintenance if other != name]
            self.journal.maintenance = [*others, *[name] * is_done][-_KEPT_NAMES:]

    def _is_interrupted(self) -> bool:
        if not self._check_mode:
            self.packages.wait()
        return self.packages.interrupted()

    def _stage(self, is_drained: bool) -> Record:
        if not self._check_mode:
            self.packages.wait()
        earlier = self.journal.staged
        if earlier and is_drained and not self._target:
            refuse_unknown(earlier)
        target = self._target or (earlier["target"] if earlier and is_drained else {})
        everything = [] if self._options.get("only_target") else list(COMPONENTS)
        wanted = saving.package_set(self.packages, list(target) or everything)
        # Since staging, only a change of packages calls for more than a fresh copy of the files.
        is_same = earlier and [build(PackageSet, item) for item in earlier["package_sets"]] == [wanted]
        is_saved = bool(earlier and is_same and (is_drained or not earlier["unsecured"]))
        record = Record(
            number=self.journal.next_number(self._host),
            state="staged",
            updated=earlier["updated"] if earlier else "",
            # The drain may have stopped the GPU Operator's driver, and the GPUs with it.
            before=earlier["before"] if earlier and is_drained and is_saved else saving.baseline(self._node),
            target=target,
            unsecured=earlier["unsecured"] if earlier and is_saved else [],
            failure=None,
            package_sets=earlier["package_sets"] if earlier and is_saved else [wanted],
            files={},
            runtime_paths=[],
            runtime_owed=False,
        )
        if rollout := self._rollout or (earlier.get("rollout") if earlier and is_drained else None):
            record["rollout"] = rollout
        if earlier and is_saved:
            # It is still the same backup, so a later release's fields about it hold.
            record = cast(Record, {**{k: v for k, v in earlier.items() if k not in Record.__annotations__}, **record})
            saving.add_new_components(self._node, self.packages, record, self._check_mode)
        saving.describe_files(self._node, self.packages, record)
        if not self._check_mode:
            saving.save_files(self._node, record)
        if not is_saved:
            record["unsecured"] = self._save_packages(record, wanted)
        if record != earlier:
            record["updated"] = _now()
        self.journal.staged = record
        self._save()
        if not self._check_mode:
            saving.drop_unused(self._node, record)
        return record

    def _extend(self, record: Record) -> Record:
        """Reuses the record of a resumed upgrade, and adds any component that is newly among its targets."""
        refuse_unknown(record)
        saving.add_new_components(self._node, self.packages, record, self._check_mode)
        added = sorted(self._target.keys() - saved_components(record))
        if added:
            wanted = saving.package_set(self.packages, added)
            for item in record["package_sets"]:
                wanted["versions"] = {k: v for k, v in wanted["versions"].items() if k not in item["versions"]}
            record["unsecured"] = [*record["unsecured"], *self._save_packages(record, wanted)]
            record["package_sets"].append(wanted)
        if self._rollout:
            record["rollout"] = self._rollout
        self._set(record, target={**record["target"], **self._target})
        return record

    def _save_packages(self, record: Record, wanted: PackageSet) -> list[str]:
        if self._check_mode:
            return []
        repositories = self._options.get("repositories") or {}
        return saving.save_packages(self._node, self.packages, record, wanted, repositories)

    def _restore(self, record: Record, failure: str = "") -> None:
        refuse_unknown(record)
        if not self._check_mode:
            self.packages.wait()
        record["files"] = keeping_edits(self._host, record, self._check_mode)
        record["before"].pop("kernel", None)
        if kernel := kernel_to_restore(record, self._node.system.kernel):
            record["before"]["kernel"] = kernel
        restoration = Restoration(self._node, self.packages, record)
        restoration.refuse_incomplete()
        self.diff = restoration.diff()
        # What was staged on top of this upgrade no longer describes the node.
        self.journal.staged = None
        self._note_maintenance(record, is_done=False)
        self._set(record, state="restoring", failure=failure or record["failure"])
        if not self._check_mode:
            # The edits are part of the record now, so all that differs from it is ours to undo.
            start_ledger(self._host, record, ours=describe_all(self._host, record["files"]))
        if restoration.is_due:
            self.touched_node = True
            if not self._check_mode:
                restoration.carry_out(self._save)

    def _close(self, opened: str, closed: str) -> Record | None:
        record = self.journal.current
        if record is None or self.journal.staged:
            if closed == "done" and not self._check_mode:
                raise RolloutError(
                    "No upgrade is under way on this node.",
                    "Run node_journal with state: changing before the upgrade begins.",
                )
            return self.journal.staged
        if record["state"] == opened:
            refuse_unknown(record)
        is_unfinished = record["runtime_owed"] or (self.packages.interrupted() and not self._only_kernel_failed(closed))
        if (record["state"] not in (opened, closed) or is_unfinished) and not self._check_mode:
            why = f"its last step, {record['state']}, was interrupted" if is_unfinished else f"it is {record['state']}"
            raise RolloutError(
                f"The node cannot be recorded as {closed}: {why}.", f"Run node_journal with state: {opened} first."
            )
        record["before"].pop("kernel", None)
        self._set(record, state=closed)
        if not self._check_mode:
            describe_backup(self._host, record)
            self.journal.prune(self._host, self._options["keep"])
        return record

    def _only_kernel_failed(self, closed: str) -> bool:
        """Whether only kernel packages are broken after a rollback.

        A kernel for which DKMS cannot build stays half configured. The node can run its old one meanwhile.
        """
        broken = [name for name, package in self.packages.installed().items() if not package.complete]
        return closed == "restored" and bool(broken) and all(matches(name, _KERNEL_PACKAGES) for name in broken)

    def _set(self, record: Record, **fields: Any) -> None:
        editable: Any = record
        if any(editable[key] != value for key, value in fields.items()):
            editable.update(fields, updated=_now())
        self._save()

    def _save(self) -> None:
        if not self._check_mode:
            self.journal.save(self._host)


def _read_target(target: Mapping[str, Any]) -> dict[str, str]:
    require_known(target, "target")
    return {name: str(parse_version(value, f"target.{name}")) for name, value in target.items() if value is not None}


def _now() -> str:
    return datetime.now(timezone.utc).strftime(_TIME)
