"""Tells our changes to a recorded file from other edits, so that a rollback undoes only our changes.

Every module that changes the node runs under `tracking`, which keeps a ledger of how we last left each file, and of
what it would then have been without our changes.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import posixpath
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TypedDict, cast

from ...errors import RolloutError
from ...shape import shape_error
from ..cdi.refresh import Refresh
from ..containerd.toolkit_pod import DROP_IN
from ..host import Host
from . import files
from .files import SavedFile
from .merge import merge, merge_toml
from .runtime_config import RuntimeConfig
from .store import Journal, Record, backup_dir, files_dir

_MAX_MERGED_BYTES = 1 << 20


class _Ledger(TypedDict):
    ours: dict[str, SavedFile]
    # In place of the record's entry, once we have changed a file that had been edited. None for a conflict.
    without: dict[str, SavedFile | None]
    # The files as a module found them. It is still here if that module was killed.
    entered: dict[str, SavedFile] | None


def start_ledger(host: Host, record: Record, ours: Mapping[str, SavedFile]) -> None:
    _save(host, record, _Ledger(ours=dict(ours), without={}, entered=_snapshot(host, record)))


@contextlib.contextmanager
def tracking(host: Host) -> Iterator[None]:
    """Attributes every change to a recorded file within this block to us. Hold the host's lock around it."""
    _settle(host, entering=True)
    try:
        yield
    finally:
        # With a full disk, the next module settles it.
        with contextlib.suppress(OSError):
            _settle(host, entering=False)


def keeping_edits(host: Host, record: Record, check_mode: bool) -> dict[str, SavedFile]:
    """What to restore each file to: its recorded state, with what others have changed since. Refuses a conflict.

    The toolkit pod's drop-in is added to the record if it has to go.
    """
    recorded = {path: files.comparable(saved) for path, saved in record["files"].items()}
    ledger, targets = _load(host, record), dict(recorded)
    for path, before in recorded.items():
        now = files.describe(host, path)
        if now == before or _is_generated(host, path):
            continue
        if ledger is None:
            target = _by_date(host, record, path, now)
        else:
            target = _without_ours(host, record, ledger, path, now, check_mode)
        if target is None:
            raise _conflict(record, path)
        targets[path] = target
    if _drop_in_is_too_new(host, record, targets):
        record["runtime_paths"] = sorted({*record["runtime_paths"], DROP_IN})
        targets[DROP_IN] = files.ABSENT
    if not check_mode:
        kept = {path: saved for path, saved in targets.items() if saved == files.describe(host, path)}
        files.save(host, kept, files_dir(record))
    return {path: record["files"][path] if saved == recorded.get(path) else saved for path, saved in targets.items()}


def _settle(host: Host, entering: bool) -> None:
    try:
        record = Journal.load(host).current
    except RolloutError:
        return  # node_journal reports a damaged journal, and rolls nothing back from it.
    ledger = _load(host, record) if record and record["state"] != "restored" else None
    if record is None or ledger is None:
        return
    now = _snapshot(host, record)
    for path, found in (ledger["entered"] or {}).items():
        if now[path] == found:
            continue
        if not _is_generated(host, path):
            ledger["without"][path] = _without_ours(host, record, ledger, path, found)
        ledger["ours"][path] = now[path]
    ledger["entered"] = now if entering else None
    _save(host, record, ledger)


def _snapshot(host: Host, record: Record) -> dict[str, SavedFile]:
    found = files.describe_all(host, record["files"])
    small = [path for path, saved in found.items() if saved["sha256"] and _is_small(host, path)]
    files.save(host, {path: found[path] for path in small if not _is_generated(host, path)}, files_dir(record))
    return found


def _without_ours(
    host: Host, record: Record, ledger: _Ledger, path: str, found: SavedFile, check_mode: bool = False
) -> SavedFile | None:
    """What is left of the file as `found` once our changes are taken back. None if other edits conflict."""
    recorded = files.comparable(record["files"][path])
    ours, without = ledger["ours"].get(path, recorded), ledger["without"].get(path, recorded)
    if found == recorded:
        return found
    if found == ours:
        return without
    config, theirs = RuntimeConfig(host, record), _text_of(host, record, path, found)
    if config.is_pods_drop_in(path, theirs):
        return found
    if ours == without and not (config.is_too_new(theirs) and config.is_main(path)):
        return found
    if without is None:
        return None
    if (found["sha256"], found["link"]) == (ours["sha256"], ours["link"]):
        # Only its mode or owner has been changed.
        return _with_content_of(found, without)
    base, earlier = _content(host, record, ours), _content(host, record, without)
    if base is not None and earlier is not None and theirs is not None and found["sha256"]:
        content = (merge_toml if path.endswith(".toml") else merge)(base, earlier, theirs)
        if content is not None and config.is_sound_merge(path, content, theirs):
            return without if check_mode else {**found, "sha256": _keep(host, record, content)}
    is_rewritten = config.is_pods_rewrite(path, _text_of(host, record, path, ours), theirs)
    return _with_content_of(found, without) if is_rewritten else None


