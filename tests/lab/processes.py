"""A lab's background processes. Each lives in a cgroup of the lab, which is how they are found again after a crash."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

from .errors import wait_for

CGROUPS = Path("/sys/fs/cgroup")


def _parents() -> list[Path]:
    """Where a lab's cgroups go: one directory for each hierarchy."""
    if (CGROUPS / "cgroup.controllers").exists():
        # Version 2 gives no controllers to the children of a cgroup that has processes, as the caller's has.
        return [CGROUPS]
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = CGROUPS / (controllers.removeprefix("name=") or "unified")
        if hierarchy.is_dir():
            own = hierarchy / path.lstrip("/")
            found.append(own if own.is_dir() else hierarchy)
    return found


def _make(cgroup: Path) -> None:
    cgroup.mkdir(exist_ok=True)
    # A version 1 cpuset takes no process until it has CPUs and memory.
    if (cgroup / "tasks").exists() and (cgroup / "cpuset.cpus").exists():
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (cgroup / setting).write_text((cgroup.parent / setting).read_text())


def _pass_on_controllers(cgroup: Path) -> None:
    """Under version 2, let the children of this cgroup use the controllers that it has."""
    if (cgroup / "cgroup.controllers").exists():
        for controller in (cgroup / "cgroup.controllers").read_text().split():
            with contextlib.suppress(OSError):
                (cgroup / "cgroup.subtree_control").write_text(f"+{controller}")


def _below(cgroups: list[Path]) -> list[Path]:
    """These cgroups and their descendants, children first."""
    return [Path(directory) for cgroup in cgroups for directory, _, _ in os.walk(cgroup, topdown=False)]


class Processes:
    def __init__(self, directory: Path, cgroup: str) -> None:
        self._record = directory / "cgroups.json"
        self._logs = directory / "logs"
        self._cgroup = cgroup

    def create(self) -> None:
        self._logs.mkdir()
        roots = [parent / self._cgroup for parent in _parents()]
        self._record.write_text(json.dumps([str(root) for root in roots]))
        for root in roots:
            _make(root)
            _pass_on_controllers(root)

    def _cgroups(self, name: str) -> list[Path]:
        roots = json.loads(self._record.read_text() or "[]") if self._record.exists() else []
        return [Path(root, name) for root in roots]

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def joining(self, name: str, *argv: str | Path) -> list[str]:
        """A command line that runs argv in the cgroups of this name."""
        script = ""
        for cgroup in self._cgroups(name):
            _make(cgroup)
            script += f"echo $$ > {shlex.quote(str(cgroup / 'cgroup.procs'))} && "
        return ["sh", "-c", script + 'exec "$@"', "sh", *map(str, argv)]

    def start(self, name: str, *argv: str | Path, env: dict[str, str] | None = None, cwd: Path = Path("/")) -> None:
        """Start a program that outlives the caller, in the caller's network."""
        # It joins the cgroups before it detaches, so that at no moment is it out of reach of stop().
        command = self.joining(name, "setsid", "--fork", *argv)
        with self.log(name).open("ab") as log:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, cwd=cwd, check=True)

    def pids(self, name: str = "") -> set[int]:
        found: set[int] = set()
        for cgroup in _below(self._cgroups(name)):
            with contextlib.suppress(OSError):
                found.update(map(int, (cgroup / "cgroup.procs").read_text().split()))
        # The kernel shows processes of other PID namespaces as 0, which kill() takes for the caller's group.
        return found - {0}

    def cpu_seconds(self, name: str) -> float:
        """What all processes under this name have used, also those that have ended."""
        cgroups = self._cgroups(name)
        for cgroup in cgroups:
            if (cgroup / "cpuacct.usage").exists():
                return int((cgroup / "cpuacct.usage").read_text()) / 1e9
        return int((cgroups[0] / "cpu.stat").read_text().split()[1]) / 1e6

    def stop(self, name: str = "") -> None:
        """Kill what was started under this name, or everything, and remove its cgroups."""

        def gone() -> bool:
            for pid in sorted(self.pids(name)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for cgroup in _below(self._cgroups(name)):
                with contextlib.suppress(OSError):
                    # A frozen process does not die, and runc freezes containers while it updates them.
                    if (cgroup / "freezer.state").exists():
                        (cgroup / "freezer.state").write_text("THAWED")
                    cgroup.rmdir()
            return not _below(self._cgroups(name))

        wait_for(f"{name or 'the lab'} to stop", gone, timeout=60, interval=0.05)
