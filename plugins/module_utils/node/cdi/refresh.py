"""The toolkit's refresh units, which from 1.18 regenerate the spec at each boot."""

from __future__ import annotations

import re
import time
from functools import cached_property

from ..gpus import UVM_COMMANDS
from ..host import Host
from ..system import assignments
from ..units import is_enabled, systemd_property, unit_text

UNITS = ("nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path")
SETTINGS_FILE = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
OUTPUT_SETTING = "NVIDIA_CTK_CDI_OUTPUT_FILE_PATH"
DROP_IN = f"/etc/systemd/system/{UNITS[0]}.d/gpufleet-rollout.conf"
DROP_IN_TEXT = (
    "# Written by gpufleet.rollout. The unit's condition may not know the module's name, and nothing else is sure to\n"
    "# make /dev/nvidia-uvm before the spec is written.\n"
    "[Service]\nExecCondition=\n"
    f"ExecStartPre=-/bin/sh -c '{' || '.join(' '.join(command) for command in UVM_COMMANDS)}'\n"
)

# Debian's names for nvidia.ko, such as nvidia-current, nvidia-current-open and nvidia-tesla-535.
_DEBIAN_MODULE = re.compile(r"/(nvidia-(?:current|tesla(?:-\d+)?|legacy-\w+)(?:-open)?)\.ko")
_MODULE_INDEXES = "/lib/modules/*/modules.dep"
# The path unit starts the service when one of these changes.
_TRIGGERS = (_MODULE_INDEXES, "/usr/bin/nvidia-ctk")


class Refresh:
    def __init__(self, host: Host) -> None:
        self._host = host
        # A masked unit is the site's decision, and counts as absent.
        self.units = [unit for unit in UNITS if unit_text(host, unit) is not None]
        self.available = UNITS[0] in self.units
        self.settings = assignments(host.read(SETTINGS_FILE) or "")

    @property
    def output(self) -> str:
        path = self.settings.get(OUTPUT_SETTING) or "/var/run/cdi/nvidia.yaml"
        path = f"/var{path}" if path.startswith("/run/") else path
        return path if path.endswith((".yaml", ".json")) else f"{path}.yaml"

    @property
    def disabled(self) -> list[str]:
        return [unit for unit in self.units if self.available and not is_enabled(self._host, unit)]

    @property
    def skips_module(self) -> bool:
        """Whether the service's ExecCondition fails for this node's driver.

        The service runs only if modules.dep names nvidia.ko or, after toolkit 1.18.0, nvidia-current.ko.
        """
        conditions = re.findall(r"^ExecCondition=(.*)", self._unit_text, re.M)
        # An empty one, in a drop-in, resets those before it.
        if not all(map(str.strip, conditions)) or not any("modules.dep" in line for line in conditions):
            return False
        known = set(re.findall(r"nvidia[\w-]*", " ".join(conditions)))
        return any(names.isdisjoint(known) for names in self._debian_modules)

    @property
    def makes_devices(self) -> bool:
        """Whether the service creates the device files. Up to toolkit 1.20.0 it lists only those that already exist."""
        return "nvidia-modprobe" in self._unit_text or "create-device-nodes" in self._unit_text

    @property
    def has_debian_driver(self) -> bool:
        return bool(self._debian_modules)

    @property
    def _unit_text(self) -> str:
        return unit_text(self._host, UNITS[0]) or ""

    @cached_property
    def _debian_modules(self) -> list[set[str]]:
        """For each kernel that has the driver only under Debian's names, those names."""
        indexes = [self._host.read(path) or "" for path in self._host.glob(_MODULE_INDEXES)]
        found = [set(_DEBIAN_MODULE.findall(index)) for index in indexes if "/nvidia.ko" not in index]
        return [names for names in found if names]

    @cached_property
    def failed_at_boot(self) -> bool:
        """Whether the service failed during boot. A failure after a driver or toolkit install does not count."""
        if not self.available or systemd_property(self._host, "ActiveState", UNITS[0]) != "failed":
            return False
        microseconds = int(systemd_property(self._host, "UserspaceTimestampMonotonic") or 0)
        booted = time.time() - time.monotonic() + microseconds / 1e6
        files = [self._host.path(path) for pattern in _TRIGGERS for path in self._host.glob(pattern)]
        return not any(file.stat().st_ctime > booted for file in files)

    def enable(self, with_drop_in: bool) -> None:
        """Have the service run at the next boot."""
        if with_drop_in:
            self._host.write(DROP_IN, DROP_IN_TEXT)
        if self.disabled:
            # Reloading systemd can take GPUs from running containers, and the node may not be drained.
            fix = f"Enable {' and '.join(self.disabled)} by hand, then run again."
            self._host.must("systemctl", "enable", "--no-reload", *self.disabled, fix=fix)

    def reset_failed(self) -> None:
        """Clears the units' failed state. A driver install triggers them so often that they hit systemd's start limit.

        A failure at boot stays, because it is the only sign that the next boot will leave the node without a spec.
        """
        units = self.units[1:] if self.failed_at_boot else self.units
        if self.available and units:
            self._host.run("systemctl", "reset-failed", *units, timeout=30)
            if UNITS[1] in units:
                self._host.run("systemctl", "start", "--no-block", UNITS[1], timeout=30)
