from ...plugin_utils.run.observe import observe_node
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(observe_node)
