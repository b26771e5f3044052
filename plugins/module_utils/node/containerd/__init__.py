"""containerd on the node. Its config is parsed and edited on the controller, from text without secrets."""

from .observe import runtime_facts
from .offer import containerd_offer
from .packaged import docker_repository
from .rollback import backup_paths, containerd_packages, stop
from .service import start_and_prove

__all__ = [
    "backup_paths",
    "containerd_offer",
    "containerd_packages",
    "docker_repository",
    "runtime_facts",
    "start_and_prove",
    "stop",
]
