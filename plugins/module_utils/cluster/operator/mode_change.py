"""Changes between the device plugin and DRA. NVIDIA supports no change in place, so the Operator is installed again."""

from __future__ import annotations

from dataclasses import replace

from ...errors import RolloutError
from ..client import Json
from ..helm_releases import helm_releases
from .installed import Installed, ModeChange, operator_resources
from .names import Mode, mode_settings, other_mode
from .release import ManagedRelease, undoing
from .teardown import evict_holders, refuse_protected, refuse_without_consent, remove_operator, set_taint
from .values import merged, nested
from .verify import not_serving, read_back
from .workloads import GpuUsers


def stored_values(installed: Installed, mode: Mode) -> Json:
    """The values to start from. A run that reverses an interrupted mode change gets those from before it."""
    mode_change = installed.mode_change
    if mode_change and mode_change.source == mode and mode_change.source_values is not None:
        return mode_change.source_values
    stored = mode_change or installed.release
    return stored.values if stored else {}


def check_evictions(release: ManagedRelease, installed: Installed) -> None:
    """Raises if a PodDisruptionBudget or a missing consent forbids evicting every GPU pod."""
    users = _users(release, other_mode(release.change.mode))
    if not installed.mode_change:
        refuse_protected(release.kube, users)
    refuse_without_consent(users, release.change.consents)


def change_mode(release: ManagedRelease, installed: Installed, values: Json) -> None:
    """Removes the Operator and installs it in the new mode. If that does not work, the old mode is restored."""
    change, resumed, source = release.change, installed.mode_change, other_mode(release.change.mode)
    stored = resumed or installed.release
    back = stored_values(installed, source)
    if resumed and resumed.source_values is None:
        back = merged(back, nested(mode_settings(source)))
    release.helm.hidden.append(back)
    idle = resumed.excused if resumed else sorted(not_serving(release.kube, change.nodes, source))
    exempt = release.exempt_nodes(idle or change.outside)
    defaults = stored.chart_values if stored else {}
    mode_change = ModeChange(
        change.namespace, change.release, str(change.version), source, change.mode, values, defaults, back, exempt
    )
    mode_change.save(release.kube)
    release.changed = True
    try:
        _remove_other_mode(release, change.mode)
    except RolloutError:
        if not resumed and not _is_removed(release, source):
            if release.unverified.exempt() is None:
                release.saved_edits(source).delete()
            release.kube.delete(mode_change.path)
        raise
    try:
        _install_mode(release, mode_change, exempt, change.settings, release.asked_values)
    except RolloutError as error:
        with undoing(error, f"The cluster is back in {source} mode."):
            reverse = replace(mode_change, source=change.mode, target=source, values=back, source_values=values)
            reverse.save(release.kube)
            _remove_other_mode(release, source)
            _install_mode(release, reverse, exempt, {}, {})


def _install_mode(
    release: ManagedRelease, mode_change: ModeChange, exempt: list[str], settings: Json, asked: Json
) -> None:
    """Installs the target mode with its saved edits. The records are deleted once it passes verification."""
    releases = helm_releases(release.kube, mode_change.namespace, mode_change.release)
    # Where an interrupted run got as far as the edits, Helm would report a conflict with them.
    if release.differs(releases[0] if releases else None, mode_change.values):
        release.helm.deploy(release.chart_path, mode_change.values)
    read_back(release.kube, mode_change.target, settings)
    release.verify(
        mode_change.target, exempt, asked, mode_change.target == release.change.mode and release.change.gpu_pod == "run"
    )
    release.kube.delete(mode_change.path)


def _is_removed(release: ManagedRelease, mode: Mode) -> bool:
    resource = operator_resources(release.kube).get(mode)
    return resource is None or "deletionTimestamp" in resource["metadata"]


def _remove_other_mode(release: ManagedRelease, target: Mode) -> None:
    releases = helm_releases(release.kube, release.change.namespace, release.change.release)
    is_alone = set(operator_resources(release.kube)) == {target} and not _is_removed(release, target)
    try:
        if not (is_alone and releases and releases[0].status == "deployed"):
            set_taint(release.kube, release.change.nodes, present=True)
            for mode in (other_mode(target), *operator_resources(release.kube).keys() & {target}):
                evict_holders(release.kube, _users(release, mode), release.helm.timeout)
            for mode in operator_resources(release.kube) if releases else ():
                release.saved_edits(mode).add(release.find_edits(releases[0]))
            remove_operator(release.kube, release.helm, release.change.nodes)
    finally:
        set_taint(release.kube, release.change.nodes, present=False)


def _users(release: ManagedRelease, mode: Mode) -> GpuUsers:
    return GpuUsers(release.kube, mode, release.change.namespace)
