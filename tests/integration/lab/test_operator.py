"""The fake GPU Operator. The sequences of states were recorded from the real 26.3.3 and 26.7.0."""

import json
import tomllib

import pytest

from tests.lab import wait_for
from tests.lab.operator import Operator

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
NODES = ("g1", "g2", "g3")
SAME_DRIVER = "--set=driver.version=580.126.20"
DROP_IN = "/etc/containerd/conf.d/99-nvidia.toml"
DONE, REQUIRED = ("upgrade-done", False), ("upgrade-required", False)


class Cluster:
    """Three paper nodes under 26.3.3, each with a GPU pod, and a record of their states and cordons."""

    def __init__(self, lab, values, volumes):
        self.lab, self.operator = lab, Operator(lab).start()
        for name in NODES:
            self.operator.add_node(name)
        self.operator.install("26.3.3", values)
        for name in NODES:
            container = {"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 1}}}
            pod = {"containers": [container], "volumes": list(volumes), "nodeSelector": {"name": name}}
            template = {"metadata": {"labels": {"app": name}}, "spec": pod}
            spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
            lab.kubectl("label", "node", name, f"name={name}")
            lab.apply({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec})
        lab.kubectl("wait", "--for=jsonpath={.status.readyReplicas}=1", "replicasets", "--all")
        columns = "{.metadata.name},{.metadata.labels.nvidia\\.com/gpu-driver-upgrade-state},{.spec.unschedulable}"
        with lab.network():
            watch = ("kubectl", "get", "nodes", "--watch", f'--output=jsonpath={columns}{{"\\n"}}')
            lab.processes.start("states", *watch, env=lab.environment())
        wait_for("the watch", lambda: all(map(self.states, NODES)))

    def events(self):
        lines = self.lab.processes.log("states").read_text().split("\n")[:-1]
        return [(node, (state, cordon == "true")) for node, state, cordon in (line.split(",") for line in lines)]

    def states(self, node):
        return [state for name, state in self.events() if name == node]

    def reaches(self, node, *expected):
        """Wait until the node has been in these states in this order, and is in the last."""

        def has_passed():
            seen = self.states(node)
            rest = iter(seen)
            return all(state in rest for state in expected) and seen[-1] == expected[-1]

        wait_for(f"{node} to go through {expected}", has_passed, timeout=60, interval=0.1)

    def hop(self, *flags):
        chart = self.operator.charts / "gpu-operator-v26.7.0.tgz"
        crds = self.lab.run("helm", "show", "crds", chart, check=True).stdout
        self.lab.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", input=crds)
        self.operator.helm("upgrade", "gpu-operator", chart, "--reset-then-reuse-values", *flags)

    def becomes(self, state):
        self.lab.kubectl("wait", f"--for=jsonpath={{.status.state}}={state}", "--timeout=60s", "clusterpolicy", "--all")

    def logged(self, verb):
        """The node of each such line."""
        lines = self.lab.processes.log("operator").read_text().splitlines()
        return [line.split()[-1] for line in lines if line.startswith(f"{verb} ")]

    def pod(self, app, node):
        where = (f"--selector=app={app}", f"--field-selector=spec.nodeName={node}")
        return next(iter(self.lab.get("pods", "--all-namespaces", *where)["items"]), None)

    def driver(self, node):
        return self.pod("nvidia-driver-daemonset", node)


@pytest.fixture
def cluster(make_lab):
    return lambda values=None, volumes=(): Cluster(make_lab(api_only=True), values or {}, volumes)


def probe(lab, node):
    """How a pod that asks for a GPU ends."""
    [validator, *_] = lab.get("pods", "--all-namespaces", "--selector=app=nvidia-operator-validator")["items"]
    container = {"name": "main", "image": validator["spec"]["containers"][0]["image"]}
    container |= {"command": ["sh", "-c", "nvidia-smi -L"], "resources": {"limits": {"nvidia.com/gpu": 1}}}
    spec = {"nodeName": node, "restartPolicy": "Never", "automountServiceAccountToken": False}
    lab.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": spec | {"containers": [container]}}
    )
    wait_for("the probe", lambda: lab.get("pod", "probe")["status"]["phase"] in ("Succeeded", "Failed"), timeout=60)
    status = lab.get("pod", "probe")["status"]
    lab.kubectl("delete", "pod", "probe")
    return status["phase"], json.dumps(status)


@pytest.mark.sample
def test_an_upgrade_at_the_same_driver_empties_one_node_after_another(cluster):
    site = cluster()
    site.hop(SAME_DRIVER)
    for node in NODES:
        steps = [("cordon-required", False), ("pod-deletion-required", True), ("pod-restart-required", True)]
        site.reaches(node, REQUIRED, *steps, DONE)
    cordons = {}
    for node, (_, is_cordoned) in site.events():
        cordons[node] = is_cordoned
        assert sum(cordons.values()) <= 1
    assert site.logged("cordoned") == site.logged("evicted") == site.logged("uncordoned") == list(NODES)
    assert site.driver("g1")["spec"]["containers"][0]["image"] == "nvcr.io/nvidia/driver:580.126.20-ubuntu24.04"
    site.becomes("ready")


def test_an_empty_dir_fails_the_first_node_until_the_hop_is_taken_back(cluster):
    site = cluster(volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}])
    site.hop(SAME_DRIVER)
    site.reaches("g1", REQUIRED, ("cordon-required", False), ("upgrade-failed", True))
    site.becomes("notReady")
    assert site.states("g2")[-1] == site.states("g3")[-1] == REQUIRED
    site.operator.helm("rollback", "gpu-operator", "1")
    site.reaches("g1", ("upgrade-failed", True), DONE)
    assert not site.logged("evicted")


