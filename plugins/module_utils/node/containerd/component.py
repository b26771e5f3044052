"""containerd as a node component. Its facts are None on a node that has CRI-O, or no runtime."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Optional

from ...version import parse_version
from ..facts import ContainerdFacts, NodeFacts, Offer
from ..interface import NodeComponent, OfferRequest
from ..observe import Observer
from ..packages import PackageManager, Repository
from ..verify.model import Check, Expected, fits


class Containerd(NodeComponent[Optional[ContainerdFacts]]):
    name = "containerd"
    title = "containerd"
    description = "the container runtime"
    unread = None
    repositories = ("docker",)
    downloads = ("containerd_tarball", "runc")
    changes_first = True

    def version(self, facts: ContainerdFacts | None) -> str | None:
        return facts["version"] if facts else None

    def can_manage(self, facts: ContainerdFacts | None, node: NodeFacts, is_named: bool) -> bool:
        if facts is None:
            return node["crio"] is None
        # Kubespray's next run puts its own version back, so its tarball moves only where the user names a target.
        return facts["owner"] == "host" or (facts["owner"] == "kubespray" and is_named)

    def read(self, node: Observer) -> ContainerdFacts | None:
        return node.containerd

    def offer(self, request: OfferRequest) -> Offer:
        from .offer import containerd_offer

        node, asked = request.node, request.params["containerd_version"]
        hint = None if asked in (None, "", "auto") else parse_version(asked, "containerd_version")
        return containerd_offer(node.host, request.packages, node.system.os, node.containerd, request.mirrors, hint)

    def packages(self, manager: PackageManager) -> Iterable[str]:
        from .rollback import containerd_packages

        return containerd_packages(manager)

    def origin(self, node: Observer, mirrors: Mapping[str, Any]) -> Repository | None:
        from .packaged import docker_repository

        is_dockers = node.containerd and node.containerd["source"] == "docker"
        return docker_repository(node.system.os, mirrors.get("docker")) if is_dockers else None

    def paths(self, node: Observer) -> Iterable[str]:
        from .rollback import backup_paths

        return backup_paths(node.host, node.containerd)

    def checks(self, node: Observer, expected: Expected) -> Iterator[Check]:
        yield _runtime_check(node, expected)

    def is_fixed_by(self, changes: Collection[str], node: Observer, check: str) -> bool:
        return check == "runtime" and self.name in changes and (node.runtime is None or _cri_is_off(node))


def _runtime_check(node: Observer, expected: Expected) -> Check:
    runtime, wanted = node.runtime, expected.versions.get("containerd")
    if runtime is None:
        return Check("runtime", "failed", "Neither containerd nor CRI-O is installed.", "Install containerd or CRI-O.")
    versions = " and ".join(map(str, runtime.versions)) or "of an unknown version"
    if not runtime.cri_serving:
        fix = f"See `journalctl -u {runtime.name}`: a config error can stop CRI while the service stays active."
        return Check("runtime", "failed", f"{runtime.title} {versions} does not serve CRI.", fix, True)
    is_expected = runtime.name == "containerd" and all(fits(wanted, str(v)) for v in runtime.versions)
    if wanted and not (is_expected and runtime.versions):
        message = f"The runtime is {runtime.title} {versions}, not containerd {wanted}."
        return Check("runtime", "failed", message, "Run gpufleet.rollout.containerd, which also restarts it.")
    return Check("runtime", "passed", f"{runtime.title} {versions} serves CRI.")


def _cri_is_off(node: Observer) -> bool:
    """Whether CRI is expected to be down until the change: the kubelet runs no pods yet, or a restart is pending."""
    return not node.kubelet["runs_pods"] or (node.containerd is not None and node.containerd["restart_owed"])
