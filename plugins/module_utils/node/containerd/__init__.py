"""containerd on the node. Its config is parsed and edited on the controller, from text without secrets."""

from .observe import runtime_facts

__all__ = ["runtime_facts"]
