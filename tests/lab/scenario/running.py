"""Boots a scenario's lab, runs molecule in it, and keeps the log and the reports."""

from __future__ import annotations

import contextlib
import datetime
import glob
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import base_image, inventory, node_files
from ..errors import LabError
from ..kinds import Kind
from ..lab import CHECKOUT, Lab, prepare_machine
from ..network import GATEWAY
from ..node import Node
from ..operator import Operator
from ..packages import containerd
from ..packages.stock import DEBIAN_BUILDS
from . import failure
from .reading import Scenario, read

RESULTS = CHECKOUT / "rehearsal-results"


@dataclass
class Outcome:
    results: Path
    reason: list[str]  # empty if it passed

    @property
    def passed(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        lines = ["The scenario passed."] if self.passed else ["The scenario failed.", *self.reason]
        pages = [run / "report.html" for run in failure.playbook_runs(self.results) if (run / "report.html").exists()]
        # After a pass, the first report is the one of the upgrade. The later ones show that nothing was left to do.
        lines += [f"Report: {page}" for page in (pages[:1] if self.passed else pages[-1:])]
        return "\n".join([*lines, f"Logs and reports: {self.results}"])


def prepare(directory: Path) -> Scenario:
    """Read a scenario. Which containerd the lab has is known only once it has downloaded its base image."""
    prepare_machine(for_nodes=True)
    scenario = read(directory, {age: base_image.upstream_version(age, "containerd") for age in DEBIAN_BUILDS})
    # These two raise an error for a tarball that is not what it is named, and for a file that would replace the lab's.
    for origin in scenario.stock.containerd:
        containerd.build(origin)
    for name, kind in scenario.nodes.items():
        node_files.files(name, 1, GATEWAY, kind, Path("kubeconfig") if scenario.cluster and kind.joins else None)
    return scenario


def _variables(scenario: Scenario) -> dict[str, object]:
    """What the inventory sets. For the user's own nodes, that is only what the lab's limits make necessary."""
    if scenario.is_standard:
        return inventory.standard_variables()
    if any(isinstance(origin, Path) for origin in scenario.stock.containerd):
        return {}
    until = str(datetime.date.today() + datetime.timedelta(days=7))
    ours = {name: reason for name, reason in inventory.WAIVERS.items() if name.startswith("containerd-")}
    return {"rollout_waivers": [{"id": name, "reason": reason, "until": until} for name, reason in ours.items()]}


def introduction(scenario: Scenario) -> Iterator[str]:
    """All that the lab chooses for this scenario."""
    yield f"Scenario {scenario.directory}"
    yield from (f"  {line}" for line in scenario.summary())
    for name, value in _variables(scenario).items():
        shown = ", ".join(waiver["id"] for waiver in value) if isinstance(value, list) else value
        yield f"  Unless you set it, {name} is: {shown}"


def _check_start(node: Node, kind: Kind, runtime: str) -> None:
    """Raise an error unless the node's own binaries report what was asked for."""
    software = kind.software
    probes = {'. /etc/os-release; echo "$ID $VERSION_ID"': str(software.system), "containerd --version": runtime}
    if software.driver:
        probes["nvidia-smi --query-gpu=driver_version --format=csv,noheader"] = software.driver
        probes["nvidia-smi -L | grep -c ^GPU"] = str(len(kind.gpus))
    if software.toolkit:
        probes["nvidia-ctk --version"] = software.toolkit
    for command, expected in probes.items():
        result = node.sh(command, check=False)
        if not re.search(rf"(?<![\d.]){re.escape(expected)}(?!\d)", result.stdout):
            said = (result.stdout + result.stderr).strip()
            raise LabError(f"{node.name} should start with {expected}, but `{command}` says: {said}")


def boot(scenario: Scenario, lab: Lab) -> None:
    operator, variables = Operator(lab), _variables(scenario)
    if scenario.gpu_operator:
        variables["rollout_operator_options"] = {"chart": str(operator.charts)}
    options = {"cluster": scenario.cluster, "kubernetes": scenario.kubernetes, "python39": scenario.python39}
    lab.up(scenario.nodes, stock=scenario.stock, variables=variables, **options)
    for name, kind in scenario.nodes.items():
        _check_start(lab.node(name), kind, scenario.containerd_of(kind))
    if scenario.gpu_operator:
        operator.start().install(scenario.gpu_operator, scenario.gpu_operator_values)
    if scenario.workloads:
        lab.start_workloads()


def _molecule(scenario: Scenario, lab: Lab, results: Path) -> int:
    callbacks = [str(Path(__file__).with_name("callback_plugins")), os.environ.get("ANSIBLE_CALLBACK_PLUGINS")]
    env = {
        "MOLECULE_GLOB": glob.escape(str(scenario.directory / "molecule.yml")),
        "MOLECULE_EPHEMERAL_DIRECTORY": str(lab.directory / "molecule"),
        "ANSIBLE_CALLBACK_PLUGINS": os.pathsep.join(filter(None, callbacks)),
        "REHEARSAL_RESULTS": str(results),
        "NO_COLOR": "1",
        "COLUMNS": "200",
        "PYTHONUNBUFFERED": "1",
    }
    # Nothing is left to destroy but the lab, and molecule would delete the report with it.
    command = (
        "molecule",
        "--base-config",
        CHECKOUT / ".config/molecule/config.yml",
        "test",
        "--all",
        "--destroy=never",
    )
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with (
        (results / failure.LOG).open("w", buffering=1) as log,
        lab.popen(*command, env=env, cwd=CHECKOUT, start_new_session=True, **streams) as process,
    ):
        try:
            for line in process.stdout:
                log.write(line)
                if step := failure.STEP.match(line):
                    print(f"Running {step[1]}", flush=True)
            return process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _keep_lab_logs(lab: Lab, results: Path) -> None:
    if (lab.directory / "logs").is_dir():
        shutil.copytree(lab.directory / "logs", results / "lab")
    for node in lab.nodes:
        # It may be off, or never have started.
        with contextlib.suppress(LabError, subprocess.TimeoutExpired):
            (results / "lab" / f"journal-{node.name}.log").write_text(node.sh("journalctl", timeout=60).stdout)


def _give_to_caller(results: Path) -> None:
    """Under sudo, let the user open and delete the results."""
    if owner := os.environ.get("SUDO_UID"):
        for path in [results, *results.rglob("*"), *[RESULTS] * (results.parent == RESULTS)]:
            os.lchown(path, int(owner), int(os.environ.get("SUDO_GID", -1)))


def rehearse(scenario: Scenario, lab: Lab, parent: Path = RESULTS) -> Outcome:
    """Run the scenario in this lab, and take the lab down. The results go into a new directory below `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    name = f"{scenario.directory.name}-{datetime.datetime.now():%Y%m%d-%H%M%S}-"
    outcome = Outcome(Path(tempfile.mkdtemp(prefix=name, dir=parent)), [])
    with contextlib.ExitStack() as stack:
        stack.callback(_give_to_caller, outcome.results)
        stack.callback(lab.down)
        print("Booting the lab", flush=True)
        try:
            boot(scenario, lab)
        except LabError as error:
            (outcome.results / "boot.log").write_text(f"{error}\n")
            outcome.reason = ["The lab did not come up.", *failure.last_lines(str(error))]
        else:
            print(f"The log is {outcome.results / failure.LOG}", flush=True)
            if _molecule(scenario, lab, outcome.results):
                outcome.reason = failure.explain(outcome.results)
            elif not failure.playbook_runs(outcome.results):
                outcome.reason = ["Molecule ran no playbook. Check scenario.test_sequence in molecule.yml."]
        if not outcome.passed:
            _keep_lab_logs(lab, outcome.results)
    return outcome
