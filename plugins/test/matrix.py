# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The compatibility matrix as a yes or no. Its page is compatible.yml."""

from __future__ import annotations

from collections.abc import Callable

from ..filter.matrix import Overlay, Stack, compat_check
from ..plugin_utils.matrix import is_compatible


def compatible(stack: Stack, as_of: object = None, waivers: object = None, overlay: Overlay = None) -> bool:
    return is_compatible(compat_check(stack, as_of, waivers, overlay))


class TestModule:
    def tests(self) -> dict[str, Callable[..., bool]]:
        return {"compatible": compatible}
