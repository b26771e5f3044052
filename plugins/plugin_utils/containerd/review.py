"""Reviews a node's config for a target version. The planner and the module share this, so they cannot disagree."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ...module_utils.findings import Finding, is_blocking
from ...module_utils.node.containerd.config_files import declared_version
from ...module_utils.node.containerd.service import limit_at_risk
from ...module_utils.node.containerd.unit import is_replaced
from ...module_utils.node.facts import ContainerdFacts
from ...module_utils.version import Version, find_version
from . import checks, legacy, owners, registry
from .document import ConfigError, Document, Key, Values, below
from .edit import Wanted, edit, losing_runc
from .effective import as_written, check_types, cri_disabled, effective, keys_as_written, runtimes
from .layout import CNI_DIRS, REGISTRY


@dataclass(frozen=True)
class ConfigReview:
    changed: bool
    diff: str
    findings: list[Finding]


@dataclass(frozen=True)
class Change:
    path: str
    before: str
    after: str


@dataclass(frozen=True)
class ConfigPlan:
    """The edits and findings of a review. An error leaves no edits. All text is redacted, as the facts were."""

    changes: tuple[Change, ...]
    findings: tuple[Finding, ...]
    diff: str = ""


@dataclass(frozen=True)
class _Node:
    """The inputs of a review. They are its cache key, so identical nodes are reviewed once."""

    documents: tuple[Document, ...]
    config_path: str
    current: Version | None
    owner: owners.Owner
    new_source: str | None
    deprecations: tuple[str, ...]
    limit_at_risk: str | None
    unit_settings: tuple[str, ...]  # the site's settings in a unit file that the change replaces


def review_config(
    facts: ContainerdFacts,
    target: Version,
    kubelet_cgroup_driver: str | None,
    default_runtime: bool,
    migrate: bool,
    source: str = "keep",
    configure: bool = True,
) -> ConfigReview:
    plan = plan_config(facts, target, kubelet_cgroup_driver, default_runtime, migrate, source, configure)
    return ConfigReview(bool(plan.changes), plan.diff, [item.copy() for item in plan.findings])


def plan_config(
    facts: ContainerdFacts,
    target: Version,
    kubelet_cgroup_driver: str | None,
    default_runtime: bool,
    migrate: bool,
    source: str = "keep",
    configure: bool = True,
) -> ConfigPlan:
    current = version_in_effect(facts)
    if current and len(target.parts) < 3 and target.covers(current):
        target = current
    new_source = None if source in ("keep", facts["source"]) else source
    replaces_unit = (new_source is not None or target != current) and is_replaced(facts, source)
    # A daemon that is older than its files still reports the shims that an interrupted upgrade has replaced there.
    stale = checks.SHIM_USES.values() if facts.get("restart_owed") else ()
    node = _Node(
        documents_of(facts),
        facts["config_path"],
        current,
        owners.Owner.of(facts),
        new_source,
        tuple(use for use in facts["deprecations"] if use not in stale),
        limit_at_risk(facts, source),
        tuple(facts["unit"]["site_settings"]) if replaces_unit else (),
    )
    leaves_debian = is_debian_build(facts) and source not in ("keep", "distro")
    lost_runc = _lost_runc(facts["source"], new_source)
    wanted = Wanted(target, kubelet_cgroup_driver, default_runtime, migrate, leaves_debian, lost_runc)
    return _plan(node, wanted, configure)


def documents_of(facts: ContainerdFacts) -> tuple[Document, ...]:
    return tuple(Document(file["path"], file["text"]) for file in facts["config_files"])


def config_versions(facts: ContainerdFacts) -> list[int]:
    """The config version of the main file, then of each import. A file that names none is at version 1."""
    return [declared_version(file["text"]) for file in facts["config_files"]]


def version_in_effect(facts: ContainerdFacts) -> Version | None:
    return find_version(facts["running_version"] or facts["version"] or "")


def is_debian_build(facts: ContainerdFacts) -> bool:
    return facts["source"] == "distro" and any(
        suffix in facts["packages"].get("containerd", "") for suffix in ("~ds", "+ds")
    )


def _lost_runc(present: str, new: str | None) -> tuple[str, ...]:
    if present == "docker" and new:
        return ("/usr/bin/runc",)
    return ("/usr/sbin/runc",) if present == "distro" and new == "docker" else ()


@lru_cache(maxsize=1024)
def _plan(node: _Node, wanted: Wanted, configure: bool) -> ConfigPlan:
    findings: list[Finding] = []
    changes: list[Change] = []
    try:
        for item in _evaluate(node, wanted, configure, changes):
            findings.append(item)
    except ConfigError as error:
        findings.append(checks.report(error.id, "error", error.cause, error.fix))
    if any(map(is_blocking, findings)):
        return ConfigPlan((), tuple(findings))
    return ConfigPlan(tuple(changes), tuple(findings), "".join(map(_diff, changes)))


def _evaluate(node: _Node, wanted: Wanted, configure: bool, changes: list[Change]) -> Iterator[Finding]:
    target = wanted.target
    owner, current = node.owner, node.current
    if owner.kind != "host" and current != target:
        yield owners.version_advice(owner, target)
    elif owner.kind == "package" and node.new_source:
        yield owners.source_refusal(owner, node.new_source)
    documents: Sequence[Document] = node.documents or [Document(node.config_path, "")]
    before = _in_effect(documents, current)
    # The Operator's toolkit will write its drop-in at the new containerd's config version.
    is_new_minor = current is not None and current.parts[:2] != target.parts[:2] and target.parts >= (2,)
    if is_new_minor and checks.has_operator_runtime(before, target):
        wanted = replace(wanted, migrate=True)
    if wanted.migrate and any(document.version > documents[0].version for document in documents):
        # A newer drop-in has made containerd ignore the main file's settings, which are to apply again.
        before = as_written(documents)
    yield from checks.deprecations(node.deprecations)
    if (configure or wanted.migrate) and not owner.writes_config:
        draft = edit(documents, before, current, wanted, with_nvidia=configure)
        after, edited_keys = draft.values, draft.edited_keys
        pairs = [
            *((Document(new.path, ""), new) for new in draft.hosts_files),
            *zip(documents, draft.documents, strict=True),
        ]
        changes += [Change(new.path, old.text, new.text) for old, new in pairs if old != new]
        documents = draft.documents
    else:
        after, edited_keys = effective(documents, target), set()
        yield from _unedited(after, current, wanted)
        if owner.writes_config:
            yield from owners.config_advice(owner, after, target, wanted.default_runtime)
    yield from _removed(node, before, after, edited_keys, target)
    spelt = keys_as_written(node.documents)
    yield from checks.changed_settings(before, after, edited_keys, target, spelt)
    # A key that only the target version ignores has already been reported as removed.
    written = as_written(documents)
    was_known = {key for key in written if legacy.is_unknown(key, target) != legacy.is_unknown(key, current or target)}
    meant = {key: written[key] for key in written if key not in was_known}
    yield from checks.ignored_settings(meant, after, target, spelt)
    enters_2x = current is not None and current.parts < (2,) <= target.parts
    yield from checks.runtime_problems(after, target)
    yield from checks.cgroup_problems(after, target, wanted.cgroup_driver, enters_2x)
    yield from checks.pull_problems(after, current, target)
    if enters_2x and node.limit_at_risk:
        yield checks.limit_kept(node.limit_at_risk)
    if node.unit_settings:
        yield checks.unit_settings_kept(node.unit_settings)
    yield from checks.operator_drop_in(documents, after, target)


def _removed(node: _Node, before: Values, after: Values, edited_keys: set[Key], target: Version) -> Iterator[Finding]:
    """The removed features that the edit has not replaced."""
    left = {key: value for key, value in before.items() if not any(key[: len(own)] == own for own in edited_keys)}
    old, new = (
        {runtime.get(("runtime_type",)) for runtime in runtimes(values, version).values()}
        for values, version in ((before, node.current or target), (after, target))
    )
    replaced = {use for runtime_type, use in checks.SHIM_USES.items() if runtime_type in old - new}
    uses = [use for use in node.deprecations if use not in replaced]
    yield from checks.removed_features(left, uses, node.current, target)


def _in_effect(documents: Sequence[Document], current: Version | None) -> Values:
    """The settings in effect now, or those in the files if CRI is off or an upgrade was interrupted after the edit."""
    for document in documents:
        check_types(document)
    try:
        values = effective(documents, current) if current else None
        return as_written(documents) if values is None or cri_disabled(values) else values
    except ConfigError:
        return as_written(documents)


def _unedited(values: Values, current: Version | None, wanted: Wanted) -> Iterator[Finding]:
    """Reports what an edit would have fixed, for a config that is not edited."""
    if cri_disabled(values):
        message = "containerd's config disables CRI, and this run does not edit that config."
        yield checks.report("containerd-cri-disabled", "error", message, "Take CRI out of disabled_plugins.")
    in_use = {key: value for key, value in values.items() if not legacy.is_unknown(key, current or wanted.target)}
    if registry.needs_hosts_files(below(in_use, REGISTRY), wanted.target):
        yield checks.report(
            "containerd-registry-conflict",
            "error",
            f"Inline registry mirrors or TLS settings stop working with containerd {wanted.target}, and this run "
            "does not edit containerd's config.",
            "Move them to hosts.toml files under registry.config_path.",
        )
    for name in losing_runc(values, wanted):
        message = f"The runtime {name!r} runs {wanted.lost_runc[0]}, which the change of source may remove."
        yield checks.report("containerd-settings-would-change", "error", message, 'Set its BinaryName to "runc".')
    if wanted.leaves_debian_build and CNI_DIRS not in values:
        yield checks.report(
            "containerd-settings-would-change",
            "error",
            "Only Debian's containerd looks for CNI plugins in /usr/lib/cni by default, and the new source's does not.",
            "Name that directory in the cni table of containerd's config.",
        )


def _diff(change: Change) -> str:
    lines = difflib.unified_diff(
        change.before.splitlines(), change.after.splitlines(), change.path, change.path, lineterm=""
    )
    return "".join(f"{line}\n" for line in lines)
