"""Runs the package_info module."""

from __future__ import annotations

from ..plugin_utils.ansible.action import Action


class ActionModule(Action):
    pass
