"""What Kubernetes itself has noticed: the warning controller's events and metrics, and the kubelets' counters.

This is evidence beside the analysis. The controller raises false alarms and misses cases, so it never sets the verdict.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ....errors import RolloutError
from ...client import ApiError, Kube
from ...kubeconfig import load_access
from ..objects import Json

MAX_KUBELETS = 25
MAX_LISTED = 200
MAX_FILE_BYTES = 256 * 2**20

_REASONS = ("SELinuxLabelConflict", "SELinuxChangePolicyConflict", "MultipleSELinuxLabels")
_CONFLICT = "selinux_warning_controller_selinux_volume_conflict"
_MISMATCH = re.compile(r"volume_manager_selinux_\w+_(?:warnings|errors)_total")
_SAMPLE = re.compile(r"^[ \t]*(\w*selinux\w*)(?:\{(.*)\})?[ \t]+([0-9]+(?:\.[0-9]*)?(?:e\+?[0-9]{1,2})?)(?=\s|$)", re.M)
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def _samples(metrics: str) -> Iterator[tuple[str, dict[str, str], int]]:
    for name, labels, value in _SAMPLE.findall(metrics):
        if float(value):
            yield name, dict(_LABEL.findall(labels)), int(float(value))


def _read_metrics(location: str, access: dict[str, Any] | None) -> str:
    """The text at an https URL, asked for with the kubeconfig's credentials and CA, or in a saved file."""
    url = urlsplit(location)
    if url.scheme == "https" and access is not None:
        credentials = load_access(access.get("kubeconfig"), access.get("context"))
        credentials.configuration.host = f"https://{url.netloc}"
        return Kube(credentials).text((url.path or "/metrics") + (f"?{url.query}" if url.query else ""))
    if url.netloc:
        raise RolloutError("Metrics are fetched only over https, and only for a live cluster.", "Save them to a file.")
    try:
        with Path(location).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise RolloutError(f"{location}: {error.strerror}.", "Check the path.") from None
    return data.decode(json.detect_encoding(data), errors="replace")


class Observed:
    def __init__(self) -> None:
        self.pairs: set[tuple[str, str, str]] = set()
        self.events: dict[str, set[str]] = {}
        self.mismatches: dict[str, dict[str, int]] = {}  # by node
        self.read: list[str] = []
        self.not_read: list[str] = []
        self.unreadable: list[Json] = []  # of the locations that the user gave

    def read_from(self, locations: Iterable[str], access: dict[str, Any] | None) -> None:
        for location in locations:
            # A URL may carry a password or a token.
            name = location.partition("?")[0].rpartition("@")[2] if "://" in location else location
            try:
                self.add_metrics(_read_metrics(location, access), name)
            except RolloutError as error:
                self.unreadable.append({"name": name, "cause": error.cause, "fix": error.fix})
            else:
                self.read.append(name)

    def add_metrics(self, metrics: str, source: str) -> None:
        for name, labels, value in _samples(metrics):
            if name == _CONFLICT:
                pods = sorted(f"Pod/{labels.get(f'pod{n}_namespace')}/{labels.get(f'pod{n}_name')}" for n in (1, 2))
                self.pairs.add((pods[0], pods[1], labels.get("property", "")))
            elif _MISMATCH.fullmatch(name):
                counters = self.mismatches.setdefault(labels.get("node", source), {})
                counters[name] = counters.get(name, 0) + value

    def ask_events(self, kube: Kube) -> None:
        try:
            for reason in _REASONS:
                for event in kube.list("/api/v1/events", field_selector=f"reason={reason}"):
                    about = event["involvedObject"]
                    self.events.setdefault(reason, set()).add(f"Pod/{about.get('namespace')}/{about.get('name')}")
        except ApiError as error:
            self.not_read.append(f"Events: {error.cause}")
        else:
            self.read.append("the warning controller's events")

    def ask_kubelets(self, kube: Kube, nodes: Sequence[str]) -> None:
        asked = 0
        for node in nodes[:MAX_KUBELETS]:
            try:
                self.add_metrics(kube.text(f"/api/v1/nodes/{quote(node, safe='')}/proxy/metrics"), node)
            except ApiError as error:
                # The next would most likely fail too, and as slowly.
                self.not_read.append(f"Kubelet metrics: {error.cause}")
                break
            asked += 1
        if asked:
            self.read.append(f"the metrics of {asked} of the {len(nodes)} kubelets that mount a volume in scope")

    def summary(self) -> Json:
        return {
            "read": self.read,
            "not_read": self.not_read,
            "controller_pair_count": len(self.pairs),
            "controller_pairs": [{"pods": [a, b], "property": what} for a, b, what in sorted(self.pairs)[:MAX_LISTED]],
            "events": {reason: sorted(pods)[:MAX_LISTED] for reason, pods in self.events.items()},
            "kubelets": self.mismatches,
        }
