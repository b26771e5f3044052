"""Plans keep containerd, its config and the toolkit fit for the GPU Operator's pods."""

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from tests import fleets

from .operator_fleets import blockers, defaults, fleet, headline, held, node, outline, plan, steps


def test_a_pinned_toolkit_stays_unless_it_is_a_default_that_cannot_serve():
    pinned = {"explicit": ["toolkit.version"]}
    kept = plan(defaults(**pinned), rollout_operator="26.7")
    assert not any(component == "toolkit" for component, *_ in steps(kept))
    assert "toolkit.version" not in kept["before"][1]["diff"]
    dropped = plan(defaults("25.3.4", **pinned), rollout_operator="26.7")
    assert '-toolkit.version: "v1.17.8"' in dropped["before"][1]["diff"]
    own = defaults("25.3.4", toolkit="1.17.5", **pinned)
    assert "toolkit-too-old-for-gpu-operator" in blockers(plan(own, rollout_operator="26.7"))
    assert not blockers(plan(own, rollout_operator="26.7", node_variables={"rollout_toolkit": "1.20"}))


def test_a_hosts_toolkit_comes_before_the_chart_that_needs_it():
    facts = fleets.node_facts("a", containerd=fleets.containerd_facts("1.7.28"))
    kept = {"rollout_containerd": "1.7"}
    result = plan(fleets.operator("25.3.4"), [facts], rollout_operator="25.10", node_variables=kept)
    assert ("toolkit", "upgrade", "1.20.0") in steps(result)
    assert not result["before"]
    off = fleets.operator("25.3.4", settings={"cdi.enabled": False}, explicit=["cdi.enabled"])
    assert not blockers(plan(off, [facts], goal="stack", rollout_operator="25.10"))
    assert blockers(plan(fleets.operator("25.3.4"), [facts], goal="stack", rollout_operator="25.10"))


def test_an_operator_that_is_left_alone_still_gets_a_config_that_its_drop_in_fits():
    result = plan(defaults())
    assert (result["before"], result["after"], result["blockers"]) == ([], [], [])
    assert [action for _, action, _ in steps(result)] == ["upgrade", "configure", "verify"]
    assert "+version = 4" in result["nodes"]["a"]["steps"][1]["diff"]


def test_a_config_that_a_newer_drop_in_has_silenced_is_migrated():
    result = plan(defaults(), [node("a", containerd="2.1.6", drop_in=3)])
    assert not result["blockers"]
    diff = result["nodes"]["a"]["steps"][-2]["diff"]
    assert diff.count("+version = 4") == 2
    assert "pause" in diff


def test_a_config_of_another_tools_blocks_containerd_2_3():
    nodes, named = [node("a", containerd="2.1.6", drop_in=None)], {"rollout_containerd": "2.3"}
    nodes[0]["containerd"] |= {"owner": "kubespray"}
    assert blockers(plan(defaults(), nodes, node_variables=named)) == {"toolkit-drop-in-too-new"}
    reads_file = defaults("26.7.0", toolkit_reads_file=True)
    assert not blockers(plan(reads_file, nodes, node_variables=named))


def test_a_toolkit_in_the_users_values_is_held_and_rolled():
    result = plan(defaults(), rollout_operator_options={"values": {"toolkit": {"version": "v1.20.0"}}})
    assert outline(result["before"]) == [("26.3.3", "operands"), ("26.3.3", "change")]
    assert ("toolkit", "replace", "1.20.0") in steps(result)


def test_no_held_node_gets_pods_that_its_containerd_cannot_run():
    operator = held(outdated=["a", "b"])
    assert blockers(plan(operator, goal="stack")) == {"gpu-operator-needs-newer-containerd"}
    assert blockers(plan(operator, node_variables={"rollout_containerd": "1.7"}))


def test_a_host_toolkit_that_the_run_leaves_behind_stops_the_chart_that_it_cannot_serve():
    def whole(k8s_nodes=(), **operator):
        hosts = [fleets.node_facts(name, containerd=fleets.containerd_facts("1.7.28")) for name in "ab"]
        options = {"rollout_operator": "25.10", "node_variables": {"rollout_containerd": "1.7"}, "k8s_nodes": k8s_nodes}
        return fleet(fleets.operator("25.3.4", **operator), hosts, **options)

    assert not blockers(make_plan(whole(), "upgrade").plan)
    assert blockers(make_plan(whole([fleets.k8s_node("c")]), "upgrade").plan) == {"gpu-operator-toolkit-unknown"}
    under_helm, under_argo = whole(), whole(managed_by="argocd")
    for item in (under_helm, under_argo):
        item.nodes["b"].k8s_node["labels"]["rollout.gpufleet.io/skip"] = "true"
    assert blockers(make_plan(under_helm, "upgrade").plan) == {"toolkit-too-old-for-gpu-operator"}
    result = make_plan(under_argo, "upgrade").plan
    assert (result["blockers"], result.get("commit"), bool(steps(result))) == ([], None, True)
    assert "must not be committed yet. b:" in headline(under_argo)["headline"]
