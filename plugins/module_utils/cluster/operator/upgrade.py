"""Installs the Operator or upgrades its release by one step, and rolls back if the result does not work."""

from __future__ import annotations

from ...errors import RolloutError
from ..client import Json
from ..helm_releases import Release
from .edits import Edit
from .facts import HoldRecord
from .release import ManagedRelease, undoing
from .teardown import remove_operator
from .verify import not_serving, read_back


def install(release: ManagedRelease, values: Json, edits: list[Edit], is_first: bool) -> None:
    exempt = release.exempt_nodes(release.change.outside)
    try:
        _roll_out(release, values, edits, exempt)
    except RolloutError as error:
        # A release whose first install Helm calls failed may have served for months. It is not ours to remove.
        if not is_first:
            raise
        with undoing(error, "The release was removed again."):
            remove_operator(release.kube, release.helm, release.change.nodes)
            release.unverified.delete()


def upgrade(release: ManagedRelease, before: Release, values: Json, edits: list[Edit]) -> None:
    was_verified, earlier = release.unverified.exempt() is None, release.hold.read()
    exempt = release.exempt_nodes(not_serving(release.kube, release.change.nodes, release.change.mode))
    try:
        release.prepare()
        _roll_out(release, values, edits, exempt)
    except RolloutError as error:
        if release.current().latest_revision == before.latest_revision:
            if was_verified:
                release.saved_edits(release.change.mode).delete()
                release.unverified.delete()
            _restore_hold(release, earlier)
            raise
        with undoing(error, f"The release was rolled back to {before.version}."):
            release.helm.rollback(before.revision)
            release.verify(release.change.mode, exempt, {})
            _restore_hold(release, earlier)


def _roll_out(release: ManagedRelease, values: Json, edits: list[Edit], exempt: list[str]) -> None:
    release.changed = True
    release.unverified.save(exempt)
    release.saved_edits(release.change.mode).add(edits)
    release.helm.deploy(release.chart_path, values)
    read_back(release.kube, release.change.mode, release.change.settings)
    release.verify(release.change.mode, exempt, release.asked_values, release.change.gpu_pod == "run")


def _restore_hold(release: ManagedRelease, hold: HoldRecord | None) -> None:
    if hold:
        release.hold.save(hold)
    elif release.hold.read() and not release.hold.end():
        release.hold.save(HoldRecord(revision=None, restore={}, awaited={}))
