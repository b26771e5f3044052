import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version, parse_version


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("R580", "580"), ("r580", "580"), (580, "580"), (" v1.35.2\r\n", "1.35.2"), ("v1.34.3+k3s1", "1.34.3"),
        ("1.35.1-eks-a737599", "1.35.1"), ("1.7.24~ds1-6", "1.7.24"), ("2.1.9+unknown", "2.1.9"),
        ("3:580.178.04-1.el9", "580.178.04"), ("535.104.05", "535.104.05"), ("2.3.6-1~ubuntu.24.04~noble", "2.3.6"),
    ],
)  # fmt: skip
def test_versions_are_read_as_vendors_write_them(written, text):
    assert str(parse_version(written, "key")) == text


@pytest.mark.parametrize("value", ["", "latest", "1..2", "1,36", "1.2.3.4.5", "9" * 5000, True, None, [1], -1])
def test_garbage_is_refused_by_key(value):
    with pytest.raises(RolloutError, match=r"^rollout_driver: .* is not a version"):
        parse_version(value, "rollout_driver")


def test_a_float_is_refused():
    with pytest.raises(RolloutError, match="quotes"):
        parse_version(1.30, "kubernetes")


def test_a_program_that_prints_no_version_gives_none():
    assert find_version("Failed to initialize NVML") is None


def test_versions_compare_by_number():
    assert find_version("580.95.05") < find_version("580.178.04")
    assert find_version("535.104.05") == find_version("535.104.5")


def test_a_line_covers_only_its_own_builds():
    assert find_version("1.3").covers(find_version("1.3.4"))
    assert not find_version("1.3").covers(find_version("1.34"))
    assert not find_version("1.3.4").covers(find_version("1.3"))
    assert str(find_version("580.065.06").head(2)) == "580.065"
