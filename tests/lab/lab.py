"""One lab: its life cycle, and the ways to run things in it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from . import conda, host, images, inventory, network
from .control_plane import CONTROLLER_MANAGER_PORT, ControlPlane
from .errors import LabError, call, wait_for
from .kinds import KINDS, Kind
from .node import Node
from .packages import repositories
from .packages.stock import STANDARD, Stock
from .processes import Processes

CHECKOUT = Path(__file__).resolve().parents[2]
LABS = Path(os.environ.get("LAB_STATE", "/var/lib/gpufleet-lab"))

DEFAULT_NODES = dict.fromkeys(("gpu1", "gpu2", "gpu3"), "outdated")
LAB_FAULTS = {"repository-down": "the repositories refuse connections", "api-server-down": "the API server is killed"}

Result = subprocess.CompletedProcess[str]
NODE_NAME = r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?"


def _kind(name: str, kind: str | Kind) -> Kind:
    if not re.fullmatch(NODE_NAME, name):
        raise LabError(f"{name!r} cannot name a node. Use up to 40 small letters, digits and hyphens.")
    if isinstance(kind, str) and kind not in KINDS:
        raise LabError(f"There is no node kind {kind!r}. The kinds are: {', '.join(KINDS)}.")
    return KINDS[kind] if isinstance(kind, str) else kind


def prepare_machine(*, for_nodes: bool) -> None:
    """Check that this machine can run a lab, and install the packages that it lacks."""
    if reason := host.obstacle():
        raise LabError(reason)
    host.install(host.CONTROL_PLANE_NEEDS | (host.NODE_NEEDS if for_nodes else {}))


class Lab:
    """A handle on the lab of this name. All state is on disk, so any process can make one."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or os.environ.get("LAB") or "default"
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", self.name):
            raise LabError(f"{self.name!r} cannot name a lab. Use up to 40 letters, digits, hyphens and underscores.")
        self.directory = LABS / self.name
        self.namespace = f"gpufleet-{self.name}"
        self.processes = Processes(self.directory, self.namespace)
        self.control_plane = ControlPlane(self.directory, self.processes)
        self.kubeconfig = self.control_plane.kubeconfig
        self.inventory = self.directory / "inventory.yml"
        # What the repositories' web server offers.
        self.served = self.directory / "www"

    def up(
        self,
        nodes: Mapping[str, str | Kind] | None = None,
        *,
        cluster: bool = True,
        api_only: bool = False,
        workloads: bool | None = None,
        python39: bool = False,
        stock: Stock = STANDARD,
        kubernetes: str = conda.KUBERNETES[-1],
        variables: dict[str, object] | None = None,
        **named: str,
    ) -> Lab:
        """Replace whatever runs under this name with a fresh lab, and return when all of it is ready.

        Nodes are given as name="kind". With none, there are three outdated ones, which run the workloads.
        `variables` replace the inventory's standard `rollout_*` variables.
        """
        wanted = {**(nodes or {}), **named}
        if not wanted and not api_only:
            wanted, workloads = DEFAULT_NODES, workloads is not False
        kinds = {name: _kind(name, kind) for name, kind in wanted.items()}
        prepare_machine(for_nodes=bool(kinds))
        conda.kubernetes(kubernetes)
        for software in dict.fromkeys(kind.software for kind in kinds.values()):
            images.layers(software, stock)
        self.down()
        LABS.mkdir(parents=True, exist_ok=True)
        self.directory.mkdir(0o700)
        self.processes.create()
        network.create(self.namespace)
        self.inventory.write_text("gpu_nodes: {}\n")
        if cluster:
            with self.network():
                self.control_plane.start(kubernetes, real_nodes=bool(kinds))
        if kinds:
            self._boot_nodes(kinds, stock, cluster=cluster, python39=python39)
            variables = inventory.standard_variables() if variables is None else variables
            self.inventory.write_text(inventory.render(list(map(self.node, kinds)), variables, python39=python39))
        if cluster and workloads:
            self.start_workloads()
        return self

    @property
    def _binaries(self) -> Path:
        return conda.kubernetes(self.control_plane.version)

    def start_workloads(self) -> None:
        self.kubectl("apply", "--filename", Path(__file__).with_name("workloads.yml"))
        self.kubectl("wait", "--for=jsonpath={.status.readyReplicas}=3", "--timeout=180s", "deployment/web")
        self.kubectl("rollout", "status", "--timeout=180s", "deployment/inference")

    def _boot_nodes(self, kinds: dict[str, Kind], stock: Stock, *, cluster: bool, python39: bool) -> None:
        repositories.lay_out([kind.software for kind in kinds.values()], self.served, stock)
        self.fault("repository-down", on=False)
        kubeconfig, kubelet = self.kubeconfig if cluster else None, self._binaries / "kubelet"
        for number, (name, kind) in enumerate(kinds.items(), 1):
            self.node(name).create(kind, number, stock, kubeconfig, kubelet, python39=python39)
        for node in self.nodes:
            node.wait_until_up()
            if kinds[node.name].files:
                node.check_containerd()
        self.wait_until_ready(*(node.name for node in self.nodes if node.record["joins"]))

    def wait_until_ready(self, *names: str) -> None:
        """Wait until these nodes are Ready since their last boot, and offer their GPUs."""

        def is_ready(node: Node, boot_id: str) -> bool:
            found = json.loads(self.control_plane.get(f"/api/v1/nodes/{node.name}") or "{}")
            status = found.get("status", {})
            offered = [count for name, count in status.get("allocatable", {}).items() if name.startswith("nvidia.com/")]
            return (
                any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", []))
                and status["nodeInfo"]["bootID"] == boot_id
                and not any("not-ready" in taint["key"] for taint in found["spec"].get("taints", []))
                and (not node.record["offers_gpus"] or any(count != "0" for count in offered))
            )

        with self.network():
            for node in map(self.node, names):
                wait_for(f"{node.name} to be Ready with its GPUs", partial(is_ready, node, node.boot_id()))

    def down(self) -> None:
        """Remove every process, cgroup, namespace and file of this lab. Its mounts end with its processes."""
        for connection in self.directory.glob("ssh/*"):
            call("ssh", "-O", "exit", "-S", connection, "node", check=False)
        self.processes.stop()
        network.remove(self.namespace)
        if self.directory.exists():
            shutil.rmtree(self.directory)

    def node(self, name: str) -> Node:
        return Node(name, self.directory, self.namespace, self.processes)

    @property
    def nodes(self) -> list[Node]:
        return [self.node(directory.name) for directory in sorted(self.directory.glob("nodes/*"))]

    def fault(self, name: str, *, on: bool = True) -> None:
        """Switch one of LAB_FAULTS on or off."""
        if name == "api-server-down":
            self.stop_api_server() if on else self.restart_api_server()
        elif name == "repository-down":
            self.processes.stop("repositories")
            if not on:
                server = ("http.server", "--directory", self.served, "--bind", network.GATEWAY, str(repositories.PORT))
                with self.network():
                    self.processes.start("repositories", sys.executable, "-m", *server)
                wait_for("the repositories", lambda: self.run("ss", "-Hltn", f"sport {repositories.PORT}").stdout)
        else:
            raise LabError(f"A lab has no fault {name!r}, only {' and '.join(LAB_FAULTS)}. Name a node for the others.")

    def network(self) -> AbstractContextManager[None]:
        """Move the calling thread into the lab's network, for clients that run in this process."""
        return network.inside(self.namespace)

    def environment(self, extra: dict[str, str] | None = None) -> dict[str, str]:
        """The caller's environment, pointed at this lab."""
        # Nothing in the lab can reach a proxy.
        inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        venv = CHECKOUT / ".venv"
        directories = [Path(sys.executable).parent, venv / "bin", self._binaries, os.environ.get("PATH", os.defpath)]
        defaults = {"ANSIBLE_COLLECTIONS_PATH": str(venv / "collections"), "ANSIBLE_PIPELINING": "true"}
        own = {
            "LAB": self.name,
            "PATH": os.pathsep.join(map(str, dict.fromkeys(directories))),
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
            "ANSIBLE_INVENTORY": str(self.inventory),
            # Labs share addresses, so they must not share SSH connections.
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.directory / "ssh"),
        }
        return defaults | inherited | own | (extra or {})

    def run(self, *argv: str | Path, check: bool = False, env: dict[str, str] | None = None, **options: Any) -> Result:
        """Run a program as `tests/lab/run` does, and capture its output. env adds to the environment."""
        with self.network():
            return call(*argv, check=check, env=self.environment(env), **options)

    def popen(self, *argv: str | Path, env: dict[str, str] | None = None, **options: Any) -> subprocess.Popen[str]:
        """Start a program in the lab, with the options of subprocess.Popen."""
        options = {"stdin": subprocess.DEVNULL, "text": True} | options
        # Tests send these signals, and under nohup or in the background they would be ignored.
        argv = ("env", "--default-signal=HUP,INT", *argv)
        with self.network():
            return subprocess.Popen([str(word) for word in argv], env=self.environment(env), **options)

    def playbook_command(self, playbook: str | Path, *args: str, **extra_vars: Any) -> list[str]:
        """The command line for a playbook: a path, a full name, or a short one such as `upgrade`."""
        name = str(playbook)
        if re.fullmatch(r"\w+", name):
            name = f"gpufleet.rollout.{name}"
        return ["ansible-playbook", name, *args, *(["-e", json.dumps(extra_vars, default=str)] if extra_vars else [])]

    def playbook(self, playbook: str | Path, *args: str, **extra_vars: Any) -> Result:
        """Run a playbook from the lab's directory, where its reports land. The caller checks the exit code."""
        if Path(playbook).is_file():
            playbook = Path(playbook).resolve()
        return self.run(*self.playbook_command(playbook, *args, **extra_vars), cwd=self.directory)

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
