import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import connect
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.live import scan_cluster
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit import scan
from tests.lab import wait_for
from tests.unit.cluster_audit.objects import AS_OF, thing


class Cluster:
    """Creates objects on the shared API server, and takes them away again."""

    def __init__(self, lab):
        self.lab = lab
        self.kube = connect({"kubeconfig": str(lab.kubeconfig)})
        self._created = []

    def path(self, body, name=None):
        return self.kube.path(body["apiVersion"], body["kind"], body["metadata"].get("namespace"), name)

    def namespaces(self, *names):
        """They stay, empty: deleting a namespace takes seconds."""
        for name in names:
            self.kube.apply(f"/api/v1/namespaces/{name}", thing("v1", "Namespace", name, None))
        for name in names:
            wait_for(name, lambda name=name: self.kube.find(f"/api/v1/namespaces/{name}/serviceaccounts/default"))

    def create(self, *objects):
        made = [self.kube.create(self.path(body), body) for body in objects]
        self._created += [self.path(body, body["metadata"]["name"]) for body in objects]
        return made

    def clear(self):
        for path in reversed(self._created):
            self.kube.delete(path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        for path in self._created:
            wait_for(f"the end of {path}", lambda path=path: self.kube.find(path) is None)

    def scan(self, check_mode=False, **args):
        """The action and the module in this process, with the JSON hop between them."""

        class Caller:
            def call(self, _module, params):
                params = json.loads(json.dumps(params))
                return json.loads(json.dumps(scan_cluster(connect(params), params, check_mode)))

        return scan(Caller(), {"kubeconfig": str(self.lab.kubeconfig), "kubernetes": "1.37", "as_of": AS_OF, **args})


@pytest.fixture(scope="module")
def cluster(api_server):
    cluster = Cluster(api_server)
    yield cluster
    cluster.clear()


@pytest.fixture
def scratch(cluster):
    """For the objects of one test."""
    own = Cluster(cluster.lab)
    yield own
    own.clear()
