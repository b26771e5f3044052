from ...plugin_utils.run.start import take_lease
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(take_lease)
