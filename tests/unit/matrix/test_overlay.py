from datetime import date

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.load import DATA
from tests.unit.matrix.helpers import MATRIX, TODAY, check, errors, found, severities, step_names


def lines(component, entries):
    return {"components": {component: {"lines": entries}}}


def test_a_new_release_needs_no_code():
    overlay = lines(
        "GPU-Operator", {"26.7": {"releases": {"v26.7.90": {"supports": {"kubernetes": ">=1.33, <=1.90"}}}}}
    )
    assert severities({"gpu_operator": "26.7.90", "kubernetes": "1.90"}, overlay=overlay) == {
        "kubernetes-unknown": "warning"
    }
    assert errors({"gpu_operator": "26.7.3", "kubernetes": "1.90"}, overlay=overlay)
    assert errors({"gpu_operator": "26.7.90", "containerd": "1.7"}, overlay=overlay)
    assert errors({"gpu_operator": "26.7.90", "kubernetes": "1.90"})


def test_a_new_minor_version_joins_the_path():
    overlay = lines("gpu_operator", {"26.10": {"supports": {"kubernetes": ">=1.34, <=1.37"}}})
    start, target = {"kubernetes": "1.36", "gpu_operator": "26.3.3"}, {"kubernetes": "1.37", "gpu_operator": "26.10"}
    first, *rest = step_names(start, target, overlay=overlay)
    # A refresh may add patch releases.
    assert (first.rpartition(".")[0], rest) == ("gpu_operator 26.7", ["gpu_operator 26.10", "kubernetes 1.37"])


def test_an_override_keeps_the_other_fields_and_owns_the_source():
    overlay = lines("driver", {"R580": {"end_of_life": date(2026, 12, 1)}})
    assert errors({"driver": "580.65.06"}, overlay=overlay) == {"driver-end-of-life", "driver-security-floor"}
    assert found("driver-end-of-life", {"driver": 580}, overlay=overlay)["source"] == "the site's overlay"


def test_an_advisory_may_be_written_with_first_and_fixed():
    advisory = {"SITE-1": {"first": "1.20.1", "fixed": "1.20.90"}}
    overlay = {"components": {"toolkit": {"advisories": advisory}}}
    assert found("toolkit-cve", {"toolkit": "1.20.1"}, overlay=overlay)["fix"] == "Upgrade to 1.20.90 or later."
    assert check({"toolkit": "1.20.0"}, overlay=overlay) == check({"toolkit": "1.20.90"}, overlay=overlay) == []
    choice = matrix.choose_target(matrix.load_matrix(overlay), "toolkit", "1.20", {}, TODAY)
    assert str(choice.floor) == "1.20.90"


def test_a_site_rule_can_name_hardware():
    rule = {"severity": "error", "component": "driver", "when": {"driver": "595", "gpu": ["gb200", "hopper"]}}
    overlay = {"rules": {"site-efa": {**rule, "message": "{driver} breaks EFA on {gpu}.", "fix": "Use R580."}}}
    assert found("site-efa", {"driver": 595, "gpu": "2941"}, overlay=overlay)["message"] == "595 breaks EFA on GB200."
    assert errors({"driver": 595, "gpu": "H100"}, overlay=overlay) == {"site-efa"}
    assert not errors({"driver": 595, "gpu": "B200"}, overlay=overlay)


def test_a_site_can_add_a_component_and_remove_a_rule():
    entry = {"source": "wiki", "lines": {"2.9": {"supports": {"kubernetes": "<=1.35"}}}}
    overlay = {"components": {"my-csi": entry}, "rules": {"dra-experimental": None}}
    stack = {"my_csi": "2.9.1", "kubernetes": "1.36", "mode": "dra"}
    assert severities(stack, overlay=overlay) == {"my-csi-too-old-for-kubernetes": "error"}


def test_a_site_gpu_wins_over_its_generation():
    overlay = {"gpus": {"X1": {"generation": "blackwell", "grace": True, "pci_ids": ["2950"]}}}
    assert matrix.load_matrix(overlay).gpu("2950").grace
    assert MATRIX.gpu("2950").grace is None


def test_equal_overlays_share_one_matrix():
    assert matrix.load_matrix(lines("driver", {625: {}})) is matrix.load_matrix(lines("Driver", {"R625": {}}))


def nested(depth):
    return {"rules": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"rule": {}}, "Did you mean rules"),
        ("site.yml", "expected a dictionary"),
        ({"rules": []}, "overlay.rules: expected a dictionary"),
        (lines("drivr", {}), "Did you mean driver"),
        ({"components": {"driver": None}}, "is empty"),
        ({"components": {"driver": {"lines": None}}}, "lines needs at least one entry"),
        (lines("driver", {"625": {"end_of_live": "2030-01"}}), r"driver.lines.625: .* Did you mean end_of_life"),
        (lines("driver", {"625": {"floor": "620.1.2"}}), "not an exact version of 625"),
        (lines("driver", {"625.1": {}}), "is not a branch"),
        (lines("kubernetes", {1.4: {}}), "quotes"),
        (lines("cuda", {"14.0": {}}), "native_driver is missing"),
        (lines("helm", {"4.3": {"supports": {"kubernetes": "1.34 to 1.37"}}}), "not a version range"),
        (lines("helm", {"4.3": {"supports": {"kubernetes": "1.34, 1.37"}}}), "no version is in"),
        (lines("helm", {"4.3": {"supports": {"kubernetes": 1.4}}}), "quotes"),
        ({"rules": {"dra-experimental": {"message": "{driver}"}}}, "only the keys under when"),
        ({"rules": {"dra-experimental": {"when": {"gpu": "Z9"}}}}, "not a known GPU"),
        ({"rules": {"Bad Id": {}}}, "not a finding id"),
        ({"gpus": {"X1": {"generation": "ada", "pci_ids": [2999]}}}, "in quotes"),
        ({"gpus": {"-": {"generation": "ada"}}}, "no letter or digit"),
        (nested(50), "nested deeper"),
        ({"rules": [[[0] * 1000] * 1000] * 1000}, "more than 20000 values"),
    ],
)
def test_a_bad_overlay_names_its_entry(overlay, message):
    with pytest.raises(RolloutError, match=message):
        matrix.load_matrix(overlay)


def test_every_shipped_entry_has_a_public_source_and_its_own_date():
    for file in DATA.glob("*.yml"):
        document = yaml.safe_load(file.read_text())
        for section in ("components", "rules", "generations"):
            for name, entry in document.get(section, {}).items():
                assert entry["source"].startswith("https://"), name
                assert isinstance(entry["checked"], date), name
