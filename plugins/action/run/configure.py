from ...plugin_utils.run.start import configure
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(configure)
