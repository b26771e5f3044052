"""Records a node's state, and saves the packages and files that a rollback to it needs."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, cast

from ..cdi.apply import SET_ASIDE
from ..cdi.refresh import UNITS
from ..cdi.state import CdiState
from ..components import COMPONENTS
from ..containerd.rollback import backup_paths
from ..facts import Baseline
from ..observe import Observer
from ..packages import PackageManager, rollback
from . import files
from .store import PackageSet, Record, backup_dir, files_dir, make_private


def packages_dir(record: Record, package_set: PackageSet) -> str:
    return f"{backup_dir(record)}/packages-{'-'.join(package_set['components'])}"


def installed_names(packages: PackageManager, components: Iterable[str]) -> list[str]:
    return [name for component in components for name in COMPONENTS[component].packages(packages)]


def package_set(packages: PackageManager, components: Sequence[str]) -> PackageSet:
    names = [*installed_names(packages, components), *packages.displaced()]
    return PackageSet(components=sorted(components), versions=packages.versions(names))


def baseline(node: Observer) -> Baseline:
    survey = node.system.survey
    # A GPU that has already failed is not expected after the upgrade.
    working = [gpu for gpu in survey.gpus if gpu in survey.answering or "vfio" in str(gpu["bound_driver"])]
    rest = Baseline(
        driver_flavor=node.driver["on_disk_flavor"] or node.driver["loaded_flavor"],
        cdi=any(spec["devices"] for spec in node.cdi["specs"]) and node.toolkit["owner"] != "none",
        gpus=working if survey.answering else survey.gpus,
        extra_modules=node.driver["extra_modules"],
    )
    return cast(Baseline, {**versions(node), **rest})


def versions(node: Observer) -> dict[str, str | None]:
    return {name: component.version_to_restore(component.read(node)) for name, component in COMPONENTS.items()}


def add_new_components(node: Observer, packages: PackageManager, record: Record, check_mode: bool) -> None:
    """Adds the versions and the files of components that did not exist when an earlier release made the record."""
    if new := [name for name in COMPONENTS if name not in record["before"]]:
        found = files.describe_all(node.host, _paths(node, packages, new) - record["files"].keys())
        if not check_mode:
            files.save(node.host, found, files_dir(record))
        record["files"].update(found)
        record["before"] = cast(Baseline, {**versions(node), **record["before"]})


def _paths(node: Observer, packages: PackageManager, names: Collection[str]) -> set[str]:
    repositories = [repository for name in names for repository in COMPONENTS[name].repositories]
    own = (path for name in names for path in COMPONENTS[name].paths(node))
    return {*packages.managed_paths(names, repositories), *own}


def describe_files(node: Observer, packages: PackageManager, record: Record) -> None:
    """Note every file that an upgrade may write or remove, the absent ones too."""
    cdi = CdiState(node.host, node.system.survey)
    specs = {cdi.path, cdi.refresh.output, *(spec.path for spec in cdi.specs)}
    record["runtime_paths"] = sorted(backup_paths(node.host, node.containerd))
    paths = {
        *_paths(node, packages, COMPONENTS),
        *specs,
        *(path + SET_ASIDE for path in specs),
        *(f"/etc/systemd/system/multi-user.target.wants/{unit}" for unit in UNITS),
    }
    record["files"] = files.describe_all(node.host, paths)


def save_files(node: Observer, record: Record) -> None:
    make_private(node.host)
    files.save(node.host, record["files"], files_dir(record))
    # Also where the packages are as they were at staging: a kernel may have been installed since.
    for wanted in record["package_sets"]:
        _save_more(node, record, wanted)


def save_packages(
    node: Observer, packages: PackageManager, record: Record, wanted: PackageSet, options: Mapping[str, Any]
) -> list[str]:
    """Saves the rollback packages. Returns why any could not be saved."""
    make_private(node.host)
    _save_more(node, record, wanted)
    directory = packages_dir(record, wanted)
    origins = [item.origin(node, options) for item in COMPONENTS.values() if item.name in wanted["components"]]
    return rollback.save(packages, wanted["versions"], directory, origins)


def drop_unused(node: Observer, record: Record) -> None:
    """Removes the backup files that an earlier staging of this record left, and that it no longer uses."""
    files.drop_unused(node.host, record["files"], files_dir(record))
    used = [packages_dir(record, item) for item in record["package_sets"]]
    for directory in set(node.host.glob(f"{backup_dir(record)}/packages-*")) - set(used):
        shutil.rmtree(node.host.path(directory))


def _save_more(node: Observer, record: Record, wanted: PackageSet) -> None:
    for name in wanted["components"]:
        COMPONENTS[name].save(node, backup_dir(record))
