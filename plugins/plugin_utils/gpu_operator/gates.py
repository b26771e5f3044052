"""What must hold before the Operator is installed, upgraded or moved to the other mode."""

from __future__ import annotations

from ...module_utils.cluster.facts import ClusterNode
from ...module_utils.cluster.operator.facts import OperatorFacts, runs
from ...module_utils.cluster.operator.gpu_nodes import opts_out
from ...module_utils.cluster.operator.names import Mode
from ...module_utils.cluster.operator.owners import NAMES
from ...module_utils.cluster.operator.settings import keeps_cdi_off, reads_config_file
from ...module_utils.cluster.operator.values import lookup
from ...module_utils.findings import Finding, Severity, finding, unknown
from ...module_utils.phrases import some
from ...module_utils.version import find_version
from ..containerd.review import config_versions
from .context import OPERATOR, Context

_RUNTIMES = {"containerd": "containerd", "cri-o": "crio"}
_MAX_WORKLOADS = 200
_DROP_IN_THREAD = "https://github.com/NVIDIA/aicr/issues/1688"


def _runtime(context: Context, node: ClusterNode, after_roll: bool) -> dict[str, str]:
    selected = context.request.nodes.get(node["name"])
    if after_roll and selected and selected.containerd:
        return {"containerd": selected.containerd}
    name, _, text = node["runtime"].partition("://")
    version = find_version(text)
    return {_RUNTIMES[name]: version.text} if name in _RUNTIMES and version else {}


def _kubernetes(context: Context) -> str | None:
    version = find_version(context.request.cluster["kubernetes"])
    return version.text if version else None


def check_release(context: Context, facts: OperatorFacts) -> None:
    """Whether Helm may work on the release at all."""
    subject = f"Release/{facts['namespace']}/{facts['release']}" if facts["release"] else ""
    where = f"{facts['release']} --namespace {facts['namespace']}"
    status = facts["status"] or ""
    if facts["managed_by"] == "unknown":
        message = "The GPU Operator's Helm release and ConfigMaps cannot be read."
        context.report("gpu-operator-unreadable", message, "Grant access to Secrets and ConfigMaps.", subject)
    elif facts["managed_by"] != "helm":
        message = (
            f"The GPU Operator is deployed by {NAMES[facts['managed_by']]}, so this collection does not change its "
            "values."
        )
        context.report(
            "gpu-operator-managed-elsewhere", message, "Make this change in the tool that deploys it.", subject
        )
    elif status.startswith("pending") or status == "uninstalling":
        undo = f"helm rollback {facts['release']} {facts['revision']} --namespace {facts['namespace']}"
        can_roll_back = facts["revision"] and status != "uninstalling"
        context.report(
            "gpu-operator-release-pending",
            f"The Helm release is {status}: another Helm command is changing it, or one was killed halfway. "
            "Helm refuses every change until that is settled.",
            f"See `helm history {where}`. If no Helm command is running, run "
            f"`{undo if can_roll_back else f'helm uninstall {where}'}`, then run again.",
            subject,
        )
    if facts["both_modes"] and not facts["moving_to"]:
        message = "The cluster has both a ClusterPolicy and a GPUCluster, and the Operator serves neither."
        context.report("gpu-operator-both-modes", message, "Delete the one that you do not want.", subject)
    for name, wanted, found in (
        ("namespace", context.options.namespace, facts["namespace"]),
        ("release", context.options.release, facts["release"]),
    ):
        if wanted and found and wanted != found:
            message = (
                f"The {name} is set to {wanted}, but the installed Operator's is {found}. A cluster can have only "
                "one GPU Operator."
            )
            fix = f"Remove {name} from rollout_operator_options."
            context.report("gpu-operator-installed-elsewhere", message, fix, subject)


def check_kubernetes(context: Context, version: str) -> None:
    context.evaluate({OPERATOR: version, "kubernetes": _kubernetes(context)}, OPERATOR)


def check_driver_daemon_sets(context: Context, facts: OperatorFacts, version: str) -> None:
    """An NVIDIADriver's DaemonSet is deleted when the Operator computes another name or node pool for it.

    26.3 shortens Rocky's version in the name. 26.7 does so for RHEL, and makes its pools from a new node label.
    """
    old, new = find_version(facts["version"] or ""), find_version(version)
    has_rocky = any("rocky" in node["os_image"].lower() for node in context.gpu_nodes.values())
    minors = [(26, 3)] * has_rocky + [(26, 7)]
    if (
        facts["driver_crd"]
        and runs(facts, "driver")
        and old
        and new
        and any(old.parts < x <= new.parts for x in minors)
    ):
        context.report(
            "gpu-operator-replaces-driver-daemonsets",
            f"With NVIDIADriver resources, GPU Operator {version} can replace the driver pods of all nodes at once, "
            "even while its upgrades are held.",
            "Waive this finding, and run this upgrade step while no GPU pod is running.",
        )


def check_toolkit(context: Context, facts: OperatorFacts, version: str, toolkit: str) -> None:
    """Whether the chart's toolkit serves that version's device plugin."""
    if not keeps_cdi_off(facts, context.options.values):
        context.evaluate({OPERATOR: version, "toolkit": toolkit}, OPERATOR)


