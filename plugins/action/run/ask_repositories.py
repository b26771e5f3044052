from ...plugin_utils.run.repositories import ask_repositories
from ...plugin_utils.run.step import GuardedStep


class ActionModule(GuardedStep):
    step = staticmethod(ask_repositories)
