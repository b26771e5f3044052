"""Each rule on both sides of its boundary."""

from datetime import date, timedelta

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.releases import KNOWN
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from tests.unit.matrix.helpers import MATRIX, check, found, path, severities

DRA = {"mode": "dra"}
FORWARD = {"cuda": "13.3", "driver": 595, "cuda_forward_compat": True}
NEW_TOOLKIT = {"toolkit": "1.19.1"}

# id, severity, the rest of the stack, the key that moves, a value that gives the finding, the nearest that does not
BOUNDARIES = [
    ("gpu-operator-too-old-for-kubernetes", "error", {"gpu_operator": "26.7.0"}, "kubernetes", "1.37.0", "1.36.5"),
    ("cert-manager-too-old-for-kubernetes", "error", {"cert_manager": "1.21"}, "kubernetes", "1.37", "1.36"),
    ("cilium-too-old-for-kubernetes", "error", {"cilium": "1.20"}, "kubernetes", "1.37", "1.36"),
    ("calico-too-old-for-kubernetes", "error", {"calico": "3.32"}, "kubernetes", "1.37", "1.36"),
    ("helm-too-old-for-kubernetes", "error", {"helm": "4.2"}, "kubernetes", "1.37", "1.36"),
    ("ingress-nginx-too-old-for-kubernetes", "error", {"ingress_nginx": "1.15.1"}, "kubernetes", "1.36", "1.35"),
    ("ingress-nginx-too-old-for-kubernetes", "error", {"ingress_nginx": "1.9.6"}, "kubernetes", "1.36", "1.27"),
    ("gpu-operator-too-old-for-kubernetes", "error", {"kubernetes": "1.36"}, "gpu_operator", "26.3.1", "26.3.2"),
    ("gpu-operator-too-old-for-kubernetes", "error", {"kubernetes": "1.33"}, "gpu_operator", "25.3.0", "25.3.1"),
    ("gpu-operator-needs-newer-kubernetes", "error", {"gpu_operator": "26.7"}, "kubernetes", "1.32.9", "1.33.0"),
    ("driver-security-floor", "error", {}, "driver", "580.173.02", "580.178.04"),
    ("driver-security-floor", "error", {}, "driver", "595.91.06", "595.91.07"),
    ("driver-security-floor", "error", {}, "driver", "610.43.02", "610.57.04"),
    ("driver-security-floor", "error", {}, "driver", "615.71.08", "615.71.09"),
    ("driver-feature-branch", "warning", {}, "driver", "610.57.04", "620.70.06"),
    ("driver-end-of-life", "error", {}, "driver", "535.309.01", "580.178.04"),
    ("driver-end-of-life", "error", {}, "driver", "418.87", "R595"),
    ("cuda-needs-newer-driver", "error", {"driver": "R535"}, "cuda", "13.0", "12.9"),
    ("cuda-needs-newer-driver", "error", {"cuda": "13"}, "driver", "575.57.08", "580.65.06"),
    ("cuda-needs-newer-driver", "error", {"cuda": "12.0"}, "driver", "520.61.05", "525.60.13"),
    ("cuda-needs-newer-driver", "error", {"cuda": "11.8"}, "driver", "450.51.06", "450.80.02"),
    ("cuda-needs-forward-compat", "error", {"driver": "R580"}, "cuda", "13.3", "13.2"),
    ("cuda-needs-forward-compat", "error", {"driver": "595.91.07"}, "cuda", "13.9", "13.2"),
    ("cuda-needs-forward-compat", "error", {"cuda": "13.3"}, "driver", "610.43.01", "610.43.02"),
    ("cuda-needs-forward-compat", "error", {"cuda": "13.4", "driver": 595}, "cuda_forward_compat", False, True),
    ("cuda-needs-forward-compat", "error", FORWARD, "gpu", "RTX 4090", "L4"),
    ("cuda-minor-compat", "warning", {"cuda": "13.2"}, "driver", "580.178.04", "595.91.07"),
    ("cuda-ptx-needs-newer-driver", "error", {"cuda": "13.2", "driver": 580}, "cuda_ptx", True, False),
    ("cuda-ptx-needs-newer-driver", "error", {"cuda_ptx": True, "driver": 580}, "cuda", "13.1", "13.0"),
    ("cuda-too-new-for-gpu", "error", {"gpu": "V100", "driver": 580}, "cuda", "13.0", "12.9"),
    ("cuda-too-new-for-gpu", "error", {"cuda": "13.0"}, "gpu", "Volta", "T4"),
    ("driver-too-new-for-gpu", "error", {"gpu": "1db1"}, "driver", "590.48.01", "580.178.04"),
    ("driver-too-new-for-gpu", "error", {"gpu": "K80"}, "driver", "495", "470"),
    ("mig-unsupported-gpu", "warning", {"mig": "single"}, "gpu", "A10", "A100"),
    ("gpu-operator-needs-newer-containerd", "error", {"gpu_operator": "26.7.0"}, "containerd", "1.7.34", "2.0.0"),
    ("gpu-operator-needs-newer-containerd", "error", {"containerd": "1.7"}, "gpu_operator", "26.7", "26.3"),
    ("gpu-operator-too-old-for-containerd", "error", {"gpu_operator": "25.10"}, "containerd", "2.3.0", "2.2.7"),
    ("gpu-operator-deprecated", "warning", {}, "gpu_operator", "26.3.3", "26.7.0"),
    ("gpu-operator-end-of-life", "warning", {}, "gpu_operator", "25.10.1", "26.3.0"),
    ("gpu-operator-bundled-toolkit-cve", "warning", {}, "gpu_operator", "26.3.1", "26.3.2"),
    ("gpu-operator-bundled-toolkit-cve", "warning", {"gpu_operator": "26.3.1"}, "toolkit", None, "1.20.0"),
    ("toolkit-cve", "error", {}, "toolkit", "1.19.0", "1.19.1"),
    ("containerd-cve", "warning", {}, "containerd", "2.3.6", "2.3.7"),
    ("containerd-cve", "warning", {}, "containerd", "1.7.35", "1.7.36"),
    ("containerd-cve", "warning", {}, "containerd", "2.0.13", "2.0.14"),
    ("containerd-cve", "warning", {}, "containerd", "2.2.9", "2.2.10"),
    ("containerd-cve", "warning", {}, "containerd", "2.4.1", "2.4.2"),
    ("gpu-operator-too-old-for-kubernetes", "error", {"kubernetes": "1.37"}, "gpu_operator", "26.7.0", "26.7.1"),
    ("toolkit-too-old-for-gpu-operator", "error", {"gpu_operator": "25.10.0"}, "toolkit", "1.17.8", "1.18.0"),
    ("containerd-registry-mirrors-bug", "warning", {}, "containerd", "2.2.1", "2.2.2"),
    ("containerd-not-recommended-for-kubernetes", "warning", {"kubernetes": "1.34"}, "containerd", "1.7.27", "1.7.28"),
    ("containerd-not-recommended-for-kubernetes", "warning", {"kubernetes": "1.35"}, "containerd", "2.0.11", "2.3.5"),
    ("driver-not-recommended-for-gpu-operator", "warning", {"gpu_operator": "26.7"}, "driver", "590", "580.178.04"),
    ("kubelet-needs-newer-containerd", "error", {"containerd": "1.7.34"}, "kubernetes", "1.38", "1.37"),
    ("dra-needs-newer-kubernetes", "error", DRA, "kubernetes", "1.34.1", "1.34.2"),
    ("dra-needs-newer-driver", "error", DRA, "driver", "575.57.08", "580.65.06"),
    ("dra-needs-newer-gpu-operator", "error", DRA, "gpu_operator", "26.3.3", "26.7.0"),
    ("dra-needs-newer-containerd", "error", DRA, "containerd", "1.6.39", "1.7.0"),
    ("dra-needs-newer-crio", "warning", DRA, "crio", "1.23.1", "1.23.2"),
    ("dra-experimental", "warning", {}, "mode", "dra", "device_plugin"),
    ("device-plugin-rdma-defaults", "warning", {}, "device_plugin", "0.19.0", "0.18.1"),
    ("device-plugin-rdma-defaults", "warning", {}, "device_plugin", "0.19.2", "0.19.3"),
    ("gpu-operator-rdma-defaults", "warning", {}, "gpu_operator", "26.3.2", "26.3.3"),
    ("gpu-operator-rdma-defaults", "warning", {"gpu_operator": "26.3.2"}, "device_plugin", None, "0.19.3"),
    ("driver-mixed-mig", "error", {"mig": "mixed"}, "driver", "570.124.06", "570.86.15"),
    ("driver-mixed-mig", "error", {"mig": "mixed"}, "driver", "570.158.01", "570.172.08"),
    ("driver-mixed-mig", "error", {"driver": "570.148.08"}, "mig", "mixed", "single"),
    ("driver-mixed-mig-reported", "warning", {"mig": "mixed"}, "driver", "575.57.08", "580.65.06"),
    ("cdmm-excludes-mig", "error", {"gpu": "GH200", "mig": "single"}, "driver", "580.65.06", "575.57.08"),
    ("cdmm-excludes-mig", "error", {"gpu": "GB200", "mig": "mixed", "driver": 580}, "cdmm", None, False),
    ("cdmm-excludes-mig", "error", {"cdmm": True, "mig": "mixed", "driver": 595}, "gpu", "2342", "H200"),
    ("cdmm-excludes-mig", "error", {"gpu": "GH200", "driver": 595}, "mig", "single", "none"),
    ("cdmm-excludes-gds", "error", {"gpu": "GH200", "driver": 595}, "gds", True, False),
    ("containerd-cdi-schema", "error", NEW_TOOLKIT, "containerd", "1.7.15", "1.7.16"),
    ("containerd-cdi-schema", "error", {"containerd": "1.7.15"}, "toolkit", "1.19.1", "1.19.0"),
    ("crio-cdi-schema", "error", NEW_TOOLKIT, "crio", "1.29.9", "1.30.0"),
    ("docker-cdi-schema", "error", NEW_TOOLKIT, "docker", "26.0.2", "26.1.0"),
    ("podman-cdi-schema", "error", NEW_TOOLKIT, "podman", "5.0.3", "5.1.0"),
]  # fmt: skip


