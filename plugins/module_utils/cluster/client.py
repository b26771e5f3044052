"""The Kubernetes API as plain JSON. The official client supplies credentials and TLS; its slow models are not used."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, urlencode

from ..errors import RolloutError
from .connections import open_pool, without_login
from .credentials import Credential
from .kubeconfig import Access, load_access

Json = dict[str, Any]

KUBE_ARGUMENTS: dict[str, Json] = {"kubeconfig": {"type": "path"}, "context": {"type": "str"}}
FIELD_MANAGER = "gpufleet-rollout"

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_FIRST_CONTACT_SECONDS = 3.0
_OUTAGE_SECONDS = 120.0
# An API server that has just started refuses everyone until it has loaded its roles.
_WARM_UP_SECONDS = 10.0
# One broken aggregated API or webhook answers 5xx for good, so these are retried for less time than an outage.
_SERVER_ERROR_SECONDS = 10.0
_CERTIFICATE_REFUSED = re.compile(r"ALERT_(\w*CERTIFICATE|UNKNOWN_CA)")


class ApiError(RolloutError):
    """The API server refused a request. `status` is the HTTP code and `body` its Status object."""

    def __init__(self, cause: str, fix: str = "", status: int = 0, body: Json | None = None) -> None:
        super().__init__(cause, fix)
        self.status = status
        self.body = body or {}

    @property
    def message(self) -> str:
        return str(self.body.get("message", ""))


class NotFound(ApiError):
    """No such object, or no such kind."""


class Forbidden(ApiError):
    """Refused by RBAC or by admission."""


class Conflict(ApiError):
    """The object exists already, or has changed since it was read."""


class BadSelector(ApiError):
    """A label selector that the API server cannot parse."""


class Unreachable(RolloutError):
    """The API server does not answer."""


def connect(params: Mapping[str, Any], *, patience: float | None = None) -> Kube:
    """A client for a module's KUBE_ARGUMENTS. It makes no request yet.

    `patience` is how many seconds a request waits for a silent API server. By default that is 3 until the server has
    answered once, so that a wrong address fails quickly, and 120 after.
    """
    return Kube(load_access(params.get("kubeconfig"), params.get("context")), patience)


def api_path(api_version: str, plural: str, namespace: str | None = None, name: str | None = None) -> str:
    """api_path("apps/v1", "daemonsets", "kube-system") is /apis/apps/v1/namespaces/kube-system/daemonsets."""
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{root}{scope}/{plural}" + (f"/{quote(name, safe='')}" if name is not None else "")


class Kube:
    def __init__(self, access: Access, patience: float | None = None) -> None:
        import urllib3

        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._http: Any = urllib3
        self._access = access
        self._presented = access.credentials.current()
        self._pool = open_pool(access.configuration, self._presented)
        self._patience = patience
        self._answered = False
        self._warm_at = 0.0
        self._clock_offset = timedelta()
        self._groups: dict[str, list[str]] | None = None
        self._resources: dict[str, list[Json]] = {}
        self.server: str = without_login(access.configuration.host)

    def now(self) -> datetime:
        """The API server's time, to about a second, so that machines with wrong clocks still agree."""
        return datetime.now(timezone.utc) + self._clock_offset

    def groups(self) -> dict[str, list[str]]:
        """The served versions of each API group, the preferred one first. The core group is ""."""
        if self._groups is None:
            served = {group["name"]: [v["version"] for v in group["versions"]] for group in self.get("/apis")["groups"]}
            self._groups = {"": ["v1"], **served}
        return self._groups

    def resources(self, api_version: str) -> list[Json]:
        """The APIResources (name, kind, namespaced, verbs) of a group version; none where it is not served."""
        if api_version not in self._resources:
            found = self.find(api_path(api_version, "").rstrip("/")) or {}
            self._resources[api_version] = [item for item in found.get("resources") or [] if "/" not in item["name"]]
        return self._resources[api_version]

    def forget_discovery(self) -> None:
        """Call after adding or removing CRDs."""
        self._groups, self._resources = None, {}

    def path(self, api_version: str, kind: str, namespace: str | None = None, name: str | None = None) -> str:
        """The path of a kind or of one object, by discovery."""
        for resource in self.resources(api_version):
            if resource["kind"] == kind:
                return api_path(api_version, resource["name"], namespace if resource["namespaced"] else None, name)
        raise NotFound(f"The cluster does not serve {kind} in {api_version}.", "Install its CRD first.", 404)

    def get(self, path: str, **query: Any) -> Json:
        return self.request("GET", path, query=query)

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except NotFound:
            return None

    def text(self, path: str) -> str:
        """A reply that is not JSON, such as /metrics."""
        return self._send("GET", path, {"Accept": "*/*"}, None, True).decode(errors="replace")

    def create(self, path: str, body: Json, *, dry_run: bool = False, **query: Any) -> Json:
        """`path` is the collection's."""
        return self.request("POST", path, body, query=_write(dry_run, query))

    def replace(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        return self.request("PUT", path, body, query=_write(dry_run, {}))

    def patch(self, path: str, body: Json | Sequence[Json], *, dry_run: bool = False, **query: Any) -> Json:
        """A merge patch, or a JSON patch if `body` is a list. metadata.resourceVersion makes it conflict-checked."""
        kind = "application/merge-patch+json" if isinstance(body, dict) else "application/json-patch+json"
        return self.request("PATCH", path, body, query=_write(dry_run, query), content_type=kind)

    def apply(self, path: str, body: Json, *, force: bool = False, dry_run: bool = False, **query: Any) -> Json:
        """Server-side apply, with strict field validation. `path` is the object's."""
        options = _write(dry_run, {"force": "true" if force else None, "fieldValidation": "Strict", **query})
        return self.request("PATCH", path, body, query=options, content_type="application/apply-patch+yaml")

    def delete(self, path: str, options: Json | None = None, *, dry_run: bool = False) -> bool:
        """Whether there was something to delete. `options` are DeleteOptions."""
        try:
            self.request("DELETE", path, {**(options or {}), **({"dryRun": ["All"]} if dry_run else {})})
        except NotFound:
            return False
        return True

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, Any] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        retry_refusals: bool = True,
    ) -> Json:
        """Retries outages and, unless `retry_refusals` is off, throttling and server errors. A write whose reply was
        lost is sent again, so it can raise Conflict against itself."""
        parameters = urlencode({key: value for key, value in (query or {}).items() if value not in (None, "")})
        data = self._send(
            method,
            f"{path}?{parameters}" if parameters else path,
            {"Accept": accept, "Content-Type": content_type},
            None if body is None else json.dumps(body).encode(),
            retry_refusals,
        )
        reply = _parse(data)
        if reply is None:
            raise RolloutError(f"{self.server} does not answer like a Kubernetes API server.", "Check the kubeconfig.")
        return reply

    def _send(self, method: str, url: str, headers: dict[str, str], body: bytes | None, retry_refusals: bool) -> bytes:
        first_refusal = None
        pause = 0.25
        may_renew = True
        while True:
            reply = self._reach(method, url, headers, body)
            if reply.status < 300:
                return bytes(reply.data)
            if reply.status == 401 and may_renew:
                may_renew = False
                if self._renew():
                    continue
            first_refusal = first_refusal or time.monotonic()
            waited = time.monotonic() - first_refusal
            warming_up = reply.status in (401, 403) and time.monotonic() < self._warm_at
            throttled = reply.status == 429 and waited < _OUTAGE_SECONDS
            faulty = reply.status in (500, 502, 503, 504) and waited < (self._patience or _SERVER_ERROR_SECONDS)
            if not (warming_up or (retry_refusals and (throttled or faulty))):
                raise self._refusal(method, url.partition("?")[0], reply.status, _parse(reply.data) or {})
            retry_after = reply.headers.get("Retry-After", "")
            time.sleep(min(int(retry_after), 10) if retry_after.isdigit() and int(retry_after) else pause)
            pause = min(pause * 2, 4)

    def _reach(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> Any:
        started = time.monotonic()
        may_renew = True
        while True:
            self._present(self._access.credentials.current())
            try:
                reply = self._pool.request(
                    method,
                    self._access.configuration.host + url,
                    body=body,
                    headers=self._headers(headers),
                    timeout=self._http.Timeout(connect=10, read=70),
                    retries=False,
                    redirect=False,
                )
            except ValueError:
                # The original error would quote the malformed header or address, which may hold a token.
                raise RolloutError(
                    "The kubeconfig's server address or token is malformed.",
                    "Test the kubeconfig with `kubectl get nodes`.",
                ) from None
            except (self._http.exceptions.HTTPError, OSError) as error:
                # A refused certificate may show as no more than a closed connection.
                if self._presented.certificate and may_renew:
                    may_renew = False
                    if self._renew(must_work=bool(_CERTIFICATE_REFUSED.search(str(error)))):
                        continue
                self._wait_for_server(error, time.monotonic() - started)
            else:
                self._answered = True
                self._set_clock(reply.headers.get("Date"))
                return reply

    def _renew(self, must_work: bool = True) -> bool:
        """Whether there is another credential to try."""
        try:
            return self._access.credentials.renew() != self._presented
        except RolloutError:
            if must_work:
                raise
            return False

    def _present(self, credential: Credential) -> None:
        # An open connection keeps its certificate, so a new certificate needs new connections.
        if credential.certificate != self._presented.certificate:
            self._pool.clear()
            self._pool = open_pool(self._access.configuration, credential)
        self._presented = credential

    def _headers(self, own: dict[str, str]) -> Any:
        headers = self._http.response.HTTPHeaderDict({**own, "User-Agent": FIELD_MANAGER, "Accept-Encoding": "gzip"})
        if self._presented.authorization:
            headers["Authorization"] = self._presented.authorization
        headers.extend(self._access.impersonate)
        return headers

    def _wait_for_server(self, error: Exception, waited: float) -> None:
        is_tls = isinstance(error, self._http.exceptions.SSLError) and "EOF" not in str(error)
        if (is_tls and not self._answered) or _CERTIFICATE_REFUSED.search(str(error)):
            reason = re.search(r"\[[\w: ]+\][^(]*", str(error))
            raise RolloutError(
                f"No cluster access: TLS with {self.server} failed{': ' + reason[0].strip() if reason else ''}.",
                "Check the kubeconfig's certificates, and that they belong to this cluster.",
            ) from None
        patience = self._patience or (_OUTAGE_SECONDS if self._answered else _FIRST_CONTACT_SECONDS)
        if waited >= patience:
            reason = re.search(
                r"\[Errno -?\d+\] ([\w ]+)|(timed out|SOCKS5 authentication failed|Proxy Authentication Required)",
                str(error),
            )
            proxy = getattr(self._pool, "proxy_url", None) or self._pool.proxy
            raise Unreachable(
                f"No cluster access: the API server {self.server} does not answer"
                + (f" through the proxy {without_login(str(proxy))}" if proxy else "")
                + (f" ({reason[1] or reason[2]})." if reason else "."),
                "Check the network and the kubeconfig's context, or set rollout_kube_host to a host that reaches it.",
                silent_cluster=True,
            ) from None
        time.sleep(0.5)
        self._warm_at = time.monotonic() + _WARM_UP_SECONDS

    def _set_clock(self, date: str | None) -> None:
        try:
            self._clock_offset = parsedate_to_datetime(date or "") - datetime.now(timezone.utc)
        except (TypeError, ValueError):
            return

    def _refusal(self, method: str, path: str, status: int, body: Json) -> ApiError:
        message = str(body.get("message") or f"HTTP {status}").rstrip(".")
        if status == 401:
            cause = f"No cluster access: {self.server} does not accept the kubeconfig's credentials."
            return ApiError(cause, "Log in again, or get a new kubeconfig.", status, body)
        if status == 403:
            fix = (
                "Grant that permission. The collection's examples/rbac has the roles." if " cannot " in message else ""
            )
            return Forbidden(f"The cluster refused {method} {path}: {message}.", fix, status, body)
        kind = {404: NotFound, 409: Conflict}.get(status, ApiError)
        return kind(f"{method} {path} failed: {message}.", "", status, body)

    # Defined last, because it would hide the built-in `list` in the type annotations below it.
    def list(
        self,
        path: str,
        *,
        label_selector: str | None = None,
        field_selector: str | None = None,
        metadata_only: bool = False,
        page_size: int = 500,
    ) -> Iterator[Json]:
        """Every object of a collection, once, with one page in memory at a time."""
        query = {"labelSelector": label_selector, "fieldSelector": field_selector, "limit": page_size}
        accept = _METADATA_ONLY if metadata_only else "application/json"
        seen: set[tuple[str, str]] = set()
        token = None
        restarts = 0
        while True:
            try:
                page = self.request("GET", path, query={**query, "continue": token}, accept=accept)
            except ApiError as error:
                restarts += 1
                if error.status == 400 and label_selector:
                    cause = f"{label_selector!r} is not a label selector: {error.message}."
                    raise BadSelector(cause, "Write it as for kubectl, like app=trainer.", 400, error.body) from None
                if error.status != 410 or restarts > 5:
                    raise
                # The list has expired. The server usually offers to go on from a newer state; else start over.
                token = error.body.get("metadata", {}).get("continue")
                continue
            kind = str(page.get("kind", "")).removesuffix("List")
            for item in page.get("items") or []:
                key = (item["metadata"].get("namespace", ""), item["metadata"]["name"])
                if key not in seen:
                    seen.add(key)
                    # Lists of built-in kinds leave these out.
                    item.setdefault("kind", kind)
                    item.setdefault("apiVersion", page.get("apiVersion"))
                    yield item
            token = page.get("metadata", {}).get("continue")
            if not token:
                return


def _write(dry_run: bool, query: Mapping[str, Any]) -> Json:
    return {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None, **query}


def _parse(data: bytes) -> Json | None:
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
