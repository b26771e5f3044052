"""What is wrong with one node, apart from the versions that are evaluated against the matrix."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...module_utils.findings import Finding, finding, unknown
from ...module_utils.node.components import COMPONENTS, facts_of
from ...module_utils.node.fabric import is_healthy
from ...module_utils.node.facts import NodeFacts
from ...module_utils.node.gpus import UNREADABLE_FIX, describe_unreadable
from ...module_utils.version import find_version
from ..containerd.faults import NO_RUNTIME, present_faults
from ..containerd.review import ConfigReview, review_config
from ..fleet import Fleet, Node

RUN_UPGRADE = "Run gpufleet.rollout.upgrade."
_SEE_PODS = "Check the node's pods in the GPU Operator's namespace."
SEE_STATUS = "Run gpufleet.rollout.status to see the rollout's progress."


def has_mismatch(facts: NodeFacts) -> bool:
    driver = facts["driver"]
    return len({driver["loaded"], driver["on_disk"], driver["libraries"]} - {None}) > 1


def review_containerd(node: Node, version: str | None, configure: bool, migrate: bool = False) -> ConfigReview | None:
    """Reviews the node's config as containerd of that version would read it."""
    containerd, target = node.known["containerd"], find_version(version or "")
    if containerd is None or target is None:
        return None
    settings = node.settings
    return review_config(
        containerd,
        target,
        node.known["kubelet"]["cgroup_driver"],
        settings.default_runtime,
        settings.containerd_migrate_config or migrate,
        settings.containerd_source,
        configure,
    )


def identity_findings(fleet: Fleet, node: Node) -> Iterator[Finding]:
    """Reasons to doubt that this host is one of this cluster's GPU nodes. No waiver covers them."""
    facts, host = node.known, node.host
    if not facts["gpus"]:
        fix = "Take the host out of the inventory group, or check that its GPUs are on the PCI bus."
        yield finding("node-has-no-gpu", "error", "node", host, "The host has no NVIDIA GPU.", fix)
    if fleet.cluster is None:
        return
    server = fleet.cluster["server"]
    if node.k8s_node is None:
        message = f"The cluster at {server} has no Node for this host."
        fix = "Check the kubeconfig and context, set rollout_node_name, or use rollout_cluster: false."
        yield finding("node-not-in-cluster", "error", "node", host, message, fix)
    elif not (node.matches_k8s_node or _is_rejoining(node) or has_stale_boot_id(fleet, node)):
        message = f"The Node of this name at {server} has a different boot ID from the host, so it is not this machine."
        fix = "Point rollout_kubeconfig and rollout_kube_context at the cluster that these hosts belong to."
        yield finding("node-of-another-cluster", "error", "node", host, message, fix)


def has_stale_boot_id(fleet: Fleet, node: Node) -> bool:
    """Whether the Node has an old boot ID only because its kubelet has been down since a reboot.

    That is assumed only if other hosts confirm that this is the right cluster.
    """
    is_down = node.k8s_node is not None and not node.k8s_node["ready"]
    return is_down and not node.matches_k8s_node and not _is_rejoining(node) and fleet.is_right_cluster


def _is_rejoining(node: Node) -> bool:
    """Whether a rollout has rebooted the node, so that its kubelet may not have reported the new boot ID yet."""
    journal = node.known["journal"]
    return node.cordoned_by_us and journal is not None and journal["state"] in ("changing", "restoring")


def node_findings(node: Node, live_holder: str = "") -> Iterator[Finding]:
    facts, host = node.known, node.host
    for problem in facts["problems"]:
        fix = "Fix the cause, then run again."
        yield unknown("node-unreadable", problem["component"], host, problem["message"], fix)
    for name in COMPONENTS:
        if name not in facts:
            message = f"The snapshot is from a release that did not read {COMPONENTS[name].description}."
            yield unknown("node-unreadable", name, host, message, "Take a new snapshot.")
    if facts["gpus"]:
        yield from _driver(facts, host, node.from_operator)
        yield from _toolkit(facts, host, node.from_operator)
        yield from _cdi(facts, host)
        yield from _containerd_config(node)
    if node.k8s_node and not node.k8s_node["ready"]:
        message = "The Node is not Ready, so it counts against rollout_max_unavailable."
        yield finding("node-not-ready", "warning", "node", host, message, "Read `journalctl -u kubelet` on the node.")
    yield from _runtime(facts, host)
    yield from _pins(facts, host)
    yield from _unfinished(node, live_holder)


