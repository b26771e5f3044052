import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.kubelet import kubelet_facts
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from tests import fleets
from tests.unit.node.fake_host import FakeHost

REFUSED, DEPRECATED = ("kubelet-refuses-cgroup-v1", "error"), ("kubelet-cgroup-v1-deprecated", "warning")


def found(target, kubelet_settings=None, k8s_node=None, **snapshot):
    old = fleets.current_facts("old", cgroup_version=1, kubelet=kubelet_settings or {})
    document = fleets.snapshot(
        {"old": old, "new": fleets.current_facts("new")},
        k8s_nodes=[fleets.k8s_node("old", old, **(k8s_node or {}))],
        variables={"rollout_kubernetes": target} if target else {},
        **snapshot,
    )
    findings = audit(fleets.fleet_of(document))
    return {item["subject"]: (item["id"], item["severity"]) for item in findings if "cgroup-v1" in item["id"]}


@pytest.mark.parametrize("in_cluster", [True, False])
@pytest.mark.parametrize(
    ("target", "expected"), [(None, {}), ("1.34", {}), ("1.35", {"old": REFUSED}), ("1.37", {"old": REFUSED})]
)
def test_the_nodes_that_the_targets_kubelet_refuses_are_named(target, expected, in_cluster):
    assert found(target, in_cluster=in_cluster) == expected


def test_a_control_plane_that_has_moved_already_is_the_target():
    assert found(None, kubernetes="1.35.2") == {"old": REFUSED}


def test_a_kubelet_that_allows_it_is_a_warning():
    assert found("1.35", {"allows_cgroup_v1": True}) == {"old": DEPRECATED}
    assert found("1.36", k8s_node={"kubelet": "1.35.2"}) == {"old": DEPRECATED}
    assert found("1.36", k8s_node={"kubelet": "1.35.2", "ready": False}) == {"old": REFUSED}


@pytest.mark.parametrize(
    ("config", "flags", "allows"),
    [
        ("failCgroupV1: false\n", [], True),
        ('{"failCgroupV1": false}', [], True),
        ("# failCgroupV1: false\n", [], False),
        ("failCgroupV1: true\n", ["--fail-cgroupv1=false"], True),
        ("failCgroupV1: false\n", ["--fail-cgroupv1"], False),
    ],
)
def test_the_setting_is_read_from_the_config_or_the_flag(tmp_path, config, flags, allows):
    host = FakeHost(tmp_path)
    host.process(7, "kubelet", "--config=/k", *flags).put("/k", config)
    assert kubelet_facts(host).get("allows_cgroup_v1", False) is allows
