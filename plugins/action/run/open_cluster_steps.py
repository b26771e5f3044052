from ...plugin_utils.run.cluster_steps import open_cluster_steps
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(open_cluster_steps)
