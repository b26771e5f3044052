"""Which versions of containerd each source could give a node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import RolloutError
from ...version import Version, find_version, parse_version
from ..facts import ContainerdFacts, Offer, OsFacts
from ..host import Host
from ..os_family import by_family
from ..packages import PackageManager
from . import releases
from .owner import PACKAGES
from .packaged import docker_repository, offered_packages
from .rollback import containerd_packages


def default_source(os: OsFacts, facts: ContainerdFacts | None) -> str:
    """The source in use, or else the distribution's. RHEL and its rebuilds ship no containerd, and use Docker's."""
    return facts["source"] if facts else by_family(os, debian="distro", rhel="docker")


def containerd_offer(
    host: Host,
    packages: PackageManager,
    os: OsFacts,
    facts: ContainerdFacts | None,
    repositories: Mapping[str, Any] | None,
    hint: Version | None = None,
) -> Offer:
    """Lists versions by source. `hint` is a tarball to look for, besides each minor version's known release."""
    repositories = repositories or {}
    offer = Offer(versions={}, source=default_source(os, facts), restorable=True, errors={})
    if offer["source"] == "embedded":
        return offer
    installed = packages.versions(containerd_packages(packages)) if offer["source"] in PACKAGES else {}
    offer["restorable"] = not installed
    # One index serves both sources, unless Docker's repository cannot be read.
    for sources in (("distro", "docker"), ("distro",)):
        try:
            docker = docker_repository(os, repositories.get("docker")) if "docker" in sources else None
            with packages.index(docker) as index:
                for source in sources:
                    found = list(
                        dict.fromkeys(
                            package.upstream for package in offered_packages(index, source) if package.upstream
                        )
                    )
                    offer["versions"][source] = [version.text for version in found]
                    # What is missing may be in one of the site's sources that could not be read.
                    if index.problems and not any(hint is None or hint.covers(version) for version in found):
                        offer["errors"][source] = " ".join(index.problems[:2])
                offer["restorable"] = not index.missing(installed)
            break
        except RolloutError as error:
            offer["errors"][sources[-1]] = error.cause
    try:
        present = find_version(facts["version"] or "") if facts else None
        offer["versions"]["tarball"] = _tarballs(os, repositories.get("containerd_tarball") or {}, present, hint)
    except RolloutError as error:
        offer["errors"]["tarball"] = error.cause
    return offer


def _tarballs(os: OsFacts, options: Mapping[str, Any], present: Version | None, hint: Version | None) -> list[str]:
    candidates = {parse_version(release, "containerd") for release, _runc in releases.KNOWN.values()}
    candidates.update(version for version in (hint, present) if version and len(version.parts) > 2)
    found = []
    for version in sorted(version for version in candidates if not present or version >= present or version == hint):
        try:
            releases.containerd_release(os, version, options, None).expected()
        except RolloutError as error:
            if not releases.is_absent(error):
                raise
        else:
            found.append(version.text)
    return found
