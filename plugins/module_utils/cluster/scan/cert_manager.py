"""Collects the uses of what cert-manager 1.21 removes: tokens for the controller's own ServiceAccount, and
three chart values.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...errors import RolloutError
from ..client import Kube
from ..fields import entries, part, text
from ..helm_releases import helm_releases
from .addons import addons_of
from .collector import Collector, ListRequest
from .objects import DEPLOYMENT, Item, Json, Kind, Ref, annotations_of, flag_values
from .version_range import VersionRange, since
from .workloads import Owners

CHANGED_IN = (1, 21)
_ISSUERS = (Kind("cert-manager.io", "Issuer"), Kind("cert-manager.io", "ClusterIssuer"))
_ROLES = tuple(Kind("rbac.authorization.k8s.io", name) for name in ("Role", "ClusterRole"))
_BINDINGS = tuple(Kind("rbac.authorization.k8s.io", name) for name in ("RoleBinding", "ClusterRoleBinding"))
REMOVED_VALUES = (
    "prometheus.servicemonitor.targetPort",
    "prometheus.servicemonitor.path",
    "prometheus.podmonitor.path",
)


class _Controller(NamedTuple):
    name: str
    namespace: str
    account: str
    cluster_namespace: str  # where a ClusterIssuer's references resolve
    release: str = ""


class _Issuer(NamedTuple):
    ref: Ref
    accounts: dict[str, str]  # by the field that names it
    origin: str


class _Binding(NamedTuple):
    namespace: str
    role: Ref
    subjects: set[str]


# Manifests often hold the issuers but not the chart.
_DEFAULT_CONTROLLER = _Controller("cert-manager", "cert-manager", "cert-manager", "cert-manager")


def _accounts(spec: Json) -> dict[str, str]:
    places = {f"vault.auth.{method}": part(spec, "vault", "auth", method) for method in ("kubernetes", "aws")}
    for index, solver in enumerate(entries(part(spec, "acme"), "solvers")):
        places[f"acme.solvers[{index}].dns01.route53"] = part(solver, "dns01", "route53", "auth", "kubernetes")
    names = {place: text(part(auth, "serviceAccountRef").get("name")) for place, auth in places.items()}
    return {place: name for place, name in names.items() if name}


def _token_grants(role: Json) -> Iterator[str]:
    """The accounts for which this role may create tokens; * for all."""
    needs = {"apiGroups": {"", "*"}, "resources": {"serviceaccounts/token", "*/token", "*"}, "verbs": {"create", "*"}}
    for rule in entries(role, "rules"):
        if all(words.intersection(entries(rule, field)) for field, words in needs.items()):
            yield from entries(rule, "resourceNames") or ["*"]


def _subject(subject: Json, namespace: str) -> str:
    if subject.get("kind") == "ServiceAccount":
        return f"system:serviceaccount:{subject.get('namespace') or namespace}:{subject.get('name')}"
    return text(subject.get("name"))


class CertManagerCollector(Collector):
    key = "cert_manager"
    title = "cert-manager issuers"
    component = "cert_manager"
    kinds = (DEPLOYMENT, *_ISSUERS, *_ROLES, *_BINDINGS)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._controllers: list[_Controller] = []
        self._issuers: list[_Issuer] = []
        self._grants: dict[Ref, set[str]] = {}
        self._bindings: list[_Binding] = []
        self._releases: list[Json] = []

    @property
    def _meets(self) -> bool | None:
        return self.version_range.meets(self.component, since(*CHANGED_IN))

    def needs(self) -> Iterable[ListRequest]:
        return [] if self._meets is False else [ListRequest(kind) for kind in (DEPLOYMENT, *_ISSUERS)]

    def needs_next(self) -> Iterable[ListRequest]:
        return (
            [ListRequest(kind) for kind in (*_ROLES, *_BINDINGS)]
            if any(self._issuers_using_controller_account())
            else []
        )

    def see(self, item: Item) -> None:
        ref = item.ref
        if item.kind in _ISSUERS:
            self._issuers.append(_Issuer(ref, _accounts(item.spec), item.origin))
        elif item.kind in _ROLES:
            self._grants[ref] = set(_token_grants(item.body))
        elif item.kind in _BINDINGS:
            role = part(item.body, "roleRef")
            kind = text(role.get("kind"))
            subjects = {_subject(subject, ref.namespace) for subject in entries(item.body, "subjects")}
            role_ref = Ref(kind, ref.namespace if kind == "Role" else "", text(role.get("name")))
            self._bindings.append(_Binding(ref.namespace, role_ref, subjects))
        elif self.component in addons_of(item):
            spec = part(item.spec, "template", "spec")
            # The binary's own default is kube-system. The chart passes its namespace.
            given = [*flag_values(spec, "--cluster-resource-namespace"), ref.namespace][0]
            account = text(spec.get("serviceAccountName")) or "default"
            release = text(annotations_of(item.body).get("meta.helm.sh/release-name"))
            cluster_namespace = ref.namespace if given.startswith("$(") else given
            self._controllers.append(_Controller(ref.name, ref.namespace, account, cluster_namespace, release))

    def ask(self, kube: Kube) -> None:
        present = self.version_range.present.get(self.component)
        if not self._meets or (present and present.parts >= CHANGED_IN):
            return
        for controller in self._controllers:
            if controller.release:
                self._releases.append(_release(kube, controller))

    def _issuers_using_controller_account(self) -> Iterator[tuple[_Issuer, _Controller, list[str]]]:
        for issuer in self._issuers:
            for controller in self._controllers or [_DEFAULT_CONTROLLER]:
                places = [place for place, account in issuer.accounts.items() if account == controller.account]
                if places and (issuer.ref.namespace or controller.cluster_namespace) == controller.namespace:
                    yield issuer, controller, places

    def result(self) -> Json:
        """`issuers` sign in as the controller's ServiceAccount. `token_grants` say who may create which tokens."""
        issuers = [
            {
                "subject": str(issuer.ref),
                "origin": issuer.origin,
                "controller": controller._asdict(),
                "fields": places,
            }
            for issuer, controller, places in self._issuers_using_controller_account()
        ]
        token_grants = [
            {
                "namespace": binding.namespace,
                "role": str(binding.role),
                "subjects": sorted(binding.subjects),
                "accounts": sorted(map(text, accounts)),
            }
            for binding in self._bindings
            if (accounts := self._grants.get(binding.role))
        ]
        return {"issuers": issuers, "token_grants": token_grants, "releases": self._releases}


def _is_set(values: Json, key: str) -> bool:
    *path, name = key.split(".")
    return name in part(values, *path)


def _release(kube: Kube, controller: _Controller) -> Json:
    """The removed keys that the Helm release sets, or None if it could not be read. Their values are never returned."""
    try:
        releases = helm_releases(kube, controller.namespace, controller.release)
        removed = [key for release in releases for key in REMOVED_VALUES if _is_set(release.values, key)]
    except RolloutError:
        removed = None
    subject = f"Deployment/{controller.namespace}/{controller.name}"
    return {"subject": subject, "name": controller.release, "namespace": controller.namespace, "removed": removed}
