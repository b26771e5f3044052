"""Writes docs/variables.md from the settings' own table: `make docs`."""

from __future__ import annotations

import json
from dataclasses import fields
from pathlib import Path

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import FleetSettings, NodeSettings

PAGE = Path(__file__).resolve().parents[1] / "docs" / "variables.md"
INTRODUCTION = """\
# Variables

Set these in the inventory or with `-e`. `make docs` writes this page from the code.

- Quote versions: YAML reads `1.30` as 1.3. A number that may have lost a zero is refused.
- A duration is a number of seconds, or text such as `90s`, `15m` and `1h30m`.
- A percentage is of all the cluster's GPU nodes, or of the pool's, whatever `--limit` says. It is rounded down, to at
  least 1.
- A *deferred* node is left as it was, for a later run. The report gives the reason.
- A `rollout_*` name that nearly matches one of these is an error. Any other unknown one is a warning.
- Snapshots and plans store the variables marked *stored*. With `rollout_plan`, the plan's values replace yours.
- Do not set `rollout_run`. The playbooks set it, to tell [a hook](upgrading.md#hooks) about its run.

## Target versions

`rollout_driver`, `rollout_containerd` and `rollout_toolkit` take these words as well as a version.
[Upgrading](upgrading.md) has the details.

| Word | Meaning |
|---|---|
| `auto` | Keep a supported version, and upgrade one that is not. Never downgrade |
| `latest` | Install the newest available version of the branch or minor version that `auto` picks |
| `keep` | Do not change the component, its config or its pin |"""


def table(kind: type[FleetSettings | NodeSettings]) -> str:
    rows = ["| Variable | Default | Stored | Meaning |", "|---|---|---|---|"]
    for item in fields(kind):
        default = getattr(kind(), item.name)
        shown = "" if default in (None, [], {}) else f"`{default if isinstance(default, str) else json.dumps(default)}`"
        meaning = item.metadata["doc"]
        for page in PAGE.parent.glob("*.md"):
            meaning = meaning.replace(f" {page.name}", f" [{page.name}]({page.name})")
        rows.append(f"| `rollout_{item.name}` | {shown} | {'yes' if item.metadata['stored'] else ''} | {meaning} |")
    return "\n".join(rows)


def render() -> str:
    blocks = [
        INTRODUCTION,
        "## For each node\n\nThese may differ by group or host.",
        table(NodeSettings),
        "## For the whole run\n\nThese must be the same for every selected host.",
        table(FleetSettings),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
