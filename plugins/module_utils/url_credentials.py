"""Passwords and tokens in URLs: encodes them for commands, and redacts them from output."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

# The options and variables that hold such URLs.
URL_OPTIONS = ("repository", "repositories", "selinux_metrics")

# People paste passwords as they are, so everything up to the last @ counts, unless it has a path before any colon.
_USERINFO = re.compile(r"\s*(?:[\w+]+://)?(?![\w+]+://)([^/:]*(?::.*)?)@", re.DOTALL)
# A token with a slash, or DOMAIN/user:password, cannot be told from a path with an @. It is sent as typed, but hidden.
_PERHAPS_USERINFO = re.compile(r"\s*https?://([^/.:]+/.*|.*:.*)@", re.DOTALL)
# In a URL from a source file, the credentials end at the last @. One that follows a host, or a host and its port, is
# a part of the path.
_URL = re.compile(r"([\w+]+://)(?!\[)([^/:]*)(?::((?!\d+/).*))?@(.*)", re.DOTALL)
# In a command's output, a password with spaces is taken to reach the last @ on its line, but not into the next URL.
_IN_OUTPUT = re.compile(r"(?<=://)(?!\[)[^\s/:]*(?::(?!\d+[/\s])(?:(?!\s\S*://).)*|:\S*)?@")
# In our messages it ends at a space, since they name users as user@host. Those with spaces are known beforehand.
_IN_MESSAGE = re.compile(r"(?<=://)[^\s/:]*(?::\S*)?@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*[^\s'\".,:)]")
_MASK = "***"


def split_credentials(url: str) -> tuple[str, str | None, str]:
    """The URL without its credentials, and its user and password with their escapes decoded."""
    match = _URL.fullmatch(url)
    return (match[1] + match[4], unquote(match[2]), unquote(match[3] or "")) if match else (url, None, "")


def with_credentials(url: str, user: str | None, password: str) -> str:
    return url if user is None else url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def holds_secret(config: str) -> bool:
    """Whether a source file for apt or dnf has to be kept from other users."""
    return redact(config) != config or "\npassword=" in config


def redact(text: str) -> str:
    """`text` without the credentials of any URL in it, or its query, which may be a token."""
    return _QUERY.sub(r"\1***", _IN_OUTPUT.sub("***@", text))


def redact_url(text: str) -> str:
    """Like `redact`, for text that is meant to be a single URL, even a mistyped one."""
    match = _USERINFO.match(text)
    hidden = text[: match.start(1)] + _MASK + text[match.end(1) :] if match else text
    return re.sub(r"\?.+", "?***", hidden, flags=re.DOTALL)


def encoded(value: Any) -> Any:
    """`value` with the credentials of each URL in it percent-encoded. Escapes that are there already stay."""

    def encode(text: str) -> str:
        match = _USERINFO.match(text)
        if match is None:
            return text
        userinfo = ":".join(
            quote(unquote(part, errors="surrogateescape"), safe="", errors="surrogateescape")
            for part in match[1].split(":", 1)
        )
        return text[: match.start(1)] + userinfo + text[match.end(1) :]

    return _mapped(value, encode)


def secrets_in(value: Any) -> list[str]:
    """Each form in which a command may print the credentials or the query of a URL in `value`, longest first."""
    found = set()
    for text in (*_texts(value), *_texts(encoded(value))):
        match = _USERINFO.match(text) or _PERHAPS_USERINFO.match(text)
        if match and match[1]:
            found |= {f"{match[1]}@", f"{unquote(match[1])}@"}
        if query := text[match.end() if match else 0 :].partition("?")[2].strip():
            found.add(f"?{query}")
    return sorted(found, key=len, reverse=True)


def masked(value: Any, secrets: Collection[str] = ()) -> Any:
    """`value` without these secrets, and without the credentials of any other URL."""

    def mask(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, f"?{_MASK}" if secret.startswith("?") else f"{_MASK}@")
        return _IN_MESSAGE.sub(f"{_MASK}@", text)

    return _mapped(value, mask)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
