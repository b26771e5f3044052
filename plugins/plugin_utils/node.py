"""The part of reading and checking a node that runs on the controller."""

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
    """Adds the facts that need a TOML parser, which nodes lack."""
    if node["containerd"]:
        node["containerd"] = complete_facts(node["containerd"])
    return node


def with_runtime_schemas(args: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the CDI schemas of all runtime versions to a module's arguments.

    Only the node knows its runtime's version, and sending the whole table saves a call to ask for it.
    """
    matrix = load_matrix(args.get("matrix_overlay"))
    schemas = {
        name: {str(first): str(schema) for first, schema in matrix.component(name).cdi_schemas.items()}
        for name in ("containerd", "crio")
    }
    return {**{key: value for key, value in args.items() if key != "matrix_overlay"}, "runtime_schemas": schemas}
