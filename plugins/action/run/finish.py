from ...plugin_utils.run.finish import finish
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(finish)
