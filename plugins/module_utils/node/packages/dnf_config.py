"""dnf's repositories and version locks, as files."""

from __future__ import annotations

import configparser
import re
from collections.abc import Iterator, Mapping

from ...errors import RolloutError
from ..host import Host
from .model import Hold
from .repository import Repository

LOCK_LIST = "/etc/dnf/plugins/versionlock.list"
MAIN_CONFIG = "/etc/dnf/dnf.conf"
_REPOSITORY_DIRS = "/etc/yum.repos.d /etc/yum/repos.d /etc/distro.repos.d"

# The plugin rewrites the list without regard for blocks, so each of our locks has a comment of its own.
_OURS = re.compile(r"^# gpufleet\.rollout (\w+): (\S+)\r?\n(?:\2(?:\r?\n|$))?", re.MULTILINE)
_LOCK = re.compile(r"(?:(\d+):)?(.+?)-(?:(\d+):)?(\d[^-]*(?:-[^-]+)?)")


def repo_id(name: str) -> str:
    return f"gpufleet-rollout-{name}"


def repo_path(name: str) -> str:
    return f"/etc/yum.repos.d/{repo_id(name)}.repo"


def key_path(name: str) -> str:
    return f"/etc/pki/rpm-gpg/{repo_id(name)}.asc"


def stream_path(module: str) -> str:
    return f"/etc/dnf/modules.d/{module}.module"


def stream_file(module: str, stream: str) -> str:
    return f"[{module}]\nname={module}\nstream={stream}\nprofiles=\nstate=enabled\n"


def repo_file(repository: Repository, location: Mapping[str, str], key: str) -> str:
    """The text of a .repo file. `location` has the baseurl, and any username and password."""
    options = "".join(f"{name}={value}\n" for name, value in location.items())
    return (
        f"# Written by gpufleet.rollout.\n[{repo_id(repository.name)}]\nname={repo_id(repository.name)}\n"
        f"{options}enabled=1\ngpgkey=file://{key}\n"
        f"gpgcheck={int(not repository.signs_metadata)}\nrepo_gpgcheck={int(repository.signs_metadata)}\n"
    )


def sections(host: Host, path: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string((host.read(path) or "").lstrip("\ufeff"))
    except configparser.Error as error:
        raise RolloutError(
            f"{path} is not a dnf configuration file.", "Fix the file until `dnf repolist` works."
        ) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def items(value: str) -> list[str]:
    """The items of an option that takes a list."""
    return re.findall(r"[^\s,]+", value)


def is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "yes", "true", "on")


def enabled_repos(host: Host) -> dict[str, dict[str, str]]:
    """Each enabled repository's settings, with the `file` that it is in."""
    directories = items(sections(host, MAIN_CONFIG).get("main", {}).get("reposdir", _REPOSITORY_DIRS))
    return {
        name: {**settings, "file": path}
        for path in [MAIN_CONFIG, *(path for directory in directories for path in host.glob(f"{directory}/*.repo"))]
        for name, settings in sections(host, path).items()
        if name != "main" and is_on(settings.get("enabled", "1"))
    }


def our_locks(text: str, component: str) -> dict[str, str]:
    marks = [match for match in _OURS.finditer(text) if match[1] == component and match[0].count(match[2]) == 2]
    return {hold.name: hold.allows for match in marks for hold in _locks(match[2])}


def with_locks(text: str, component: str, versions: Mapping[str, str]) -> str:
    """The lock list with this component's locks replaced, and all else as it was."""
    kept = _OURS.sub(lambda match: "" if match[1] == component else match[0], text)
    entries = [f"{name}-{'' if ':' in version else '0:'}{version}.*" for name, version in sorted(versions.items())]
    ours = "".join(f"# gpufleet.rollout {component}: {entry}\n{entry}\n" for entry in entries)
    return kept + "\n" * bool(kept and not kept.endswith("\n")) + ours


def foreign_holds(host: Host) -> list[Hold]:
    main = sections(host, MAIN_CONFIG).get("main", {})
    excluded = items(f"{main.get('exclude', '')} {main.get('excludepkgs', '')}")
    locks = _locks(_OURS.sub("", host.read(LOCK_LIST) or ""))
    return [*locks, *(Hold(pattern, "", f"exclude in {MAIN_CONFIG}") for pattern in excluded)]


def _locks(text: str) -> Iterator[Hold]:
    for line in map(str.strip, text.lstrip("\ufeff").splitlines()):
        if not line or line[0] in "#!":
            continue
        # From the right, since names hold digits too: nvidia-imex-570-0:570.172.08-1.*
        exact = re.fullmatch(r"(?:(\d+):)?(.+)-(?:(\d+):)?([^-:]+-[^-]+)\.\*", line)
        match = exact or _LOCK.fullmatch(line)
        if match is None:
            yield Hold(line, "", LOCK_LIST)
            continue
        epoch = match[1] or match[3] or "0"
        version = match[4] if exact or "*" in match[4] or "-" in match[4] else f"{match[4]}-*"
        yield Hold(match[2], version if epoch == "0" else f"{epoch}:{version}", LOCK_LIST)
