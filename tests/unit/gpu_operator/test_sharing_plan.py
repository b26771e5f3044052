import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.facts import blank_facts
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.mig import mig_models
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.plan import OperatorPlan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.sharing import read_sharing

from .support import HOST_MANAGED, found, host, k8s_node, operator, outline, plan

SLICED = {"mode": "time_slicing", "replicas": 4}
SEVEN = ["1g.10gb"] * 7
PARTITIONED = {"nvidia.com/mig.config": "all-1g.10gb", "nvidia.com/mig.config.state": "success"}


def mig(profile=None, **more):
    return {"mode": "mig", **({"profile": profile} if profile else {}), **more}


def entry(result, name="a"):
    return result.node_steps[name]["args"]["nodes"][0]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"Mode": "Time-Slicing", "replicas": "4"}, SLICED),
        ({"mode": "TimeSlicing", "replicas": 4.0}, SLICED),
        ('{"mode": "time_slicing", "replicas": 4}', SLICED),
        ("exclusive", {"mode": "exclusive"}),
        (mig(" 1G.10GB+me "), mig("all-1g.10gb.me")),
        (mig("all-disabled"), {"mode": "exclusive"}),
        (mig(layout={"3g.40gb": "1", "1G.10gb": 2}), mig(layout={"1g.10gb": 2, "3g.40gb": 1})),
    ],
)
def test_sharing_as_people_type_it(typed, clean):
    assert read_sharing(typed) == read_sharing(clean)


@pytest.mark.parametrize(
    ("node", "id", "says"),
    [
        (host({**SLICED, "replicas": 1}), "sharing-invalid", "at least 2"),
        (host({**SLICED, "replicas": 2.5}), "sharing-invalid", "whole number"),
        (host({"mode": "mps"}), "sharing-invalid", "time_slicing"),
        (host({"mode": "exclusive", "replicas": 2}), "sharing-invalid", "takes no replicas"),
        (host(mig()), "sharing-invalid", "profile or a layout"),
        (host(mig(layout=[{"gpus": [0, 0], "instances": {"7g.80gb": 1}}])), "sharing-invalid", "twice"),
        (host(mig("all-1g.5gb")), "mig-layout-impossible", "all-1g.10gb"),
        (host(mig("all-enabled")), "mig-layout-impossible", "not a valid MIG layout"),
        (host(mig("all-1g.10gb"), device="1DB6"), "mig-layout-impossible", "does not support MIG"),
        (host(mig("all-1g.10gb"), device="FFF0"), "mig-gpu-unknown", "mig_gpus"),
        (host(mig(layout={"1g.10gb": 8})), "mig-layout-impossible", "at most 7"),
        (host(mig(layout={"4g.40gb": 1, "2g.20gb": 2})), "mig-layout-impossible", "8 compute"),
        (host(mig(layout={"3g.40gb": 2, "1g.10gb": 1})), "mig-layout-impossible", "9 memory"),
        (host(mig(layout=[{"gpus": 2, "instances": {"7g.80gb": 1}}])), "mig-layout-impossible", "has 2"),
    ],
)
def test_what_cannot_be_had_is_an_error_and_no_step(node, id, says):
    result = plan(operator(), {"a": node})
    [item] = result.findings
    assert (item["id"], item["severity"], item["subject"]) == (id, "error", "a")
    assert says in item["message"] + item["fix"]
    assert (result.before, result.after, result.node_steps) == ([], [], {})


def test_every_named_layout_fits_its_model():
    for model in mig_models().values():
        assert model.why_not_fit(model.balanced()) is None
        for profile, count in model.profiles.items():
            assert model.why_not_fit({profile: count}) is None
    assert mig_models()["20B7"].balanced() == {"1g.6gb": 2, "2g.12gb": 1}
    assert mig_models()["2335"].balanced() == {"1g.18gb": 2, "2g.35gb": 1, "3g.71gb": 1}


