"""The collection, installed as a user would: outside the checkout, with no Galaxy, on each allowed ansible-core."""

import pytest
from packaging.specifiers import SpecifierSet

from tests.integration.rollout.support import assert_new
from tests.lab.errors import call
from tests.lab.lab import CHECKOUT

from .controllers import OLDEST_REQUIREMENTS, REQUIREMENTS, REQUIRES_ANSIBLE, assert_rolled, controller, prepare_roll

# Each release of ansible-core, with the oldest Python that it runs on.
PYTHONS = {"2.19": "3.11", "2.20": "3.12", "2.21": "3.12", "2.22": "3.13"}
OLDEST, *_, NEWEST = PYTHONS


def controller_of(core):
    """The oldest release comes in the lowest allowed version, with the oldest libraries."""
    if core == OLDEST:
        return controller(
            PYTHONS[core], "ansible-core" + REQUIRES_ANSIBLE.partition(",")[0].replace(">=", "=="), *OLDEST_REQUIREMENTS
        )
    return controller(PYTHONS[core], f"ansible-core=={core}.*", *REQUIREMENTS)


def upgrade(lab, binaries, origin):
    env = {"ANSIBLE_COLLECTIONS_PATH": str(lab.directory / "collections"), "PYTHONPATH": ""}
    options = {"env": env, "cwd": lab.directory}
    # The lab's network has no way out, so Galaxy cannot be reached.
    lab.run(binaries / "ansible-galaxy", "collection", "install", origin, check=True, **options)
    listed = lab.run(binaries / "ansible-playbook", "gpufleet.rollout.upgrade", "--list-tasks", **options)
    assert str(lab.directory / "collections") in listed.stdout
    result = lab.run(binaries / "ansible-playbook", "gpufleet.rollout.upgrade", timeout=600, **options)
    return result.returncode, result.stdout + result.stderr


def test_exactly_the_tested_releases_are_allowed():
    assert [f"2.{minor}" for minor in range(99) if f"2.{minor}.99" in SpecifierSet(REQUIRES_ANSIBLE)] == list(PYTHONS)


@pytest.mark.parametrize(
    "core", [pytest.param(core, marks=[pytest.mark.sample] if core in (OLDEST, NEWEST) else []) for core in PYTHONS]
)
def test_a_roll_on_each_release(make_lab, tarball, core):
    lab, binaries = make_lab(api_only=True), controller_of(core)
    prepare_roll(lab, binaries)
    code, output = upgrade(lab, binaries, tarball)
    assert_rolled(lab, output)
    assert code == 2


@pytest.mark.parametrize(
    ("source", "core"), [pytest.param("tarball", NEWEST, marks=pytest.mark.sample), ("git", OLDEST)]
)
def test_an_installed_collection_upgrades_a_node(make_lab, tarball, source, core):
    lab = make_lab(gpu1="outdated")
    code, output = upgrade(lab, controller_of(core), tarball if source == "tarball" else f"git+file://{CHECKOUT}")
    assert code == 0, output[-8000:]
    assert ("gpu1 done" in output, "skipping:" in output, "DEPRECATION WARNING" in output) == (True, False, False)
    assert_new(lab, "gpu1")


@pytest.mark.usefixtures("_lab_machine")
def test_the_oldest_libraries_pass_the_unit_tests_of_cluster_access():
    binaries = controller(PYTHONS[OLDEST], f"ansible-core=={OLDEST}.*", "pytest", "hypothesis", *OLDEST_REQUIREMENTS)
    result = call(binaries / "pytest", "-q", "-p", "no:cacheprovider", "tests/unit/cluster", cwd=CHECKOUT, check=False)
    assert result.returncode == 0, result.stdout[-6000:]
