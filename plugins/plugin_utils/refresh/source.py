"""Reads one feed's files, from a URL or from disk. No message holds a password or a token."""

from __future__ import annotations

import json
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import yaml

from ...module_utils.errors import RolloutError
from ...module_utils.node.containerd.releases import is_absent
from ...module_utils.node.packages import fetch
from ...module_utils.shape import shape_error
from ...module_utils.url_credentials import masked, redact_url, secrets_in, split_credentials, with_credentials

MAX_BYTES = 8 << 20


class Absent(RolloutError):
    """There is no such file."""


@dataclass(frozen=True, repr=False)
class Source:
    location: str

    def __str__(self) -> str:
        return redact_url(self.location) if self._is_url else self.location

    @property
    def _is_url(self) -> bool:
        return "://" in self.location and not self.location.startswith("file://")

    @property
    def _path(self) -> Path:
        is_file_url = self.location.startswith("file://")
        return Path(url2pathname(urlsplit(self.location).path) if is_file_url else self.location).expanduser()

    def below(self, path: str) -> Source:
        """The file at `path` under this source. It keeps the URL's query, which may hold a token."""
        if not self._is_url:
            return Source(str(self._path / path))
        address, user, password = split_credentials(self.location)
        directory, separator, query = address.partition("?")
        return Source(with_credentials(f"{directory.rstrip('/')}/{path}{separator}{query}", user, password))

    def linked(self, link: str) -> Source:
        """A file that this one links to. One on another server is looked for beside this one, as a mirror has it."""
        name = posixpath.basename(urlsplit(link).path)
        if not self._is_url:
            return Source(str(self._path.parent / name))
        address, user, password = split_credentials(self.location)
        own, linked = urlsplit(address), urlsplit(urljoin(address, link))
        if linked[:2] != own[:2]:
            linked = own._replace(path=posixpath.join(posixpath.dirname(own.path), name))
        return Source(with_credentials(linked._replace(query=linked.query or own.query).geturl(), user, password))

    def read(self) -> bytes:
        content = self._download() if self._is_url else self._open()
        if not content.strip():
            raise RolloutError(f"{self} is empty.")
        return content

    def _download(self) -> bytes:
        if not self.location.lower().startswith(("http://", "https://")):
            raise RolloutError(f"{self} is neither an http or https URL nor a file.")
        try:
            return fetch(self.location, MAX_BYTES)
        except RolloutError as error:
            kind = Absent if is_absent(error) else RolloutError
            raise kind(masked(error.cause, secrets_in(self.location))) from None

    def _open(self) -> bytes:
        # A URL that lacks its scheme ends up here.
        name = masked(self.location, secrets_in(self.location))
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            kind = Absent if isinstance(error, FileNotFoundError) else RolloutError
            raise kind(f"{name} cannot be read: {error.strerror}.") from None
        if len(content) > MAX_BYTES:
            raise RolloutError(f"{name} is larger than {MAX_BYTES} bytes.")
        return content

    def json(self, shape: Any, what: str) -> Any:
        try:
            document = json.loads(self.read())
        except json.JSONDecodeError as error:
            raise RolloutError(f"{self} is cut short or is not JSON (line {error.lineno}: {error.msg}).") from None
        except (ValueError, RecursionError):
            raise RolloutError(f"{self} is not JSON text, or is nested too deeply.") from None
        return self.shaped(document, shape, what)

    def yaml(self, content: bytes, shape: Any, what: str) -> Any:
        """Every scalar stays text, so that no version loses a zero."""
        try:
            document = yaml.load(content, Loader=yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            line = f" (line {mark.line + 1})" if mark else ""
            raise RolloutError(f"{self} is cut short, is not YAML or is nested too deeply{line}.") from None
        return self.shaped(document, shape, what)

    def shaped(self, document: Any, shape: Any, what: str) -> Any:
        if fault := shape_error(document, shape):
            raise RolloutError(f"{self} is cut short or is not {what}: {fault}.")
        return document
