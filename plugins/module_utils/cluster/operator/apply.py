"""Carries out one Change: an install, an upgrade step, new values, a step of the hold, or a mode change."""

from __future__ import annotations

import tempfile
import time
from functools import reduce

from ...errors import RolloutError
from ..client import Json, api_path
from .change import Change
from .deckhouse import apply_deckhouse
from .installed import Installed, find_installed, release_secret
from .mode_change import change_mode, check_evictions, stored_values
from .monitoring import apply_monitoring
from .names import DRA_API, VALUES_DIGEST
from .operand_pods import operands, outdated_nodes
from .prerequisites import apply_crds, prepare_namespace
from .release import ManagedRelease
from .undo import undo_held_change
from .upgrade import install, upgrade
from .values import lookup, merged, nested, without
from .verify import RECONCILE_SECONDS, Goal, wait_for_templates


def apply_change(release: ManagedRelease, chart: str | None, repository: str | None) -> bool:
    """Returns whether anything changed. An error carries that in its details."""
    change = release.change
    try:
        if change.for_deckhouse:
            apply_deckhouse(release.kube, change.node_groups, change.deckhouse_dra)
            release.changed = True
        elif change.undoes:
            release.changed = undo_held_change(release.kube, release.helm, _goal(change))
        elif not (change.ends_hold and not change.hold and _has_outdated_pods(release)):
            _apply(release, chart, repository)
    except RolloutError as error:
        error.details["changed"] = release.changed
        raise
    return release.changed


def _goal(change: Change) -> Goal:
    return Goal(change.namespace, change.mode, change.nodes)


def _has_outdated_pods(release: ManagedRelease) -> bool:
    wait_for_templates(release.kube, _goal(release.change), release.helm.timeout)
    return bool(outdated_nodes(release.kube, operands(release.kube, release.change.namespace)))


def _apply(release: ManagedRelease, chart: str | None, repository: str | None) -> None:
    change = release.change
    installed = find_installed(release.kube) or Installed({}, None, None, readable=True)
    stored = stored_values(installed, change.mode)
    values = merged(reduce(without, change.unset, stored), release.asked_values)
    release.helm.hidden += [values, stored]
    if change.plugin_configs and lookup(values, "devicePlugin.config.create"):
        values = merged(values, nested({"devicePlugin.config.data": change.plugin_configs}))
    elif change.plugin_configs:
        path = api_path("v1", "configmaps", change.namespace, change.plugin_config_map)
        release.kube.patch(path, {"data": change.plugin_configs})
        release.changed = True
    if change.changes_mode or (change.helm and release.differs(installed.release, values)):
        with tempfile.TemporaryDirectory() as directory:
            release.chart_path = release.helm.fetch(chart, repository, str(change.version), directory)
            _deploy(release, installed, values)
    else:
        release.prepare()
        if change.verify:
            release.verify(
                change.mode, release.exempt_nodes(change.outside), release.asked_values, change.gpu_pod == "run"
            )
    _record_values(release)
    if change.ends_hold and change.hold:
        # Only the DaemonSets can tell whether the new values concern the driver.
        time.sleep(RECONCILE_SECONDS)
    if change.ends_hold:
        release.changed |= release.hold.end()
    if change.monitoring is not None:
        release.changed |= apply_monitoring(release.kube, change.monitoring)


def _deploy(release: ManagedRelease, installed: Installed, values: Json) -> None:
    kube, change = release.kube, release.change
    served = [f"{DRA_API}/DeviceClass"] if kube.resources(DRA_API) else []
    objects = release.helm.render(release.chart_path, values, kube.get("/version")["gitVersion"], served)
    if change.changes_mode:
        check_evictions(release, installed)
    # Read before the CRDs change, since new ones have other defaults.
    edits = release.find_edits(installed.release) if installed.release and not change.changes_mode else []
    prepare_namespace(kube, change.namespace)
    definitions = [item for item in objects if item.get("kind") == "CustomResourceDefinition"]
    release.changed |= bool(definitions)
    apply_crds(kube, definitions, release.helm.timeout)
    if change.changes_mode:
        change_mode(release, installed, values)
    elif installed.release and installed.release.deployed:
        upgrade(release, installed.release, values, edits)
    else:
        install(release, values, edits, is_first=installed.release is None)


def _record_values(release: ManagedRelease) -> None:
    """Stores the digest of the user's values on the revision's Secret, so that it holds for that revision only."""
    if release.change.helm and release.change.values_digest:
        path = release_secret(release.change.namespace, release.change.release, release.current().revision)
        release.kube.patch(path, {"metadata": {"annotations": {VALUES_DIGEST: release.change.values_digest}}})