def _driver(facts: NodeFacts, host: str, from_operator: Collection[str]) -> Iterator[Finding]:
    driver = facts["driver"]

    def error(id: str, message: str, fix: str = RUN_UPGRADE) -> Finding:
        return finding(id, "error", "driver", host, message, fix)

    if driver["owner"] == "none" and "driver" in from_operator:
        yield error("driver-missing", "The GPU Operator's driver pod provides no driver at present.", _SEE_PODS)
    elif driver["owner"] == "none":
        fix = "If the GPU Operator is not to provide it, set rollout_driver and upgrade."
        yield error("driver-missing", "No NVIDIA driver is installed.", fix if from_operator else RUN_UPGRADE)
    elif has_mismatch(facts):
        loaded, on_disk, libraries = (driver["loaded"], driver["on_disk"], driver["libraries"])
        yield error(
            "driver-mismatch",
            f"The driver's kernel module and libraries have different versions: loaded {loaded or 'none'}, on disk "
            f"{on_disk or 'none'}, "
            f"libraries {libraries or 'none'}. New GPU containers may fail to start.",
        )
    elif driver["loaded"] is None:
        yield error("driver-not-loaded", "The driver is installed but not loaded.", "Read `dmesg`, then upgrade.")
    else:
        yield from _smi(facts, host)
    if driver["owner"] == "packages" and not driver["in_lockstep"]:
        yield error("driver-packages-out-of-step", "The driver's packages are not all at one version.")
    if driver["owner"] == "packages" and driver["missing_packages"]:
        yield error("driver-packages-missing", f"This hardware also needs {', '.join(driver['missing_packages'])}.")
    partitioned = facts.get("fabric_partitioned", False)
    if broken := [
        gpu["fabric"] for gpu in facts["gpus"] if gpu["fabric"] and not is_healthy(gpu["fabric"], partitioned)
    ]:
        message = f"The NVLink fabric is {broken[0]}, so CUDA cannot start."
        yield error("driver-fabric-not-ready", message, "Read Fabric Manager's log.")
    if driver["owner"] == "runfile":
        message = "The driver came from a .run installer, so gpufleet.rollout does not change it."
        fix = "To move to packages, drain the node, run nvidia-uninstall, then upgrade."
        yield finding("driver-from-runfile", "warning", "driver", host, message, fix)


def _smi(facts: NodeFacts, host: str) -> Iterator[Finding]:
    failure, gpus = facts["driver"]["smi_error"], facts["gpus"]
    lost = [gpu for gpu in gpus if "error" in gpu]
    if lines := facts.get("smi_unreadable"):
        yield unknown("driver-output-unreadable", "driver", host, describe_unreadable(lines), UNREADABLE_FIX)
        failure = None if failure == describe_unreadable(lines) else failure
    if lost:
        names = ", ".join(gpu["address"] for gpu in lost)
        message = f"{len(lost)} of {len(gpus)} GPUs do not answer: {names}. {lost[0]['error']}"
        fix = "Read `dmesg` on the node for Xid errors. A GPU that fell off the bus needs a power cycle."
        yield finding("node-gpu-lost", "error", "node", host, message, fix)
    elif failure:
        message = f"nvidia-smi fails: {failure}"
        yield finding("driver-not-working", "error", "driver", host, message, "Read `dmesg` on the node.")


def _toolkit(facts: NodeFacts, host: str, from_operator: Collection[str]) -> Iterator[Finding]:
    toolkit = facts["toolkit"]
    if toolkit["owner"] == "none" and "toolkit" in from_operator:
        message = "The GPU Operator's toolkit pod has not installed the Container Toolkit."
        yield finding("toolkit-missing", "error", "toolkit", host, message, _SEE_PODS)
    elif toolkit["owner"] == "none":
        yield finding("toolkit-missing", "error", "toolkit", host, "No Container Toolkit is installed.", RUN_UPGRADE)
    elif toolkit["owner"] == "packages" and not toolkit["in_lockstep"]:
        message = "The toolkit's four packages are not all installed at one version."
        yield finding("toolkit-packages-out-of-step", "error", "toolkit", host, message, RUN_UPGRADE)


def _cdi(facts: NodeFacts, host: str) -> Iterator[Finding]:
    cdi = facts["cdi"]
    if not cdi["specs"] and facts["toolkit"]["owner"] != "operator":
        message = "There is no CDI spec. Without CDI, a systemd reload can take GPUs from running containers."
        yield finding("cdi-missing", "warning", "cdi", host, message, RUN_UPGRADE)
    if cdi.get("refresh_failed"):
        message = "nvidia-cdi-refresh.service failed when the node booted, so the CDI spec will not survive a reboot."
        fix = "Read `journalctl -b -u nvidia-cdi-refresh.service` on the node. An upgrade does not fix this."
        yield finding("cdi-refresh-failed", "warning", "cdi", host, message, fix)
    elif cdi["specs"] and not cdi["survives_reboot"] and facts["toolkit"]["owner"] == "packages":
        message = "The CDI spec will be lost at the next reboot, because no service generates it at boot."
        yield finding("cdi-lost-at-reboot", "warning", "cdi", host, message, RUN_UPGRADE)
    for spec in cdi["specs"]:
        if spec["stale"]:
            yield finding("cdi-stale", "error", "cdi", host, f"{spec['path']}: {spec['stale'][0]}", RUN_UPGRADE)
    if cdi["duplicates"]:
        message = f"More than one CDI spec defines the GPUs: {', '.join(cdi['duplicates'])}."
        yield finding(
            "cdi-duplicate", "warning", "cdi", host, message, "Keep one of these files, and delete the others."
        )


