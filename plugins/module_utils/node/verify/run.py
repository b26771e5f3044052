"""Runs the checks, and waits for what is still starting after a boot."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..driver.settings import load_extra_modules
from ..facts import Health, HealthBaseline
from ..gpus import load_driver
from ..health.baseline import baseline_of, load_baseline, save_baseline
from ..health.cuda import has_uvm_device
from ..health.reading import read_health
from ..host import Host
from ..kernel_fallback import end_trial
from ..observe import Observer
from ..system import boot_id, running_kernel
from .cdi import NO_CONTAINER, can_start_container, check_cdi
from .checks import host_checks, read_expected
from .health import check_cuda, health_checks
from .model import Check, Expected
from .results import failures, result_of

_POLL_SECONDS = 2


def verify(host: Host, options: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    waived = options.get("waived") or ()
    expected = read_expected(without_mig(options) if "mig" in waived else options)
    baseline = load_baseline(host) if options.get("baseline") else None
    if not check_mode:
        end_trial(host, running_kernel(host))
        load_driver(host)
        load_extra_modules(host, expected.modules)
    if baseline and not check_mode:
        # Before the wait, which a killed run does not see the end of.
        save_baseline(host, {**baseline, "held": True})
    node, health, checks = _Verification(host, expected, baseline, waived, check_mode).settled(options["timeout"])
    if options["cdi"]:
        if node.runtime and can_start_container(checks) and not failures(checks, waived):
            checks.append(check_cdi(node, node.runtime, options.get("runtime_schemas") or {}, check_mode))
        else:
            checks.append(NO_CONTAINER)
    result = result_of(checks, waived, boot_id=boot_id(host))
    if baseline and not check_mode:
        is_accepted = any(check.status == "failed" for check in checks)
        save_baseline(host, baseline_of(health, baseline) if is_accepted else {**baseline, "held": False})
    return {**result, "containerd": node.containerd if options["cdi"] else None}


def without_mig(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The same options, with no MIG layout expected of the GPUs."""
    gpus = options.get("gpus")
    if not isinstance(gpus, list) or not all(isinstance(gpu, dict) for gpu in gpus):
        return options
    return {**options, "gpus": [{key: value for key, value in gpu.items() if "mig" not in key} for gpu in gpus]}


@dataclass(frozen=True)
class _Verification:
    host: Host
    expected: Expected
    baseline: HealthBaseline | None
    waived: Collection[str]
    check_mode: bool

    def settled(self, timeout: int) -> tuple[Observer, Health, list[Check]]:
        deadline = time.monotonic() + (0 if self.check_mode else timeout)
        booting = True
        while True:
            node = Observer(self.host)
            health, checks = self._once(node)
            failed = failures(checks, self.waived)
            if not failed or time.monotonic() >= deadline:
                return node, health, checks
            # A failure is final only if it was seen after the boot had ended.
            if not booting and not all(check.may_settle for check in failed):
                # A link that was not given its time to train is not known to be faulty.
                return node, health, [replace(check, hardware=False) if check.may_settle else check for check in checks]
            state = self.host.run("systemctl", "is-system-running", timeout=30).stdout.strip()
            booting = state in ("initializing", "starting")
            if booting or all(check.may_settle for check in failed):
                time.sleep(_POLL_SECONDS)

    def _once(self, node: Observer) -> tuple[Health, list[Check]]:
        checks, survey = list(host_checks(node, self.expected)), node.system.survey
        cuda: list[Check] = []
        awake = False
        if (
            survey.answering
            and not failures(checks, self.waived)
            and (not self.check_mode or has_uvm_device(self.host))
        ):
            check, result = check_cuda(node, checks, copy=not self.check_mode)
            cuda, awake = [check], 0 < result.copied == result.devices
        # After the copy, which wakes PCIe links that have idled down, and can bring out errors.
        health = read_health(self.host, survey)
        return health, [*checks, *health_checks(node, health, self.baseline, awake), *cuda]
