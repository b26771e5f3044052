"""containerd's systemd unit: verified restarts, and the open-file limit."""

from __future__ import annotations

import re
import time

from ...errors import RolloutError
from ..facts import ContainerdFacts
from ..host import Host
from .config_files import Config
from .cri import Cri
from .daemon import UNIT, Daemon, system_daemon

# Under /run, since a reboot restarts the daemon too.
RESTART_REQUIRED = "/run/gpufleet-rollout.containerd-restart"
KUBELET_STOPPED = "/run/gpufleet-rollout.kubelet-stopped"
LIMITS = f"/etc/systemd/system/{UNIT}.d/10-gpufleet-rollout-limits.conf"
START_TIMEOUT = 120

_LOOK = f"Look at `journalctl -u {UNIT}` on the node."


def limit_at_risk(facts: ContainerdFacts, source: str) -> str | None:
    """The open-file limit that a new unit would lower. From 2.0 the stock unit sets none, so containers get 1024."""
    limit = facts.get("open_file_limit")
    keeps_unit = facts["source"] == "tarball" and source in ("keep", "tarball")
    return None if keeps_unit or not limit or limit.startswith("1024:") else limit


def limits_text(limit: str) -> str:
    return (
        "# Containers inherit this limit. gpufleet.rollout kept it when containerd's own unit was replaced.\n"
        f"[Service]\nLimitNOFILE={limit}\n"
    )


def systemctl(host: Host, *arguments: str) -> None:
    host.must("systemctl", *arguments, fix=_LOOK)


def stop_kubelet(host: Host) -> None:
    """Stops the kubelet until `restart_and_verify` starts it again."""
    if host.run("systemctl", "is-active", "--quiet", "kubelet.service").ok:
        host.write(KUBELET_STOPPED, "")
        systemctl(host, "stop", "kubelet.service")


def restart_and_verify(host: Host, timeout: int = START_TIMEOUT) -> None:
    """Restart containerd on its present unit, binary and config, and wait until CRI serves."""
    systemctl(host, "daemon-reload")
    host.run("systemctl", "reset-failed", UNIT)
    deadline = time.monotonic() + timeout
    started = host.run("systemctl", "restart", UNIT, timeout=timeout)
    daemon = system_daemon(host)
    if daemon is None:
        raise RolloutError("containerd is not installed.", "Install containerd, then run again.")
    problem = _wait_for_cri(host, daemon, deadline) if started.ok else f"It does not start: {_last_log_line(host)}"
    if problem:
        cause = Config(host, daemon.config_path).secrets.scrub(problem)
        raise RolloutError(f"containerd does not serve CRI. {cause.rstrip('. ')}.", _LOOK)
    host.remove(RESTART_REQUIRED)
    if host.exists(KUBELET_STOPPED):
        systemctl(host, "start", "kubelet.service")
        host.remove(KUBELET_STOPPED)


def _wait_for_cri(host: Host, daemon: Daemon, deadline: float) -> str | None:
    """Returns None once CRI serves, or why it does not. The unit stays active even if the CRI plugin fails to load."""
    cri = Cri(host, daemon.socket)
    while not cri.is_serving():
        if failure := _plugin_failure(host, daemon):
            return failure
        if time.monotonic() > deadline:
            return f"It did not answer in time: {_last_log_line(host)}"
        time.sleep(0.2)
    return None


def _plugin_failure(host: Host, daemon: Daemon) -> str | None:
    listing = daemon.ctr(host, "plugins", "list", "--detailed")
    plugins = [
        text for text in listing.stdout.split("Type:") if re.search(r"^\s*io\.containerd\.cri\.|ID:\s+cri\b", text)
    ]
    if listing.ok and not any(re.search(r"ID:\s+cri\b", text) for text in plugins):
        return "Its CRI plugin is disabled"
    errors = [match[1] for text in plugins if (match := re.search(r"Message:\s+(.*)", text))]
    return f"Its CRI plugin failed to load: {errors[0]}" if errors else None


def _last_log_line(host: Host) -> str:
    lines = host.run("journalctl", "--unit", UNIT, "--lines", "40", "--output", "cat", "--no-pager").stdout.splitlines()
    relevant = [line for line in lines if re.search(r"^containerd: |level=(fatal|error)|^panic: ", line)]
    return (relevant or lines or ["it logged nothing"])[-1]
