from ...plugin_utils.run.node import record
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(record)