def _by_date(host: Host, record: Record, path: str, now: SavedFile) -> SavedFile | None:
    """Like `_without_ours`, for a record without a ledger: only the file's date tells of an edit."""
    recorded = files.comparable(record["files"][path])
    if not _was_edited_later(host, record, path):
        return recorded
    config, theirs = RuntimeConfig(host, record), _text_of(host, record, path, now)
    if config.is_pods_drop_in(path, theirs):
        return now
    is_rewritten = config.is_pods_rewrite(path, _text_of(host, record, path, recorded), theirs, migrated=True)
    return _with_content_of(now, recorded) if is_rewritten else None


def _drop_in_is_too_new(host: Host, record: Record, targets: Mapping[str, SavedFile]) -> bool:
    """Whether the toolkit pod's drop-in has a config version that the restored containerd cannot read.

    The pod writes it for the containerd that is running, and cannot always remove it.
    """
    if not record["runtime_paths"] or not (DROP_IN in targets or host.path(DROP_IN).is_file()):
        return False
    config, now = RuntimeConfig(host, record), files.describe(host, DROP_IN)
    drop_in, main = (
        _text_of(host, record, path, targets.get(path) or files.describe(host, path)) for path in (DROP_IN, config.main)
    )
    if config.is_pods_drop_in(DROP_IN, drop_in):
        return config.is_too_new(drop_in, main)
    if targets.get(DROP_IN, now) == now and config.is_too_new(drop_in):
        raise _conflict(record, DROP_IN)
    return False


def _with_content_of(found: SavedFile, other: SavedFile) -> SavedFile:
    is_file = found["sha256"] and other["sha256"]
    return {**found, "sha256": other["sha256"], "link": other["link"]} if is_file else other


def _text_of(host: Host, record: Record, path: str, saved: SavedFile) -> bytes | None:
    """The file's content in that state: empty if it was absent, and None if no copy is available."""
    if not saved["sha256"]:
        return b""
    if saved == files.describe(host, path) and _is_small(host, path):
        return host.path(path).read_bytes()
    return _content(host, record, saved)


def _content(host: Host, record: Record, saved: SavedFile) -> bytes | None:
    copy = f"{files_dir(record)}/{saved['sha256']}"
    return host.path(copy).read_bytes() if host.exists(copy) and _is_small(host, copy) else None


def _keep(host: Host, record: Record, content: bytes) -> str:
    checksum = hashlib.sha256(content).hexdigest()
    host.write(f"{files_dir(record)}/{checksum}", content, mode=0o600)
    return checksum


def _is_small(host: Host, path: str) -> bool:
    return host.path(path).stat().st_size <= _MAX_MERGED_BYTES


def _is_generated(host: Host, path: str) -> bool:
    """Whether this is the toolkit's CDI spec, which is regenerated at each boot."""
    return ("/cdi/" in path and posixpath.basename(path).startswith("nvidia.")) or path == Refresh(host).output


def _was_edited_later(host: Host, record: Record, path: str) -> bool:
    if record["state"] != "done" or "gpufleet-rollout" in path or not host.path(path).is_file():
        return False
    finished = datetime.strptime(record["updated"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    return not host.path(path).parent.name.endswith(".wants") and host.path(path).stat().st_mtime > finished + 1


def _conflict(record: Record, path: str) -> RolloutError:
    checksum = record["files"].get(path, files.ABSENT)["sha256"]
    action = f"replace it with {files_dir(record)}/{checksum}" if checksum else "remove it"
    return RolloutError(
        f"Cannot roll back: {path} has been edited since the upgrade, and the edits would be lost.",
        f"Save the edits, {action}, run the rollback again, then apply those that are still needed.",
    )


def _load(host: Host, record: Record) -> _Ledger | None:
    try:
        document = json.loads(host.read(f"{backup_dir(record)}/ledger.json") or "")
    except ValueError:
        return None
    if shape_error(document, _Ledger):
        return None
    for entries in (document[name] or {} for name in _Ledger.__annotations__):
        entries.update({path: files.comparable(saved) for path, saved in entries.items() if saved})
    return cast(_Ledger, document)


def _save(host: Host, record: Record, ledger: _Ledger) -> None:
    host.write(f"{backup_dir(record)}/ledger.json", json.dumps({"schema": 1, **ledger}, sort_keys=True), mode=0o600)
