"""The state of systemd's units. Nothing here changes one."""

from __future__ import annotations

from .host import Host

_DIRS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")


def unit_text(host: Host, unit: str) -> str | None:
    """The unit's file and its drop-ins, or None where it is absent or masked."""
    path = next((f"{directory}/{unit}" for directory in _DIRS if host.exists(f"{directory}/{unit}")), None)
    if path is None or _is_masked(host, unit):
        return None
    drop_ins = [file for directory in _DIRS for file in host.glob(f"{directory}/{unit}.d/*.conf")]
    return "\n".join(host.read(file) or "" for file in [path, *drop_ins])


def is_enabled(host: Host, unit: str) -> bool:
    return not _is_masked(host, unit) and any(host.glob(f"{directory}/*.wants/{unit}") for directory in _DIRS)


def is_active(host: Host, unit: str) -> bool:
    return host.run("systemctl", "is-active", "--quiet", unit, timeout=30).ok


def systemd_property(host: Host, name: str, *unit: str) -> str:
    """A property of a unit, or without one of systemd itself."""
    return host.run("systemctl", "show", f"--property={name}", "--value", *unit, timeout=30).stdout.strip()


def _is_masked(host: Host, unit: str) -> bool:
    return host.link(f"/etc/systemd/system/{unit}") == "/dev/null"
