"""Connections to the API server: with a client certificate, and through a proxy. Errors never quote a proxy's URL."""

from __future__ import annotations

import copy
import re
import sys
import warnings
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from ..errors import RolloutError
from .credentials import Credential


def open_pool(configuration: Any, credential: Credential) -> Any:
    """A urllib3 pool manager. It does not connect yet."""
    from kubernetes.client.rest import RESTClientObject
    from urllib3.util import make_headers

    own = copy.copy(configuration)
    own.cert_file, own.key_file = credential.cert_file, credential.key_file
    proxy = _proxy(configuration)
    if proxy is None or proxy.scheme.startswith("socks"):
        own.proxy = None
        direct = RESTClientObject(own).pool_manager
        return _through_socks(proxy, direct.connection_pool_kw) if proxy else direct
    if proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        own.proxy_headers = make_headers(proxy_basic_auth=login)
    own.proxy = proxy.geturl()
    return RESTClientObject(own).pool_manager


def without_login(url: str) -> str:
    return re.sub(r"^(\w+://)?.*@", r"\1", url)


def _proxy(configuration: Any) -> SplitResult | None:
    from requests.utils import should_bypass_proxies  # The kubernetes library depends on it.

    url, exempt = configuration.proxy, configuration.no_proxy
    if not url or (exempt and should_bypass_proxies(configuration.host, exempt)):
        return None
    try:
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme in ("http", "https", "socks5", "socks5h") and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    raise RolloutError(
        "The proxy for the cluster is not an http://, https:// or socks5:// address.",
        "Correct the kubeconfig's proxy-url, or else HTTPS_PROXY.",
    )


def _through_socks(proxy: SplitResult, options: dict[str, Any]) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # urllib3 also warns of what is missing.
            from urllib3.contrib.socks import SOCKSProxyManager
    except ImportError:
        raise RolloutError(
            f"The cluster's SOCKS proxy needs the Python library PySocks, which is missing for {sys.executable}.",
            f"Install it: {sys.executable} -m pip install PySocks",
        ) from None
    username, password = (unquote(part) if part else None for part in (proxy.username, proxy.password))
    # As in kubectl, the proxy looks up the server's name, which may be known only behind it.
    return SOCKSProxyManager(f"socks5h://{proxy.netloc.rpartition('@')[2]}", username, password, **options)
