"""The toolkit's refresh units, which from 1.18 write the spec anew at each boot."""

from __future__ import annotations

from ..host import Host
from ..system import assignments

UNITS = ("nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path")
SETTINGS_FILE = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
OUTPUT_SETTING = "NVIDIA_CTK_CDI_OUTPUT_FILE_PATH"

_UNIT_FOLDERS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")


class Refresh:
    def __init__(self, host: Host) -> None:
        self._host = host
        # A masked unit is the site's decision, and counts as absent.
        self.units = [unit for unit in UNITS if self._is_installed(unit)]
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

    def enable(self) -> None:
        # Reloading systemd can take GPUs from running containers, and the node may not be drained.
        self._host.must(
            "systemctl", "enable", "--no-reload", *self.disabled, fix="Enable the units by hand, then run again."
        )

    def revive(self) -> None:
        """A driver install triggers the units so often that systemd gives up on them."""
        if self.available:
            self._host.run("systemctl", "reset-failed", *self.units, timeout=30)
            if UNITS[1] in self.units:
                self._host.run("systemctl", "start", "--no-block", UNITS[1], timeout=30)

    def _is_installed(self, unit: str) -> bool:
        if self._host.link(f"/etc/systemd/system/{unit}") == "/dev/null":
            return False
        return any(self._host.exists(f"{folder}/{unit}") for folder in _UNIT_FOLDERS)


def is_enabled(host: Host, unit: str) -> bool:
    return any(host.glob(f"{folder}/*.wants/{unit}") for folder in _UNIT_FOLDERS)
