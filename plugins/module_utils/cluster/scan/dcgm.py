"""The site's rules, dashboards and relabelings that have only the old name of a DCGM metric."""

from __future__ import annotations

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ..fields import part, text
from ..operator.names import PART_LABEL
from .collector import Collector, ListRequest
from .dcgm_names import RENAMED, RENAMED_FROM
from .objects import Item, Json, Kind, labels_of
from .operands import is_operand
from .version_range import VersionRange
from .workloads import Owners

_CONFIG_MAP = Kind("", "ConfigMap")
_DASHBOARD = Kind("grafana.integreatly.org", "GrafanaDashboard")
_RULE, *_MONITORS = (Kind("monitoring.coreos.com", name) for name in ("PrometheusRule", "PodMonitor", "ServiceMonitor"))
# Of Prometheus, Grafana and the Prometheus adapter. Titles, descriptions and the exporter's metrics file query nothing.
_QUERY_KEYS = ("expr", "query", "definition", "seriesQuery", "metricsQuery")
_NAME = re.compile(r"(?<![\w:])DCGM_FI_\w+(?![\w:])")
_NAME_MATCHER = re.compile(r"""__name__\s*[=!]~\s*(["'`])(.*?)\1""")
_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#.*""")
# Prometheus matches in linear time, and Python does not.
_MAY_BACKTRACK = re.compile(r"\)[*+{]|(?:[*+][^|*+]*){5}")
_ALL_NAMES = (*RENAMED, *(new.name for new in RENAMED.values()))


def _matched_by(pattern: str) -> set[str]:
    if "DCGM" not in pattern or _MAY_BACKTRACK.search(pattern):
        return set()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return set(filter(re.compile(pattern).fullmatch, _ALL_NAMES))
    except (re.error, OverflowError):
        return set()


def _names_in(query: str) -> set[str]:
    query = _COMMENT.sub(lambda match: match[1] or "", query)
    return set(_NAME.findall(query)).union(*(_matched_by(match[2]) for match in _NAME_MATCHER.finditer(query)))


def _parsed(content: object) -> Any:
    """The documents of a file that mentions a DCGM metric."""
    if not isinstance(content, str) or "DCGM_" not in content:
        return None
    import yaml  # The kubernetes client depends on it.

    for parse in (json.loads, lambda words: list(yaml.safe_load_all(words))):
        try:
            return parse(content)
        except (ValueError, RecursionError, yaml.YAMLError):
            continue
    return None


class _Queries:
    """The names in each query of one document. A panel's targets, and the rules of one name, count as one query."""

    def __init__(self, document: Any) -> None:
        self._names: dict[object, set[str]] = defaultdict(set)
        self.recorded: set[str] = set()
        seen: set[int] = set()  # YAML aliases can repeat a value without end
        pending: list[tuple[Any, object]] = [(document, None)]
        while pending:
            value, group = pending.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, list):
                pending += [(child, group) for child in value]
            elif isinstance(value, dict):
                self._read(value, group)
                pending += [(child, id(value) if key == "targets" else group) for key, child in value.items()]

    def _read(self, entry: Json, group: object) -> None:
        def words(key: str) -> str:
            value = entry.get(key)
            return value if isinstance(value, str) else ""

        names = _matched_by(words("regex")).union(*(_names_in(words(key)) for key in (*_QUERY_KEYS, "regex")))
        if names:
            self._names[words("alert") or words("record") or group or id(entry)] |= names
            renames = "__name__" in (words("targetLabel"), words("target_label"))
            made = words("replacement") if renames else words("record")
            if made in RENAMED and RENAMED[made].name in names:
                self.recorded.add(made)

    def only_old(self) -> set[str]:
        return {
            name for names in self._names.values() for name in names & RENAMED.keys() if RENAMED[name].name not in names
        }


def _documents(item: Item) -> Iterator[tuple[str, Any]]:
    if item.kind == _CONFIG_MAP:
        yield from ((text(key), _parsed(content)) for key, content in part(item.body, "data").items())
    elif item.kind == _DASHBOARD:
        yield "spec.json", _parsed(item.spec.get("json"))
    elif item.kind == _RULE:
        for group in item.spec.get("groups") or ():
            yield f"group {text(group.get('name'))}", group
    else:
        yield "its relabelings", item.spec


class DcgmCollector(Collector):
    key = "dcgm"
    title = "queries of DCGM metrics"
    component = "gpu_operator"
    kinds = (_CONFIG_MAP, _DASHBOARD, _RULE, *_MONITORS)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._uses: list[tuple[str, str, dict[str, set[str]]]] = []
        self._recorded: set[str] = set()

    def needs(self) -> Iterable[ListRequest]:
        return super().needs() if self.version_range.crosses(self.component, RENAMED_FROM) else []

    def see(self, item: Item) -> None:
        # The upgrade replaces our rules and the Operator's. The Operator's ServiceMonitor has the site's relabelings.
        is_replaced = PART_LABEL in labels_of(part(item.body, "metadata")) or (item.kind == _RULE and is_operand(item))
        if is_replaced or not self.version_range.crosses(self.component, RENAMED_FROM):
            return
        places: dict[str, set[str]] = defaultdict(set)
        for place, document in _documents(item):
            queries = _Queries(document)
            self._recorded |= queries.recorded
            if names := queries.only_old():
                places[place] |= names
        if places:
            self._uses.append((str(item.ref), item.origin, places))

    def result(self) -> list[Json]:
        """The objects that use only old names. An old name that the site records from the new one is left out."""
        uses = []
        for subject, origin, places in self._uses:
            left = {place: names - self._recorded for place, names in places.items() if names - self._recorded}
            if left:
                metrics = sorted({name for names in left.values() for name in names})
                uses.append({"subject": subject, "origin": origin, "places": list(left), "metrics": metrics})
        return uses
