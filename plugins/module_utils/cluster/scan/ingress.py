"""ingress-nginx, and the Ingresses that depend on it. A class named nginx proves nothing: F5 uses that name too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...findings import Finding, Severity, finding
from ..fields import part, text
from .addons import addons_of
from .check import Check
from .journey import Journey, since
from .objects import DAEMON_SET, DEPLOYMENT, Item, Kind, Ref, annotations_of, declared_in, flag_values
from .workloads import Owners

SOURCE = "https://github.com/kubernetes/ingress-nginx"
_CLASS = Kind("networking.k8s.io", "IngressClass")
_INGRESS = Kind("networking.k8s.io", "Ingress")
_CONTROLLER = "k8s.io/ingress-nginx"
_ANNOTATIONS = "nginx.ingress.kubernetes.io/"
_RETIRED = "ingress-nginx is retired: it gets no fixes, and no build was tested on Kubernetes 1.36 or later."


class _Class(NamedTuple):
    ref: Ref
    controller: str
    is_default: bool
    origin: str


class _Ingress(NamedTuple):
    ref: Ref
    class_name: str
    annotations: int
    origin: str


class IngressCheck(Check):
    title = "ingress-nginx"
    component = "ingress_nginx"
    kinds = (DAEMON_SET, DEPLOYMENT, _CLASS, _INGRESS)

    def __init__(self, journey: Journey, owners: Owners) -> None:
        super().__init__(journey, owners)
        self._controllers: dict[Ref, str] = {}
        self._controller_names = {_CONTROLLER}
        self._watched: set[str] = set()  # the class names that a controller takes without an IngressClass
        self._classes: list[_Class] = []
        self._ingresses: list[_Ingress] = []

    def see(self, item: Item) -> None:
        if item.kind == _CLASS:
            is_default = text(annotations_of(item.body).get("ingressclass.kubernetes.io/is-default-class")) == "true"
            self._classes.append(_Class(item.ref, text(item.spec.get("controller")), is_default, item.origin))
        elif item.kind == _INGRESS:
            annotations = annotations_of(item.body)
            name = text(item.spec.get("ingressClassName") or annotations.get("kubernetes.io/ingress.class"))
            count = sum(key.startswith(_ANNOTATIONS) for key in annotations)
            self._ingresses.append(_Ingress(item.ref, name, count, item.origin))
        elif "ingress_nginx" in addons_of(item):
            spec = part(item.spec, "template", "spec")
            self._controllers[item.ref] = item.origin
            self._controller_names.update(flag_values(spec, "--controller-class"))
            self._watched.update(flag_values(spec, "--ingress-class") or ["nginx"])
            if "true" in flag_values(spec, "--watch-ingress-without-class"):
                self._watched.add("")

    def findings(self) -> Iterator[Finding]:
        severity: Severity = "error" if self.journey.meets("kubernetes", since(1, 36)) else "warning"
        classes = {entry.ref: entry.origin for entry in self._classes if entry.controller in self._controller_names}
        is_ours = {entry.ref.name: entry.ref in classes for entry in self._classes}
        if defaults := [entry.ref in classes for entry in self._classes if entry.is_default]:
            is_ours[""] = any(defaults)
        for ref, origin in (self._controllers or classes).items():
            fix = "Move its Ingresses to a Gateway API implementation, then remove it."
            yield finding(
                "ingress-nginx-retired", severity, self.component, str(ref), _RETIRED + declared_in(origin), fix, SOURCE
            )
        for ingress in self._ingresses:
            if is_ours.get(ingress.class_name, ingress.class_name in self._watched or ingress.annotations > 0):
                message = f"{ingress.ref} depends on ingress-nginx. {_RETIRED}{declared_in(ingress.origin)}"
                fix = "Replace it with a Gateway API HTTPRoute; ingress2gateway makes a first draft."
                fix += f" Carry over its {_ANNOTATIONS} annotations too." if ingress.annotations else ""
                yield finding(
                    "ingress-on-ingress-nginx", severity, self.component, str(ingress.ref), message, fix, SOURCE
                )
