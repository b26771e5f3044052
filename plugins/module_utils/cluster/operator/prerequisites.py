"""What has to be in the cluster before Helm runs: the namespace and the chart's CRDs."""

from __future__ import annotations

from ...errors import RolloutError
from ..client import Json, Kube, api_path
from .values import lookup
from .waiting import Pending, wait_until_none

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


def prepare_namespace(kube: Kube, name: str) -> None:
    """Creates the namespace, or checks that the one that exists admits privileged pods."""
    found = kube.find(api_path("v1", "namespaces", name=name))
    if found is None:
        metadata = {"name": name, "labels": {_POD_SECURITY: "privileged"}}
        kube.create(api_path("v1", "namespaces"), {"metadata": metadata})
    elif (found["metadata"].get("labels") or {}).get(_POD_SECURITY, "privileged") != "privileged":
        raise RolloutError(
            f"Pod Security in namespace {name} would refuse the Operator's pods, which are privileged.",
            f"Label it {_POD_SECURITY}=privileged, or set another namespace in rollout_operator_options.",
        )


def apply_crds(kube: Kube, definitions: list[Json], timeout: float) -> None:
    """Applies them and waits until they are served. Helm never upgrades a CRD, and an old one drops new fields."""
    paths = {f"{_CRDS}/{item['metadata']['name']}": item for item in definitions}
    for path, item in paths.items():
        # In Helm's name, since Helm 4 applies them at an install, and fails on fields that another manager owns.
        body = {key: value for key, value in item.items() if key != "status"}
        kube.apply(path, body, force=True, fieldManager="helm")

    def unserved() -> list[Pending]:
        states = {path: lookup(kube.get(path), "status.conditions") or [] for path in paths}
        return [
            Pending(path.rpartition("/")[2])
            for path, conditions in states.items()
            if not any(item["type"] == "Established" and item["status"] == "True" for item in conditions)
        ]

    wait_until_none(unserved, timeout, "the chart's CRDs", "See their status with kubectl describe.")
    kube.forget_discovery()
