from ...plugin_utils.run.node import end_drain
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(end_drain)
