"""The name by which this run is known to others, on its Lease and its cordons."""

from __future__ import annotations

import getpass
import hashlib
import os
import socket
from collections.abc import Mapping
from typing import Any

from .ansible.process import local_tmp, playbook_pid


def signed(args: Mapping[str, Any]) -> dict[str, Any]:
    """A module's arguments, with `holder` and `run_id` filled in."""
    return {**args, "holder": holder_name(args.get("holder")), "run_id": run_id(args.get("run_id"))}


def holder_name(given: object) -> str:
    """What the user gave, or else who runs this ansible-playbook and where. For use in an action."""
    if name := str(given or "").strip():
        return name
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()} (pid {playbook_pid()})"


def run_id(given: object) -> str:
    """Ansible makes its temporary folder, with a random name, once per ansible-playbook process."""
    return str(given or digest(socket.gethostname(), local_tmp()))


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]
