import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.schedule.estimate import seconds_left
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.schedule.forecast import forecast_waves
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.schedule.scheduler import (
    Candidate,
    Decision,
    Limits,
    Place,
    Situation,
    schedule,
)

PLACES = st.builds(Place, st.sampled_from(["a", "b", "c", ""]), st.sampled_from(["train", "serve", None]))
NODES = st.lists(
    st.tuples(st.sampled_from(["A100", "H100"]), PLACES, st.sampled_from([0, 0, 0, 1, -1]), st.booleans()), max_size=30
).map(lambda rows: [Candidate(f"n{i}", *row[:3], i, obstructed=row[3] and i % 5 == 0) for i, row in enumerate(rows)])
BUDGETS = st.builds(
    Limits,
    st.integers(1, 12),
    st.none() | st.integers(1, 4),
    st.fixed_dictionaries({"train": st.integers(1, 6), "serve": st.integers(1, 3)}),
    st.none() | st.integers(1, 8),
)
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def is_within(limits, places, place):
    """Whether the limits that `place` counts against hold, with these out."""
    zone, pool = sum(p.zone == place.zone for p in places), sum(p.pool == place.pool for p in places)
    sizes = (limits.total, limits.per_zone or 99, limits.per_pool.get(place.pool, 99))
    return all(count <= limit for count, limit in zip((len(places), zone, pool), sizes, strict=True))


@seeded
@given(NODES, BUDGETS, st.booleans(), st.integers())
def test_a_whole_roll_keeps_every_limit_and_always_moves(nodes, limits, canaries, seed):
    """Jobs come and go, and others take nodes out and bring them back, at random."""
    chance, pending, active, done, out = random.Random(seed), {node.host: node for node in nodes}, {}, Counter(), []
    for step in range(400):
        for host, node in pending.items():
            # No job lands on a cordoned node.
            busy = chance.random() < 0.7 and (node.busy or not node.cordoned)
            jobs = (f"job{chance.randrange(6)}",) * busy
            pending[host] = node._replace(
                busy=busy, jobs=node.jobs if node.busy and busy else jobs, job_age=chance.random()
            )
        out = [chance.choice(nodes).place for _ in range(chance.randrange(3))] if nodes and step < 30 else []
        situation = Situation(list(pending.values()), list(active.values()), out, done if canaries else None)
        decision = schedule(limits, situation)

        assert len({*decision.uncordon, *decision.start, *decision.cordon}) == sum(map(len, vars(decision).values()))
        assert not any(pending[host].busy for host in decision.start)
        assert all(pending[host].busy and not pending[host].cordoned for host in decision.cordon)
        assert all(pending[host].cordoned for host in decision.uncordon)
        taken = [pending[host] for host in (*decision.start, *decision.cordon)]
        turn = min((node.priority for node in pending.values() if not node.obstructed), default=99)
        assert all(node.priority <= turn for node in taken)
        pending |= {host: pending[host]._replace(cordoned=False) for host in decision.uncordon}
        pending |= {host: pending[host]._replace(cordoned=True) for host in decision.cordon}
        active |= {host: pending.pop(host) for host in decision.start}
        waiting = [node for node in pending.values() if node.cordoned]
        ours = [*active.values(), *waiting]
        places = [*out, *(node.place for node in ours)]
        # Others may exceed a limit. We then neither add to it, nor keep a node that only waits.
        assert all(is_within(limits, places, node.place) for node in (*taken, *waiting))
        assert len(ours) <= (limits.forks or 99)
        assert not canaries or all(
            count <= done[node_class] + 1 for node_class, count in Counter(n.node_class for n in ours).items()
        )
        assert ours or out or decision or not pending

        for host in [host for host in active if chance.random() < 0.5]:
            done[active.pop(host).node_class] += 1
        if not pending and not active:
            break
    assert done.total() == len(nodes)


