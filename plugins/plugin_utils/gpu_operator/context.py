"""What every part of the GPU Operator's planning works with."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, cast

from ...module_utils.cluster.facts import ClusterNode
from ...module_utils.cluster.operator.facts import OperatorFacts
from ...module_utils.cluster.operator.gpu_pod import WAIVER
from ...module_utils.cluster.operator.names import Mode
from ...module_utils.findings import Finding, Severity, finding
from ..matrix import Matrix, compat_check
from ..model.steps import ClusterArgs, HoldAction
from .options import Options
from .request import OperatorRequest

OPERATOR = "gpu_operator"
FOLLOW_CHART = "chart"


@dataclass(frozen=True)
class DesiredState:
    """The options of the gpu_operator module that a plan decides. They are stored in it, so none is secret."""

    version: str | None = None
    mode: Mode | None = None
    host_managed: dict[str, list[str]] | None = None  # driver, toolkit: the nodes that have their own
    mig_strategy: str | None = None
    plugin_configs: dict[str, str] | None = None
    mig_configs: dict[str, list[dict[str, Any]]] | None = None
    node_groups: dict[str, dict[str, Any]] | None = None
    pins: dict[str, str] | None = None  # driver, toolkit: the version for the chart's, or FOLLOW_CHART
    # driver, operands: hold those pods; `pins` are then the versions that a commit is to bring.
    # change: change the release under that hold, for the node roll that follows.
    hold: HoldAction | None = None

    def args(self) -> ClusterArgs:
        return cast(ClusterArgs, {item.name: value for item in fields(self) if (value := getattr(self, item.name))})


@dataclass
class Context:
    matrix: Matrix
    request: OperatorRequest
    options: Options
    findings: list[Finding] = field(default_factory=list)
    _evaluated: dict[str, list[Finding]] = field(default_factory=dict)
    _reported: set[tuple[str, str]] = field(default_factory=set)

    @property
    def facts(self) -> OperatorFacts | None:
        return self.request.cluster["operator"]

    @cached_property
    def gpu_nodes(self) -> dict[str, ClusterNode]:
        """All of the cluster's, selected or not."""
        nodes = self.request.cluster["nodes"].items()
        return {name: node for name, node in nodes if node["gpu_node"] or name in self.request.nodes}

    @cached_property
    def runs_gpu_test_pod(self) -> bool:
        return self.options.wait and WAIVER not in self.request.waived

    def add(self, item: Finding) -> None:
        if (item["id"], item["subject"]) not in self._reported:
            self._reported.add((item["id"], item["subject"]))
            self.findings.append(item)

    def report(
        self,
        id: str,
        message: str,
        fix: str,
        subject: str = "",
        severity: Severity = "error",
        component: str = OPERATOR,
    ) -> None:
        self.add(finding(id, severity, component, subject, message, fix))

    def evaluate(self, stack: Mapping[str, object], because_of: str, subject: str = "") -> None:
        """Reports the matrix's findings about `stack` that only its key `because_of` brings about."""
        stack = {key: value for key, value in stack.items() if value is not None}
        cache_key = json.dumps([stack, because_of], sort_keys=True)
        if cache_key not in self._evaluated:
            rest = {key: value for key, value in stack.items() if key != because_of}
            alone = {because_of: stack[because_of]}
            known = {item["id"] for part in (rest, alone) for item in self.check(part)}
            self._evaluated[cache_key] = [item for item in self.check(stack) if item["id"] not in known]
        for item in self._evaluated[cache_key]:
            self.add({**item, "subject": subject})

    def check(self, stack: Mapping[str, object]) -> list[Finding]:
        return compat_check(self.matrix, stack, self.request.as_of)


def diff_lines(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    """`-key: old` and `+key: new` for each key of `after`."""
    lines = []
    for key, value in after.items():
        if before.get(key) is not None:
            lines.append(f"-{key}: {json.dumps(before[key])}")
        if value is not None:
            lines.append(f"+{key}: {json.dumps(value)}")
    return "".join(f"{line}\n" for line in lines)
