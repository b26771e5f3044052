"""Every `rollout_*` variable: its default, its reader and its line in the manual."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from ...module_utils.findings import Waiver
from ...module_utils.node.components import MIRRORS
from ..matrix import read_date, read_waivers
from ..matrix.inputs import read_switch, read_text
from ..schedule.windows import Window
from . import values
from .gates import PrometheusGate, read_gates
from .values import Reader, as_given, mapping, one_of, seconds, texts
from .windows import read_windows

PREFIX = "rollout_"


def _variable(default: Any, read: Reader, doc: str, *, stored: bool = False) -> Any:
    """A `stored` variable shapes the plan and holds no secret, so snapshots and plans carry it."""
    metadata = {"read": read, "doc": doc, "stored": stored}
    if isinstance(default, (list, dict)):
        return field(default_factory=type(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def _waivers(value: Any, key: str) -> list[Waiver]:
    return read_waivers(values.structure(value))


def _pods_to_await(value: Any, key: str) -> dict[str, Any]:
    given = mapping("selector", "timeout")(value, key)
    return {
        "selector": read_text(given.get("selector"), f"{key}: selector"),
        "timeout": seconds(given.get("timeout", 3600), f"{key}: timeout"),
    }


@dataclass(frozen=True)
class FleetSettings:
    """One value for the whole run."""

    hosts: str = _variable("gpu_nodes", as_given, "Host pattern. Give it with `-e`.")
    cluster: bool = _variable(True, read_switch, "`false` for hosts in no cluster.", stored=True)
    kubeconfig: str | None = _variable(None, read_text, "Kubeconfig file. Unset: `KUBECONFIG`, then `~/.kube/config`.")
    kube_context: str | None = _variable(None, read_text, "Context. Unset: the current one.")
    kube_host: str = _variable("localhost", read_text, "Inventory host that has the kubeconfig, such as a bastion.")
    operator: Any = _variable(None, as_given, "GPU Operator version. Unset: leave it alone.", stored=True)
    operator_options: dict[str, Any] = _variable({}, mapping(), "Chart, namespace, monitoring: see gpu-stack.md.")
    mode: str | None = _variable(
        None, one_of("device_plugin", "dra"), "`device_plugin` or `dra`. Unset: keep.", stored=True
    )
    kubernetes: Any = _variable(None, as_given, "Kubernetes version to check against; never installed.", stored=True)
    addons: dict[str, Any] = _variable(
        {}, mapping(), 'Add-on versions to check against, such as `{cilium: "1.20"}`.', stored=True
    )
    max_unavailable: str = _variable(
        "10%",
        values.positive_count_or_percentage,
        "GPU nodes that may be out at once, whoever took them out.",
        stored=True,
    )
    max_failures: str = _variable(
        "0", values.count_or_percentage, "Failed or unreachable nodes after which the run goes on."
    )
    topology_label: str | None = _variable(None, read_text, "Node label that names a zone or rack.", stored=True)
    max_unavailable_per_topology: int = _variable(
        1, values.positive_count, "Nodes that may be out per value of that label.", stored=True
    )
    canary: bool = _variable(True, read_switch, "Start with one node per hardware and OS class.", stored=True)
    soak: int = _variable(0, seconds, "How long a canary must stay healthy before more nodes of its class start.")
    confirm: bool = _variable(False, read_switch, "Ask on the terminal before going past the canaries.")
    budget_timeout: int = _variable(600, seconds, "How long to wait for room when others have used up the budget.")
    job_timeout: int = _variable(
        3600, seconds, "The run ends when only jobs hold it up, and no node has started or ended for this long."
    )
    keep_cordons: bool = _variable(
        False, read_switch, "Nodes that still wait for a job when time runs out stay cordoned for the next run."
    )
    deadline: str | int | None = _variable(
        None,
        values.moment_or_seconds,
        "No node begins to change after this, and every wait ends: `2027-01-10T05:00Z`, or `4h` from the start.",
    )
    windows: list[Window] = _variable(
        [], read_windows, 'When nodes may change, such as `["Sat 22:00-06:00 Europe/Paris"]`. Unset: always.'
    )
    gates: list[PrometheusGate] = _variable(
        [], read_gates, "Prometheus queries that hold the run while they return anything: see maintenance.md."
    )
    skip_label: str = _variable(
        "rollout.gpufleet.io/skip", read_text, "A node with this label, unless `false`, is left alone.", stored=True
    )
    rollback_scope: str = _variable(
        "latest", one_of("latest", "each"), "`latest` undoes the newest rollout only, `each` every node's last change."
    )
    fail_on: str = _variable("error", one_of("error", "warning", "never"), "`error`, `warning` or `never`.")
    report_dir: str = _variable("rollout-report", read_text, "Folder for the reports, from the working directory.")
    as_of: date | None = _variable(None, read_date, "Date for end-of-life rules and waivers. Unset: today.")
    matrix_overlay: dict[str, Any] = _variable({}, mapping(), "Additions to the matrix: see matrix.md.", stored=True)
    snapshot: str | None = _variable(None, read_text, "Audit or plan from this `snapshot.json`. Give it with `-e`.")
    plan: str | None = _variable(None, read_text, "Carry out exactly this `plan.json`.")
    manifests: str | None = _variable(None, read_text, "File or folder of manifests for the cluster audit.")
    manifests_exclude: list[str] = _variable([], texts, "Glob patterns of manifests to leave out.")
    scan: bool = _variable(True, read_switch, "`false` leaves the cluster audit out of `audit` and `plan`.")
    scan_rules: Any = _variable(None, as_given, "A site's own rules: see cluster-audit.md.")
    selinux_metrics: list[str] = _variable([], texts, "URLs or saved files with SELinux conflict metrics.")
    selinux_policy: str = _variable(
        "none", one_of("none", "warn", "enforce"), "Whether `cluster_audit` applies its policy: `warn` or `enforce`."
    )
    matrix_feeds: dict[str, Any] = _variable(
        {}, mapping(), "The feeds that `refresh_matrix` reads, with a URL or file each. Unset: all. See matrix.md."
    )
    matrix_file: str = _variable("matrix-overlay.yml", read_text, "The file that `refresh_matrix` writes.")


@dataclass(frozen=True)
class NodeSettings:
    """May differ by group or host."""

    driver: Any = _variable(
        "auto", as_given, "Branch (`580`, `R580`), exact version, `auto`, `latest` or `keep`.", stored=True
    )
    driver_flavor: str = _variable(
        "auto", one_of("auto", "open", "proprietary"), "`open` or `proprietary` kernel modules.", stored=True
    )
    driver_source: str = _variable(
        "keep", one_of("keep", "nvidia", "distro"), "`nvidia`, or `distro` for Canonical's packages.", stored=True
    )
    driver_precompile: bool = _variable(True, read_switch, "`false` compiles the kernel module after the drain.")
    driver_modules: str = _variable(
        "auto", one_of("auto", "dkms", "prebuilt"), "`dkms`, or `prebuilt` for the vendor's signed ones.", stored=True
    )
    cdmm: bool | None = _variable(None, read_switch, "CDMM on Grace systems. Unset: keep.", stored=True)
    containerd: Any = _variable("auto", as_given, "Line, exact version, `auto`, `latest` or `keep`.", stored=True)
    containerd_source: str = _variable(
        "keep", one_of("keep", "distro", "docker", "tarball"), "`distro`, `docker` or `tarball`.", stored=True
    )
    containerd_checksum: str | None = _variable(None, read_text, "SHA-256 of the target's tarball.")
    containerd_migrate_config: bool = _variable(
        False, read_switch, "Move the config to the newest version that containerd reads.", stored=True
    )
    default_runtime: bool = _variable(False, read_switch, "Make `nvidia` containerd's default runtime.", stored=True)
    toolkit: Any = _variable("auto", as_given, "The same; never installed below 1.20.0.", stored=True)
    cuda: Any = _variable(None, as_given, "CUDA version to check against.", stored=True)
    sharing: dict[str, Any] | None = _variable(None, mapping(), "See gpu-stack.md. Unset: keep.", stored=True)
    waivers: list[Waiver] = _variable([], _waivers, "Findings that you accept: `{id, reason, until}`.", stored=True)
    node_name: str | None = _variable(
        None, read_text, "The host's Node. Unset: found by boot ID, then by name.", stored=True
    )
    repositories: dict[str, Any] = _variable({}, mapping(*MIRRORS), "Mirrors: see air-gaps.md.")
    package_names: dict[str, Any] = _variable({}, mapping(), "Overrides of the driver's package names.")
    pool: str | None = _variable(
        None, read_text, "The pool that the node belongs to. Unset: its GPU model.", stored=True
    )
    pool_max_unavailable: str | None = _variable(
        None,
        values.positive_count_or_percentage,
        "Nodes of its pool that may be out at once. Unset: `rollout_max_unavailable`, read against the pool's size.",
        stored=True,
    )
    priority: int = _variable(
        0, values.whole_number, "No node starts before all those with a lower number.", stored=True
    )
    evict_jobs: bool = _variable(
        False, read_switch, "Consent to evict jobs, which are otherwise awaited: see scheduling.md.", stored=True
    )
    evict_bare_pods: bool = _variable(
        False, read_switch, "Consent to evict pods that nothing will recreate.", stored=True
    )
    delete_emptydir_data: bool = _variable(
        False, read_switch, "Consent to lose the data of an emptyDir on disk.", stored=True
    )
    wait_for: dict[str, Any] | None = _variable(
        None, _pods_to_await, "Pods to let finish before the drain: `{selector: job=training, timeout: 6h}`."
    )
    drain_timeout: int = _variable(600, seconds, "How long a drain retries before the node is deferred.")
    reboot_timeout: int = _variable(1200, seconds, "How long a node may take to come back.")
    verify_timeout: int = _variable(300, seconds, "How long the checks, and then the release, wait for the GPUs.")
    lock_timeout: int = _variable(600, seconds, "How long to wait for a busy package manager.")
    auto_rollback: bool = _variable(True, read_switch, "`false` leaves a failed node as it is, cordoned.")
    keep_backups: int = _variable(2, values.positive_count, "Earlier states kept on each node.")
    maintenance: str | None = _variable(
        None, values.maintenance_name, "A name. Each node gets one drain with its hooks under it.", stored=True
    )
    node_duration: int | None = _variable(
        None, seconds, "How long a node takes, for the windows and the plan. Unset: estimated.", stored=True
    )
    before_drain: list[str] = _variable([], texts, "Task files to run before the drain, once the node has no job.")
    after_drain: list[str] = _variable([], texts, "Task files to run on the empty node, before our changes.")
    before_release: list[str] = _variable([], texts, "Task files to run after our checks, before the release.")
