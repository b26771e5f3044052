"""Every `rollout_*` variable: its default, its reader and its description in docs/variables.md."""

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
    """Declares a variable. A `stored` one shapes the plan and holds no secret, so snapshots and plans carry it."""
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

    hosts: str = _variable(
        "gpu_nodes", as_given, "The hosts to work on, as an Ansible host pattern. Give it with `-e`."
    )
    cluster: bool = _variable(
        True,
        read_switch,
        "Whether the hosts are Kubernetes nodes. With `false`, nothing is cordoned or drained, and no kubeconfig is"
        " needed.",
        stored=True,
    )
    kubeconfig: str | None = _variable(
        None,
        read_text,
        "The path of the cluster's kubeconfig, on `rollout_kube_host`. Unset: `KUBECONFIG`, then `~/.kube/config`.",
    )
    kube_context: str | None = _variable(None, read_text, "The kubeconfig context to use. Unset: the current context.")
    kube_host: str = _variable(
        "localhost",
        read_text,
        "The inventory host that has the kubeconfig and calls the Kubernetes API, such as a bastion.",
    )
    operator: Any = _variable(
        None,
        as_given,
        'The GPU Operator version to install or upgrade to, such as `"26.7"` or `26.7.3`. Unset: its version is not'
        " changed.",
        stored=True,
    )
    operator_options: dict[str, Any] = _variable(
        {},
        mapping(),
        "Options for the GPU Operator's Helm release, such as its chart, namespace, values and monitoring. See"
        " gpu-stack.md.",
    )
    mode: str | None = _variable(
        None,
        one_of("device_plugin", "dra"),
        "How pods get GPUs: `device_plugin`, or `dra` for Dynamic Resource Allocation. Unset: the mode is not"
        " changed. See gpu-stack.md.",
        stored=True,
    )
    kubernetes: Any = _variable(
        None,
        as_given,
        "The Kubernetes version that you plan to move to. Compatibility is checked against it, but Kubernetes is"
        " never upgraded. Unset: the cluster's version.",
        stored=True,
    )
    addons: dict[str, Any] = _variable(
        {},
        mapping(),
        'The add-on versions that you plan to move to, such as `{cilium: "1.20"}`. Compatibility is checked against'
        " them, but add-ons are never installed.",
        stored=True,
    )
    max_unavailable: str = _variable(
        "10%",
        values.positive_count_or_percentage,
        "How many of the cluster's GPU nodes may be cordoned or not Ready at once, as a number or a percentage."
        " Nodes that something else made unavailable count too.",
        stored=True,
    )
    max_failures: str = _variable(
        "0",
        values.count_or_percentage,
        "How many nodes may fail, be rolled back or become unreachable, as a number or a percentage. After one more,"
        " no further node starts.",
    )
    topology_label: str | None = _variable(
        None,
        read_text,
        "The Node label that names a node's zone or rack, such as `topology.kubernetes.io/zone`. Setting it turns on"
        " `rollout_max_unavailable_per_topology`.",
        stored=True,
    )
    max_unavailable_per_topology: int = _variable(
        1,
        values.positive_count,
        "How many GPU nodes with the same value of `rollout_topology_label` may be unavailable at once.",
        stored=True,
    )
    canary: bool = _variable(
        True,
        read_switch,
        "Upgrade one node of each node class (the same hardware and OS) first, as a canary. Each node that finishes"
        " then lets one more of its class run at once.",
        stored=True,
    )
    soak: int = _variable(
        0,
        seconds,
        "How long a canary, the first node of its class, must stay healthy before more nodes of that class start.",
    )
    confirm: bool = _variable(
        False,
        read_switch,
        "Ask on the terminal before the run goes on from the canaries to the other nodes. Without a terminal, the"
        " run stops there.",
    )
    budget_timeout: int = _variable(
        600,
        seconds,
        "How long the run waits when no node can start, because nodes that something else made unavailable have used"
        " up a max_unavailable limit. It waits as long for a Kubernetes API that does not answer.",
    )
    job_timeout: int = _variable(
        3600,
        seconds,
        "How long the run waits for jobs (pods that run to completion). It ends when only jobs hold it up, and no"
        " node has started or finished for this long.",
    )
    keep_cordons: bool = _variable(
        False,
        read_switch,
        "Leave the nodes that still wait for a job cordoned when `rollout_job_timeout` or `rollout_deadline` ends"
        " the run. They then get no new job before the next run.",
    )
    deadline: str | int | None = _variable(
        None,
        values.moment_or_seconds,
        "The time after which no node begins to change and every wait ends. Give a time (`2027-01-10T05:00Z`) or a"
        " duration from the start of the run (`4h`).",
    )
    windows: list[Window] = _variable(
        [],
        read_windows,
        'The maintenance windows in which nodes may change, such as `["Sat 22:00-06:00 Europe/Paris"]`. Unset: at'
        " any time. See maintenance.md.",
    )
    gates: list[PrometheusGate] = _variable(
        [],
        read_gates,
        "Prometheus queries, as `[{name, url, query}]`. No node starts while a query returns any series or fails."
        " See maintenance.md.",
    )
    skip_label: str = _variable(
        "rollout.gpufleet.io/skip",
        read_text,
        "The Node label that excludes a node from rollouts. Any value but `false` excludes it.",
        stored=True,
    )
    rollback_scope: str = _variable(
        "latest",
        one_of("latest", "each"),
        "What the `rollback` playbook undoes: `latest` is the newest rollout only, and `each` is every node's own"
        " last change.",
    )
    fail_on: str = _variable(
        "error",
        one_of("error", "warning", "never"),
        "The lowest severity of a finding that fails an audit: `error`, `warning` or `never`. With `warning`, `plan`"
        " also fails if it would leave any error or warning.",
    )
    report_dir: str = _variable(
        "rollout-report",
        read_text,
        "The directory on the controller for the reports, the snapshot and the plan. A relative path is from the"
        " working directory.",
    )
    as_of: date | None = _variable(
        None,
        read_date,
        "The date on which ends of life and the expiry of waivers are evaluated, such as `2027-03-31`. Unset: today.",
    )
    matrix_overlay: dict[str, Any] = _variable(
        {}, mapping(), "Your additions and corrections to the compatibility matrix. See matrix.md.", stored=True
    )
    snapshot: str | None = _variable(
        None,
        read_text,
        "The `snapshot.json` of an earlier run. `audit` and `plan` then read it instead of the nodes and the"
        " cluster. Give it with `-e`.",
    )
    plan: str | None = _variable(
        None,
        read_text,
        "The `plan.json` of an approved plan. The run carries out exactly that plan, and refuses it if the fleet has"
        " changed since. See upgrading.md.",
    )
    manifests: str | None = _variable(
        None,
        read_text,
        "A file or directory of Kubernetes manifests, which the cluster audit reads instead of a live cluster. See"
        " cluster-audit.md.",
    )
    manifests_exclude: list[str] = _variable(
        [], texts, "Glob patterns of the files and directories in `rollout_manifests` to leave out."
    )
    scan: bool = _variable(
        True,
        read_switch,
        "Whether `audit` and `plan` include the cluster audit, which finds the Kubernetes objects that an upgrade"
        " would break.",
    )
    scan_rules: Any = _variable(
        None,
        as_given,
        "Your own rules for the cluster audit, which add to the shipped rules or replace them. See cluster-audit.md.",
    )
    selinux_metrics: list[str] = _variable(
        [],
        texts,
        "URLs or saved files with the metrics of Kubernetes' SELinux warning controller, for the cluster audit. See"
        " cluster-audit.md.",
    )
    selinux_policy: str = _variable(
        "none",
        one_of("none", "warn", "enforce"),
        "With `warn` or `enforce`, the `cluster_audit` playbook applies its SELinux admission policy to the cluster"
        " in that mode. See cluster-audit.md.",
    )
    matrix_feeds: dict[str, Any] = _variable(
        {},
        mapping(),
        "The upstream feeds that `refresh_matrix` reads, each with its URL or file. Unset: every feed, from its"
        " public address. See matrix.md.",
    )
    matrix_file: str = _variable(
        "matrix-overlay.yml", read_text, "The file to which `refresh_matrix` writes its matrix overlay."
    )


