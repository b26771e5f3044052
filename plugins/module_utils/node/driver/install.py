"""Bring the driver to one version, and pin it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import RolloutError
from ...version import Version, find_version, parse_version
from ..facts import DriverFacts
from ..host import Host
from ..packages import Index, Package, PackageManager, Staged, Transaction, package_diff
from ..packages.delivery import Mode, obtain
from ..packages.failures import compiler_errors
from ..system import System
from .companions import rebuild_companions
from .losses import driver_part, dropped
from .module import boot_kernel, dkms_name, file_name, module_for
from .names import driver_repository, package_names
from .package_set import COMPONENT, is_versioned, pinnable_packages, set_flavor, stem
from .precompile import Precompilation, store_for
from .resolve import Target, choose_prebuilt, choose_source, is_prebuilt, resolve
from .reuse import remove_overrides, reusing
from .sandbox import UnavailableError
from .settings import SERVICES, boot_settings, cdmm_settings, is_grace, renamed_options, resume_services, supports_cdmm
from .site_configs import has_saved_configs, keeping_configs
from .state import reboot_facts, refuse_other_owner, stored_facts


def ensure_driver(system: System, packages: PackageManager, params: Mapping[str, Any], mode: Mode) -> dict[str, Any]:
    return _Change(system, packages, params, mode).run()


class _Change:
    def __init__(self, system: System, packages: PackageManager, params: Mapping[str, Any], mode: Mode) -> None:
        self.host, self.system, self.packages, self.params, self.mode = system.host, system, packages, params, mode
        self.before = stored_facts(self.host, packages, system)
        self.warnings: list[str] = []
        refuse_other_owner(self.before)
        self.target = _target(system, self.before, params)
        if params["package_names"]:
            self.before = stored_facts(self.host, packages, system, self.target.names)

    def run(self) -> dict[str, Any]:
        installed = find_version(self.before["installed"] or "")
        pins = self.packages.pins(COMPONENT)
        if installed and self._is_reached(installed):
            staged, version, after = None, installed, self.before["packages"]
        else:
            staged = self._obtain()
            version, after = staged.version, driver_part(staged.transaction.outcome(self.before["packages"]))
        files = cdmm_settings(self.host, version, self._cdmm(staged is not None))
        files.update(self._module_settings() if staged else {})
        pinned = [name for name, package_version in after.items() if is_versioned(Package(name, package_version))]
        diff = [package_diff(self.before["packages"], after, pins, pinned), *_file_diffs(self.host, files)]
        changed = staged is not None or bool(files) or not self.before["pinned"] or has_saved_configs(self.host)
        if not self.mode.check:
            remove_overrides(self.host)
        compiled = self._precompile(staged) if staged and not self.mode.check else []
        if self.mode.download_only:
            changed, diff = (staged is not None and staged.changed) or bool(compiled), []
        if self.mode.live and changed:
            with reusing(self.system, store_for(version)):
                self._carry_out(staged, version, files)
        reasons = self._reboot_reasons(version, changed)
        return {
            "changed": changed,
            "version": str(version),
            "previous": self.before["installed"],
            "flavor": self.target.flavor,
            "source": self.target.source if staged else self.before["source"],
            "packages": after,
            "dropped": dropped(self.before["packages"], after),
            "reboot_required": bool(reasons),
            "reasons": reasons,
            "compiled": compiled,
            "notes": self.warnings,
            "diff": diff,
            "package_seconds": round(self.packages.seconds, 2),
        }

    def _is_reached(self, installed: Version) -> bool:
        before, target, params = self.before, self.target, self.params
        return (
            target.version.covers(installed)
            and before["in_lockstep"]
            and not before["missing_packages"]
            and (before["on_disk"], before["on_disk_flavor"]) == (str(installed), target.flavor)
            and params["source"] in ("keep", before["source"])
            and (params["kernel_modules"] == "auto" or target.prebuilt == is_prebuilt(before))
        )

    def _obtain(self) -> Staged:
        def plan(index: Index) -> tuple[Transaction, Version, dict[str, Any]]:
            transaction, version = resolve(index, self.system, self.target)
            notes = {"flavor": self.target.flavor, "services": self._services(transaction)}
            return transaction, version, notes

        uses_nvidia = self.target.source == "nvidia" and not self.mode.offline
        repository = driver_repository(self.system.os, self.params["repository"]) if uses_nvidia else None
        staged = obtain(self.packages, COMPONENT, self.target.version, self.mode, repository, plan)
        if staged.notes["flavor"] != self.target.flavor:
            raise RolloutError(
                f"Driver {staged.version} is staged with {staged.notes['flavor']} modules, not {self.target.flavor}.",
                "Stage the driver again with the current rollout_driver_flavor.",
            )
        return staged

    def _module_settings(self) -> dict[str, str]:
        module = module_for(self.host, boot_kernel(self.system))
        options = renamed_options(self.host, file_name(module.path)) if module and module.path else {}
        return {**boot_settings(self.host, self.system), **options}

    def _precompile(self, staged: Staged) -> list[str]:
        """Compile what is not compiled yet, before any package changes. Returns the kernels that it compiled for."""
        job = Precompilation(self.system, self.packages, staged, serving=self.mode.download_only)
        if self.target.prebuilt:
            job.discard_stale([])
        elif not self.params.get("precompile", True) or self.packages.interrupted():
            job.discard_stale()
        else:
            try:
                job.run()
            except UnavailableError as error:
                if self.mode.download_only:
                    raise
                self.warnings.append(f"{error.cause} The module is compiled while its package is installed instead.")
        self.warnings += job.warnings
        return job.compiled

    def _services(self, transaction: Transaction) -> list[str]:
        """The services to enable afterwards: those enabled now, and new ones. A disabled one stays disabled."""
        states = {service: _unit_state(self.host, service) for service in SERVICES}
        needed = {"nvidia-persistenced", *["nvidia-fabricmanager"] * (self.system.nvswitch or self.system.nvlink5)}
        # IMEX cannot start before the site has listed the node's peers.
        if "nvidia-imex" in map(stem, transaction.install) and self.host.exists("/etc/nvidia-imex/nodes_config.cfg"):
            needed.add("nvidia-imex")
        return [name for name, state in states.items() if state == "enabled" or (not state and name in needed)]

    def _cdmm(self, replacing: bool) -> bool | None:
        asked: bool | None = self.params["cdmm"]
        if not is_grace(self.system):
            return None
        if asked and not supports_cdmm(self.target.version):
            fix = "Set rollout_driver to 580 or later, or leave rollout_cdmm unset."
            raise RolloutError(
                f"Driver {self.target.version} has no CDMM (Coherent Driver-based Memory Management).", fix
            )
        # The default differs between branches, so keeping the mode may take a setting.
        return self.before["cdmm"] if asked is None and replacing else asked

    def _carry_out(self, staged: Staged | None, version: Version, files: Mapping[str, str]) -> None:
        # Before the packages, so that the initramfs that they build has these.
        for path, text in files.items():
            self.host.write(path, text)
        reconfigured: set[str] = set()
        if staged or has_saved_configs(self.host):
            with keeping_configs(self.packages) as reconfigured:
                if staged:
                    self.packages.apply(staged)
        if staged:
            self._require_module(version)
        # Not pinned, yet staged: the run that installed it ended before this point.
        finishing = staged or (None if self.before["pinned"] else self.packages.staged(COMPONENT, version))
        for service in finishing.notes["services"] if finishing else []:
            if _unit_state(self.host, service) == "disabled":
                self.host.must("systemctl", "enable", "--no-reload", service, fix=f"Check {service}.service.")
        if finishing:
            resume_services(self.host, str(version), reconfigured)
            for name, failure in rebuild_companions(self.system, self.packages).items():
                if name in self.before["extra_modules"]:
                    raise failure
        self.packages.pin(COMPONENT, [package.name for package in pinnable_packages(self.packages)])

    def _require_module(self, version: Version) -> None:
        """Makes sure that the next kernel has the module. The packages report success even if DKMS built nothing."""
        kernel = boot_kernel(self.system)

        def is_built() -> bool:
            module = module_for(self.host, kernel)
            return module is not None and (module.version, module.flavor) == (str(version), self.target.flavor)

        if is_built():
            return
        name = dkms_name(self.host, str(version))
        build = self.packages.run("dkms", "install", "--force", "-m", name, "-v", str(version), "-k", kernel)
        if not is_built():
            raise RolloutError(
                f"Driver {version} is installed, but there is no {self.target.flavor} module of it for {kernel}, "
                f"the kernel that boots next. {build.tail} {compiler_errors(self.host, build.stderr)}".strip(),
                f"Do not reboot. See /var/lib/dkms/{name}/{version}/build/make.log, or set a newer rollout_driver.",
            )

    def _reboot_reasons(self, version: Version, changed: bool) -> list[str]:
        facts, cdmm = self.before, None
        if changed and self.mode.live:
            facts = stored_facts(self.host, self.packages, self.system)
        elif changed and not self.mode.download_only:
            facts, cdmm = facts.copy(), self._cdmm(replacing=True)
            facts["on_disk"] = facts["libraries"] = facts["installed"] = str(version)
            facts["owner"], facts["on_disk_flavor"] = "packages", self.target.flavor
        return reboot_facts(self.host, self.system, facts, cdmm)["reasons"]


def _target(system: System, driver: DriverFacts, params: Mapping[str, Any]) -> Target:
    asked = driver["installed"] if params["version"] is None else params["version"]
    if asked is None:
        raise RolloutError("No driver is installed, so there is none to pin.", "Set rollout_driver, such as 580.")
    version = parse_version(asked, "version")
    flavor = params["flavor"]
    if flavor == "auto":
        # The action resolves this from the GPUs; called without it, keep what the node has.
        flavor = driver["on_disk_flavor"] or set_flavor(driver["packages"]) or "open"
    source = choose_source(system, driver, params["source"])
    names = package_names(system.os, source, params["package_names"])
    return Target(version, flavor, source, names, choose_prebuilt(system, driver, names, params["kernel_modules"]))


def _file_diffs(host: Host, files: Mapping[str, str]) -> list[dict[str, str]]:
    return [
        {"before_header": path, "after_header": path, "before": host.read(path) or "", "after": text}
        for path, text in files.items()
    ]


def _unit_state(host: Host, service: str) -> str:
    """What `systemctl is-enabled` prints, or empty where there is no such unit."""
    state = host.run("systemctl", "is-enabled", f"{service}.service").stdout.strip()
    return "" if state == "not-found" else state
