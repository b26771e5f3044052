"""The toolkit as it is on the node."""

from __future__ import annotations

from typing import Literal

from ..facts import ToolkitFacts
from ..host import Host
from ..packages import PackageManager

COMPONENT = "toolkit"
CORE = (
    "libnvidia-container1",
    "libnvidia-container-tools",
    "nvidia-container-toolkit-base",
    "nvidia-container-toolkit",
)
# These need the core at their own version, so they move with it where they are installed.
COMPANIONS = (
    "libnvidia-container-dev",
    "libnvidia-container-devel",
    "libnvidia-container-static",
    "libnvidia-container1-dbg",
    "nvidia-container-toolkit-operator-extensions",
)


def toolkit_packages(packages: PackageManager) -> list[str]:
    return list(packages.versions([*CORE, *COMPANIONS]))


def toolkit_facts(host: Host, packages: PackageManager | None) -> ToolkitFacts:
    names = toolkit_packages(packages) if packages else []
    installed = [packages.installed()[name] for name in names] if packages else []
    versions = {package.upstream for package in installed if package.upstream}
    whole = set(CORE) <= set(names) and all(package.complete for package in installed)
    return ToolkitFacts(
        owner=_owner(host, bool(names)),
        version=str(min(versions)) if versions else None,
        packages={package.name: package.version for package in installed},
        in_lockstep=whole and len(versions) == 1,
        pinned=packages is not None and packages.is_pinned(COMPONENT, names),
        foreign_holds=packages.foreign_holds(names) if packages else [],
    )


def _owner(host: Host, packaged: bool) -> Literal["packages", "operator", "none"]:
    if host.exists("/run/nvidia/toolkit/toolkit.pid"):
        return "operator"
    if packaged:
        # The Operator leaves its files behind when its toolkit is switched off.
        return "packages"
    return "operator" if host.glob("/usr/local/nvidia/toolkit/nvidia-c*") else "none"
