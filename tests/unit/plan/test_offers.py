"""Targets and builds follow what each node's sources offer."""

from datetime import date

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from tests.fleets import CURRENT, current_facts, entry, fleet_of, node_facts, offer, offers, operator, snapshot

from .test_plan import blockers, planned, steps

# NVIDIA's repository for Debian 13 starts at R590, and Ubuntu 24.04 has containerd 1.7 and 2.2.
DEBIAN_13 = offer("nvidia", ["590.48.01", "595.91.07", "610.57.04", "620.70.06"])
UBUNTU = offer("distro", []) | {"versions": {"distro": ["1.7.24", "2.2.1"], "docker": ["1.7.28", "2.3.7"]}}


def outcome(facts=None, *, options=None, **offered):
    return planned({"a": entry(facts or node_facts("a"), offers=offers(**offered))}, **options or {})


def warnings(result):
    return {item["id"]: item for item in result.findings if item["id"].endswith("better-not-offered")}


@pytest.mark.parametrize(
    ("versions", "taken"),
    [(DEBIAN_13["versions"]["nvidia"], "620.70.06"), (["590.48.01", "595.91.07", "610.57.04"], "595.91.07")],
)
def test_auto_takes_the_best_supported_branch_on_offer(versions, taken):
    result = outcome(driver=offer("nvidia", versions))
    assert blockers(result.plan) == []
    assert f"upgrade driver {taken}" in steps(result.plan)
    assert "R580 is not in the node's repositories" in result.plan["nodes"]["a"]["steps"][2]["reason"]


@pytest.mark.parametrize(
    ("facts", "versions"),
    [
        (node_facts("a", gpu="V100"), DEBIAN_13["versions"]["nvidia"]),
        (node_facts("a"), ["590.48.01", "595.45.04", "610.57.04"]),
        (current_facts("a", versions=("580.126.20", *CURRENT[1:])), ["580.126.20", "620.70.06"]),
    ],
    ids=["the GPU stops at R580", "ended, below the floor or a feature branch", "a mirror lags on a supported branch"],
)
def test_auto_takes_no_branch_that_does_not_suit(facts, versions):
    assert blockers(outcome(facts, driver=offer("nvidia", versions)).plan) == ["driver-not-installable"]


def test_a_named_target_is_never_swapped():
    result = outcome(driver=DEBIAN_13, options={"node_variables": {"rollout_driver": 580}})
    assert blockers(result.plan) == ["driver-not-installable"]


def test_a_source_that_cannot_be_read_is_not_taken_to_lack_the_target():
    result = outcome(driver=DEBIAN_13 | {"errors": {"nvidia": "Connection refused"}})
    assert "cannot be read" in result.plan["blockers"][0]["message"]


def test_auto_says_when_a_better_branch_is_in_another_source():
    both = offer("distro", []) | {"versions": {"distro": ["595.91.07"], "nvidia": ["580.178.04"]}}
    result = outcome(driver=both)
    assert "upgrade driver 595.91.07" in steps(result.plan)
    assert "rollout_driver_source to nvidia" in warnings(result)["driver-better-not-offered"]["fix"]


def test_a_containerd_with_nowhere_to_go_stays_and_holds_up_no_driver_fix():
    result = outcome(containerd=UBUNTU)
    assert blockers(result.plan) == []
    assert steps(result.plan)[:2] == ["configure containerd 1.7.24", "upgrade driver 580.178.04"]
    assert "rollout_containerd_source to docker" in warnings(result)["containerd-better-not-offered"]["fix"]
    switched = outcome(containerd=UBUNTU, options={"node_variables": {"rollout_containerd_source": "docker"}})
    assert (steps(switched.plan)[0], warnings(switched)) == ("upgrade containerd 2.3.7", {})


@pytest.mark.parametrize(
    ("installed", "first_step"), [("2.1.5", "upgrade containerd 2.2.1"), ("1.7.24", "configure containerd 1.7.24")]
)
def test_a_supported_minor_version_is_taken_only_where_every_upgrade_step_to_it_is_available(installed, first_step):
    facts = node_facts("a", versions=(CURRENT[0], installed, CURRENT[2]))
    document = snapshot({"a": entry(facts, offers=offers(containerd=UBUNTU))}, kubernetes="1.35.1")
    assert steps(make_plan(fleet_of(document, date(2026, 10, 15)), "upgrade").plan)[0] == first_step


def test_a_containerd_that_the_operator_target_needs_is_refused_with_the_source_that_has_it():
    options = {"operator": operator("26.3.3"), "variables": {"rollout_operator": "26.7.0"}}
    refusal = outcome(containerd=UBUNTU, options=options).plan["blockers"][0]
    assert "rollout_containerd_source to docker" in refusal["fix"]


def test_identical_nodes_with_different_sources_get_their_own_targets():
    nodes = {"a": entry(node_facts("a"), offers=offers(driver=DEBIAN_13)), "b": node_facts("b")}
    document = planned(nodes).plan
    assert "upgrade driver 620.70.06" in steps(document, "a")
    assert "upgrade driver 580.178.04" in steps(document, "b")


def test_a_version_that_would_cost_installed_packages_blocks_the_plan_and_names_them():
    lossy = offer("nvidia", ["580.178.04"], losses={"nvidia": {"580.178.04": ["libnvidia-encode-535"]}})
    (refusal,) = outcome(driver=lossy).plan["blockers"]
    assert "would remove libnvidia-encode-535" in refusal["message"]


@pytest.mark.parametrize(("kind", "repairs"), [("auto", False), ("dkms", False), ("prebuilt", True)])
def test_another_kind_of_kernel_modules_is_a_change_of_driver(kind, repairs):
    document = outcome(current_facts("a"), options={"node_variables": {"rollout_driver_modules": kind}}).plan
    assert (f"repair driver {CURRENT[0]}" in steps(document)) == repairs
