"""Resolves a target driver to one simulated transaction, and refuses what would fail after the drain."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...errors import RolloutError
from ...version import Version
from ..facts import DriverFacts, Flavor
from ..os_family import by_family
from ..packages import Index, Package, PackageDatabase, Request, Transaction
from ..packages.delivery import not_offered
from ..packages.model import matches
from ..system import System
from .catalog import Catalog, Selection
from .kernel_image import built_in_keys
from .losses import refuse_losses
from .module import boot_kernel, module_for
from .names import Names, Source
from .package_set import (
    COMPONENT,
    DKMS,
    OLD_FIRMWARE,
    PINNING,
    PREBUILT,
    PRECOMPILED,
    SIGNATURES,
    debian_support,
    driver_packages,
    is_strict,
    is_stub,
    pinnable_packages,
)
from .signing import ENROL, dkms_key_problem, enforces_signatures, signature_problem
from .vendor_modules import kernel_of

_VENDOR_KEY = "Enrol the vendor's key with `mokutil --import`, or set rollout_driver_modules to dkms."


@dataclass(frozen=True)
class Target:
    version: Version  # a branch or an exact version
    flavor: Flavor
    source: Source
    names: Names
    prebuilt: bool


def choose_source(system: System, driver: DriverFacts, asked: str) -> Source:
    if asked == "keep":
        # Debian's own packages stop at branches that have ended.
        return "distro" if driver["source"] == "distro" and system.os["id"] == "ubuntu" else "nvidia"
    return "distro" if asked == "distro" else "nvidia"


def is_prebuilt(driver: DriverFacts) -> bool:
    return any(map(kernel_of, driver["packages"]))


def choose_prebuilt(system: System, driver: DriverFacts, names: Names, asked: str) -> bool:
    available = bool(names["prebuilt_open"] or names["prebuilt_proprietary"])
    if asked == "prebuilt" and not available:
        raise RolloutError(
            "Prebuilt kernel modules come only from Canonical, and from NVIDIA for RHEL.",
            "Set rollout_driver_source to distro on Ubuntu, or rollout_driver_modules to dkms.",
        )
    if asked != "auto" or not available:
        return asked == "prebuilt"
    is_built_by_nvidia = by_family(system.os, debian=False, rhel=True)
    if is_built_by_nvidia:
        # NVIDIA builds them for few kernels, and signs them with a key that the node need not have.
        return is_prebuilt(driver)
    if is_prebuilt(driver) or driver["installed"] is None:
        return True
    return enforces_signatures(system.host, system) and dkms_key_problem(system.host) is not None


def resolve(index: Index, system: System, target: Target) -> tuple[Transaction, Version]:
    catalog = Catalog(index, system, target.source, target.names, target.prebuilt)
    offered = catalog.versions([target.flavor])
    version = max(filter(target.version.covers, offered), default=None)
    if version is None:
        near_miss = catalog.near_miss(target.version, target.flavor)
        raise near_miss or not_offered("driver", "rollout_driver", target.version, offered, index)
    selection = catalog.select(version, target.flavor)
    refuse_losses(catalog.losses(selection), version)
    required = {**selection.required, **_pinning(index.packages, catalog, version)}
    if target.prebuilt:
        _require_vendors_key(index.packages, system)
    else:
        _require_accepted_signature(system)
        required.update({**_headers(index, system), **_matched_headers(index, system)})
    request = Request(
        COMPONENT,
        install={**selection.successors, **required},
        may_remove=driver_packages(index.packages),
        prefer=catalog.pins(version),
        stream=_stream(target, version),
        successors=selection.replaces,
        extras=sorted(selection.successors.keys() - required.keys()),
    )
    transaction = _first_that_works(index, request, selection.optional, version)
    _refuse_unexpected(transaction, version)
    _require_successors(index.packages, catalog, selection, transaction, version)
    built_here = [name for name in transaction.install if matches(name, DKMS)]
    if target.prebuilt and built_here:
        raise RolloutError(
            f"Driver {version} would bring {built_here[0]}, whose modules would be loaded in place of the signed ones.",
            "Remove the package that depends on it, or set rollout_driver_modules to dkms.",
        )
    return transaction, version


def _stream(target: Target, version: Version) -> str:
    open_suffix, proprietary_suffix = ("-open-gpu", "") if target.prebuilt else ("-open", "-dkms")
    return f"nvidia-driver:{version.parts[0]}{open_suffix if target.flavor == 'open' else proprietary_suffix}"


def _first_that_works(
    index: Index, request: Request, optional: Mapping[str, str | None], version: Version
) -> Transaction:
    """Simulates the fullest request first, then drops optional new packages, or keeps Debian's support packages."""
    # NVIDIA's older packages for Debian depend on these, and so may other software.
    support = debian_support(index.packages)
    with_optional = replace(request, install={**optional, **request.install})
    *attempts, last = [
        replace(attempt, remove=[name for name in remove if name not in attempt.install])
        for attempt in [with_optional] * (with_optional != request) + [request]
        for remove in [support] * bool(support) + [[]]
    ]
    for attempt in attempts:
        with contextlib.suppress(RolloutError):
            return _simulate(index, attempt, version)
    return _simulate(index, last, version)


