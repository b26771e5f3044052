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
    """One value in a file. A `bulky` one can be tens of megabytes, which marshal handles much faster than JSON."""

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
        """Serialises a value.

        A pass through JSON strips Ansible's own types and dates, which bulky values seldom have.
        """
        if self._bulky:
            with contextlib.suppress(ValueError):
                return marshal.dumps(value)
        return marshal.dumps(json.loads(json.dumps(value, default=str)))


class Directory(Generic[Value]):
    """One document per host, or per other name."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __getitem__(self, name: str) -> Document[Value]:
        return Document(self._path / f"{quote(name, safe='')}.bin")

    def read_all(self) -> dict[str, Value]:
        return {unquote(file.stem): Document[Value](file).read() for file in self._path.glob("*.bin")}


class Store:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory = directory or local_tmp() / "gpufleet-rollout"
        self._is_locked = False
        self.state: Document[State] = Document(directory / "state")
        self.hosts: Document[Hosts] = Document(directory / "hosts")
        self.given: Document[Variables] = Document(directory / "given")  # the fleet's variables, on the first host
        self.approved: Document[Plan] = Document(directory / "approved")
        self.snapshot: Document[Snapshot] = Document(directory / "snapshot", bulky=True)
        self.report: Document[Report] = Document(directory / "report", bulky=True)
        self.lasting_findings: Document[list[Finding]] = Document(directory / "lasting-findings")
        self.cluster_steps: Document[ClusterSteps] = Document(directory / "cluster-steps")
        self.roll: Document[Roll] = Document(directory / "roll")
        self.verdict: Document[Verdict] = Document(directory / "verdict")
        self.hook_digests: Directory[CheckedHook] = Directory(directory / "hook-digests")
        self.variables: Directory[Variables] = Directory(directory / "variables")
        self.approved_variables: Directory[Variables] = Directory(directory / "approved-variables")
        self.observed: Directory[SnapshotNode] = Directory(directory / "observed")
        self.questions: Directory[Question] = Directory(directory / "questions")
        self.answered: Directory[SnapshotNode] = Directory(directory / "answered")
        self.orders: Directory[Order] = Directory(directory / "orders")
        self.prechecks: Directory[list[Finding]] = Directory(directory / "prechecks")
        self.outcomes: Directory[Outcome] = Directory(directory / "outcomes")
        self.afterwards: Directory[Afterwards] = Directory(directory / "afterwards")

    def clear(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Locks the store, and may be nested. The kernel frees the lock of a process that is killed."""
        if self._is_locked:
            yield
            return
        with (self.directory / "lock").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False
