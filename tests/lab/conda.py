"""Programs from conda-forge, installed without conda."""

from __future__ import annotations

import asyncio
import sys
from pathlib import Path

from . import cache
from .errors import call

# The versions that conda-forge packages, from 1.30 on. The last is the default.
KUBERNETES = ("1.30.3", "1.31.4", "1.32.2", "1.32.3", "1.33.4", "1.34.0", "1.34.3")


def environment(name: str, *specs: str) -> Path:
    """Return a prefix that holds these packages."""
    # A process of its own keeps the installer's threads out of the caller, which moves between networks.
    command = (sys.executable, "-m", __name__)
    return cache.entry(name, lambda prefix: call(*command, prefix, *specs, cwd=Path(__file__).parents[2]), specs)


def kubernetes(version: str = KUBERNETES[-1]) -> Path:
    """The directory with etcd, the Kubernetes binaries and Helm."""
    specs = [f"kubernetes-{part} =={version}" for part in ("server", "node", "client")]
    return environment("kubernetes", *specs, "etcd", "kubernetes-helm 4.*") / "bin"


async def _install(prefix: str, specs: list[str]) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=cache.ROOT / "conda-index")
    records = await rattler.solve(
        ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=cache.ROOT / "conda-packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], sys.argv[2:]))
