"""Set-ups that look safe only because a user of the volume, or the volume itself, is easy to overlook."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.selinux.policy import policy_objects

from .objects import (
    L1,
    L2,
    bound,
    claim,
    container,
    csi_driver,
    deployment,
    mounting,
    owned,
    pod,
    running,
    storage_class,
    thing,
)
from .test_live import Scripted
from .test_selinux import PAIR, STORAGE, evaluate, verdict

ADMISSION = "/apis/admissionregistration.k8s.io/v1"


def workflow(name, options, **template):
    spec = {"securityContext": {"seLinuxOptions": options}, "volumes": mounting()["volumes"], "templates": [template]}
    return thing("argoproj.io/v1alpha1", "Workflow", name, spec=spec)


@pytest.mark.parametrize(
    ("storage", "expected"),
    [
        (STORAGE, "unknown"),
        ([csi_driver(supports=False), *bound()], "safe"),
        ([csi_driver(), *bound(mode="ReadWriteOncePod")], "safe"),
    ],
)
def test_a_claim_that_only_operators_mount(storage, expected):
    workflows = [workflow("a", L1, container=container()), workflow("b", L2, container=container())]
    assert verdict([*storage, *workflows]) == expected


def test_a_claim_named_outside_the_pod_specs_of_a_custom_resource():
    assert verdict([*STORAGE, PAIR[0], workflow("b", L2, containerSet={"containers": [container()]})]) == "unknown"
    plain = thing("kubeflow.org/v1", "Notebook", "b", spec={"template": {"spec": mounting(L1)}})
    assert verdict([*STORAGE, PAIR[0], plain]) == "safe"


@pytest.mark.parametrize(
    ("both", "first", "second"),
    [
        (bound(), csi_driver(supports=False), csi_driver()),
        ([csi_driver(), claim(storageClassName="a")], storage_class("a", "kubernetes.io/nfs"), storage_class("a")),
        ([csi_driver(), bound()[1]], bound(source={"nfs": {}})[0], bound()[0]),
        ([csi_driver(), bound()[0]], bound(mode="ReadWriteOncePod")[1], bound()[1]),
    ],
)
def test_storage_that_is_declared_in_two_ways_is_never_safe(both, first, second):
    assert verdict([*both, *PAIR, first, first]) == "safe"
    assert "a second time, with different settings" in evaluate([*both, *PAIR, first, second])["missing"][0]
    assert evaluate([*both, deployment("unlabelled", mounting()), first, second])["verdict"] == "safe"
    assert verdict([*both, *PAIR, second, first]) == "conflict"


def test_an_inline_volume_that_is_migrated_to_csi_is_the_same_volume():
    disk = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
    inline = deployment("b", mounting(L2, volumes=[{"name": "data", **disk}]))
    assert verdict([csi_driver("ebs.csi.aws.com"), *bound(source=disk), PAIR[0], inline]) == "conflict"


@pytest.mark.parametrize(("level", "expected"), [(L1["level"], "safe"), (L2["level"], "unknown")])
def test_only_the_contract_that_todays_pods_follow_vouches_for_an_operator(level, expected):
    built = running(owned(pod("pg-1", mounting(L1)), "Cluster", "pg", "postgresql.cnpg.io/v1"))
    policy, binding = policy_objects({"team": {"data": f"system_u:{level}"}}, warn_only=False)
    replies = {
        f"{ADMISSION}/validatingadmissionpolicies": {"items": [policy]},
        f"{ADMISSION}/validatingadmissionpolicybindings": {"items": [binding]},
    }
    assert Scripted([*STORAGE, built], replies).scan()["selinux"]["verdict"] == expected
