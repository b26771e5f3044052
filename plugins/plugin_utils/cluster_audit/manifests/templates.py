"""Tells a template or an encrypted file from a manifest with a mistake in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ....module_utils.cluster.scan.objects import Json
from ..documents import Broken, Document, documents

_SUFFIX = re.compile(r"\.(?:j2|jinja2?|tmpl|tpl|gotmpl|tftpl|template|erb|envsubst|ya?ml\.in)$", re.IGNORECASE)
# Go and Jinja, ERB, Terraform, the shell and envsubst, and what people replace with sed.
_MARKER = re.compile(r"\{[{%#]|<%|%\{|\$[{(A-Z]|@\w+@|%\w+%|\b__[A-Z]\w*__\b")
_CONTROL_FLOW = re.compile(r"\{\{[-~\s]*(?:#|(?:if|range|with|define)\b)|\{%|<%[^=]|%\{")
_PLACEHOLDER = re.compile(r"\{\{.*\}\}|<%.*%>|\$\{.*\}|\$[A-Z]\w*|@\w+@|%\w+%|__[A-Z]\w*__")
_YTT = re.compile(r"^#@(?: +(?:load\(|if |for |def )|overlay/)", re.MULTILINE)
_DOCUMENT_START = re.compile(r"^(?=---\s)", re.MULTILINE)
_SOPS_VALUE = "ENC[AES256_GCM,"
_ENCRYPTED_FILES = (b"$ANSIBLE_VAULT;", b"\0GITCRYPT\0", b"age-encryption.org/", b"-----BEGIN AGE", b"-----BEGIN PGP")


def has_template_suffix(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def is_ytt(text: str) -> bool:
    """Its code is in comments, so it parses, but to something else than it renders."""
    return bool(_YTT.search(text))


def is_template_error(text: str, error: Broken) -> bool:
    """Whether template syntax is what stops the parser. Braces elsewhere, as in an alert's text, do not count."""
    lines = text.split("\n", error.line)[: error.line]
    last_two = [line for line in lines if line.strip()][-2:]
    return any(_MARKER.search(line) for line in (*last_two, *lines[error.since - 1 : error.since]))


def plain_documents(text: str) -> Iterator[Document]:
    """The documents of a template that parse as they stand, unless a condition or a loop may govern them."""
    before = 0
    for piece in () if _CONTROL_FLOW.search(text) else _DOCUMENT_START.split(text):
        with suppress(Broken):
            for value, line, lines in list(documents(piece)):
                yield Document(value, line + before, {key: each + before for key, each in lines.items()})
        before += piece.count("\n")


def has_placeholder(value: Any) -> bool:
    """Whether a whole value in it is a placeholder, which may render as a list or a mapping."""
    if isinstance(value, (dict, list)):
        return any(map(has_placeholder, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value))


def has_marker(text: str) -> bool:
    return bool(_MARKER.search(text))


def is_encrypted_file(data: bytes) -> bool:
    return data.startswith(_ENCRYPTED_FILES)


def is_sops(body: Json) -> bool:
    return isinstance(body.get("sops"), dict) and "mac" in body["sops"]


def is_sops_value(text: str) -> bool:
    return text.startswith(_SOPS_VALUE)
