"""The retired ingress-nginx, and the Ingresses that depend on it."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.cluster.scan.ingress import ANNOTATION_PREFIX
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange, since
from ...module_utils.findings import Finding, Severity, finding
from .wording import declared_in

SOURCE = "https://github.com/kubernetes/ingress-nginx"
_RETIRED = "ingress-nginx is retired: it gets no fixes, and no version of it was tested on Kubernetes 1.36 or later."


def ingress_findings(found: Json, version_range: VersionRange) -> Iterator[Finding]:
    severity: Severity = "error" if version_range.meets("kubernetes", since(1, 36)) else "warning"
    for controller in found["controllers"]:
        message = _RETIRED + declared_in(controller["origin"])
        fix = "Move its Ingresses to a Gateway API implementation, then remove it."
        yield finding("ingress-nginx-retired", severity, "ingress_nginx", controller["subject"], message, fix, SOURCE)
    for ingress in found["ingresses"]:
        message = f"{ingress['subject']} depends on ingress-nginx. {_RETIRED}{declared_in(ingress['origin'])}"
        fix = "Replace it with a Gateway API HTTPRoute; ingress2gateway makes a first draft."
        fix += f" Carry over its {ANNOTATION_PREFIX} annotations too." if ingress["has_annotations"] else ""
        yield finding("ingress-on-ingress-nginx", severity, "ingress_nginx", ingress["subject"], message, fix, SOURCE)
