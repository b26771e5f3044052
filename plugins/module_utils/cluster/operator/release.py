"""The Helm release while one Change is made to it: what an install, an upgrade and a mode change share."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ...errors import RolloutError
from ..client import Json, Kube
from ..helm_releases import Release, release_named
from ..lease import LeaseLost
from .change import Change
from .edits import Edit, SavedEdits, apply_edits, find_edits
from .gpu_pod import GpuPod, NoFreeGpu, NoValidator
from .helm import Helm
from .hold import Hold
from .installed import operator_resources
from .names import Mode
from .unverified import Unverified
from .values import lookup, merged, nested
from .verify import Goal, out_of_service, run_gpu_test_pod, wait_for_operator


@contextlib.contextmanager
def undoing(failure: RolloutError, outcome: str) -> Iterator[None]:
    """Wraps the rollback that follows `failure`. It always raises, and the error says whether the rollback worked."""
    if isinstance(failure, (LeaseLost, NoFreeGpu)):
        raise failure
    try:
        yield
    except RolloutError as error:
        raise RolloutError(
            f"{failure.cause} The rollback failed too: {error.cause}", error.fix, rolled_back=False
        ) from None
    raise RolloutError(f"{failure.cause} {outcome}", failure.fix, rolled_back=True) from None


@dataclass
class ManagedRelease:
    kube: Kube
    helm: Helm
    change: Change
    user_values: Json = field(repr=False)
    wait: bool = True
    changed: bool = False
    chart_path: str = ""  # once the chart is fetched

    @property
    def hold(self) -> Hold:
        return Hold(self.kube, self.change.namespace, self.change.nodes)

    def prepare(self) -> None:
        """Checks with a dry run that the GPU test pod is admitted, and begins the hold, where the change has those."""
        if self.change.gpu_pod:
            # An Operator that is too broken to have one may be what this change fixes.
            with contextlib.suppress(NoValidator):
                GpuPod(self.kube, self.change.namespace).dry_run()
        if self.change.hold:
            self.changed = True
            self.hold.begin(self.change.hold, self.helm.timeout)

    def differs(self, release: Release | None, values: Json) -> bool:
        """Whether Helm has to run for `release` to have the change's version and these values."""
        return (
            release is None
            or release.status != "deployed"
            or release.version.lstrip("v") != self.change.version
            or release.values != values
            or not operator_resources(self.kube)
        )

    @property
    def unverified(self) -> Unverified:
        return Unverified(self.kube, self.change.namespace)

    def exempt_nodes(self, idle: Collection[str]) -> list[str]:
        """The nodes that need not work afterwards. `idle` is ignored where an unverified change may be its cause."""
        recorded = self.unverified.exempt()
        unable = out_of_service(self.kube, self.change.nodes, self.change.mode)
        return sorted(unable.union(idle if recorded is None else recorded))

    @property
    def asked_values(self) -> Json:
        return merged(self.user_values if self.change.with_user_values else {}, nested(self.change.settings))

    def saved_edits(self, mode: Mode) -> SavedEdits:
        return SavedEdits(self.kube, self.change.namespace, mode)

    def find_edits(self, release: Release) -> list[Edit]:
        edits = find_edits(self.kube, release)
        self.helm.hidden.append({"edits": [edit.edited for edit in edits]})
        return edits

    def verify(self, mode: Mode, exempt: list[str], asked: Json, gpu_pod: bool = False) -> None:
        """Reapplies the site's edits, except where `asked` has a value, verifies, and then deletes the records."""
        # A resource's spec has the shape of the values.
        edits = [edit for edit in self.saved_edits(mode).read() if lookup({"spec": asked}, ".".join(edit.keys)) is None]
        self.changed |= apply_edits(self.kube, edits)
        goal = Goal(self.change.namespace, mode, self.change.nodes, exempt)
        if self.wait:
            wait_for_operator(self.kube, goal, self.helm.timeout)
        if self.wait and gpu_pod:
            run_gpu_test_pod(self.kube, goal, self.helm.timeout)
        self.saved_edits(mode).delete()
        if self.wait:
            self.unverified.delete()
        else:
            self.unverified.save(exempt)

    def current(self) -> Release:
        return release_named(self.kube, self.change.namespace, self.change.release)
