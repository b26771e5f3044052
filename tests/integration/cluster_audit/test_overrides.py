"""Each rule on the Operator's settings, with the ClusterPolicy on a real API server."""

import pytest

from tests.lab import wait_for
from tests.unit.cluster_audit.test_chart import OVERRIDES, operator, ours, policy

from .test_detections import definitions


@pytest.fixture(scope="module")
def served(cluster):
    cluster.namespaces("gpu")
    cluster.create(*definitions([policy({})]))

    def is_served():
        cluster.kube.forget_discovery()
        return "ClusterPolicy" in str(cluster.kube.resources("nvidia.com/v1"))

    wait_for("the CRD", is_served)


@pytest.mark.parametrize(("before", "since", "settings", "expected"), OVERRIDES)
def test_overrides_that_no_longer_fit(served, scratch, before, since, settings, expected):
    deployment = operator(before)
    deployment["spec"]["replicas"] = 0
    scratch.create(policy(settings), deployment)
    assert ours(scratch.scan(addons={"gpu_operator": since})) == expected
