"""Reads rollout_gates. No message quotes a value, since a URL or a header may hold a secret."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ...module_utils.errors import RolloutError
from ...module_utils.url_credentials import encoded
from ..matrix.inputs import read_fields
from .values import structure

_KEYS = ("name", "url", "query", "token", "token_file", "headers", "ca_file")
_MAX_GATES, _MAX_QUERY = 20, 2000
_ENDPOINT = "/api/v1/query"


@dataclass(frozen=True)
class PrometheusGate:
    name: str
    query: str
    endpoint: str  # without credentials or parameters
    parameters: list[tuple[str, str]] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)
    token_file: str | None = None
    ca_file: str | None = None


def read_gates(value: Any, key: str) -> list[PrometheusGate]:
    value = structure(value)
    items = [value] if isinstance(value, Mapping) else value
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise RolloutError(f"{key} is not a list of dictionaries.", "Give [{name, url, query}]; with -e, as JSON.")
    if len(items) > _MAX_GATES:
        raise RolloutError(f"{key} has more than {_MAX_GATES} gates.", "Join some queries with `or`.")
    gates = [_gate(item, f"{key}[{number}]") for number, item in enumerate(items)]
    if len({gate.name for gate in gates}) < len(gates):
        raise RolloutError(f"Two gates in {key} have the same name.", "Give each gate its own name.")
    return gates


def _gate(item: Mapping[str, Any], where: str) -> PrometheusGate:
    given = read_fields(item, _KEYS, where)
    name, url, query = (_text(given.get(part), f"{where}.{part}") for part in ("name", "url", "query"))
    if len(query) > _MAX_QUERY:
        raise RolloutError(f"{where}.query is longer than {_MAX_QUERY:,} characters.", "Make it a recording rule.")
    try:
        parts = urlsplit(encoded(url))
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.path
    except ValueError:
        is_usable = False
    if not is_usable:
        raise RolloutError(f"{where}.url is not an http or https address.", "Give one like http://prometheus:9090.")
    if len([*given.keys() & {"token", "token_file"}, *filter(None, [parts.username])]) > 1:
        raise RolloutError(f"{where} has more than one of token, token_file and a user in its url.", "Keep one.")
    headers = _headers(given.get("headers", {}), f"{where}.headers")
    if "token" in given:
        headers["Authorization"] = bearer(_text(given["token"], f"{where}.token"), f"{where}.token")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if user:
        headers["Authorization"] = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    path = parts.path.rstrip("/").removesuffix(_ENDPOINT).removesuffix("/api/v1")
    parameters = parse_qsl(parts.query)
    # Prometheus would answer that query instead of the gate's, or always answer for that one time.
    if pasted := [name for name, _ in parameters if name in ("query", "time")]:
        raise RolloutError(f"{where}.url has the parameter {pasted[0]}.", "Give the server's address without it.")
    secrets = [password or user, *(text.split()[-1] for text in headers.values()), *(text for _, text in parameters)]
    files = {part: _text(given[part], f"{where}.{part}") for part in given.keys() & {"token_file", "ca_file"}}
    endpoint = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{_ENDPOINT}"
    return PrometheusGate(name, query, endpoint, parameters, headers, list(filter(None, secrets)), **files)


def bearer(token: str, where: str) -> str:
    match = re.fullmatch(r"\s*(?:Bearer +)?([!-~]+)\s*", token, re.IGNORECASE)
    if match is None:
        raise RolloutError(f"{where} is not one word of printable characters.", "Give the token alone.")
    return f"Bearer {match[1]}"


def _headers(value: Any, where: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise RolloutError(f"{where} is not a dictionary.", "Give one like {X-Scope-OrgID: gpu}.")
    headers = {str(name): _text(text, where) for name, text in value.items()}
    if not all(re.fullmatch(r"[\w-]+: [ -~]+", f"{name}: {text}", re.ASCII) for name, text in headers.items()):
        raise RolloutError(f"{where} has a name or value that HTTP does not allow.", "Use one line of ASCII for each.")
    return headers


def _text(value: Any, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)) or not str(value).strip():
        raise RolloutError(f"{where} is missing, empty or not text.", "Give it, in quotes.")
    return str(value).strip()
