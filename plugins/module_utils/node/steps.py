"""What the modules that change a node share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .host import Host
from .journal.edits import tracking


@contextmanager
def exclusive_unless_checking(host: Host, check_mode: bool) -> Iterator[None]:
    """Locks the node and tracks file changes, except in check mode, which must not write the lock file."""
    if check_mode:
        yield
        return
    with host.exclusive(), tracking(host):
        yield
