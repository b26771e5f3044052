"""The controller's share of reading and checking a node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils.node.facts import NodeFacts
from .ansible.action import Action
from .containerd import complete_facts
from .matrix import load_matrix


def read_node(action: Action) -> NodeFacts:
    """The facts of the task's host."""
    return complete_node(action.call("node_info", {})["node"])


def complete_node(node: NodeFacts) -> NodeFacts:
    """Adds what takes a TOML parser, which nodes lack."""
    if node["containerd"]:
        node["containerd"] = complete_facts(node["containerd"])
    return node


def with_runtime_schemas(args: Mapping[str, Any]) -> dict[str, Any]:
    """Only the node knows its runtime's version. Sending the whole table saves a call to ask for it."""
    matrix = load_matrix(args.get("matrix_overlay"))
    schemas = {
        name: {str(first): str(schema) for first, schema in matrix.component(name).cdi_schemas.items()}
        for name in ("containerd", "crio")
    }
    return {**{key: value for key, value in args.items() if key != "matrix_overlay"}, "runtime_schemas": schemas}