@pytest.mark.parametrize(("id", "severity", "rest", "key", "bad", "good"), BOUNDARIES)
def test_boundary(id, severity, rest, key, bad, good):
    item = found(id, {**rest, key: bad})
    assert item["severity"] == severity
    assert item["fix"]
    assert item["source"].startswith("https://")
    assert "{" not in item["message"]
    assert id not in severities({**rest, key: good})


def test_every_written_rule_has_a_boundary_above():
    assert {rule.id for rule in MATRIX.rules} <= {row[0] for row in BOUNDARIES}


@pytest.mark.parametrize(
    ("key", "version", "last_day", "severity"),
    [
        ("kubernetes", "1.34", "2026-10-27", "warning"),
        ("kubernetes", "1.35", "2027-02-28", "warning"),
        ("kubernetes", "1.36", "2027-06-28", "warning"),
        ("cert_manager", "1.20", "2026-11-30", "warning"),
        ("helm", "3.21", "2027-02-10", "warning"),
        ("helm", "3", "2027-02-10", "warning"),
        ("containerd", "1.7.36", "2026-09-30", "warning"),
        ("driver", "535.309.01", "2026-06-30", "error"),
        ("driver", "595.91.07", "2027-03-31", "error"),
        ("driver", "580.178.04", "2028-06-30", "error"),
        ("driver", "620.70.06", "2029-09-30", "error"),
    ],
)
def test_end_of_life_follows_the_day(key, version, last_day, severity):
    def after(days):
        result = severities({key: version}, as_of=date.fromisoformat(last_day) + timedelta(days))
        return {id: value for id, value in result.items() if id != "matrix-outdated"}

    id = f"{key.replace('_', '-')}-end-of-life"
    assert after(-91) == {}
    assert after(-90) == after(0) == {f"{id}-soon": "warning"}
    assert after(1) == {id: severity}


