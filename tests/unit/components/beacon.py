"""A made-up component: one package from the node's own sources, one config file and one service.

conftest.py copies this file to plugins/module_utils/node/beacon/component.py.
"""

from ..interface import NodeComponent
from ..verify.model import Check, fits

PACKAGE, CONFIG = "gpu-beacon", "/etc/beacon.conf"


class Beacon(NodeComponent):
    name = "beacon"
    title = "Beacon"
    description = "the GPU beacon"
    unread = {"owner": "none", "version": None, "packages": {}, "pinned": False, "foreign_holds": []}  # noqa: RUF012
    repositories = ("beacon",)

    def version(self, facts):
        return facts["version"]

    def can_manage(self, facts, node, is_named):
        return facts["owner"] == "packages" or is_named

    def read(self, node):
        if node.packages is None or PACKAGE not in node.packages.installed():
            return self.unread
        return {
            "owner": "packages",
            "version": str(node.packages.installed()[PACKAGE].upstream),
            "packages": node.packages.versions([PACKAGE]),
            "pinned": node.packages.is_pinned(self.name, [PACKAGE]),
            "foreign_holds": node.packages.foreign_holds([PACKAGE]),
        }

    def offer(self, request):
        index = request.index()
        versions = [str(package.upstream) for package in index.offered(PACKAGE).get(PACKAGE, ())]
        restorable = not index.missing(request.packages.versions([PACKAGE]))
        return {"versions": {"distro": versions}, "source": "distro", "restorable": restorable, "errors": {}}

    def packages(self, manager):
        return manager.versions([PACKAGE])

    def paths(self, node):
        return [CONFIG]

    def finish_restore(self, node, manager, backup, version, reconfigured):
        node.host.run("systemctl", "restart", "beacon")

    def checks(self, node, expected):
        if wanted := expected.versions.get(self.name):
            found = self.read(node)["version"]
            yield Check("beacon", "passed" if fits(wanted, found) else "failed", f"The beacon is {found}.")
