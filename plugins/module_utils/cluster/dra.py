"""GPUs that are offered and claimed through Dynamic Resource Allocation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from .client import Json, Kube, api_path

# The DRA driver's name. It also stands for its devices wherever resources are counted.
DRA_GPU = "gpu.nvidia.com"


def published_devices(kube: Kube, node: str | None = None) -> dict[str, int]:
    """Counts the GPUs in each node's ResourceSlices. A pool counts only if its newest generation is complete."""
    fields = f"spec.driver={DRA_GPU}" + (f",spec.nodeName={node}" if node else "")
    pools: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for item in _objects(kube, "resourceslices", fields):
        spec = item["spec"]
        if spec.get("nodeName"):
            pools[spec["nodeName"], spec["pool"]["name"]].append({**spec["pool"], "size": len(spec.get("devices", []))})
    devices: Counter[str] = Counter()
    for (name, _pool), slices in pools.items():
        generation = max(part.get("generation", 0) for part in slices)
        newest = [part for part in slices if part.get("generation", 0) == generation]
        devices[name] += sum(part["size"] for part in newest) if len(newest) >= newest[0]["resourceSliceCount"] else 0
    return dict(devices)


def claimed_devices(kube: Kube) -> dict[str, int]:
    """Counts the GPUs that each pod has claimed, by pod UID.

    A claim that several pods share counts its devices for the first only.
    """
    held: Counter[str] = Counter()
    for claim in _objects(kube, "resourceclaims"):
        status = claim.get("status") or {}
        results = status.get("allocation", {}).get("devices", {}).get("results") or []
        count = sum(result["driver"] == DRA_GPU and not result.get("adminAccess") for result in results)
        for position, user in enumerate(status.get("reservedFor", []) if count else []):
            held[user["uid"]] += 0 if position else count
    return dict(held)


def _objects(kube: Kube, plural: str, fields: str | None = None) -> Iterator[Json]:
    # Alpha versions had other shapes, and NVIDIA's released driver works with none of them.
    versions = [version for version in kube.groups().get("resource.k8s.io", []) if "alpha" not in version]
    if versions:
        yield from kube.list(api_path(f"resource.k8s.io/{versions[0]}", plural), field_selector=fields)
