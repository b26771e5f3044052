"""One lab: its life cycle, and the ways to run things in it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from . import conda, host, network
from .control_plane import CONTROLLER_MANAGER_PORT, ControlPlane
from .errors import LabError, call
from .processes import Processes

CHECKOUT = Path(__file__).resolve().parents[2]
LABS = Path(os.environ.get("LAB_STATE", "/var/lib/gpufleet-lab"))

Result = subprocess.CompletedProcess[str]


class Lab:
    """A handle on the lab of this name. All state is on disk, so any process can make one."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or os.environ.get("LAB") or "default"
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", self.name):
            raise LabError(f"{self.name!r} cannot name a lab. Use up to 40 letters, digits, hyphens and underscores.")
        self.folder = LABS / self.name
        self.namespace = f"gpufleet-{self.name}"
        self.processes = Processes(self.folder, self.namespace)
        self.control_plane = ControlPlane(self.folder, self.processes)
        self.kubeconfig = self.control_plane.kubeconfig
        self.inventory = self.folder / "inventory.yml"

    def up(self, *, api_only: bool = False) -> Lab:
        """Replace whatever runs under this name with a fresh lab."""
        if reason := host.obstacle():
            raise LabError(reason)
        host.install(host.CONTROL_PLANE_NEEDS)
        conda.kubernetes()
        self.down()
        LABS.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(0o700)
        self.processes.create()
        network.create(self.namespace)
        self.inventory.write_text("gpu_nodes: {}\n")
        with self.network():
            self.control_plane.start(real_nodes=not api_only)
        return self

    def down(self) -> None:
        """Remove every process, cgroup, namespace and file of this lab. Its mounts end with its processes."""
        self.processes.stop()
        network.remove(self.namespace)
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def network(self) -> AbstractContextManager[None]:
        """Move the calling thread into the lab's network, for clients that run in this process."""
        return network.inside(self.namespace)

    def environment(self, extra: dict[str, str] | None = None) -> dict[str, str]:
        """The caller's environment, pointed at this lab."""
        # Nothing in the lab can reach a proxy.
        inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        venv = CHECKOUT / ".venv"
        folders = [Path(sys.executable).parent, venv / "bin", conda.kubernetes(), os.environ.get("PATH", os.defpath)]
        defaults = {"ANSIBLE_COLLECTIONS_PATH": str(venv / "collections"), "ANSIBLE_PIPELINING": "true"}
        own = {
            "LAB": self.name,
            "PATH": os.pathsep.join(map(str, dict.fromkeys(folders))),
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl-cache"),
            "ANSIBLE_INVENTORY": str(self.inventory),
            # Labs share addresses, so they must not share SSH connections.
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.folder / "ssh"),
        }
        return defaults | inherited | own | (extra or {})

    def run(self, *argv: str | Path, check: bool = False, env: dict[str, str] | None = None, **options: Any) -> Result:
        """Run a program as `tests/lab/run` does, and capture its output. env adds to the environment."""
        with self.network():
            return call(*argv, check=check, env=self.environment(env), **options)

    def popen(self, *argv: str | Path, env: dict[str, str] | None = None, **options: Any) -> subprocess.Popen[str]:
        """Start a program in the lab, with the options of subprocess.Popen."""
        options = {"stdin": subprocess.DEVNULL, "text": True} | options
        with self.network():
            return subprocess.Popen([str(word) for word in argv], env=self.environment(env), **options)

    def playbook_command(self, playbook: str | Path, *args: str, **extra_vars: Any) -> list[str]:
        """The command line for a playbook: a path, a full name, or a short one such as `upgrade`."""
        name = str(playbook)
        if re.fullmatch(r"\w+", name):
            name = f"gpufleet.rollout.{name}"
        return ["ansible-playbook", name, *args, *(["-e", json.dumps(extra_vars, default=str)] if extra_vars else [])]

    def playbook(self, playbook: str | Path, *args: str, **extra_vars: Any) -> Result:
        """Run a playbook from the lab's folder, where its reports land. The caller judges the exit code."""
        if Path(playbook).is_file():
            playbook = Path(playbook).resolve()
        return self.run(*self.playbook_command(playbook, *args, **extra_vars), cwd=self.folder)

    def kubectl(self, *args: str | Path, check: bool = True, **options: Any) -> Result:
        return self.run("kubectl", *args, check=check, **options)

    def get(self, *args: str) -> Any:
        """What `kubectl get` finds, parsed."""
        return json.loads(self.kubectl("get", *args, "--output=json").stdout)

    def apply(self, *objects: dict[str, Any]) -> None:
        self.kubectl("apply", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def controller_manager_metrics(self) -> str:
        with self.network():
            metrics = self.control_plane.get("/metrics", CONTROLLER_MANAGER_PORT)
        if metrics is None:
            raise LabError("The controller manager does not answer.")
        return metrics

    def stop_api_server(self) -> None:
        self.control_plane.stop_api_server()

    def start_api_server(self) -> None:
        with self.network():
            self.control_plane.start_api_server()

    def restart_api_server(self) -> None:
        """Kill the API server, and return when a new one is ready."""
        self.stop_api_server()
        self.start_api_server()
