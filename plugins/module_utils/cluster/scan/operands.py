"""Recognises the objects that the GPU Operator creates."""

from __future__ import annotations

from ..fields import entries, part, text
from .objects import Item


def is_operand(item: Item) -> bool:
    metadata = part(item.body, "metadata")
    return part(metadata, "labels").get("app.kubernetes.io/managed-by") == "gpu-operator" or any(
        text(owner.get("apiVersion")).startswith("nvidia.com/") for owner in entries(metadata, "ownerReferences")
    )