def _simulate(index: Index, request: Request, version: Version) -> Transaction:
    installed = pinnable_packages(index.packages)
    outdated = [item.name for item in installed if is_stub(item) or (is_strict(item) and item.upstream != version)]
    # What is offered at the new version is left to the solver, which may need it.
    leaving = [name for name in [*outdated, *request.successors] if name not in request.prefer]
    remove = {*request.remove, *leaving, *_stale(request, version)} - request.install.keys()
    transaction = index.simulate(replace(request, remove=sorted(remove)))
    left_behind = [name for name in outdated if name not in transaction.install and name not in transaction.remove]
    if set(left_behind) - request.install.keys():
        return index.simulate(replace(request, remove=sorted({*remove, *left_behind} - request.install.keys())))
    return transaction


def _stale(request: Request, version: Version) -> list[str]:
    """The kernel modules, firmware and pinning packages that the new driver has no use for."""
    current = request.may_remove
    # Canonical's modules are linked on the node from these two.
    parts = {name.replace("linux-modules-", "linux-objects-") for name in request.install if kernel_of(name)}
    stale = [name for name in current if matches(name, [*PREBUILT, *PRECOMPILED]) and name not in parts]
    stale += [name for name in current if matches(name, [SIGNATURES]) and not parts]
    stale += [name for name in request.successors if matches(name, DKMS)]
    stale += [name for name in current if matches(name, [PINNING]) and not _pins_to(name, version)]
    return stale + [name for name in current if matches(name, [OLD_FIRMWARE]) and name not in request.prefer]


def _require_successors(
    packages: PackageDatabase, catalog: Catalog, selection: Selection, transaction: Transaction, version: Version
) -> None:
    """Refuses losses in the simulated transaction. The solver may remove more than the package names suggest."""
    after = transaction.outcome(packages.versions(transaction.request.may_remove))
    replaced = [name for name, successors in selection.replaces.items() if all(item in after for item in successors)]
    refuse_losses(catalog.losses(selection, set(transaction.remove).difference(replaced)), version)


def _refuse_unexpected(transaction: Transaction, version: Version) -> None:
    """Refuses a transaction that installs another driver version than the one asked for, or another kernel."""
    arriving = [Package(name, package_version) for name, package_version in transaction.install.items()]
    mismatched = [f"{item.name} {item.version}" for item in arriving if is_strict(item) and item.upstream != version]
    if mismatched:
        raise RolloutError(
            f"Asking for driver {version} would install {', '.join(mismatched[:4])}.",
            "That branch has been retired or is incomplete in the repository. Choose another rollout_driver.",
        )
    kernels = [name for name in transaction.install if re.fullmatch(r"linux-image-.*\d.*|kernel(-64k)?-core", name)]
    if kernels:
        raise RolloutError(
            f"Driver {version} would bring another kernel, {kernels[0]}, which this rollout has not checked.",
            "Install that kernel first, then run again.",
        )


