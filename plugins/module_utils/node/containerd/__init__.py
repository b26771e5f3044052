"""containerd on the node. Its config is parsed and edited on the controller, from text without secrets."""

from .observe import runtime_facts
from .rollback import stop
from .service import start_and_prove

__all__ = ["runtime_facts", "start_and_prove", "stop"]
