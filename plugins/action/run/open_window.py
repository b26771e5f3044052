from ...plugin_utils.run.roll.process import open_window
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(open_window)
