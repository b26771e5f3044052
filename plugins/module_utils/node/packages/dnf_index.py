"""dnf with a cache, a state directory and a key ring of its own."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ...errors import RolloutError
from ...url_credentials import redact, split_credentials, with_credentials
from ..host import Output
from . import dnf_config as config
from .dnf_database import DnfDatabase, explain
from .dnf_variables import expand_variables, literal
from .index import Index
from .keys import trusted_key
from .model import Package, Request, Transaction, matches
from .repository import Repository, fetch, local_path, same_place

_LIVE_CACHE = "/var/cache/dnf"
_QUERY = "%{name}|%{epoch}|%{version}|%{release}|%{arch}|%{repoid}"
# Linux allows 128 KiB in one argument, and NVIDIA's repository has thousands of package versions to hide.
_PER_OPTION = 500
_ARRIVING = re.compile(r"(Installing|Upgrading|Downgrading|Reinstalling)( (weak )?dependencies)?:")
_LEAVING = re.compile(r"Removing.*:")
_ROW = re.compile(r"^ (\S+)\s+(\S+)\s+(\S+-\S+)\s+\S+\s+[\d.]+\s+[kMG]?\s*$", re.MULTILINE)
_REPLACED = re.compile(r"^\s+replacing\s+(\S+)\.(\w+)\s+(\S+)", re.MULTILINE)


def planned(packages: DnfDatabase, output: str) -> tuple[dict[str, str], list[str]]:
    """The installs and removals in dnf's table. A long name pushes the rest of its row onto the next line."""
    install: dict[str, str] = {}
    remove = {packages.package(name, arch, version).name for name, arch, version in _REPLACED.findall(output)}
    parts = re.split(r"^(\w[\w ]*:)$", output, flags=re.MULTILINE)
    for heading, body in zip(parts[1::2], parts[2::2]):
        for package in (packages.package(*row) for row in _ROW.findall(body)):
            if _ARRIVING.fullmatch(heading):
                install[package.name] = package.version
            elif _LEAVING.fullmatch(heading):
                remove.add(package.name)
    return install, sorted(remove - install.keys())


