"""The gpu_operator module's options, through ansible-playbook. They are checked before the cluster is read."""

import json
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.arguments import ARGUMENTS
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.context import DesiredState
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.steps import ClusterArgs

ROOT = Path(__file__).resolve().parents[3]
NO_CLUSTER = "no-such-kubeconfig"
CASES = {
    "unknown": ({"verison": "26.7", "values": {"token": "zq7"}}, "verison"),
    "internal": ({"change": {}}, "change"),
    "choice": ({"mode": "both"}, "value of mode must be one of: device_plugin, dra"),
    "switch": ({"evict_jobs": "perhaps"}, "evict_jobs"),
    "version": ({"version": "soon"}, "soon"),
    "nested": ({"host_managed": {"driver": "gpu1"}}, "host_managed[driver] is missing or of the wrong kind"),
    "secret": ({"values": "zq7"}, "values is not a dictionary"),
    "bundled": ({"options": {"timeout": "soon"}}, "rollout_operator_options: timeout"),
    "valid": ({"timeout": "15m", "version": "26.7", "mode": "", "hold": None, "evict_jobs": "yes"}, NO_CLUSTER),
}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arguments")
    access = {"kubeconfig": str(folder / NO_CLUSTER)}
    tasks = [
        {"gpufleet.rollout.gpu_operator": args | access, "register": name, "ignore_errors": True}
        for name, (args, _expected) in CASES.items()
    ]
    results = ", ".join(f"'{name}': {name}.msg" for name in CASES)
    tasks.append({"copy": {"content": "{{ {" + results + "} | to_json }}", "dest": str(folder / "messages.json")}})
    (folder / "play.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    subprocess.run(["ansible-playbook", folder / "play.yml"], check=True, capture_output=True, stdin=subprocess.DEVNULL)
    return json.loads((folder / "messages.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_bad_option_is_named_and_no_secret_is_quoted(messages, name):
    assert CASES[name][1] in messages[name]
    assert "zq7" not in messages[name]


def test_every_option_that_a_step_can_have_reaches_the_module():
    planned = {item.name for item in fields(DesiredState)}
    passed = yaml.safe_load((ROOT / "roles/gpu_operator/tasks/main.yml").read_text())[0][
        "gpufleet.rollout.gpu_operator"
    ]
    assert planned == ClusterArgs.__annotations__.keys() - {"nodes"}
    assert planned <= ARGUMENTS.keys() & passed.keys()
