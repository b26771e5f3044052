"""Runs the node_journal module."""

from __future__ import annotations

from ..plugin_utils.action import Action


class ActionModule(Action):
    pass
