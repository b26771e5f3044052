"""Deckhouse runs the device plugin and the MIG manager itself, from its NodeGroups and `gpu` ModuleConfig."""

from __future__ import annotations

from collections.abc import Mapping

from ...errors import RolloutError
from ..client import Json, Kube
from .facts import DeckhouseFacts
from .installed import listed
from .values import lookup

NAMESPACE = "d8-nvidia-gpu"
_NODE_GROUPS = "/apis/deckhouse.io/v1/nodegroups"
_MODULE_CONFIGS = "/apis/deckhouse.io/v1alpha1/moduleconfigs"
_SHARING_KEYS = ("sharing", "exclusive", "timeSlicing", "mig")


def deckhouse_facts(kube: Kube) -> DeckhouseFacts | None:
    if "deckhouse.io" not in kube.groups() or not any(
        r["kind"] == "NodeGroup" for r in kube.resources("deckhouse.io/v1")
    ):
        return None
    config = kube.find(f"{_MODULE_CONFIGS}/gpu")
    return DeckhouseFacts(
        node_groups={item["metadata"]["name"]: lookup(item, "spec.gpu") or {} for item in listed(kube, _NODE_GROUPS)},
        module_enabled=bool(lookup(config, "spec.enabled")),
        dra=bool(lookup(config, "spec.settings.dra.enabled")),
    )


def holds(present: object, wanted: object) -> bool:
    """Whether `present` says all that `wanted` does. The API server adds defaults of its own."""
    if isinstance(wanted, Mapping) and isinstance(present, Mapping):
        return all(holds(present.get(key), value) for key, value in wanted.items())
    return present == wanted


def apply_deckhouse(kube: Kube, node_groups: Mapping[str, Json], dra: bool | None) -> None:
    """Writes the objects. A dry run comes first, so nothing changes if this Deckhouse version lacks a field."""
    for dry_run in (True, False):
        if dra is not None:
            _write_module(kube, dra, dry_run)
        for name, gpu in node_groups.items():
            patch = {**dict.fromkeys(_SHARING_KEYS), **gpu}
            if "mig" in gpu:
                patch["mig"] = {"customConfigs": None, **gpu["mig"]}
            result = kube.patch(f"{_NODE_GROUPS}/{name}", {"spec": {"gpu": patch}}, dry_run=dry_run)
            if not holds(lookup(result, "spec.gpu"), gpu):
                raise RolloutError(
                    f"This Deckhouse version drops part of spec.gpu from NodeGroup {name}.",
                    "Upgrade Deckhouse, or use a named MIG profile in rollout_sharing.",
                )


def _write_module(kube: Kube, dra: bool, dry_run: bool) -> None:
    spec: Json = {"enabled": True, "settings": {"dra": {"enabled": dra}}}
    present = kube.find(f"{_MODULE_CONFIGS}/gpu")
    spec["version"] = lookup(present, "spec.version") or 1
    if present:
        kube.patch(f"{_MODULE_CONFIGS}/gpu", {"spec": spec}, dry_run=dry_run, fieldValidation="Strict")
    else:
        body = {
            "apiVersion": "deckhouse.io/v1alpha1",
            "kind": "ModuleConfig",
            "metadata": {"name": "gpu"},
            "spec": spec,
        }
        kube.create(_MODULE_CONFIGS, body, dry_run=dry_run, fieldValidation="Strict")
