"""What the site has set in containerd's systemd unit, and keeping it when the unit or the binary's path changes."""

from __future__ import annotations

import posixpath
import re
import stat
from typing import NamedTuple

from ..facts import ContainerdFacts, UnitFacts
from ..host import Host
from ..packages import PackageManager
from .daemon import UNIT
from .owner import aliases
from .redaction import Secrets

UNIT_FILE = f"/etc/systemd/system/{UNIT}"
# It sorts before the site's own drop-ins, which overruled the unit file too.
KEPT_SETTINGS = f"{UNIT_FILE}.d/0-gpufleet-rollout-unit.conf"

_PACKAGE_DIRS = ("/usr/lib/systemd/system", "/lib/systemd/system")
_DIRS = ("/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", *_PACKAGE_DIRS)
_HEADER = "# Set in containerd's earlier unit file. gpufleet.rollout kept these when that file was replaced.\n"
# What upstream's, Debian's, Docker's and our own unit say. LimitNOFILE has a drop-in of its own, unless it is 1024.
_STOCK = re.compile(
    r"(Description|Documentation)=.*|After=((network\.target|local-fs\.target|dbus\.service) *)+"
    r"|ExecStartPre=-/sbin/modprobe overlay|ExecStart=(/\S*/containerd)?|Type=notify|Delegate=yes|KillMode=process"
    r"|Restart=always|RestartSec=5|WantedBy=multi-user\.target|LimitNOFILE=(?!1024\b).*"
)
_STOCK_LIMITS = ("LimitNPROC=infinity", "LimitCORE=infinity", "TasksMax=infinity", "OOMScoreAdjust=-999")


class _Setting(NamedTuple):
    section: str
    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


def unit_facts(host: Host, packages: PackageManager | None) -> UnitFacts | None:
    """The unit's path and the names of the site's settings. Values stay on the node: they may hold a password."""
    path = next((f"{directory}/{UNIT}" for directory in _DIRS if host.path(f"{directory}/{UNIT}").is_file()), None)
    if path is None:
        return None
    names = list(dict.fromkeys(item.name for item in _unusual(host, path) if str(item) not in _STOCK_LIMITS))
    if names and packages and _is_packaged(path) and any(map(packages.is_as_shipped, aliases(path))):
        names = []
    return UnitFacts(path=path, site_settings=names)


def is_replaced(facts: ContainerdFacts, source: str) -> bool:
    """Whether installing from this source removes, overwrites or hides the unit file."""
    if "unit" not in facts:
        return False
    path, stays = facts["unit"]["path"], source in ("keep", facts["source"])
    if facts["source"] == "tarball":
        return not stays
    return _is_packaged(path) or (source == "tarball" and path != UNIT_FILE)


def kept_text(host: Host, facts: ContainerdFacts, source: str) -> str | None:
    """The drop-in that installing from this source needs. Settings kept by an earlier change still win."""
    if not is_replaced(facts, source) or not facts["unit"]["site_settings"]:
        return None
    earlier = [item for item in _settings(host.read(KEPT_SETTINGS) or "") if str(item) != "ExecStart="]
    settings = [item for item in _unusual(host, facts["unit"]["path"]) if item not in earlier] + earlier
    text = _HEADER
    for section in dict.fromkeys(item.section for item in settings):
        lines = (f"ExecStart=\n{x}" if x.name == "ExecStart" else str(x) for x in settings if x.section == section)
        text += "\n".join([f"[{section}]", *lines, ""])
    return text


def keep(host: Host, facts: ContainerdFacts, text: str) -> None:
    """Writes the drop-in, with permissions no wider than the unit file's."""
    host.write(KEPT_SETTINGS, text, mode=stat.S_IMODE(host.path(facts["unit"]["path"]).stat().st_mode) & 0o644)


def repointed(text: str, binary: str, directory: str) -> str:
    """The unit text with the paths of containerd and ctr moved from `binary`'s directory to `directory`."""
    old = "|".join(re.escape(posixpath.dirname(path)) for path in aliases(binary))
    return re.sub(rf"(?<![\w/.])(?:{old})/(containerd|ctr)(?![\w./-])", rf"{directory}/\1", text)


def repoint(host: Host, binary: str, directory: str) -> None:
    """Updates the binaries' paths in the site's unit and drop-ins, so that they start none that is gone."""
    for path in site_files(host):
        host.write(path, repointed(host.read(path) or "", binary, directory))


def site_files(host: Host) -> list[str]:
    drop_ins = [path for directory in _DIRS for path in host.glob(f"{directory}/{UNIT}.d/*.conf")]
    distinct = {host.path(path).resolve(): path for path in reversed([UNIT_FILE, *drop_ins])}
    return sorted(path for file, path in distinct.items() if file.is_file())


def remove_unpackaged(host: Host, facts: ContainerdFacts) -> None:
    """Removes a tarball's unit, which would hide the package's."""
    host.remove(UNIT_FILE)
    if "unit" in facts and not _is_packaged(facts["unit"]["path"]):
        host.remove(facts["unit"]["path"])


def backup_paths(host: Host, facts: ContainerdFacts | None) -> list[str]:
    """The unit files to back up. A package restores its own unit, and a drop-in changes only if it names the binary."""
    paths = [UNIT_FILE, KEPT_SETTINGS]
    if facts is None:
        return paths
    texts = {path: host.read(path) or "" for path in site_files(host)}
    paths += [path for path, text in texts.items() if repointed(text, facts["binary"], "") != text]
    if "unit" in facts and (facts["unit"]["site_settings"] or facts["source"] == "tarball"):
        paths.append(facts["unit"]["path"])
    return paths


def shown(text: str) -> str:
    """The unit text for a diff, with environment values redacted, since any may be a secret."""
    hidden = re.sub(r"(?m)^([ \t#;]*(?:Environment|SetCredential\w*)[ \t]*=)(?:.*\\\r?\n)*.+", r"\1REDACTED", text)
    return Secrets().redact(hidden)


def _is_packaged(path: str) -> bool:
    return posixpath.dirname(path) in _PACKAGE_DIRS


def _unusual(host: Host, path: str) -> list[_Setting]:
    return [item for item in _settings(host.read(path) or "") if not _STOCK.fullmatch(str(item))]


def _settings(text: str) -> list[_Setting]:
    """Parses a unit file as systemd.syntax(7) describes: a backslash continues a line, past any comments."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    joined = "\n".join(line for line in lines if not line.startswith(("#", ";"))).replace("\\\n", " ")
    section, found = "", []
    for line in joined.splitlines():
        name, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif equals and section:
            found.append(_Setting(section, name.strip(), value.strip()))
    return found
