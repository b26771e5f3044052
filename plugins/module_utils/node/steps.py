"""What the modules that change a node share."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from .host import Host


def exclusive_unless_checking(host: Host, check_mode: bool) -> AbstractContextManager[None]:
    """Taking the lock writes a file, which check mode must not."""
    return nullcontext() if check_mode else host.exclusive()
