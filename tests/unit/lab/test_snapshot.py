"""Taking a scenario's nodes from a snapshot.json."""

import json
from dataclasses import replace

import pytest

from tests.lab.kinds import KINDS
from tests.lab.lab import CHECKOUT
from tests.lab.node_files import CONTAINERD
from tests.lab.own_config import MAIN
from tests.lab.packages.stock import STANDARD

RELEASED = CHECKOUT / "tests/stored/7f1d676/snapshot.json"
FLEET = f"snapshot: {CHECKOUT}/examples/fleet/snapshot.json\n"
OWN = "snapshot: snapshot.json\n"


@pytest.fixture
def document():
    return json.loads(RELEASED.read_text())


def save(directory, document, **changes):
    facts = document["nodes"]["gpu1"]["facts"]
    for key, value in changes.items():
        facts[key] = facts[key] | value if isinstance(value, dict) else value
    directory.write("snapshot.json", json.dumps(document))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_released_snapshot_gives_the_node_that_it_was_taken_from(directory, encoding):
    directory.write("snapshot.json", RELEASED.read_text().replace("\n", "\r\n").encode(encoding))
    found, outdated = directory.read(OWN), KINDS["outdated"]
    software = replace(outdated.software, containerd="1.7.24")
    files = {MAIN: CONTAINERD.encode()}
    assert found.nodes == {"gpu1": replace(outdated, software=software, files=files, groups=("gpu_nodes",))}
    assert found.stock.drivers == ("535.261.03", "570.211.01", "580.196.07", "595.104.02", "620.70.06")
    assert (found.kubernetes, found.gpu_operator, found.is_standard) == ("1.34.3", "", False)


def test_too_many_classes_are_listed(directory):
    error = directory.error(FLEET)
    assert "9 classes of node, and at most 4 nodes boot" in error
    assert "train-h100-01 (12 like it): ubuntu 22.04, NVIDIA H100 80GB HBM3, driver 570.172.08" in error


def test_every_class_of_the_example_fleet_can_boot(directory):
    error = directory.error(FLEET + "max_nodes: 9")
    assert "train-h100-01, dev-v100-01: `containerd`: The lab has no containerd 1.7.28" in error
    assert "serve-l40s-01, serve-l40s-11: SELinux is enabled" in error
    found = directory.read(FLEET + "max_nodes: 9\noverride: {containerd: 1.7}\naccept: [selinux, mig, unfinished]")
    assert len(found.nodes) == 9
    assert "train-b200-06 is left out, since the snapshot has no facts of it." in found.notes
    assert "Accepted for serve-mig-01: mig." in found.notes


def test_a_chosen_host_keeps_its_versions_and_the_offers_of_its_repositories(directory):
    found = directory.read(FLEET + "hosts: [train-a100-02]")
    assert next(found.summary()) == (
        "train-a100-02: ubuntu 22.04, 8 x NVIDIA A100-SXM4-80GB, NVSwitch, driver 535.183.01 (proprietary, nvidia, "
        "dkms), containerd 1.7.24 (docker, your config), toolkit 1.17.3"
    )
    assert found.nodes["train-a100-02"].groups == ("gpu_nodes", "train_a100")
    assert found.stock.drivers == ("535.183.01", "570.172.08", "580.178.04", "595.91.07")
    assert found.stock.toolkits == ("1.17.3", "1.17.8", "1.19.1", "1.20.0")
    assert found.gpu_operator == "26.3.3"
    assert found.gpu_operator_values == {"driver": {"enabled": False}, "toolkit": {"enabled": False}}