def test_time_slicing_adds_a_config_then_relabels_with_no_drain():
    result = plan(operator(), {"a": host(SLICED), "b": host("exclusive")}, {"a": k8s_node(gpu_pods=1)})
    config, relabel = result.before
    assert '+devicePlugin.config.default: "gpufleet-exclusive"' in config["diff"]
    assert "+devicePlugin.config.data.gpufleet-exclusive" in config["diff"]
    text = config["args"]["plugin_configs"]["gpufleet-time-slicing-4"]
    assert yaml.safe_load(text)["sharing"] == {
        "timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}
    }
    assert relabel["args"]["nodes"] == [
        {"name": "a", "plugin_config": "gpufleet-time-slicing-4", "allocatable": {"nvidia.com/gpu": 8}}
    ]
    assert not result.node_steps
    assert found(result, "warning") == {("sharing-changes-under-pods", "")}


def test_time_slicing_that_is_in_place_is_quiet_unless_gpus_are_missing():
    settings = {**HOST_MANAGED, "devicePlugin.config.name": "gpufleet-device-plugin"}
    facts = operator(settings=settings, plugin_configs=["gpufleet-time-slicing-4"])
    labels = {"nvidia.com/device-plugin.config": "gpufleet-time-slicing-4"}
    assert plan(
        facts, {"a": host(SLICED)}, {"a": k8s_node(labels=labels, allocatable={"nvidia.com/gpu": 8})}
    ) == OperatorPlan(sharing={"a": "time-slicing x4"})
    short = plan(facts, {"a": host(SLICED)}, {"a": k8s_node(labels=labels, allocatable={"nvidia.com/gpu": 4})})
    assert found(short, "warning") == {("sharing-not-served", "a")}
    assert [step["args"]["nodes"][0]["allocatable"] for step in short.after] == [{"nvidia.com/gpu": 8}]


def test_an_interrupted_mig_change_goes_back_to_the_layout_from_before_it():
    labels = {
        "nvidia.com/mig.config": "all-1g.10gb",
        "nvidia.com/mig.config.state": "pending",
        "rollout.gpufleet.io/earlier-mig-config": "all-disabled",
        "rollout.gpufleet.io/earlier-plugin-config": "gpufleet-time-slicing-4",
    }
    result = plan(operator(), {"a": host({"mode": "mig", "profile": "all-1g.10gb"})}, {"a": k8s_node(labels=labels)})
    assert result.node_steps["a"]["args"]["restore"] == [
        {"name": "a", "plugin_config": "gpufleet-time-slicing-4", "mig_config": "all-disabled"}
    ]


def test_exclusive_overrides_a_default_config_of_the_site():
    facts = operator(settings={**HOST_MANAGED, "devicePlugin.config.name": "site"}, has_default_plugin_config=True)
    assert plan(facts, {"a": host("exclusive")}).before[-1]["args"]["nodes"][0]["plugin_config"] == "gpufleet-exclusive"


def test_one_profile_keeps_the_single_strategy():
    result = plan(operator(), {"a": host(mig("all-1g.10gb"))})
    assert entry(result)["allocatable"] == {"nvidia.com/gpu": 14}
    assert result.node_steps["a"]["action"] == "partition"
    assert result.before == []


def test_a_custom_layout_brings_the_mixed_strategy_and_leaves_other_gpus_whole():
    result = plan(operator(), {"a": host(mig(layout=[{"gpus": [1], "instances": {"1g.10gb+me": 1, "3g.40gb": 1}}]))})
    assert entry(result)["allocatable"] == {
        "nvidia.com/gpu": 1,
        "nvidia.com/mig-1g.10gb.me": 1,
        "nvidia.com/mig-3g.40gb": 1,
    }
    [step] = result.before
    assert '-mig.strategy: "single"\n+mig.strategy: "mixed"' in step["diff"]
    assert step["args"]["mig_configs"][entry(result)["mig_config"]][-1] == {"devices": [0], "mig-enabled": False}


def test_the_strategy_does_not_rename_other_nodes_resources_unasked():
    others = {"other": k8s_node(labels=PARTITIONED)}
    assert found(plan(operator(), {"a": host(mig("all-balanced"))}, others)) == {("mig-strategy-renames-resources", "")}
    assert not found(plan(operator(), {"a": host(mig("all-balanced", strategy="mixed"))}, others))
    assert found(plan(operator(), {"a": host(mig("all-balanced", strategy="single"))})) == {
        ("mig-strategy-conflict", "")
    }


