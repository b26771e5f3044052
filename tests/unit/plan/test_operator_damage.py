"""A snapshot or a plan whose part about the GPU Operator was edited is refused by name, or still works."""

import contextlib
import copy

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import require_shape
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.plan import Plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import Snapshot
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from tests.fleets import fleet_of

from .operator_fleets import defaults, fleet, held, plan


def damaged(value):
    """Copies, each with one key removed or one value replaced, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else ():
        yield {other: kept for other, kept in value.items() if other != key}
        yield from ({**value, key: wrong} for wrong in (None, 3, "x", ["x"], {"x": 1}, *damaged(item)))


def test_a_missing_fact_is_named():
    snapshot = fleet(defaults()).snapshot
    del snapshot["cluster"]["operator"]["components"]["driver"]
    with pytest.raises(RolloutError, match=r"snapshot.json is damaged: cluster.operator.components.driver is missing"):
        require_shape(snapshot, Snapshot, "snapshot.json")


@pytest.mark.parametrize("owner", ["helm", "argocd"])
def test_no_damage_to_the_facts_ends_in_a_traceback(owner):
    facts = held(managed_by=owner, outdated=["a"])
    facts["settings"]["dcgmExporter.serviceMonitor.additionalLabels"] = {"release": "prometheus"}
    snapshot = fleet(facts, rollout_operator="26.7", rollout_operator_options={}).snapshot
    require_shape(snapshot, Snapshot, "snapshot.json")
    for operator in damaged(facts):
        snapshot["cluster"]["operator"] = copy.deepcopy(operator)
        with contextlib.suppress(RolloutError):
            require_shape(snapshot, Snapshot, "snapshot.json")
            audit(fleet_of(snapshot))
            make_plan(fleet_of(snapshot), "upgrade")


def test_a_damaged_cluster_step_of_an_approved_plan_is_named():
    document = plan(defaults(), rollout_operator="26.7")
    require_shape(document, Plan, "plan.json")
    del document["before"][0]["to"]
    with pytest.raises(RolloutError, match=r"plan.json is damaged: before\[0\].to is missing"):
        require_shape(document, Plan, "plan.json")
