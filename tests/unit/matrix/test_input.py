from datetime import date, datetime

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from tests.unit.matrix.helpers import MATRIX, check, errors


@pytest.mark.parametrize(("version", "known"), [("1.20.0-1", True), ("1.20.0~rc.1-1", False), ("v1.20.0-beta2", False)])
def test_a_pre_release_does_not_pass_for_its_release(version, known):
    assert matrix.is_compatible(check({"toolkit": version})) is known


def test_a_stack_as_people_type_it_reads_like_a_clean_one():
    typed = yaml.safe_load(
        '{Kubernetes: " v1.34.3+k3s1 ", GPU-Operator: v26.7.0, CONTAINERD: 1.7.24~ds1-6, driver: R 580, cuda: 13.2,'
        " CRI-O: 1.29.x, toolkit: 1.20.0-1, cuda ptx: 'Yes', gpu: 2342, MIG: Single, mode: Device-Plugin, helm: null}"
    )
    clean = {"kubernetes": "1.34.3", "gpu_operator": "26.7.0", "containerd": "1.7.24", "driver": "580", "cuda": "13.2"}
    clean |= {"crio": "1.29", "toolkit": "1.20.0", "cuda_ptx": True, "gpu": "GH200", "mig": "single"}
    assert check(typed) == check(clean)
    assert len(errors(clean)) == 4


@pytest.mark.parametrize(
    ("key", "written"),
    [
        ("driver", "580"), ("driver", "580.142"), ("kubernetes", "1.36"), ("kubernetes", "1.39"), ("containerd", "1.7"),
        ("containerd", "2.0"), ("containerd", "2.1"), ("cuda", "12.1"), ("cuda", "13.0"), ("gpu_operator", "26.7"),
        ("helm", "4.2"), ("docker", "26.1"), ("podman", "4.9"),
    ],
)  # fmt: skip
def test_an_unquoted_number_is_read_where_it_is_unambiguous(key, written):
    assert str(matrix.read_version(MATRIX, key, yaml.safe_load(written), key)) == written


@pytest.mark.parametrize(
    ("key", "written"),
    [
        ("kubernetes", "1.30"), ("kubernetes", "1.40"), ("toolkit", "1.20"), ("toolkit", "1.30"), ("helm", "3.20"),
        ("gpu_operator", "25.10"), ("gpu_operator", "26.10"), ("gpu_operator", "27.10"), ("cilium", "1.20"),
        ("calico", "3.30"), ("device_plugin", "0.20"), ("crio", "1.30"), ("docker", "20.10"), ("driver", "550.120"),
        ("cuda", ".inf"), ("cuda", ".nan"),
    ],
)  # fmt: skip
def test_a_number_that_may_have_lost_a_zero_is_refused(key, written):
    with pytest.raises(RolloutError, match=rf"^{key}: .*quotes"):
        check({key: yaml.safe_load(written)})


def test_no_known_minor_version_is_misread_when_unquoted():
    for key, component in MATRIX.components.items():
        for line in component.lines:
            try:
                version = matrix.read_version(MATRIX, key, yaml.safe_load(line.text), key)
            except RolloutError:
                version = None
            assert version == line or (version is None and line.text.endswith("0"))


@pytest.mark.parametrize(
    ("stack", "message"),
    [
        ({"kubernets": "1.36"}, "unknown key 'kubernets'. Did you mean kubernetes?"),
        ({"driver": "latest"}, "driver: 'latest' is not a version"),
        ({"driver": ""}, "driver: '' is not a version"),
        ({"driver": True}, "driver: True is not a version"),
        ({"mig": "mixd"}, "Did you mean mixed?"),
        ({"gds": "maybe"}, "gds: 'maybe' is neither true nor false"),
        ({"gpu": ["A100"]}, "gpu: a list is not a GPU"),
        ({"gpu": 4090}, "Put the PCI ID in quotes"),
        ({"gpu_operator": "26.7", "GPU-Operator": "26.3"}, "given twice"),
        ("580", "expected a dictionary"),
        (None, "expected a dictionary"),
    ],
)
def test_garbage_names_the_key_and_the_value(stack, message):
    with pytest.raises(RolloutError) as caught:
        check(stack)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "value", ["2027-03-31", " 2027/3/31 ", "2027-03", "2027-03-31T08:00:00Z", date(2027, 3, 31), datetime(2027, 3, 31)]
)
def test_dates(value):
    assert matrix.read_date(value, "as_of") == date(2027, 3, 31)


@pytest.mark.parametrize("value", ["01/02/2027", "2027-02-30", "2027-13", "0000-01", "soon", 2027, None])
def test_bad_dates(value):
    with pytest.raises(RolloutError, match=r"^as_of: .* is not a date"):
        matrix.read_date(value, "as_of")


def test_waivers_are_read_to_one_shape():
    written = {"ID": " Toolkit_CVE ", "Reason": "OPS-12", "until": date(2027, 1, 31)}
    assert matrix.read_waivers(written) == [{"id": "toolkit-cve", "reason": "OPS-12", "until": "2027-01-31"}]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (["toolkit-cve"], "waiver 1: 'toolkit-cve' is not a waiver"),
        ([{"id": "a"}], "waiver 1 has no reason"),
        ([{"id": "a", "reason": " "}], "reason: expected text"),
        ([{"id": "a", "reason": "b", "untill": "2027-01-01"}], "Did you mean until"),
    ],
)
def test_bad_waivers(value, message):
    with pytest.raises(RolloutError, match=message):
        matrix.read_waivers(value)


@pytest.mark.parametrize(
    ("value", "model"),
    [
        ("NVIDIA A100-SXM4-80GB", "A100"), ("NVIDIA A10", "A10"), ("Tesla-V100-PCIE-32GB", "V100"), ("b200", "B200"),
        ("NVIDIA GH200 480GB", "GH200"), ("NVIDIA-L40S-SHARED", "L40S"), ("RTX PRO 6000 Blackwell", "RTX PRO 6000"),
        ("10de:20b2", "A100"), ("0x233010DE", "H100"), ("0x2941", "GB200"), (2330, "H100"), (0x2330, "H100"),
        ("1DF2", "Volta"), ("1b06", "Pascal"), ("1E02", "Turing"), ("NVIDIA RTX A1000", None), ("7fff", None),
    ],
)  # fmt: skip
def test_gpus_by_name_or_pci_id(value, model):
    gpu = MATRIX.gpu(value)
    assert (gpu and gpu.model) == model


def test_a_runtime_is_read_as_a_node_reports_it():
    assert check({"containerd": "containerd://2.0.5-k3s1"}) == check({"containerd": "2.0.5"})
    assert str(matrix.read_version(MATRIX, "crio", "cri-o://1.34.1", "crio")) == "1.34.1"
    with pytest.raises(RolloutError, match=r"containerd: 'cri-o://1\.7\.2' is not a version"):
        check({"containerd": "cri-o://1.7.2"})


def test_the_chart_version_of_ingress_nginx_still_points_to_gateway_api():
    (item,) = check({"ingress_nginx": "4.15.1"})
    assert item["unknown"]
    assert "Gateway API" in item["fix"]
