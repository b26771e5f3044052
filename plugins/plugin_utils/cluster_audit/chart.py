"""Names what a newer chart of the GPU Operator breaks: overrides, pods without a runtime class, and DCGM queries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.cluster.operator.values import lookup, nested
from ...module_utils.cluster.scan.dcgm_names import RENAMED, RENAMED_FROM
from ...module_utils.cluster.scan.expressions import compile_expression
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.overrides import IMAGE_FIELDS, settings_in
from ...module_utils.cluster.scan.version_range import VersionRange
from ...module_utils.cluster.scan.visible_devices import CDI_FROM
from ...module_utils.findings import Finding, Severity, finding, unknown
from ...module_utils.phrases import some
from ...module_utils.version import Version, find_version, parse_version
from ..matrix import Matrix
from .gpu_operator import DOCS, OPERATOR
from .wording import declared_in

_EXPORTER_NOTES = "https://github.com/NVIDIA/dcgm-exporter/releases/tag/4.9.0"
# By key in the values: the key in the matrix. The driver and the toolkit are pinned on purpose.
_BUNDLED = {
    "devicePlugin": "device_plugin", "gfd": "device_plugin", "dcgm": "dcgm", "dcgmExporter": "dcgm_exporter",
    "migManager": "mig_manager",
}  # fmt: skip
_EXPORTERS_OWN_FILES = ("/etc/dcgm-exporter/default-counters.csv", "/etc/dcgm-exporter/dcp-metrics-included.csv")
# The chart's own devicePlugin.env up to 25.3.2, as the collector reports it.
_CHART_PLUGIN_ENV = {
    "PASS_DEVICE_SPECS": "", "FAIL_ON_INIT_ERROR": "", "DEVICE_LIST_STRATEGY": "envvar", "DEVICE_ID_STRATEGY": "",
    "NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": "",
}  # fmt: skip


@cache
def override_rules() -> list[Json]:
    rules: list[Json] = yaml.safe_load(
        Path(__file__).with_name("data").joinpath("overrides.yml").read_text(encoding="utf-8")
    )
    return rules


def _without_chart_defaults(rendered: Json, present: Version | None) -> Json:
    """Leaves out the settings that may be the old chart's defaults. A rendered resource does not show who set them."""
    spec = {key: value for key, value in rendered.items() if not key.endswith(IMAGE_FIELDS)}
    if not spec.get("cdi.enabled") and (present is None or present.parts < CDI_FROM):
        spec = {key: value for key, value in spec.items() if value or not key.startswith("cdi.")}
    if spec.get("devicePlugin.env") == _CHART_PLUGIN_ENV and (present is None or present.parts < (25, 3, 3)):
        del spec["devicePlugin.env"]
    return spec


