"""Everything about a node in one document. A part that cannot be read is listed under `problems`."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any, Callable, TypeVar

from ..errors import RolloutError
from .components import COMPONENTS
from .fabric import is_partitioned
from .facts import (
    CdiFacts,
    GpuHolders,
    Health,
    KernelFacts,
    KubeletFacts,
    NodeFacts,
    OsFacts,
    Problem,
    RebootFacts,
)
from .gpus import GpuSurvey
from .health import cuda
from .health.baseline import load_baseline
from .health.reading import read_health
from .holders import gpu_holders
from .host import Host
from .journal.store import planned_rollout, public
from .journal.versions import load_journal
from .observe import Observer
from .reboot_requests import RebootRequests, reboot_requests
from .system import boot_id, cgroup_version, hostname, selinux_mode

SCHEMA = 1

_Part = TypeVar("_Part")

_NO_OS = OsFacts(id="unknown", version="", codename="", name="unknown", family="other", arch="", glibc=None)
_NO_KUBELET = KubeletFacts(running=False, runs_pods=False, endpoint=None, cgroup_driver=None)
_NO_CDI = CdiFacts(specs=[], duplicates=[], survives_reboot=False, current=False)


def node_facts(host: Host, is_root: bool = True) -> NodeFacts:
    node = Observer(host)
    system = node.system
    problems = [] if is_root else [Problem(component="node", message="Read without root. Use become: true.")]

    def read(component: str, what: str, part: Callable[[], _Part], fallback: _Part) -> _Part:
        try:
            return part()
        # A broken machine can raise anything, and an audit has to report on it all the same.
        except Exception as error:
            reason = str(error) if isinstance(error, (RolloutError, OSError)) else f"{type(error).__name__}: {error}"
            problems.append(Problem(component=component, message=f"Cannot read {what}: {reason}"))
            return fallback

    # Later parts build on these, and go on with the fallback.
    system.os = read("node", "the operating system", lambda: system.os, _NO_OS)
    system.kernel = read("node", "the kernels", lambda: system.kernel, KernelFacts(running="", next=None))
    system.survey = read("driver", "the GPUs", lambda: system.survey, GpuSurvey([]))
    if system.survey.hangs:
        problems.append(Problem(component="driver", message=str(system.survey.error)))
    packages = node.packages
    interrupted = read("node", "the installed packages", lambda: _interrupted(node), None)
    if interrupted is None:
        node.packages = None
    node.kubelet = read("node", "the kubelet's settings", lambda: node.kubelet, _NO_KUBELET)
    sections = {
        name: read(name, component.description, partial(component.read, node), component.unread)
        for name, component in COMPONENTS.items()
    }
    node.driver = sections["driver"]
    crio = None if any(problem["component"] == "containerd" for problem in problems) else node.runtimes[1]
    requests = read("node", "the requests for a reboot", lambda: reboot_requests(host), RebootRequests([]))
    found: Any = dict(
        schema=SCHEMA,
        hostname=read("node", "the host name", lambda: hostname(host), ""),
        boot_id=read("node", "the boot ID", lambda: boot_id(host), ""),
        os=system.os,
        kernel=system.kernel,
        cgroup_version=read("node", "the cgroup version", lambda: cgroup_version(host), 0),
        selinux=read("selinux", "the SELinux mode", lambda: selinux_mode(host), "enforcing"),
        secure_boot=read("node", "the Secure Boot state", lambda: system.secure_boot, None),
        package_manager=packages.name if packages else None,
        packages_interrupted=bool(interrupted),
        gpus=system.survey.gpus,
        gpu_holders=read(
            "node",
            "which processes have a GPU open",
            lambda: gpu_holders(host, system.survey),
            GpuHolders(listed=[], complete=False),
        ),
        nvswitch=read("node", "the NVSwitches", lambda: system.nvswitch, False),
        nvlink5=read("node", "the NVLink 5 ports", lambda: system.nvlink5, False),
        fabric_partitioned=read("node", "Fabric Manager's settings", lambda: is_partitioned(host), False),
        smi_unreadable=system.survey.unreadable,
        kubelet=node.kubelet,
        **sections,
        crio=crio,
        cdi=read("cdi", "the CDI specs", lambda: node.cdi, _NO_CDI),
        reboot=read("node", "whether a reboot is required", lambda: node.reboot, RebootFacts(owed=False, reasons=[])),
        reboot_requests=requests.reasons,
        journal=read("node", "the journal", lambda: public(load_journal(host).shown), None),
        problems=problems,
    )
    facts: NodeFacts = found
    if requests.unknown:
        facts["reboot_requests_unknown"] = requests.unknown
    if health := read("node", "the health of the GPUs and links", lambda: _health(node), None):
        facts["health"] = health
    if baseline := read("node", "the health baseline", lambda: load_baseline(host), None):
        facts["health_baseline"] = baseline
    # A damaged journal is among the problems already.
    with contextlib.suppress(RolloutError, OSError):
        facts["maintenance"] = load_journal(host).maintenance
        if planned := planned_rollout(host):
            facts["planned_rollout"] = planned
    if interrupted and packages:
        facts["broken_packages"] = sorted(name for name, item in packages.installed().items() if not item.complete)
    return facts


def _health(node: Observer) -> Health:
    host, survey = node.host, node.system.survey
    health = read_health(host, survey)
    # Reading loads no module, and does not wait a second time for a driver that hangs.
    if health["gpus"] and cuda.has_uvm_device(host) and (error := cuda.start_cuda(host, survey, copy=False).error):
        health["cuda_error"] = error
    return health


def _interrupted(node: Observer) -> bool:
    if node.packages is None:
        return False
    node.packages.installed()
    return node.packages.interrupted()