def test_a_nodes_own_keys_win_over_the_override_and_the_snapshot(directory):
    text = "override: {containerd: 2.1, gpu_count: 2}\nnodes: {t4: {host: dev-t4-01, gpu_count: 3}}\ncluster: false"
    found = directory.read(FLEET + text)
    assert [(name, len(node.gpus), node.software.containerd) for name, node in found.nodes.items()] == [
        ("t4", 3, "2.1.9")
    ]
    assert not found.gpu_operator


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("hosts: [train-b200-06]", "no facts of train-b200-06: Failed to connect"),
        ("hosts: [gpu9]", "no host 'gpu9'. One host of each class: train-a100-01, train-a100-15"),
        ("hosts: []", "no node to boot"),
        ("hosts: [train-a100-01, train-a100-01]", "Two nodes would have this name"),
        ("hosts: [train-a100-01]\naccept: [all]", "no 'all'. Choose from architecture, selinux"),
        ("nodes: {a: {host: train-a100-01, kind: el}}", "takes the place of `kind`"),
    ],
)
def test_a_bad_choice_is_an_error(directory, text, said):
    assert said in directory.error(FLEET + text)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"os": {"arch": "aarch64"}}, "architecture"),
        ({"secure_boot": True}, "secure-boot"),
        ({"nvlink5": True}, "nvlink5"),
        ({"driver": {"owner": "runfile", "source": None, "installed": None}}, "runfile"),
        ({"driver": {"extra_modules": ["nvidia_peermem"]}}, "extra-modules"),
        ({"driver": {"loaded": "535.183.01"}}, "unfinished"),
        ({"toolkit": {"foreign_holds": ["libnvidia-container1"]}}, "held-packages"),
        ({"containerd": {"owner": "k3s", "source": "embedded", "version": "1.7.24-k3s1"}}, "runtime-owner"),
        ({"containerd": {"config_files": [{"path": MAIN, "text": 'password = "REDACTED-1"'}]}}, "redacted-config"),
        ({"problems": [{"component": "cdi", "message": "Cannot read."}]}, "unread"),
    ],
)
def test_what_the_lab_cannot_reproduce_has_to_be_accepted(directory, document, changes, name):
    save(directory, document, **changes)
    assert f"add {name} to `accept`" in directory.error(OWN)
    assert f"Accepted for gpu1: {name}." in directory.read(f"{OWN}accept: [{name}]").notes


def test_a_redacted_config_can_be_replaced(directory, document):
    save(directory, document, containerd={"config_files": [{"path": MAIN, "text": 'password = "REDACTED-1"'}]})
    directory.write("config.toml", "version = 2\n")
    found = directory.read(OWN + "override: {containerd_config: config.toml}")
    assert found.nodes["gpu1"].files == {MAIN: b"version = 2\n"}


def test_another_kubernetes_or_gpu_has_to_be_chosen(directory, document):
    document["cluster"]["kubernetes"] = "1.33.5-eks-113cf36"
    document["nodes"]["gpu1"]["facts"]["gpus"][0] |= {"device_id": "20B7", "model": "NVIDIA A30"}
    save(directory, document)
    error = directory.error(OWN)
    assert "no Kubernetes 1.33.5" in error
    assert "no 'NVIDIA A30 [20B7]'" in error
    assert directory.read(OWN + "kubernetes: 1.33\noverride: {gpu: A100}\naccept: mixed-gpus").kubernetes == "1.33.4"


def test_a_newer_driver_on_offer_than_the_lab_can_build_is_an_error(directory, document):
    document["nodes"]["gpu1"]["offers"]["driver"]["versions"]["nvidia"].append("630.10.01")
    save(directory, document)
    assert "Your repositories offer driver 630.10.01" in directory.error(OWN)


def test_the_operators_driver_and_toolkit_come_from_the_operator(directory, document):
    document["cluster"]["operator"] = {"platform": "operator", "managed_by": "helm", "mode": "device_plugin"}
    document["cluster"]["operator"] |= {"version": "26.3.3", "components": {"driver": "580.95.05", "toolkit": "1.19.1"}}
    document["nodes"]["gpu1"]["offers"] = None
    save(directory, document, driver={"owner": "operator"}, toolkit={"owner": "operator"})
    found = directory.read(OWN)
    assert (found.nodes["gpu1"].software.driver, found.nodes["gpu1"].software.toolkit) == ("", "")
    assert found.gpu_operator_values == {
        "driver": {"enabled": True, "version": "580.95.05"},
        "toolkit": {"enabled": True, "version": "v1.19.1"},
    }
    assert found.stock == STANDARD


def test_a_host_name_becomes_a_node_name(directory, document):
    document["nodes"] = {"GPU_01.example.com": document["nodes"]["gpu1"]}
    document["cluster"] = None
    directory.write("snapshot.json", json.dumps(document))
    found = directory.read(OWN)
    assert (list(found.nodes), found.cluster) == (["gpu-01-example-com"], False)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (RELEASED.read_text()[:500], "is not JSON"),
        (RELEASED.with_name("report.json").read_text(), "is not a snapshot"),
        ('{"kind": "snapshot", "schema": 2}', "has schema 2"),
        (RELEASED.read_text().replace('"gpus"', '"other"'), "is damaged (KeyError: 'gpus')"),
    ],
    ids=["cut", "report", "newer", "damaged"],
)
def test_a_bad_file_is_an_error(directory, content, said):
    directory.write("snapshot.json", content)
    assert said in directory.error(OWN)
