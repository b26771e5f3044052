from datetime import date

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from tests.unit.matrix.helpers import MATRIX, TODAY


@pytest.mark.parametrize(
    ("component", "wanted", "stack", "version", "floor"),
    [
        ("driver", "auto", {"driver": "535.104.05"}, "580", "580.178.04"),
        ("driver", " Auto ", {}, "580", "580.178.04"),
        ("driver", "auto", {"driver": "580.95.05"}, "580", "580.178.04"),
        ("driver", "auto", {"driver": "580.196.07"}, "580.196.07", "580.178.04"),
        ("driver", "auto", {"driver": "595.91.07"}, "595.91.07", "595.91.07"),
        ("driver", "auto", {"driver": "590.48.01"}, "620", None),
        ("driver", "auto", {"driver": "630.1.02"}, "630.1.02", None),
        ("driver", "auto", {"driver": "470.256.02", "gpu": "V100"}, "580", "580.178.04"),
        ("driver", "R595", {"driver": "580.178.04"}, "595", "595.91.07"),
        ("driver", 580, {"driver": "580.178.04"}, "580.178.04", "580.178.04"),
        ("driver", "580.95.05", {"driver": "595.91.07"}, "580.95.05", None),
        ("containerd", "auto", {"containerd": "1.7.24"}, "2.3", None),
        ("containerd", "auto", {}, "2.3", None),
        ("containerd", "auto", {"containerd": "2.0.11", "kubernetes": "1.34"}, "2.0.11", None),
        ("containerd", "auto", {"containerd": "2.0.11", "kubernetes": "1.35"}, "2.3", None),
        ("containerd", "auto", {"containerd": "2.3.4", "gpu_operator": "26.7"}, "2.3.4", None),
        ("containerd", "auto", {"containerd": "2.4.0", "gpu_operator": "26.7"}, "2.4.0", None),
        ("containerd", 2.1, {"containerd": "2.1.9"}, "2.1.9", None),
        ("containerd", "1.7", {"containerd": "1.7.12"}, "1.7", "1.7.16"),
        ("toolkit", "auto", {"toolkit": "1.19.1"}, "1.20", "1.20.0"),
        ("toolkit", "auto", {}, "1.20", "1.20.0"),
        ("toolkit", "auto", {"toolkit": "1.20.0"}, "1.20.0", "1.20.0"),
        ("toolkit", "auto", {"toolkit": "1.21.0"}, "1.21.0", "1.20.0"),
        ("toolkit", "1.20.2", {"toolkit": "1.20.0"}, "1.20.2", "1.20.0"),
    ],
)
def test_choose_target(component, wanted, stack, version, floor):
    choice = matrix.choose_target(MATRIX, component, wanted, stack, TODAY)
    assert (str(choice.version), choice.floor and str(choice.floor)) == (version, floor)


def test_auto_leaves_a_supported_containerd_for_the_operator():
    def choose(operator):
        stack = {"containerd": "1.7.34", "gpu_operator": operator}
        return str(matrix.choose_target(MATRIX, "containerd", "auto", stack, date(2026, 9, 4)).version)

    assert (choose("26.3.3"), choose("26.7.0")) == ("1.7.34", "2.3")


def test_a_new_toolkit_advisory_raises_the_floor():
    data = matrix.load_matrix({"components": {"toolkit": {"advisories": {"CVE-2099-1": {"fixed": "1.20.3"}}}}})
    choice = matrix.choose_target(data, "toolkit", "auto", {"toolkit": "1.20.0"}, TODAY)
    assert (str(choice.version), str(choice.floor)) == ("1.20", "1.20.3")


@pytest.mark.parametrize(
    ("component", "wanted", "stack", "as_of", "message"),
    [
        ("driver", "581", {}, TODAY, "R581 is unknown.* 580"),
        ("driver", "595", {"gpu": "V100"}, TODAY, "Keep this node on R580"),
        ("driver", "auto", {"gpu": "V100", "driver": "595.91.07"}, TODAY, "never lowers"),
        ("driver", "auto", {"gpu": "V100", "driver": "580.178.04"}, date(2028, 7, 1), "stop at R580"),
        ("driver", "auto", {"gpu": "K80"}, TODAY, "stop at R470"),
        ("containerd", 2, {}, TODAY, "names no minor version"),
        ("toolkit", "1.19.1", {}, TODAY, "below 1.20.0"),
    ],
)
def test_choose_target_refuses(component, wanted, stack, as_of, message):
    with pytest.raises(RolloutError, match=message):
        matrix.choose_target(MATRIX, component, wanted, stack, as_of)


@pytest.mark.parametrize(
    ("gpus", "driver", "wanted", "flavour"),
    [
        (["A100"], "560", "auto", "open"),
        (["A100"], "555", "auto", "proprietary"),
        (["A100"], "580", "proprietary", "proprietary"),
        (["A100", "V100"], "580", "auto", "proprietary"),
        (["0ffa"], "470", "auto", "proprietary"),
        (["GH200"], "535", "auto", "open"),
        (["7fff"], "580", "auto", "open"),
        ([], "630", "auto", "open"),
    ],
)
def test_module_flavor(gpus, driver, wanted, flavour):
    assert matrix.module_flavor(MATRIX, gpus, driver, wanted) == flavour


@pytest.mark.parametrize(
    ("gpus", "driver", "wanted", "message"),
    [
        (["V100", "B200"], "580", "auto", "No kernel module flavour supports all"),
        (["V100"], "580", "open", "V100 takes only proprietary"),
        (["H100"], "620", "proprietary", "R620 takes only open"),
        (["V100"], "595", "auto", "R580"),
    ],
)
def test_module_flavor_refuses(gpus, driver, wanted, message):
    with pytest.raises(RolloutError, match=message):
        matrix.module_flavor(MATRIX, gpus, driver, wanted)


@pytest.mark.parametrize(
    ("driver", "cuda", "gpu", "support"),
    [
        ("620.70.06", "12.0", None, "native"),
        ("535.104.05", "12.2.2", None, "native"),
        ("535.86.09", "12.2.2", None, "minor"),
        ("R580", "13.0", "H100", "native"),
        ("R580", 12, None, "native"),
        ("R580", "13.3", None, "forward"),
        ("R580", "13.3", "RTX 4090", "none"),
        ("R610", "13.4", None, "minor"),
        ("R535", "13.0", None, "none"),
        ("R580", "13.0", "P100", "none"),
        ("R580", "14.0", None, "unknown"),
        ("R580", "12.7", None, "unknown"),
        ("R580", "13.0", "Z9000", "unknown"),
    ],
)
def test_cuda_support(driver, cuda, gpu, support):
    assert matrix.cuda_support(MATRIX, driver, cuda, gpu) == support


def test_max_cuda_and_min_driver():
    drivers = ("535.104.05", "R580", "595.91.07", "610", "625", "450.1")
    assert [matrix.max_cuda(MATRIX, driver) for driver in drivers] == [
        "12.2",
        "13.0",
        "13.2",
        "13.3",
        "unknown",
        "none",
    ]
    versions = ("12.2.2", "13", "13.3", "14.0")
    assert [matrix.min_driver(MATRIX, cuda) for cuda in versions] == ["535.104.05", "580.65.06", "610.43.02", "unknown"]


def test_operator_releases():
    assert str(MATRIX.operator_release("26.3")) == "26.3.3"
    assert MATRIX.operator_components("v26.3.2")["device_plugin"] == "0.19.2"
    assert MATRIX.operator_components("26.7.90") == {}
