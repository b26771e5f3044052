"""Validates a config with a containerd binary, without starting it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ...errors import RolloutError
from ...version import Version
from ..host import Host
from .config_files import write_copy
from .redaction import Secrets
from .tarball import work_dir


def try_config(
    host: Host, binary: str, version: Version, files: Mapping[str, str], secrets: Secrets, has_nvidia: bool
) -> None:
    """Runs `config dump`, which loads and merges the files as the daemon does. It does not check CRI's settings."""
    if not files:
        return
    with work_dir(host) as directory:
        main = write_copy(host, files, directory)
        dump = host.run(binary, "--config", str(host.path(main)), "config", "dump", timeout=60)
        printed = re.sub(rf"{re.escape(str(host.path(directory)))}/\d+-", "", " ".join(dump.stderr.splitlines()[-1:]))
    if not dump.ok:
        raise RolloutError(
            f"containerd {version} cannot use this node's config: {secrets.scrub(printed) or f'exit code {dump.rc}'}.",
            "Nothing was changed. Correct the config, then run again.",
        )
    if has_nvidia and not re.search(r"\.containerd\.runtimes\.nvidia\]", dump.stdout):
        raise RolloutError(
            f"containerd {version} would ignore the NVIDIA runtime in this node's config.",
            "Nothing was changed. Compare `containerd config dump` with the config's files.",
        )
