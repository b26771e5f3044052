from ...plugin_utils.run.node import note_failure
from ...plugin_utils.run.step import Step


class ActionModule(Step):
    step = staticmethod(note_failure)
