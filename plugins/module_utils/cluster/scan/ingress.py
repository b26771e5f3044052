"""ingress-nginx, and the Ingresses that depend on it. A class named nginx is not enough: F5 uses that name too."""

from __future__ import annotations

from typing import NamedTuple

from ..fields import part, text
from .addons import addons_of
from .collector import Collector
from .objects import DAEMON_SET, DEPLOYMENT, Item, Json, Kind, Ref, annotations_of, flag_values
from .version_range import VersionRange
from .workloads import Owners

_CLASS = Kind("networking.k8s.io", "IngressClass")
_INGRESS = Kind("networking.k8s.io", "Ingress")
_CONTROLLER = "k8s.io/ingress-nginx"
ANNOTATION_PREFIX = "nginx.ingress.kubernetes.io/"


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


class IngressCollector(Collector):
    key = "ingress_nginx"
    title = "ingress-nginx"
    component = "ingress_nginx"
    kinds = (DAEMON_SET, DEPLOYMENT, _CLASS, _INGRESS)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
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
            count = sum(key.startswith(ANNOTATION_PREFIX) for key in annotations)
            self._ingresses.append(_Ingress(item.ref, name, count, item.origin))
        elif "ingress_nginx" in addons_of(item):
            spec = part(item.spec, "template", "spec")
            self._controllers[item.ref] = item.origin
            self._controller_names.update(flag_values(spec, "--controller-class"))
            self._watched.update(flag_values(spec, "--ingress-class") or ["nginx"])
            if "true" in flag_values(spec, "--watch-ingress-without-class"):
                self._watched.add("")

    def result(self) -> Json:
        classes = {entry.ref: entry.origin for entry in self._classes if entry.controller in self._controller_names}
        is_nginx = {entry.ref.name: entry.ref in classes for entry in self._classes}
        if defaults := [entry.ref in classes for entry in self._classes if entry.is_default]:
            is_nginx[""] = any(defaults)
        return {
            "controllers": [
                {"subject": str(ref), "origin": origin} for ref, origin in (self._controllers or classes).items()
            ],
            "ingresses": [
                {"subject": str(ingress.ref), "origin": ingress.origin, "has_annotations": ingress.annotations > 0}
                for ingress in self._ingresses
                if is_nginx.get(ingress.class_name, ingress.class_name in self._watched or ingress.annotations > 0)
            ],
        }
