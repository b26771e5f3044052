"""Who deploys the Operator. Several owners do so through Helm, and would undo a release of ours."""

from __future__ import annotations

from ..client import Json, Kube, api_path
from ..helm_releases import Release
from .facts import Owner
from .installed import listed
from .values import lookup

NAMES: dict[Owner, str] = {
    "argocd": "Argo CD",
    "flux": "Flux",
    "fleet": "Rancher Fleet",
    "helm-controller": "a HelmChart resource",
    "olm": "OLM",
    "other": "another tool, such as Argo CD or a parent chart",
}
# A label or annotation that each puts on what it deploys. OLM comes first: GitOps may well hold its ClusterPolicy.
_OWNER_KEYS: dict[str, Owner] = {
    "olm.owner": "olm",
    "argocd.argoproj.io/tracking-id": "argocd",
    "argocd.argoproj.io/instance": "argocd",
    "helm.toolkit.fluxcd.io/name": "flux",
    "kustomize.toolkit.fluxcd.io/name": "flux",
    "fleet.cattle.io/bundle-id": "fleet",
}


def owner_of(kube: Kube, release: Release | None, objects: list[Json]) -> Owner | None:
    """`objects` are the Operator's resource and Deployment. None where nothing claims them."""
    keys = set(release.chart_annotations if release else ())
    for item in objects:
        keys.update(lookup(item, "metadata.labels") or (), lookup(item, "metadata.annotations") or ())
    owner = next((owner for key, owner in _OWNER_KEYS.items() if key in keys), None)
    return owner or ("helm-controller" if release and _has_helm_chart(kube, release) else None)


def _has_helm_chart(kube: Kube, release: Release) -> bool:
    """RKE2's and k3s's controller sets no label or annotation. It names a release after its HelmChart."""
    return "helm.cattle.io" in kube.groups() and any(
        (item["metadata"]["name"], lookup(item, "spec.targetNamespace") or item["metadata"]["namespace"])
        == (release.name, release.namespace)
        for item in listed(kube, api_path("helm.cattle.io/v1", "helmcharts"))
    )