class ChartAudit:
    def __init__(self, matrix: Matrix, version_range: VersionRange, survey: Json, values: Mapping[str, Any]) -> None:
        """`values` are those that the upgrade will merge over the release's."""
        self._matrix, self._version_range, self._survey = matrix, version_range, survey
        self._found = survey["overrides"] or {"subject": "cluster", "origin": "", "known_from": "", "settings": {}}
        settings = self._found["settings"]
        if self._found["known_from"] == "rendered":
            settings = _without_chart_defaults(settings, version_range.present.get(OPERATOR))
        settings = {**settings, **settings_in(values)}
        site = nested({key: value for key, value in settings.items() if value is not None})
        uses_cdi = lookup(site, "cdi.enabled") is not False and not survey["operator"]["gpu_clusters"]
        # A toolkit on the host leaves the default runtime as it is.
        chart_runtime = uses_cdi and lookup(site, "toolkit.enabled") is not False
        self._site = {**site, "uses_cdi": uses_cdi, "chart_runtime": chart_runtime}

    def findings(self) -> list[Finding]:
        if not self._version_range.rises(OPERATOR):
            return []
        return [*self._incompatible_values(), *self._pins(), *self._unknown_values(), *self._pods(), *self._queries()]

    @property
    def _release(self) -> Version:
        """The target release.

        A minor version means the newest release that the matrix lists, which is the one that an upgrade installs.
        """
        target = self._version_range.targets[OPERATOR]
        return target if len(target.parts) > 2 else self._matrix.operator_release(str(target)) or target

    def _holds(self, expression: str) -> bool:
        return bool(compile_expression(expression, "overrides.yml")(self._site))

    def _crossed(self) -> list[Json]:
        crosses = self._version_range.crosses
        return [rule for rule in override_rules() if crosses(OPERATOR, parse_version(rule["since"], "since").parts)]

    def _incompatible_values(self) -> Iterator[Finding]:
        is_certain = OPERATOR in self._version_range.present and self._found["known_from"] != "rendered"
        for rule in self._crossed():
            if self._holds(rule["when"]):
                breaks = is_certain and "error_if" in rule and self._holds(rule["error_if"])
                severity: Severity = "error" if breaks else rule.get("severity", "warning")
                message, source = rule["message"] + declared_in(self._found["origin"]), DOCS + rule["source"]
                yield finding(rule["id"], severity, OPERATOR, self._found["subject"], message, rule["fix"], source)

    def _pins(self) -> Iterator[Finding]:
        target = self._version_range.targets[OPERATOR]
        bundles = self._matrix.operator_components(str(target))
        shipped = {key: bundles.get(name, "") for key, name in _BUNDLED.items()}
        shipped["operator"] = str(self._release)
        # Before that, the validator has an image of its own, which is a finding of its own.
        if not self._version_range.crosses(OPERATOR, CDI_FROM):
            shipped["validator"] = shipped["operator"]
        behind = []
        for key, tag in shipped.items():
            pinned, wanted = find_version(lookup(self._site, f"{key}.version") or ""), find_version(tag)
            is_on = lookup(self._site, f"{key}.enabled")
            if pinned and wanted and pinned < wanted and (key != "dcgm" if is_on is None else is_on):
                behind.append(f"{key}.version at {pinned} (the chart has {wanted})")
        if behind:
            message = (
                f"These pinned versions stay behind when the GPU Operator is upgraded to {target}: {', '.join(behind)}."
                f"{declared_in(self._found['origin'])}"
            )
            fix = "Remove these values, so that the versions follow the chart, or raise them with the upgrade."
            source = DOCS + "platform-support.rst"
            yield finding(
                "gpu-operator-version-pinned", "warning", OPERATOR, self._found["subject"], message, fix, source
            )

    def _unknown_values(self) -> Iterator[Finding]:
        if self._found["known_from"] == "rendered" and self._crossed():
            message = (
                f"{self._found['subject']} comes from a chart whose values were not read. Pinned images were not"
                f" checked, and settings that equal the old chart's defaults were assumed to change with the chart."
                f"{declared_in(self._found['origin'])}"
            )
            fix = (
                "Audit the live cluster with permission to list Secrets in the Operator's namespace. If there is no "
                "Helm release, compare your values with the GPU Operator upgrade findings in docs/findings.md."
            )
            yield unknown("gpu-operator-values-unknown", OPERATOR, self._found["subject"], message, fix)

    def _pods(self) -> Iterator[Finding]:
        # Either variable may say that the site chooses the default runtime, or never had nvidia as that.
        default_changes = self._holds(
            "chart_runtime && !(cdi.nriPluginEnabled) && toolkit.env.NVIDIA_RUNTIME_SET_AS_DEFAULT == null"
            " && toolkit.env.CONTAINERD_SET_AS_DEFAULT != 'false'"
        )
        if not (default_changes and self._version_range.crosses(OPERATOR, CDI_FROM)):
            return
        for use in self._survey["visible_devices"]:
            message = (
                f"{use['subject']} gets GPUs through NVIDIA_VISIBLE_DEVICES in container {some(use['containers'])},"
                " with no GPU request and no runtimeClassName. GPU Operator 25.10 turns CDI on and no longer makes"
                " nvidia the default runtime, so its next pods see no GPU."
            )
            message += (f" Found in {use['place']}." if use["place"] else "") + declared_in(use["origin"])
            fix = "Set runtimeClassName: nvidia if it watches or manages all GPUs. Otherwise request nvidia.com/gpu."
            yield finding(
                "workload-visible-devices", "warning", OPERATOR, use["subject"], message, fix, DOCS + "cdi.rst"
            )

    def _keeps_metric_names(self) -> bool:
        """The exporter does not move with the chart, or reads a metrics file of the site's."""
        exporter = self._site.get("dcgmExporter", {})
        env = exporter.get("env", {})
        return bool(
            exporter.get("enabled") is False
            or exporter.get("version")
            or lookup(exporter, "config.name")
            or exporter.get("args")
            or "DCGM_EXPORTER_CONFIGMAP_DATA" in env
            or env.get("DCGM_EXPORTER_COLLECTORS", "") not in ("", *_EXPORTERS_OWN_FILES)
        )

    def _queries(self) -> Iterator[Finding]:
        is_renamed = self._version_range.crosses(OPERATOR, RENAMED_FROM) and self._release.parts >= RENAMED_FROM
        if not is_renamed or self._keeps_metric_names():
            return
        for use in self._survey["dcgm"]:
            message = (
                f"{use['subject']} uses names that dcgm-exporter 4.9.0, in GPU Operator 26.7.3, no longer has:"
                f" {'; '.join(map(_renaming, use['metrics']))}. Alerts on them fall silent, panels stay empty and"
                f" relabelings miss. Found in {some(use['places'])}.{declared_in(use['origin'])}"
            )
            fix = (
                "Use both names in each query, joined by `or` and in one unit, until every node runs the new exporter."
                " Or keep the old names with a metrics file of your own in dcgmExporter.config."
            )
            yield finding("dcgm-metric-renamed", "warning", OPERATOR, use["subject"], message, fix, _EXPORTER_NOTES)


def _renaming(old: str) -> str:
    new = RENAMED[old]
    return f"{old} becomes {new.name}" + (f" ({new.unit})" if new.unit else "")
