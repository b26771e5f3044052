"""Finds the GPU Operator that is installed: its resource, its Helm release, and a mode change under way."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...errors import RolloutError
from ...shape import build
from ..client import Forbidden, Json, Kube, NotFound, api_path
from ..helm_releases import Release, helm_releases
from .names import CHART, NAME_PREFIX, PART_LABEL, RESOURCE_PATHS, Mode

_MODE_CHANGE_SECRET = f"{NAME_PREFIX}mode-change"


@dataclass(frozen=True)
class ModeChange:
    """The record of a mode change. It outlives the Helm release, so that an interrupted change can be finished."""

    namespace: str
    release: str
    version: str
    source: Mode
    target: Mode
    values: Json = field(repr=False)
    chart_values: Json = field(repr=False)
    source_values: Json | None = field(default=None, repr=False)  # what the release had in the source mode
    excused: list[str] | None = None  # the nodes that did not work in the source mode, and are exempt from verification

    @property
    def path(self) -> str:
        return api_path("v1", "secrets", self.namespace, _MODE_CHANGE_SECRET)

    def save(self, kube: Kube) -> None:
        metadata = {"name": _MODE_CHANGE_SECRET, "labels": {PART_LABEL: "mode-change"}}
        data = {"move": base64.b64encode(json.dumps(vars(self)).encode()).decode()}
        kube.apply(self.path, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}, force=True)


@dataclass(frozen=True)
class Installed:
    resources: dict[Mode, Json]  # the ClusterPolicy and the GPUCluster; both only by mistake
    release: Release | None
    mode_change: ModeChange | None
    readable: bool  # false where we may not read Secrets


def listed(kube: Kube, path: str, **selectors: Any) -> Iterator[Json]:
    """The objects of a kind that the cluster may not serve."""
    try:
        yield from kube.list(path, **selectors)
    except NotFound:
        return


def operator_resources(kube: Kube) -> dict[Mode, Json]:
    found: dict[Mode, Json] = {}
    for mode, path in RESOURCE_PATHS.items():
        for item in listed(kube, path):
            if mode not in found or found[mode].get("status", {}).get("state") == "ignored":
                found[mode] = item
    return found


def release_secret(namespace: str, release: str, revision: int) -> str:
    return api_path("v1", "secrets", namespace, f"sh.helm.release.v1.{release}.v{revision}")


def controllers(kube: Kube, namespace: str | None) -> list[Json]:
    """The Operator's own Deployment. Charts label it, and OLM only names it."""
    return [
        item
        for item in kube.list(api_path("apps/v1", "deployments", namespace))
        if CHART
        in (item["metadata"]["name"], (item["metadata"].get("labels") or {}).get("app.kubernetes.io/component"))
    ]


def find_installed(kube: Kube) -> Installed | None:
    # Every way of installing the Operator starts with its CRDs, and none of ours removes them.
    if "nvidia.com" not in kube.groups():
        return None
    resources = operator_resources(kube)
    try:
        installed = Installed(resources, _release(kube, resources), _read_mode_change(kube), readable=True)
    except Forbidden:
        installed = Installed(resources, None, None, readable=False)
    return installed if resources or installed.release or installed.mode_change else None


def _release(kube: Kube, resources: dict[Mode, Json]) -> Release | None:
    releases: list[Release] = []
    for resource in resources.values():
        notes = resource["metadata"].get("annotations") or {}
        if "meta.helm.sh/release-name" in notes:
            releases += helm_releases(
                kube, notes.get("meta.helm.sh/release-namespace"), notes["meta.helm.sh/release-name"]
            )
    candidates = releases if resources else helm_releases(kube, unreadable=[])
    return next((release for release in candidates if release.chart == CHART), None)


def _read_mode_change(kube: Kube) -> ModeChange | None:
    for secret in kube.list(api_path("v1", "secrets"), label_selector=f"{PART_LABEL}=mode-change"):
        try:
            return build(ModeChange, json.loads(base64.b64decode(secret["data"]["move"])))
        except (KeyError, TypeError, ValueError):
            raise RolloutError(
                f"Secret {secret['metadata']['namespace']}/{_MODE_CHANGE_SECRET}, the record of a mode change, is "
                "damaged.",
                "Restore it, or delete it and give the Operator's values again in rollout_operator_options.",
            ) from None
    return None
