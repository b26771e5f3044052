"""Finds and reads cluster credentials the way kubectl does.

The library's own errors quote the kubeconfig, tokens included, so none of their text is passed on.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable
from urllib.request import getproxies

from ..errors import RolloutError
from .credentials import Credential, Credentials

MAX_BYTES = 8 * 1024 * 1024
_CHECK = "Check it with `kubectl config view`."
# The kubelet replaces a pod's token two minutes before it expires, at the latest.
_REREAD_SECONDS = 60.0

# Fills in a Configuration, and returns the time at which to do so again.
_Source = Callable[[Any], float]


@dataclass(frozen=True)
class Access:
    configuration: Any  # kubernetes.client.Configuration
    credentials: Credentials
    impersonate: tuple[tuple[str, str], ...] = ()  # request headers


@dataclass(frozen=True, repr=False)
class _Context:
    name: str
    where: str  # the kubeconfig's files
    cluster: dict[str, Any]
    user: dict[str, Any]
    user_directory: str


def load_access(kubeconfig: str | None, context: str | None) -> Access:
    """From the given file, else KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    try:
        # Imported late: it takes a third of a second, and callers that only read manifests do without it.
        import kubernetes
    except ImportError:
        raise RolloutError(
            f"The Python library kubernetes is missing for {sys.executable}.",
            f"Install it: {sys.executable} -m pip install kubernetes",
        ) from None
    except Exception as error:
        raise RolloutError(
            f"The Python library kubernetes does not load in {sys.executable}: {error}.",
            f"Install it again: {sys.executable} -m pip install --force-reinstall kubernetes",
        ) from None

    named = (kubeconfig or os.environ.get("KUBECONFIG", "")).strip()
    wanted = [os.path.expanduser(path) for path in (named or "~/.kube/config").split(os.pathsep) if path]
    paths = [path for path in wanted if os.path.exists(path)]
    if paths:
        return _from_files(kubernetes, paths, (context or "").strip())
    if not named and not context and os.environ.get("KUBERNETES_SERVICE_HOST"):
        # A pod without a service account token needs a kubeconfig like any other machine.
        with contextlib.suppress(RolloutError):
            return Access(*_open(kubernetes, functools.partial(_load_service_account, kubernetes)))
    raise RolloutError(
        f"No cluster access: there is no kubeconfig at {' or '.join(wanted)}.",
        "Set rollout_kubeconfig (the kubeconfig option) or KUBECONFIG. "
        "For hosts that are in no cluster, set rollout_cluster: false.",
    )


def _from_files(kubernetes: Any, paths: list[str], context: str) -> Access:
    files = {path: _read(path) for path in paths}
    where = os.pathsep.join(paths)
    contexts = _entries(files, "context")
    # kubectl takes the first file's current context. The library would take the last, which may be another cluster.
    name = context or next((str(file["current-context"]) for file in files.values() if file.get("current-context")), "")
    if name not in contexts:
        raise RolloutError(
            f"The kubeconfig {where} has no " + (f"context {name!r}." if name else "current context."),
            f"Set rollout_kube_context (the context option) to one of: {', '.join(sorted(contexts))}."
            if contexts
            else "It defines none: get a kubeconfig from the cluster's administrator.",
        )
    chosen = contexts[name][1]
    cluster_directory, cluster = _entries(files, "cluster").get(str(chosen.get("cluster")), ("", {}))
    user_directory, user = _entries(files, "user").get(str(chosen.get("user")), (cluster_directory, {}))
    if not isinstance(cluster.get("server"), str):
        raise RolloutError(f"Context {name!r} of the kubeconfig {where} names no cluster with a server.", _CHECK)
    _locate(cluster, cluster_directory, "certificate-authority")
    for key in ("client-certificate", "client-key", "tokenFile"):
        _locate(user, user_directory, key)

    if "tokenFile" in user and os.path.getsize(user["tokenFile"]):
        user.pop("token", None)  # kubectl prefers the file, and the library the token.

    source = functools.partial(_load_context, kubernetes, _Context(name, where, cluster, user, user_directory))
    configuration, credentials = _open(kubernetes, source)
    if "proxy-url" in cluster:
        # NO_PROXY only limits the environment's proxy.
        configuration.proxy, configuration.no_proxy = str(cluster["proxy-url"]), None
    return Access(configuration, credentials, _impersonation(user))


def _open(kubernetes: Any, source: _Source) -> tuple[Any, Credentials]:
    """Loads the credentials. Each renewal loads them again, since the library's own misses files and certificates."""
    first = kubernetes.client.Configuration()
    credential = _credential(first, source(first))
    server = first.host
    # Only the library's later releases read the environment's proxy themselves.
    proxies = getproxies()
    first.proxy, first.no_proxy = proxies.get(server.partition("://")[0]) or proxies.get("all"), proxies.get("no")

    def load() -> Credential:
        fresh = kubernetes.client.Configuration()
        stale_at = source(fresh)
        if fresh.host != server:
            raise RolloutError(
                "The kubeconfig's context was changed to another server during the run.",
                "Check the context, then run again.",
            )
        return _credential(fresh, stale_at)

    return first, Credentials(credential, load)


