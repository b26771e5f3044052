"""Whole runs with less access than the lab's defaults give."""

import json

from tests.lab.bastion import install_client
from tests.lab.lab import CHECKOUT

from .support import assert_new, play, statuses


def test_an_upgrade_through_a_bastion_with_the_least_rights(make_lab):
    lab = make_lab(gpu1="outdated", bastion="no-gpu", python39=True)
    install_client(lab.node("bastion"), "/root/.local/lib/python3.9/site-packages")
    lab.kubectl("apply", "--filename", CHECKOUT / "examples/rbac/upgrade.yaml")
    config = json.loads(lab.kubeconfig.read_text())
    config["users"][0]["user"] = {
        "token": lab.kubectl("-n", "kube-system", "create", "token", "gpufleet-rollout").stdout
    }
    # The controller has no such file, so a step that ran there would fail.
    lab.node("bastion").write("/root/rollout.conf", json.dumps(config))
    access = {"rollout_hosts": "gpu1", "rollout_kube_host": "bastion", "rollout_kubeconfig": "/root/rollout.conf"}
    assert statuses(play(lab, "plan", **access)) == {"gpu1": "work"}
    assert statuses(play(lab, "upgrade", **access)) == {"gpu1": "done"}
    assert_new(lab, "gpu1")
    assert lab.kubectl("-n", "kube-system", "get", "lease", "gpufleet-rollout", check=False).returncode != 0
