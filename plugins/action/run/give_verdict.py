from ...plugin_utils.run.finish import give_verdict
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(give_verdict)
    gives_verdict = True
