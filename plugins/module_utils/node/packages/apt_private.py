"""Runs apt with a config of its own, apart from the node's sources and lists, and reads its simulations."""

from __future__ import annotations

import re

from .database import PackageDatabase

_STEP = re.compile(r"^(Inst|Remv|Purg) (\S+)(?: \[[^\]]*\])?(?: \((\S+) )?", re.MULTILINE)
# The site's proxies and credentials still apply. Its hooks do not: they would write outside the directory.
_CONFIG = """\
Dir::Etc::SourceList "{directory}/none";
Dir::Etc::SourceParts "{directory}/sources";
Dir::Etc::Preferences "{directory}/preferences";
Dir::Etc::PreferencesParts "{directory}/preferences.d";
Dir::State::Lists "{directory}/lists";
Dir::Cache "{directory}/cache";
Dir::Cache::archives "archives";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "srcpkgcache.bin";
Dir::Log::Planner "";
Acquire::Languages "none";
Acquire::Retries "1";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowDowngradeToInsecureRepositories "false";
APT::Get::AllowUnauthenticated "false";
APT::Get::AutomaticRemove "false";
APT::Install-Recommends "false";
APT::Install-Suggests "false";
APT::Default-Release "";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear AptCli::Hooks;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::CNF;
#clear Acquire::IndexTargets::deb::Contents-deb;
"""


def private_config(packages: PackageDatabase, directory: str) -> str:
    """Lay out an apt with no sources in `directory`. Returns the file to give to `-c`."""
    for part in ("sources", "preferences.d", "lists/partial", "cache/archives/partial"):
        packages.host.path(f"{directory}/{part}").mkdir(parents=True)
    packages.host.path(f"{directory}/none").touch()
    packages.host.path(f"{directory}/apt.conf").write_text(_CONFIG.format(directory=packages.real(directory)))
    return packages.real(f"{directory}/apt.conf")


def planned(output: str) -> tuple[dict[str, str], list[str]]:
    """The installs and removals in a simulation."""
    steps = _STEP.findall(output)
    install = {name: version for action, name, version in steps if action == "Inst"}
    return install, sorted({name for action, name, _version in steps if action != "Inst" and name not in install})
