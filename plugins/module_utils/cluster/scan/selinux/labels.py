"""The label that the kubelet wants on a volume, by its own rules."""

from __future__ import annotations

import sys

from ...fields import entries, part, text
from ..objects import Json

# A label is `user:level`, since role and type never reach the mount. These are the special ones:
UNLABELLED = ""  # no options at all, `{}`, or the Recursive opt-out
RANDOM = "random"  # options without a level: a fresh level for every mount
# What the policies of the common distributions give container files.
DEFAULT_USER = "system_u"


def _label(options: Json) -> str:
    if not any(options.get(field) for field in ("user", "role", "type", "level")):
        return UNLABELLED
    if not options.get("level"):
        return RANDOM
    return sys.intern(f"{text(options.get('user')) or DEFAULT_USER}:{text(options['level'])}")


def labels_by_volume(spec: Json, containers: list[Json]) -> dict[str, list[str]]:
    """For each mounted volume, the label of each mount. A container with no options at either level adds none."""
    inherited = part(spec, "securityContext").get("seLinuxOptions")
    labels: dict[str, list[str]] = {}
    for container in containers:
        own = part(container, "securityContext").get("seLinuxOptions")
        options = inherited if own is None else own
        for mount in entries(container, "volumeMounts"):
            labels.setdefault(text(mount.get("name")), []).extend([] if options is None else [_label(options)])
    return labels


def disagree(labels: list[str]) -> bool:
    return len(labels) > 1 and (len(set(labels)) > 1 or RANDOM in labels)


def opts_out(spec: Json) -> bool:
    return part(spec, "securityContext").get("seLinuxChangePolicy") == "Recursive"


def describe(label: str) -> str:
    if label in (UNLABELLED, RANDOM):
        return "a random level" if label else "no label"
    user, _colon, level = label.partition(":")
    return f"level {level}" if user == DEFAULT_USER else f"user {user} with level {level}"
