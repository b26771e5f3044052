"""Plans the cluster's half of a run. Pure: no I/O and no clock."""

from __future__ import annotations

from ..matrix import Matrix
from .request import StackNode, StackPlan, StackRequest

__all__ = ["StackNode", "StackPlan", "StackRequest", "plan_stack"]


def plan_stack(matrix: Matrix, request: StackRequest) -> StackPlan:
    return StackPlan()
