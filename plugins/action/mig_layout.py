"""Runs the mig_layout module."""

from __future__ import annotations

from ..plugin_utils.ansible.action import Action


class ActionModule(Action):
    pass
