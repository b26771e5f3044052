# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the cluster, plans against the matrix, and has the module carry out each step."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils.cluster.blockers import CONSENTS
from ..module_utils.cluster.client import KUBE_ARGUMENTS
from ..module_utils.cluster.facts import ClusterFacts
from ..module_utils.cluster.operator.arguments import ARGUMENTS
from ..module_utils.errors import RolloutError
from ..module_utils.findings import Finding, is_blocking
from ..module_utils.phrases import some
from ..plugin_utils.ansible.action import Action
from ..plugin_utils.gpu_operator.direct import plan_direct, read_desired_state
from ..plugin_utils.gpu_operator.holding import NODES_HELD
from ..plugin_utils.gpu_operator.operator_steps import PlannedChange
from ..plugin_utils.gpu_operator.options import READERS, VARIABLE, Options, read_options
from ..plugin_utils.holder import run_id
from ..plugin_utils.matrix import load_matrix, read_date, read_waivers
from ..plugin_utils.matrix.inputs import plain_name, read_fields
from ..plugin_utils.model.steps import shown
from ..plugin_utils.settings.values import mapping, structure

# Passed on as they are. The kubeconfig is a path on the host that runs the module, and the others are read as the
# rollout_* variables are: those readers take "15m" as a timeout, and never quote a secret.
_RAW = (*KUBE_ARGUMENTS, *READERS, "options", "as_of", "waivers", "matrix_overlay")
_SPEC = {
    name: {"type": "raw"} if name in _RAW else spec
    for name, spec in ARGUMENTS.items()
    if name not in ("private", "change")
}


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        given = _validated(args)
        bundled = read_fields(mapping()(given["options"] or {}, VARIABLE), READERS, VARIABLE)
        own = {key: value for key, value in given.items() if key in READERS and value is not None}
        options = read_options(bundled | own, "gpu_operator" if own else VARIABLE)
        matrix = load_matrix(structure(given["matrix_overlay"]))
        desired, waivers = read_desired_state(matrix, given), read_waivers(structure(given["waivers"]))
        as_of = read_date(given["as_of"], "as_of") if given["as_of"] else date.today()
        access = {key: given[key] for key in KUBE_ARGUMENTS if given[key]}
        lease = {"under_lease": given["under_lease"], "run_id": run_id(given["run_id"])}
        consents = [kind for name, kind in CONSENTS.items() if given[name]]
        gather = ["nodes", "operator", *(["workloads"] if desired.mode else [])]
        host_managed = sorted({name for names in (desired.host_managed or {}).values() for name in names})
        cluster: ClusterFacts = self.call("cluster_info", {**access, "gather": gather, "nodes": host_managed})[
            "cluster"
        ]
        steps, findings = plan_direct(matrix, cluster, desired, options, waivers, as_of)
        result = {
            "findings": findings,
            "steps": [shown(item.step) for item in steps],
        }
        _refuse_errors(findings, result)
        changed = self.check_mode and any(item.change.changes_something for item in steps)
        for item in [] if self.check_mode else steps:
            item.change.consents = consents
            try:
                changed |= self.call("gpu_operator", {**access, **lease, **self._arguments(options, item)})["changed"]
            except RolloutError as error:
                error.details.update(result, changed=changed or error.details.get("changed", False))
                raise
        for finding in (item for item in findings if item["id"] == NODES_HELD):
            self.warn(f"{finding['message']} {finding['fix']}")
        version = steps[-1].change.version if steps else cluster["operator"] and cluster["operator"]["version"]
        diff = {"diff": {"prepared": "".join(map(_diff, steps))}} if self.diff_mode and changed else {}
        return {**result, **diff, "changed": changed, "version": version}

    def _arguments(self, options: Options, item: PlannedChange) -> dict[str, Any]:
        chart = options.chart
        # A module on the controller starts in the playbook's directory, which for our playbooks is not the user's.
        if chart and self.is_local and "://" not in chart and not options.repository:
            is_here = os.path.exists(chart.replace("{version}", item.change.version or ""))
            chart = os.path.abspath(chart) if is_here else chart
        return {
            "helm": options.helm,
            "timeout": options.timeout,
            "wait": options.wait,
            # As one string, because no_log would mask each single value in the result, even "1" or "driver".
            "private": json.dumps([chart, options.repository, options.values or {}]),
            "change": asdict(item.change),
        }


def _validated(args: Mapping[str, Any]) -> dict[str, Any]:
    """Every option, with None or its default where it is left out, null or empty."""
    given = {key: value for key, value in args.items() if value not in (None, "")}
    choices = {key: plain_name(value) for key, value in given.items() if "choices" in _SPEC.get(key, {})}
    result = ArgumentSpecValidator(_SPEC).validate(given | choices)
    if result.error_messages:
        raise RolloutError(
            f"gpu_operator: {result.errors.msg.rstrip('.')}.", "See `ansible-doc gpufleet.rollout.gpu_operator`."
        )
    return dict(result.validated_parameters)


def _refuse_errors(findings: list[Finding], result: Mapping[str, Any]) -> None:
    errors = list(filter(is_blocking, findings))
    if errors:
        lines = [f"{item['subject']}: {item['message']}" if item["subject"] else item["message"] for item in errors]
        fixes = " ".join(dict.fromkeys(item["fix"] for item in errors))
        raise RolloutError(f"Nothing was changed. {some(lines, separator=' ')}", fixes, **result)


def _diff(item: PlannedChange) -> str:
    step = item.step
    return f"@@ {step['component']} {step['from'] or 'none'} -> {step['to']} @@\n{step['diff']}"
