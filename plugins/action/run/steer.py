from ...plugin_utils.run.steer import steer
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(steer)
    gives_verdict = True
