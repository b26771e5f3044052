"""Records what a node is, and secures what it takes to get back there."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable

from ...errors import RolloutError
from .. import containerd, driver, toolkit
from ..cdi.apply import SET_ASIDE
from ..cdi.refresh import UNITS
from ..cdi.state import CdiState
from ..driver.saved_modules import save_installed_modules
from ..facts import Baseline
from ..observe import Observer
from ..packages import PackageManager, Repository, rollback
from . import files
from .store import PackageSet, Record, backup_folder, files_folder, make_private

PACKAGES_OF: dict[str, Callable[[PackageManager], Iterable[str]]] = {
    "containerd": containerd.containerd_packages,
    "driver": driver.driver_packages,
    "toolkit": toolkit.toolkit_packages,
}


def modules_folder(record: Record) -> str:
    return f"{backup_folder(record)}/kernel-modules"


def packages_folder(record: Record, package_set: PackageSet) -> str:
    return f"{backup_folder(record)}/packages-{'-'.join(package_set['components'])}"


def installed_names(packages: PackageManager, components: Iterable[str]) -> list[str]:
    return [name for component in components for name in PACKAGES_OF[component](packages)]


def package_set(packages: PackageManager, components: Sequence[str]) -> PackageSet:
    names = [*installed_names(packages, components), *packages.displaced()]
    return PackageSet(components=sorted(components), versions=packages.versions(names))


def baseline(node: Observer) -> Baseline:
    survey = node.system.survey
    # A GPU that is dead already cannot be asked back.
    working = [gpu for gpu in survey.gpus if gpu in survey.answering or "vfio" in str(gpu["bound_driver"])]
    return Baseline(
        # A rollback restores packages, so where an update awaits its reboot it is the packages that count.
        driver=node.driver["installed"] or node.driver["loaded"],
        driver_flavor=node.driver["on_disk_flavor"] or node.driver["loaded_flavor"],
        containerd=node.containerd["version"] if node.containerd else None,
        toolkit=node.toolkit["version"],
        cdi=any(spec["devices"] for spec in node.cdi["specs"]) and node.toolkit["owner"] != "none",
        gpus=working if survey.answering else survey.gpus,
        extra_modules=node.driver["extra_modules"],
    )


def describe_files(node: Observer, packages: PackageManager, record: Record) -> None:
    """Note every file that an upgrade may write or remove, the absent ones too."""
    cdi = CdiState(node.host, node.system.survey)
    specs = {cdi.path, cdi.refresh.output, *(spec.path for spec in cdi.specs)}
    record["runtime_paths"] = sorted(containerd.backup_paths(node.host, node.containerd))
    paths = {
        *packages.managed_paths(),
        *driver.MANAGED_PATHS,
        *toolkit.MANAGED_PATHS,
        *record["runtime_paths"],
        *specs,
        *(path + SET_ASIDE for path in specs),
        *(f"/etc/systemd/system/multi-user.target.wants/{unit}" for unit in UNITS),
    }
    record["files"] = files.describe_all(node.host, paths)


def secure_files(node: Observer, record: Record) -> None:
    make_private(node.host)
    files.save(node.host, record["files"], files_folder(record))
    # Also where the packages are as they were at staging: a kernel may have been installed since.
    for wanted in record["package_sets"]:
        _save_modules(node, record, wanted)


def secure_packages(
    node: Observer, packages: PackageManager, record: Record, wanted: PackageSet, options: Mapping[str, Any]
) -> list[str]:
    """Returns why some could not be secured."""
    make_private(node.host)
    _save_modules(node, record, wanted)
    folder = packages_folder(record, wanted)
    return rollback.secure(packages, wanted["versions"], folder, _repositories(node, wanted["components"], options))


def drop_unused(node: Observer, record: Record) -> None:
    """What an earlier staging of this record left."""
    files.drop_unused(node.host, record["files"], files_folder(record))
    used = [packages_folder(record, item) for item in record["package_sets"]]
    for folder in set(node.host.glob(f"{backup_folder(record)}/packages-*")) - set(used):
        shutil.rmtree(node.host.path(folder))


def _save_modules(node: Observer, record: Record, wanted: PackageSet) -> None:
    if "driver" in wanted["components"] and node.driver["installed"]:
        save_installed_modules(node.system, node.driver["installed"], modules_folder(record))


def _repositories(node: Observer, components: Sequence[str], options: Mapping[str, Any]) -> list[Repository | None]:
    """The vendor's repository of each component that came from it."""
    os, found = node.system.os, []
    if "driver" in components and node.driver["source"] == "nvidia":
        try:
            found.append(driver.driver_repository(os, options.get("driver")))
        except RolloutError:
            # NVIDIA has none for this system, and the node's own sources may still do.
            if options.get("driver"):
                raise
    if "toolkit" in components and node.toolkit["packages"]:
        found.append(toolkit.toolkit_repository(os, options.get("toolkit")))
    if "containerd" in components and node.containerd and node.containerd["source"] == "docker":
        found.append(containerd.docker_repository(os, options.get("docker")))
    return found
