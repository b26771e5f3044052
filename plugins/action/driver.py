"""Chooses the kernel module flavour from the node's GPUs, and refuses a driver that cannot run them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils.errors import RolloutError
from ..module_utils.node.driver.package_set import has_precompiled_proprietary
from ..module_utils.node.facts import NodeFacts
from ..module_utils.version import Version, find_version, parse_version
from ..plugin_utils.ansible.action import Action
from ..plugin_utils.matrix import Matrix, load_matrix, module_flavor


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        overlay, flavor = args.pop("matrix_overlay", None), args.get("flavor") or "auto"
        version = None if args.get("version") is None else parse_version(args["version"], "version")
        # A staged driver was checked at staging. Checking again would keep a drained node out of service longer.
        if version and (flavor == "auto" or not args.get("offline")):
            node, uses_dkms = self.call("node_info", {})["node"], args.get("kernel_modules") == "dkms"
            args["flavor"] = choose_flavor(load_matrix(overlay), node, version, flavor, uses_dkms)
        return self.call("driver", args)


def choose_flavor(matrix: Matrix, node: NodeFacts, version: Version, asked: str, uses_dkms: bool = False) -> str:
    gpus, driver = [gpu["device_id"] for gpu in node["gpus"]], node["driver"]
    installed = find_version(driver["installed"] or "")
    stays_precompiled = not uses_dkms and has_precompiled_proprietary(driver["packages"])
    keeps = (installed and version.covers(installed)) or stays_precompiled
    if asked == "auto" and keeps and driver["on_disk_flavor"]:
        try:
            return module_flavor(matrix, gpus, version.text, driver["on_disk_flavor"])
        except RolloutError:
            pass  # The installed flavour cannot drive these GPUs, so another is chosen.
    if asked == "auto" and not gpus:
        raise RolloutError(
            "This host has no NVIDIA GPU, so the kernel module flavour cannot be chosen.",
            "For an image build, set rollout_driver_flavor to open or proprietary.",
        )
    return module_flavor(matrix, gpus, version.text, asked)
