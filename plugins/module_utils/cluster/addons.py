"""Finds the add-ons that a cluster runs. It goes by their images, which works for any installer and needs no Secret."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ..node.facts import Problem
from ..version import Version, find_version
from .client import Json, Kube

# How each add-on's image repository ends. Mirrors keep the end, though some flatten its slashes.
_IMAGES = {
    "calico": r"calico[/-]node",
    "cert_manager": r"cert-manager-controller",
    "cilium": r"cilium",
    "device_plugin": r"nvidia[/-]k8s-device-plugin",
    "ingress_nginx": r"ingress-nginx[/-]controller(?:-chroot)?|nginx-ingress-controller",
}
_IMAGE = re.compile("(?:^|[/-])(?:" + "|".join(f"(?P<{key}>{end})" for key, end in _IMAGES.items()) + ")$")


def installed_addons(kube: Kube) -> tuple[dict[str, str], list[Problem]]:
    """The version of each installed add-on, and a problem for each one whose version cannot be read."""
    return addons_in(chain(kube.list("/apis/apps/v1/daemonsets"), kube.list("/apis/apps/v1/deployments")))


def addons_in(workloads: Iterable[Json]) -> tuple[dict[str, str], list[Problem]]:
    """Like `installed_addons`, for these workloads. If an add-on is installed twice, the older version counts."""
    oldest: dict[str, Version] = {}
    problems = []
    for workload in workloads:
        for key, version in _addons(workload):
            if version:
                oldest[key] = min(version, oldest.get(key, version))
                continue
            metadata = workload.get("metadata") or {}
            subject = f"{workload.get('kind')}/{metadata.get('namespace', 'default')}/{metadata.get('name')}"
            message = f"{subject} runs {key}, but neither its image tag nor its labels give the version."
            problems.append(Problem(component=key, message=message))
    return {key: str(version) for key, version in sorted(oldest.items())}, problems


def _addons(workload: Json) -> Iterator[tuple[str, Version | None]]:
    template = (workload.get("spec") or {}).get("template") or {}
    labels = {
        **((workload.get("metadata") or {}).get("labels") or {}),
        **((template.get("metadata") or {}).get("labels") or {}),
    }
    for container in (template.get("spec") or {}).get("containers") or []:
        directory, slash, last = str(container.get("image", "")).partition("@")[0].rpartition("/")
        name, _colon, tag = last.partition(":")
        match = _IMAGE.search(directory + slash + name)
        if match and match.lastgroup:
            yield (
                match.lastgroup,
                _dotted_version(tag) or _dotted_version(str(labels.get("app.kubernetes.io/version", ""))),
            )


def _dotted_version(text: str) -> Version | None:
    version = find_version(text)
    # A lone number is a build counter or a date.
    return version if version and len(version.parts) > 1 else None
