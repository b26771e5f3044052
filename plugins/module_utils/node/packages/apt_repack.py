"""Rebuilds a .deb from what dpkg has installed, for a version that no repository has any more."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from .cache import digest
from .database import PackageDatabase

# dpkg's own notes on an installed package, which no package file has.
_STATE_FIELDS = re.compile(r"^(?:Status|Config-Version|Conffiles|Triggers-\w+):.*\n(?: .*\n)*", re.MULTILINE)
_CONFFILE = re.compile(r"^ (/.*) (\w+)((?: obsolete| remove-on-upgrade)*)$", re.MULTILINE)
_DIVERSION = re.compile(r"(?:diverted by \S+|locally diverted) to: (.*)")


def repack(packages: PackageDatabase, package: str, target: str) -> None:
    """Write `package`, given as name:architecture, to the file `target`, with its maintainer scripts."""
    host = packages.host

    def query(*arguments: str) -> str:
        return host.must("dpkg-query", *arguments, package, fix="Repair dpkg's database.")

    files = _files(query("--listfiles"))
    conffiles = []
    for path, checksum, flags in _CONFFILE.findall(query("--show", "--showformat=${Conffiles}\n")):
        file = host.path(files.get(path, path))
        if not flags and file.is_file() and digest(file, "md5") == checksum:
            conffiles.append(path)
        else:
            # dpkg leaves it in place. Packed, the site's edits would pass for the original, and be lost in an upgrade.
            files.pop(path, None)
    with packages.scratch() as directory:
        root = host.path(directory)
        parents = {str(parent) for path in files for parent in Path(path).parents}
        for path, location in sorted(files.items()):
            # A directory of the package may be a link on this node, as /lib is.
            source = host.path(path).resolve() if path in parents else host.path(location)
            _copy(source, root / path.lstrip("/"))
        control = root / "DEBIAN"
        control.mkdir()
        control.chmod(0o755)
        for path in query("--control-path").splitlines():
            shutil.copy(path, control / path.rpartition(".")[2])
        host.write(f"{directory}/DEBIAN/control", _STATE_FIELDS.sub("", query("--status")))
        if conffiles:
            host.write(f"{directory}/DEBIAN/conffiles", "".join(f"{path}\n" for path in conffiles))
        # The node is serving, so this takes the cheapest compression.
        build = ("dpkg-deb", "-Zgzip", "-z1", "--build", str(root), packages.real(target))
        host.must(*build, fix="Check the node's free space.")


def _files(listing: str) -> dict[str, str]:
    """Each path in the package, with the place that a diversion may have moved it to."""
    files: dict[str, str] = {}
    path = ""
    for line in listing.splitlines():
        if line.startswith("/") and line != "/.":
            path = files[line] = line
        elif diversion := _DIVERSION.fullmatch(line):
            files[path] = diversion[1]
    return files


def _copy(source: Path, target: Path) -> None:
    """Copies a file with its owner and mode. A missing one, as documentation often is, is skipped."""
    if not os.path.lexists(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
    else:
        shutil.copyfile(source, target, follow_symlinks=False)
    status = source.lstat()
    # The owner first, since changing it clears the setuid bit.
    os.lchown(target, status.st_uid, status.st_gid)
    shutil.copystat(source, target, follow_symlinks=False)
