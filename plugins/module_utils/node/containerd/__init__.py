"""containerd on the node. Its config is parsed and edited on the controller, from text without secrets."""

from .observe import runtime_facts
from .rollback import stop
from .service import restart_and_verify

__all__ = ["restart_and_verify", "runtime_facts", "stop"]
