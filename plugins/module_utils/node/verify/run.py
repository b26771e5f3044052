"""Runs the checks, and waits for what is still starting after a boot."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from typing import Any

from ..driver.settings import load_extra_modules
from ..gpus import load_driver
from ..host import Host
from ..kernel_fallback import end_trial
from ..observe import Observer
from ..system import boot_id, running_kernel
from .cdi import NO_CONTAINER, can_start_container, check_cdi
from .checks import Check, Expected, host_checks
from .results import failures, result_of

_POLL_SECONDS = 2


def verify(host: Host, options: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    waived = options.get("waived") or ()
    expected = Expected.read(without_mig(options) if "mig" in waived else options)
    if not check_mode:
        end_trial(host, running_kernel(host))
        load_driver(host)
        load_extra_modules(host, expected.modules)
    node, checks = _settled(host, expected, waived, 0 if check_mode else options["timeout"])
    if options["cdi"]:
        if node.runtime and can_start_container(checks) and not failures(checks, waived):
            checks.append(check_cdi(node, node.runtime, options.get("runtime_schemas") or {}, check_mode))
        else:
            checks.append(NO_CONTAINER)
    result = result_of(checks, waived, boot_id=boot_id(host))
    return {**result, "containerd": node.containerd if options["cdi"] else None}


def without_mig(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The same options, with no MIG layout expected of the GPUs."""
    gpus = options.get("gpus")
    if not isinstance(gpus, list) or not all(isinstance(gpu, dict) for gpu in gpus):
        return options
    return {**options, "gpus": [{key: value for key, value in gpu.items() if "mig" not in key} for gpu in gpus]}


def _settled(host: Host, expected: Expected, waived: Collection[str], timeout: int) -> tuple[Observer, list[Check]]:
    deadline = time.monotonic() + timeout
    booting = True
    while True:
        node = Observer(host)
        checks = list(host_checks(node, expected))
        failed = failures(checks, waived)
        if not failed or time.monotonic() >= deadline:
            return node, checks
        # A failure is final only if it was seen after the boot had ended.
        if not booting and not all(check.may_settle for check in failed):
            return node, checks
        booting = host.run("systemctl", "is-system-running", timeout=30).stdout.strip() in ("initializing", "starting")
        if booting or all(check.may_settle for check in failed):
            time.sleep(_POLL_SECONDS)
