"""What to set where another tool writes containerd's config. That tool's next run would undo an edit."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.findings import Finding
from ...module_utils.node.facts import ContainerdFacts
from ...module_utils.version import Version
from .checks import report
from .document import Key
from .edit import NVIDIA_BINARY
from .effective import (
    cgroup_runtime,
    default_runtime_name,
    has_cdi,
    has_nvidia_runtime,
    is_nvidia,
    runtimes,
    uses_systemd,
)
from .layout import RUNC_V2

_NAMES = {"k3s": "k3s", "rke2": "RKE2", "kubespray": "Kubespray", "deckhouse": "Deckhouse"}
# Where each takes the site's settings for containerd.
_SETTINGS = {
    "MicroK8s": "/var/snap/microk8s/current/args/containerd-template.toml",
    "k0s": "a file in /etc/k0s/containerd.d",
    "kOps": "the cluster's spec.containerd.configAdditions",
    "EKS": "the NodeConfig's spec.containerd.config",
}


@dataclass(frozen=True)
class Owner:
    kind: str
    name: str  # empty where unknown
    embedded: bool  # the owner ships containerd's binaries, so they must not be replaced

    @classmethod
    def of(cls, facts: ContainerdFacts) -> Owner:
        name = _NAMES.get(facts["owner"]) or facts.get("owner_name", "")
        return cls(facts["owner"], name, facts["source"] == "embedded")

    @property
    def writes_config(self) -> bool:
        return self.kind not in ("host", "package")

    @property
    def title(self) -> str:
        return f"The package {self.name}" if self.kind == "package" else self.name or "Another tool"

    @property
    def settings(self) -> str:
        return _SETTINGS.get(self.name, "that tool's settings")


def version_advice(owner: Owner, target: Version) -> Finding:
    if owner.embedded:
        return report(
            "containerd-version-owned",
            "error",
            f"{owner.title} brings its own containerd, which cannot be changed to {target} separately.",
            f"Upgrade {owner.name or 'that tool'} instead, and leave rollout_containerd unset.",
        )
    return report(
        "containerd-owner-version",
        "warning",
        f"{owner.title} installed this containerd, and its next run installs the version in its inventory again.",
        f"Set containerd_version: {target} in that inventory.",
    )


def source_refusal(owner: Owner, source: str) -> Finding:
    return report(
        "containerd-version-owned",
        "error",
        f"{owner.title} brings its own containerd, so a second one is not installed from the source {source}.",
        "Leave rollout_containerd_source at keep for this node.",
    )


def config_advice(owner: Owner, values: Mapping[Key, Any], target: Version, default: bool) -> Iterator[Finding]:
    found, default_name = runtimes(values, target), default_runtime_name(values, target)
    lacking = []
    if not has_nvidia_runtime(values, target):
        lacking.append(("the nvidia runtime", _runtime_fix(owner, found.get(cgroup_runtime(values, target) or "", {}))))
    if not has_cdi(values, target):
        lacking.append(("CDI", _cdi_fix(owner, target)))
    if default and not is_nvidia(default_name, found.get(default_name, {})):
        lacking.append(("nvidia as the default runtime", _default_fix(owner)))
    for what, fix in lacking:
        message = f"{owner.title} writes containerd's config, so the config is not edited. It lacks {what}."
        yield report("containerd-config-owned", "warning", message, fix)


def _runtime_fix(owner: Owner, model: Mapping[Key, Any]) -> str:
    systemd = str(uses_systemd(model)).lower()
    if owner.kind == "kubespray":
        # Up to 2.27 its template needs engine and root, and it puts its own directory before the base spec.
        spec = posixpath.basename(str(model.get(("base_runtime_spec",), "")))
        return (
            f"Set containerd_additional_runtimes: [{{name: nvidia, options: {{SystemdCgroup: '{systemd}', "
            f"BinaryName: {NVIDIA_BINARY}}}, type: {RUNC_V2}, engine: '', root: ''"
            f"{f', base_runtime_spec: {spec}' if spec else ''}}}] in Kubespray's inventory, and run it."
        )
    if owner.kind == "deckhouse":
        return "Enable Deckhouse's gpu module and set spec.gpu in the node's NodeGroup."
    if owner.kind == "other":
        return (
            f"In {owner.settings} add a runtime nvidia of type {RUNC_V2} with BinaryName {NVIDIA_BINARY} "
            f"and SystemdCgroup = {systemd}."
        )
    return f"{owner.name} adds the runtime if the toolkit is installed when it starts: restart it, or reboot the node."


def _cdi_fix(owner: Owner, target: Version) -> str:
    if owner.kind == "deckhouse":
        return "Set spec.cri.type: ContainerdV2 in the node's NodeGroup; containerd 2 has CDI on."
    if owner.kind in ("k3s", "rke2"):
        return f"Upgrade {owner.name} to v1.31.6, v1.32.2 or later, whose containerd 2 has CDI on."
    first = "Move to containerd 1.7 or later. " * (target.parts < (1, 7))
    if owner.kind == "kubespray":
        return f"{first}In Kubespray's inventory set enable_cdi: true, and run it."
    return f"{first}In {owner.settings} set enable_cdi = true."


def _default_fix(owner: Owner) -> str:
    if owner.kind == "kubespray":
        return "In Kubespray's inventory set containerd_default_runtime: nvidia, and run it."
    if owner.kind in ("k3s", "rke2"):
        return f"Set default-runtime: nvidia in /etc/rancher/{owner.kind}/config.yaml, and restart {owner.name}."
    if owner.kind == "deckhouse":
        return _runtime_fix(owner, {})
    return f'In {owner.settings} set default_runtime_name = "nvidia".'
