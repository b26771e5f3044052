from ...plugin_utils.run.pause import await_go_ahead
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(await_go_ahead)
