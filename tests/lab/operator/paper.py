"""A node that is only a Node object: its machine, and its kubelet."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path

from .api import NODES, Api
from .handshake import POD, Requests
from .objects import DRIVER, TOOLKIT, Json, app, env, is_ending, is_ready, labels, name, pod_path, uid
from .reconciler import DAEMON_SETS
from .releases import numbers, release_of, version_of
from .sharing import Partition

PRETEND_GPUS = "lab.example.test/gpus"
# The versions on the host. Without these labels, it has whichever of the two the Operator has no DaemonSet for.
HOST_DRIVER, HOST_TOOLKIT = "lab.example.test/host-driver", "lab.example.test/host-toolkit"
_BACK_OFF_SECONDS = 1.0
_NO_HOOK = (
    "failed to create containerd task: OCI runtime create failed: error running createContainer hook: "
    "exit status 3, stderr: No help topic for 'disable-device-node-modification'"
)


def _status(pod: Json, phase: str, state: Json, restarts: int = 0, among: str = "containers") -> Json:
    """The status of a pod whose containers, or init containers, are all in this state."""
    ready = phase == "Running" and "running" in state

    def each(key: str, now: Json, count: int, *, is_up: bool) -> list[Json]:
        return [
            {"name": c["name"], "image": c["image"], "imageID": "", "ready": is_up, "restartCount": count, "state": now}
            for c in pod["spec"].get(key, ())
        ]

    if among == "containers":
        init = each("initContainers", {"terminated": {"exitCode": 0, "reason": "Completed"}}, 0, is_up=True)
        main = each(among, state, restarts, is_up=ready)
    else:
        init = each(among, state, restarts, is_up=False)
        main = each("containers", {"waiting": {"reason": "PodInitializing"}}, 0, is_up=False)
    conditions = [{"type": "Ready", "status": str(ready)}]
    return {"phase": phase, "conditions": conditions, "initContainerStatuses": init, "containerStatuses": main}


class PretendMachine:
    def __init__(self, api: Api, node: Json, state: Path) -> None:
        self._api = api
        self._node = node
        self._pods: list[Json] = []
        self._state = state
        self._partition: Partition = [None] * int(labels(node)[PRETEND_GPUS])
        self._plugin: Json | None = None
        self._serves_claims = False
        self._written: dict[str, Json] = {}
        self._restarts: Counter[tuple[str, str]] = Counter()
        self._failed_at: dict[str, float] = {}

    @property
    def _directory(self) -> Path:
        """Stands for /run, so a new bootID in the Node's status is a reboot."""
        return self._state / f"{uid(self._node)}-{self._node['status']['nodeInfo']['bootID']}"

    def run(self, node: Json, pods: list[Json], broken: list[str]) -> Path | None:
        """Be the kubelet for a moment. Return the directory of the pods' requests, or None while the node is down."""
        self._node, self._pods = node, pods
        if not is_ready(node):
            return None
        self._directory.mkdir(parents=True, exist_ok=True)
        for pod in pods:
            if is_ending(pod):
                self._end(pod)
            elif POD in env(pod):
                status = self._operand_status(pod)
                # What a test has written over a status stays, until there is news.
                if status != self._written.get(uid(pod)):
                    self._api.patch(f"{pod_path(pod)}/status", {"status": status})
                    self._written[uid(pod)] = status
            elif pod["status"]["phase"] == "Pending":
                self._api.patch(f"{pod_path(pod)}/status", {"status": self._workload_status(pod, broken)})
        return self._directory

    def _end(self, pod: Json) -> None:
        requests = Requests(self._directory / uid(pod))
        if not requests.running:
            self._api.delete(pod_path(pod), gracePeriodSeconds=0, preconditions={"uid": uid(pod)})
        elif not requests.has_asked("stop"):
            requests.ask("stop")

    def _operand_status(self, pod: Json) -> Json:
        requests = Requests(self._directory / uid(pod))
        for request, among, phase in (("init", "initContainers", "Pending"), ("start", "containers", "Running")):
            if POD not in env(pod, among):
                continue
            if not requests.has_asked(request):
                requests.ask(request)
            key, failure = (uid(pod), request), requests.answer_to(request)
            if (
                failure
                and time.monotonic() > self._failed_at.setdefault(uid(pod), time.monotonic()) + _BACK_OFF_SECONDS
            ):
                del self._failed_at[uid(pod)]
                self._restarts[key] += 1
                requests.ask(request)
            if failure:
                waiting = {"reason": "CrashLoopBackOff", "message": failure}
                return _status(pod, phase, {"waiting": waiting}, self._restarts[key], among)
            if failure is None:
                if self._restarts[key]:
                    return self._written[uid(pod)]
                state = {"running": {}} if request == "init" else {"waiting": {"reason": "ContainerCreating"}}
                return _status(pod, "Pending", state, 0, among)
        return _status(pod, "Running", {"running": {}}, self._restarts[uid(pod), "start"])

    def _workload_status(self, pod: Json, broken: list[str]) -> Json:
        words = [word for c in pod["spec"]["containers"] for word in (*c.get("command", ()), *c.get("args", ()))]
        if pod["spec"]["restartPolicy"] != "Never" or "nvidia-smi" not in " ".join(words):
            return _status(pod, "Running", {"running": {}})
        ending = {"exitCode": 0, "reason": "Completed"}
        if not (self._plugin or self._serves_claims):
            ending = {"exitCode": 127, "reason": "Error", "message": "nvidia-smi: not found"}
        elif f"containers-v{release_of(self._plugin or pod)}" in broken or self._lacks_hook():
            ending = {"exitCode": 128, "reason": "StartError", "message": _NO_HOOK}
        return _status(pod, "Failed" if ending["exitCode"] else "Succeeded", {"terminated": ending})

    def _lacks_hook(self) -> bool:
        if not self._plugin or env(self._plugin).get("CDI_ENABLED") != "true":
            return False
        toolkit = labels(self._node).get(HOST_TOOLKIT, "1.20")
        if "NVIDIA_CDI_HOOK_PATH" in env(self._plugin):
            toolkit = self._read("toolkit") or toolkit
        return numbers(version_of(self._plugin, "devicePlugin")) >= (0, 18) and numbers(toolkit) < (1, 18)

    def _read(self, file: str) -> str:
        return (self._directory / file).read_text() if (self._directory / file).exists() else ""

    def _is_on_host(self, label: str, daemon_set: str) -> bool:
        present = [*map(name, self._api.list(DAEMON_SETS)), *map(app, self._pods)]
        return label in labels(self._node) or daemon_set not in present

    def gpus(self) -> int:
        return len(self._partition)

    def runtime(self) -> str:
        return str(self._node["status"]["nodeInfo"]["containerRuntimeVersion"])

    def system(self) -> tuple[str, str]:
        return "ubuntu", "24.04"

    def has_host_driver(self) -> bool:
        return self._is_on_host(HOST_DRIVER, DRIVER)

    def has_host_toolkit(self) -> bool:
        return self._is_on_host(HOST_TOOLKIT, TOOLKIT)

    def loaded_driver(self) -> str:
        return self._read("driver")

    def start_driver(self, version: str, pid: str) -> None:
        (self._directory / "driver").write_text(version)

    def remove_driver_root(self) -> None:
        """There is none."""

    def unload_driver(self) -> None:
        (self._directory / "driver").unlink(missing_ok=True)

    def start_toolkit(self, version: str, settings: dict[str, str], pid: str) -> None:
        (self._directory / "toolkit").write_text(version)

    def stop_toolkit(self, version: str, settings: dict[str, str]) -> None:
        """Its programs stay."""

    def layout(self) -> Partition:
        return self._partition

    def partition(self, wanted: Partition) -> bool:
        self._partition = wanted
        return True

    def start_plugin(self, pod: Json, config: Json) -> None:
        counts: Counter[str] = Counter()
        for profiles in self._partition:
            is_mixed = profiles is not None and config["flags"]["migStrategy"] == "mixed"
            for profile in [""] if profiles is None else profiles:
                counts[f"nvidia.com/mig-{profile}" if is_mixed else "nvidia.com/gpu"] += 1
        for item in config.get("sharing", {}).get("timeSlicing", {}).get("resources", ()):
            counts[item["name"]] *= item["replicas"]
        self._plugin = pod
        self._offer(counts)

    def stop_plugin(self) -> None:
        self._plugin = None
        self._offer(Counter())

    def _offer(self, counts: Counter[str]) -> None:
        path = f"{NODES}/{name(self._node)}/status"
        # Like the kubelet, this never drops a resource that it once had.
        known = [key for key in self._api.get(path)["status"]["capacity"] if key.startswith("nvidia.com/")]
        if offered := {key: str(counts[key]) for key in (*known, *counts)}:
            self._api.patch(path, {"status": {"capacity": offered, "allocatable": offered}})

    def run_dra_plugin(self, *, on: bool) -> None:
        self._serves_claims = on