@dataclass(frozen=True)
class NodeSettings:
    """May differ by group or host."""

    driver: Any = _variable(
        "auto",
        as_given,
        "The NVIDIA driver to install: a branch (`580` or `R580`), an exact version, or [`auto`, `latest` or"
        " `keep`](#target-versions).",
        stored=True,
    )
    driver_flavor: str = _variable(
        "auto",
        one_of("auto", "open", "proprietary"),
        "The driver's kernel modules: `open` or `proprietary`. `auto` chooses by the GPUs and the driver branch.",
        stored=True,
    )
    driver_source: str = _variable(
        "keep",
        one_of("keep", "nvidia", "distro"),
        "Where the driver's packages come from: `nvidia` is NVIDIA's repository, and `distro` is Canonical's"
        " packages. `keep` is `distro` on an Ubuntu node that has Canonical's driver, and otherwise `nvidia`.",
        stored=True,
    )
    driver_precompile: bool = _variable(
        True,
        read_switch,
        "Compile the driver's kernel module before the drain, while the node still serves. With `false`, it is"
        " compiled after the drain.",
    )
    driver_modules: str = _variable(
        "auto",
        one_of("auto", "dkms", "prebuilt"),
        "How the node gets the driver's kernel modules: `dkms` compiles them, and `prebuilt` installs the vendor's"
        " signed ones. See driver-packages.md.",
        stored=True,
    )
    cdmm: bool | None = _variable(
        None,
        read_switch,
        "On Grace systems, whether the driver manages GPU memory (CDMM) instead of the kernel (NUMA). Unset: the"
        " mode is not changed.",
        stored=True,
    )
    containerd: Any = _variable(
        "auto",
        as_given,
        'The containerd to install: a minor version (`"2.3"`), an exact version, or [`auto`, `latest` or'
        " `keep`](#target-versions).",
        stored=True,
    )
    containerd_source: str = _variable(
        "keep",
        one_of("keep", "distro", "docker", "tarball"),
        "Where containerd comes from: `distro` (the OS's package), `docker` (Docker's `containerd.io`) or `tarball`"
        " (upstream's release). `keep` is the node's present source. See containerd.md.",
        stored=True,
    )
    containerd_checksum: str | None = _variable(
        None,
        read_text,
        "The SHA-256 of the containerd tarball to install. Unset: it is read from the `.sha256sum` file beside the"
        " tarball.",
    )
    containerd_migrate_config: bool = _variable(
        False,
        read_switch,
        "Convert containerd's config files to the newest config version that the target containerd reads.",
        stored=True,
    )
    default_runtime: bool = _variable(
        False,
        read_switch,
        "Make `nvidia` containerd's default runtime, so that pods use it without a `runtimeClassName`.",
        stored=True,
    )
    toolkit: Any = _variable(
        "auto",
        as_given,
        'The NVIDIA Container Toolkit to install: a minor version (`"1.20"`), an exact version, or [`auto`, `latest`'
        " or `keep`](#target-versions). Versions below 1.20.0 are never installed.",
        stored=True,
    )
    cuda: Any = _variable(
        None,
        as_given,
        "The CUDA version that your workloads use. The driver and the GPUs are checked against it, but CUDA is never"
        " installed.",
        stored=True,
    )
    sharing: dict[str, Any] | None = _variable(
        None,
        mapping(),
        "How pods share the node's GPUs, by time-slicing or MIG. Unset: sharing is not changed. See gpu-stack.md.",
        stored=True,
    )
    waivers: list[Waiver] = _variable(
        [],
        _waivers,
        "The findings that you accept, as `[{id, reason, until}]`. `until` is the waiver's last day, and is"
        " optional. See findings.md.",
        stored=True,
    )
    node_name: str | None = _variable(
        None,
        read_text,
        "The name of the host's Kubernetes Node. Unset: the Node is found by its boot ID, then by the host's name.",
        stored=True,
    )
    repositories: dict[str, Any] = _variable(
        {},
        mapping(*MIRRORS),
        "Mirrors to use instead of the public package repositories and download sites. See air-gaps.md.",
    )
    package_names: dict[str, Any] = _variable(
        {},
        mapping(),
        "Other names for the driver's packages, for a mirror or a branch that names them differently. See"
        " driver-packages.md.",
    )
    pool: str | None = _variable(
        None,
        read_text,
        "The name of the node's pool, a set of nodes with its own `rollout_pool_max_unavailable`. Unset: the node's"
        " GPU model.",
        stored=True,
    )
    pool_max_unavailable: str | None = _variable(
        None,
        values.positive_count_or_percentage,
        "How many nodes of the node's `rollout_pool` may be unavailable at once, as a number or a percentage of the"
        " pool. Unset: `rollout_max_unavailable`, applied to the pool's size.",
        stored=True,
    )
    priority: int = _variable(
        0,
        values.whole_number,
        "The order of the nodes, lowest number first. No node starts until all those with a lower number have"
        " started or been deferred.",
        stored=True,
    )
    evict_jobs: bool = _variable(
        False,
        read_switch,
        "Let a drain evict jobs: GPU pods that run to completion, and pods annotated as not safe to evict. Otherwise"
        " the node waits for them to finish. See scheduling.md.",
        stored=True,
    )
    evict_bare_pods: bool = _variable(
        False,
        read_switch,
        "Let a drain evict pods that have no controller to create them again. Otherwise their node is deferred.",
        stored=True,
    )
    delete_emptydir_data: bool = _variable(
        False,
        read_switch,
        "Let a drain evict pods that have an emptyDir on disk, whose data is then lost. Otherwise their node is"
        " deferred.",
        stored=True,
    )
    wait_for: dict[str, Any] | None = _variable(
        None,
        _pods_to_await,
        "Pods that must finish before the drain, by label: `{selector: job=training, timeout: 6h}`. After `timeout`,"
        " which is 1h by default, the node is deferred.",
    )
    drain_timeout: int = _variable(600, seconds, "How long a drain retries its evictions before the node is deferred.")
    reboot_timeout: int = _variable(
        1200, seconds, "How long a node may take to come back from a reboot before it counts as failed."
    )
    verify_timeout: int = _variable(
        300,
        seconds,
        "How long each wait for the GPUs after a change may take: for the node's checks to pass, and for Kubernetes"
        " to advertise the GPUs before the uncordon.",
    )
    lock_timeout: int = _variable(
        600, seconds, "How long to wait for the package manager's lock while another process holds it."
    )
    auto_rollback: bool = _variable(
        True, read_switch, "Roll a node back when its upgrade fails. With `false`, the node stays as it is, cordoned."
    )
    keep_backups: int = _variable(
        2,
        values.positive_count,
        "How many earlier states, with their saved packages and files, each node keeps for rollbacks.",
    )
    maintenance: str | None = _variable(
        None,
        values.maintenance_name,
        'The name of a maintenance, such as `"2027-01"`. Each node is drained and runs its hooks once under that'
        " name, even if no version changes. See maintenance.md.",
        stored=True,
    )
    node_duration: int | None = _variable(
        None,
        seconds,
        "How long one node's upgrade is expected to take, for the plan's estimate and to fit nodes into"
        " `rollout_windows`. Unset: estimated from earlier upgrades.",
        stored=True,
    )
    before_drain: list[str] = _variable(
        [],
        texts,
        "Hooks (your own Ansible task files) to run on the node before its drain, once it has no job. See"
        " upgrading.md.",
    )
    after_drain: list[str] = _variable(
        [],
        texts,
        "Hooks (your own Ansible task files) to run on the drained node, before its components change. See"
        " upgrading.md.",
    )
    before_release: list[str] = _variable(
        [],
        texts,
        "Hooks (your own Ansible task files) to run after the node has passed its checks, before it is uncordoned."
        " See upgrading.md.",
    )
