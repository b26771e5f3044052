"""Reads a node's facts. Each part is read when first asked for, and at most once."""

from __future__ import annotations

from functools import cached_property

from .cdi.state import CdiState
from .containerd import runtime_facts
from .driver import driver_facts, reboot_facts
from .facts import CdiFacts, ContainerdFacts, CrioFacts, DriverFacts, KubeletFacts, RebootFacts, ToolkitFacts
from .host import Host
from .kubelet import kubelet_facts
from .packages import PackageManager, package_manager
from .runtime import Runtime, describe_runtime
from .system import System
from .toolkit import toolkit_facts


class Observer:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.system = System(host)

    @cached_property
    def packages(self) -> PackageManager | None:
        return package_manager(self.host, self.system.os)

    @cached_property
    def kubelet(self) -> KubeletFacts:
        return kubelet_facts(self.host)

    @cached_property
    def driver(self) -> DriverFacts:
        return driver_facts(self.host, self.packages, self.system)

    @cached_property
    def reboot(self) -> RebootFacts:
        return reboot_facts(self.host, self.system, self.driver)

    @cached_property
    def toolkit(self) -> ToolkitFacts:
        return toolkit_facts(self.host, self.packages)

    @cached_property
    def runtimes(self) -> tuple[ContainerdFacts | None, CrioFacts | None]:
        return runtime_facts(self.host, self.packages, self.kubelet)

    @property
    def containerd(self) -> ContainerdFacts | None:
        return self.runtimes[0]

    @cached_property
    def runtime(self) -> Runtime | None:
        return describe_runtime(self.host, *self.runtimes)

    @cached_property
    def cdi(self) -> CdiFacts:
        return CdiState(self.host, self.system.survey).facts()
