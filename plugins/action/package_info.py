"""Runs the package_info module."""

from __future__ import annotations

from ..plugin_utils.action import Action


class ActionModule(Action):
    pass