class DnfIndex(Index):
    packages: DnfDatabase

    def __init__(self, packages: DnfDatabase, directory: str, repositories: Sequence[Repository]) -> None:
        super().__init__(packages, directory)
        # dnf writes whole URLs, with their passwords, to logs that anybody may read.
        self.host.path(f"{directory}/logdir").mkdir(0o700, parents=True)
        self._main = config.sections(self.host, config.MAIN_CONFIG).get("main", {})
        self._keys: list[str] = []
        ours = [config.repo_path(repository.name) for repository in repositories]
        self._providers: dict[str, set[Package]] = {}
        repos = {name: repo for name, repo in config.enabled_repos(self.host).items() if repo["file"] not in ours}
        texts = [text for name, repo in repos.items() for text in (name, *repo.values())]
        expanded = expand_variables(self.host, texts, directory)
        self._repos = {
            expanded[name]: {key: expanded[value] for key, value in repo.items()} for name, repo in repos.items()
        }
        # dnf reads the repositories in its main file by itself.
        for position, path in enumerate(sorted({repo["file"] for repo in repos.values()} - {config.MAIN_CONFIG})):
            self.host.write(f"{directory}/repos/{position:03}.repo", self.host.read(path) or "", mode=0o600)
        self._required: dict[str, Repository] = {}
        for repository in repositories:
            try:
                self._required[self._add(repository)] = repository
            except RolloutError as error:
                self.failures[repository.name] = error
        self._rows = self._read()

    def download(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        files = {name: f"{directory}/{self._file_name(name, version)}" for name, version in versions.items()}
        missing = {name: versions[name] for name in files if not self.host.exists(files[name])}
        self._fetch(files, missing, "reinstall", *self._specs(missing))
        return files

    def provider(self, name: str) -> str | None:
        return super().provider(name) or next((package.name for package in self.providers(name, self._rows)), None)

    def providers(self, name: str, among: Iterable[Package]) -> list[Package]:
        if name not in self._providers:
            output = self._dnf("repoquery", "--available", "--queryformat", _QUERY, "--whatprovides", name)
            self._providers[name] = {package for package in self._parse(output) if not package.name.endswith(".i686")}
        return [package for package in among if package in self._providers[name]]

    def _download_transaction(self, transaction: Transaction, directory: str) -> dict[str, str]:
        versions = transaction.install
        files = {name: f"{directory}/{self._file_name(name, version)}" for name, version in versions.items()}
        missing = {name: versions[name] for name in files if not self.host.exists(files[name])}
        self._fetch(files, missing, "install", "--allowerasing", *self._specs(versions))
        return files

    def _offered(self, patterns: tuple[str, ...]) -> list[Package]:
        return [package for package in self._rows if matches(package.name, patterns)]

    def _resolve(self, request: Request) -> Transaction:
        wanted = dict(request.install)
        if not self.packages.can_lock and self.offered(self.packages.lock_plugin):
            wanted[self.packages.lock_plugin] = None
        # Dependencies are held to the preferred versions by hiding the others.
        hidden = [item for item in self._rows if request.prefer.get(item.name, item.version) != item.version]
        # An installed package that is hidden could not be replaced.
        hidden = [item for item in hidden if self.packages.installed().get(item.name) != item]
        exclusions = [self.packages.spec(item.name, item.version) for item in hidden]
        output = self._dnf("--assumeno", "install", "--allowerasing", *self._specs(wanted), exclusions=exclusions)
        if not output.ok and "Operation aborted" not in output.stderr:
            raise RolloutError(
                f"dnf cannot install the {request.component}: {explain(output)}{self.caveat}",
                "Check that the repositories carry these packages and all that they depend on (DKMS is in EPEL).",
            )
        install, remove = planned(self.packages, output.stdout)
        unwanted = [name for name in self.packages.versions(request.remove) if name not in install]
        return Transaction(request, install, sorted({*remove, *unwanted}))

    def _settings_for(self, request: Request) -> dict[str, str | None]:
        module, _colon, stream = request.stream.partition(":")
        if not module:
            return self.settings
        listing = self._dnf("-q", "module", "list", module).stdout
        # Left on the old stream, dnf would hide the new packages from the site's own commands.
        has_stream = re.search(rf"^{re.escape(module)}\s+{re.escape(stream)}\s", listing, re.MULTILINE)
        return {**self.settings, config.stream_path(module): config.stream_file(module, stream) if has_stream else None}

    def _dnf(self, *arguments: str, exclusions: Sequence[str] = ()) -> Output:
        real = self.packages.real(self.directory)
        options = [f"{name}={real}/{name}" for name in ("cachedir", "persistdir", "logdir")]
        options += [f"reposdir={real}/repos", "install_weak_deps=0", "clean_requirements_on_remove=0", "retries=2"]
        # Every stream is looked at. `_verify` checks signatures, as dnf would import keys into the live database.
        options += ["*.module_hotfixes=1", "*.skip_if_unavailable=1", "*.gpgcheck=0"]
        # The empty first item drops the site's exclusions, which `simulate` reports as holds. Later options add on.
        items = ["", *exclusions]
        options += [f"excludepkgs={','.join(items[at : at + _PER_OPTION])}" for at in range(0, len(items), _PER_OPTION)]
        return self.packages.dnf(*(f"--setopt={option}" for option in options), *arguments)

    def _add(self, repository: Repository) -> str:
        """Returns the repository's id, which is the site's where it lists the repository already."""
        path, key_path = config.repo_path(repository.name), config.key_path(repository.name)
        for name, repo in self._repos.items():
            if any(same_place(url, repository.url) for url in config.items(repo.get("baseurl", ""))):
                self.settings.update({path: None, key_path: None})
                with contextlib.suppress(RolloutError):
                    # The site's own key for it may be enough.
                    self._keys.append(self._trusted_key(repository))
                return name
        key, private = self._trusted_key(repository), f"{self.directory}/{repository.name}.asc"
        self._keys.append(key)
        location = self._location(repository.url)
        self.settings.update({key_path: key, path: config.repo_file(repository, location, key_path)})
        self.host.write(private, key)
        copy = f"{self.directory}/repos/{os.path.basename(path)}"
        self.host.write(copy, config.repo_file(repository, location, self.packages.real(private)), mode=0o600)
        self._repos[config.repo_id(repository.name)] = {"repo_gpgcheck": str(repository.signs_metadata), "file": path}
        return config.repo_id(repository.name)

    def _location(self, url: str) -> dict[str, str]:
        """The repository options for a URL. Credentials get their own, since dnf would log them with the URL."""
        address, user, password = split_credentials(url)
        if user is None:
            return {"baseurl": url}
        username, secret = (literal(self.host, text, self.directory) for text in (user, password))
        if username is None or secret is None:
            raise RolloutError(
                f"dnf would misread the credentials of {redact(url)}: they have a control character or a dnf variable.",
                "Use a user name and password without those in rollout_repositories.",
            )
        return {"baseurl": address, "username": username, "password": secret}

    def _trusted_key(self, repository: Repository) -> str:
        return trusted_key(self._get(repository.key_url), repository.fingerprints, redact(repository.key_url))

    def _get(self, url: str) -> bytes:
        path, proxy = local_path(url), self._main.get("proxy")
        if proxy and self._main.get("proxy_username"):
            proxy = with_credentials(proxy, self._main["proxy_username"], self._main.get("proxy_password", ""))
        return fetch(self.host.path(path).as_uri() if path else url, proxy=None if proxy == "_none_" else proxy)

    def _read(self) -> dict[Package, list[tuple[str, str]]]:
        """Every package on offer, with the architecture and repository of each copy."""
        if self.host.exists(_LIVE_CACHE):
            # Metadata that has not changed need not be fetched again.
            skipped = shutil.ignore_patterns("packages", "*.pid")
            with contextlib.suppress(shutil.Error):
                shutil.copytree(
                    self.host.path(_LIVE_CACHE), self.host.path(f"{self.directory}/cachedir"), ignore=skipped
                )
        # --assumeyes accepts the keys of signed metadata, into the private cache.
        output = self._dnf("--assumeyes", "--refresh", "repoquery", "--available", "--queryformat", _QUERY)
        failures = re.findall(r"Failed to download metadata for repo '([^']+)':? *(.*)", output.stderr)
        self.problems = [f"{name}: {reason}." for name, reason in dict(failures).items()]
        for name, reason in failures:
            if name in self._required:
                self.failures[self._required[name].name] = RolloutError(
                    f"The repository {redact(self._required[name].url)} cannot be read: {reason}.",
                    "Check its address, its key and the node's proxy, or name a mirror in rollout_repositories.",
                )
        if not output.ok and not failures:
            raise RolloutError(
                f"dnf cannot read its sources: {explain(output)}",
                "Fix the node's dnf repositories until `dnf repolist` works.",
            )
        return self._parse(output)

    def _parse(self, output: Output) -> dict[Package, list[tuple[str, str]]]:
        rows: dict[Package, list[tuple[str, str]]] = {}
        for row in (line.split("|") for line in output.stdout.splitlines()):
            if len(row) == 6 and row[4] != "src":
                package = self.packages.package(row[0], row[4], f"{row[1]}:{row[2]}-{row[3]}")
                rows.setdefault(package, []).append((row[4], row[5]))
        return rows

    def _specs(self, versions: Mapping[str, str | None]) -> list[str]:
        return [self.packages.spec(name, version) for name, version in versions.items()]

    def _file_name(self, name: str, version: str) -> str:
        arch = self._rows.get(Package(name, version), [(self.packages.architecture, "")])[0][0]
        return f"{self.packages.spec(name, version.split(':')[-1]).removesuffix(f'.{arch}')}.{arch}.rpm"

    def _fetch(self, files: Mapping[str, str], missing: Mapping[str, str], *command: str) -> None:
        """Downloads the missing packages. Only one with a valid signature is moved to its place in `files`."""
        if not missing:
            return
        inbox = f"{self.directory}/downloads"
        output = self._dnf("--assumeyes", "--downloadonly", f"--destdir={self.packages.real(inbox)}", *command)
        if not output.ok:
            raise RolloutError(
                f"dnf could not download the packages: {explain(output)}",
                "Check the repository and the node's free space, then run again.",
            )
        arrived = self.packages.identify(self.host.glob(f"{inbox}/*.rpm"))
        for name, version in missing.items():
            package = Package(name, version)
            if package not in arrived:
                raise RolloutError(f"dnf did not download {name} {version}.", "Check the repository, then run again.")
            self._verify(package, arrived[package])
            shutil.move(self.host.path(arrived[package]), self.host.path(f"{files[name]}.part"))
            os.replace(self.host.path(f"{files[name]}.part"), self.host.path(files[name]))

    def _verify(self, package: Package, file: str) -> None:
        repos = [self._repos.get(name, {}) for _arch, name in self._rows.get(package, [])]
        default = self._main.get("repo_gpgcheck", "0")
        if repos and all(config.is_on(repo.get("repo_gpgcheck", default)) for repo in repos):
            return  # A signed index vouches for the checksum, which dnf has compared.
        if not self._is_signed(file):
            self._import(self._site_keys(repos))
            if not self._is_signed(file):
                raise RolloutError(
                    f"{package.name} {package.version} is not signed by a key that this node or its repository names.",
                    "Set gpgkey in the repository's file. For a mirror that signs with its own key, "
                    "give key_url and key_fingerprint in rollout_repositories.",
                )

    def _site_keys(self, repos: Iterable[Mapping[str, str]]) -> list[str]:
        urls = {url for repo in repos for url in config.items(repo.get("gpgkey", ""))}
        return [self._get(url).decode("utf-8", "replace") for url in sorted(urls)]

    def _is_signed(self, file: str) -> bool:
        output = self.packages.run("rpmkeys", "--dbpath", self._keyring, "--checksig", self.packages.real(file))
        return output.ok and "signatures OK" in output.stdout

    @cached_property
    def _keyring(self) -> str:
        installed = self.packages.run("rpm", "--query", "gpg-pubkey", "--queryformat", "%{description}\n")
        self._import([*self._keys, *[installed.stdout] * installed.ok])
        return self.packages.real(f"{self.directory}/keyring")

    def _import(self, keys: Iterable[str]) -> None:
        draft, ring = f"{self.directory}/import.asc", f"{self.directory}/keyring"
        self.host.path(ring).mkdir(exist_ok=True)
        for key in keys:
            self.host.write(draft, key)
            self.packages.run("rpmkeys", "--dbpath", self.packages.real(ring), "--import", self.packages.real(draft))
