"""Kernel modules that DKMS has built, kept outside its tree until an install or a rollback wants them.

A store is a directory with one build for each kernel: KERNEL/NAME/VERSION/module/*.ko, as DKMS lays them out, and
KERNEL/build.json. That file is written last, so a build that was cut short has none.
"""

from __future__ import annotations

import json
import posixpath
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from ... import shape
from ..host import Host
from ..packages import cache
from ..system import System
from .signing import dkms_key_files

DKMS_TREE = "/var/lib/dkms"
# The first line of each file that we put into /etc/dkms.
MARKER = "# Written by gpufleet.rollout."
# A shell function that prints a checksum of what, besides its source, shapes a module for the kernel $1: the kernel's
# configuration and symbols, those of NVIDIA's InfiniBand stack, and the site's DKMS settings for these modules.
INPUTS = f"""\
build_inputs() {{
    {{
        for file in .config Module.symvers include/generated/autoconf.h include/generated/compile.h; do
            cat "/lib/modules/$1/build/$file" || true
        done
        cat /usr/src/ofa_kernel/default/Module.symvers /usr/src/ofa_kernel/*/"$1"/Module.symvers || true
        for file in /etc/dkms/nv*.conf /etc/dkms/nv*/patches/* /etc/dkms/gdrdrv*.conf; do
            grep -q '^{MARKER}' "$file" || cat "$file" || true
        done
    }} 2>/dev/null | sha256sum | cut -d' ' -f1
}}
"""
_MANIFEST = "build.json"


@dataclass(frozen=True)
class Build:
    kernel: str
    origin: str  # a checksum of what it was made from
    inputs: str  # what build_inputs printed where it was made
    node_inputs: str  # what that printed on the node, which may not have had the headers yet
    certificate: str  # a checksum of the certificate that it was signed under
    modules: Sequence[str]  # as NAME/VERSION, the driver first


def build_inputs(host: Host, kernel: str) -> str:
    return host.run("sh", "-c", f'{INPUTS}build_inputs "$0"', kernel).stdout.strip()


def certificate(system: System) -> str:
    """A checksum of the certificate that DKMS would sign under now. Empty where it has none."""
    path = dkms_key_files(system)[1]
    return cache.digest(system.host.path(path)) if system.host.exists(path) else ""


def save(host: Host, store: str, build: Build, directories: Mapping[str, str]) -> None:
    """Copy each module's directory of a DKMS tree into the store, in the place of any earlier build for the kernel."""
    discard(host, store, build.kernel)
    directory = f"{store}/{build.kernel}"
    for module, source in directories.items():
        shutil.copytree(host.path(source), host.path(f"{directory}/{module}"))
    cache.flush(host, _files(host, directory))
    host.write(f"{directory}/{_MANIFEST}", json.dumps({"build": asdict(build), "sha256": _checksums(host, directory)}))


def discard(host: Host, store: str, kernel: str) -> None:
    host.remove(f"{store}/{kernel}/{_MANIFEST}")
    shutil.rmtree(host.path(f"{store}/{kernel}"), ignore_errors=True)


def load(host: Host, store: str) -> dict[str, Build]:
    """The builds that are whole and undamaged, by kernel."""
    builds = {}
    for path in host.glob(f"{store}/*/{_MANIFEST}"):
        try:
            document = json.loads(host.read(path) or "")
            build = shape.build(Build, document["build"])
            if document["sha256"] == _checksums(host, posixpath.dirname(path)):
                builds[build.kernel] = build
        except (ValueError, KeyError, TypeError):
            continue
    return builds


def _files(host: Host, directory: str) -> list[str]:
    return host.glob(f"{directory}/*/*/module/*")


def _checksums(host: Host, directory: str) -> dict[str, str]:
    return {posixpath.relpath(path, directory): cache.digest(host.path(path)) for path in _files(host, directory)}
