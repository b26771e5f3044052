import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import require_shape
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import read_document, to_json
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.snapshot import Snapshot
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import (
    FleetSettings,
    NodeSettings,
    check_names,
    read_settings,
    stored,
)
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings.values import nodes_of
from tests.fleets import fleet_of, node_facts, snapshot


@pytest.mark.parametrize(
    ("name", "typed", "read"),
    [
        ("cluster", "False", False),
        ("cluster", "", True),
        ("max_unavailable", " 25 % ", "25%"),
        ("max_unavailable", 3, "3"),
        ("soak", "1h 30m", 5400),
        ("soak", "10 minutes", 600),
        ("deadline", "4h", 14400),
        ("deadline", "2027-01-10 06:00+01:00", "2027-01-10T05:00:00+00:00"),
        ("mode", "Device-Plugin", "device_plugin"),
        ("addons", '{"cilium": "1.20"}', {"cilium": "1.20"}),
    ],
)
def test_values_as_people_type_them(name, typed, read):
    assert getattr(read_settings(FleetSettings, {f"rollout_{name}": typed}), name) == read


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("max_unavailable", 0),
        ("max_unavailable", "120%"),
        ("max_unavailable", 0.1),
        ("max_failures", -1),
        ("soak", "soon"),
        ("deadline", "2027-13-01"),
        ("fail_on", "errors"),
        ("cluster", "maybe"),
        ("addons", "cilium"),
    ],
)
def test_a_bad_value_names_its_variable(name, typed):
    with pytest.raises(RolloutError, match=f"rollout_{name}"):
        read_settings(FleetSettings, {f"rollout_{name}": typed})


def test_a_version_that_may_have_lost_a_zero_is_refused():
    with pytest.raises(RolloutError, match=r"a: rollout_toolkit.*quotes"):
        fleet_of(snapshot({"a": node_facts("a")}, node_variables={"rollout_toolkit": 1.2}))


@pytest.mark.parametrize(("share", "total", "nodes"), [("10%", 3, 1), ("10%", 29, 2), ("0%", 50, 0), ("7", 3, 7)])
def test_a_percentage_is_rounded_down_to_at_least_one(share, total, nodes):
    assert nodes_of(share, total) == nodes


@pytest.mark.parametrize("slip", ["rollout_drivers", "rollout_driver_version", "ROLLOUT_DRIVER", "rollout_dirver"])
def test_a_near_miss_is_an_error_that_suggests_the_name(slip):
    with pytest.raises(RolloutError, match=r"Did you mean rollout_driver\?"):
        check_names([slip])


def test_other_unknown_names_are_only_listed():
    assert check_names(["rollout_driver", "rollout_ticket", "other"]) == ["rollout_ticket"]


def test_variables_that_can_hold_secrets_are_not_stored():
    variables = {"rollout_driver": 580, "rollout_repositories": {}, "rollout_operator_options": {}}
    assert {**stored(variables, NodeSettings), **stored(variables, FleetSettings)} == {"rollout_driver": 580}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_snapshot_reads_back_whole(tmp_path, encoding):
    document = snapshot({"a": node_facts("a"), "b": None})
    (tmp_path / "snapshot.json").write_text(to_json(document), encoding, newline="\r\n")
    assert read_document(str(tmp_path), "snapshot") == document
    require_shape(document, Snapshot, "it")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"schema": 1, "kind": "snap', "is truncated"),
        ("", "is truncated"),
        ('{"apiVersion": "v1", "kind": "List"}', "not a file that gpufleet.rollout wrote"),
        ('{"schema": 1, "kind": "plan"}', "a plan, not a snapshot"),
        ('{"schema": 2, "kind": "snapshot"}', "schema 2"),
        ('{"schema": "1", "kind": "snapshot"}', "whole number"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_document_is_refused(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(RolloutError, match=message):
        read_document(str(tmp_path / "file"), "snapshot")


def test_a_damaged_snapshot_says_where():
    document = json.loads(json.dumps(snapshot({"a": node_facts("a")})))
    del document["nodes"]["a"]["facts"]["driver"]["loaded"]
    with pytest.raises(RolloutError, match=r"nodes\[a\]\.facts\.driver\.loaded"):
        require_shape(document, Snapshot, "it")
