"""What one run knows, in private files on the controller.

Ansible runs each task in a process of its own, and anything kept in host variables is copied into every task.
`State` and the outcomes change while nodes roll, and only under the lock. The rest has one writer at a time.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import marshal
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import quote, unquote

from ...module_utils.findings import Finding
from ..ansible.process import local_tmp
from ..model.documents import write_bytes
from ..model.plan import Plan
from ..model.report import Report, Verdict
from ..model.snapshot import Snapshot, SnapshotNode
from .model import Afterwards, CheckedHook, ClusterSteps, Hosts, Outcome, Question, Roll, State
from .orders import Order

Value = TypeVar("Value")
Variables = dict[str, Any]


class Document(Generic[Value]):
    """A `bulky` one has tens of megabytes for a large fleet, which marshal handles several times faster than JSON."""

    def __init__(self, path: Path, bulky: bool = False) -> None:
        self.path, self._bulky = path, bulky

    def exists(self) -> bool:
        return self.path.exists()

    def read(self) -> Value:
        value: Value = marshal.loads(self.path.read_bytes())
        return value

    def find(self) -> Value | None:
        return self.read() if self.exists() else None

    def write(self, value: Value) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(self.path, self._packed(value))

    def _packed(self, value: Any) -> bytes:
        """A pass through JSON strips Ansible's own types and dates. The bulky values seldom have any."""
        if self._bulky:
            with contextlib.suppress(ValueError):
                return marshal.dumps(value)
        return marshal.dumps(json.loads(json.dumps(value, default=str)))


class Folder(Generic[Value]):
    """One document per host, or per other name."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __getitem__(self, name: str) -> Document[Value]:
        return Document(self._path / f"{quote(name, safe='')}.bin")

    def read_all(self) -> dict[str, Value]:
        return {unquote(file.stem): Document[Value](file).read() for file in self._path.glob("*.bin")}


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder = folder or local_tmp() / "gpufleet-rollout"
        self._is_locked = False
        self.state: Document[State] = Document(folder / "state")
        self.hosts: Document[Hosts] = Document(folder / "hosts")
        self.given: Document[Variables] = Document(folder / "given")  # the fleet's variables, on the first host
        self.approved: Document[Plan] = Document(folder / "approved")
        self.snapshot: Document[Snapshot] = Document(folder / "snapshot", bulky=True)
        self.report: Document[Report] = Document(folder / "report", bulky=True)
        self.lasting_findings: Document[list[Finding]] = Document(folder / "lasting-findings")
        self.cluster_steps: Document[ClusterSteps] = Document(folder / "cluster-steps")
        self.roll: Document[Roll] = Document(folder / "roll")
        self.verdict: Document[Verdict] = Document(folder / "verdict")
        self.hook_digests: Folder[CheckedHook] = Folder(folder / "hook-digests")
        self.variables: Folder[Variables] = Folder(folder / "variables")
        self.approved_variables: Folder[Variables] = Folder(folder / "approved-variables")
        self.observed: Folder[SnapshotNode] = Folder(folder / "observed")
        self.questions: Folder[Question] = Folder(folder / "questions")
        self.answered: Folder[SnapshotNode] = Folder(folder / "answered")
        self.orders: Folder[Order] = Folder(folder / "orders")
        self.prechecks: Folder[list[Finding]] = Folder(folder / "prechecks")
        self.outcomes: Folder[Outcome] = Folder(folder / "outcomes")
        self.afterwards: Folder[Afterwards] = Folder(folder / "afterwards")

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """May be nested. The kernel frees the lock of a process that is killed."""
        if self._is_locked:
            yield
            return
        with (self.folder / "lock").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False
