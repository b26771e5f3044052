"""The loop beside the lab. It plays the Operator, Node Feature Discovery, and each node's operands."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from . import Operator
from .api import NODES, PODS, Api
from .machines import RealMachine
from .objects import DRA_PLUGIN, Json, is_ready, labels, name, uid
from .operands import Operands
from .paper import PRETEND_GPUS, PretendMachine
from .reconciler import HAS_GPU, SYSTEM, Reconciler

__all__ = ["DRA_PLUGIN", "Controller"]

_PERIOD_SECONDS = 0.15


def _attempt(step: Callable[[], None]) -> None:
    try:
        step()
    except Exception:  # Nodes reboot and objects vanish under it. It tries again, as any controller does.
        traceback.print_exc(limit=-2)
        time.sleep(0.5)


class Controller:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._api = Api(operator.lab.control_plane)
        self._reconciler = Reconciler(self._api, self._pull)
        self._real = {node.name: RealMachine(node) for node in operator.lab.nodes}
        self._operands: dict[str, Operands] = {}
        # A node that restarts containerd must not hold up the others.
        self._threads = ThreadPoolExecutor(8)
        self._busy: dict[str, Future[None]] = {}

    def run(self) -> None:
        while True:
            _attempt(self._step)
            time.sleep(_PERIOD_SECONDS)

    def _step(self) -> None:
        broken = self._operator.broken.read_text().split() if self._operator.broken.exists() else []
        for node in self._api.list(NODES):
            if uid(node) not in self._operands:
                self._discover(node)
            if uid(node) in self._operands and (uid(node) not in self._busy or self._busy[uid(node)].done()):
                self._busy[uid(node)] = self._threads.submit(_attempt, partial(self._serve, uid(node), broken))
        self._reconciler.step(broken)

    def _discover(self, node: Json) -> None:
        machine: RealMachine | PretendMachine | None = self._real.get(name(node))
        if PRETEND_GPUS in labels(node):
            machine = PretendMachine(self._api, node, self._operator.lab.directory / "paper")
        if machine and is_ready(node):
            if machine.gpus():
                found = {HAS_GPU: "true", **dict(zip(SYSTEM, machine.system(), strict=True))}
                self._api.mark(node, "labels", {key: found[key] for key in found.keys() - labels(node).keys()})
            self._operands[uid(node)] = Operands(self._api, machine)

    def _serve(self, identity: str, broken: list[str]) -> None:
        for node in self._api.list(NODES):
            if uid(node) == identity:
                pods = [pod for pod in self._api.list(PODS) if pod["spec"].get("nodeName") == name(node)]
                self._operands[identity].step(node, pods, broken)

    def _pull(self, images: set[str]) -> None:
        for machine in self._real.values():
            machine.pull(images)