def test_without_auto_upgrade_old_pods_stay_and_a_new_one_lifts_any_cordon(cluster):
    site = cluster({"driver": {"upgradePolicy": {"autoUpgrade": False}}})
    before = [site.driver(node)["metadata"]["uid"] for node in NODES]
    site.hop(SAME_DRIVER)
    site.becomes("notReady")
    site.lab.kubectl("rollout", "status", "--namespace=gpu-operator", "daemonset/nvidia-device-plugin-daemonset")
    assert [site.driver(node)["metadata"]["uid"] for node in NODES] == before
    assert site.lab.get("clusterpolicy", "cluster-policy")["status"]["state"] == "notReady"
    assert {state for _, state in site.events()} == {("", False)}

    site.lab.kubectl("cordon", "g3")
    site.lab.kubectl("delete", "pod", "--namespace=gpu-operator", site.driver("g3")["metadata"]["name"])
    site.reaches("g3", ("", True), ("", False))
    assert site.logged("evicted") == site.logged("uncordoned") == ["g3"]


def test_skipped_nodes_go_one_by_one_and_only_the_annotation_keeps_a_cordon(cluster):
    site = cluster()
    site.lab.kubectl("label", "nodes", "--all", f"{SKIP}=true")
    site.hop()
    for node in NODES:
        site.reaches(node, DONE, REQUIRED)
    for node, stays_cordoned in (("g1", True), ("g2", False)):
        site.lab.kubectl("drain", node, "--ignore-daemonsets")
        if stays_cordoned:
            site.lab.kubectl("annotate", "node", node, f"{WAS_CORDONED}=true")
        site.lab.kubectl("label", "node", node, f"{SKIP}-")
        steps = [("upgrade-required", True), ("wait-for-jobs-required", True), ("pod-restart-required", True)]
        site.reaches(node, *steps, ("upgrade-done", stays_cordoned))
        assert ":595.91.07-" in site.driver(node)["spec"]["containers"][0]["image"]
    assert site.states("g3")[-1] == REQUIRED
    assert (site.logged("cordoned"), site.logged("evicted"), site.logged("uncordoned")) == ([], [], ["g2"])


def test_a_node_follows_its_own_pods_into_a_missing_hook_and_a_crash_loop(make_lab):
    lab = make_lab(api_only=True)
    operator = Operator(lab).start()
    operator.add_node("g1")
    held = {"daemonsets": {"updateStrategy": "OnDelete"}, "driver": {"upgradePolicy": {"autoUpgrade": False}}}
    operator.install("25.3.4", held)

    def replace(app):
        lab.kubectl("delete", "pods", "--namespace=gpu-operator", f"--selector=app={app}")

    def driver_status():
        pods = lab.get("pods", "--all-namespaces", "--selector=app.kubernetes.io/component=nvidia-driver")["items"]
        return next((status for pod in pods for status in pod["status"].get("containerStatuses", ())), {})

    operator.helm("upgrade", "gpu-operator", operator.charts / "gpu-operator-v25.10.1.tgz", "--reset-then-reuse-values")
    lab.kubectl("wait", "--for=jsonpath={.status.state}=notReady", "clusterpolicy", "--all")
    assert probe(lab, "g1")[0] == "Succeeded"
    replace("nvidia-device-plugin-daemonset")
    wait_for("the new plugin", lambda: operator.allocatable()["g1"])
    assert "disable-device-node-modification" in probe(lab, "g1")[1]

    operator.broken.write_text("driver-580.105")
    replace("nvidia-driver-daemonset")
    wait_for("restarts", lambda: driver_status().get("restartCount", 0) > 1)
    assert driver_status()["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    operator.broken.unlink()
    lab.kubectl("wait", "--for=jsonpath={.status.state}=ready", "clusterpolicy", "--all")
    assert probe(lab, "g1")[0] == "Succeeded"
    operator.broken.write_text("containers-v25.10.1")
    wait_for("the fault", lambda: probe(lab, "g1")[0] == "Failed")


def test_pods_give_a_bare_node_its_driver_and_toolkit_and_take_them_away(make_lab):
    lab = make_lab(gpu1="operator")
    node = lab.node("gpu1")
    Operator(lab).start().install("26.3.3", {})
    smi = "chroot /run/nvidia/driver nvidia-smi --query-gpu=driver_version --format=csv,noheader"
    assert node.sh(smi).stdout.split() == ["580.126.20"] * 2
    assert "1.19.1" in node.sh("/usr/local/nvidia/toolkit/nvidia-ctk --version").stdout
    assert "management.nvidia.com/gpu=all" in node.sh("/usr/local/nvidia/toolkit/nvidia-ctk cdi list").stdout
    assert tomllib.loads(node.read(DROP_IN))["plugins"]["io.containerd.grpc.v1.cri"]["enable_cdi"]
    assert "# Site settings" not in node.read("/etc/containerd/config.toml")
    assert probe(lab, "gpu1")[0] == "Succeeded"

    lab.kubectl("label", "node", "gpu1", "nvidia.com/gpu.deploy.operands=false")
    wait_for("the operands to go", lambda: len(lab.get("pods", "--namespace=gpu-operator")["items"]) == 1)
    assert node.sh(f"test ! -e {DROP_IN} -a ! -e /run/nvidia/toolkit/toolkit.pid", check=False).returncode == 0
    assert node.sh(smi, check=False).returncode
    wait_for("the driver to go", lambda: node.sh("test -e /sys/module/nvidia", check=False).returncode)
    node.sh("systemctl is-active containerd")