@pytest.mark.parametrize(
    ("instances", "facts", "is_due"),
    [
        (SEVEN, {}, False),
        (["3g.40gb"] * 2, {}, True),
        (SEVEN, {"labels": {**PARTITIONED, "nvidia.com/mig.config.state": "failed"}}, True),
        (SEVEN, {"cordon": {"allocatable": {"nvidia.com/gpu": 2}}}, True),
    ],
)
def test_a_success_label_alone_does_not_verify_the_layout(instances, facts, is_due):
    node = k8s_node(**{"labels": PARTITIONED, "allocatable": {"nvidia.com/gpu": 14}, **facts})
    result = plan(operator(), {"a": host(mig("all-1g.10gb"), instances=instances)}, {"a": node})
    assert bool(result.node_steps) == is_due


@pytest.mark.parametrize(("present", "is_due"), [("1g.10gb+me", False), ("1g.10gb", True)])
def test_an_instance_without_media_engines_is_not_one_with_them(present, is_due):
    node = k8s_node(labels={**PARTITIONED, "nvidia.com/mig.config": "all-1g.10gb.me"})
    result = plan(operator(), {"a": host(mig("all-1g.10gb.me"), instances=[present])}, {"a": node})
    assert bool(result.node_steps) == is_due


@pytest.mark.parametrize(("device", "is_supplied"), [("2335", False), ("233B", True)])
def test_a_profile_that_an_old_operators_list_lacks_for_the_gpu_is_supplied(device, is_supplied):
    h200 = {"device-filter": ["0x233510DE"], "devices": "all", "mig-enabled": True, "mig-devices": {"1g.35gb": 4}}
    facts = operator("25.10.1", mig_configs={"all-1g.35gb": [h200]})
    result = plan(facts, {"a": host(mig("all-1g.35gb"), device=device)})
    assert (found(result), entry(result)["allocatable"]) == (set(), {"nvidia.com/gpu": 8})
    assert [list(step["args"]["mig_configs"]) for step in result.before] == [["all-1g.35gb"]] * is_supplied


def test_leaving_mig_takes_a_drain():
    result = plan(operator(), {"a": host(SLICED, instances=SEVEN)}, {"a": k8s_node(labels=PARTITIONED)})
    assert (entry(result)["mig_config"], entry(result)["allocatable"]) == ("all-disabled", {"nvidia.com/gpu": 8})
    assert result.node_steps["a"]["args"]["restore"][0]["mig_config"] == "all-1g.10gb"


def test_the_matrix_rules_on_mig_apply():
    grace = {"sharing": mig("all-1g.12gb"), "device": "2342"}
    assert found(plan(operator(), {"a": host(**grace)})) == {("cdmm-excludes-mig", "a")}
    assert not found(plan(operator(), {"a": host(**grace, cdmm=False)}))
    assert found(plan(operator(), {"a": host(mig("all-balanced"), driver="570.148.08")})) == {("driver-mixed-mig", "a")}


def test_the_sites_own_mig_config_map_is_used_and_not_rewritten():
    layouts = {"Mine": [{"devices": [0], "mig-enabled": True, "mig-devices": {"7g.80gb": 1}}, {"devices": [1]}]}
    facts = operator(settings={**HOST_MANAGED, "migManager.config.name": "site"}, mig_configs=layouts)
    assert entry(plan(facts, {"a": host(mig("Mine"))}))["allocatable"] == {
        "nvidia.com/gpu": 1,
        "nvidia.com/mig-7g.80gb": 1,
    }
    assert found(plan(facts, {"a": host(mig(layout={"1g.10gb": 2}))})) == {("mig-config-not-ours", "")}


def test_a_custom_layout_does_not_take_another_nodes_layout_away():
    others = {"other": k8s_node(labels={"nvidia.com/mig.config": "all-1g.99gb"})}
    result = plan(operator(), {"a": host(mig(layout={"1g.10gb": 2}))}, others)
    assert found(result) == {("mig-layout-would-be-lost", "other")}


