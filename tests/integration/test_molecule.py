"""Runs each molecule scenario inside the lab that its lab.yml describes."""

import os
import shutil

import pytest

from tests.lab import Lab, LabError, scenario
from tests.lab.lab import CHECKOUT

SAMPLE = {"r535_to_r580", "r580_to_r595", "bare_node"}
SCENARIOS = sorted(path.parent.name for path in CHECKOUT.glob("molecule/*/lab.yml"))


@pytest.mark.usefixtures("_lab_machine")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sample] if name in SAMPLE else []) for name in SCENARIOS]
)
def test_scenario(name):
    try:
        wanted = scenario.prepare(CHECKOUT / "molecule" / name)
    except LabError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    print(*scenario.introduction(wanted), sep="\n")
    outcome = scenario.rehearse(wanted, Lab(f"test-{os.getpid()}-scenario"))
    if not outcome.passed:
        pytest.fail(str(outcome), pytrace=False)
    assert "idempotence] Executing" in (outcome.results / "molecule.log").read_text()
    shutil.rmtree(outcome.results)
