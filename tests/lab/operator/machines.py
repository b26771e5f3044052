"""What the operands do on a node: for real on a node of the lab, or on paper where there is only a Node object."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from plugins.module_utils.cluster.client import Kube

from ..node import Node

# For each GPU its instances' profiles, or None for a whole one.
Partition = list[list[str] | None]
PAUSE_IMAGE = "registry.example.test/busybox:1"


class RealMachine:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._images: set[str] = set()

    def gpus(self) -> int:
        return len(json.loads((self._node.folder / "machine/hardware.json").read_text())["gpus"])

    def pull(self, image: str) -> None:
        if image not in self._images:
            self._node.sh(f"ctr --namespace k8s.io images tag --force {PAUSE_IMAGE} {image}")
            self._images.add(image)

    def partition(self, wanted: Partition) -> bool:
        def mode(index: int) -> str:
            return f"nvidia-smi -i {index} --query-gpu=mig.mode.current --format=csv,noheader"

        script = ["nvidia-smi mig -dci", "nvidia-smi mig -dgi", "set -e"]
        script += [f"nvidia-smi -i {index} -mig {int(profiles is not None)}" for index, profiles in enumerate(wanted)]
        for index, profiles in enumerate(wanted):
            script.append(f"{mode(index)} | grep -q {'Disabled' if profiles is None else 'Enabled'}")
            if profiles:
                script.append(f"nvidia-smi mig -i {index} -cgi {','.join(sorted(profiles, reverse=True))} -C")
        return self._node.sh("\n".join(script), check=False).returncode == 0

    def serve(self, config: dict[str, Any] | None) -> None:
        if config is not None:
            self._node.write("/etc/nvidia-device-plugin/config.yaml", json.dumps(config))
        self._node.sh(f"systemctl {'stop' if config is None else 'restart'} nvidia-device-plugin")


class PretendMachine:
    def __init__(self, kube: Kube, name: str, gpus: int) -> None:
        self._kube = kube
        self._path = f"/api/v1/nodes/{name}/status"
        self._partition: Partition = [None] * gpus

    def gpus(self) -> int:
        return len(self._partition)

    def pull(self, image: str) -> None:
        """Nothing runs here."""

    def partition(self, wanted: Partition) -> bool:
        self._partition = wanted
        return True

    def serve(self, config: dict[str, Any] | None) -> None:
        counts: Counter[str] = Counter()
        for profiles in self._partition if config else ():
            is_mixed = profiles is not None and config["flags"]["migStrategy"] == "mixed"
            for profile in [""] if profiles is None else profiles:
                counts[f"nvidia.com/mig-{profile}" if is_mixed else "nvidia.com/gpu"] += 1
        for item in (config or {}).get("sharing", {}).get("timeSlicing", {}).get("resources", ()):
            counts[item["name"]] *= item["replicas"]
        # Like the kubelet, this never drops a resource that it once had.
        known = [name for name in self._kube.get(self._path)["status"]["capacity"] if name.startswith("nvidia.com/")]
        offered = {name: str(counts[name]) for name in (*known, *counts)}
        self._kube.patch(self._path, {"status": {"capacity": offered, "allocatable": offered}})

    def run_pod(self, pod: dict[str, Any]) -> None:
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
        if "deletionTimestamp" in pod["metadata"]:
            self._kube.delete(path, {"gracePeriodSeconds": 0})
        elif pod["status"]["phase"] == "Pending":
            ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self._kube.patch(f"{path}/status", {"status": ready})
