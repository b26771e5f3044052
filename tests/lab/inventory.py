"""The lab's Ansible inventory. Its values are literal, so that it can be copied and edited."""

from __future__ import annotations

import yaml

from . import base_image, node_files
from .node import PYTHON39, Node
from .packages import repositories

AS_OF = "2026-12-25"
WAIVERS = {
    "containerd-unsupported-hop": "The lab has only the two minor versions of containerd that Debian packages.",
    "containerd-end-of-life": "The lab's containerd 2.x is the one that Debian packages.",
    "kubernetes-end-of-life": "The lab's Kubernetes is the one that conda-forge packages.",
}


def standard_variables() -> dict[str, object]:
    """What makes a run on the named kinds of node possible, and the same on any day."""
    return {
        "rollout_as_of": AS_OF,
        "rollout_containerd": base_image.upstream_version("new", "containerd").rpartition(".")[0],
        "rollout_waivers": [{"id": name, "reason": reason, "until": "2027-12-31"} for name, reason in WAIVERS.items()],
    }


def render(nodes: list[Node], rollout: dict[str, object], *, python39: bool) -> str:
    keys = node_files.ssh_keys()
    variables: dict[str, object] = {
        "ansible_user": "root",
        "ansible_ssh_private_key_file": f"{keys}/client",
        "ansible_ssh_common_args": f"-F /dev/null -o UserKnownHostsFile={keys}/known_hosts -o IdentitiesOnly=yes",
        **rollout,
        "rollout_repositories": repositories.setting(),
    }
    if not any(node.record["joins"] for node in nodes):
        variables["rollout_cluster"] = False
    python = f"{PYTHON39}/bin/python3.9" if python39 else "/usr/bin/python3"
    hosts = {node.name: {"ansible_host": node.address, "ansible_python_interpreter": python} for node in nodes}
    groups: dict[str, dict[str, dict[str, object]]] = {"gpu_nodes": {"hosts": hosts}}
    for node in nodes:
        for name in node.record.get("groups", ()):
            groups.setdefault(name, {"hosts": {}})["hosts"].setdefault(node.name, {})
    return str(yaml.safe_dump({"all": {"vars": variables, "children": groups}}, sort_keys=False))
