"""What the operands' pods do on one node. It goes by each pod's image and variables, never by the ClusterPolicy.

The order of their starts follows the init containers in assets/ of NVIDIA/gpu-operator. The traps are the real ones:
a MIG `success` stays until the manager has reacted, nobody is evicted for a MIG change, and an edit of the plugin
config that is in use goes unnoticed.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from . import driver_manager, sharing
from .api import Api, log
from .handshake import POD, Failure, Requests
from .machines import RealMachine
from .objects import (
    DIGEST,
    DRA_PLUGIN,
    DRIVER,
    MIG_MANAGER,
    PLUGIN,
    TOOLKIT,
    VALIDATOR,
    Json,
    app,
    env,
    is_ending,
    labels,
    name,
    uid,
    uses_gpu,
)
from .paper import PretendMachine
from .reconciler import REACTION_SECONDS
from .releases import release_of, version_of

_SLICES = "/apis/resource.k8s.io/v1/resourceslices"


class Operands:
    def __init__(self, api: Api, machine: RealMachine | PretendMachine) -> None:
        self.api = api
        self.machine = machine
        self.node: Json = {}
        self.pods: list[Json] = []
        self.operands: list[Json] = []
        self._directory = Path()
        self._broken: list[str] = []
        # By app, the pods whose work is in effect.
        self._running: dict[str, Json] = {}
        self._inits: dict[str, Iterator[None]] = {}
        self._done: dict[str, object] = {}
        self._layouts_applied = 0

    def step(self, node: Json, pods: list[Json], broken: list[str]) -> None:
        self.node, self.pods, self._broken = node, pods, broken
        self.operands = [pod for pod in pods if POD in env(pod)]
        if not (directory := self.machine.run(node, pods, broken)):
            return
        if directory != self._directory:
            self._directory, self._inits, self._done = directory, {}, {}
            self._running = {app(pod): pod for path in directory.iterdir() if (pod := Requests(path).running)}
        self._stop_ended()
        for pod in self.operands:
            requests = self._requests(pod)
            if not is_ending(pod) and requests.is_waiting("init"):
                self._init(pod, requests)
            elif not is_ending(pod) and requests.is_waiting("start"):
                self._start(pod, requests)
        self._partition()
        self._serve()
        self._publish()

    def label(self, wanted: dict[str, str]) -> None:
        self.api.patch(f"/api/v1/nodes/{name(self.node)}", {"metadata": {"labels": wanted}})

    @property
    def driver_digest(self) -> str | None:
        """What the loaded driver was made from, if a pod has loaded it."""
        path = self._directory / "driver.state"
        return path.read_text() if path.exists() else None

    def unload_driver(self) -> None:
        if self._is_driver_held():
            raise Failure("failed to unload the module nvidia: resource temporarily unavailable")
        self.machine.unload_driver()
        (self._directory / "driver.state").unlink(missing_ok=True)

    def _is_driver_held(self) -> bool:
        is_used = any(uses_gpu(pod) and pod["status"]["phase"] == "Running" for pod in self.pods)
        return is_used or bool(self._running.keys() & {PLUGIN, MIG_MANAGER, DRA_PLUGIN})

    def _requests(self, pod: Json) -> Requests:
        return Requests(self._directory / uid(pod))

    def _has(self, wanted: str) -> bool:
        return any(app(pod) == wanted and not is_ending(pod) for pod in self.operands)

    def _stop_ended(self) -> None:
        listed = {uid(pod): pod for pod in self.operands}
        had_driver = DRIVER in self._running
        for key, pod in list(self._running.items()):
            requests = self._requests(pod)
            cleans_up = key in (DRIVER, TOOLKIT)
            if uid(pod) not in listed or (requests.has_asked("stop") if cleans_up else is_ending(listed[uid(pod)])):
                if key == DRIVER:
                    self.machine.remove_driver_root()
                elif key == TOOLKIT:
                    self.machine.stop_toolkit(version_of(pod, "toolkit"), env(pod))
                requests.running = None
                del self._running[key]
        # A driver that is in use outlives its pod. The next pod's manager has to deal with it.
        is_left = DRIVER not in self._running and (had_driver or not self._has(DRIVER))
        if is_left and self.driver_digest is not None and not self._is_driver_held():
            self.unload_driver()
        for requests in map(self._requests, self.operands):
            if requests.is_waiting("stop") and not requests.running:
                requests.answer("stop")

    def _init(self, pod: Json, requests: Requests) -> None:
        if uid(pod) not in self._inits:
            self._inits[uid(pod)] = driver_manager.manage(self, pod) if app(pod) == DRIVER else self._validate(pod)
        work = self._inits.pop(uid(pod))
        try:
            next(work)
        except StopIteration:
            requests.answer("init")
        except Failure as failure:
            requests.answer("init", str(failure))
        else:
            self._inits[uid(pod)] = work

    def _validate(self, pod: Json) -> Iterator[None]:
        def may_start() -> bool:
            if DRIVER not in self._running and (self._has(DRIVER) or not self.machine.has_host_driver()):
                return False
            if app(pod) in (TOOLKIT, DRA_PLUGIN):
                return True
            if TOOLKIT not in self._running and (self._has(TOOLKIT) or not self.machine.has_host_toolkit()):
                return False
            if app(pod) == VALIDATOR:
                return PLUGIN in self._running or not self._has(PLUGIN)
            # The others wait for a file that the validator writes.
            return self._has(VALIDATOR)

        while not may_start():
            yield

    def _start(self, pod: Json, requests: Requests) -> None:
        try:
            if app(pod) == DRIVER:
                self._start_driver(pod, requests.pid)
            elif app(pod) == TOOLKIT:
                self.machine.start_toolkit(version_of(pod, "toolkit"), env(pod), requests.pid)
        except Failure as failure:
            requests.answer("start", str(failure))
            return
        requests.running = self._running[app(pod)] = pod
        log("started", app(pod), pod["spec"]["containers"][0]["image"], "on", name(self.node), self.machine.runtime())
        requests.answer("start")

    def _start_driver(self, pod: Json, pid: str) -> None:
        version = version_of(pod, "driver")
        if any(f"driver-{version}".startswith(word) for word in self._broken if word.startswith("driver-")):
            raise Failure("modprobe: ERROR: could not insert 'nvidia': Exec format error")
        if self.machine.loaded_driver() not in ("", version):
            self.unload_driver()
        self.machine.start_driver(version, pid)
        (self._directory / "driver.state").write_text(env(pod).get(DIGEST, ""))

    def _partition(self) -> None:
        pod, layout = self._running.get(MIG_MANAGER), labels(self.node).get("nvidia.com/mig.config")
        if pod and layout and self._done.get("mig") != (uid(pod), layout):
            wanted = sharing.partition(self.api, pod, layout, self.machine.gpus())
            is_done = wanted is not None and sharing.is_same(wanted, self.machine.layout())
            if not is_done:
                time.sleep(REACTION_SECONDS)
                self.label({"nvidia.com/mig.config.state": "pending"})
                is_done = wanted is not None and self.machine.partition(wanted)
                self._layouts_applied += 1
            self.label({"nvidia.com/mig.config.state": "success" if is_done else "failed"})
            self._done["mig"] = uid(pod), layout

    def _serve(self) -> None:
        pod, key = self._running.get(PLUGIN), labels(self.node).get("nvidia.com/device-plugin.config")
        if pod and f"v{release_of(pod)}" in self._broken:
            pod = None
        state = (uid(pod), key, self._layouts_applied) if pod else ()
        if self._done.get("plugin") != state:
            if pod:
                self.machine.start_plugin(pod, sharing.plugin_config(self.api, pod, key))
            else:
                self.machine.stop_plugin()
            self._done["plugin"] = state

    def _publish(self) -> None:
        pod, node = None if "dra" in self._broken else self._running.get(DRA_PLUGIN), name(self.node)
        if self._done.get("dra", "") != (state := uid(pod) if pod else ""):
            self.machine.run_dra_plugin(on=bool(pod))
            self._done["dra"] = state
        # A kubelet that starts removes its node's slices.
        if pod and not any(name(item) == f"{node}-gpus" for item in self.api.list(_SLICES)):
            kind = {"type": {"string": "gpu"}}
            devices = [{"name": f"gpu-{index}", "attributes": kind} for index in range(self.machine.gpus())]
            pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": devices}
            head = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": f"{node}-gpus"}}
            self.api.apply(_SLICES, head | {"spec": spec})
