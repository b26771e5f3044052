"""Saves the files of installed packages before a change, and restores them with no network."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from ...errors import RolloutError
from ...shape import build
from . import cache, marks
from .manager import PackageManager
from .repository import Repository

_MANIFEST = "packages.json"


def save(
    packages: PackageManager, names: Iterable[str], directory: str, repositories: Iterable[Repository | None] = ()
) -> list[str]:
    """Put the files of these installed packages into `directory`. Returns why any could not be; empty is success."""
    packages.host.path(directory).mkdir(parents=True, exist_ok=True)
    versions = packages.versions(names)
    files = _saved_files(packages, directory, versions)
    for name in versions.keys() - files.keys():
        kept = packages.kept_file(name, versions[name])
        if kept:
            files[name] = f"{directory}/{os.path.basename(kept)}"
            shutil.copyfile(packages.host.path(kept), packages.host.path(files[name]))
    wanted = {name: version for name, version in versions.items() if name not in files}
    reason = "is in no repository any more"
    try:
        if wanted:
            with packages.index(*repositories, strict=False) as index:
                if index.failures or index.problems:
                    reason = f"was not found.{index.caveat or ' ' + next(iter(index.failures.values())).cause}"
                missing = index.not_downloadable(wanted)
                files.update(index.download({name: wanted[name] for name in wanted if name not in missing}, directory))
    except RolloutError as error:
        reason = f"could not be fetched: {error.cause}"
    reasons = {name: reason for name in versions if name not in files}
    for name in list(filter(packages.can_rebuild, reasons)):
        try:
            files[name] = packages.rebuild(name, directory)
        except (RolloutError, OSError) as error:
            reasons[name] = f"{reason.rstrip('.')}, and could not be rebuilt from its files: {error}"
    cache.flush(packages.host, files.values())
    record = {name: {"version": versions[name], "file": os.path.basename(files[name])} for name in files}
    document = {"schema": 1, "packages": record, "marks": asdict(marks.Marks.of(packages))}
    packages.host.write(f"{directory}/{_MANIFEST}", json.dumps(document, sort_keys=True))
    return [f"{name} {version} {reasons[name]}" for name, version in versions.items() if name not in files]


def require_saved(packages: PackageManager, directory: str, recorded: Mapping[str, str]) -> dict[str, str]:
    """The files that `restore` needs, by package name. Changes nothing."""
    due = {name: version for name, version in recorded.items() if not packages.has(name, version)}
    files = _saved_files(packages, directory, due)
    lacking = [f"{name} {version}" for name, version in due.items() if name not in files]
    if lacking:
        raise RolloutError(
            f"Cannot roll back: no rollback package was saved for {', '.join(lacking)}.",
            "Install those versions by hand, or run the upgrade again to finish it.",
        )
    return files


def restore(packages: PackageManager, directory: str, recorded: Mapping[str, str], current: Iterable[str] = ()) -> None:
    """Installs the `recorded` versions from `directory`, and removes the packages of `current` that are not recorded.

    The manual and automatic marks go back too, and dependencies that only the newer packages needed are removed.

    Works from a cut-short or failed transaction too, so call no `recover` first. Pins and sources are plain files:
    put `managed_paths` back afterwards.
    """
    packages.wait()
    remove = [name for name in packages.versions(current) if name not in recorded]
    files = require_saved(packages, directory, recorded)
    packages.replace(files, remove)
    packages.expect(recorded)
    saved = _record(packages, directory).get("marks")
    if saved:
        marks.put_back(packages, build(marks.Marks, saved), recorded)
        packages.replace({}, marks.left_over(packages, build(marks.Marks, saved)))


def _record(packages: PackageManager, directory: str) -> dict[str, Any]:
    try:
        return dict(json.loads(packages.host.read(f"{directory}/{_MANIFEST}") or ""))
    except ValueError:
        return {}


def _saved_files(packages: PackageManager, directory: str, versions: Mapping[str, str]) -> dict[str, str]:
    record = _record(packages, directory).get("packages", {})
    files = {
        name: f"{directory}/{item['file']}" for name, item in record.items() if item["version"] == versions.get(name)
    }
    return {name: path for name, path in files.items() if packages.host.exists(path)}
