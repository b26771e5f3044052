"""apt with sources, lists, preferences and caches of its own."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ...errors import RolloutError
from ...url_credentials import redact, split_credentials
from ..host import Output
from .apt_database import AptDatabase
from .apt_private import planned, private_config
from .apt_sources import (
    HEADER,
    Source,
    key_path,
    read_sources,
    refuse_conflicts,
    source_for,
    source_path,
    stanzas,
)
from .index import Index
from .keys import trusted_key
from .model import Package, Request, Transaction, matches
from .repository import KEY_LIMIT, Repository, fetch, local_path, place_of, same_place, unreachable

_HELPER = "/usr/lib/apt/apt-helper"


def preferences(versions: Mapping[str, str]) -> str:
    # Above 1000, apt takes the version even as a downgrade, and NVIDIA's pinning packages (1000) give way.
    return "\n".join(
        f"Package: {name}\nPin: version {versions[name]}\nPin-Priority: 1001\n" for name in sorted(versions)
    )


def explain(output: Output) -> str:
    """The lines in which apt or dpkg says what went wrong."""
    relevant = re.compile(r"^E: |^dpkg: error|Depends: |Conflicts: |Breaks: |^Error!|No space left", re.IGNORECASE)
    lines = [
        " ".join(line.split()) for line in f"{output.stdout}\n{output.stderr}".splitlines() if relevant.search(line)
    ]
    return " ".join(list(dict.fromkeys(lines))[:8]) or output.tail


class AptIndex(Index):
    packages: AptDatabase

    def __init__(self, packages: AptDatabase, directory: str, repositories: Sequence[Repository]) -> None:
        super().__init__(packages, directory)
        self._config = private_config(packages, directory)
        ours = [source_path(repository.name) for repository in repositories]
        sources = [source for source in read_sources(self.host, packages.architecture) if source.file not in ours]
        refuse_conflicts(sources)
        required = {}
        for repository in repositories:
            try:
                required[repository.name] = self._add(repository, sources)
            except RolloutError as error:
                self.failures[repository.name] = error
        text = "\n".join(dict.fromkeys(source.checked().render() for source in sources))
        self.host.write(f"{directory}/sources/all.sources", text, mode=0o600)
        for position, path in enumerate(packages.site_preferences()):
            self.host.write(f"{directory}/preferences.d/{position:03}.pref", self.host.read(path) or "")
        self._update(required)

    def download(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        if not versions:
            return {}
        wanted = [f"{name}={version}" for name, version in versions.items()]
        output = self.packages.run(
            "env", "-C", self.packages.real(directory), "apt-get", "-c", self._config, "-qy", "download", *wanted
        )
        files = {name: self.packages.file_in(directory, name, version) for name, version in versions.items()}
        if not output.ok or not all(files.values()):
            raise RolloutError(
                f"apt could not download the packages: {explain(output)}",
                "Check the repository and the node's free space, then run again.",
            )
        return {name: path for name, path in files.items() if path}

    def providers(self, name: str, among: Iterable[Package]) -> list[Package]:
        base, _colon, architecture = name.partition(":")
        return [
            package
            for package in among
            if package.name.partition(":")[2] == architecture and base in re.split(r"[\s,]+", package.provides)
        ]

    def _offered(self, patterns: tuple[str, ...]) -> list[Package]:
        names = [name for name in self._names if matches(name, patterns)]
        foreign = [pattern.split(":") for pattern in patterns if ":" in pattern]
        names += [f"{name}:{arch}" for glob, arch in foreign for name in self._names if matches(name, [glob])]
        listing = self._apt("apt-cache", "show", *names).stdout if names else ""
        return [
            Package(
                self.packages.qualified(fields["package"], fields.get("architecture", "all")),
                fields["version"],
                # NVIDIA's packaging for Debian derives from Debian's, and has named the same maintainers.
                fields.get("maintainer", "") if "pool/" in fields["filename"] else "",
                fields.get("depends", ""),
                fields.get("provides", ""),
            )
            for fields in stanzas(listing)
            if "filename" in fields
        ]

    def _resolve(self, request: Request) -> Transaction:
        exact = {name: version for name, version in request.install.items() if version}
        self.host.write(f"{self.directory}/preferences", preferences({**request.prefer, **exact}))
        wanted = [f"{name}={version}" if version else name for name, version in request.install.items()]
        wanted += [f"{name}-" for name in self.packages.versions(request.remove)]
        # Holds are ignored here so that they are reported as holds, not as broken dependencies.
        options = ["--simulate", "--yes", "--allow-downgrades", "--ignore-hold", "--allow-change-held-packages"]
        options += ["--fix-broken"] * self.packages.interrupted()
        output = self._apt("apt-get", *options, "install", *wanted)
        if not output.ok:
            raise RolloutError(
                f"apt cannot install the {request.component}: {explain(output)}{self.caveat}",
                "Check that the repositories carry these packages and all that they depend on.",
            )
        install, remove = planned(output.stdout)
        installed = self.packages.installed()
        # apt only configures these, but a power cut may have left their files short.
        again = {name: exact[name] for name in exact if name in installed and not installed[name].complete}
        return Transaction(request, {**again, **install}, remove)

    @cached_property
    def _names(self) -> list[str]:
        return self._apt("apt-cache", "pkgnames").stdout.split()

    def _apt(self, binary: str, *arguments: str) -> Output:
        return self.packages.run(binary, "-c", self._config, *arguments)

    def _add(self, repository: Repository, sources: list[Source]) -> Source:
        """Add a repository to `sources`, unless the site lists it already."""
        live = source_for(repository, key_path(repository.name))
        existing = [source for source in sources if same_place(source.location, live.location)]
        if existing:
            self.settings.update({live.file: None, key_path(repository.name): None})
            if not any(source.unchecked for source in existing):
                return existing[0]
            sources[:] = [source for source in sources if source not in existing]
        key = self._key(repository)
        if not existing:
            self.settings.update({key_path(repository.name): key, live.file: HEADER + live.render()})
        self.host.write(f"{self.directory}/{repository.name}.asc", key)
        sources.append(source_for(repository, self.packages.real(f"{self.directory}/{repository.name}.asc")))
        return sources[-1]

    def _key(self, repository: Repository) -> str:
        return trusted_key(self._get(repository.key_url), repository.fingerprints, redact(repository.key_url))

    def _get(self, url: str) -> bytes:
        """Fetches a small file with apt's downloader, which knows the site's proxies, certificates and auth.conf."""
        address, user, password = split_credentials(url)
        if user is not None and not re.fullmatch(r"\S+:\S+", f"{user}:{password}"):
            # auth.conf cannot hold these.
            setting = f"Acquire::{address.partition(':')[0]}::Proxy"
            proxy = self.host.run("apt-config", "dump", "--format=%v%n", setting).stdout.partition("\n")[0]
            return fetch(url, proxy=proxy if "://" in proxy else None)
        path = local_path(url)
        if path is None:
            path = f"{self.directory}/lists/partial/key"
            self.host.remove(path)
            output = self._apt(_HELPER, *self._login(url), "download-file", address, self.packages.real(path))
            if not output.ok:
                raise unreachable(url, explain(output))
        if not self.host.path(path).is_file():
            raise unreachable(url, "there is no such file on the node")
        with self.host.path(path).open("rb") as file:
            return file.read(KEY_LIMIT)

    def _login(self, url: str) -> list[str]:
        """The options that give apt a URL's credentials in a file, since anybody can read a command line."""
        address, user, password = split_credentials(url)
        if user is None:
            return []
        site = "/".join(address.split("/")[:3])
        self.host.write(f"{self.directory}/auth.conf", f"machine {site} login {user} password {password}\n", mode=0o600)
        return [f"-oDir::Etc::netrc={self.packages.real(self.directory)}/auth.conf"]

    def _update(self, required: Mapping[str, Source]) -> None:
        lists = self.host.path(f"{self.directory}/lists")
        # Starting from the live lists spares the mirror; but after a failure apt would go on using them.
        seeds = self.host.glob("/var/lib/apt/lists/*_InRelease") + self.host.glob("/var/lib/apt/lists/*_Packages*")
        for seed in seeds:
            shutil.copy2(self.host.path(seed), lists, follow_symlinks=False)
        self.problems = self._fetch_lists()
        if self.problems and seeds:
            shutil.rmtree(lists)
            (lists / "partial").mkdir(parents=True)
            self.problems = self._fetch_lists()
        for name, source in required.items():
            place = place_of(source.uri)
            reasons = [problem for problem in self.problems if re.search(rf"{re.escape(place)}[/ ]", problem)]
            if reasons:
                listed = "" if "gpufleet-rollout" in source.file else f", listed in {source.file},"
                self.failures[name] = RolloutError(
                    f"The repository {redact(source.uri)}{listed} cannot be read: {' '.join(reasons[:2])}",
                    "Check its address, its key and the node's proxy, or name a mirror in rollout_repositories.",
                )

    def _fetch_lists(self) -> list[str]:
        output = self._apt("apt-get", "-q", "update")
        if "list of sources could not be read" in output.stderr:
            raise RolloutError(
                f"apt cannot read its sources: {explain(output)}",
                "Fix the node's apt sources until `apt-get update` works.",
            )
        failure = re.compile(r"E: (?!Some index)|W: (Failed to fetch|GPG error|OpenPGP|An error occurred)")
        return [line[3:] for line in output.stderr.splitlines() if failure.match(line)]
