"""The gpu_sharing module, and the configs that gpu_operator makes for it."""

import json
import sys

import yaml

from tests.lab import wait_for
from tests.lab.operator import crds

from .support import HOST_MANAGED, SLICED, drive, gpu_deployment, history, run, values


def share(operator, *flags, fails=False, timeout=30, **node):
    return run(operator, "gpu_sharing", {"nodes": [{"name": "gpu1", **node}], "timeout": timeout}, *flags, fails=fails)


def test_a_config_is_added_to_the_sites_own_config_map(operator):
    lab = operator.lab
    lab.kubectl("create", "namespace", "gpu-operator")
    lab.kubectl("-n", "gpu-operator", "create", "configmap", "site", "--from-literal=theirs=version: v1")
    own = {**HOST_MANAGED, "devicePlugin": {"config": {"name": "site"}}}
    operator.install("26.7.0", own)
    assert drive(operator, plugin_configs={"gpufleet-three": SLICED})["changed"]
    assert lab.get("-n", "gpu-operator", "configmap", "site")["data"] == {
        "theirs": "version: v1",
        "gpufleet-three": SLICED,
    }
    assert (values(operator), len(history(operator))) == (own, 1)

    node = {"plugin_config": "gpufleet-three", "allocatable": {"nvidia.com/gpu": 6}}
    assert share(operator, "--check", **node)["changed"]
    assert operator.allocatable()["gpu1"] == {"nvidia.com/gpu": 2}
    assert share(operator, **node)["changed"]
    assert operator.allocatable() == {"gpu1": {"nvidia.com/gpu": 6}, "gpu2": {"nvidia.com/gpu": 2}}
    assert not share(operator, **node)["changed"]
    assert share(operator, plugin_config="", allocatable={"nvidia.com/gpu": 2})["changed"]


def test_mig_needs_a_drained_node_and_a_fresh_success(operator):
    lab = operator.lab
    operator.install("26.7.0", HOST_MANAGED)
    lab.kubectl("cordon", "gpu2")
    lab.apply(gpu_deployment("train"))
    lab.kubectl("rollout", "status", "deployment/train")
    # The same count as before, so only the manager's word tells the two layouts apart.
    whole = {"mig_config": "all-7g.80gb", "allocatable": {"nvidia.com/gpu": 2}}
    assert "uses its GPUs" in share(operator, **whole, fails=True)["msg"]
    lab.kubectl("delete", "deployment", "train", "--cascade=foreground")
    assert "not cordoned" in share(operator, **whole, fails=True)["msg"]
    lab.kubectl("cordon", "gpu1")
    state = "nvidia.com/mig.config.state"
    wait_for("the old success", lambda: lab.get("node", "gpu1")["metadata"]["labels"].get(state) == "success")

    operator.stop()
    assert "reports no state" in share(operator, **whole, timeout=2, fails=True)["msg"]
    operator.start()
    assert share(operator, **whole)["allocatable"] == {"gpu1": {"nvidia.com/gpu": 2}}
    assert not share(operator, **whole)["changed"]

    assert share(operator, mig_config="no-such-layout", fails=True)["mig_failed"]
    earlier = "rollout.gpufleet.io/earlier-mig-config"
    assert lab.get("node", "gpu1")["metadata"]["labels"].get(earlier) == "all-7g.80gb"
    wrong = share(operator, mig_config="all-1g.10gb", allocatable={"nvidia.com/gpu": 56}, timeout=6, fails=True)
    assert "offers 14 nvidia.com/gpu, not 56 nvidia.com/gpu" in wrong["msg"]
    assert lab.get("node", "gpu1")["metadata"]["labels"][earlier] == "all-7g.80gb"
    share(operator, **whole)
    assert earlier not in lab.get("node", "gpu1")["metadata"]["labels"]


def test_become_for_all_hosts_runs_no_sudo_on_the_controller(operator):
    lab = operator.lab
    operator.install("26.7.0", HOST_MANAGED)
    drive(operator, plugin_configs={"gpufleet-three": SLICED})
    (lab.directory / "bin").mkdir()
    (lab.directory / "bin/sudo").write_text("#!/bin/sh\necho 'sudo ran on the controller' >&2; exit 1\n")
    (lab.directory / "bin/sudo").chmod(0o755)
    everyone = {"ansible_become": True, "ansible_python_interpreter": sys.executable}
    lab.inventory.write_text(yaml.safe_dump({"all": {"vars": everyone, "hosts": {"gpu1": {}}}}))
    node = {"name": "gpu1", "plugin_config": "gpufleet-three", "allocatable": {"nvidia.com/gpu": 6}}
    steps = [{"component": "sharing", "to": "three", "args": {"nodes": [node]}}]
    role = {"role": "gpufleet.rollout.gpu_operator", "vars": {"gpu_operator_steps": steps}}
    (lab.directory / "site.yml").write_text(json.dumps([{"hosts": "gpu1", "gather_facts": False, "roles": [role]}]))
    env = {"ANSIBLE_BECOME_ALLOW_SAME_USER": "true", "PATH": f"{lab.directory}/bin:{lab.environment()['PATH']}"}
    done = lab.run("ansible-playbook", lab.directory / "site.yml", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert operator.allocatable()["gpu1"] == {"nvidia.com/gpu": 6}


def test_an_old_operators_fixed_list_of_layouts_is_read_and_kept_beside_ours(operator):
    lab = operator.lab
    operator.install("25.10.1", HOST_MANAGED)
    # NVIDIA's Operator makes this ConfigMap from assets/state-mig-manager/0400_configmap.yaml.
    listed = {"all-3g.95gb": [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.95gb": 2}}]}
    text = yaml.safe_dump({"version": "v1", "mig-configs": listed})
    lab.kubectl("-n", "gpu-operator", "create", "cm", "default-mig-parted-config", f"--from-literal=config.yaml={text}")
    facts = run(operator, "cluster_info", {"gather": ["operator"]})["cluster"]["operator"]
    assert facts["mig_configs"] == listed
    drive(
        operator, mig_configs={"all-7g.80gb": [{"devices": "all", "mig-enabled": True, "mig-devices": {"7g.80gb": 1}}]}
    )
    ours = yaml.safe_load(lab.get("-n", "gpu-operator", "cm", "gpufleet-mig-layouts")["data"]["config.yaml"])
    assert {"all-3g.95gb", "all-7g.80gb"} <= ours["mig-configs"].keys()


def test_a_deckhouse_that_drops_custom_layouts_is_not_changed(operator):
    lab = operator.lab
    operator.define(crds.deckhouse(custom_layouts=False))
    for name in ("a", "b"):
        spec = {"nodeType": "Static", "gpu": {"sharing": "TimeSlicing", "timeSlicing": {"partitionCount": 2}}}
        lab.apply({"apiVersion": "deckhouse.io/v1", "kind": "NodeGroup", "metadata": {"name": name}, "spec": spec})
    custom = {"partedConfig": "custom", "customConfigs": [{"index": 0, "slices": [{"profile": "7g.80gb", "count": 1}]}]}
    groups = {"a": {"sharing": "Exclusive"}, "b": {"sharing": "MIG", "mig": custom}}
    assert "drops part of spec.gpu" in drive(operator, node_groups=groups, fails=True)["msg"]
    assert lab.get("nodegroup", "a")["spec"] == spec

    drive(operator, version="26.7.0", node_groups={"a": groups["a"]})
    assert lab.get("nodegroup", "a")["spec"] == {"nodeType": "Static", "gpu": {"sharing": "Exclusive"}}
    assert operator.helm("list", "--short") == ""