@seeded
@given(NODES, BUDGETS, st.lists(PLACES, max_size=3), st.booleans())
def test_the_forecast_keeps_the_limits_and_loses_no_node(nodes, limits, out, canaries):
    by_host = {node.host: node for node in nodes}
    waves = [[by_host[host] for host in wave] for wave in forecast_waves(nodes, limits, out, canaries)]
    for wave in waves:
        assert all(is_within(limits, [*out, *(other.place for other in wave)], node.place) for node in wave)
    placed = Counter(node for wave in waves for node in wave)
    assert set(placed.values()) <= {1}
    assert out or placed.keys() == set(nodes)


def decide(limits, *pending, **situation):
    return schedule(Limits(limits) if isinstance(limits, int) else limits, Situation(pending, **situation))


def busy(host, job=None, **fields):
    return Candidate(host, busy=True, gpus=8, jobs=(job or host,), **fields)


def test_the_forecast_doubles_up_to_the_limit_and_takes_idle_nodes_first():
    nodes = [Candidate(f"n{number:02}", "A100", gpus=20 - number) for number in range(20)]
    waves = forecast_waves(nodes, Limits(6), [], canaries=True)
    assert ([len(wave) for wave in waves], waves[0]) == ([1, 2, 4, 6, 6, 1], ["n19"])


def test_nodes_go_by_their_gpus_in_use_and_not_by_their_pods():
    assert decide(1, Candidate("few pods", gpus=8, pods=1), Candidate("no GPU", pods=30)).start == ["no GPU"]


def test_spare_slots_cordon_the_nodes_whose_jobs_are_youngest():
    decision = decide(2, busy("old", job_age=9000), busy("young", job_age=60), Candidate("empty"))
    assert decision == Decision(start=["empty"], cordon=["young"])


def test_a_waiting_node_gives_way_to_an_empty_one_but_not_once_it_is_empty_itself():
    assert decide(1, busy("waits", cordoned=True), Candidate("empty")) == Decision(["waits"], ["empty"])
    assert decide(1, Candidate("empty"), Candidate("waited", cordoned=True, gpus=1)) == Decision(start=["waited"])


def test_the_nodes_of_one_job_wait_together_where_they_all_fit():
    nodes = [busy("a1", "a", job_age=5), busy("b1", "b", job_age=9), busy("b2", "b", job_age=9)]
    nodes += [busy(f"a{number}", "a", job_age=5) for number in (2, 3)]
    assert (decide(3, *nodes).cordon, decide(2, *nodes).cordon) == (["a1", "a2", "a3"], ["b1", "b2"])


def test_a_lone_node_gives_way_before_one_of_a_job_that_waits_together():
    waiting = [busy(host, host[0], cordoned=True, job_age=age) for host, age in (("a1", 99), ("a2", 99), ("b", 1))]
    assert decide(3, *waiting, Candidate("empty")).uncordon == ["b"]


def test_a_held_class_stays_while_others_go_on():
    assert decide(5, Candidate("a", "A100"), Candidate("h", "H100"), done={"A100": 1}, held={"A100"}).start == ["h"]


def test_a_node_that_an_earlier_run_left_cordoned_is_finished_even_past_the_limit():
    resumed = Candidate("resumed", resumed=True, cordoned=True, priority=9)
    assert decide(1, Candidate("fresh"), resumed, out=[Place()]) == Decision(start=["resumed"])


@pytest.mark.parametrize(
    ("limits", "done", "rounds"),
    [(Limits(10), None, 4), (Limits(10), 0, 7), (Limits(10, forks=5), None, 8), (Limits(10, per_pool={"p": 2}), 9, 20)],
)
def test_the_estimate_follows_the_tightest_limit(limits, done, rounds):
    pending = [Candidate(str(number), place=Place(pool="p")) for number in range(40)]
    assert seconds_left(limits, pending, active=0, out=0, done=done, each=600) == rounds * 600
