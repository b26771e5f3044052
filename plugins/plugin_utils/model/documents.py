"""Snapshots and plans on disk."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils.errors import RolloutError

SCHEMA = 1
MAX_BYTES = 512 * 2**20
_MADE_BY = {"snapshot": "audit or plan", "plan": "plan"}


def read_document(path: str, kind: str) -> dict[str, Any]:
    """A stored document of that kind, in any encoding that JSON allows."""
    file = Path(path).expanduser()
    if file.is_dir():
        file = file / f"{kind}.json"
    again = f"Give the {kind}.json that gpufleet.rollout.{_MADE_BY[kind]} wrote."
    try:
        if file.stat().st_size > MAX_BYTES:
            raise RolloutError(f"{file} is larger than {MAX_BYTES // 2**20} MiB.", again)
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise RolloutError(f"{file} cannot be read: {error.strerror}.", again) from None
    except json.JSONDecodeError as error:
        raise RolloutError(f"{file} is truncated or is not JSON (line {error.lineno}: {error.msg}).", again) from None
    except (ValueError, RecursionError):
        raise RolloutError(f"{file} is not JSON text, or is nested too deeply.", again) from None
    found = document.get("kind") if isinstance(document, dict) else None
    if found != kind:
        what = (
            f"a {found}, not a {kind}"
            if found in ("snapshot", "plan", "report") and found != kind
            else "not a file that gpufleet.rollout wrote"
        )
        raise RolloutError(f"{file} is {what}.", again)
    if type(document.get("schema")) is not int:
        raise RolloutError(f"{file} has no `schema` that is a plain whole number, so it was edited.", again)
    if document["schema"] != SCHEMA:
        raise RolloutError(
            f"{file} has schema {document['schema']}, and this release reads schema {SCHEMA}.",
            f"Upgrade the collection, or make the {kind} again with this release.",
        )
    return dict(document)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file atomically, so that a reader or a crash never sees half of it."""
    # tempfile is not used, because the mode of its files ignores the umask.
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def to_json(document: Mapping[str, Any]) -> str:
    """One line per node or finding: readable and diffable, yet written by the fast encoder."""

    def section(value: Any) -> str:
        if isinstance(value, Mapping) and value:
            return "{\n" + ",\n".join(f"  {_line(key)}: {_line(item)}" for key, item in value.items()) + "\n }"
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {_line(item)}" for item in value) + "\n ]"
        return _line(value)

    return "{\n" + ",\n".join(f" {_line(key)}: {section(value)}" for key, value in document.items()) + "\n}\n"


_line = json.JSONEncoder(default=str, check_circular=False).encode