def test_a_site_can_describe_a_new_gpu():
    options = {"mig_gpus": {"X1": {"device_ids": ["fff0"], "profiles": {"1g.50gb": 7, "7g.400gb": 1}}}}
    result = plan(operator(), {"a": host(mig("all-1g.50gb"), device="FFF0")}, options=options)
    assert entry(result)["allocatable"] == {"nvidia.com/gpu": 14}
    assert "all-1g.50gb" in result.before[0]["args"]["mig_configs"]


def test_sharing_needs_the_device_plugin():
    assert found(plan(operator(mode="dra"), {"a": host(SLICED)})) == {("sharing-needs-device-plugin", "a")}
    assert found(plan(None, {"a": host(SLICED)})) == {("gpu-operator-not-installed", "")}
    late = plan(None, {"a": host(SLICED), "b": host(mig("all-1g.10gb"))}, versions_after=["26.7"])
    assert [step["component"] for step in late.after] == ["gpu_operator", "sharing"]
    assert (late.node_steps, found(late, "warning")) == ({}, {("mig-waits-for-operator", "")})


def on_deckhouse(nodes, present=None, others=(), **request):
    platform = {"node_groups": {"gpu": present or {}}, "module_enabled": False, "dra": False}
    facts = {**blank_facts("d8-nvidia-gpu"), "platform": "deckhouse", "deckhouse": platform, "workloads": []}
    k8s_nodes = {name: k8s_node(labels={"node.deckhouse.io/group": "gpu"}) for name in (*nodes, *others)}
    return plan(facts, nodes, k8s_nodes, **request)


@pytest.mark.parametrize(
    ("node", "spec"),
    [
        (host("exclusive"), {"sharing": "Exclusive"}),
        (host(SLICED), {"sharing": "TimeSlicing", "timeSlicing": {"partitionCount": 4}}),
        (host(mig("all-balanced")), {"sharing": "MIG", "mig": {"partedConfig": "all-balanced"}}),
        (
            host(mig("all-7g.141gb"), device="2335"),
            {
                "sharing": "MIG",
                "mig": {
                    "partedConfig": "custom",
                    "customConfigs": [{"index": i, "slices": [{"profile": "7g.141gb", "count": 1}]} for i in (0, 1)],
                },
            },
        ),
    ],
)
def test_deckhouse_gets_the_sharing_on_its_node_group(node, spec):
    result = on_deckhouse({"a": node}, version="26.7")
    assert (outline(result.after)[0], result.node_steps) == (("deckhouse", "device_plugin", "device_plugin"), {})
    assert result.after[0]["args"] == {"node_groups": {"gpu": spec}}
    again = on_deckhouse({"a": node}, spec, others=["b"])
    assert (again.findings, again.after) == ([], result.after[1:])


@pytest.mark.parametrize(
    ("sharing", "awaited"),
    [
        ("exclusive", []),
        (SLICED, [{"nvidia.com/gpu": 8}]),
        (mig("all-1g.10gb"), [{"nvidia.com/mig-1g.10gb": 14}]),
    ],
)
def test_the_run_waits_until_deckhouse_has_applied_the_sharing(sharing, awaited):
    waits = on_deckhouse({"a": host(sharing)}).after[1:]
    assert [step["args"]["nodes"] for step in waits] == [[{"name": "a", "allocatable": item}] for item in awaited]


def test_a_node_group_changes_only_as_a_whole():
    group = "NodeGroup/gpu"
    assert found(on_deckhouse({"a": host(SLICED), "b": host("exclusive")})) == {("deckhouse-nodes-disagree", group)}
    assert found(on_deckhouse({"a": host(SLICED)}, others=["b"])) == {("deckhouse-group-partly-selected", group)}
    assert found(on_deckhouse({"a": host({**SLICED, "replicas": 101})})) == {("deckhouse-sharing-unsupported", group)}
    assert found(on_deckhouse({"a": host()}, mode="dra")) == {("dra-needs-opt-in", "")}


def test_a_profile_that_an_old_operator_may_lack_is_supplied_or_stops_the_plan():
    nodes = {"a": host({"mode": "mig", "profile": "all-1g.10gb"})}
    assert "all-1g.10gb" in plan(operator("25.10.1"), nodes).before[0]["args"]["mig_configs"]
    assert {id for id, _ in found(plan(operator("25.10.1", managed_by="argocd"), nodes))} == {
        "gpu-operator-managed-elsewhere"
    }