def _containerd_config(node: Node) -> Iterator[Finding]:
    """Reports the config faults that the review omits because an upgrade or the Operator's toolkit would fix them."""
    facts = node.known
    if facts["containerd"] is None or facts["toolkit"]["owner"] == "none":
        return
    faults = present_faults(facts["containerd"], facts["kubelet"]["cgroup_driver"])
    if "toolkit" in node.from_operator:
        fix = (
            "The GPU Operator's toolkit pod adds the NVIDIA runtime when it starts. "
            "Read its log, and check its CONTAINERD_CONFIG."
        )
        for item in faults:
            if item["id"] == NO_RUNTIME and not node.uses_nri:
                yield {**item, "subject": node.host, "fix": fix}
    elif faults and (review := review_containerd(node, node.stack.get("containerd"), configure=True)):
        reported = {item["message"] for item in review.findings}
        for item in (item for item in faults if item["message"] not in reported):
            yield {**item, "subject": node.host, "fix": RUN_UPGRADE if review.changed else item["fix"]}


def _runtime(facts: NodeFacts, host: str) -> Iterator[Finding]:
    runtime = facts["containerd"] or facts["crio"]
    if runtime and not runtime["cri_serving"] and facts["kubelet"]["running"]:
        component = "containerd" if facts["containerd"] else "crio"
        message = "The container runtime does not serve CRI, so no pod can start."
        yield finding("cri-not-serving", "error", component, host, message, "Read the runtime's journal on the node.")


def _pins(facts: NodeFacts, host: str) -> Iterator[Finding]:
    for component in COMPONENTS:
        state = facts_of(facts, component)
        if state and state["packages"] and not state["pinned"]:
            message = (
                f"The {component} packages are not pinned, so any system upgrade can replace them while GPU jobs are "
                "running."
            )
            hold = f"Hold {', '.join(state['packages'])} with `apt-mark hold` or `dnf versionlock add`."
            fix = hold if state["owner"] == "package" else RUN_UPGRADE
            yield finding(f"{component}-not-pinned", "warning", component, host, message, fix)


def _unfinished(node: Node, live_holder: str) -> Iterator[Finding]:
    facts, host = node.known, node.host
    if facts["reboot"]["owed"]:
        message = f"A reboot is required: {'; '.join(facts['reboot']['reasons']).rstrip('.')}."
        yield finding("node-reboot-owed", "warning", "node", host, message, RUN_UPGRADE)
    if facts["packages_interrupted"]:
        message = "A package transaction was interrupted."
        yield finding("node-packages-interrupted", "warning", "node", host, message, RUN_UPGRADE)
    if deferral := node.k8s_node and node.k8s_node["deferred"]:
        message = f"The node's upgrade has been deferred since {deferral['since']}: {deferral['reason']}"
        yield finding("node-deferred", "warning", "drain", host, message, "Clear what blocks the drain, then upgrade.")
    journal, cordon = facts["journal"], node.k8s_node and node.k8s_node["cordon"]
    if cordon and node.is_waiting:
        message = f"A rollout has kept the node cordoned since {cordon['since']}, to let its jobs finish."
        fix = "Run gpufleet.rollout.upgrade to continue, or gpufleet.rollout.abort to uncordon it."
        yield finding("node-waiting", "warning", "node", host, message, SEE_STATUS if live_holder else fix)
        return
    if cordon and cordon["holder"] == live_holder != "" and not cordon["failure"]:
        message = (
            f"The live rollout has been working on the node since {cordon['since']}, so its other findings may be "
            "temporary."
        )
        yield finding("node-in-progress", "warning", "node", host, message, SEE_STATUS)
        return
    if cordon:
        why = f" It failed: {cordon['failure']}" if cordon["failure"] else ""
        message = f"An earlier rollout has kept the node cordoned since {cordon['since']}.{why}"
    elif failure := node.k8s_node and node.k8s_node.get("stale_failure"):
        message = f"Someone has uncordoned the node after it failed in an earlier rollout: {failure}"
    elif journal and journal["state"] in ("changing", "restoring"):
        message = f"An earlier rollout stopped halfway on {journal['updated']}."
    else:
        return
    fix = "Run gpufleet.rollout.upgrade to finish the node, or gpufleet.rollout.rollback to undo its changes."
    yield finding("node-unfinished", "warning", "node", host, message, fix)
