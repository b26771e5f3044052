"""Which containerd the kubelet has, and whose it is."""

from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd import runtime_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.rollback import backup_paths
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.host import Output
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.kubelet import kubelet_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.apt import Apt
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.audit import audit
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from tests.fleets import (
    CURRENT,
    PLAIN_CONFIG,
    containerd_facts,
    current_facts,
    fleet_of,
    journal,
    k8s_node,
    node_facts,
    operator,
    snapshot,
)
from tests.unit.node.fake_host import FakeHost
from tests.unit.plan.test_audit import report

from .support import MAIN, Outcome, facts
from .test_facts import install, unit

SNAP = "/var/snap/microk8s"
MISSING = "containerd-nvidia-runtime-missing"


@pytest.fixture
def host(tmp_path):
    host = FakeHost(tmp_path)
    install(host, "/usr/bin/containerd", "1.7.27")
    unit(host, "/usr/bin/containerd")
    return host


def read(host, packages=None):
    return runtime_facts(host, packages, kubelet_facts(host))[0]


def dpkg(owners):
    """With the output of `dpkg-query --search`."""

    def run(*argv):
        return Output(0, f"{owners[argv[-1]]}: {argv[-1]}\n", "") if argv[-1] in owners else Output(1, "", "no path")

    return SimpleNamespace(
        owner=lambda path: Apt.owner(SimpleNamespace(run=run), path),
        installed=dict,
        versions=lambda names: dict.fromkeys(names, "1.7.27-1"),
        foreign_holds=lambda names: [],
        is_pinned=lambda component, names: False,
    )


@pytest.mark.parametrize("is_running", [True, False])
def test_microk8s_is_found_through_its_kubelets_arguments(host, is_running):
    arguments = "--root-dir=${SNAP_COMMON}/kubelet\n--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock\n"
    host.put(f"{SNAP}/current/args/kubelet", arguments).put(f"{SNAP}/common/kubelet/pods/a/etc-hosts")
    if is_running:
        host.process(7, "/snap/microk8s/1/kubelite", f"--kubelet-args-file={SNAP}/current/args/kubelet")
    found = read(host)
    assert (found["owner"], found["owner_name"]) == ("other", "MicroK8s")
    assert found["socket"] == f"{SNAP}/common/run/containerd.sock"
    assert kubelet_facts(host)["runs_pods"] == is_running


def test_a_stopped_k0s_keeps_its_claim(host):
    assert read(host.put("/var/lib/k0s/bin/containerd"))["owner_name"] == "k0s"


@pytest.mark.parametrize(("namespace", "owner"), [("k8s.io", "other"), ("moby", "host")])
def test_under_a_kubelet_of_any_name_the_pods_shims_lead_to_its_containerd(host, namespace, owner):
    host.process(7, "/opt/x/hyperkube")
    host.process(8, "/opt/x/containerd-shim-runc-v2", "-namespace", namespace, "-id", "a", "-address", "/run/x.sock")
    assert read(host)["owner"] == owner


@pytest.mark.parametrize(("file", "name"), [("/opt/kops/bin/nodeup", "kOps"), ("/usr/bin/nodeadm", "EKS")])
def test_a_config_that_is_written_at_each_boot_is_left_alone(host, file, name):
    found = read(host.put(file).put(MAIN, "version = 2\n"))
    outcome = Outcome(found, "1.7.27")
    assert (outcome.plan.changes, backup_paths(host, found)) == ((), [])
    assert outcome.warnings["containerd-config-owned"]["message"].startswith(f"{name} writes")


def test_a_binary_on_a_read_only_image_is_left_alone(host, monkeypatch):
    monkeypatch.setattr("os.statvfs", lambda path: SimpleNamespace(f_flag=1))
    assert (read(host)["owner"], read(host)["source"]) == ("other", "embedded")


@pytest.mark.parametrize(
    ("owners", "name"),
    [({"/usr/bin/containerd": "moby-containerd"}, "moby-containerd"), ({"/bin/containerd": "site:amd64"}, "site")],
)
@pytest.mark.parametrize("is_linked", [False, True])
def test_another_packages_binary_stays_and_its_config_is_still_edited(host, owners, name, is_linked):
    if is_linked:
        install(host, "/usr/local/bin/containerd", "1.7.27")
        unit(host.symlink("/usr/local/bin/containerd", "../../bin/containerd"), "/usr/local/bin/containerd")
    found = read(host.put(MAIN, "version = 2\n"), dpkg(owners))
    assert (found["owner"], found["packages"], found["pinned"]) == ("package", {name: "1.7.27-1"}, False)
    assert backup_paths(host, found) == [MAIN]
    assert "nvidia" in Outcome(found, "1.7.27").runtimes()
    assert f"Upgrade {name} instead" in Outcome(found).refusal("containerd-version-owned")
    assert "a second one is not installed" in Outcome(found, "1.7.27", source="docker").refusal(
        "containerd-version-owned"
    )


