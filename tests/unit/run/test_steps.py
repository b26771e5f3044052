"""The controller's steps of a run, with a fake of Ansible."""

import json
import multiprocessing

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run import decide, finish, observe
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.orders import order_for
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.step import stopping_on_error
from tests.fleets import entry, fleet_of, k8s_node, node_facts, snapshot

from .support import Ansible, begin


@pytest.fixture
def started(tmp_path):
    return lambda *args: begin(tmp_path, *args)


@pytest.fixture
def saved(tmp_path):
    nodes = {"a": entry(node_facts("a"), groups=["training"]), "b": node_facts("b")}
    (tmp_path / "snapshot.json").write_text(json.dumps(snapshot(nodes)))
    return str(tmp_path / "snapshot.json")


def test_offline_one_hosts_variables_stay_its_own(started, saved):
    run = started(Ansible({"a": {"rollout_driver": 595}, "b": {}}, "a,b", rollout_snapshot=saved))
    assert [node["variables"] for node in run.store.snapshot.read()["nodes"].values()] == [{"rollout_driver": 595}, {}]


def test_offline_the_groups_fleet_variables_count(started, saved):
    inventory = {host: {"rollout_max_unavailable": 7} for host in "ab"}
    assert started(Ansible(inventory, rollout_snapshot=saved)).settings.max_unavailable == "7"


@pytest.mark.parametrize(("inventory", "pattern"), [({"a": {}, "b": {}}, "a"), ({}, "training")])
def test_offline_the_host_pattern_applies(started, saved, inventory, pattern):
    run = started(Ansible(inventory, rollout_snapshot=saved, rollout_hosts=pattern))
    assert [list(run.store.snapshot.read()[part]) for part in ("nodes", "others")] == [["a"], ["b"]]
    with pytest.raises(RolloutError, match="No node of the snapshot"):
        started(Ansible(inventory, rollout_snapshot=saved, rollout_hosts="nobody"))


def test_hosts_outside_the_limit_are_gpu_nodes_of_the_cluster(started):
    action = Ansible({"a": {}, "b": {}}, "a")
    action.call = lambda module, args: {"cluster": args["nodes"]}
    assert observe._whole_cluster(started(action), action, {"a": entry(None)}) == ["a", "b"]


def test_any_failure_of_a_step_stops_the_run_and_leaves_the_report_to_be_written(started):
    action = Ansible({"a": {}})
    run = started(action)
    with stopping_on_error(run, action):
        decide.decide(run, action)
    assert "gpufleet.rollout failed at" in run.store.state.read()["error"]


def test_changes_to_the_state_from_many_processes_are_all_kept(started):
    run = started(Ansible({"a": {}}))

    def fail_nodes(number):
        for each in range(40):
            with run.edit() as state:
                state["failed"].append(f"{number}-{each}")

    processes = [multiprocessing.get_context("fork").Process(target=fail_nodes, args=(n,)) for n in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert len(run.store.state.read()["failed"]) == 160


def test_the_last_report_still_says_that_a_target_was_passed_over(started):
    action = Ansible({"a": {}}, rollout_cluster=False)
    run = started(action, "upgrade")
    facts = node_facts("a", driver={"owner": "runfile", "packages": {}}, kubelet={"runs_pods": False})
    run.store.snapshot.write(snapshot({"a": facts}, in_cluster=False, node_variables={"rollout_driver": 580}))
    run.store.variables["a"].write({})
    decide.decide(run, action)
    finish.close(run, action)
    assert "driver-not-ours" in {item["id"] for item in run.store.report.read()["findings"]}


def test_a_failed_node_that_serves_again_is_checked_before_its_next_change():
    facts = node_facts("a")
    lifted = k8s_node("a", facts, stale_mark=True, stale_failure="It lost GPUs.")
    fleet = fleet_of(snapshot({"a": facts}, k8s_nodes=[lifted]))
    order = order_for(fleet, fleet.nodes["a"], make_plan(fleet, "upgrade").plan["nodes"]["a"], "upgrade")
    assert ("driver" in order["prechecks"], order["halfway"]) == (True, False)
