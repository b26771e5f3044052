"""The options of a scan, read and checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from ...module_utils.cluster.scan.objects import Json
from ...module_utils.errors import RolloutError
from ..matrix import Matrix, load_matrix, read_date, read_version
from ..matrix.inputs import read_choice, read_fields, shown
from ..matrix.stack import read_stack
from ..settings.values import structure, texts
from .rule_files import load_rules
from .rules import Rule

OPTIONS = (
    "addons", "as_of", "context", "kubeconfig", "kubernetes", "manifests", "manifests_exclude", "matrix_overlay",
    "nodes", "policy", "rules", "selinux_metrics",
)  # fmt: skip


@dataclass(frozen=True)
class Request:
    matrix: Matrix
    as_of: date
    targets: dict[str, str]
    rules: list[Rule]
    nodes: dict[str, Json]
    manifests: list[str]
    manifests_exclude: list[str]
    metrics: list[str]
    policy: str
    access: dict[str, Any]


def _node(matrix: Matrix, value: object, where: str) -> Json:
    fields = read_fields(value, ("selinux", "driver", "gpus"), where)
    node: Json = {"gpus": texts(fields.get("gpus", []), f"{where}.gpus")}
    if "selinux" in fields:
        node["selinux"] = read_choice(fields["selinux"], ("enforcing", "permissive", "disabled"), f"{where}.selinux")
    if fields.get("driver"):
        node["driver"] = str(read_version(matrix, "driver", fields["driver"], f"{where}.driver"))
    return node


def _targets(matrix: Matrix, options: Mapping[str, Any]) -> dict[str, str]:
    targets = dict(read_stack(matrix, structure(options.get("addons", {})), "addons").versions)
    if "kubernetes" in options:
        targets["kubernetes"] = read_version(matrix, "kubernetes", options["kubernetes"], "kubernetes")
    if "kubernetes" in targets and len(targets["kubernetes"].parts) < 2:
        raise RolloutError(f"kubernetes: {targets['kubernetes']} names no minor version.", "Write it like '1.37'.")
    return {key: str(version) for key, version in targets.items()}


def read_request(args: Mapping[str, Any]) -> Request:
    options = {key: value for key, value in read_fields(args, OPTIONS, "cluster_scan").items() if value != ""}
    matrix = load_matrix(structure(options.get("matrix_overlay")))
    nodes = structure(options.get("nodes", {}))
    if not isinstance(nodes, Mapping):
        raise RolloutError(f"nodes: expected a dictionary, got {shown(nodes)}.", "Write node name: {selinux: ...}.")
    request = Request(
        matrix=matrix,
        as_of=read_date(options["as_of"], "as_of") if "as_of" in options else date.today(),
        targets=_targets(matrix, options),
        rules=load_rules(matrix, options.get("rules")),
        nodes={str(name): _node(matrix, value, f"nodes.{name}") for name, value in nodes.items()},
        manifests=texts(options.get("manifests", []), "manifests"),
        manifests_exclude=texts(options.get("manifests_exclude", []), "manifests_exclude"),
        metrics=texts(options.get("selinux_metrics", []), "selinux_metrics"),
        policy=read_choice(options.get("policy") or "none", ("none", "warn", "enforce"), "policy"),
        access={key: options[key] for key in ("kubeconfig", "context") if key in options},
    )
    if not all(request.manifests):
        raise RolloutError("manifests: a path is empty.", "Give a file or a directory.")
    return request
