"""apt's sources, in the one-line and the deb822 format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ...errors import RolloutError
from ...url_credentials import redact
from ..host import Host
from .repository import Repository, same_place

HEADER = "# Written by gpufleet.rollout.\n"

_ONE_LINE = re.compile(r"deb\s+(?:\[([^\]]*)\]\s*)?((?:cdrom:\[[^\]]*\])?\S*)\s+(\S+)(.*)")
_LONG_NAMES = {"arch": "architectures", "arch+": "architectures-add", "arch-": "architectures-remove"}
_UNCHECKED = ("trusted", "allow-insecure", "allow-weak", "allow-downgrade-to-insecure")
_PASSED_ON = (*_LONG_NAMES.values(), "signed-by", "check-valid-until", "check-date", "by-hash", "snapshot", *_UNCHECKED)


@dataclass(frozen=True)
class Source:
    file: str
    uri: str
    suite: str
    components: str
    options: Mapping[str, str]  # by their deb822 names, in lower case

    @property
    def location(self) -> str:
        """Where the Release file is."""
        base = self.uri.rstrip("/")
        if not self.suite.endswith("/"):
            return f"{base}/dists/{self.suite}"
        return f"{base}/{self.suite.removeprefix('./').strip('/')}".rstrip("/")

    @property
    def unchecked(self) -> bool:
        return any(self.options.get(name, "no").lower() in ("yes", "true", "1") for name in _UNCHECKED)

    def checked(self) -> Source:
        """This source without the options that switch signature checks off."""
        return replace(self, options={key: value for key, value in self.options.items() if key not in _UNCHECKED})

    def render(self) -> str:
        fields = {"Types": "deb", "URIs": self.uri, "Suites": self.suite, "Components": self.components}
        fields.update({key.title(): value for key, value in self.options.items()})
        return "".join(f"{key}: {value}\n" for key, value in fields.items() if value)


def source_path(name: str) -> str:
    return f"/etc/apt/sources.list.d/gpufleet-rollout-{name}.sources"


def key_path(name: str) -> str:
    return f"/etc/apt/keyrings/gpufleet-rollout-{name}.asc"


def source_for(repository: Repository, key: str) -> Source:
    path = source_path(repository.name)
    return Source(path, f"{repository.url}/", repository.suite, repository.components, {"signed-by": key})


def read_sources(host: Host, architecture: str) -> list[Source]:
    """The enabled sources of binary packages."""
    sources: list[Source] = []
    for path in ["/etc/apt/sources.list", *host.glob("/etc/apt/sources.list.d/*")]:
        text = (host.read(path) or "").replace("$(ARCH)", architecture)
        if path.endswith(".list"):
            sources += _one_line(path, text)
        elif path.endswith(".sources"):
            sources += _deb822(path, text)
    return sources


def refuse_conflicts(sources: list[Source]) -> None:
    """Refuses a repository that is listed with two different keys, since apt then reads no source at all."""
    for position, source in enumerate(sources):
        for earlier in sources[:position]:
            keys = {item.options.get("signed-by", "").strip() for item in (earlier, source)}
            if len(keys) > 1 and same_place(earlier.location, source.location):
                raise RolloutError(
                    f"{earlier.file} and {source.file} list {redact(source.uri)} with different Signed-By keys, "
                    "so apt cannot read its sources.",
                    "Remove one of the two entries.",
                )


def stanzas(text: str) -> Iterator[dict[str, str]]:
    """Paragraphs of `Field: value`, with field names in lower case and continuation lines kept."""
    fields: dict[str, str] = {}
    name = ""
    for line in [*text.lstrip("\ufeff").splitlines(), ""]:
        if line.startswith("#"):
            continue
        if not line.strip():
            if fields:
                yield fields
            fields = {}
        elif line[0] in " \t" and name in fields:
            fields[name] += f"\n{line.rstrip()}"
        else:
            name, _colon, value = line.partition(":")
            name = name.strip().lower()
            fields[name] = value.strip()


def _one_line(path: str, text: str) -> Iterator[Source]:
    for line in text.lstrip("\ufeff").splitlines():
        match = _ONE_LINE.fullmatch(line.partition("#")[0].strip())
        if match:
            pairs = (option.partition("=") for option in (match[1] or "").split())
            options = {_LONG_NAMES.get(key, key): value.strip('"').replace(",", " ") for key, _equals, value in pairs}
            yield Source(path, match[2].strip('"'), match[3], " ".join(match[4].split()), _passed_on(options))


def _deb822(path: str, text: str) -> Iterator[Source]:
    for fields in stanzas(text):
        if "deb" in fields.get("types", "").split() and fields.get("enabled", "yes").lower() not in (
            "no",
            "false",
            "0",
        ):
            components = " ".join(fields.get("components", "").split())
            for uri in fields.get("uris", "").split():
                for suite in fields.get("suites", "").split():
                    yield Source(path, uri, suite, components, _passed_on(fields))


def _passed_on(options: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in options.items() if key in _PASSED_ON}
