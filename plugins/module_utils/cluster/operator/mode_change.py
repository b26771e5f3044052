"""Changes between the device plugin and DRA. NVIDIA supports no change in place, so the Operator is installed anew."""

from __future__ import annotations

from dataclasses import replace

from ...errors import RolloutError
from ..client import Json
from ..helm_releases import helm_releases
from .installed import Installed, Move, operator_resources
from .names import Mode, mode_settings, other_mode
from .release import ManagedRelease, undoing
from .teardown import evict_holders, refuse_losses, refuse_protected, remove_operator, set_taint
from .values import merged, nested
from .verify import not_serving, read_back
from .workloads import GpuUsers


def stored_values(installed: Installed, mode: Mode) -> Json:
    """The values to start from. A run that reverses an interrupted mode change gets those from before it."""
    move = installed.move
    if move and move.source == mode and move.source_values is not None:
        return move.source_values
    stored = move or installed.release
    return stored.values if stored else {}


def check_evictions(release: ManagedRelease, installed: Installed) -> None:
    """Raises if a PodDisruptionBudget or a missing consent forbids evicting every GPU pod."""
    users = _users(release, other_mode(release.change.mode))
    if not installed.move:
        refuse_protected(release.kube, users)
    refuse_losses(users, release.change.consents)


def change_mode(release: ManagedRelease, installed: Installed, values: Json) -> None:
    """Removes the Operator and installs it in the new mode. If that does not work, the old mode is restored."""
    change, resumed, source = release.change, installed.move, other_mode(release.change.mode)
    stored = resumed or installed.release
    back = stored_values(installed, source)
    if resumed and resumed.source_values is None:
        back = merged(back, nested(mode_settings(source)))
    release.helm.hidden.append(back)
    idle = resumed.excused if resumed else sorted(not_serving(release.kube, change.nodes, source))
    excused = release.excused_nodes(idle or change.outside)
    defaults = stored.chart_values if stored else {}
    move = Move(
        change.namespace, change.release, str(change.version), source, change.mode, values, defaults, back, excused
    )
    move.save(release.kube)
    release.changed = True
    try:
        _remove_other_mode(release, change.mode)
    except RolloutError:
        if not resumed and not _is_removed(release, source):
            if release.unverified.excused() is None:
                release.saved_edits(source).delete()
            release.kube.delete(move.path)
        raise
    try:
        _finish_move(release, move, excused, change.settings, release.asked_values)
    except RolloutError as error:
        with undoing(error, f"The cluster is back in {source} mode."):
            reverse = replace(move, source=change.mode, target=source, values=back, source_values=values)
            reverse.save(release.kube)
            _remove_other_mode(release, source)
            _finish_move(release, reverse, excused, {}, {})


def _finish_move(release: ManagedRelease, move: Move, excused: list[str], settings: Json, asked: Json) -> None:
    """Installs the target mode as it was when the cluster last left it. The records go once it works."""
    releases = helm_releases(release.kube, move.namespace, move.release)
    # Where an interrupted run got as far as the edits, Helm would report a conflict with them.
    if release.differs(releases[0] if releases else None, move.values):
        release.helm.deploy(release.chart_path, move.values)
    read_back(release.kube, move.target, settings)
    release.verify(move.target, excused, asked, move.target == release.change.mode and release.change.gpu_pod == "run")
    release.kube.delete(move.path)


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
