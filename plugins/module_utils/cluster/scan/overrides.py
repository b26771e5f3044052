"""Collects the site's own settings of the GPU Operator, which carry over into an upgrade."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import RolloutError
from ..client import Kube
from ..fields import text
from ..helm_releases import Release, helm_releases
from ..operator.helm import documents
from ..operator.names import CHART, DEFAULT_MIG_CONFIG_MAP
from ..operator.values import lookup
from .addons import is_from_chart
from .collector import Collector
from .objects import CLUSTER_POLICY, GPU_CLUSTER, Item, Json, annotations_of
from .version_range import VersionRange
from .workloads import Owners

_COMPONENTS = (
    "cdi", "dcgm", "dcgmExporter", "devicePlugin", "gfd", "kataManager", "migManager", "nodeStatusExporter", "operator",
    "operator.initContainer", "sandboxWorkloads", "toolkit", "validator", "vfioManager",
)  # fmt: skip
IMAGE_FIELDS = ("repository", "image", "version")
_SWITCHES = ("enabled", "default", "nriPluginEnabled", "config.create")
# Any other variable may hold a secret, so only its name is kept.
_KNOWN_VARIABLES = (
    "CDI_ENABLED", "CONTAINERD_CONFIG", "CONTAINERD_SET_AS_DEFAULT", "DCGM_EXPORTER_COLLECTORS", "DEVICE_LIST_STRATEGY",
    "NVIDIA_CONTAINER_RUNTIME_MODE", "NVIDIA_RUNTIME_SET_AS_DEFAULT",
)  # fmt: skip


def _variables(env: object) -> dict[str, str]:
    pairs = ((text(lookup(entry, "name")), lookup(entry, "value")) for entry in (env if isinstance(env, list) else ()))
    return {name: text(value) if name in _KNOWN_VARIABLES else "" for name, value in pairs}


def _kept(field: str, value: Any) -> Any:
    if field == "env":
        return _variables(value)
    if field == "args":
        # Only whether they name a metrics file.
        return any(text(word).partition("=")[0] in ("-f", "--collectors") for word in value)
    if field == "config.data":
        return bool(value)
    return text(value) == "true" if field in _SWITCHES else text(value)


def settings_in(values: Mapping[str, Any]) -> Json:
    """The settings that the audit checks, from Helm values or a spec, by dotted key and without secrets.

    None removes a value.
    """
    settings: Json = {}
    for component in _COMPONENTS:
        for field in (*IMAGE_FIELDS, *_SWITCHES, "config.name", "config.data", "env", "args"):
            holder, _dot, name = f"{component}.{field}".rpartition(".")
            given = lookup(values, holder)
            if isinstance(given, Mapping) and given.get(name, {}) != {}:
                is_unset = given[name] in (None, "") or (field == "args" and not isinstance(given[name], list))
                settings[f"{holder}.{name}"] = None if is_unset else _kept(field, given[name])
    return settings


def _of_release(release: Release, kind: str, live: Json) -> Json:
    """The release's values, plus the edits made without Helm that will survive the upgrade."""
    values = settings_in(release.values)
    specs = [item.get("spec") or {} for item in documents(release.manifest) if item.get("kind") == kind]
    rendered = settings_in(specs[0]) if specs else live
    edits = {key: value for key, value in live.items() if value != rendered.get(key)}
    lasting = (key for key in edits if key in values or key not in rendered or key.endswith(".enabled"))
    return {**values, **{key: edits[key] for key in lasting}}


class OverridesCollector(Collector):
    key = "overrides"
    title = "the GPU Operator's settings"
    component = "gpu_operator"
    kinds = (CLUSTER_POLICY, GPU_CLUSTER)

    def __init__(self, version_range: VersionRange, owners: Owners) -> None:
        super().__init__(version_range, owners)
        self._resource: Item | None = None
        self._spec: Json = {}
        self._from_release: Json | None = None

    def see(self, item: Item) -> None:
        spec = settings_in(item.spec)
        if self._resource is None or lookup(self._resource.body, "status.state") == "ignored":
            # The 25.x CRD fills this name in.
            if is_from_chart(item) and spec.get("migManager.config.name") == DEFAULT_MIG_CONFIG_MAP:
                del spec["migManager.config.name"]
            self._resource, self._spec = item, spec

    def ask(self, kube: Kube) -> None:
        if self._resource is None or not self.version_range.rises(self.component):
            return
        notes = annotations_of(self._resource.body)
        if name := notes.get("meta.helm.sh/release-name"):
            try:
                for release in helm_releases(kube, notes.get("meta.helm.sh/release-namespace"), name):
                    # Under a parent chart the values have another shape, and that chart's defaults among them.
                    if release.chart == CHART:
                        self._from_release = _of_release(release, self._resource.ref.kind, self._spec)
            except RolloutError:
                return

    def result(self) -> Json | None:
        """`known_from` is `release`, `resource` where the site wrote that itself, or `rendered`."""
        if self._resource is None:
            return None
        if self._from_release is not None:
            known_from, settings = "release", self._from_release
        elif is_from_chart(self._resource):
            known_from, settings = "rendered", self._spec
        else:
            known_from, settings = "resource", self._spec
        subject, origin = str(self._resource.ref), self._resource.origin
        return {"subject": subject, "origin": origin, "known_from": known_from, "settings": settings}
