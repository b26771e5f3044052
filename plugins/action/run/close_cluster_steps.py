from ...plugin_utils.run.cluster_steps import close_cluster_steps
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(close_cluster_steps)
