"""The labels that identify a GPU node."""

from __future__ import annotations

from collections.abc import Mapping

# NVIDIA's own label, then Node Feature Discovery's for its display and 3D controllers.
_PRESENT_LABELS = (
    "nvidia.com/gpu.present",
    *(f"feature.node.kubernetes.io/pci-{device}10de.present" for device in ("", "0300_", "0302_")),
)
# Where GKE and AKS name the accelerator.
_CLOUD_LABELS = ("cloud.google.com/gke-accelerator", "kubernetes.azure.com/accelerator")


def has_gpu_label(labels: Mapping[str, str]) -> bool:
    return (
        any(labels.get(key) == "true" for key in _PRESENT_LABELS)
        or "nvidia.com/gpu.product" in labels
        or any(labels.get(key, "").startswith("nvidia") for key in _CLOUD_LABELS)
    )
