from ...plugin_utils.run.node import require_runtime_down
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(require_runtime_down)
