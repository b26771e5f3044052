"""Hands each object to the checks that need it, and collects what they found."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...findings import Finding, unknown
from ..fields import Malformed, part, text
from .addons import AddonCheck, KubeletCheck
from .cert_manager import CertManagerCheck
from .check import Check
from .cuda import CudaCheck
from .dcgm import DcgmCheck
from .gpu_operator import OperatorCheck
from .ingress import IngressCheck
from .journey import Journey
from .objects import Item, Json, Kind, Ref, declared_in
from .overrides import OverridesCheck
from .rules import Rule, RuleCheck
from .selinux.verdict import SelinuxCheck
from .visible_devices import VisibleDevicesCheck
from .workloads import WORKLOAD_KINDS, Owners, loose_volumes, may_declare_pods, pod_sources

# Manifests have no discovery to say so.
_CLUSTER_SCOPED = {
    "APIService", "CSIDriver", "CSINode", "CiliumClusterwideNetworkPolicy", "ClusterIssuer", "ClusterPolicy",
    "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "DeviceClass", "GPUCluster", "GatewayClass",
    "IngressClass", "Installation", "MutatingWebhookConfiguration", "NVIDIADriver", "Namespace", "Node",
    "PersistentVolume", "PriorityClass", "RuntimeClass", "StorageClass", "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
}  # fmt: skip


def _item(body: Json, origin: str) -> Item:
    metadata = part(body, "metadata")
    kind = Kind(text(body["apiVersion"]).rpartition("/")[0], text(body["kind"]))
    namespace = text(metadata.get("namespace"))
    if origin:
        namespace = "" if kind.name in _CLUSTER_SCOPED else namespace or "default"
    name = text(metadata.get("name")) or text(metadata.get("generateName"))
    return Item(kind, Ref(kind.name, namespace, name), body, origin)


def _loosely(kind: Kind) -> Kind:
    letters = filter(str.isalnum, unicodedata.normalize("NFKC", kind.name).lower())
    return kind._replace(name="".join(letters))


class Survey:
    def __init__(self, journey: Journey, rules: Iterable[Rule], nodes: Mapping[str, Json], is_live: bool) -> None:
        self.journey = journey
        self._owners = owners = Owners()
        self.addons = AddonCheck(journey, owners)
        self.selinux = SelinuxCheck(journey, owners, nodes, is_live)
        self._kubelets = KubeletCheck(journey, owners)
        self._operator = OperatorCheck(journey, owners)
        self._cuda = CudaCheck(journey, owners, nodes, is_live)
        self._overrides = OverridesCheck(journey, owners)
        self._visible_devices = VisibleDevicesCheck(journey, owners)
        self._dcgm = DcgmCheck(journey, owners)
        self.checks: list[Check] = [self.addons, self._kubelets, self._operator, self._cuda, self.selinux]
        self.checks += [self._overrides, self._visible_devices, self._dcgm]
        self.checks += [IngressCheck(journey, owners), CertManagerCheck(journey, owners)]
        self.checks += [RuleCheck(journey, owners, rule) for rule in rules]
        self._by_kind: dict[Kind, list[Check]] = defaultdict(list)
        for check in self.checks:
            for kind in check.kinds:
                self._by_kind[kind].append(check)
        self._spellings = {_loosely(kind): kind for kind in (*WORKLOAD_KINDS, *self._by_kind)}
        self._groups = {kind.name: kind.group for kind in WORKLOAD_KINDS if kind.group in ("apps", "batch")}
        self._pod_readers = [check for check in self.checks if check.reads_pods]
        self.problems: list[Finding] = []
        self.objects = 0

    def see(self, body: Json, origin: str = "", only: Sequence[Check] | None = None) -> None:
        """`only` is for a second list of a kind, which the other checks must not count again."""
        self.objects += 1
        subject = text(body["kind"])
        try:
            item = _item(body, origin)
            subject = str(item.ref)
            if origin and (meant := self._spellings.get(_loosely(item.kind), item.kind)) != item.kind:
                raise Malformed(f"its kind must be written {meant.name}")
            if origin and not item.kind.group and item.kind.name in self._groups:
                raise Malformed(f"its apiVersion must be {self._groups[item.kind.name]}/v1")
            for check in self._by_kind.get(item.kind, ()) if only is None else only:
                check.see(item)
            if only is None and may_declare_pods(item.kind):
                self._see_pods(item)
        except (AttributeError, KeyError, TypeError) as error:
            # The API server validates its built-in kinds. Nothing has validated a manifest.
            known = {Malformed: str(error), KeyError: f"{error} is missing"}
            detail = known.get(type(error), "a field has the wrong type")
            message = f"{subject} is malformed, so it was not fully checked: {detail}.{declared_in(origin)}"
            fix = "Correct it; `kubectl apply --dry-run=server` shows where."
            self.problems.append(unknown("object-malformed", "kubernetes", subject, message, fix))
            self.selinux.miss(subject)

    def _see_pods(self, item: Item) -> None:
        sources = pod_sources(item)
        for source in sources:
            self._owners.note(source)
            for check in self._pod_readers:
                check.see_pods(source)
        if item.kind.group in ("", "apps", "batch"):
            return
        if volumes := list(loose_volumes(item.body.get("spec"))):
            for check in self._pod_readers:
                check.see_volumes(item, volumes)
        if item.origin:
            self.selinux.users.see_opaque(item, sources)

    def result(self) -> Json:
        self.addons.finish()
        return {
            "findings": self.problems + [item for check in self.checks for item in check.findings()],
            "selinux": self.selinux.result(),
            "objects": self.objects,
            "present": {key: str(version) for key, version in sorted(self.journey.present.items())},
            "installations": self.addons.installations,
            "runtimes": dict(self._kubelets.runtimes),
            "dra": [str(cluster.ref) for cluster in self._operator.gpu_clusters],
            "cuda": self._cuda.uses(),
            "overrides": self._overrides.result(),
            "visible_devices": self._visible_devices.uses(),
            "dcgm": self._dcgm.uses(),
        }
