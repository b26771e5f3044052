from collections import Counter, deque
from random import Random

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from tests.unit.matrix.helpers import errors, path, step_names, waive

OLD_NODE = {"kubernetes": "1.34.3", "containerd": "1.7.24", "driver": "535.104.05", "toolkit": "1.17.3"}
NEW_NODE = {"toolkit": "1.20", "driver": "R580", "containerd": "2.3"}


@pytest.mark.parametrize(
    ("stack", "target", "expected"),
    [
        (OLD_NODE, NEW_NODE, "containerd 2.3, driver 580, toolkit 1.20"),
        (
            {**OLD_NODE, "gpu_operator": "25.10.1"},
            {**NEW_NODE, "gpu_operator": "26.7.0", "kubernetes": "1.35"},
            "driver 580, toolkit 1.20, gpu_operator 26.3.3, containerd 2.3, gpu_operator 26.7.0, kubernetes 1.35",
        ),
        (
            {"kubernetes": "1.31", "containerd": "1.6", "driver": "R535", "gpu_operator": "24.9"},
            {"kubernetes": "1.36", "containerd": "2.3", "driver": "R580", "gpu_operator": "26.7"},
            "containerd 1.7, driver 580, gpu_operator 25.3.4, gpu_operator 25.10.1, kubernetes 1.32,"
            " gpu_operator 26.3.3, containerd 2.3, kubernetes 1.33, gpu_operator 26.7, kubernetes 1.34,"
            " kubernetes 1.35, kubernetes 1.36",
        ),
        (OLD_NODE, {"containerd": "2.1.9"}, "containerd 2.0, containerd 2.1.9"),
        ({"containerd": "2.0.5"}, {"containerd": "2.3"}, "containerd 2.1, containerd 2.2, containerd 2.3"),
        ({"containerd": "1.6.20"}, {"containerd": "2.4"}, "containerd 1.7, containerd 2.3, containerd 2.4"),
        ({"kubernetes": "1.27"}, {"kubernetes": "1.30"}, "kubernetes 1.28, kubernetes 1.29, kubernetes 1.30"),
        ({"crio": "1.29.1", "toolkit": "1.17.8"}, {"toolkit": "1.20", "crio": "1.30"}, "crio 1.30, toolkit 1.20"),
        ({"driver": "580.95.05"}, {"driver": "580.178.04"}, "driver 580.178.04"),
        ({"driver": "580.95.05"}, {"driver": "580"}, "driver 580"),
        ({"driver": "580.178.04", "kubernetes": "1.35.2"}, {"driver": "580", "kubernetes": "1.35"}, ""),
        ({"driver": "595.91.07"}, {"driver": "580"}, "driver 580"),
        (
            {"gpu_operator": "26.3.1", "kubernetes": "1.35"},
            {"gpu_operator": "26.3", "kubernetes": "1.36"},
            "gpu_operator 26.3.3, kubernetes 1.36",
        ),
        ({"gpu_operator": "26.3.3"}, {"mode": "dra", "gpu_operator": "26.7.0"}, "gpu_operator 26.7.0, mode dra"),
        # A pair that starts broken is fixed before its other side moves further away.
        (
            {"gpu_operator": "26.3.3", "kubernetes": "1.31"},
            {"gpu_operator": "26.7.0", "kubernetes": "1.33"},
            "kubernetes 1.32, kubernetes 1.33, gpu_operator 26.7.0",
        ),
        # Problems that the start has do not hold up the rest.
        ({**OLD_NODE, "gpu_operator": "26.7.0"}, {"driver": 580}, "driver 580"),
    ],
)
def test_order(stack, target, expected):
    assert ", ".join(step_names(stack, target)) == expected


def test_steps_say_why():
    steps = path({**OLD_NODE, "gpu_operator": "26.3.3"}, {**NEW_NODE, "gpu_operator": "26.7.0"})
    assert steps[0]["from"] == "1.7.24"
    assert "before gpu_operator 26.7.0" in steps[0]["reason"]
    assert "driver-end-of-life" in steps[1]["reason"]
    assert "unknown" in path({"kubernetes": "1.37"}, {"kubernetes": "1.38"})[0]["reason"]


def test_a_first_install_comes_from_nothing():
    assert [step["from"] for step in path({}, NEW_NODE)] == [None] * 3


def test_a_waiver_permits_the_direct_step_while_it_lasts():
    (step,) = path(OLD_NODE, {"containerd": "2.1.9"}, waive("containerd-unsupported-hop"))
    assert "containerd-unsupported-hop is waived" in step["reason"]
    assert len(path(OLD_NODE, {"containerd": "2.1.9"}, waive("containerd-unsupported-hop", until="2026-12-24"))) == 2
    assert "waived" not in path(OLD_NODE, {"containerd": "2.3"}, waive("containerd-unsupported-hop"))[0]["reason"]


