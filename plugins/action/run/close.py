from ...plugin_utils.run.finish import close
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(close)
