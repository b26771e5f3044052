"""A fake GPU Operator: a chart for the real Helm, and a controller with the real label protocol.

Its operands' pods are shells, for which the controller does the work on the lab's nodes. With only a control plane it
also plays the kubelet of every Node that has the label of `add_node`. It shares no code with the collection.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..errors import wait_for
from ..lab import CHECKOUT, Lab
from . import crds, releases
from .machines import RealMachine
from .paper import PRETEND_GPUS
from .releases import RELEASES

NAMESPACE = "gpu-operator"


class Operator:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.charts = lab.directory / "charts"
        # Each word in this file breaks something. docs/lab.md lists them.
        self.broken = lab.directory / "operator-broken"

    def start(self) -> Operator:
        """Package the charts and start the controller, which takes over the nodes' device plugin."""
        if not self.charts.exists():
            for version in RELEASES:
                self._package(version)
        self.stop()
        for node in self.lab.nodes:
            node.sh("systemctl disable --now nvidia-device-plugin", check=False)
            RealMachine(node).pull({f"nvcr.io/nvidia/gpu-operator:v{version}" for version in RELEASES})
        with self.lab.network():
            argv = (sys.executable, "-m", "tests.lab.operator", "control")
            self.lab.processes.start("operator", *argv, env=self.lab.environment(), cwd=CHECKOUT)
        return self

    def stop(self) -> None:
        self.lab.processes.stop("operator")

    def _package(self, version: str) -> None:
        with tempfile.TemporaryDirectory() as directory:
            chart = Path(shutil.copytree(releases.CHART, Path(directory, "chart")))
            (chart / "values.yaml").write_text(json.dumps(releases.values(version)))
            (chart / "crds").mkdir()
            for item in crds.operator(has_dra=version >= "26.7"):
                (chart / "crds" / f"{item['metadata']['name']}.yaml").write_text(f"---\n{json.dumps(item)}\n")
            versions = (f"--version=v{version}", f"--app-version=v{version}")
            self.lab.run("helm", "package", chart, *versions, "--destination", self.charts, check=True)

    def helm(self, *args: str | Path, **options: Any) -> str:
        return self.lab.run("helm", *args, "--namespace", NAMESPACE, check=True, **options).stdout

    def install(self, version: str, values: dict[str, Any]) -> None:
        """As a site would have, with Helm alone."""
        chart = self.charts / f"gpu-operator-v{version}.tgz"
        self.helm("install", "gpu-operator", chart, "--create-namespace", "--values=-", input=json.dumps(values))
        wait_for("GPUs on every node", lambda: all(self.allocatable().values()), timeout=300)
        self.lab.kubectl(
            "wait", "--for=jsonpath={.status.state}=ready", "--timeout=180s", "clusterpolicy/cluster-policy"
        )

    def allocatable(self) -> dict[str, dict[str, int]]:
        return {
            node["metadata"]["name"]: {
                name: int(count)
                for name, count in node["status"]["allocatable"].items()
                if name.startswith("nvidia.com/") and count != "0"
            }
            for node in self.lab.get("nodes")["items"]
        }

    def add_node(self, name: str, runtime: str = "containerd://2.1.9", **labels: str) -> None:
        """A Node with two A100 80GB and no machine behind it, for a lab with only a control plane."""
        labels = {PRETEND_GPUS: "2", "feature.node.kubernetes.io/pci-10de.present": "true", **labels}
        room = {"cpu": "8", "memory": "8Gi", "pods": "110"}
        status = {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"containerRuntimeVersion": runtime, "kubeletVersion": "v1.34.3", "bootID": name},
        }
        self.lab.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})
        self.lab.kubectl(
            "patch", "node", name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status})
        )
        self.lab.kubectl("patch", "node", name, "--type=merge", "-p", '{"spec": {"taints": null}}')

    def define(self, definitions: list[dict[str, Any]]) -> None:
        self.lab.apply(*definitions)
        names = [f"crd/{item['metadata']['name']}" for item in definitions]
        wait_for(
            "the CRDs",
            lambda: not self.lab.kubectl("wait", "--for=condition=Established", *names, check=False).returncode,
        )
