"""Clusters on which the GPU Operator runs the driver and the toolkit, as it does with its chart's defaults."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.verdict import verdict
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.orders import order_for
from tests import fleets

SKIP = {"nvidia.com/gpu-driver-upgrade.skip": "true"}
RUNTIME = """
[plugins."{plugin}".containerd.runtimes.nvidia]
  runtime_type = "io.containerd.runc.v2"
[plugins."{plugin}".containerd.runtimes.nvidia.options]
  BinaryName = "/usr/local/nvidia/toolkit/nvidia-container-runtime"
  SystemdCgroup = true
"""
DROP_INS = {
    2: fleets.PLAIN_CONFIG + RUNTIME.format(plugin="io.containerd.grpc.v1.cri"),
    3: "version = 3\n" + RUNTIME.format(plugin="io.containerd.cri.v1.runtime"),
}
NO_PACKAGES = {"packages": {}, "pinned": False}


def node(host, driver="580.126.20", containerd="1.7.28", drop_in=2, **overrides):
    facts = fleets.node_facts(host)
    main = 'imports = ["/etc/containerd/conf.d/*.toml"]\n' + fleets.PLAIN_CONFIG
    facts["containerd"] = fleets.containerd_facts(containerd, pinned=True, config=main)
    if drop_in:
        file = {"path": "/etc/containerd/conf.d/99-nvidia.toml", "text": DROP_INS[drop_in], "sha256": "0" * 64}
        facts["containerd"]["config_files"].append(file)
    absent = dict.fromkeys(("source", "on_disk", "on_disk_flavor", "libraries", "installed"))
    facts["driver"] |= {**absent, **NO_PACKAGES, "owner": "operator" if driver else "none", "loaded": driver}
    facts["toolkit"] |= {**NO_PACKAGES, "owner": "operator", "version": None}
    facts["cdi"] = fleets.cdi_facts()
    return fleets.merged(facts, overrides)


def defaults(version="26.3.3", driver=None, toolkit=None, settings=(), **overrides):
    bundled = load_matrix(None).operator_components(version)
    components = {"driver": driver or bundled["driver"], "toolkit": toolkit or bundled["toolkit"]}
    values = {
        "cdi.enabled": not version.startswith("25.3"),
        "daemonsets.updateStrategy": "RollingUpdate",
        "dcgmExporter.enabled": True,
        "driver.enabled": True,
        "driver.upgradePolicy.autoUpgrade": True,
        "driver.version": components["driver"],
        "toolkit.enabled": True,
        "toolkit.version": f"v{components['toolkit']}",
        **dict(settings),
    }
    return fleets.operator(version, **{"components": components, "settings": values, "explicit": [], **overrides})


def fleet(operator, nodes=None, kubernetes="1.33.5", node_variables=None, members=(), labels=None, **variables):
    nodes = nodes or [node("a"), node("b")]
    waivers = [{"id": "kubernetes-end-of-life", "reason": "Not the subject."}]
    document = fleets.snapshot(
        {facts["hostname"]: facts for facts in nodes},
        members=members,
        variables={"rollout_operator_options": {"monitoring": False} if operator else {}, **variables},
        node_variables={"rollout_waivers": waivers, **(node_variables or {})},
        kubernetes=kubernetes,
        operator=operator,
    )
    for member in document["cluster"]["nodes"].values():
        member["labels"] |= labels or {}
    return fleets.fleet_of(document)


def plan(*args, goal="upgrade", **options):
    return make_plan(fleet(*args, **options), goal).plan


def steps(result, host="a"):
    return [(step["component"], step["action"], step["to"]) for step in result["nodes"][host]["steps"]]


def outline(items):
    return [(item["to"], item["args"].get("hold")) for item in items]


def blockers(result):
    return {item["id"] for item in result["blockers"]}


def headline(whole, playbook="plan"):
    report = empty_report(playbook, playbook == "plan", fleets.CREATED, fleets.AS_OF)
    add_fleet(report, whole, make_plan(whole, "upgrade"))
    return verdict(report, "error")


@pytest.mark.parametrize(
    ("start", "hops"),
    [("25.3.4", ["25.10.1", "26.3.3", "26.7.3"]), ("25.10.1", ["26.3.3", "26.7.3"]), ("26.3.3", ["26.7.3"])],
)
def test_a_default_cluster_reaches_26_7_with_one_drain(start, hops):
    operator = defaults(start)
    result = plan(operator, [node("a", operator["components"]["driver"])], rollout_operator="26.7")
    assert not result["blockers"]
    assert outline(result["before"]) == [(start, "operands"), *((hop, "change") for hop in hops)]
    assert outline(result["after"]) == [("26.7.3", "end")]
    assert result["later"] == []
    assert steps(result) == [
        ("containerd", "upgrade", "2.3.7"),
        ("containerd", "configure", "2.3.7"),
        ("driver", "replace", "580.178.04"),
        ("toolkit", "replace", "1.20.2"),
        ("gpu_operator", "replace", "26.7.3"),
        ("node", "verify", None),
    ]
    assert "+version = 4" in result["nodes"]["a"]["steps"][1]["diff"]
    # The very first change holds every pod, and no step pins the toolkit.
    assert '+daemonsets.updateStrategy: "OnDelete"' in result["before"][0]["diff"]
    assert result["after"][0]["diff"] == '-daemonsets.updateStrategy: "OnDelete"\n'
    assert not any("toolkit.version" in item["diff"] for item in result["before"])
    assert ("CDI is on by default" in result["before"][1]["reason"]) == (start == "25.3.4")


def test_the_order_installs_no_driver_on_the_host():
    whole = fleet(defaults(), rollout_operator="26.7")
    order = order_for(whole, whole.nodes["a"], make_plan(whole, "upgrade").plan["nodes"]["a"], "upgrade")
    assert (order["driver"], order["toolkit"], order["expected"]["toolkit"]) == (None, None, None)
    assert order["expected"]["driver"] == order["target"]["driver"] == "580.178.04"
    assert order["containerd"] == [{"version": "2.3.7", "configure": False, "migrate": True}]
    assert order["operator"]["replaces"]


def test_a_node_outside_the_run_still_gates_the_chart():
    other = fleets.member("c", runtime="containerd://1.7.28")
    result = plan(defaults(), members=[other], rollout_operator="26.7")
    assert {(item["id"], item["subject"]) for item in result["blockers"]} == {
        ("gpu-operator-needs-newer-containerd", "c")
    }


def test_a_named_driver_moves_through_the_operator_and_holds_only_the_driver():
    result = plan(defaults(), node_variables={"rollout_driver": "595", "rollout_containerd": "1.7"})
    assert steps(result) == [
        ("driver", "replace", "595.91.07"),
        ("gpu_operator", "replace", "26.3.3"),
        ("node", "verify", None),
    ]
    assert [item["diff"] for item in result["before"]] == [
        "",
        '-driver.version: "580.126.20"\n+driver.version: "595.91.07"\n',
    ]
    assert outline(result["after"]) == [("26.3.3", "end")]


@pytest.mark.parametrize("options", [{"driver_version": "595"}, {"values": {"driver": {"version": "595.91.07"}}}])
@pytest.mark.parametrize("goal", ["upgrade", "stack"])
def test_a_driver_in_the_options_is_rolled_too(options, goal):
    result = plan(defaults(), goal=goal, rollout_operator_options=options)
    assert ("driver", "replace", "595.91.07") in steps(result)
    assert outline(result["before"]) == [("26.3.3", "driver"), ("26.3.3", "change")]


def test_the_hold_outlasts_a_limited_run():
    result = plan(defaults(), members=[fleets.member("c")], node_variables={"rollout_driver": "595"})
    assert result["before"]
    assert not result["after"]


def test_one_driver_for_all_nodes():
    whole = fleet(defaults())
    document = whole.snapshot
    document["nodes"]["a"]["variables"] = {"rollout_driver": "595"}
    document["nodes"]["b"]["variables"] = {"rollout_driver": "580"}
    result = make_plan(fleets.fleet_of(document), "upgrade").plan
    assert "595.91.07 for a; 580.178.04 for b" in result["blockers"][0]["message"]


def test_a_precompiled_driver_is_given_by_branch():
    operator = defaults(driver="580", settings={"driver.usePrecompiled": True})
    result = plan(operator, node_variables={"rollout_driver": "595"})
    assert '+driver.version: "595"' in result["before"][1]["diff"]
    assert ("driver", "replace", "580") not in steps(plan(operator, rollout_operator="26.7"))


def test_auto_upgrade_is_on_only_during_the_hold():
    operator = defaults(settings={"driver.upgradePolicy.autoUpgrade": False})
    result = plan(operator, rollout_operator="26.7")
    assert "+driver.upgradePolicy.autoUpgrade: true" in result["before"][0]["diff"]
    assert "+driver.upgradePolicy.autoUpgrade: false" in result["after"][0]["diff"]


def test_a_driver_pod_that_would_uncordon_blocks_the_plan():
    sandboxed = {"sandboxWorkloads.enabled": True}
    assert blockers(plan(defaults(settings=sandboxed), rollout_operator="26.7")) == {"gpu-operator-would-uncordon"}
    assert not blockers(plan(defaults(settings=sandboxed, passive_driver_manager=True), rollout_operator="26.7"))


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


def held(**overrides):
    record = {"revision": 4, "restore": {"daemonsets.updateStrategy": None}, "awaited": {}}
    settings = {"daemonsets.updateStrategy": "OnDelete"}
    return defaults("26.7.0", "580.178.04", settings=settings, **{"hold": record, **overrides})


@pytest.mark.parametrize("variables", [{}, {"rollout_operator": "26.7"}])
def test_a_rerun_rolls_the_nodes_that_are_left_and_ends_the_hold(variables):
    done = node("a", "580.178.04", "2.3.7", drop_in=None)
    done["containerd"]["config_files"][0]["text"] = "version = 4\n"
    result = plan(held(outdated=["b"], explicit=["driver.version"]), [done, node("b")], labels=SKIP, **variables)
    assert not result["blockers"]
    assert (steps(result, "a"), result["before"]) == ([], [])
    assert ("gpu_operator", "replace", "26.7.0") in steps(result, "b")
    assert outline(result["after"]) == [("26.7.0", "end")]


def test_sharing_waits_for_the_end_of_the_hold():
    sharing = {"rollout_sharing": {"mode": "time_slicing", "replicas": 4}}
    result = plan(defaults(), rollout_operator="26.7", node_variables=sharing)
    assert "devicePlugin" not in result["before"][1]["diff"]
    assert [item["args"].get("hold") for item in result["after"]] == ["end", None, None]
    limited = plan(
        defaults(),
        members=[fleets.member("c", runtime="containerd://2.3.7")],
        rollout_operator="26.7",
        node_variables=sharing,
    )
    assert blockers(limited) == {"gpu-operator-nodes-held"}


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


@pytest.mark.parametrize("operator", [defaults(managed_by="olm", components={"driver": None}), None])
def test_a_driver_pod_that_is_restarting_gets_no_host_driver_beside_it(operator):
    result = plan(operator, [node("a", driver=None)])
    assert not result["blockers"]
    assert not any(component == "driver" or action == "reboot" for component, action, _ in steps(result))


def test_a_named_driver_is_an_error_where_its_operator_is_not_found():
    assert blockers(plan(None, node_variables={"rollout_driver": "595"})) == {"driver-bad-target"}


@pytest.mark.parametrize("owner", ["argocd", "other"])
def test_under_gitops_the_nodes_are_prepared_and_the_plan_says_what_to_commit(owner):
    whole = fleet(defaults(managed_by=owner, release=None), rollout_operator="26.7")
    result = make_plan(whole, "upgrade").plan
    assert not result["blockers"]
    assert [component for component, *_ in steps(result)] == ["containerd", "containerd", "node"]
    assert (outline(result["before"]), result["after"]) == ([("26.3.3", "driver")], [])
    assert result["commit"]["version"] == "26.7.3"
    assert result["commit"]["values"] == {
        "daemonsets": {"updateStrategy": "OnDelete"},
        "driver": {"version": "580.178.04"},
        "toolkit": {"version": "v1.20.2"},
    }
    said = headline(whole)
    assert said["ok"]
    assert "commit version v26.7.3" in said["headline"]
    assert "drains each node" in said["headline"]


def test_under_olm_a_version_comes_with_its_image():
    operator = defaults(managed_by="olm", images={"driver": "nvcr.io/nvidia/driver"}, components={"driver": None})
    del operator["settings"]["driver.version"]
    driver = plan(operator, rollout_operator="26.7")["commit"]["values"]["driver"]
    assert driver == {"version": "580.178.04", "repository": "nvcr.io/nvidia", "image": "driver"}


def test_gitops_takes_one_version_at_a_time_and_drains_nothing_in_between():
    result = plan(defaults("25.10.1", managed_by="argocd", outdated=["a", "b"]), rollout_operator="26.7")
    assert result["commit"]["version"] == "26.3.3"
    assert steps(result) == []


def test_a_gate_withholds_the_commit_and_not_the_work_on_the_nodes():
    other = fleets.member("c", runtime="containerd://1.7.28")
    whole = fleet(defaults(managed_by="argocd"), members=[other], rollout_operator="26.7")
    result = make_plan(whole, "upgrade").plan
    assert steps(result)
    assert (result["blockers"], result.get("commit")) == ([], None)
    assert "must not be committed yet" in headline(whole)["headline"]


def test_the_hold_waits_for_a_commit_that_is_on_its_way():
    record = {"revision": None, "restore": {}, "awaited": {"gpu_operator": "26.7.0"}}
    operator = defaults(managed_by="argocd", hold=record, driver="580.178.04")
    assert not plan(operator, labels=SKIP)["after"]
    assert outline(plan(operator, labels=SKIP, rollout_operator="26.3")["after"]) == [("26.3.3", "end")]


def test_a_rollback_takes_the_operators_driver_back_without_a_reboot():
    journal = fleets.journal(before=("580.126.20", "2.3.7", None))
    journal["target"] = {"driver": "595.91.07"}
    nodes = [node("a", "595.91.07", "2.3.7", journal=journal)]
    result = plan(defaults(driver="595.91.07"), nodes, goal="rollback")
    assert not result["blockers"]
    assert '+driver.version: "580.126.20"' in result["before"][1]["diff"]
    assert [action for _, action, _ in steps(result)] == ["restore", "replace", "replace", "verify"]
    assert outline(result["after"]) == [("26.3.3", "end")]


@pytest.mark.parametrize(("state", "status"), [("active", "deferred"), ("failed", "deferred"), ("pending", "work")])
def test_nodes_that_the_operator_upgrades_are_unavailable(state, status):
    settings = {"rollout_driver": "595"}
    whole = fleet(defaults(), node_variables=settings, rollout_max_unavailable=1)
    whole.nodes["a"].member["driver_upgrade"] = state
    result = make_plan(whole, "upgrade").plan
    # The other node has no room beside it.
    assert [entry["status"] for entry in result["nodes"].values()] == [status, status]


def test_a_node_that_the_operator_may_take_is_not_drained_without_a_hold():
    whole = fleet(defaults(outdated=["a"]))
    whole.nodes["a"].member["driver_upgrade"] = "pending"
    assert "would uncordon it" in make_plan(whole, "upgrade").plan["nodes"]["a"]["note"]


def test_the_audit_names_an_operator_that_is_not_ready_and_what_is_held():
    found = {(item["id"], item["subject"]) for item in audit(fleet(held(ready=False, outdated=["b"])))}
    assert {("gpu-operator-not-ready", "cluster"), ("gpu-operator-nodes-held", "cluster")} <= found
    assert {subject for id, subject in found if id == "gpu-operator-pods-outdated"} == {"b"}


def test_the_crds_default_mig_config_does_not_reach_26_3():
    named = {
        "settings": {"migManager.config.name": "default-mig-parted-config"},
        "explicit": ["migManager.config.name"],
    }
    diff = plan(defaults("25.10.1", **named), rollout_operator="26.3")["before"][1]["diff"]
    assert '-migManager.config.name: "default-mig-parted-config"' in diff


@pytest.mark.parametrize("owner", ["flux", "fleet", "helm-controller"])
def test_a_commit_pins_no_toolkit_that_is_seen_to_follow_the_chart(owner):
    assert plan(defaults(managed_by=owner), rollout_operator="26.7")["commit"]["values"].keys() == {
        "driver",
        "daemonsets",
    }


def test_the_users_values_cannot_lift_the_hold():
    options = {"values": {"daemonsets": {"updateStrategy": "RollingUpdate"}}}
    result = plan(defaults("25.10.1"), rollout_operator="26.7", rollout_operator_options=options)
    assert all('+daemonsets.updateStrategy: "OnDelete"' in item["diff"] for item in result["before"])


def test_a_toolkit_in_the_users_values_is_held_and_rolled():
    result = plan(defaults(), rollout_operator_options={"values": {"toolkit": {"version": "v1.20.0"}}})
    assert outline(result["before"]) == [("26.3.3", "operands"), ("26.3.3", "change")]
    assert ("toolkit", "replace", "1.20.0") in steps(result)


def test_no_held_node_gets_pods_that_its_containerd_cannot_run():
    operator = held(outdated=["a", "b"])
    assert blockers(plan(operator, goal="stack")) == {"gpu-operator-needs-newer-containerd"}
    assert blockers(plan(operator, node_variables={"rollout_containerd": "1.7"}))


def test_a_deferred_node_does_not_pass_the_gate_on_a_promise():
    whole = fleet(defaults(), rollout_operator="26.7", rollout_max_unavailable=2)
    whole.nodes["a"].member["unschedulable"] = True
    assert blockers(make_plan(whole, "upgrade").plan) == {"plan-operator-may-wait"}


def test_a_rerun_does_not_trust_daemon_sets_that_may_not_have_changed_yet():
    result = plan(held(unverified=True, ready=False, explicit=["driver.version"]), labels=SKIP)
    assert "Wait for the Operator" in result["before"][0]["reason"]
    assert ("driver", "replace", "580.178.04") in steps(result)


def test_a_hop_that_deletes_the_driver_daemon_sets_is_blocked():
    result = plan(defaults(driver_crd=True), rollout_operator="26.7")
    assert blockers(result) == {"gpu-operator-replaces-driver-daemonsets"}


def test_a_host_toolkit_that_the_run_leaves_behind_stops_the_chart_that_it_cannot_serve():
    def whole(members=(), **operator):
        hosts = [fleets.node_facts(name, containerd=fleets.containerd_facts("1.7.28")) for name in "ab"]
        options = {"rollout_operator": "25.10", "node_variables": {"rollout_containerd": "1.7"}, "members": members}
        return fleet(fleets.operator("25.3.4", **operator), hosts, **options)

    assert not blockers(make_plan(whole(), "upgrade").plan)
    assert blockers(make_plan(whole([fleets.member("c")]), "upgrade").plan) == {"gpu-operator-toolkit-unknown"}
    under_helm, under_argo = whole(), whole(managed_by="argocd")
    for item in (under_helm, under_argo):
        item.nodes["b"].member["labels"]["rollout.gpufleet.io/skip"] = "true"
    assert blockers(make_plan(under_helm, "upgrade").plan) == {"toolkit-too-old-for-gpu-operator"}
    result = make_plan(under_argo, "upgrade").plan
    assert (result["blockers"], result.get("commit"), bool(steps(result))) == ([], None, True)
    assert "must not be committed yet. b:" in headline(under_argo)["headline"]


def test_values_that_would_lift_the_hold_apply_at_its_end():
    values = {"daemonsets": {"updateStrategy": "RollingUpdate"}, "driver": {"upgradePolicy": {"autoUpgrade": False}}}
    operator = defaults(settings={"daemonsets.updateStrategy": "OnDelete"})
    result = plan(operator, rollout_operator="26.7", rollout_operator_options={"values": values})
    during, after = result["before"][1]["diff"], result["after"][0]["diff"]
    assert ('updateStrategy: "OnDelete"' in during, "+driver.upgradePolicy.autoUpgrade: true" in during) == (True, True)
    assert ('+daemonsets.updateStrategy: "RollingUpdate"' in after, "autoUpgrade: false" in after) == (True, True)


def test_nodes_with_their_own_driver_and_toolkit_are_drained_only_for_the_sites_on_delete():
    hosts = [fleets.current_facts("a")]
    own = {"nvidia.com/gpu.deploy.driver": "false", "nvidia.com/gpu.deploy.container-toolkit": "false"}
    result = plan(defaults(), hosts, labels=own, rollout_operator="26.7")
    assert (steps(result), result["blockers"]) == ([], [])
    manual = fleets.operator(settings={"daemonsets.updateStrategy": "OnDelete"})
    assert ("gpu_operator", "replace", "26.7.3") in steps(plan(manual, hosts, rollout_operator="26.7"))


def test_values_of_the_users_own_are_refused_under_gitops():
    options = {"values": {"dcgm": {"enabled": True}}}
    result = plan(defaults(managed_by="argocd"), rollout_operator="26.7", rollout_operator_options=options)
    assert blockers(result) == {"gpu-operator-managed-elsewhere"}
