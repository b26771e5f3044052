"""Runs the node_journal module."""

from __future__ import annotations

from ..plugin_utils.ansible.action import Action


class ActionModule(Action):
    pass
