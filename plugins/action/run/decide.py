from ...plugin_utils.run.decide import decide
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(decide)
