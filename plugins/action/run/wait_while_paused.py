from ...plugin_utils.run.pause import wait_while_paused
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(wait_while_paused)
