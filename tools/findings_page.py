"""Writes docs/findings.md from plugin_utils/catalog/findings.yml and from the files of rules: `make docs`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

import yaml

from ansible_collections.gpufleet.rollout.plugins.plugin_utils import catalog
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit.chart import override_rules
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit.rule_files import SHIPPED
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.model import Rule
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.stack import UNDECIDED
from tools.markdown import code, link, table
from tools.matrix_findings import emitted_ids

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
INTRODUCTION = """\
# Findings

Every check reports in one shape: `{id, severity, component, subject, message, fix, source}`. The id is stable.
This page lists every id. `make docs` writes it from [the catalog](../plugins/plugin_utils/catalog/findings.yml) and
the rules.

A finding's own `fix` is specific to its case, so read that first. *(unknown)* marks a finding that says that something
could not be read or evaluated, which is never a pass. `upgrade` stands for the playbook `gpufleet.rollout.upgrade`, and
so on.

## Waivers

```yaml
rollout_waivers:
  - {id: containerd-end-of-life, reason: "Moves with the January window", until: 2027-01-31}
```

A waived finding stays in the report, marked as waived. A waiver covers the hosts that it is set for; one on any
selected host covers a finding about the cluster. A waiver for an id that no finding has, also among your own rules and
overlays, gives a warning that suggests the most similar id."""


@cache
def matrix_ids() -> set[str]:
    return emitted_ids(load_matrix())


def ids_of(entry: catalog.Entry) -> list[str]:
    """The ids that an entry stands for. A pattern of the matrix gives only those that the shipped data can emit."""
    ids = []
    for pattern in catalog.patterns(entry):
        if pattern == catalog.ANY_UNDECIDED:
            ids += sorted(id for id in matrix_ids() if id.endswith(UNDECIDED))
        ids += (id for id in catalog.expand(pattern, load_matrix()) if "{key}" not in pattern or id in matrix_ids())
    return ids


def entries_table(entries: Iterable[catalog.Entry]) -> list[str]:
    def row(entry: catalog.Entry) -> list[str | None]:
        return [", ".join(map(code, ids_of(entry))), entry["severity"], entry["meaning"], entry.get("fix")]

    return table(["Id", "Severity", "Meaning", "What to do"], map(row, entries))


def message(text: str) -> str:
    """A rule's message or fix, with its placeholders as code."""
    return re.sub(r"\{\w+\}", lambda match: code(match[0]), text)


def conditions(rule: Rule) -> str:
    parts = [f"{key} `{value}`" for key, value in rule.versions.items()]
    parts += [f"{key} {' or '.join(map(code, values))}" for key, values in rule.settings.items()]
    return ", ".join([*parts, *(f"no {key} given" for key in rule.absent)])


def matrix_rules(notes: Mapping[str, str]) -> list[str]:
    rows = (
        [code(rule.id), rule.severity, conditions(rule), message(rule.message), message(rule.fix), link(rule.source)]
        for rule in load_matrix().rules
    )
    return table(["Id", "Severity", "When", "Meaning", "What to do", "Source"], rows)


def cluster_audit_rules(notes: Mapping[str, str]) -> list[str]:
    rows = []
    for rule in yaml.safe_load(SHIPPED.read_text(encoding="utf-8")):
        severity = rule.get("severity", "error") + (f"; error in `{rule['error_in']}`" if "error_in" in rule else "")
        resources = [rule["resource"]] if isinstance(rule["resource"], str) else rule["resource"]
        where = notes.get(rule["id"]) or ", ".join(map(code, resources))
        when = f"{rule.get('component', 'kubernetes')} `{rule['versions']}`"
        texts = message(rule["message"]), message(rule["fix"])
        rows.append([code(rule["id"]), severity, when, where, *texts, link(rule["source"])])
    return table(["Id", "Severity", "When", "Looks at", "Meaning", "What to do", "Source"], rows)


def overrides(notes: Mapping[str, str]) -> list[str]:
    """The table of the rules about Helm values. An id may have several rules, and its note goes to the first."""
    rows, left = [], dict(notes)
    for rule in override_rules():
        severity = rule.get("severity", "warning") + (" or error" if "error_if" in rule else "")
        meaning = f"{rule['message']} {left.pop(rule['id'], '')}".strip()
        rows.append([code(rule["id"]), severity, rule["since"], meaning, rule["fix"]])
    return table(["Id", "Severity", "From", "Meaning", "What to do"], rows)


RULES: dict[str, Callable[[Mapping[str, str]], list[str]]] = {
    "matrix": matrix_rules,
    "cluster_audit": cluster_audit_rules,
    "overrides": overrides,
}


def render() -> str:
    blocks = [INTRODUCTION]
    for area in catalog.areas():
        blocks += [f"## {area['title']}", area.get("about", ""), *entries_table(area.get("findings", ()))]
        blocks += RULES[area["rules"]](area.get("notes", {})) if "rules" in area else []
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
