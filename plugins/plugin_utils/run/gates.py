"""Asks Prometheus whether nodes may start."""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any, Literal
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

from ansible.module_utils.urls import open_url

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Severity, finding
from ...module_utils.phrases import some
from ..audit.fleet import CLUSTER
from ..plan import Planned
from ..report.words import shortened
from ..settings.gates import PrometheusGate, bearer
from .context import Run

_TIMEOUT = 10
_MAX_BYTES = 8 * 2**20
# In a series' labels, a shorter value of a header or parameter is a coincidence, such as the tenant `gpu` in `gpu-01`.
_SHORTEST_IN_LABELS = 8
# Of a series' labels, those that best identify it.
_IDENTIFYING = ("alertname", "__name__", "node", "Hostname", "instance", "namespace", "pod")

State = Literal["firing", "unknown", "wrong"]


@dataclass(frozen=True)
class Closed:
    """Why a gate is closed. A gate whose query is `wrong` never opens."""

    state: State
    message: str
    labels: frozenset[str] = field(default_factory=frozenset)  # the values, of all the series


def closed_gates(gates: Sequence[PrometheusGate]) -> list[Closed]:
    with ThreadPoolExecutor(len(gates) or 1) as pool:
        return list(filter(None, pool.map(_ask, gates)))


def try_gates(run: Run, planned: Planned) -> None:
    """Queries the gates for the plan. A wrong query blocks it. A closed gate only warns, since it may open in time."""
    for closed in closed_gates(run.settings.gates):
        is_wrong = closed.state == "wrong"
        severity: Severity = "error" if is_wrong else "warning"
        fix = "Correct the query in rollout_gates." if is_wrong else "No node starts until the gate opens."
        item = finding(
            "gate-query-wrong" if is_wrong else "gate-closed", severity, "node", CLUSTER, closed.message, fix
        )
        planned.findings.append(item)
        planned.plan["blockers"] += [item] * is_wrong


def _ask(gate: PrometheusGate) -> Closed | None:
    secrets = [*gate.secrets, *map(quote_plus, gate.secrets)]

    def closed(state: State, what: str, detail: object, labels: frozenset[str] = frozenset()) -> Closed:
        text = str(detail)
        for secret in sorted(secrets, key=len, reverse=True):
            if state != "firing" or len(secret) >= _SHORTEST_IN_LABELS:
                text = text.replace(secret, "***")
        return Closed(state, f"The gate {gate.name} {what}: {shortened(text, 300).rstrip('.')}.", labels)

    try:
        headers = dict(gate.headers)
        if gate.token_file:
            # Read each time, since such tokens are rotated.
            token = Path(gate.token_file).expanduser().read_text("utf-8-sig", errors="replace")
            headers["Authorization"] = bearer(token, "token_file")
            secrets.append(headers["Authorization"].split()[-1])
        answer = _query(gate, headers)
        if answer.get("errorType") == "bad_data":
            return closed("wrong", "has a query that Prometheus refuses", answer["error"])
        if answer["status"] != "success":
            return closed("unknown", "cannot be queried", answer["error"])
        if answer["data"]["resultType"] not in ("vector", "matrix"):
            return closed("wrong", "has a query that always returns a value", "compare a metric, as in `up == 0`")
        if series := [item["metric"] for item in answer["data"]["result"]]:
            values = frozenset(str(value) for labels in series for value in labels.values())
            return closed("firing", "is closed", some(map(_describe, series), 3), values)
        # Thanos and Mimir answer so when some of their stores do not answer.
        warnings = [text for text in answer.get("warnings") or () if not text.startswith("PromQL info")]
        warnings += ["VictoriaMetrics marks it isPartial"] * bool(answer.get("isPartial"))
    except (OSError, HTTPException, RolloutError) as error:
        return closed("unknown", "cannot be queried", getattr(error, "cause", None) or error)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return closed("unknown", "cannot be queried", "its url does not answer as Prometheus does")
    return closed("unknown", "got a partial response", warnings[0]) if warnings else None


def _query(gate: PrometheusGate, headers: dict[str, str]) -> Any:
    url = f"{gate.endpoint}?{urlencode([*gate.parameters, ('query', gate.query)])}"
    ca_path = gate.ca_file and str(Path(gate.ca_file).expanduser())
    try:
        # A redirect could take the token elsewhere, and a login from ~/.netrc would replace it.
        response = open_url(
            url, headers=headers, timeout=_TIMEOUT, follow_redirects="none", ca_path=ca_path, use_netrc=False
        )
    except HTTPError as error:
        if error.headers.get_content_type() != "application/json" or error.code not in (400, 422, 503):
            raise
        response = error
    with response:
        content = response.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise RolloutError(f"the response is larger than {_MAX_BYTES // 2**20} MiB")
    return json.loads(content)


def _describe(labels: dict[str, str]) -> str:
    identifying = [labels[name] for name in _IDENTIFYING if name in labels and labels[name] != "ALERTS"]
    return " ".join(identifying[:3] or labels.values()) or "one series"
