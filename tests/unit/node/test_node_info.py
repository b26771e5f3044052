import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.facts import NodeFacts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.inventory import node_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.shape import require_shape
from tests.unit.node.fake_host import FakeHost
from tests.unit.node.gpu_node import GpuNode


def read(host, **options):
    before = host.files()
    facts = json.loads(json.dumps(node_facts(host, **options)))
    require_shape(facts, NodeFacts, "The facts")
    assert host.files() == before
    return facts


def test_a_machine_with_nothing_on_it(tmp_path):
    facts = read(FakeHost(tmp_path))
    assert (facts["gpus"], facts["driver"]["owner"], facts["containerd"], facts["problems"]) == ([], "none", None, [])


def test_an_unsupported_os_is_still_read(tmp_path):
    facts = read(GpuNode(tmp_path).put("/etc/os-release", 'ID="sles"\nID_LIKE="suse"\nVERSION_ID="15.6"\n'))
    assert (facts["os"]["family"], facts["driver"]["loaded"], facts["problems"]) == ("other", "580.178.04", [])


def test_nvidia_smi_is_asked_each_question_once(tmp_path):
    node = GpuNode(tmp_path).save_spec("/etc/cdi/nvidia.yaml")
    assert read(node)["cdi"]["current"]
    assert [argv[0].partition("=")[0] for argv in node.ran("nvidia-smi")] == ["--query-gpu", "-q", "nvlink"]


@pytest.mark.parametrize("rc", [124, 137, -9])
def test_a_hanging_driver_is_waited_for_once_and_costs_only_its_own_fields(tmp_path, rc):
    node = GpuNode(tmp_path).program("nvidia-smi", rc=rc)
    facts = read(node)
    assert facts["problems"] == [{"component": "driver", "message": "nvidia-smi did not answer within 30 s."}]
    assert (facts["driver"]["loaded"], [gpu["device_id"] for gpu in facts["gpus"]]) == ("580.178.04", ["2330"] * 2)
    assert len(node.ran("nvidia-smi")) == 1


@pytest.mark.parametrize(
    ("damage", "what"),
    [
        (lambda node: node.program("apt-get").program("dpkg-query", rc=2), "the installed packages"),
        (lambda node: node.program("apt-get").program("dpkg-query", "a\tb\tc\td\te\n"), "the installed packages"),
        (lambda node: node.process(5, "kubelet", "--config=/k").put("/k", "{"), "the kubelet's settings"),
        (lambda node: node.put("/var/lib/gpufleet-rollout/journal.json", "{"), "the journal"),
        (lambda node: node.symlink("/etc/cdi/nvidia.yaml", "nvidia.yaml"), "the CDI specs"),
        (lambda node: node.symlink("/etc/os-release", "os-release"), "the operating system"),
    ],
)
def test_a_section_that_cannot_be_read_is_one_problem(tmp_path, damage, what):
    facts = read(damage(GpuNode(tmp_path)))
    assert [problem["message"].split(":")[0] for problem in facts["problems"]] == [f"Cannot read {what}"]
    assert facts["driver"]["loaded"] == "580.178.04"


def test_reading_without_root_says_so(tmp_path):
    assert "become" in read(GpuNode(tmp_path), is_root=False)["problems"][0]["message"]
