"""What the CDI and verification steps need to know of the kubelet's container runtime, whichever it is."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from ..version import Version, find_version
from .facts import ContainerdFacts, CrioFacts
from .host import Host


@dataclass(frozen=True)
class Runtime:
    name: str  # as the compatibility matrix knows it
    title: str
    versions: tuple[Version, ...]  # running and on disk
    cri_serving: bool
    directory: str = ""  # of its binaries
    ctr: tuple[str, ...] = ()  # the command that reaches this containerd, where that knows CDI


def describe_runtime(host: Host, containerd: ContainerdFacts | None, crio: CrioFacts | None) -> Runtime | None:
    if containerd:
        versions = _versions(containerd["running_version"], containerd["version"])
        directory = posixpath.dirname(containerd["binary"])
        # containerd 1.7 knows CDI only in its CRI plugin.
        binary = versions and versions[0].parts[0] >= 2 and (host.which(f"{directory}/ctr") or host.which("ctr"))
        ctr = (binary, "--address", containerd["socket"].removeprefix("unix://")) if binary else ()
        return Runtime("containerd", "containerd", versions, containerd["cri_serving"], directory, ctr)
    return Runtime("crio", "CRI-O", _versions(crio["version"]), crio["cri_serving"]) if crio else None


def _versions(*texts: str | None) -> tuple[Version, ...]:
    return tuple(sorted({version for text in texts if (version := find_version(text or ""))}))
