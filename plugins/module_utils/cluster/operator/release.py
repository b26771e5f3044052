"""Carries out one Change: an install, a hop, new values, or a move to the other mode."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from ...errors import RolloutError
from ..client import Json, Kube, api_path
from ..helm_releases import Release, helm_releases, release_named
from ..lease import LeaseLost
from .change import Change
from .deckhouse import apply_deckhouse
from .edits import Edit, SavedEdits, apply_edits, find_edits
from .facts import HoldRecord
from .gpu_pod import GpuPod, NoFreeGpu, NoValidator
from .helm import Helm
from .hold import Hold
from .installed import Installed, Move, find_installed, operator_resources, release_secret
from .monitoring import apply_monitoring
from .names import DRA_API, VALUES_DIGEST, Mode, mode_settings, other_mode
from .operand_pods import operands, outdated_nodes
from .teardown import evict_holders, refuse_losses, refuse_protected, remove_stack, set_taint
from .undo import undo_held_change
from .unverified import Unverified
from .values import lookup, merged, nested, without
from .verify import (
    RECONCILE_SECONDS,
    Goal,
    not_serving,
    out_of_service,
    read_back,
    try_a_gpu,
    wait_for_stack,
    wait_for_templates,
)
from .waiting import Pending, wait_until_none
from .workloads import GpuUsers

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


@contextlib.contextmanager
def _undoing(failure: RolloutError, outcome: str) -> Iterator[None]:
    """Around the way back from `failure`. Always raises, and says how that went."""
    if isinstance(failure, (LeaseLost, NoFreeGpu)):
        raise failure
    try:
        yield
    except RolloutError as error:
        raise RolloutError(
            f"{failure.cause} Going back failed too: {error.cause}", error.fix, rolled_back=False
        ) from None
    raise RolloutError(f"{failure.cause} {outcome}", failure.fix, rolled_back=True) from None


def _stored_values(installed: Installed, mode: Mode) -> Json:
    """The values to start from. Whoever turns round in an interrupted move gets those from before it."""
    move = installed.move
    if move and move.source == mode and move.source_values is not None:
        return move.source_values
    stored = move or installed.release
    return stored.values if stored else {}


@dataclass
class Installer:
    kube: Kube
    helm: Helm
    change: Change
    chart: str | None
    repository: str | None
    user_values: Json = field(repr=False)
    wait: bool = True
    changed: bool = False
    _chart_path: str = ""

    def run(self) -> bool:
        """Returns whether anything changed."""
        try:
            self._run()
        except RolloutError as error:
            error.details["changed"] = self.changed
            raise
        return self.changed

    def _run(self) -> None:
        change = self.change
        if change.for_deckhouse:
            apply_deckhouse(self.kube, change.node_groups, change.deckhouse_dra)
            self.changed = True
            return
        if change.undoes:
            self._undo()
            return
        if change.ends_hold and not change.hold and not self._has_no_outdated_pods():
            return
        installed = find_installed(self.kube) or Installed({}, None, None, readable=True)
        stored = _stored_values(installed, change.mode)
        values = merged(reduce(without, change.unset, stored), self._asked)
        self.helm.hidden += [values, stored]
        if change.plugin_configs and lookup(values, "devicePlugin.config.create"):
            values = merged(values, nested({"devicePlugin.config.data": change.plugin_configs}))
        elif change.plugin_configs:
            path = api_path("v1", "configmaps", change.namespace, change.plugin_config_map)
            self.kube.patch(path, {"data": change.plugin_configs})
            self.changed = True
        if change.moves or (change.helm and self._differs(installed.release, values)):
            with tempfile.TemporaryDirectory() as folder:
                self._deploy(installed, values, folder)
        else:
            self._get_ready()
            if change.verify:
                self._settle(change.mode, self._excused(change.outside), self._asked, change.gpu_pod == "run")
        self._record_values()
        if change.ends_hold and change.hold:
            # Only the DaemonSets can tell whether the new values concern the driver.
            time.sleep(RECONCILE_SECONDS)
        if change.ends_hold:
            self.changed |= self._hold.end()
        if change.monitoring is not None:
            self.changed |= apply_monitoring(self.kube, change.monitoring)

    @property
    def _hold(self) -> Hold:
        return Hold(self.kube, self.change.namespace, self.change.nodes)

    def _get_ready(self) -> None:
        if self.change.gpu_pod:
            # An Operator that is too broken to have one may be what this change fixes.
            with contextlib.suppress(NoValidator):
                GpuPod(self.kube, self.change.namespace).rehearse()
        if self.change.hold:
            self.changed = True
            self._hold.begin(self.change.hold, self.helm.timeout)

    def _has_no_outdated_pods(self) -> bool:
        change = self.change
        wait_for_templates(self.kube, Goal(change.namespace, change.mode, change.nodes), self.helm.timeout)
        return not outdated_nodes(self.kube, operands(self.kube, change.namespace))

    def _undo(self) -> None:
        change = self.change
        self.changed = undo_held_change(self.kube, self.helm, Goal(change.namespace, change.mode, change.nodes))

    def _differs(self, release: Release | None, values: Json) -> bool:
        return (
            release is None
            or release.status != "deployed"
            or release.version.lstrip("v") != self.change.version
            or release.values != values
            or not operator_resources(self.kube)
        )

    def _deploy(self, installed: Installed, values: Json, folder: str) -> None:
        self._chart_path = self.helm.fetch(self.chart, self.repository, str(self.change.version), folder)
        served = [f"{DRA_API}/DeviceClass"] if self.kube.resources(DRA_API) else []
        objects = self.helm.render(self._chart_path, values, self.kube.get("/version")["gitVersion"], served)
        if self.change.moves:
            users = self._users(other_mode(self.change.mode))
            if not installed.move:
                refuse_protected(self.kube, users)
            refuse_losses(users, self.change.consents)
        # Read before the CRDs change, since new ones have other defaults.
        edits = self._find_edits(installed.release) if installed.release and not self.change.moves else []
        self._prepare_namespace()
        self._apply_crds([item for item in objects if item.get("kind") == "CustomResourceDefinition"])
        if self.change.moves:
            self._move(installed, values)
        elif installed.release and installed.release.deployed:
            self._upgrade(installed.release, values, edits)
        else:
            self._install(values, edits, is_first=installed.release is None)

    def _prepare_namespace(self) -> None:
        name = self.change.namespace
        found = self.kube.find(api_path("v1", "namespaces", name=name))
        if found is None:
            metadata = {"name": name, "labels": {_POD_SECURITY: "privileged"}}
            self.kube.create(api_path("v1", "namespaces"), {"metadata": metadata})
        elif (found["metadata"].get("labels") or {}).get(_POD_SECURITY, "privileged") != "privileged":
            raise RolloutError(
                f"Pod Security in namespace {name} would refuse the Operator's pods, which are privileged.",
                f"Label it {_POD_SECURITY}=privileged, or set another namespace in rollout_operator_options.",
            )

    def _apply_crds(self, definitions: list[Json]) -> None:
        """Helm never upgrades a CRD, and an old one drops the fields that it does not know."""
        paths = {f"{_CRDS}/{item['metadata']['name']}": item for item in definitions}
        for path, item in paths.items():
            # In Helm's name, since Helm 4 applies them at an install, and fails on fields that another manager owns.
            body = {key: value for key, value in item.items() if key != "status"}
            self.kube.apply(path, body, force=True, fieldManager="helm")
            self.changed = True

        def unserved() -> list[Pending]:
            states = {path: lookup(self.kube.get(path), "status.conditions") or [] for path in paths}
            return [
                Pending(path.rpartition("/")[2])
                for path, conditions in states.items()
                if not any(item["type"] == "Established" and item["status"] == "True" for item in conditions)
            ]

        wait_until_none(unserved, self.helm.timeout, "the chart's CRDs", "See their status with kubectl describe.")
        self.kube.forget_discovery()

    @property
    def _unverified(self) -> Unverified:
        return Unverified(self.kube, self.change.namespace)

    def _excused(self, idle: Collection[str]) -> list[str]:
        """The nodes that need not work afterwards. `idle` is ignored where an unverified change may be its cause."""
        recorded = self._unverified.excused()
        unable = out_of_service(self.kube, self.change.nodes, self.change.mode)
        return sorted(unable.union(idle if recorded is None else recorded))

    @property
    def _asked(self) -> Json:
        return merged(self.user_values if self.change.with_user_values else {}, nested(self.change.settings))

    def _edits(self, mode: Mode) -> SavedEdits:
        return SavedEdits(self.kube, self.change.namespace, mode)

    def _find_edits(self, release: Release) -> list[Edit]:
        edits = find_edits(self.kube, release)
        self.helm.hidden.append({"edits": [edit.edited for edit in edits]})
        return edits

    def _settle(self, mode: Mode, excused: list[str], asked: Json, gpu_pod: bool = False) -> None:
        """Makes the site's edits again, except where `asked` has a value, and verifies. Only then do the records go."""
        # A resource's spec has the shape of the values.
        edits = [edit for edit in self._edits(mode).read() if lookup({"spec": asked}, ".".join(edit.keys)) is None]
        self.changed |= apply_edits(self.kube, edits)
        goal = Goal(self.change.namespace, mode, self.change.nodes, excused)
        if self.wait:
            wait_for_stack(self.kube, goal, self.helm.timeout)
        if self.wait and gpu_pod:
            try_a_gpu(self.kube, goal, self.helm.timeout)
        self._edits(mode).delete()
        if self.wait:
            self._unverified.delete()
        else:
            self._unverified.save(excused)

    def _roll_out(self, values: Json, edits: list[Edit], excused: list[str]) -> None:
        self.changed = True
        self._unverified.save(excused)
        self._edits(self.change.mode).add(edits)
        self.helm.deploy(self._chart_path, values)
        read_back(self.kube, self.change.mode, self.change.settings)
        self._settle(self.change.mode, excused, self._asked, self.change.gpu_pod == "run")

    def _install(self, values: Json, edits: list[Edit], is_first: bool) -> None:
        excused = self._excused(self.change.outside)
        try:
            self._roll_out(values, edits, excused)
        except RolloutError as error:
            # A release whose first install Helm calls failed may have served for months. It is not ours to remove.
            if not is_first:
                raise
            with _undoing(error, "The release was removed again."):
                remove_stack(self.kube, self.helm, self.change.nodes)
                self._unverified.delete()

    def _upgrade(self, release: Release, values: Json, edits: list[Edit]) -> None:
        was_verified, earlier = self._unverified.excused() is None, self._hold.read()
        excused = self._excused(not_serving(self.kube, self.change.nodes, self.change.mode))
        try:
            self._get_ready()
            self._roll_out(values, edits, excused)
        except RolloutError as error:
            if self._release().latest_revision == release.latest_revision:
                if was_verified:
                    self._edits(self.change.mode).delete()
                    self._unverified.delete()
                self._return_to(earlier)
                raise
            with _undoing(error, f"The release was rolled back to {release.version}."):
                self.helm.rollback(release.revision)
                self._settle(self.change.mode, excused, {})
                self._return_to(earlier)

    def _return_to(self, hold: HoldRecord | None) -> None:
        if hold:
            self._hold.save(hold)
        elif self._hold.read() and not self._hold.end():
            self._hold.save(HoldRecord(revision=None, restore={}, awaited={}))

    def _move(self, installed: Installed, values: Json) -> None:
        """NVIDIA supports no move in place, so one stack goes and the other comes."""
        change, resumed, source = self.change, installed.move, other_mode(self.change.mode)
        stored = resumed or installed.release
        back = _stored_values(installed, source)
        if resumed and resumed.source_values is None:
            back = merged(back, nested(mode_settings(source)))
        self.helm.hidden.append(back)
        idle = resumed.excused if resumed else sorted(not_serving(self.kube, change.nodes, source))
        excused = self._excused(idle or change.outside)
        defaults = stored.chart_values if stored else {}
        move = Move(
            change.namespace, change.release, str(change.version), source, change.mode, values, defaults, back, excused
        )
        move.save(self.kube)
        self.changed = True
        try:
            self._clear_the_way(change.mode)
        except RolloutError:
            if not resumed and not self._is_torn(source):
                if self._unverified.excused() is None:
                    self._edits(source).delete()
                self.kube.delete(move.path)
            raise
        try:
            self._finish_move(move, excused, change.settings, self._asked)
        except RolloutError as error:
            with _undoing(error, f"The cluster is back in {source} mode."):
                way_back = replace(move, source=change.mode, target=source, values=back, source_values=values)
                way_back.save(self.kube)
                self._clear_the_way(source)
                self._finish_move(way_back, excused, {}, {})

    def _finish_move(self, move: Move, excused: list[str], settings: Json, asked: Json) -> None:
        """Installs the target mode as it was when the cluster last left it. The records go once it works."""
        releases = helm_releases(self.kube, move.namespace, move.release)
        # Where an interrupted run got as far as the edits, Helm would report a conflict with them.
        if self._differs(releases[0] if releases else None, move.values):
            self.helm.deploy(self._chart_path, move.values)
        read_back(self.kube, move.target, settings)
        self._settle(move.target, excused, asked, move.target == self.change.mode and self.change.gpu_pod == "run")
        self.kube.delete(move.path)

    def _is_torn(self, mode: Mode) -> bool:
        resource = operator_resources(self.kube).get(mode)
        return resource is None or "deletionTimestamp" in resource["metadata"]

    def _clear_the_way(self, target: Mode) -> None:
        releases = helm_releases(self.kube, self.change.namespace, self.change.release)
        is_alone = set(operator_resources(self.kube)) == {target} and not self._is_torn(target)
        try:
            if not (is_alone and releases and releases[0].status == "deployed"):
                set_taint(self.kube, self.change.nodes, present=True)
                for mode in (other_mode(target), *operator_resources(self.kube).keys() & {target}):
                    evict_holders(self.kube, self._users(mode), self.helm.timeout)
                for mode in operator_resources(self.kube) if releases else ():
                    self._edits(mode).add(self._find_edits(releases[0]))
                remove_stack(self.kube, self.helm, self.change.nodes)
        finally:
            set_taint(self.kube, self.change.nodes, present=False)

    def _users(self, mode: Mode) -> GpuUsers:
        return GpuUsers(self.kube, mode, self.change.namespace)

    def _release(self) -> Release:
        return release_named(self.kube, self.change.namespace, self.change.release)

    def _record_values(self) -> None:
        """On the revision's own Secret, so that the record ends with the revision."""
        if self.change.helm and self.change.values_digest:
            path = release_secret(self.change.namespace, self.change.release, self._release().revision)
            self.kube.patch(path, {"metadata": {"annotations": {VALUES_DIGEST: self.change.values_digest}}})
