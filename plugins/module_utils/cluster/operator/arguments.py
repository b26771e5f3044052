"""The options of the gpu_operator module, which its action plugin validates too."""

from __future__ import annotations

from ..client import KUBE_ARGUMENTS, Json
from ..leased import LEASE_ARGUMENTS

_OWNER = {"type": "str", "choices": ["auto", "host", "chart"], "default": "auto"}
ARGUMENTS: dict[str, Json] = {
    **KUBE_ARGUMENTS,
    **LEASE_ARGUMENTS,
    **{name: {"type": "raw"} for name in ("version", "driver_version", "toolkit_version")},
    **{name: {"type": "str"} for name in ("chart", "repository", "namespace", "release", "monitoring_namespace")},
    **{name: {"type": "dict"} for name in ("host_managed", "monitoring_labels", "plugin_configs", "mig_configs")},
    **{name: {"type": "dict"} for name in ("mig_gpus", "node_groups", "matrix_overlay", "pins", "change")},
    "hold": {"type": "str", "choices": ["driver", "operands", "change", "end", "undo"]},
    "mode": {"type": "str", "choices": ["device_plugin", "dra"]},
    "values": {"type": "raw", "no_log": True},
    "private": {"type": "str", "no_log": True},
    "options": {"type": "dict", "no_log": True},
    "driver": _OWNER,
    "toolkit": _OWNER,
    "monitoring": {"type": "bool"},
    "experimental_dra": {"type": "bool", "default": False},
    "accept_unserved_workloads": {"type": "bool", "default": False},
    **{name: {"type": "bool", "default": False} for name in ("evict_jobs", "evict_bare_pods", "delete_emptydir_data")},
    "mig_strategy": {"type": "str", "choices": ["none", "single", "mixed"]},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 900},
    "helm": {"type": "str", "default": "helm"},
    "waivers": {"type": "list", "elements": "dict"},
    "as_of": {"type": "str"},
}
