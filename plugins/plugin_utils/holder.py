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
    """Returns the given name, or else the user, host and pid of this ansible-playbook. For use in an action."""
    if name := str(given or "").strip():
        return name
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()} (pid {playbook_pid()})"


def run_id(given: object) -> str:
    """Returns the given ID, or else one derived from Ansible's temporary directory, which is unique to the run."""
    return str(given or digest(socket.gethostname(), local_tmp()))


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]
