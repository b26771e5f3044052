from ...plugin_utils.run.node import excuse_recheck
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(excuse_recheck)
