from ...plugin_utils.run.precheck import precheck
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(precheck)
