"""Inline registry settings, and their form as hosts.toml files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ...module_utils.version import Version
from .document import ConfigError, Document, Key, Values, below, new_document
from .layout import IMAGES, REGISTRY

# Not certs.d: unused files there would come into effect along with the converted ones.
HOSTS_DIRECTORY = "hosts.d"
LOCAL_PULL: Key = (*IMAGES, "use_local_image_pull")
# With another value for one of these, containerd goes back to pulling without the transfer service.
_TRANSFER_DEFAULTS = {
    "use_local_image_pull": False,
    "disable_snapshot_annotations": True,
    "discard_unpacked_layers": False,
    "max_concurrent_downloads": 3,
    "image_pull_with_sync_fs": False,
}
_HOST = re.compile(r"[A-Za-z0-9\[][\w.:\[\]-]*")


def needs_hosts_files(settings: Mapping[Key, Any], target: Version) -> bool:
    """Whether inline settings would stop working. Raises where they contradict a `config_path` of the site's."""
    has_mirrors, has_tls = bool(_mirrors(settings)), bool(_tls_hosts(settings))
    directory = settings.get(("config_path",))
    if directory and not has_mirrors and target.parts >= (2,):
        return False  # 1.x did not load with both, and 2.x ignores the TLS settings
    if directory and (has_mirrors or has_tls):
        table = "registry.mirrors" if has_mirrors else "registry.configs.*.tls"
        raise ConfigError(
            "containerd-registry-conflict",
            f"The config sets both {table} and registry.config_path. With containerd {target} CRI does not load.",
            f"Move {table} into hosts.toml files under {directory}, or remove config_path.",
        )
    # 2.x has no inline TLS settings. 2.2.0 and 2.2.1 always fill in a config_path, which CRI refuses beside mirrors.
    return (has_tls and target.parts >= (2,)) or (has_mirrors and target.parts in ((2, 2, 0), (2, 2, 1)))


def loses_hosts_directories(values: Mapping[Key, Any], target: Version) -> bool:
    """Whether pulls would ignore a list in `config_path`. From 2.1 the transfer service reads it as one directory."""
    settings = below(values, REGISTRY)
    pulls_locally = any(key[0] in ("mirrors", "configs", "auths") for key in settings) or any(
        values.get((*IMAGES, name), default) != default for name, default in _TRANSFER_DEFAULTS.items()
    )
    return target.parts >= (2, 1) and ":" in settings.get(("config_path",), "") and not pulls_locally


def inline_tables(settings: Mapping[Key, Any]) -> list[Key]:
    """What hosts.toml files replace. Credentials have no place there, and stay."""
    return [("mirrors",), *(("configs", host, "tls") for host in _tls_hosts(settings))]


def hosts_files(settings: Mapping[Key, Any], directory: str) -> list[Document]:
    mirrors = _mirrors(settings)
    files = []
    for registry in dict.fromkeys([*mirrors, *_tls_hosts(settings)]):
        if registry != "*" and not _HOST.fullmatch(registry):
            raise ConfigError(
                "containerd-registry-conflict",
                f"The registry settings for {registry!r} have to move to a hosts.toml, and that is not a host name.",
                "Name the registry as HOST or HOST:PORT.",
            )
        values: Values = {}
        if registry != "*":
            server = "registry-1.docker.io" if registry == "docker.io" else registry
            values = {("server",): _url(server), **_tls(settings, server)}
        for endpoint in mirrors.get(registry, mirrors.get("*", [])):
            url = _url(endpoint)
            parts = urlsplit(url)
            entry: Values = {("capabilities",): ["pull", "resolve"], **_tls(settings, parts.netloc.rpartition("@")[2])}
            if parts.path.strip("/"):
                # An inline endpoint's path is the whole API root, whereas hosts.toml would add /v2.
                entry["override_path",] = True
            values.update({("host", url, *key): value for key, value in entry.items()})
        path = f"{directory}/{'_default' if registry == '*' else registry}/hosts.toml"
        files.append(new_document(path, values, "Converted from containerd's inline registry settings."))
    return files


def _mirrors(settings: Mapping[Key, Any]) -> dict[str, list[str]]:
    return {key[0]: value for key, value in below(settings, ("mirrors",)).items() if key[1:] == ("endpoint",)}


def _tls_hosts(settings: Mapping[Key, Any]) -> list[str]:
    configs = below(settings, ("configs",))
    return list(dict.fromkeys(key[0] for key, value in configs.items() if key[1:2] == ("tls",) and value))


def _tls(settings: Mapping[Key, Any], host: str) -> Values:
    tls = {key[0]: value for key, value in below(settings, ("configs", host, "tls")).items() if value}
    values: Values = {}
    if "ca_file" in tls:
        values["ca",] = tls["ca_file"]
    if "cert_file" in tls:
        values["client",] = [[tls["cert_file"], tls.get("key_file", "")]]
    if "insecure_skip_verify" in tls:
        values["skip_verify",] = True
    return values


def _url(endpoint: str) -> str:
    if "://" in endpoint:
        return endpoint
    is_local = re.match(r"(localhost|127\.0\.0\.1|\[::1\])(:|/|$)", endpoint)
    return f"{'http' if is_local else 'https'}://{endpoint}"
