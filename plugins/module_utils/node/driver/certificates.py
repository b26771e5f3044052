"""X.509 certificates, as far as is needed to tell which one signed a kernel module."""

from __future__ import annotations

import contextlib
import hashlib
import re
import struct
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

_X509 = uuid.UUID("a5c059a1-94e4-4aa7-87b5-ab155c2bf072").bytes_le
_X509_SHA256 = uuid.UUID("3bd2a492-96c0-4079-b420-fcf98ef103ed").bytes_le
_LIST_HEADER = struct.Struct("<16sIII")
_OWNER_SIZE = 16
_COMMON_NAME = b"\x55\x04\x03"
_VERSION_TAG = b"\xa0"
# Two nested sequences, "version 3", and the tag of the serial number.
_START = re.compile(rb"\x30\x82..\x30(?:\x82..|\x81.)\xa0\x03\x02\x01\x02\x02", re.DOTALL)


@dataclass(frozen=True)
class Key:
    """A signing key, named as a module's signature names it: by the issuer and serial number of its certificate.

    modinfo prints the two as `signer` and `sig_key`.
    """

    issuer: str
    serial: int
    # The SHA-256 of the certificate's signed part, by which a revocation list may name it.
    digest: bytes = field(default=b"", compare=False)

    def __str__(self) -> str:
        serial = self.serial.to_bytes((self.serial.bit_length() + 7) // 8 or 1, "big")
        return f'"{self.issuer}" with serial number {serial.hex(":").upper()}'


def parse_certificate(der: bytes) -> Key:
    """The key of the DER certificate that these bytes start with. Raises ValueError if they start with none."""
    certificate, _ = _split(der)
    fields, rest = _split(certificate)
    digest = hashlib.sha256(certificate[: len(certificate) - len(rest)]).digest()
    if fields.startswith(_VERSION_TAG):
        _, fields = _split(fields)
    serial, _algorithm, issuer, *_ = _elements(fields)
    attributes = [tuple(_elements(attribute)) for part in _elements(issuer) for attribute in _elements(part)]
    # Like modinfo: the first common name, or else the last attribute.
    name, *_ = [value for kind, value in attributes if kind == _COMMON_NAME] + [value for _, value in attributes[-1:]]
    return Key(name.decode(errors="replace").strip(), abs(int.from_bytes(serial, "big", signed=True)), digest)


def embedded_keys(data: bytes) -> list[Key]:
    """The keys of all certificates found anywhere in these bytes."""
    keys = []
    for start in _START.finditer(data):
        with contextlib.suppress(ValueError):
            keys.append(parse_certificate(data[start.start() : start.start() + 0x10004]))
    return keys


def listed_keys(database: bytes) -> list[Key]:
    """The keys in a UEFI signature database, such as db or the MOK list. The kernel, too, skips a damaged one."""
    keys = []
    for entry in _entries(database, _X509):
        with contextlib.suppress(ValueError):
            keys.append(parse_certificate(entry))
    return keys


def is_listed(key: Key, database: bytes) -> bool:
    """Whether a signature database holds this key's certificate, or the hash of it."""
    return key in listed_keys(database) or key.digest in (entry[:32] for entry in _entries(database, _X509_SHA256))


def _entries(database: bytes, wanted: bytes) -> Iterator[bytes]:
    """The entries of one type in a series of EFI_SIGNATURE_LISTs."""
    while len(database) >= _LIST_HEADER.size:
        kind, size, header_size, entry_size = _LIST_HEADER.unpack_from(database)
        if not _LIST_HEADER.size <= size <= len(database) or entry_size <= _OWNER_SIZE:
            return
        if kind == wanted:
            for start in range(_LIST_HEADER.size + header_size, size, entry_size):
                yield database[start + _OWNER_SIZE : start + entry_size]
        database = database[size:]


def _split(der: bytes) -> tuple[bytes, bytes]:
    """The content of the first DER element, and what follows that element."""
    _tag, size = der[:2]
    start = 2
    if size & 0x80:
        start += size & 0x7F
        size = int.from_bytes(der[2:start], "big")
    if start + size > len(der):
        raise ValueError("The certificate is cut off.")
    return der[start : start + size], der[start + size :]


def _elements(der: bytes) -> Iterator[bytes]:
    while der:
        content, der = _split(der)
        yield content
