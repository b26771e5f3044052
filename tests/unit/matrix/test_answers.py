"""Unknown, undecided, unverified, old and waived."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from tests.unit.matrix.helpers import MATRIX, TODAY, check, errors, found, severities, waive


@pytest.mark.parametrize(
    ("stack", "id"),
    [
        ({"kubernetes": "1.39"}, "kubernetes-unknown"),
        ({"driver": "625.10.01"}, "driver-unknown"),
        ({"driver": "585"}, "driver-unknown"),
        ({"cuda": "14.0", "driver": "620"}, "cuda-unknown"),
        ({"gpu": "Z9000"}, "gpu-unknown"),
        ({"gpu_operator": "27.3.0", "kubernetes": "1.37"}, "gpu-operator-unknown"),
        ({"cert_manager": "1.22", "kubernetes": "1.37"}, "cert-manager-unknown"),
        ({"calico": "3.33", "kubernetes": "1.37"}, "calico-unverified"),
        ({"cilium": "1.19", "kubernetes": "1.36"}, "cilium-unverified"),
        ({"cuda": "13.5", "driver": "615", "cuda_ptx": True}, "cuda-unverified"),
        ({"kubernetes": "1.34", "mode": "dra"}, "dra-needs-newer-kubernetes-undecided"),
        ({"kubernetes": "1.36", "gpu_operator": "26.3"}, "gpu-operator-too-old-for-kubernetes-undecided"),
        ({"containerd": "1.7", "toolkit": "1.20"}, "containerd-cdi-schema-undecided"),
        ({"toolkit": "1.19"}, "toolkit-cve-undecided"),
        ({"driver": "580.178"}, "driver-security-floor-undecided"),
        ({"driver": "570", "mig": "mixed"}, "driver-mixed-mig-undecided"),
        ({"containerd": 2}, "containerd-end-of-life-undecided"),
        ({"cuda": 13, "driver": 580}, "cuda-needs-newer-driver-undecided"),
    ],
)
def test_what_is_not_known_is_neither_an_error_nor_a_pass(stack, id):
    assert found(id, stack)["unknown"]
    assert errors(stack) <= {"driver-end-of-life"}
    assert not matrix.is_compatible(check(stack, waivers=waive("driver-end-of-life")))
    assert matrix.is_compatible(check(stack, waivers=waive("driver-end-of-life", id)))


@pytest.mark.parametrize("operator", ["26.7.90", "27.3.0"])
def test_an_unknown_operator_still_needs_containerd_2(operator):
    assert errors({"gpu_operator": operator, "containerd": "1.7.34"}) == {"gpu-operator-needs-newer-containerd"}


def test_a_bare_branch_passes_and_names_its_floor():
    (item,) = check({"driver": "R580"})
    assert (item["severity"], matrix.is_compatible([item])) == ("info", True)
    assert "580.178.04" in item["message"]


def test_old_data_says_so():
    assert "matrix-outdated" not in severities({"toolkit": "1.20.0"}, as_of="2027-02-17")
    assert "2026-08-21" in found("matrix-outdated", {"toolkit": "1.20.0"}, as_of="2027-02-18")["message"]


def test_the_data_of_a_retired_project_does_not_age():
    assert severities({"ingress_nginx": "1.15.1"}, as_of="2030-01-01") == {"ingress-nginx-end-of-life": "warning"}


def test_a_new_patch_release_inherits_both_ends_of_its_minor_versions_ranges_and_says_so():
    stack = {"gpu_operator": "26.7.90", "kubernetes": "1.37", "containerd": "2.3.90"}
    (item,) = check(stack)
    assert (item["id"], item["severity"]) == ("gpu-operator-ranges-inherited", "info")
    assert item["message"].endswith("inherits those of 26.7.")
    assert matrix.is_compatible([item])
    assert errors({**stack, "kubernetes": "1.32"}) == {"gpu-operator-needs-newer-kubernetes"}
    beyond = found("gpu-operator-too-old-for-kubernetes", {**stack, "kubernetes": "1.38"})
    assert (beyond["severity"], "the range of 26.7 is" in beyond["message"]) == ("error", True)
    assert "release notes of 26.7.90" in beyond["fix"]


def test_a_release_that_is_missing_between_two_listed_ones_inherits_nothing():
    overlay = {"components": {"gpu_operator": {"lines": {"26.7": {"releases": {"26.7.2": None}}}}}}
    assert severities({"gpu_operator": "26.7.2"}, overlay=overlay) == {"gpu-operator-unknown": "warning"}


def test_findings_come_worst_first_with_their_subject():
    findings = matrix.compat_check(MATRIX, {"containerd": "2.3", "kubernetes": "1.34", "driver": 535}, TODAY, (), "n1")
    assert [(item["severity"], item["subject"]) for item in findings] == [
        ("error", "n1"),
        ("warning", "n1"),
        ("info", "n1"),
    ]


def test_a_waiver_holds_through_its_last_day():
    waivers = waive("driver-end-of-life", until="2026-12-25")
    assert found("driver-end-of-life", {"driver": 535}, waivers=waivers)["waived"] == waivers[0]
    late = check({"driver": 535}, as_of="2026-12-26", waivers=waivers)
    assert [(item["id"], "waived" in item) for item in late] == [
        ("driver-end-of-life", False),
        ("waiver-expired", False),
    ]


def test_an_expired_waiver_is_reported_once_for_a_fleet():
    waivers = waive("driver-end-of-life", until="2026-01-01")
    fleet = [item for node in "abc" for item in matrix.compat_check(MATRIX, {"driver": 535}, TODAY, waivers, node)]
    assert [item["id"] for item in matrix.apply_waivers(fleet, waivers, TODAY)].count("waiver-expired") == 1


def test_a_renewed_waiver_outweighs_the_expired_one_and_the_input_is_untouched():
    findings = check({"driver": 535})
    waivers = waive("driver-end-of-life") + waive("driver-end-of-life", until="2026-01-01")
    assert ["waived" in item for item in matrix.apply_waivers(findings, waivers, TODAY)] == [True]
    assert "waived" not in findings[0]


def test_waiving_a_doubt_does_not_waive_the_error():
    assert matrix.is_compatible(check({"toolkit": "1.19"}, waivers=waive("toolkit-cve")))
    assert not matrix.is_compatible(check({"toolkit": "1.19.0"}, waivers=waive("toolkit-cve-undecided")))


def test_age_is_told_from_incompatibility():
    findings = check({"driver": "580.65.06", "toolkit": "1.17.3", "containerd": "1.7.24", "gpu_operator": "26.7.0"})
    assert {item["id"]: matrix.is_about_age(item) for item in findings} == {
        "driver-security-floor": True,
        "toolkit-cve": True,
        "containerd-cve": True,
        "toolkit-too-old-for-gpu-operator": False,
        "containerd-end-of-life": True,
        "gpu-operator-needs-newer-containerd": False,
    }
