from ...plugin_utils.run.roll.process import start_dispatcher
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(start_dispatcher)
