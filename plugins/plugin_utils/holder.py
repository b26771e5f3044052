"""The name by which this run is known to others, on its Lease and its cordons."""

from __future__ import annotations

import getpass
import os
import socket


def holder_name(given: object) -> str:
    """What the user gave, or else who runs this ansible-playbook and where. For use in an action."""
    if name := str(given or "").strip():
        return name
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()} (pid {os.getppid()})"
