"""Bad input gets one clear message before any node is cordoned, and the report is written all the same."""

import pytest
import yaml

from .support import Watch, hook, play


@pytest.fixture(scope="module")
def lab(make_module_lab):
    return make_module_lab(gpu1="outdated", cpu1="no-gpu", stray="bare")


def refused(lab, *args, **variables):
    with Watch(lab) as watch:
        report = play(lab, "upgrade", *args, succeeds=False, **{"rollout_hosts": "gpu1", **variables})
    assert watch.ever_out == set()
    assert "fatal:" not in report["output"]
    assert report["output"].count(report["verdict"]["headline"]) == 1
    assert lab.node("gpu1").sh("test -e /var/lib/gpufleet-rollout", check=False).returncode == 1
    return report["verdict"]["headline"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"rollout_driver": 999}, "R999 is unknown"),
        pytest.param({"rollout_driver": "580.300.01"}, "has no driver 580.300.01", marks=pytest.mark.sample),
        ({"rollout_driver": "570"}, "end of life"),
        ({"rollout_toolkit": "1.19.1"}, "below 1.20.0"),
        ({"rollout_hosts": "cpu1"}, "no NVIDIA GPU"),
        ({"rollout_hosts": "stray"}, "no Node for this host"),
        ({"rollout_hosts": "nobody"}, "No host matches"),
        ({"rollout_kubeconfig": "/nowhere"}, "/nowhere"),
        ({"rollout_kube_context": "other"}, "other"),
        ({"rollout_cluster": False, "rollout_drivers": 580}, "Did you mean rollout_driver?"),
        ({"rollout_before_drain": "missing.yml"}, "no file missing.yml"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_variables(lab, variables, message):
    assert message in refused(lab, **variables)


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("/etc/os-release", 'ID=arch\nPRETTY_NAME="Arch Linux"\nNAME="Arch Linux"\n', "Arch Linux is not supported"),
        ("/etc/containerd/config.toml", "version = 2\n[plugins\n", "/etc/containerd/config.toml"),
    ],
    ids=["unsupported OS", "unparsable config"],
)
def test_bad_node(lab, path, text, message):
    node = lab.node("gpu1")
    original = node.read(path)
    node.write(path, text)
    try:
        assert message in refused(lab)
    finally:
        node.write(path, original)


@pytest.mark.sample
def test_a_kubeconfig_of_another_cluster_with_the_same_node_names(lab):
    # To the rollout, a Node with this host's name and another boot ID is a node of another cluster.
    lab.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "stray"}})
    status = '{"status": {"nodeInfo": {"bootID": "another-machine"}}}'
    lab.kubectl("patch", "node", "stray", "--subresource=status", "--type=merge", "--patch", status)
    try:
        report = play(lab, "upgrade", succeeds=False, rollout_hosts="stray")
        assert "not this machine" in report["verdict"]["headline"]
        assert not lab.get("node", "stray")["spec"].get("unschedulable")
    finally:
        lab.kubectl("delete", "node", "stray")


def test_an_api_server_that_does_not_answer(lab):
    config = yaml.safe_load(lab.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]
    server["server"] = server["server"].rpartition(":")[0] + ":6444"
    (lab.directory / "closed.yml").write_text(yaml.safe_dump(config))
    assert server["server"] in refused(lab, rollout_kubeconfig="closed.yml")


def test_a_stale_plan(lab):
    play(lab, "plan", rollout_hosts="gpu1")
    added = {"rollout_plan": "rollout-report/plan.json", "rollout_after_drain": hook(lab, "unapproved", "true")}
    assert "tasks of rollout_after_drain have changed since" in refused(lab, **added)
    node, path = lab.node("gpu1"), "/etc/containerd/config.toml"
    original = node.read(path)
    node.write(path, original + "# edited since\n")
    try:
        assert "containerd config has changed" in refused(lab, rollout_plan="rollout-report/plan.json")
    finally:
        node.write(path, original)
