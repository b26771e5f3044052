"""Budgets per pool, priorities, and what a plan says of workloads."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from tests.fleets import entry, fleet_of, k8s_node, node_facts, snapshot


def plan(nodes, others=None, **options):
    return make_plan(fleet_of(snapshot(nodes, **options) | {"others": others or {}}), "upgrade").plan


def pool(prefix, count, gpu="A100", **variables):
    hosts = (f"{prefix}{number}" for number in range(count))
    return {host: entry(node_facts(host, gpu=gpu), variables=variables) for host in hosts}


def most_at_once(document, prefix):
    return max(sum(host.startswith(prefix) for host in wave) for wave in document["waves"])


def test_the_defaults_take_a_tenth_of_each_gpu_model():
    document = plan(pool("train", 360, "H100") | pool("serve", 40, "T4"))
    assert (most_at_once(document, "serve"), most_at_once(document, "train")) == (4, 36)
    assert sum(map(len, document["waves"])) == 400


def test_a_group_names_its_pool_and_its_limit_and_the_smallest_holds():
    nodes = pool("a", 6, rollout_pool="shop", rollout_pool_max_unavailable=3) | pool("c", 10)
    nodes |= pool("b", 6, rollout_pool="shop", rollout_pool_max_unavailable="17%")
    document = plan(nodes, variables={"rollout_max_unavailable": "50%"})
    assert document["pools"]["shop"] == {"size": 12, "max_unavailable": 2}
    assert most_at_once(document, ("a", "b")) == 2


def test_a_pool_is_counted_whole_whatever_the_limit_says():
    others = {f"far{number}": {"rollout_pool": "shop"} for number in range(27)}
    k8s_nodes = [k8s_node(host, unschedulable=host == "far0") for host in others]
    document = plan(pool("a", 3, rollout_pool="shop"), others, k8s_nodes=k8s_nodes, variables={"rollout_canary": False})
    assert (document["pools"]["shop"], most_at_once(document, "a")) == ({"size": 30, "max_unavailable": 3}, 2)


def test_a_lower_priority_goes_first():
    nodes = pool("a", 3, rollout_priority=5) | pool("b", 3, "T4", rollout_priority="-1")
    order = [host[0] for wave in plan(nodes, variables={"rollout_max_unavailable": 1})["waves"] for host in wave]
    assert order == list("bbbaaa")


@pytest.mark.parametrize("consent", [False, True])
def test_the_plan_names_the_workloads_that_are_awaited_or_interrupted(consent):
    def workload(name, job, **gpus):
        return {"name": name, "job": job, "selected": False, "pods": dict.fromkeys(gpus, 1), "gpus": gpus}

    workloads = [workload("Deployment/shop/web", False, n1=1), workload("Job/ml/train", True, n0=2, elsewhere=2)]
    document = plan(pool("n", 3, rollout_evict_jobs=consent), workloads=workloads)
    assert document["workloads"] == [
        {"name": "Job/ml/train", "awaited": not consent, "job": True, "pods": 1, "gpus": 2, "hosts": ["n0"]},
        {"name": "Deployment/shop/web", "awaited": False, "job": False, "pods": 1, "gpus": 1, "hosts": ["n1"]},
    ]
    assert document["waves"] == [["n2"], ["n1"], ["n0"]]
