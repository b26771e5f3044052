# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The compatibility matrix for playbooks. Each filter's page is the YAML file of its name beside this one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from ..module_utils.findings import Finding
from ..plugin_utils import matrix
from ..plugin_utils.ansible.action import is_omit
from ..plugin_utils.matrix import load_matrix, read_date, read_waivers
from ..plugin_utils.model.steps import UpgradeStep

Stack = Mapping[str, object]
Overlay = Mapping[str, Any] | None


def _given(value: Any) -> Any:
    """`value` with Ansible's `omit` read as "left out", also one level down."""
    if isinstance(value, Mapping):
        return {key: None if is_omit(item) else item for key, item in value.items()}
    return None if is_omit(value) else value


def _day(as_of: object) -> date:
    return date.today() if _given(as_of) is None else read_date(as_of, "as_of")


def _load(overlay: Overlay) -> matrix.Matrix:
    return load_matrix(_given(overlay))


def compat_check(stack: Stack, as_of: object = None, waivers: object = None, overlay: Overlay = None) -> list[Finding]:
    return matrix.compat_check(_load(overlay), _given(stack), _day(as_of), read_waivers(_given(waivers)))


def upgrade_path(
    stack: Stack, target: Stack, as_of: object = None, waivers: object = None, overlay: Overlay = None
) -> list[UpgradeStep]:
    return matrix.upgrade_path(
        _load(overlay), _given(stack), _given(target), _day(as_of), read_waivers(_given(waivers))
    )


def deadlines(stack: Stack, as_of: object = None, overlay: Overlay = None) -> list[matrix.Deadline]:
    return matrix.deadlines(_load(overlay), _given(stack), _day(as_of))


def cuda_support(driver: object, cuda: object, gpu: object = None, overlay: Overlay = None) -> str:
    return matrix.cuda_support(_load(overlay), driver, cuda, _given(gpu))


def max_cuda(driver: object, gpu: object = None, overlay: Overlay = None) -> str:
    return matrix.max_cuda(_load(overlay), driver, _given(gpu))


def min_driver(cuda: object, overlay: Overlay = None) -> str:
    return matrix.min_driver(_load(overlay), cuda)


def driver_branch(driver: object, overlay: Overlay = None) -> str:
    return matrix.driver_branch(_load(overlay), driver)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {
            "compat_check": compat_check,
            "upgrade_path": upgrade_path,
            "deadlines": deadlines,
            "cuda_support": cuda_support,
            "max_cuda": max_cuda,
            "min_driver": min_driver,
            "driver_branch": driver_branch,
        }