def test_a_binary_that_no_package_owns_is_a_tarballs(host):
    assert (read(host, dpkg({}))["owner"], read(host, dpkg({}))["source"]) == ("host", "tarball")


def test_a_stopped_daemons_socket_may_be_set_in_an_import(host):
    host.put(MAIN, 'imports = ["a.toml"]\r\n').put("/etc/containerd/a.toml", "grpc.address = '/run/a.sock'\r\n")
    assert read(host)["socket"] == "/run/a.sock"


def test_the_advice_names_the_owners_own_file():
    node = facts(owner="other", owner_name="MicroK8s")
    assert "containerd-template.toml" in Outcome(node, "1.7.27").warnings["containerd-config-owned"]["fix"]


def plan_of(node, **reported):
    return make_plan(fleet_of(snapshot({"a": node}, k8s_nodes=[k8s_node("a", node, **reported)])), "upgrade").plan


@pytest.mark.parametrize(
    ("changes", "reported"),
    [
        ({"containerd": None}, "containerd://1.7.27"),
        ({"containerd": None}, "docker://27.0.1"),
        ({"kubelet": {"running": False}}, "containerd://1.6.36"),
        ({"kubelet": {"running": False}}, "cri-o://1.33.2"),
    ],
)
def test_a_node_whose_runtime_is_not_the_one_found_is_refused(changes, reported):
    plan = plan_of(node_facts("a", **changes), runtime=reported)
    assert plan["nodes"]["a"]["status"] == "blocked"
    assert f"The Node reports the runtime {reported}" in plan["nodes"]["a"]["note"]


def test_a_node_that_an_interrupted_switch_left_without_containerd_is_resumed():
    plan = plan_of(node_facts("a", containerd=None, journal=journal("changing")))
    assert ("containerd", "install") in [(item["component"], item["action"]) for item in plan["nodes"]["a"]["steps"]]


def test_a_plan_moves_no_containerd_that_another_package_owns():
    node = node_facts("a", containerd={"owner": "package", "source": "embedded", "owner_name": "moby-containerd"})
    steps = plan_of(node)["nodes"]["a"]["steps"]
    assert [item["action"] for item in steps if item["component"] == "containerd"] == ["configure"]


def without_runtime(**changes):
    return current_facts("a", containerd=containerd_facts(CURRENT[1], True, PLAIN_CONFIG), **changes)


def test_the_audit_reports_a_missing_runtime_and_the_plan_counts_it_as_fixed():
    found = [item for item in report({"a": without_runtime()}, "plan")["findings"] if item["subject"] == "a"]
    assert [(item["id"], item.get("fixed_by_plan")) for item in found] == [(MISSING, True)]


@pytest.mark.parametrize("nri", [False, True])
def test_the_operators_toolkit_needs_the_runtime_unless_it_is_an_nri_plugin(nri):
    node = without_runtime(toolkit={"owner": "operator"})
    found = audit(fleet_of(snapshot({"a": node}, operator=operator(settings={"cdi.nriPluginEnabled": nri}))))
    assert ["toolkit pod" in item["fix"] for item in found if item["id"] == MISSING] == [True] * (not nri)


def test_a_removed_shim_is_fixed_by_the_plan_that_moves_to_2x():
    config = PLAIN_CONFIG.replace("runc.v2", "runc.v1")
    findings = report({"a": node_facts("a", containerd=containerd_facts("1.7.24", config=config))}, "plan")["findings"]
    ids = ("containerd-deprecated", "containerd-cdi-disabled")
    assert {item["id"]: item.get("fixed_by_plan") for item in findings if item["id"] in ids} == dict.fromkeys(ids, True)


def test_the_audit_reports_a_config_that_containerd_will_not_restart_on_and_the_plan_repairs_it():
    config = f'disabled_plugins = ["cri"]\n{PLAIN_CONFIG}'
    node = current_facts("a", containerd=containerd_facts(CURRENT[1], True, config))
    result = report({"a": node}, "plan")
    (item,) = [item for item in result["findings"] if item["id"] == "containerd-plugin-name-invalid"]
    assert (item["severity"], item.get("fixed_by_plan")) == ("error", True)
    assert not any(item.get("blocks") for item in result["findings"])
