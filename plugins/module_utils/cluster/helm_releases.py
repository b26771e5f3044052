"""Helm releases, read from the Secrets in which Helm 3 and 4 store them. Needs no helm binary."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..errors import RolloutError
from .client import Json, Kube, api_path

MAX_RELEASE_BYTES = 64 * 1024 * 1024
_SECRET_TYPE = "helm.sh/release.v1"


@dataclass(frozen=True)
class Release:
    """The revision that is in effect: the highest deployed one or, where none is, the latest."""

    name: str
    namespace: str
    revision: int
    # These two describe the latest revision: a failed or pending-* status means that an attempt did not finish.
    status: str
    latest_revision: int
    deployed: bool
    chart: str
    version: str
    app_version: str
    apply_method: str  # ssa or csa; empty before Helm 4
    # These may hold secrets: never return them from a module.
    values: Json = field(repr=False)  # the user's
    chart_values: Json = field(repr=False)  # the chart's defaults
    manifest: str = field(repr=False)
    chart_annotations: Json = field(default_factory=dict, repr=False)


def helm_releases(
    kube: Kube, namespace: str | None = None, name: str | None = None, *, unreadable: list[str] | None = None
) -> list[Release]:
    """The installed releases. A damaged one raises, unless `unreadable` is given to collect the messages."""
    secrets = kube.list(
        api_path("v1", "secrets", namespace),
        label_selector="owner=helm,status!=superseded" + (f",name={name}" if name else ""),
        field_selector=f"type={_SECRET_TYPE}",
        page_size=50,
    )
    return releases_in(secrets, unreadable=unreadable)


def release_named(kube: Kube, namespace: str, name: str) -> Release:
    releases = helm_releases(kube, namespace, name)
    if not releases:
        raise RolloutError(
            f"The Helm release {name} is gone.", f"Find out who uninstalled it from the namespace {namespace}."
        )
    return releases[0]


def releases_in(secrets: Iterable[Json], *, unreadable: list[str] | None = None) -> list[Release]:
    latest: dict[tuple[str, str], Json] = {}
    deployed: dict[tuple[str, str], Json] = {}
    for secret in secrets:
        key = (secret["metadata"].get("namespace", ""), _label(secret, "name"))
        for newest in (latest, deployed) if _label(secret, "status") == "deployed" else (latest,):
            if key not in newest or _revision(secret) > _revision(newest[key]):
                newest[key] = secret
    releases = []
    for key, last in sorted(latest.items()):
        if _label(last, "status") == "uninstalled":
            continue
        try:
            releases.append(_release(deployed.get(key, last), last))
        except RolloutError as error:
            if unreadable is None:
                raise
            unreadable.append(error.cause)
    return releases


def _label(secret: Json, key: str) -> str:
    return str((secret["metadata"].get("labels") or {}).get(key, ""))


def _revision(secret: Json) -> int:
    text = _label(secret, "version")
    return int(text) if text.isdecimal() else 0


def _release(secret: Json, latest: Json) -> Release:
    namespace, name = secret["metadata"].get("namespace", ""), _label(secret, "name")
    try:
        stored = json.loads(_unpack(secret["data"]["release"]))
        chart = stored["chart"]["metadata"]
        return Release(
            name=name,
            namespace=namespace,
            revision=_revision(secret),
            status=_label(latest, "status"),
            latest_revision=_revision(latest),
            deployed=_label(secret, "status") == "deployed",
            chart=str(chart["name"]),
            version=str(chart["version"]),
            app_version=str(chart.get("appVersion") or ""),
            apply_method=str(stored.get("apply_method") or ""),
            values=dict(stored.get("config") or {}),
            chart_values=dict(stored["chart"].get("values") or {}),
            manifest=str(stored.get("manifest") or ""),
            chart_annotations=dict(chart.get("annotations") or {}),
        )
    except (KeyError, TypeError, ValueError, RecursionError, zlib.error):
        raise RolloutError(
            f"The Helm release {namespace}/{name} cannot be read: Secret {secret['metadata'].get('name')} is damaged, "
            f"or unpacks to more than {MAX_RELEASE_BYTES >> 20} MiB.",
            f"See `helm history {name} --namespace {namespace}`.",
        ) from None


def _unpack(encoded: str) -> bytes:
    # Helm encodes once, and the Secret once more.
    data = base64.b64decode(base64.b64decode(encoded))
    if not data.startswith(b"\x1f\x8b"):
        return data
    # Cut off at the limit, an oversized release fails to parse.
    return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, MAX_RELEASE_BYTES)
