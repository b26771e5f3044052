import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.blockers import PdbIndex
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.forecast import Fleet, forecast_drains
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.pods import Pod

from .objects import GPU, budget, container, node, pod

TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


def blockers(nodes, pods, taints=None):
    result = forecast_drains(Fleet(nodes, taints or {}, {}), iter(pods), PdbIndex([]), {})
    return [(item["kind"], item["pod"]) for item in result.blockers.get("a", [])]


def affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def term(key, operator, *values, of="matchExpressions"):
    return {of: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("other", "spec", "fits"),
    [
        ({}, {}, True),
        ({"ready": False}, {}, False),
        ({"unschedulable": True}, {}, False),
        ({"allocatable": {"nvidia.com/mig-1g.10gb": 7}}, {}, False),
        ({"labels": {"model": "h100"}}, {"nodeSelector": {"model": "a100"}}, False),
        ({"labels": {"model": "h100"}}, affinity(term("model", "In", "a100"), term("model", "In", "h100")), True),
        ({"labels": {"model": "h100"}}, affinity(term("model", "NotIn", "h100")), False),
        ({"labels": {"memory": "81920"}}, affinity(term("memory", "Gt", "40000")), True),
        ({"labels": {"memory": "much"}}, affinity(term("memory", "Lt", "40000")), False),
        ({}, affinity(term("metadata.name", "In", "a", of="matchFields")), False),
        ({}, affinity(term("metadata.name", "In", "b", of="matchFields")), True),
        ({}, affinity({}), False),
    ],
)
def test_a_gpu_pod_needs_a_node_that_suits_it(other, spec, fits):
    found = blockers({"a": node(8), "b": node(1, **other)}, [pod("model", gpus=1, **spec)])
    assert found == ([] if fits else [("no-room", "ns/model")])


@pytest.mark.parametrize(
    ("taint", "tolerations", "fits"),
    [
        (TAINT, [], False),
        (TAINT, [TAINT], True),
        (TAINT, [{"operator": "Exists"}], True),
        (TAINT, [{**TAINT, "value": "b"}], False),
        (TAINT, [{**TAINT, "effect": "NoExecute"}], False),
        ({**TAINT, "effect": "PreferNoSchedule"}, [], True),
    ],
)
def test_taints_keep_out_pods_that_do_not_tolerate_them(taint, tolerations, fits):
    found = blockers({"a": node(1), "b": node(1)}, [pod("model", gpus=1, tolerations=tolerations)], {"b": [taint]})
    assert (not found) == fits


def test_a_nodes_pods_compete_for_what_others_leave_free():
    pods = [pod("small", gpus=1), pod("large", gpus=2), pod("agent", "b", gpus=2, owner="DaemonSet")]
    assert blockers({"a": node(4), "b": node(4)}, pods) == [("no-room", "ns/small")]
    assert blockers({"a": node(4), "b": node(4), "c": node(1)}, pods) == []


def test_only_gpu_nodes_are_forecast():
    assert blockers({"a": node(0, gpu_node=False)}, [pod("bare", owner=None)]) == []


def test_an_owner_that_is_no_controller_leaves_a_pod_bare():
    owned = pod("owned")
    del owned["metadata"]["ownerReferences"][0]["controller"]
    assert blockers({"a": node(1)}, [owned]) == [("bare-pod", "ns/owned")]


@pytest.mark.parametrize(
    ("init", "count"),
    [([container(4)], 4), ([container(1), container(1)], 2), ([container(1, restartPolicy="Always")], 3)],
)
def test_init_containers_and_sidecars_count(init, count):
    assert Pod(pod("model", gpus=2, initContainers=init)).gpus({}) == {GPU: count}


KEYS, VALUES = st.sampled_from("abc"), st.sampled_from("xy")
LABELS = st.dictionaries(KEYS, VALUES)
RULES = {
    "In": lambda labels, key, values: key in labels and labels[key] in values,
    "NotIn": lambda labels, key, values: key not in labels or labels[key] not in values,
    "Exists": lambda labels, key, values: key in labels,
    "DoesNotExist": lambda labels, key, values: key not in labels,
}
EXPRESSIONS = st.fixed_dictionaries(
    {"key": KEYS, "operator": st.sampled_from(list(RULES)), "values": st.lists(VALUES, min_size=1, max_size=3)}
)
SELECTORS = st.fixed_dictionaries({"matchLabels": LABELS, "matchExpressions": st.lists(EXPRESSIONS, max_size=2)})


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(SELECTORS, max_size=6), LABELS)
def test_the_index_finds_exactly_the_pdbs_that_select_a_pod(selectors, labels):
    pdbs = PdbIndex(
        budget(str(number), selector, namespace=namespace)
        for number, selector in enumerate(selectors)
        for namespace in ("ns", "elsewhere")
    )
    expected = [
        f"ns/{number}"
        for number, selector in enumerate(selectors)
        if selector["matchLabels"].items() <= labels.items()
        and all(RULES[item["operator"]](labels, item["key"], item["values"]) for item in selector["matchExpressions"])
    ]
    assert [found.key for found in pdbs.matching(Pod(pod("web", labels=labels)))] == expected
