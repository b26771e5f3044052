"""Secures the files of installed packages before a change, and goes back to them with no network."""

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

_SECURED = "packages.json"


def secure(
    packages: PackageManager, names: Iterable[str], folder: str, repositories: Iterable[Repository | None] = ()
) -> list[str]:
    """Put the files of these installed packages into `folder`. Returns why any could not be; empty is success."""
    packages.host.path(folder).mkdir(parents=True, exist_ok=True)
    versions = packages.versions(names)
    files = _secured(packages, folder, versions)
    for name in versions.keys() - files.keys():
        kept = packages.kept_file(name, versions[name])
        if kept:
            files[name] = f"{folder}/{os.path.basename(kept)}"
            shutil.copyfile(packages.host.path(kept), packages.host.path(files[name]))
    wanted = {name: version for name, version in versions.items() if name not in files}
    reason = "is in no repository any more"
    try:
        if wanted:
            with packages.index(*repositories, strict=False) as index:
                if index.failures or index.problems:
                    reason = f"was not found.{index.caveat or ' ' + next(iter(index.failures.values())).cause}"
                missing = index.not_downloadable(wanted)
                files.update(index.download({name: wanted[name] for name in wanted if name not in missing}, folder))
    except RolloutError as error:
        reason = f"could not be fetched: {error.cause}"
    reasons = {name: reason for name in versions if name not in files}
    for name in list(filter(packages.can_rebuild, reasons)):
        try:
            files[name] = packages.rebuild(name, folder)
        except (RolloutError, OSError) as error:
            reasons[name] = f"{reason.rstrip('.')}, and could not be rebuilt from its files: {error}"
    cache.flush(packages.host, files.values())
    record = {name: {"version": versions[name], "file": os.path.basename(files[name])} for name in files}
    document = {"schema": 1, "packages": record, "marks": asdict(marks.Marks.of(packages))}
    packages.host.write(f"{folder}/{_SECURED}", json.dumps(document, sort_keys=True))
    return [f"{name} {version} {reasons[name]}" for name, version in versions.items() if name not in files]


def require_secured(packages: PackageManager, folder: str, recorded: Mapping[str, str]) -> dict[str, str]:
    """The files that `restore` needs, by package name. Changes nothing."""
    due = {name: version for name, version in recorded.items() if not packages.has(name, version)}
    files = _secured(packages, folder, due)
    lacking = [f"{name} {version}" for name, version in due.items() if name not in files]
    if lacking:
        raise RolloutError(
            f"Cannot go back: no file was secured for {', '.join(lacking)}.",
            "Install those versions by hand, or run the upgrade again to go forward.",
        )
    return files


def restore(packages: PackageManager, folder: str, recorded: Mapping[str, str], current: Iterable[str] = ()) -> None:
    """Return to the `recorded` versions from a secured folder, and remove those of `current` that it lacks.

    The manual and automatic marks go back too, and dependencies that only the newer packages needed are removed.

    Works from a cut-short or failed transaction too, so call no `recover` first. Pins and sources are plain files:
    put `managed_paths` back afterwards.
    """
    packages.wait()
    remove = [name for name in packages.versions(current) if name not in recorded]
    files = require_secured(packages, folder, recorded)
    packages.replace(files, remove)
    packages.expect(recorded)
    saved = _record(packages, folder).get("marks")
    if saved:
        marks.put_back(packages, build(marks.Marks, saved), recorded)
        packages.replace({}, marks.left_over(packages, build(marks.Marks, saved)))


def _record(packages: PackageManager, folder: str) -> dict[str, Any]:
    try:
        return dict(json.loads(packages.host.read(f"{folder}/{_SECURED}") or ""))
    except ValueError:
        return {}


def _secured(packages: PackageManager, folder: str, versions: Mapping[str, str]) -> dict[str, str]:
    record = _record(packages, folder).get("packages", {})
    files = {name: f"{folder}/{item['file']}" for name, item in record.items() if item["version"] == versions.get(name)}
    return {name: path for name, path in files.items() if packages.host.exists(path)}
