"""A vendor's package repository, or a site's mirror of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote, urlsplit

from ...errors import RolloutError
from ...url_credentials import redact, redact_url, split_credentials, with_credentials

LOCK_TIMEOUT = 600
KEY_LIMIT = 1 << 20

REPOSITORY_OPTIONS: dict[str, Any] = {
    "url": {"type": "str"},
    "key_url": {"type": "str", "no_log": False},
    "key_fingerprint": {"type": "str", "no_log": False},
    "manage": {"type": "bool", "default": True},
}
COMMON_ARGUMENTS: dict[str, Any] = {
    "download_only": {"type": "bool", "default": False},
    "offline": {"type": "bool", "default": False},
    "lock_timeout": {"type": "int", "default": LOCK_TIMEOUT},
}


@dataclass(frozen=True)
class Repository:
    name: str  # names the source and key files, and is its key in rollout_repositories
    url: str  # once configured, the directory that apt or dnf is pointed at
    key_url: str  # a URL, a path on the node, or a name relative to `url`
    fingerprints: tuple[str, ...]
    suite: str = "/"  # apt; "/" is a flat repository
    components: str = ""  # apt
    signs_metadata: bool = False  # dnf: the index is signed, and the packages need not be
    layout: str = ""  # what follows `url` upstream, and so in a mirror of the whole tree: {distro}/{arch}

    def configured(self, options: Mapping[str, Any] | None, **placeholders: str) -> Repository | None:
        """This repository as the user's options have it, with {placeholders} filled. None: left to the site."""
        options = options or {}
        if not is_managed(options):
            return None
        given = str(options.get("url") or self.url)
        url = self._address("url", given, placeholders).rstrip("/")
        layout = self.layout.format(**placeholders)
        if layout and "{" not in given and url.rpartition("/")[2] != layout.rpartition("/")[2]:
            url = f"{url}/{layout}"
        key_url = str(options.get("key_url") or self.key_url).strip()
        if "://" not in key_url and not key_url.startswith("/") and not key_url.startswith("file:"):
            key_url = _relative(url, key_url)
        fingerprint = options.get("key_fingerprint")
        return replace(
            self,
            url=url,
            key_url=self._address("key_url", key_url, placeholders),
            fingerprints=(self._fingerprint(str(fingerprint)),) if fingerprint else self.fingerprints,
        )

    def _address(self, option: str, text: str, placeholders: Mapping[str, str]) -> str:
        address = re.sub(r"\{(\w+)\}", lambda match: placeholders.get(match[1], match[0]), text.strip())
        address = f"file://{address}" if address.startswith("/") else address
        if not re.fullmatch(r"(https?://[^\s{}#/]+|file:/)[^\s{}#]*", address):
            known = ", ".join(f"{{{name}}}" for name in placeholders) or "none"
            raise RolloutError(
                f"rollout_repositories.{self.name}.{option}: {redact_url(text)!r} is not a valid URL.",
                f"Give an http, https or file URL without spaces. Placeholders: {known}.",
            )
        return address

    def _fingerprint(self, text: str) -> str:
        digits = re.sub(r"^0X|[\s:]", "", text.strip().upper())
        if not re.fullmatch(r"[0-9A-F]{40}|[0-9A-F]{64}", digits):
            raise RolloutError(
                f"rollout_repositories.{self.name}.key_fingerprint: {text!r} is not a full fingerprint.",
                "Give all 40 hex digits, as `gpg --show-keys KEYFILE` prints them.",
            )
        return digits


def is_managed(options: Mapping[str, Any]) -> bool:
    # Inside a free-form dictionary, Ansible leaves "false" as text.
    return str(options.get("manage")).strip().lower() not in ("false", "no", "off", "0")


def _relative(url: str, name: str) -> str:
    while name.startswith("../"):
        name = name[3:]
        url = url.rsplit("/", 1)[0] if url.count("/") > 2 else url
    return f"{url}/{name}"


def same_place(one: str, other: str) -> bool:
    """Whether two URLs name one repository."""
    return place_of(one) == place_of(other)


def place_of(url: str) -> str:
    """A URL without its scheme, credentials and trailing slashes, which apt ignores too."""
    return re.sub(r"^[\w+]+:/*", "", split_credentials(url)[0]).rstrip("/")


def local_path(url: str) -> str | None:
    return unquote(urlsplit(url).path) if url.startswith("file:") else None


def fetch(url: str, limit: int = KEY_LIMIT, proxy: str | None = None) -> bytes:
    """A small file, through `proxy` or else the environment's, with the URL's credentials."""
    # Importing these takes longer than reading all package facts, and few calls need them.
    import http.client
    import urllib.request

    handlers: list[urllib.request.BaseHandler] = []
    if proxy:
        proxy = with_credentials(*split_credentials(proxy))
        handlers.append(urllib.request.ProxyHandler({"http": proxy, "https": proxy}))
    address, user, password = split_credentials(url)
    try:
        if user:
            passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
            passwords.add_password(None, address, user, password, True)
            handlers.append(urllib.request.HTTPBasicAuthHandler(passwords))
        with urllib.request.build_opener(*handlers).open(address, timeout=30) as response:
            data: bytes = response.read(limit + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise unreachable(url, str(error)) from error
    if len(data) > limit:
        raise RolloutError(f"{redact_url(url)} is larger than {limit} bytes.", "Check the address.")
    return data


def unreachable(url: str, reason: str) -> RolloutError:
    return RolloutError(
        f"Cannot fetch {redact_url(url)}: {redact(reason).rstrip('.')}.",
        "Check the address and the node's proxy settings, or name a mirror in rollout_repositories.",
    )