def check_runtimes(context: Context, version: str, after_roll: bool) -> None:
    """Every GPU node counts, whatever the inventory and --limit say: any pod that is created is of the new version."""
    for name, node in context.gpu_nodes.items():
        if runtime := _runtime(context, node, after_roll):
            context.evaluate({OPERATOR: version, **runtime}, OPERATOR, name)
        else:
            context.report(
                "gpu-operator-runtime-unknown",
                f"The node reports its runtime as {node['runtime'] or 'nothing'}, so whether GPU Operator {version} "
                "can run there is unknown.",
                "Bring the node up with containerd or CRI-O, or remove it from the cluster.",
                name,
                component="containerd",
            )


def writes_newest_drop_in(facts: OperatorFacts | None, values: object, toolkit: str | None) -> bool:
    """The toolkit pod gives its drop-in the version of `containerd config dump`, unless it reads the main file."""
    version, env = find_version(toolkit or ""), lookup(values, "toolkit.env")
    reads_file = bool(facts and facts["toolkit_reads_file"]) if env is None else reads_config_file(env)
    return not (version and (version.parts < (1, 18) or (reads_file and version.parts >= (1, 20))))


def drop_in_too_new(subject: str, path: str, containerd: object, is_ours: bool) -> Finding:
    message = (
        f"The Operator's toolkit would write a version 4 drop-in beside {path}, which is older. "
        f"containerd {containerd} does not start with that."
    )
    fix = (
        "Run gpufleet.rollout.upgrade with rollout_containerd_migrate_config: true."
        if is_ours
        else "Have the file's owner write it at version 4, or give the Operator's toolkit, 1.20.0 or later, "
        "RUNTIME_CONFIG_SOURCE=file in toolkit.env."
    )
    return finding("toolkit-drop-in-too-new", "error", "toolkit", subject, message, fix, _DROP_IN_THREAD)


def check_toolkit_drop_in(context: Context, facts: OperatorFacts, toolkit: str | None, after_roll: bool) -> None:
    if toolkit is None or not writes_newest_drop_in(facts, context.options.values, toolkit):
        return
    for name, node in context.request.nodes.items():
        runtime = find_version(_runtime(context, context.gpu_nodes[name], after_roll).get("containerd", ""))
        containerd = node.facts["containerd"] if node.facts else None
        if runtime is None or runtime.parts < (2, 3) or not containerd or (after_roll and node.migrates):
            continue
        has_pod = not opts_out(context.gpu_nodes[name]["labels"], "toolkit")
        if has_pod and containerd["config_files"] and config_versions(containerd)[0] < 4:
            path = containerd["config_files"][0]["path"]
            context.add(drop_in_too_new(name, path, runtime, containerd.get("owner", "host") == "host"))


def check_dra(context: Context, version: str | None, chart_driver: str | None, after_roll: bool) -> None:
    if not context.options.experimental_dra:
        message = "DRA mode is experimental, and not for production."
        fix = "To try it, set experimental_dra: true in rollout_operator_options."
        context.report("dra-needs-opt-in", message, fix, component="mode")
    context.evaluate({"mode": "dra", OPERATOR: version, "kubernetes": _kubernetes(context)}, "mode")
    for name, node in context.gpu_nodes.items():
        driver = node_driver(context, name, chart_driver, after_roll)
        context.evaluate({"mode": "dra", "driver": driver, **_runtime(context, node, after_roll)}, "mode", name)
        if driver is None:
            message = "The node's driver version is unknown, and DRA mode needs 580 or later."
            context.add(unknown("dra-driver-unknown", "driver", name, message, "Add the node to the inventory."))


def node_driver(context: Context, name: str, chart_driver: str | None, after_roll: bool) -> str | None:
    node, labels = context.request.nodes.get(name), context.gpu_nodes[name]["labels"]
    is_own = (node and node.host_driver) or opts_out(labels, "driver")
    candidates = (
        node.driver if node and after_roll else None,
        None if is_own else chart_driver,
        node.facts["driver"]["loaded"] if node and node.facts else None,
        labels.get("nvidia.com/cuda.driver-version.full"),
    )
    return next((text for text in candidates if text and find_version(text)), None)


def check_workloads(context: Context, facts: OperatorFacts, target: Mode) -> None:
    workloads = facts["workloads"]
    if workloads is None:
        message = (
            "The workloads that the new mode would not serve were not read. They will be checked before anything "
            "changes."
        )
        context.add(unknown("mode-workloads-unknown", "mode", "", message, "Plan against the live cluster."))
        return
    asks, instead = (
        ("nvidia.com resources", "a ResourceClaim") if target == "dra" else ("a GPU claim", "nvidia.com/gpu")
    )
    fix = f"Rewrite it to ask for {instead}, or set accept_unserved_workloads: true in rollout_operator_options."
    severity: Severity = "warning" if context.options.accept_unserved_workloads else "error"
    for index, name in enumerate(workloads[:_MAX_WORKLOADS], 1):
        rest = f" So do {some(workloads[index:])}." if index == _MAX_WORKLOADS and workloads[index:] else ""
        message = (
            f"It asks for {asks}, which {target} mode does not serve. Its pods are evicted and lose their emptyDir "
            "data, and new ones stay Pending."
        )
        context.report("mode-leaves-workload-unserved", message + rest, fix, name, severity, "mode")
