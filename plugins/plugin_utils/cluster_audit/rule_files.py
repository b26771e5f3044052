"""Reads and checks the rules that are data: the shipped ones and a site's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ...module_utils.cluster.scan.expressions import compile_expression
from ...module_utils.cluster.scan.rules import Query
from ...module_utils.cluster.scan.version_range import Spans
from ...module_utils.errors import RolloutError
from ...module_utils.findings import SEVERITIES, Severity
from ..matrix import Matrix
from ..matrix.inputs import read_choice, read_fields, read_text, shown
from ..matrix.ranges import read_range
from ..settings.values import structure
from .documents import Broken, documents, read_bytes, to_text
from .rules import Rule

SHIPPED = Path(__file__).with_name("data") / "rules.yml"

_REQUIRED = ("id", "resource", "expression", "message")
_FIELDS = (*_REQUIRED, "name", "component", "versions", "error_in", "severity", "fix", "source")
_ID = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_RESOURCE = re.compile(
    r"(?:(?!v[0-9]\w*/)(?P<group>[a-z0-9][a-z0-9.-]*)/)?(?:(?P<version>v[0-9]\w*)/)?(?P<kind>[A-Z][A-Za-z0-9]*)",
    re.ASCII,
)
# So that a bare Deployment is not looked for, in vain, in the core group.
_GROUP_OF = {
    kind: group
    for group, kinds in {
        "apps": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "autoscaling": "HorizontalPodAutoscaler",
        "batch": "CronJob Job",
        "networking.k8s.io": "Ingress IngressClass NetworkPolicy",
        "policy": "PodDisruptionBudget",
        "": "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodSpec"
        " PodTemplate PodVolumes ReplicationController ResourceQuota Service ServiceAccount",
    }.items()
    for kind in kinds.split()
}


def _resource(value: object, where: str) -> list[str]:
    match = _RESOURCE.fullmatch(read_text(value, where))
    if match and match["kind"] == "Secret" and not match["group"]:
        raise RolloutError(f"{where}: a rule cannot read Secrets.", "Their content must never reach a report.")
    group = (match["group"] or _GROUP_OF.get(match["kind"])) if match else None
    if match is None or group is None:
        raise RolloutError(
            f"{where}: {shown(value)} is not a resource.",
            "Write group/Kind or group/version/Kind, like cilium.io/CiliumNetworkPolicy, or PodSpec.",
        )
    return [group, match["kind"], match["version"] or ""]


def _spans(value: object, where: str) -> Spans | None:
    return None if value is None else [[list(span.start), list(span.end)] for span in read_range(value, where).spans]


def _rule(matrix: Matrix, value: object, where: str, is_shipped: bool) -> Rule:
    fields = read_fields(value, _FIELDS, where, {"resources": "resource", "version": "versions", "range": "versions"})
    if absent := [name for name in _REQUIRED if name not in fields]:
        lacking = f"{', '.join(absent)} {'are' if absent[1:] else 'is'} missing"
        raise RolloutError(f"{where}: {lacking}.", f"A rule needs {', '.join(_REQUIRED)}.")
    words = {
        name: read_text(fields[name], f"{where}: {name}")
        for name in ("id", "expression", "message", "name", "fix", "source")
        if name in fields
    }
    if not _ID.fullmatch(words["id"]):
        raise RolloutError(f"{where}: {shown(words['id'])} cannot be an id.", "Use lower case, digits and hyphens.")
    where = f"{where} ({words['id']})"
    compile_expression(words["expression"], where)
    resources = (
        fields["resource"] if isinstance(fields["resource"], list) and fields["resource"] else [fields["resource"]]
    )
    query = Query(
        id=words["id"],
        resources=[_resource(resource, f"{where}: resource") for resource in resources],
        name=words.get("name", ""),
        expression=words["expression"],
        component=read_choice(fields.get("component", "kubernetes"), matrix.components, f"{where}: component"),
        versions=_spans(fields.get("versions"), f"{where}: versions"),
        # Shipped rules look only for what an object has. A site's rule may look for what it lacks.
        reads_patches=is_shipped,
    )
    return Rule(
        query=query,
        is_shipped=is_shipped,
        errors=_spans(fields.get("error_in"), f"{where}: error_in"),
        severity=cast(Severity, read_choice(fields.get("severity", "error"), SEVERITIES, f"{where}: severity")),
        message=words["message"],
        fix=words.get("fix", "Change the object so that the rule no longer matches."),
        source=words.get("source", "the site's rules"),
    )


def _entries(value: Any, where: str, may_name_files: bool) -> Iterator[tuple[object, str]]:
    if isinstance(value, str) and may_name_files:
        path = Path(value.strip()).expanduser()
        try:
            for document in documents(to_text(read_bytes(path), errors="strict")):
                yield from _entries(document.value, str(path), False)
        except Broken as error:
            raise RolloutError(f"{path}, line {error.line}: {error.problem}.", "Correct that line.") from None
        except UnicodeDecodeError:
            raise RolloutError(f"{path} is not UTF-8 or UTF-16 text.", "Save it as UTF-8.") from None
    elif isinstance(value, list):
        for number, entry in enumerate(value, 1):
            is_file = isinstance(entry, str) and may_name_files
            yield from _entries(entry, where, True) if is_file else [(entry, f"{where}, rule {number}")]
    elif isinstance(value, dict) and list(value) == ["rules"]:
        yield from _entries(value["rules"], where, False)
    elif value is not None:
        yield value, where


def load_rules(matrix: Matrix, site: object = None) -> list[Rule]:
    """`site` is a list of rules, or of files that hold such lists.

    A site's rule replaces a shipped one with the same id.
    """
    rules = {}
    for source, is_shipped in ((str(SHIPPED), True), (structure(site) or None, False)):
        given: dict[str, Rule] = {}
        for entry, where in _entries(source, "rollout_scan_rules", True):
            rule = _rule(matrix, entry, where, is_shipped)
            if given.setdefault(rule.query["id"], rule) is not rule:
                raise RolloutError(f"{where}: the id {rule.query['id']} is used twice.", "Give each rule its own id.")
        rules.update(given)
    return list(rules.values())
