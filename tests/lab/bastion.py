"""Makes a node of a lab with Python 3.9 fit to be rollout_kube_host."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from . import cache, conda
from .node import Node

OLDEST_LIBRARIES = ("kubernetes==29.0.0", "jmespath==1.0.0")


def install_client(node: Node, directory: str) -> None:
    """Put the oldest Kubernetes client and jmespath that we support into that directory of the node."""
    client = cache.entry("kubernetes-client", _download, OLDEST_LIBRARIES)
    archive = subprocess.run(["tar", "-C", client, "-c", "."], capture_output=True, check=True).stdout
    subprocess.run(node.command("sh", "-c", 'mkdir -p "$0" && tar -C "$0" -x', directory), input=archive, check=True)


def _download(directory: Path) -> None:
    python = conda.environment("python3.9", "python 3.9.*") / "bin/python3.9"
    install = ("install", "--quiet", "--only-binary=:all:", f"--target={directory}", *OLDEST_LIBRARIES)
    subprocess.run([sys.executable, "-m", "pip", f"--python={python}", *install], check=True)
