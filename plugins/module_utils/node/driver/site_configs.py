"""Carries the site's edits to the fabric's config files across a change of packages.

Some are in /usr/share, where every package overwrites them, and rpm sets the others aside when a package is renamed.
"""

from __future__ import annotations

import contextlib
import stat
from collections.abc import Iterator

from ..host import STATE_DIR, Host
from ..packages import PackageManager

_SERVICE_OF = {
    "/usr/share/nvidia/nvswitch/fabricmanager.cfg": "nvidia-fabricmanager",
    "/usr/share/nvidia/nvlsm/nvlsm.conf": "nvidia-fabricmanager",
    "/etc/nvidia-imex/config.cfg": "nvidia-imex",
    "/etc/nvidia-imex/nodes_config.cfg": "nvidia-imex",
}
# On disk, so that a run that is killed loses nothing.
_COPIES = f"{STATE_DIR}/site-configs"


def has_saved_configs(host: Host) -> bool:
    return any(host.exists(_COPIES + path) for path in _SERVICE_OF)


@contextlib.contextmanager
def keeping_configs(packages: PackageManager) -> Iterator[set[str]]:
    """Restores edited config files after a package transaction. Yields the services whose files were restored."""
    host, services = packages.host, set[str]()
    for path in filter(host.exists, _SERVICE_OF):
        # Halfway through a transaction, a package's own file may look edited.
        if not (has_saved_configs(host) and packages.interrupted()) and not packages.is_as_shipped(path):
            _copy(host, path, _COPIES + path)
    try:
        yield services
    finally:
        for path, service in _SERVICE_OF.items():
            if host.exists(_COPIES + path):
                if _copy(host, _COPIES + path, path):
                    services.add(service)
                if not packages.interrupted():
                    host.remove(_COPIES + path)


def _copy(host: Host, source: str, target: str) -> bool:
    file = host.path(source)
    return host.write(target, file.read_bytes(), mode=stat.S_IMODE(file.stat().st_mode))
