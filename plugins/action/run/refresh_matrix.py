from pathlib import Path
from typing import Any

from ...plugin_utils.ansible.action import Action
from ...plugin_utils.refresh.locations import read_locations
from ...plugin_utils.refresh.overlay_file import refresh_file
from ...plugin_utils.settings import FleetSettings, check_names, read_settings

_VARIABLES = ("rollout_matrix_feeds", "rollout_matrix_file", "rollout_matrix_overlay")


class ActionModule(Action):
    gives_verdict = True

    def act(self, args: dict[str, Any]) -> dict[str, Any]:
        settings = self._settings()
        path = Path(settings.matrix_file).expanduser()
        result, before, after = refresh_file(
            path, settings.matrix_overlay, read_locations(settings.matrix_feeds), self.check_mode
        )
        verb = "Unchanged:" if before == after else "Would write" if self.check_mode else "Wrote"
        self.say([*result.lines(), f"{verb} {path}. Use it with -e @{path}, or keep it in group_vars."])
        diff = {"before": before, "after": after, "before_header": str(path), "after_header": str(path)}
        return {
            "changed": before != after,
            "path": str(path),
            "changes": result.changes,
            "to_review": result.to_review,
            **({"diff": diff} if self.diff_mode else {}),
        }

    def _settings(self) -> FleetSettings:
        """As the first GPU node sees them, if there is one, so that its groups' variables count."""
        pattern = self.play_variable("rollout_hosts") or FleetSettings.hosts
        # Ansible warns of a group that is not there.
        is_absent = pattern == FleetSettings.hosts and pattern not in self.task_vars["groups"]
        variables = self.variables(_VARIABLES)
        check_names(self.task_vars)
        for host in [] if is_absent else self.hosts_matching(pattern)[:1]:
            check_names(self.task_vars["hostvars"][host])
            variables |= self.variables_of(host, _VARIABLES)
        return read_settings(FleetSettings, variables)
