from ...plugin_utils.run.cluster_steps import stop
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(stop)
