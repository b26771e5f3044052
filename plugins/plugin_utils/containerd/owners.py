"""What to set where another tool writes containerd's config. An edit of ours would be gone at its next run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.version import Version
from .checks import report
from .document import Key
from .edit import NVIDIA, NVIDIA_BINARY
from .effective import default_runtime_name, runtimes, uses_systemd
from .layout import ENABLE_CDI, RUNC_V2

NAMES = {"k3s": "k3s", "rke2": "RKE2", "kubespray": "Kubespray", "deckhouse": "Deckhouse", "other": "Another tool"}


def version_advice(owner: str, embedded: bool, target: Version) -> Finding:
    name = NAMES[owner]
    if embedded:
        return report(
            "containerd-version-owned",
            "error",
            f"{name} brings its own containerd, which cannot be moved to {target} apart from it.",
            f"Upgrade {'that tool' if owner == 'other' else name} instead, and leave rollout_containerd unset.",
        )
    return report(
        "containerd-owner-version",
        "warning",
        f"{name} installed this containerd, and its next run installs the version in its inventory again.",
        f"Set containerd_version: {target} there.",
    )


def config_advice(owner: str, values: Mapping[Key, Any], target: Version, default: bool) -> Iterator[Finding]:
    found = runtimes(values, target)
    systemd = uses_systemd(found.get("runc", {}))
    lacking = []
    if NVIDIA not in found:
        lacking.append(("the nvidia runtime", _runtime_fix(owner, systemd)))
    if not values.get(ENABLE_CDI, target.parts >= (2,)):
        lacking.append(("CDI", _cdi_fix(owner)))
    if default and default_runtime_name(values) != NVIDIA:
        lacking.append(("nvidia as the default runtime", _default_fix(owner)))
    for what, fix in lacking:
        message = f"{NAMES[owner]} writes containerd's config, so it is left alone. It lacks {what}."
        yield report("containerd-config-owned", "warning", message, fix)


def _runtime_fix(owner: str, systemd: bool) -> str:
    if owner == "kubespray":
        return (
            f"In Kubespray's inventory set containerd_additional_runtimes: [{{name: nvidia, type: {RUNC_V2}, "
            f"options: {{BinaryName: {NVIDIA_BINARY}, SystemdCgroup: '{str(systemd).lower()}'}}}}], and run it."
        )
    if owner == "deckhouse":
        return "Enable its gpu module and set spec.gpu in the node's NodeGroup."
    if owner == "other":
        return f"In that tool's settings add a runtime nvidia of type {RUNC_V2} with BinaryName {NVIDIA_BINARY}."
    return f"{NAMES[owner]} adds it when it starts with the toolkit installed: restart it, or reboot the node."


def _cdi_fix(owner: str) -> str:
    if owner == "kubespray":
        return "In Kubespray's inventory set enable_cdi: true, and run it."
    if owner == "deckhouse":
        return "Set spec.cri.type: ContainerdV2 in the node's NodeGroup; containerd 2 has CDI on."
    if owner == "other":
        return "In that tool's settings set enable_cdi = true."
    return f"Upgrade {NAMES[owner]} to v1.31.6, v1.32.2 or later, whose containerd 2 has CDI on."


def _default_fix(owner: str) -> str:
    if owner == "kubespray":
        return "In Kubespray's inventory set containerd_default_runtime: nvidia, and run it."
    if owner in ("k3s", "rke2"):
        return f"Set default-runtime: nvidia in /etc/rancher/{owner}/config.yaml, and restart {NAMES[owner]}."
    if owner == "deckhouse":
        return _runtime_fix(owner, systemd=True)
    return 'In that tool\'s settings set default_runtime_name = "nvidia".'
