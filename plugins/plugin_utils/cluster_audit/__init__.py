"""The cluster audit: what an upgrade would break, from a live cluster or from manifests.

module_utils/cluster/scan reduces the objects to a survey, where the kubeconfig is. Every finding is made here.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from ...module_utils.cluster.memory import without_cycle_collection
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.survey import Queries, Survey
from ...module_utils.cluster.scan.version_range import range_to
from ...module_utils.findings import Finding, worst_first
from .addons import addon_findings, runtime_findings, unknown_addons
from .cert_manager import cert_manager_findings
from .chart import ChartAudit
from .cuda import CudaAudit
from .gaps import malformed_findings, unreadable_findings
from .gpu_operator import operator_findings
from .ingress_nginx import ingress_findings
from .kubelets import kubelet_findings
from .manifests import Manifests
from .removed_apis import removed_api_findings, removed_api_queries
from .request import Request, read_request
from .rules import rule_findings
from .selinux import selinux_findings, selinux_summary
from .selinux_policy import policy_findings, policy_text

__all__ = ["scan"]


class ModuleCaller(Protocol):
    def call(self, module: str, args: Mapping[str, Any]) -> dict[str, Any]: ...


def _queries(request: Request) -> Queries:
    return Queries(rules=[rule.query for rule in request.rules], removed_apis=removed_api_queries())


@without_cycle_collection()
def _survey_manifests(request: Request) -> tuple[Json, list[Finding]]:
    """The survey, and findings for what was left out of it."""
    survey = Survey(range_to(request.targets, {}), _queries(request), request.nodes, is_live=False)
    manifests = Manifests(request.manifests, request.manifests_exclude)
    for body, origin, is_patch in manifests.objects():
        (survey.see_patch if is_patch else survey.see)(body, origin)
    survey.selinux.observed.read_from(request.metrics, None)
    result = survey.result()
    result["malformed"] = manifests.unexplained(result["malformed"]) + manifests.untyped
    for rule in request.rules:
        # A shipped rule fails only on a field of the wrong shape. A site's rule may fail for reasons that no
        # placeholder explains.
        if rule.is_shipped:
            result[rule.key]["failures"] = manifests.unexplained(result[rule.key]["failures"])
    result["selinux"]["missed"] += manifests.missed()
    return result, list(manifests.findings())


def _module_args(request: Request) -> dict[str, Any]:
    return {
        **request.access,
        "kubernetes": request.targets.get("kubernetes"),
        "addons": {key: version for key, version in request.targets.items() if key != "kubernetes"},
        "rules": _queries(request),
        "nodes": request.nodes,
        "selinux_metrics": request.metrics,
        "policy": request.policy,
    }


def _evaluate(survey: Json, request: Request, values: Mapping[str, Any]) -> Iterator[Finding]:
    matrix, version_range = request.matrix, range_to(request.targets, survey["present"])
    yield from unreadable_findings(survey, request.rules, version_range)
    yield from malformed_findings(survey["malformed"])
    for rule in request.rules:
        yield from rule_findings(rule, survey[rule.key], version_range)
    yield from removed_api_findings(survey["api_versions"], version_range)
    yield from kubelet_findings(survey["kubelets"], version_range)
    yield from ingress_findings(survey["ingress_nginx"], version_range)
    yield from cert_manager_findings(survey["cert_manager"], version_range)
    yield from selinux_findings(survey["selinux"], version_range)
    yield from unknown_addons(survey["addons"], version_range)
    yield from addon_findings(matrix, version_range, survey, request.as_of)
    # The node audit checks the runtimes of the nodes that it has read.
    runtimes = {
        runtime: [name for name in names if name not in request.nodes]
        for runtime, names in survey["kubelets"]["runtimes"].items()
    }
    yield from runtime_findings(matrix, version_range, runtimes, request.as_of)
    yield from CudaAudit(matrix, version_range).findings(survey["cuda"])
    yield from operator_findings(survey["operator"])
    yield from ChartAudit(matrix, version_range, survey, values).findings()


def scan(action: ModuleCaller, args: Mapping[str, Any], values: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The result of the cluster_scan module. Manifests are read here; a live cluster on the task's host.

    `values` are the Operator's Helm values that the upgrade will bring. They stay on the controller.
    """
    request = read_request(args)
    if request.manifests:
        (survey, findings), applied = _survey_manifests(request), None
    else:
        reply = action.call("cluster_scan", _module_args(request))
        survey, findings, applied = reply["survey"], [], reply.get("applied")
    findings += _evaluate(survey, request, values or {})
    if request.policy != "none":
        findings += policy_findings(survey["selinux"], applied)
    changes = list(applied["changes"]) if applied else []
    return {
        "changed": bool(changes),
        "findings": worst_first(findings),
        "selinux": selinux_summary(survey["selinux"]),
        "versions": {"present": survey["present"], "target": request.targets},
        "objects": survey["objects"],
        "policy": policy_text(survey["selinux"], request.policy == "warn"),
        "policy_changes": changes,
    }
