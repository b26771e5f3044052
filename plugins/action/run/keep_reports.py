from ...plugin_utils.run.live_report import keep_reports
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(keep_reports)
