"""The controller's half of the containerd module: it reviews and edits the config between two calls."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..module_utils.errors import RolloutError
from ..module_utils.findings import is_blocking
from ..module_utils.version import parse_version
from ..plugin_utils.ansible.action import Action, plain
from ..plugin_utils.containerd import plan_config
from ..plugin_utils.containerd.owners import Owner


class ActionModule(Action):
    def act(self, args: dict[str, Any]) -> Mapping[str, Any]:
        if "edit" in args:
            raise RolloutError("The option `edit` is internal.", "Remove it from the task.")
        first = self.call("containerd", args)
        if "review" not in first:
            return first
        review = plain(first["review"])
        facts = review["facts"]
        plan = plan_config(
            facts,
            parse_version(review["version"], "version"),
            review["cgroup_driver"],
            review["default_runtime"],
            review["migrate_config"],
            review["source"],
            review["configure"],
        )
        findings = [dict(item) for item in plan.findings]
        errors = [f"{item['message']} {item['fix']}" for item in plan.findings if is_blocking(item)]
        if errors:
            raise RolloutError(" ".join(errors), findings=findings)
        for item in plan.findings:
            if item["id"] in ("containerd-config-owned", "containerd-owner-version"):
                self.warn(f"{item['message']} {item['fix']}")
        if (
            review["default_runtime"]
            and not review["has_toolkit"]
            and not (args.get("offline") or args.get("download_only"))
        ):
            self.warn("With nvidia as the default runtime no pod can start until the toolkit is installed.")
        edit = {
            "version": review["version"],
            "outcome": review["outcome"],
            "read": [file["sha256"] for file in facts["config_files"]],
            "files": {change.path: change.after for change in plan.changes},
            "has_nvidia": review["configure"] and not Owner.of(facts).writes_config,
        }
        result = self.call("containerd", {**args, "edit": json.dumps(edit)})
        edits = [
            {"before_header": change.path, "after_header": change.path, "before": change.before, "after": change.after}
            for change in plan.changes
        ]
        return {
            **result,
            "changed": result["changed"] or first["changed"],
            "diff": [*result["diff"], *edits],
            "findings": findings,
            "package_seconds": first["package_seconds"] + result["package_seconds"],
        }
