"""Rebuilds an .rpm from what rpm has installed, for a version that no repository has any more.

Nodes do not have rpmbuild. rpm's database keeps each package's own header, with its relations, scripts and file list,
so only the payload and the digests have to be made again.
"""

from __future__ import annotations

import gzip
import hashlib
import os
import shutil
import stat
import struct
from pathlib import Path

from ...errors import RolloutError
from ..host import Host
from .cache import digest
from .database import PackageDatabase
from .rpm_header import Header

# The numbers are those of rpmtag.h and rpmfiles.h.
_SIGNATURES, _IMMUTABLE, _HEADER_SHA256 = 62, 63, 273
_SIZES, _MODES, _DIGESTS, _LINKS, _FLAGS, _INODES, _DIGEST_ALGORITHM = 1028, 1030, 1035, 1036, 1037, 1096, 5011
_DIRECTORY_INDEXES, _BASENAMES, _DIRECTORIES = 1116, 1117, 1118
_COMPRESSOR, _COMPRESSION_LEVEL, _PAYLOAD_DIGEST, _PAYLOAD_ALGORITHM = 1125, 1126, 5092, 5093
_OF_THE_OLD_PAYLOAD = (1046, 5097)  # its size and digest when uncompressed
_CONFIG, _GHOST = 1, 64
_MD5, _SHA256 = 1, 8
_ALGORITHMS = {_MD5: "md5", 2: "sha1", _SHA256: "sha256", 9: "sha384", 10: "sha512", 11: "sha224"}
# Format 3.0, a binary package for Linux, with a header for its signatures. rpm reads nothing else of the lead.
_LEAD = struct.pack(">4sBBHH66sHH16x", b"\xed\xab\xee\xdb", 3, 0, 0, 0, b"", 1, 5)


def repack(packages: PackageDatabase, package: str, target: str) -> None:
    """Write `package`, given as name-version.architecture, to the file `target`."""
    host = packages.host
    query = ("rpm", "--query", "--queryformat", "%{headerimmutable}", package)
    try:
        header = Header(bytes.fromhex(host.must(*query, fix="Repair rpm's database.")))
    except (ValueError, struct.error) as error:
        raise RolloutError(f"rpm's database has no usable header for {package}.") from error
    with packages.scratch() as directory:
        payload = host.path(f"{directory}/payload")
        payload.touch(mode=0o600)
        # The node is serving, so this takes the cheapest compression.
        with gzip.GzipFile(payload, "wb", compresslevel=1) as archive:
            _pack_files(host, header, archive)
        header.remove(_OF_THE_OLD_PAYLOAD)
        header.set_string(_COMPRESSOR, b"gzip")
        header.set_string(_COMPRESSION_LEVEL, b"1")
        header.set_strings(_PAYLOAD_DIGEST, [digest(payload).encode()])
        header.set_numbers(_PAYLOAD_ALGORITHM, [_SHA256])
        _write_package(header, payload, host.path(target))
    # A site may have told rpm to install only signed packages.
    host.must("rpmkeys", "--checksig", packages.real(target), fix="")


def _pack_files(host: Host, header: Header, archive: gzip.GzipFile) -> None:
    """Write the files as they are on the node, and make the header agree. Any that is left out becomes a %ghost."""
    directories, links, digests = map(header.strings, (_DIRECTORIES, _LINKS, _DIGESTS))
    modes, sizes, flags = map(header.numbers, (_MODES, _SIZES, _FLAGS))
    places = zip(header.numbers(_DIRECTORY_INDEXES), header.strings(_BASENAMES))
    paths = [directories[index] + name for index, name in places]
    algorithm = _ALGORITHMS.get(next(iter(header.numbers(_DIGEST_ALGORITHM)), _MD5))
    if algorithm is None or len(sizes) != len(paths):
        raise RolloutError("Its file list has an unknown format.")
    for number, path in enumerate(paths):
        file, mode = host.path(os.fsdecode(path)), modes[number]
        if flags[number] & _GHOST:
            continue
        if not stat.S_ISREG(mode):
            _add(archive, path, mode, links[number])
            continue
        found = digest(file, algorithm).encode() if file.is_file() and not file.is_symlink() else None
        # An edited config stays in place. Packed, it would pass for the original, and be lost in a later upgrade.
        if found is None or (flags[number] & _CONFIG and found != digests[number]):
            flags[number] |= _GHOST
        else:
            digests[number], sizes[number] = found, file.stat().st_size
            _add(archive, path, mode, file)
    _add(archive, b"TRAILER!!!", 0, b"")
    if paths:
        header.set_strings(_DIGESTS, digests)
        header.set_numbers(_SIZES, sizes)
        header.set_numbers(_FLAGS, flags)
        # Each of a set of hard links is packed as a file of its own.
        header.set_numbers(_INODES, list(range(1, len(paths) + 1)))


def _add(archive: gzip.GzipFile, path: bytes, mode: int, content: bytes | Path) -> None:
    """One member in cpio's newc format. rpm takes the owner and the times from the header."""
    name = (b"." if path.startswith(b"/") else b"") + path + b"\0"
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    fields = (0, mode, 0, 0, 1, 0, size, 0, 0, 0, 0, len(name), 0)
    archive.write(b"070701" + b"".join(b"%08x" % field for field in fields) + name)
    archive.write(bytes(-archive.tell() % 4))
    if isinstance(content, Path):
        with content.open("rb") as file:
            shutil.copyfileobj(file, archive)
    else:
        archive.write(content)
    archive.write(bytes(-archive.tell() % 4))


def _write_package(header: Header, payload: Path, target: Path) -> None:
    main, signatures = header.sealed(_IMMUTABLE), Header()
    signatures.set_string(_HEADER_SHA256, hashlib.sha256(main).hexdigest().encode())
    start = _LEAD + signatures.sealed(_SIGNATURES)
    with target.open("wb") as file, payload.open("rb") as source:
        file.write(start + bytes(-len(start) % 8) + main)
        shutil.copyfileobj(source, file)