@pytest.mark.parametrize(
    ("stack", "target", "id"),
    [
        ({**OLD_NODE, "gpu_operator": "26.3.3"}, {"gpu_operator": "26.7"}, "gpu-operator-needs-newer-containerd"),
        ({"kubernetes": "1.36", "cilium": "1.20"}, {"kubernetes": "1.37"}, "cilium-too-old-for-kubernetes"),
        ({"driver": "580.178.04"}, {"driver": "595", "gpu": "V100"}, "driver-too-new-for-gpu"),
        ({"driver": "535.104.05"}, {"driver": "580.65.06"}, "driver-security-floor"),
        ({"containerd": "2.1.9"}, {"containerd": "1.7.24"}, "containerd-unsupported-hop"),
        ({"gpu_operator": "23.9.2"}, {"gpu_operator": "24.9.2"}, "gpu-operator-unsupported-hop"),
    ],
)
def test_no_path_names_the_rule_and_its_waiver_opens_one(stack, target, id):
    with pytest.raises(matrix.NoPath, match=id) as caught:
        path(stack, target)
    assert [item["id"] for item in caught.value.findings] == [id]
    assert len(path(stack, target, waive(id))) == 1


def test_a_deadlock_between_sound_ends_names_both_rules():
    overlay = {"components": {"helm": {"lines": {"4.3": {"supports": {"kubernetes": "1.37"}}}}}}
    with pytest.raises(matrix.NoPath) as caught:
        path({"helm": "4.2", "kubernetes": "1.36"}, {"helm": "4.3", "kubernetes": "1.37"}, overlay=overlay)
    assert {item["id"] for item in caught.value.findings} == {
        "helm-needs-newer-kubernetes",
        "helm-too-old-for-kubernetes",
    }


@pytest.mark.parametrize(
    ("stack", "target", "message"),
    [
        ({"kubernetes": "1.35"}, {"kubernetes": "1.3600"}, "too far apart"),
        ({"kubernetes": "1.35"}, {"kubernetes": 136}, "needs both minor versions"),
        ({"gpu": "A100"}, {"gpu": "H100"}, "changes no hardware"),
        ({}, {"drivers": 580}, "target: unknown key"),
    ],
)
def test_bad_targets(stack, target, message):
    with pytest.raises(RolloutError, match=message):
        path(stack, target)


# The vendors' upgrade rules, written out again so that the search is not checked against itself.
LADDERS = {
    "kubernetes": ["1.31", "1.32", "1.33", "1.34", "1.35", "1.36", "1.37"],
    "containerd": ["1.6", "1.7", "2.0", "2.1", "2.2", "2.3"],
    "gpu_operator": ["24.9.2", "25.3.4", "25.10.1", "26.3.3", "26.7.0"],
    "cert_manager": ["1.18", "1.19", "1.20", "1.21"],
    "driver": ["535.104.05", "570.148.08", "580.178.04", "595.91.07"],
    "toolkit": ["1.17.3", "1.19.1", "1.20.0"],
    "cuda": ["12.2", "13.0", "13.3"],
}


def legal_steps(key, version, goal):
    ladder = LADDERS[key]
    if version == goal:
        return []
    if key in ("driver", "toolkit", "cuda"):
        return [goal]
    following = [ladder[ladder.index(version) + 1]]
    return [*following, "2.3"] if (key, version, goal) == ("containerd", "1.7", "2.3") else following


def fewest_steps(start, target):
    queue, seen = deque([(start, errors(start), 0)]), set()
    while queue:
        stack, problems, length = queue.popleft()
        if stack == target:
            return length
        for key in target:
            for version in legal_steps(key, stack[key], target[key]):
                after = {**stack, key: version}
                if tuple(after.values()) not in seen and (left := errors(after)) <= problems:
                    seen.add(tuple(after.values()))
                    queue.append((after, left, length + 1))
    return None


def random_move(random):
    start, target = {}, {}
    for key in random.sample(sorted(LADDERS), random.randint(2, 5)):
        low, high = sorted(random.choices(range(len(LADDERS[key])), k=2))
        start[key], target[key] = LADDERS[key][low], LADDERS[key][high]
    return start, target


def test_every_path_is_legal_at_every_step_and_none_is_shorter():
    random, outcomes = Random(2026), Counter()
    for _ in range(300):
        stack, target = random_move(random)
        shortest = fewest_steps(stack, target)
        outcomes[shortest is None] += 1
        if shortest is None:
            with pytest.raises(matrix.NoPath, match=r"\[[a-z-]+\]"):
                path(stack, target)
            continue
        steps = path(stack, target)
        assert len(steps) == shortest
        for step in steps:
            key = step["component"]
            assert step["from"] == stack[key]
            assert step["to"] in legal_steps(key, stack[key], target[key])
            assert errors({**stack, key: step["to"]}) <= errors(stack)
            stack = {**stack, key: step["to"]}
        assert stack == target
    assert min(outcomes[True], outcomes[False]) > 30