def _pins_to(name: str, version: Version) -> bool:
    return name.rpartition("-")[2] in (str(version), str(version.head(1)))


def _pinning(packages: PackageDatabase, catalog: Catalog, version: Version) -> dict[str, str | None]:
    """NVIDIA's pinning package for the new branch, if the node has one for the old. Our own pins do not need it."""
    installed = [name for name in packages.installed() if matches(name, [PINNING])]
    successor = f"nvidia-driver-pinning-{version.head(1)}"
    if installed and not any(_pins_to(name, version) for name in installed) and catalog.has(successor):
        return {successor: None}
    return {}


def _require_vendors_key(packages: PackageDatabase, system: System) -> None:
    """Refuses prebuilt modules whose signing key the kernel does not trust.

    The new module is only linked when it is installed, so the signature of the installed one is checked instead.
    """
    host, kernel = system.host, boot_kernel(system)
    if not enforces_signatures(host, system):
        return
    module = module_for(host, kernel) if any(map(kernel_of, packages.installed())) else None
    if module and (problem := signature_problem(system, module)):
        raise RolloutError(
            f"Secure Boot would reject the vendor's prebuilt modules, as it rejects {module.path}: {problem}.",
            _VENDOR_KEY,
        )
    if not module and system.os["id"] == "ubuntu" and not built_in_keys(host, kernel):
        raise RolloutError(
            f"It is unknown whether kernel {kernel} trusts Canonical's modules: its keys cannot be read.", _VENDOR_KEY
        )


def _require_accepted_signature(system: System) -> None:
    problem = dkms_key_problem(system.host) if enforces_signatures(system.host, system) else None
    if problem:
        raise RolloutError(f"Secure Boot would reject a module that is built on this node: {problem}.", ENROL)


def _headers(index: Index, system: System) -> dict[str, str | None]:
    """The headers of the kernel that boots next, and the metapackage that brings those of later ones."""
    kernel, installed = boot_kernel(system), index.packages.installed()
    if system.host.exists(f"/lib/modules/{kernel}/build"):
        return {}
    release, _plus, variant = kernel.partition("+")
    devel = f"kernel-{variant}-devel-{release}" if variant else f"kernel-devel-{release}"
    name = by_family(system.os, debian=f"linux-headers-{kernel}", rhel=devel)
    images = [item for item in installed.values() if re.fullmatch(r"linux-image-[a-z].*", item.name)]
    followers = {item.name.replace("image", "headers", 1): item.version for item in images}
    headers = index.provider(name)
    if headers is None:
        raise RolloutError(
            f"The module cannot be built for {kernel}, the kernel that boots next: no repository has {name}."
            f"{index.caveat}",
            "Install that kernel's headers, or a kernel whose headers are still offered.",
        )
    offered = index.offered(*followers)
    fitting = {meta: version for meta, version in followers.items() if Package(meta, version) in offered.get(meta, [])}
    return {headers: None, **fitting}


def _matched_headers(index: Index, system: System) -> dict[str, str | None]:
    """kernel-devel-matched for the next kernel. EPEL's DKMS needs it, and dnf's own choice brings a newer kernel."""
    release, _plus, variant = boot_kernel(system).partition("+")
    name = f"kernel-{variant}-devel-matched" if variant else "kernel-devel-matched"
    uses_epel = by_family(system.os, debian=False, rhel=True)
    if not uses_epel or index.packages.versions([name, "dkms"]):
        return {}
    fitting = Package(name, release.rpartition(".")[0])
    return {name: fitting.version} if fitting in index.offered(name).get(name, []) else {}
