"""How an operand's container, which is only a shell, has the controller do its work.

The container makes a file that is named after a request: `init`, `start` or `stop`. It goes on once REQUEST.done
exists, and fails if that has any text. The files are under the node's /run, so after a reboot every pod asks again.
"""

from __future__ import annotations

import json
from pathlib import Path

from .objects import Json

DIRECTORY = "/run/lab/operator"
VOLUME = {"name": "lab", "hostPath": {"path": DIRECTORY, "type": "DirectoryOrCreate"}}
IDLE = "trap exit TERM; sleep 9999999 & wait"
POD = "LAB_POD"
# Kubernetes turns $$ into $.
_ASK = (
    f'trap exit TERM; mkdir -p /lab/${POD}; cd /lab/${POD}; rm -f "$0.done"; echo $$$$ > "$0"; '
    'until [ -e "$0.done" ]; do sleep 0.2; done; if grep . "$0.done" > /dev/termination-log; then exit 1; fi'
)


class Failure(Exception):
    """The container exits with this message."""


def asking(container: Json, request: str, *, cleans_up: bool = False) -> Json:
    """The container, made to ask for `init`, or to ask for `start` and be Ready once that has succeeded."""
    identity = {"name": POD, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
    container = container | {
        "command": ["sh", "-c", _ASK if request == "init" else f"{_ASK}; {IDLE}", request],
        "env": [*container.get("env", ()), identity],
        "volumeMounts": [{"name": "lab", "mountPath": "/lab"}],
    }
    if request == "start":
        probe = ["sh", "-c", f"cd /lab/${POD} && test -e start.done && test ! -s start.done"]
        timing = {"periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1200}
        container["startupProbe"] = {"exec": {"command": probe}, **timing}
    if cleans_up:
        wait = f"cd /lab/${POD} && touch stop && until [ -e stop.done ]; do sleep 0.2; done"
        container["lifecycle"] = {"preStop": {"exec": {"command": ["sh", "-c", wait]}}}
    return container


class Requests:
    """One pod's files."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def ask(self, request: str) -> None:
        self.directory.mkdir(exist_ok=True)
        (self.directory / f"{request}.done").unlink(missing_ok=True)
        (self.directory / request).touch()

    def has_asked(self, request: str) -> bool:
        return (self.directory / request).exists()

    def answer_to(self, request: str) -> str | None:
        try:
            return (self.directory / f"{request}.done").read_text()
        except FileNotFoundError:
            return None

    def is_waiting(self, request: str) -> bool:
        return self.has_asked(request) and self.answer_to(request) is None

    def answer(self, request: str, failure: str = "") -> None:
        (self.directory / "draft").write_text(failure)
        (self.directory / "draft").replace(self.directory / f"{request}.done")

    @property
    def pid(self) -> str:
        return (self.directory / "start").read_text().strip()

    @property
    def running(self) -> Json | None:
        """The pod, from its start until its stop. The API server may have forgotten it by then."""
        path = self.directory / "pod.json"
        return dict(json.loads(path.read_text())) if path.exists() else None

    @running.setter
    def running(self, pod: Json | None) -> None:
        if pod:
            (self.directory / "pod.json").write_text(json.dumps(pod))
        else:
            (self.directory / "pod.json").unlink(missing_ok=True)