def _credential(configuration: Any, stale_at: float) -> Credential:
    configuration.refresh_api_key_hook = None
    token = configuration.auth_settings().get("BearerToken", {}).get("value") or ""
    cert_file, key_file = configuration.cert_file, configuration.key_file
    try:
        certificate = b"".join(Path(file).read_bytes() for file in (cert_file, key_file) if file)
    except OSError as error:
        raise RolloutError(f"The kubeconfig's client certificate cannot be read: {error.strerror}.", _CHECK) from None
    return Credential(token.strip() or None, certificate or None, cert_file, key_file, stale_at)


def _load_service_account(kubernetes: Any, configuration: Any) -> float:
    try:
        kubernetes.config.load_incluster_config(client_configuration=configuration)
    except (kubernetes.config.ConfigException, OSError):
        raise RolloutError("The pod's service account token cannot be read.", "Check that it is mounted.") from None
    return time.time() + _REREAD_SECONDS


def _load_context(kubernetes: Any, context: _Context, configuration: Any) -> float:
    name, user, expiry = context.name, context.user, None
    logging.disable(logging.ERROR)  # The library logs what a credential plugin printed.
    try:
        if "auth-provider" in user:
            # A refreshed OIDC token replaces the old one, so it has to be written back to the user's file.
            kubernetes.config.load_kube_config(context.where, name, configuration)
        else:
            only = {
                "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
                "clusters": [{"name": name, "cluster": context.cluster}],
                "users": [{"name": name, "user": user}],
            }
            loader = kubernetes.config.kube_config.KubeConfigLoader(only, name, config_base_path=context.user_directory)
            loader.load_and_set(configuration)
            expiry = loader.expiry.timestamp() if hasattr(loader, "expiry") else None
    except Exception:
        raise RolloutError(
            f"The certificates or credentials of context {name!r} in the kubeconfig {context.where} are damaged.",
            _CHECK,
        ) from None
    if not isinstance(user.get("exec"), dict):
        return time.time() + _REREAD_SECONDS
    if not configuration.api_key and not configuration.cert_file:
        raise RolloutError(
            f"The credential plugin {user['exec'].get('command')} of context {name!r} gave no credential.",
            "Install the plugin or log in again. `kubectl get nodes` shows the plugin's own error.",
        )
    return expiry or math.inf


def _read(path: str) -> dict[str, Any]:
    import yaml  # The kubernetes library depends on it.

    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RolloutError(
            f"The kubeconfig {path} cannot be read: {error.strerror}.", "Name a file that this user may read."
        ) from None
    if len(content) > MAX_BYTES:
        raise RolloutError(f"{path} is larger than {MAX_BYTES >> 20} MiB.", "Name a kubeconfig file.")
    try:
        document = yaml.safe_load(content)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" (line {mark.line + 1})" if mark else ""
        raise RolloutError(f"The kubeconfig {path} is not valid YAML{line}.", _CHECK) from None
    if document is not None and not isinstance(document, dict):
        raise RolloutError(f"{path} is not a kubeconfig.", _CHECK)
    return document or {}


def _entries(files: dict[str, dict[str, Any]], kind: str) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each context, cluster or user by name, with its file's directory. The first definition wins."""
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    for path, document in files.items():
        entries = document.get(f"{kind}s") or []
        for entry in entries if isinstance(entries, list) else [None]:
            if not isinstance(entry, dict) or not isinstance(entry.get(kind) or {}, dict):
                raise RolloutError(f"The {kind}s of the kubeconfig {path} are malformed.", _CHECK)
            settings = {key: value for key, value in (entry.get(kind) or {}).items() if value not in (None, "")}
            found.setdefault(str(entry.get("name")), (os.path.dirname(os.path.abspath(path)), settings))
    return found


def _locate(settings: dict[str, Any], directory: str, key: str) -> None:
    if key in settings and f"{key}-data" not in settings:
        settings[key] = os.path.join(directory, str(settings[key]))
        if not os.access(settings[key], os.R_OK):
            raise RolloutError(f"The file that the kubeconfig names as {key} is missing or unreadable.", _CHECK)


def _impersonation(user: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    """The impersonation headers for `as`.

    The library ignores that key, and would act with more rights than the user chose.
    """
    if "as" not in user:
        return ()
    return (("Impersonate-User", str(user["as"])), *(("Impersonate-Group", str(g)) for g in user.get("as-groups", [])))
