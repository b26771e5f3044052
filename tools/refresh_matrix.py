"""Updates the shipped matrix from upstream's feeds, and prints what changed: `make refresh-matrix`."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd import releases
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import parse_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.model import Component
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.schema import build_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import write_bytes
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.refresh import refresh
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.refresh.locations import read_locations
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.refresh.overlay_file import as_yaml

HEADER = "# tools/refresh_matrix.py writes this file from upstream's feeds. Make your own changes in the other files.\n"


def with_latest_tarballs(code: str, containerd: Component) -> str:
    """Updates each minor version's default tarball in `code`. Nodes cannot read the matrix, so they have that table."""

    def newest(match: re.Match[str]) -> str:
        line = containerd.listed_line(parse_version(match[2], "containerd"))
        return f"{match[1]}{line.latest}" if line and line.latest else match[0]

    return re.sub(r'^( +"([\d.]+)": \(")[\d.]+', newest, code, flags=re.MULTILINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("feeds", nargs="*", metavar="FEED=LOCATION", help="as rollout_matrix_feeds; default: all")
    given = dict(item.partition("=")[::2] for item in parser.parse_args().feeds)
    written, earlier = load.shipped_parts()
    try:
        result = refresh(written, [earlier], read_locations(given))
    except RolloutError as error:
        sys.exit(str(error))
    matrix = build_matrix(load.with_upstream(written, result.upstream, load.UPSTREAM), "matrix")
    write_bytes(load.FROM_FEEDS, as_yaml({load.UPSTREAM: result.upstream}, HEADER).encode())
    tarballs = Path(releases.__file__)
    write_bytes(tarballs, with_latest_tarballs(tarballs.read_text(), matrix.components["containerd"]).encode())
    print("\n".join(result.lines()))


if __name__ == "__main__":
    main()
