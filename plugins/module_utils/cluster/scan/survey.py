"""Hands each object to the collectors that need it, and returns what they gathered."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypedDict

from ..fields import Malformed, part, text
from .addons import AddonCollector, KubeletCollector
from .api_versions import ApiVersionCollector, RemovedApi
from .cert_manager import CertManagerCollector
from .collector import Collector
from .cuda import CudaCollector
from .dcgm import DcgmCollector
from .gpu_operator import OperatorCollector
from .ingress import IngressCollector
from .objects import CLUSTER_SCOPED, Item, Json, Kind, Ref
from .overrides import OverridesCollector
from .rules import Query, RuleCollector
from .selinux.collector import SelinuxCollector
from .version_range import VersionRange
from .visible_devices import VisibleDevicesCollector
from .workloads import WORKLOAD_KINDS, Owners, loose_volumes, may_declare_pods, pod_sources


class Queries(TypedDict):
    """What the controller's data says to look for."""

    rules: list[Query]
    removed_apis: list[RemovedApi]


def _item(body: Json, origin: str) -> Item:
    metadata = part(body, "metadata")
    kind = Kind(text(body["apiVersion"]).rpartition("/")[0], text(body["kind"]))
    namespace = text(metadata.get("namespace"))
    if origin:
        namespace = "" if kind.name in CLUSTER_SCOPED else namespace or "default"
    name = text(metadata.get("name")) or text(metadata.get("generateName"))
    return Item(kind, Ref(kind.name, namespace, name), body, origin)


def _loosely(kind: Kind) -> Kind:
    letters = filter(str.isalnum, unicodedata.normalize("NFKC", kind.name).lower())
    return kind._replace(name="".join(letters))


class _ShapeErrors:
    """Catches what a field of the wrong shape raises in one collector, so that the others still see the object.

    The API server validates its built-in kinds. Nothing has validated a manifest.
    """

    first = ""

    def __enter__(self) -> _ShapeErrors:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        if not isinstance(error, (AttributeError, KeyError, TypeError)):
            return False
        known = {Malformed: str(error), KeyError: f"{error} is missing"}
        self.first = self.first or known.get(type(error), "a field has the wrong type")
        return True


class Survey:
    def __init__(self, version_range: VersionRange, queries: Queries, nodes: Mapping[str, Json], is_live: bool) -> None:
        self._version_range = version_range
        self._owners = Owners()
        shared = (version_range, self._owners)
        self._addons = AddonCollector(*shared)
        self.selinux = SelinuxCollector(*shared, nodes, is_live)
        # The add-ons come first, since the versions that are found decide what the others need.
        self.collectors: list[Collector] = [
            self._addons,
            KubeletCollector(*shared),
            OperatorCollector(*shared),
            CudaCollector(*shared, nodes, is_live),
            self.selinux,
            OverridesCollector(*shared),
            VisibleDevicesCollector(*shared),
            DcgmCollector(*shared),
            IngressCollector(*shared),
            CertManagerCollector(*shared),
            ApiVersionCollector(*shared, queries["removed_apis"]),
            *(RuleCollector(*shared, rule) for rule in queries["rules"]),
        ]
        self._by_kind: dict[Kind, list[Collector]] = defaultdict(list)
        for collector in self.collectors:
            for kind in collector.kinds:
                self._by_kind[kind].append(collector)
        self._spellings = {_loosely(kind): kind for kind in (*WORKLOAD_KINDS, *self._by_kind)}
        self._groups = {kind.name: kind.group for kind in WORKLOAD_KINDS if kind.group in ("apps", "batch")}
        self._pod_readers = [collector for collector in self.collectors if collector.reads_pods]
        self._malformed: list[Json] = []
        self.unreadable: list[Json] = []
        self._objects = 0

    def see(self, body: Json, origin: str = "", only: Sequence[Collector] | None = None) -> None:
        """`only` is for a second list of a kind, which the other collectors must not count again."""
        self._objects += 1
        subject, shape_errors = text(body["kind"]), _ShapeErrors()
        with shape_errors:
            item = _item(body, origin)
            subject = str(item.ref)
            if origin and (meant := self._spellings.get(_loosely(item.kind), item.kind)) != item.kind:
                raise Malformed(f"its kind must be written {meant.name}")
            if origin and not item.kind.group and item.kind.name in self._groups:
                raise Malformed(f"its apiVersion must be {self._groups[item.kind.name]}/v1")
            for collector in self._by_kind.get(item.kind, ()) if only is None else only:
                with shape_errors:
                    collector.see(item)
            if only is None and may_declare_pods(item.kind):
                self._see_pods(item, self._pod_readers, shape_errors)
        if shape_errors.first:
            self._malformed.append({"subject": subject, "origin": origin, "detail": shape_errors.first})
            self.selinux.miss(subject)

    def see_patch(self, body: Json, origin: str) -> None:
        """A patch need not have the shape of a whole object, so what cannot be read of it is left out."""
        with _ShapeErrors() as shape_errors:
            item = _item(body, origin)
            for collector in self._by_kind.get(item.kind, ()):
                if collector.reads_patches:
                    collector.see(item)
            if may_declare_pods(item.kind):
                self._see_pods(
                    item, [collector for collector in self._pod_readers if collector.reads_patches], shape_errors
                )

    def _see_pods(self, item: Item, readers: Sequence[Collector], shape_errors: _ShapeErrors) -> None:
        sources = pod_sources(item)
        for source in sources:
            self._owners.note(source)
            for collector in readers:
                with shape_errors:
                    collector.see_pods(source)
        if item.kind.group in ("", "apps", "batch"):
            return
        if volumes := list(loose_volumes(item.body.get("spec"))):
            for collector in readers:
                with shape_errors:
                    collector.see_volumes(item, volumes)
        if item.origin and self.selinux in readers:
            self.selinux.users.see_opaque(item, sources)

    def result(self) -> Json:
        self._addons.finish()
        return {
            **{collector.key: collector.result() for collector in self.collectors},
            "objects": self._objects,
            "present": {key: str(version) for key, version in sorted(self._version_range.present.items())},
            "malformed": self._malformed,
            "unreadable": self.unreadable,
        }
