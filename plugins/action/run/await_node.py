from ...plugin_utils.run.observe import await_node
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(await_node)
