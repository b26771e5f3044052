"""Controllers as users set them up: a Python, one ansible-core, and only the libraries of requirements.txt."""

import json
import re

import yaml

from tests import fake_nodes
from tests.integration.rollout.support import cordoned, report_of, statuses
from tests.lab import cache, conda
from tests.lab.errors import call
from tests.lab.lab import CHECKOUT

REQUIREMENTS = tuple(re.findall(r"^\w.*", (CHECKOUT / "requirements.txt").read_text(), re.MULTILINE))
OLDEST_REQUIREMENTS = tuple(line.partition(",")[0].replace(">=", "==") for line in REQUIREMENTS)
REQUIRES_ANSIBLE = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["requires_ansible"]
VERSION = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"]


def controller(python, *requirements):
    """Returns the directory of its binaries."""
    interpreter = conda.environment("controller-python", f"python {python}.*") / "bin/python"

    def build(directory):
        call(interpreter, "-m", "venv", directory)
        call(directory / "bin/python", "-m", "pip", "install", "-q", *requirements)

    return cache.entry("controller", build, python, requirements) / "bin"


def prepare_roll(lab, binaries):
    """Three fake nodes that take the roll through all that we wrap in Ansible: one fails, and two roll at once."""
    variables = {"rollout_max_unavailable": 2, "rollout_max_failures": 1, "rollout_canary": False}
    variables |= {"rollout_before_drain": str(lab.directory / "hook.yml")}
    fake_nodes.create(lab, dict.fromkeys("abc", 3), ansible_python_interpreter=str(binaries / "python"), **variables)
    (lab.directory / "hook.yml").write_text("- include_tasks: '{{ inventory_hostname }}.yml'")
    tasks = {"a": {"pause": {"seconds": 1}}, "b": {"debug": {"msg": "shown"}}, "c": {"debug": {"msg": "shown"}}}
    for host, task in tasks.items():
        (lab.directory / f"{host}.yml").write_text(json.dumps([task]))


def assert_rolled(lab, output):
    report = report_of(lab)
    assert (statuses(report), cordoned(lab)) == ({"a": "failed", "b": "done", "c": "done"}, set()), output[-8000:]
    assert "cannot use pause" in report["nodes"]["a"]["note"]
    b, c = (report["nodes"][host]["phases"] for host in "bc")
    assert max(b[0]["start"], c[0]["start"]) < min(b[-1]["end"], c[-1]["end"])
    assert [text for text in ("c done in", '"msg": "shown"', "\nNot finished.") if text not in output] == [], output
    unwanted = ("skipping:", "WARNING", "Traceback", "Give the verdict", "report.yml")
    assert [text for text in unwanted if text in output] == [], output
