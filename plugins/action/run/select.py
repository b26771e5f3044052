from typing import Any

from ...plugin_utils.run.start import begin, select
from ...plugin_utils.run.step import GuardedStep
from ...plugin_utils.run.store import Store


class ActionModule(GuardedStep):
    step = staticmethod(select)

    def act(self, args: dict[str, Any]) -> dict[str, Any]:
        begin(self, Store(), args["playbook"])
        return super().act({})