@pytest.mark.parametrize("kubernetes", ["1.35", "1.36"])
@pytest.mark.parametrize("driver", ["580.178.04", "595.91.07", "620.70.06"])
def test_the_sound_choices_have_no_finding(kubernetes, driver):
    stack = {"containerd": "2.3.7", "toolkit": "1.20.0", "gpu_operator": "26.7.0", "cuda": "13.0", "gpu": "H100"}
    stack |= {"cert_manager": "1.21", "cilium": "1.20", "calico": "3.32", "helm": "4.2"}
    assert check({**stack, "kubernetes": kubernetes, "driver": driver}, as_of="2026-09-04") == []


def test_kubernetes_1_37_gives_one_error_per_component():
    stack = {"gpu_operator": "26.7.0", "cert_manager": "1.21", "cilium": "1.20", "calico": "3.32", "helm": "4.2"}
    stack["ingress_nginx"] = "1.15.1"
    blamed = [item["component"] for item in check({**stack, "kubernetes": "1.37"}) if item["severity"] == "error"]
    assert sorted(blamed) == sorted(stack)


def test_a_pair_blames_the_side_that_fixes_it():
    assert check({"gpu_operator": "26.7.0", "containerd": "1.7.34"})[0]["component"] == "containerd"
    assert check({"gpu_operator": "25.10.1", "containerd": "2.3.5"})[0]["fix"].startswith(
        "Upgrade GPU Operator to 26.3"
    )


