"""examples/rbac/upgrade.yaml is enough, and what is missing from a role is said."""

import json
from pathlib import Path

import pytest

from .scene import soon

ROLES = Path(__file__).resolve().parents[3] / "examples/rbac/upgrade.yaml"
ACCOUNT = "system:serviceaccount:kube-system:gpufleet-rollout"


def may(scene, *action):
    return scene.lab.kubectl("auth", "can-i", *action, f"--as={ACCOUNT}", check=False).returncode == 0


def withdraw(scene, role, resource):
    path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{role}"
    rules = [
        {**rule, "resources": [r for r in rule["resources"] if r != resource]} for rule in scene.kube.get(path)["rules"]
    ]
    scene.kube.patch(path, {"rules": [rule for rule in rules if rule["resources"]]})


def kubeconfig_with(scene, directory, user):
    config = json.loads(scene.lab.kubeconfig.read_text())
    config["users"][0]["user"] = user
    (directory / "kubeconfig").write_text(json.dumps(config))
    return str(directory / "kubeconfig")


@pytest.fixture
def kubeconfig(scene, tmp_path):
    scene.lab.kubectl("apply", "--filename", ROLES)
    soon("the roles", lambda: may(scene, "create", "leases", "--namespace=kube-system"))
    token = scene.lab.kubectl("create", "token", "gpufleet-rollout", "--namespace=kube-system").stdout
    yield kubeconfig_with(scene, tmp_path, {"token": token})
    scene.lab.kubectl("delete", "--filename", ROLES)


def test_the_roles_are_enough_to_read_lock_drain_and_uncordon(scene, kubeconfig):
    node = scene.node(labels={"nvidia.com/gpu.deploy.device-plugin": "true"})
    scene.resource_slice(node, 1)
    scene.pod("web", node, {"app": "web"})
    scene.budget("web", {"app": "web"}, minAvailable=0, expect=(1, 1))

    assert scene.info(kubeconfig=kubeconfig)["problems"] == []
    for state, held in (("present", True), ("held", True), ("absent", False)):
        assert scene.module("cluster_lease", state=state, holder="a", run_id="a", kubeconfig=kubeconfig)["held"] is held
    for state in ("drained", "failed", "resumed", "released"):
        assert not scene.maintain(node, state, kubeconfig=kubeconfig)["failed"]
    assert scene.events(node) == ["RolloutCordoned", "RolloutDrained", "RolloutFailed", "RolloutReleased"]
    run = {"holder": "a", "run_id": "a", "kubeconfig": kubeconfig}
    assert not scene.module("cluster_activity", **run)["failed"]
    for state in ("paused", "read", "aborted", "resumed"):
        assert not scene.module("cluster_control", state=state, **run)["failed"]
    assert not may(scene, "delete", "pods")
    assert not may(scene, "list", "secrets")


def test_a_denied_eviction_is_not_mistaken_for_a_pdb(scene, kubeconfig):
    withdraw(scene, "gpufleet-rollout-drain", "pods/eviction")
    soon("the change", lambda: not may(scene, "create", "pods", "--subresource=eviction"))
    node = scene.node()
    scene.pod("web", node)

    result = scene.maintain(node, "drained", kubeconfig=kubeconfig, defer=True)
    assert result["failed"]
    assert 'cannot create resource "pods/eviction"' in result["msg"]
    assert not scene.cordoned(node)


def test_pdbs_that_cannot_be_read_are_a_problem_and_not_a_free_drain(scene, kubeconfig):
    withdraw(scene, "gpufleet-rollout-read", "poddisruptionbudgets")
    soon("the change", lambda: not may(scene, "list", "poddisruptionbudgets"))
    node = scene.node()

    cluster = scene.info("drain", kubeconfig=kubeconfig)
    assert node in cluster["nodes"]
    assert [problem["component"] for problem in cluster["problems"]] == ["drain"]


def test_a_rejected_token_is_said_without_the_token(scene, tmp_path):
    result = scene.module("cluster_info", kubeconfig=kubeconfig_with(scene, tmp_path, {"token": "expired-token"}))
    assert "does not accept the kubeconfig's credentials" in result["msg"]
    assert "expired-token" not in json.dumps(result)


def test_a_kubeconfig_that_acts_as_another_user_has_only_that_users_rights(scene, tmp_path):
    user = {"token": scene.lab.control_plane.token, "as": "visitor", "as-groups": ["guests", "readers"]}
    result = scene.module("cluster_info", kubeconfig=kubeconfig_with(scene, tmp_path, user))
    assert 'User "visitor" cannot' in result["msg"]
