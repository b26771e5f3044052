"""The lab's Ansible inventory. Its values are literal, so that it can be copied and edited."""

from __future__ import annotations

import yaml

from . import base_image, node_files
from .node import PYTHON39, Node
from .packages import repositories

AS_OF = "2026-12-25"
WAIVERS = {
    "containerd-unsupported-hop": "The lab has only the two containerd lines that Debian packages.",
    "containerd-end-of-life": "The lab's containerd 2.x is the one that Debian packages.",
    "kubernetes-end-of-life": "The lab's Kubernetes is the one that conda-forge packages.",
}


def render(nodes: list[Node], *, python39: bool) -> str:
    keys = node_files.ssh_keys()
    variables: dict[str, object] = {
        "ansible_user": "root",
        "ansible_ssh_private_key_file": f"{keys}/client",
        "ansible_ssh_common_args": f"-F /dev/null -o UserKnownHostsFile={keys}/known_hosts -o IdentitiesOnly=yes",
        "rollout_as_of": AS_OF,
        "rollout_containerd": base_image.upstream_version("new", "containerd").rpartition(".")[0],
        "rollout_waivers": [{"id": name, "reason": reason, "until": "2027-12-31"} for name, reason in WAIVERS.items()],
        "rollout_repositories": repositories.setting(),
    }
    if not any(node.record["joins"] for node in nodes):
        variables["rollout_cluster"] = False
    python = f"{PYTHON39}/bin/python3.9" if python39 else "/usr/bin/python3"
    hosts = {node.name: {"ansible_host": node.address, "ansible_python_interpreter": python} for node in nodes}
    return str(
        yaml.safe_dump({"all": {"vars": variables, "children": {"gpu_nodes": {"hosts": hosts}}}}, sort_keys=False)
    )
