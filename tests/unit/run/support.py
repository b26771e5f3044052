"""A fake of the action that a step runs in."""

from types import SimpleNamespace

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run import start
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.context import Run
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.store import Store


class Ansible(SimpleNamespace):
    """Each host is in the group gpu_nodes and in one of its own name."""

    def __init__(self, inventory, limit=None, **extra):
        everyone = ["localhost", *inventory]
        playing = limit.split(",") if limit else everyone
        task_vars = {
            "groups": {"all": everyone, "gpu_nodes": list(inventory)},
            "ansible_play_hosts_all": playing,
            "ansible_limit": limit,
            "ansible_forks": 50,
        }
        super().__init__(
            inventory=inventory, extra=extra, host=playing[0], task_vars=task_vars, check_mode=False, diff_mode=False
        )

    def say(self, lines):
        self.said = list(lines)

    def warn(self, message):
        self.warning = message

    def variables_of(self, host, names):
        return {name: value for name, value in (self.inventory.get(host, {}) | self.extra).items() if name in names}

    def variables(self, names):
        return self.variables_of(self.host, names)

    def variable(self, name):
        return self.variables([name]).get(name)

    def play_variable(self, name):
        return self.extra.get(name)

    def hosts_matching(self, pattern):
        return [host for host in self.inventory if pattern == "gpu_nodes" or host in pattern.split(",")]


def begin(directory, action, playbook="plan"):
    action.extra["rollout_report_dir"] = str(directory)
    start.begin(action, Store(directory / "gpufleet-rollout"), playbook)
    run = Run(Store(directory / "gpufleet-rollout"))
    start.select(run, action)
    action.host = run.hosts["selected"][0]
    start.configure(run, action)
    return Run(run.store)
