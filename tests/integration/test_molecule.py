"""Runs each molecule scenario inside the lab that its lab.yml describes."""

import pytest
import yaml

from tests.lab.lab import CHECKOUT

SAMPLE = {"r535_to_r580", "r580_to_r595", "bare_node"}
SCENARIOS = sorted(path.parent.name for path in CHECKOUT.glob("molecule/*/lab.yml"))


@pytest.mark.parametrize(
    "scenario", [pytest.param(name, marks=[pytest.mark.sample] if name in SAMPLE else []) for name in SCENARIOS]
)
def test_scenario(make_lab, scenario):
    lab = make_lab(**yaml.safe_load((CHECKOUT / "molecule" / scenario / "lab.yml").read_text()))
    env = {"MOLECULE_GLOB": "molecule/*/molecule.yml", "MOLECULE_EPHEMERAL_DIRECTORY": str(lab.folder / "molecule")}
    env |= {"NO_COLOR": "1", "COLUMNS": "200"}
    result = lab.run("molecule", "test", "--scenario-name", scenario, cwd=CHECKOUT, env=env)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-3000:]
    assert "idempotence" in result.stdout + result.stderr
