import csv
import io

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.inventory import gpus_csv
from tests import fleets
from tests.unit.report import samples


def rows(facts, host="gpu-1"):
    report = samples.report_of(fleets.snapshot({host: facts, "down": None}), "audit")
    return list(csv.DictReader(io.StringIO(gpus_csv(report))))


def test_each_physical_gpu_has_a_row():
    facts = fleets.node_facts(mig=["1g.10gb", "1g.10gb", "3g.40gb"])
    first, second = rows(facts)
    assert first == {
        "host": "gpu-1",
        "node": "gpu-1",
        "groups": "gpu_nodes",
        "system": "ubuntu 22.04 x86_64",
        "driver_version": "535.183.01",
        "pci_address": "0000:19:00.0",
        "device_id": "0x20B2",
        "subsystem_id": "0x16C1",
        "numa_node": "0",
        "model": "NVIDIA A100-SXM4-80GB",
        "generation": "ampere",
        "uuid": facts["gpus"][0]["uuid"],
        "bound_driver": "nvidia",
        "mig_capable": "yes",
        "mig_mode": "enabled",
        "mig_pending": "enabled",
        "mig_layout": "2x 1g.10gb + 1x 3g.40gb",
        "fabric": "",
    }
    assert second["pci_address"] == "0000:3b:00.0"


def test_a_gpu_that_the_driver_does_not_see_is_named_from_its_pci_id():
    facts = fleets.node_facts(gpu="H100", count=1)
    facts["gpus"][0] |= {"model": None, "uuid": None, "mig_mode": None, "bound_driver": "vfio-pci"}
    [row] = rows(facts)
    assert (row["model"], row["uuid"], row["mig_capable"], row["bound_driver"]) == ("H100", "", "yes", "vfio-pci")


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("=SUM(1+1)", "'=SUM(1+1)"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@A1", "'@A1"),
        ("\t=1", "' =1"),
        ('"=1', "'\"=1"),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a =1"),
        ('a,"b"', 'a,"b"'),
        ("gpu-1=2", "gpu-1=2"),
    ],
)
def test_no_cell_is_a_formula(given, written):
    facts = fleets.node_facts(count=1)
    facts["gpus"][0]["model"] = given
    [row] = rows(facts, host=given)
    assert (row["host"], row["model"]) == (written, written)
