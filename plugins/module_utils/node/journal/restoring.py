"""Restores a node to a journal record. The work is derived from the node's state, so it can be run again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Callable

from ..components import COMPONENTS, versions_in
from ..containerd.rollback import stop
from ..containerd.service import restart_and_verify
from ..driver.module import boot_kernel
from ..driver.package_set import debian_support
from ..driver.reuse import reusing
from ..driver.saved_modules import modules_dir
from ..driver.site_configs import has_saved_configs, keeping_configs
from ..kernel_fallback import fall_back, read_fallback
from ..observe import Observer
from ..packages import PackageManager, rollback
from . import files
from .saving import installed_names, packages_dir
from .store import Record, backup_dir, files_dir
from .versions import saved_components


class Restoration:
    def __init__(self, node: Observer, packages: PackageManager, record: Record) -> None:
        self._node, self._host, self._packages, self._record = node, node.host, packages, record
        self.files = files.differing(self._host, record["files"])
        self._wanted = {name: version for item in record["package_sets"] for name, version in item["versions"].items()}
        components = saved_components(record)
        self._present = packages.versions([*self._wanted, *self._removable(components)])
        self._kernel = self._kernel_to_select()
        self._components = [component for name, component in COMPONENTS.items() if name in components]
        self._versions, self._backup = versions_in(record["before"]), backup_dir(record)
        # Nothing is noted of a containerd that k3s or RKE2 runs.
        self._touches_runtime = bool(record["runtime_paths"]) and self._runtime_differs("containerd" in components)

    def _kernel_to_select(self) -> str | None:
        """The recorded kernel, if the boot loader has to be set to it."""
        old, fallback = self._record["before"].get("kernel"), read_fallback(self._host)
        return old if old != self._node.system.kernel["next"] or (fallback and fallback.on_trial) else None

    @property
    def is_due(self) -> bool:
        if self._kernel:
            return True
        if self.files or self._wanted != self._present or self._touches_runtime or self._packages.interrupted():
            return True
        is_restored = all(component.is_restored(self._node, self._backup) for component in self._components)
        return has_saved_configs(self._host) or not is_restored

    def diff(self) -> dict[str, str]:
        """What the rollback changes. Files are only named, since their contents may hold passwords."""

        def listing(versions: Mapping[str, str], other: Mapping[str, str]) -> str:
            return "".join(f"{name} {version}\n" for name, version in versions.items() if other.get(name) != version)

        verbs = {
            path: "restored" if saved["sha256"] or saved["link"] else "removed" for path, saved in self.files.items()
        }
        kernel = f"kernel {self._kernel}\n" if self._kernel else ""
        return {
            "before": listing(self._present, self._wanted),
            "after": kernel + listing(self._wanted, self._present) + listing(verbs, {}),
        }

    def refuse_incomplete(self) -> None:
        """Refuses to begin if a saved file or package is missing."""
        files.require_copies(self._host, self.files, files_dir(self._record))
        for item in self._record["package_sets"]:
            rollback.require_saved(self._packages, packages_dir(self._record, item), item["versions"])

    def carry_out(self, save: Callable[[], None]) -> None:
        system = self._node.system
        # First, so that the node can be rebooted whatever else fails, and the modules are installed for that kernel.
        if self._kernel:
            fall_back(self._host, self._kernel, system.kernel.get("held_back") or boot_kernel(system))
            del system.kernel
        with reusing(self._node.system, modules_dir(self._backup)):
            self._put_back(save)

    def _put_back(self, save: Callable[[], None]) -> None:
        record = self._record
        record["runtime_owed"] = self._touches_runtime
        save()
        files.keep_replaced(self._host, self.files, f"{self._backup}/replaced")
        if self._touches_runtime:
            stop(self._host, going_back_to=self._versions.get("containerd"))
        # Before the packages, whose scripts start the old containerd; and after, since they may bring files too.
        files.put_back(self._host, record["files"], files_dir(record))
        with keeping_configs(self._packages) as reconfigured:
            for item in reversed(record["package_sets"]):
                current = self._removable(item["components"])
                rollback.restore(self._packages, packages_dir(record, item), item["versions"], current)
        files.put_back(self._host, record["files"], files_dir(record))
        if self._touches_runtime and self._versions.get("containerd"):
            restart_and_verify(self._host)
        record["runtime_owed"] = False
        save()
        for component in self._components:
            version = self._versions[component.name]
            component.finish_restore(self._node, self._packages, self._backup, version, reconfigured)

    def _removable(self, components: Iterable[str]) -> list[str]:
        """The installed packages that the rollback may remove.

        Debian's support packages are left out, since not every record lists them. One that only the new driver needed
        is removed later, as an unneeded dependency.
        """
        support = debian_support(self._packages)
        return [name for name in installed_names(self._packages, components) if name not in support]

    def _runtime_differs(self, with_packages: bool) -> bool:
        record, now = self._record, self._node.containerd
        if record["runtime_owed"] or any(path in self.files for path in record["runtime_paths"]):
            return True
        if with_packages:
            names = installed_names(self._packages, ["containerd"])
            if any(self._wanted.get(name) != self._present[name] for name in names):
                return True
        return bool(self._versions.get("containerd")) and (now is None or now["restart_owed"] or not now["cri_serving"])
