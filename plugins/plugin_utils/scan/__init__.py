"""The cluster audit: what a move to other versions breaks, from a live cluster or from manifests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import yaml

from ...module_utils.cluster.memory import without_cycle_collection
from ...module_utils.cluster.scan.live import add_metrics, journey_to
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.selinux.policy import policy_objects
from ...module_utils.cluster.scan.survey import Survey
from ...module_utils.findings import finding, worst_first
from ...module_utils.phrases import some
from .chart import ChartJudge
from .manifests import Manifests
from .request import Request, read_request
from .versions import CudaJudge, judge_addons, judge_runtimes

__all__ = ["scan"]


class ModuleCaller(Protocol):
    def call(self, module: str, args: Mapping[str, Any]) -> dict[str, Any]: ...


@without_cycle_collection()
def _survey_manifests(request: Request) -> Json:
    survey = Survey(journey_to(request.targets, {}), request.rules, request.nodes, is_live=False)
    manifests = Manifests(request.manifests)
    for body, origin in manifests.objects():
        survey.see(body, origin)
    survey.problems += manifests.problems
    for what in manifests.missed:
        survey.selinux.miss(what)
    add_metrics(survey, request.metrics, None)
    if request.policy != "none":
        message = "The SELinux admission policy was written but not applied: manifests were read, not a cluster."
        fix = "Commit the policy file, or audit the live cluster."
        survey.problems.append(finding("selinux-policy-not-applied", "info", "selinux", "cluster", message, fix))
    return {"survey": survey.result()}


def _module_args(request: Request) -> dict[str, Any]:
    return {
        **request.access,
        "kubernetes": request.targets.get("kubernetes"),
        "addons": {key: version for key, version in request.targets.items() if key != "kubernetes"},
        "rules": request.rules,
        "nodes": request.nodes,
        "selinux_metrics": request.metrics,
        "policy": request.policy,
    }


class _BlockDumper(yaml.SafeDumper):
    """Keeps the lines of the contracts and expressions, for whoever reviews the policy."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _policy_text(selinux: Json, warn_only: bool) -> str:
    objects = policy_objects(selinux["contracts"], warn_only)
    if not objects:
        return ""
    notes = ["Holds new pods to one SELinux label for each shared claim. Apply it with: kubectl apply -f FILE"]
    if selinux["departing"]:
        notes.append(f"These depart from it today, so change them first: {some(selinux['departing'])}")
    # A name from a manifest could hold a line break, and end the comment.
    return "".join(f"# {' '.join(note.split())}\n" for note in notes) + yaml.dump_all(
        objects, Dumper=_BlockDumper, sort_keys=False, explicit_start=True, width=110
    )


def scan(action: ModuleCaller, args: Mapping[str, Any], values: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The result of the cluster_scan module. Manifests are read here; a live cluster on the task's host.

    `values` are the Operator's Helm values that the upgrade will bring. They stay on the controller.
    """
    request = read_request(args)
    reply = _survey_manifests(request) if request.manifests else action.call("cluster_scan", _module_args(request))
    survey, matrix = reply["survey"], request.matrix
    journey = journey_to(request.targets, survey["present"])
    # The node audit judges the runtimes of the nodes that it has read.
    runtimes = {key: [name for name in names if name not in request.nodes] for key, names in survey["runtimes"].items()}
    findings = [
        *survey["findings"],
        *judge_addons(matrix, journey, survey, request.as_of),
        *judge_runtimes(matrix, journey, runtimes, request.as_of),
        *CudaJudge(matrix, journey).findings(survey["cuda"]),
        *ChartJudge(matrix, journey, survey, values or {}).findings(),
    ]
    return {
        "changed": bool(reply.get("changed")),
        "findings": worst_first(findings),
        "selinux": survey["selinux"],
        "versions": {"present": survey["present"], "target": request.targets},
        "objects": survey["objects"],
        "policy": _policy_text(survey["selinux"], request.policy == "warn"),
        "policy_changes": list(reply.get("policy_changes", [])),
    }
