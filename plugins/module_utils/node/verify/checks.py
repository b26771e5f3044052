"""The checks that a node has to pass before it takes work again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import RolloutError
from ...version import parse_version
from ..components import COMPONENTS, require_known
from ..mig import check_recorded
from ..observe import Observer
from .model import Check, Expected


def read_expected(options: Mapping[str, Any]) -> Expected:
    """Reads node_verify's options. A component's own option, where it has one, goes before its entry in `versions`."""
    given = options.get("versions") or {}
    require_known(given, "versions")
    pairs = [*given.items(), *((name, options.get(name)) for name in COMPONENTS)]
    gpus = options.get("gpus")
    is_count = isinstance(gpus, (int, str)) and str(gpus).strip().isdecimal()
    if gpus is not None and not is_count and not isinstance(gpus, list):
        raise RolloutError(f"gpus: {gpus!r} is not a number of GPUs or a list of them.", "Give a count such as 8.")
    return Expected(
        versions={name: parse_version(text, name) for name, text in pairs if text not in (None, "")},
        flavor=options.get("flavor"),
        kernel=options.get("kernel"),
        gpus=check_recorded(gpus) if isinstance(gpus, list) else (),
        gpu_count=int(str(gpus)) if is_count else 0,
        modules=[name.strip().replace("-", "_") for name in options.get("extra_modules") or ()],
    )


def host_checks(node: Observer, expected: Expected) -> Iterator[Check]:
    """The read-only checks of the kernel and the components. The container check runs only if these pass."""
    if expected.kernel:
        yield _kernel(node, expected.kernel)
    for component in COMPONENTS.values():
        yield from component.checks(node, expected)


def _kernel(node: Observer, wanted: str) -> Check:
    running = node.system.kernel["running"]
    if running != wanted:
        fix = f"If {wanted} crashed at boot, the console log has the cause. Otherwise check the boot loader's default."
        return Check("kernel", "failed", f"The node has booted kernel {running}, not {wanted}.", fix)
    return Check("kernel", "passed", f"Kernel {running} is running.")
