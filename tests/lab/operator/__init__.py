"""A stand-in for NVIDIA's GPU Operator: a chart for the real Helm, and a controller with the real label protocol.

It runs no driver or toolkit container. On a lab with nodes it steers their device plugin and nvidia-smi. With only a
control plane it also plays the kubelet of every Node that has the label of `add_node`.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from ..errors import wait_for
from ..lab import CHECKOUT, Lab
from . import crds

NAMESPACE = "gpu-operator"
PRETEND_GPUS = "lab.example.test/gpus"
# Each release's default driver, toolkit and device plugin.
RELEASES = {
    "25.10.1": ("580.105.08", "v1.18.1", "v0.18.1"),
    "26.3.3": ("580.126.20", "v1.19.1", "v0.19.3"),
    "26.7.0": ("595.91.07", "v1.20.0", "v0.20.0"),
}


class Operator:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.charts = lab.folder / "charts"
        # While this file names a release (v26.7.0) or a mode (dra), that one calls itself ready and serves no GPU.
        self.broken = lab.folder / "operator-broken"

    def start(self) -> Operator:
        """Package the charts and start the controller, which takes over the nodes' device plugin."""
        if not self.charts.exists():
            for version in RELEASES:
                self._package(version)
        self.stop()
        for node in self.lab.nodes:
            node.sh("systemctl disable --now nvidia-device-plugin")
        with self.lab.network():
            argv = (sys.executable, "-m", "tests.lab.operator", "control")
            self.lab.processes.start("operator", *argv, env=self.lab.environment(), cwd=CHECKOUT)
        return self

    def stop(self) -> None:
        self.lab.processes.stop("operator")

    def _package(self, version: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            chart = Path(shutil.copytree(Path(__file__).with_name("chart"), Path(folder, "chart")))
            values = yaml.safe_load((chart / "values.yaml").read_text())
            for name, default in zip(("driver", "toolkit", "devicePlugin"), RELEASES[version], strict=True):
                values[name]["version"] = default
            (chart / "values.yaml").write_text(json.dumps(values))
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
        self.lab.kubectl(
            "wait", "--for=jsonpath={.status.state}=ready", "--timeout=120s", "clusterpolicy/cluster-policy"
        )
        wait_for("GPUs on every node", lambda: all(self.allocatable().values()))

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
