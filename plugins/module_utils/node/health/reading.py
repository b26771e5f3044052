"""One reading of a node's health. It changes nothing, and disturbs no workload."""

from __future__ import annotations

from ..fabric import is_partitioned
from ..facts import GpuHealth, Health
from ..gpus import KILLED, SMI_TIMEOUT, VERSION_FILE, GpuSurvey, describe_unreadable, run_smi
from ..host import Host
from .gpudirect import unloaded_at_boot
from .rdma import rdma_ports
from .smi_report import parse_nvlinks, parse_report
from .xids import fatal_xids

_NOT_SUPPORTED = 3


def read_health(host: Host, survey: GpuSurvey) -> Health:
    health = Health(gpus=[], ports=rdma_ports(host), xids=[], unloaded_modules={}, unreadable=[])
    if not host.exists(VERSION_FILE):
        return health
    health["unloaded_modules"] = unloaded_at_boot(host)
    try:
        health["xids"] = fatal_xids(host)
    except OSError as error:
        health["unreadable"].append(f"The kernel's log cannot be searched for Xid errors: {error}.")
    # GPUs that do not answer are reported by the `gpus` check.
    if survey.answering and not survey.hangs:
        health["gpus"] = _gpus(host, survey, health["unreadable"])
    return health


def _gpus(host: Host, survey: GpuSurvey, unreadable: list[str]) -> list[GpuHealth]:
    # One lost GPU would fail a query of all.
    selection = ("-i", ",".join(survey.indexes)) if survey.failure else ()
    output = run_smi(host, "-q", *selection)
    if output.rc in KILLED:
        unreadable.append(f"`nvidia-smi -q` did not answer within {SMI_TIMEOUT} s.")
        return []
    gpus, unread = parse_report(output.stdout)
    if silent := [address for address in survey.indexes if all(gpu["address"] != address for gpu in gpus)]:
        unreadable.append(f"`nvidia-smi -q` exited with {output.rc} and has no report on {', '.join(silent)}.")
    # MIG mode switches NVLink off, and in a partitioned fabric the links come and go with the workloads.
    linked = [gpu["uuid"] for gpu in survey.answering if gpu["mig_mode"] != "enabled"]
    if linked and not is_partitioned(host):
        output = run_smi(host, "nvlink", "-s", *selection)
        # A GPU that does not support NVLink has no links, which is a loss if it had some.
        if output.ok or output.rc == _NOT_SUPPORTED:
            links, lines = parse_nvlinks(output.stdout if output.ok else "")
            unread += lines
            for gpu in gpus:
                gpu["nvlinks"] = links.get(gpu["uuid"], 0) if gpu["uuid"] in linked else None
        else:
            unreadable.append(f"`nvidia-smi nvlink -s` exited with {output.rc}: {output.tail}")
    if unread:
        unreadable.append(describe_unreadable(unread))
    return gpus
