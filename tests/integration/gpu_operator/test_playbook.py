"""The stack playbook: what it shows, and what it leaves behind when it is hung up."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import wait_for

from .support import HOST_MANAGED, drive, family, history, stack_command

# No output may hold "zq7", however it spells the rest.
AWKWARD = "zq7a/zq7b@zq7c#zq7d?zq7e%zq7f:zq7g zq7h\"zq7i'zq7j\u00e9zq7k\u00a0zq7l"
# Nothing listens there, in the lab's own network.
SERVER = "127.0.0.1:8879"
NEW_PLUGIN = {"values": {"devicePlugin": {"version": "v0.20.1"}}}


@pytest.fixture
def watched(operator):
    """Runs the playbook, and returns its exit code and all that it, its modules and their syslog calls wrote."""
    directory = operator.lab.directory / "watched"
    directory.mkdir()
    (directory / "sitecustomize.py").write_text(
        f"import syslog\nsyslog.syslog = lambda *line: print(line, file=open('{directory}/syslog.log', 'a'))\n"
    )
    # Over SSH, -vvv prints a module's raw output. Over the local connection, this wrapper has to keep it.
    python = directory / "python"
    python.write_text(
        f'#!/bin/bash\nset -o pipefail\nPYTHONPATH={directory} {sys.executable} "$@" | tee -a {directory}/modules.log\n'
    )
    python.chmod(0o755)

    def run(*flags, **variables):
        done = operator.lab.run(*stack_command(operator, "-vvvv", "--diff", *flags, python=python, **variables))
        files = [*directory.glob("*.log"), *(operator.lab.directory / "report").iterdir()]
        written = {"terminal": done.stdout + done.stderr} | {file.name: file.read_text() for file in files}
        leaks = {name: re.findall(".{0,200}zq7.{0,80}", text)[0] for name, text in written.items() if "zq7" in text}
        assert leaks == {}
        return done.returncode, written

    return run


def test_a_password_in_the_repository_is_refused_and_not_shown(operator, watched):
    operator.install("26.7.0", HOST_MANAGED)
    source = {"chart": None, "repository": f"http://{SERVER}/zq7:{AWKWARD}@{SERVER}/charts"}
    status, written = watched(options=source | NEW_PLUGIN)
    assert status != 0
    assert "rollout_operator_options: repository holds a user name or password" in written["terminal"]


@pytest.mark.parametrize(
    "source",
    [
        {"chart": f"http://{SERVER}/gpu-operator-v{{version}}.tgz?signature={AWKWARD.replace('@', '%40')}"},
        {"chart": None, "repository": f"http://{SERVER}/zq7token/charts"},
    ],
    ids=["signed-url", "token-in-path"],
)
def test_a_token_in_the_charts_address_is_not_shown(operator, watched, source):
    operator.install("26.7.0", HOST_MANAGED)
    status, written = watched(options=source | NEW_PLUGIN)
    assert status != 0
    assert "helm pull failed" in written["terminal"]
    assert "private=NOT_LOGGING_PARAMETER" in written["syslog.log"]
    assert "helm pull failed" in written["modules.log"]


def test_values_are_not_shown_in_a_plan_a_change_or_a_failure(operator, watched):
    operator.install("26.7.0", HOST_MANAGED | {"devicePlugin": {"env": [{"name": "OLD", "value": AWKWARD}]}})
    options = {"values": {"toolkit": {"env": [{"name": "NEW", "value": f"{AWKWARD}-2"}]}}}
    status, written = watched("--check", options=options)
    assert status == 0
    assert {"plan.json", "snapshot.json"} <= written.keys()
    assert watched(options=options)[0] == 0
    assert len(history(operator)) == 2
    # The API server quotes the whole value, and the YAML parser a piece of it.
    for values, error in (
        ({"mig": {"strategy": AWKWARD}}, "Unsupported value"),
        ({"driver": {"nvidiaDriverCRD": {"enabled": "*zq7-x #zq7"}}}, "unknown anchor"),
    ):
        status, written = watched(options={"values": values})
        assert status != 0
        assert error in written["terminal"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_run_that_is_hung_up_changes_nothing_more_and_the_next_one_verifies_its_change(operator):
    lab = operator.lab
    operator.install("26.7.0", HOST_MANAGED)
    # Without the controller the change cannot pass, so the module would go on to roll it back.
    operator.stop()
    argv = stack_command(operator, options=NEW_PLUGIN | {"timeout": 30})
    upgraded = [("v26.7.0", "superseded"), ("v26.7.0", "deployed")]
    with lab.popen(*argv, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        wait_for("the upgrade", lambda: history(operator) == upgraded)
        orphans = family(process.pid)[1:]
        module = [pid for worker in orphans for pid in family(worker)[1:]]
        assert module
        process.send_signal(signal.SIGHUP)
    try:
        leases = ("-n", "kube-system", "leases", "--field-selector=metadata.name=gpufleet-rollout")
        wait_for("the Lease to go", lambda: not lab.get(*leases)["items"])
        wait_for("the orphaned module to end", lambda: not any(map(is_running, module)))
        assert history(operator) == upgraded
    finally:
        for pid in filter(is_running, orphans):
            os.kill(pid, signal.SIGKILL)

    operator.broken.write_text("v26.7.0")
    operator.start()
    wait_for("the broken release to serve nothing", lambda: not any(operator.allocatable().values()))
    lab.kubectl("wait", "--for=jsonpath={.status.state}=ready", "clusterpolicy/cluster-policy")
    again = drive(operator, version="26.7.0", monitoring=False, timeout=10, fails=True)
    assert "no allocatable GPUs on gpu1, gpu2" in again["msg"]
