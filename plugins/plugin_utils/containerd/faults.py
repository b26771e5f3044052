"""What is wrong with a config as it is today. A review sees the edited config, so it omits what the edit fixes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ...module_utils.findings import Finding
from ...module_utils.node.facts import ContainerdFacts
from ...module_utils.version import Version
from . import checks
from .document import ConfigError, Document
from .effective import effective, has_cdi, has_nvidia_runtime
from .owners import Owner
from .review import documents_of, version_in_effect

NO_RUNTIME = "containerd-nvidia-runtime-missing"
NO_CDI = "containerd-cdi-disabled"
_WILL_NOT_START = ("containerd-drop-in-newer", "containerd-plugin-name-invalid")
# The findings that an edit may fix. One counts as fixed if the review of the edited config no longer reports it.
REPAIRABLE = frozenset(
    {
        *(NO_RUNTIME, NO_CDI, "containerd-deprecated", "containerd-removed-feature"),
        *("containerd-runtime-incomplete", "containerd-cgroup-driver-mismatch", *_WILL_NOT_START),
    }
)


def present_faults(facts: ContainerdFacts, cgroup_driver: str | None) -> list[Finding]:
    """Findings about the current config. One that is unreadable, or that another tool writes, is left to the review."""
    version = version_in_effect(facts)
    if version is None or Owner.of(facts).writes_config:
        return []
    return [item.copy() for item in _cached(documents_of(facts), version, cgroup_driver)]


@lru_cache(maxsize=1024)
def _cached(documents: tuple[Document, ...], version: Version, cgroup_driver: str | None) -> tuple[Finding, ...]:
    try:
        return tuple(_faults(documents, version, cgroup_driver))
    except ConfigError as error:
        return (checks.report(error.id, "error", error.cause, error.fix),) if error.id in _WILL_NOT_START else ()


def _faults(documents: tuple[Document, ...], version: Version, cgroup_driver: str | None) -> Iterator[Finding]:
    values = effective(documents, version)
    if not has_nvidia_runtime(values, version):
        message = "containerd's config has no nvidia runtime, so no pod of that RuntimeClass can start."
        yield checks.report(NO_RUNTIME, "warning", message, "Add the runtime.")
    if version.parts >= (1, 7) and not has_cdi(values, version):
        message = "containerd's config has CDI off, so it gives no pod the CDI devices that it asks for."
        yield checks.report(NO_CDI, "warning", message, "Set enable_cdi = true.")
    yield from checks.removed_features(values, (), version, version)
    yield from checks.runtime_problems(values, version)
    yield from checks.cgroup_problems(values, version, cgroup_driver, enters_2x=False)
