from ...plugin_utils.run.precheck import require_rollback
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(require_rollback)
