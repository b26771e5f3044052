from ...plugin_utils.run.node import enter_phase
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(enter_phase)
