"""The few effective settings that a snapshot keeps of each node."""

from __future__ import annotations

import copy
from functools import lru_cache
from typing import Any

from ...module_utils.node.facts import ContainerdFacts
from ...module_utils.version import Version
from . import layout
from .document import ConfigError, Document, below
from .effective import cri_disabled, default_runtime_name, effective, has_cdi, runtimes, uses_systemd
from .review import documents_of, version_in_effect


def complete_facts(facts: ContainerdFacts) -> ContainerdFacts:
    """Returns the facts with `effective` filled in. None there means the default; a bad config gives only `error`."""
    version = version_in_effect(facts)
    summary = _summary(documents_of(facts), version) if version else {"error": "containerd's version is unknown."}
    return {**facts, "effective": copy.deepcopy(summary)}


@lru_cache(maxsize=1024)
def _summary(documents: tuple[Document, ...], version: Version) -> dict[str, Any]:
    try:
        values = effective(documents, version)
    except ConfigError as error:
        return {"error": error.cause}
    found = runtimes(values, version)
    default = default_runtime_name(values, version)
    return {
        "config_version": documents[0].version if documents else None,
        "cri_enabled": not cri_disabled(values),
        "runtimes": sorted(found),
        "default_runtime": default,
        "nvidia_binary": found.get("nvidia", {}).get(("options", "BinaryName")),
        "systemd_cgroup": uses_systemd(found.get(default, {})),
        "cdi": has_cdi(values, version),
        "cdi_spec_dirs": values.get(layout.CDI_DIRS),
        "pause_image": values.get(layout.PAUSE),
        "snapshotter": str(values.get(layout.SNAPSHOTTER, "")) or None,
        "cni_bin_dirs": values.get(layout.CNI_DIRS),
        "registry_config_path": values.get((*layout.REGISTRY, "config_path")) or None,
        "mirrors": sorted({key[0] for key in below(values, (*layout.REGISTRY, "mirrors"))}),
    }