def test_toolkit_findings_name_just_the_open_cves():
    old, newer = (found("toolkit-cve", {"toolkit": version})["message"] for version in ("1.17.7", "1.17.8"))
    assert "CVE-2025-23266" in old
    assert "CVE-2025-23267" in old
    assert "CVE-2025-23359" not in old
    assert "CVE-2025" not in newer
    assert "CVE-2026-24260" in newer


@pytest.mark.parametrize(
    ("version", "patched", "has", "lacks"),
    [
        ("1.7.34", "1.7.36", "CVE-2026-53495", "CVE-2026-53492"),
        ("2.0.9", "2.0.14", "CVE-2026-53488", "CVE-2026-95837"),
        # 2.1 has no fix, and the first one in 2.2 has since been superseded.
        ("2.1.9", "2.2.10", "CVE-2026-53493", "CVE-2026-53488"),
        ("2.3.5", "2.3.7", "CVE-2026-53493", "CVE-2026-53495"),
    ],
)
def test_containerd_is_sent_to_the_nearest_release_with_every_fix(version, patched, has, lacks):
    item = found("containerd-cve", {"containerd": version})
    assert (has in item["message"], lacks in item["message"]) == (True, False)
    assert item["fix"].startswith(f"Upgrade to {patched} or later. A distribution's package may have the fixes")


@pytest.mark.parametrize("line", KNOWN)
def test_a_default_tarball_is_the_latest_of_its_minor_version_and_lacks_no_fix_of_that_minor_version(line):
    containerd = MATRIX.component("containerd")
    tarball = containerd.read(KNOWN[line][0], "containerd")
    patched = containerd.first_patched(tarball)
    assert tarball == containerd.listed_line(tarball).latest
    assert patched is None or patched.head(2) > tarball.head(2)


@pytest.mark.parametrize("rest", [{}, {"kubernetes": "1.36"}])
def test_ingress_nginx_points_to_gateway_api(rest):
    assert "Gateway API" in check({"ingress_nginx": "1.15.1", **rest})[0]["fix"]


@pytest.mark.parametrize(
    ("key", "before", "at", "after", "change"),
    [
        ("kubernetes", "1.36", "1.37", "1.38", "SELinuxMount"),
        ("kubernetes", "1.36", "1.37", "1.38", "scheduling.k8s.io/v1alpha2"),
        ("kubernetes", "1.35", "1.36", "1.37", "gitRepo"),
        ("kubernetes", "1.35", "1.36", "1.37", "volume_operation_errors_total"),
        ("cert_manager", "1.20", "1.21", "1.21.2", "serviceaccounts/token"),
        ("cilium", "1.19", "1.20", "1.21", "l7proto"),
    ],
)
def test_a_breaking_change_is_named_on_the_step_that_brings_it(key, before, at, after, change):
    assert change in path({key: before}, {key: at})[0]["reason"]
    assert change not in path({key: at}, {key: after})[0]["reason"]


def test_deadlines_are_the_coming_dates_in_order():
    stack = {"kubernetes": "1.34.3", "helm": 3, "cert_manager": "1.20", "driver": "R595", "containerd": "2.1"}

    def dates(as_of):
        return [(item["date"], item["component"]) for item in matrix.deadlines(MATRIX, stack, as_of)]

    assert dates(date(2026, 9, 9)) == [
        ("2026-09-09", "helm"),
        ("2026-09-15", "kubernetes"),
        ("2026-10-27", "kubernetes"),
        ("2026-11-30", "cert_manager"),
        ("2027-02-10", "helm"),
        ("2027-03-31", "driver"),
    ]
    assert dates(date(2026, 9, 10))[0] == ("2026-09-15", "kubernetes")
