"""Bring the toolkit's packages to one version, and pin them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import RolloutError
from ...version import Version, find_version
from ..cdi.refresh import DROP_IN
from ..facts import Offer, OsFacts
from ..host import Host
from ..os_family import by_family
from ..packages import Index, PackageManager, Repository, Request, Transaction, package_diff
from ..packages.delivery import Mode, not_offered, obtain
from .state import COMPANIONS, COMPONENT, CORE, toolkit_facts, toolkit_packages

FLOOR = Version((1, 20, 0), "1.20.0")

_UPSTREAM = Repository(
    name="toolkit",
    url="https://nvidia.github.io/libnvidia-container",
    layout="stable/{format}/{arch}",
    key_url="../../../gpgkey",
    fingerprints=("C95B321B61E88C1809C4F759DDCAE044F796ECB0",),
    signs_metadata=True,
)
_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}
_OBSOLETE = ("nvidia-container-runtime", "nvidia-container-runtime-hook", "nvidia-docker2")

_UDEV_RULE = "/etc/udev/rules.d/71-gpufleet-rollout-dev-char.rules"
_DEVICE_LINKS = (
    "# Written by gpufleet.rollout. Without links in /dev/char, a systemd reload takes GPUs from running containers.\n"
    'ACTION=="add", DEVPATH=="/bus/pci/drivers/nvidia", '
    'RUN+="/usr/bin/nvidia-ctk system create-dev-char-symlinks --create-all"\n'
)
MANAGED_PATHS = (_UDEV_RULE, DROP_IN)


def toolkit_repository(os: OsFacts, options: Mapping[str, Any] | None) -> Repository | None:
    arch = by_family(os, debian=_DEBIAN_ARCHITECTURES.get(os["arch"], os["arch"]), rhel=os["arch"])
    return _UPSTREAM.configured(options, format=by_family(os, debian="deb", rhel="rpm"), arch=arch)


def toolkit_offer(packages: PackageManager, index: Index) -> Offer:
    return Offer(
        versions={"nvidia": [str(version) for version in sorted(_offered_sets(index))]},
        source="nvidia",
        restorable=not index.missing(packages.versions(toolkit_packages(packages))),
        errors={},
    )


def ensure_toolkit(
    host: Host, packages: PackageManager, wanted: Version, repository: Repository | None, mode: Mode
) -> dict[str, Any]:
    if wanted < FLOOR.head(len(wanted.parts)) or len(wanted.parts) < 2:
        raise RolloutError(
            f"Container Toolkit {wanted} is refused: releases before {FLOOR} have known container escapes or write "
            "broken containerd settings.",
            f"Set rollout_toolkit, or the module's version, to '{FLOOR.head(2)}' or later.",
        )
    facts = toolkit_facts(host, packages)
    if facts["owner"] == "operator":
        raise RolloutError(
            "The GPU Operator runs the Container Toolkit on this node, and a second copy would conflict with it.",
            "Set toolkit.version in the GPU Operator's Helm values, or toolkit.enabled to false to use host packages.",
        )
    before, pins = facts["packages"], packages.pins(COMPONENT)
    version = find_version(facts["version"] or "")
    if version and wanted.covers(version) and facts["in_lockstep"]:
        after, changed = before, not facts["pinned"] and not mode.download_only
    else:
        staged = obtain(packages, COMPONENT, wanted, mode, repository, lambda index: _resolve(packages, index, wanted))
        version, changed = staged.version, staged.changed or not mode.download_only
        outcome = staged.transaction.outcome(before)
        after = {name: outcome[name] for name in (*CORE, *COMPANIONS) if name in outcome}
        if mode.live:
            host.write(_UDEV_RULE, _DEVICE_LINKS)
            packages.apply(staged)
    if mode.live:
        packages.pin(COMPONENT, after)
    return {
        "changed": changed,
        "version": str(version),
        "previous": facts["version"],
        "packages": after,
        "diff": {} if mode.download_only else package_diff(before, after, pins, after),
        "package_seconds": round(packages.seconds, 2),
    }


def _offered_sets(index: Index) -> dict[Version, dict[str, str]]:
    """The versions that all four packages are offered at."""
    sets: dict[Version, dict[str, str]] = {}
    for name, offered in index.offered(*CORE, *COMPANIONS).items():
        for package in offered:
            # A tilde in the upstream part marks a release candidate.
            if package.upstream and "~" not in package.version.rsplit("-", 1)[0]:
                sets.setdefault(package.upstream, {})[name] = package.version
    return {version: package_set for version, package_set in sets.items() if set(CORE) <= package_set.keys()}


def _resolve(packages: PackageManager, index: Index, wanted: Version) -> tuple[Transaction, Version, dict[str, Any]]:
    sets = {version: package_set for version, package_set in _offered_sets(index).items() if version >= FLOOR}
    version = max(filter(wanted.covers, sets), default=None)
    if version is None:
        raise not_offered("Container Toolkit", "rollout_toolkit", wanted, sets, index)
    names = {*CORE, *toolkit_packages(packages)}
    install = {name: package_version for name, package_version in sets[version].items() if name in names}
    request = Request(COMPONENT, install, remove=sorted(names - install.keys()), may_remove=_OBSOLETE)
    return index.simulate(request), version, {}
