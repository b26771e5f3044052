"""Runs our modules through ansible-playbook, as a user's playbook does."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import yaml

from tests.lab import wait_for
from tests.lab.inventory import AS_OF

HOST_MANAGED = {"driver": {"enabled": False}, "toolkit": {"enabled": False}}
SECRET = "s3cr3t-<pull>-t0ken"
SLICED = "version: v1\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 3}]}}\n"


def command(operator, module, args, *flags):
    directory = operator.lab.directory
    tasks = [
        {f"gpufleet.rollout.{module}": args, "register": "result", "ignore_errors": True},
        {"ansible.builtin.copy": {"content": "{{ result | to_json }}", "dest": str(directory / "result.json")}},
    ]
    tasks[1] |= {"check_mode": False, "diff": False}
    play = {"hosts": "localhost", "gather_facts": False, "vars": {"ansible_python_interpreter": sys.executable}}
    (directory / "task.yml").write_text(yaml.safe_dump([play | {"tasks": tasks}]))
    return ["ansible-playbook", directory / "task.yml", *flags]


def run(operator, module, args, *flags, fails=False):
    """The module's result, with all that Ansible printed under `output`."""
    done = operator.lab.run(*command(operator, module, args, *flags))
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert "Traceback" not in output, output
    result = json.loads((operator.lab.directory / "result.json").read_text())
    assert result["failed"] == fails, result.get("msg") or result
    return result | {"output": output}


def arguments(operator, **args):
    return {"chart": str(operator.charts), "timeout": 60, "as_of": "2026-12-25", **args}


def drive(operator, *flags, fails=False, **args):
    return run(operator, "gpu_operator", arguments(operator, **args), *flags, fails=fails)


def stack_command(operator, *flags, options=None, python=sys.executable, **variables):
    """The stack playbook. No machine stands behind its one host, so the skip label keeps node steps away."""
    lab = operator.lab
    lab.kubectl("label", "node", "gpu1", "--overwrite", "rollout.gpufleet.io/skip=true")
    local = {"ansible_connection": "local", "ansible_python_interpreter": str(python), "ansible_become": False}
    variables |= {
        "rollout_as_of": AS_OF,
        "rollout_report_dir": str(lab.directory / "report"),
        "rollout_waivers": [{"id": "kubernetes-end-of-life", "reason": "It is the lab's."}],
        "rollout_operator_options": {"chart": str(operator.charts), "timeout": 60, **(options or {})},
    }
    groups = {"hosts": {"localhost": local}, "children": {"gpu_nodes": {"hosts": {"gpu1": local}}}}
    lab.inventory.write_text(yaml.safe_dump({"all": {"vars": variables, **groups}}))
    return lab.playbook_command("stack", *flags)


def family(pid):
    """Ansible's workers leave its process group."""
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True).stdout.split()
    return [pid, *(member for child in children for member in family(int(child)))]


def kill_when(operator, what, probe, **args):
    argv = command(operator, "gpu_operator", arguments(operator, **args))
    with operator.lab.popen(*argv, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        wait_for(what, probe)
        for pid in family(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def kill_after_uninstall(operator, **args):
    # The operands' pods cannot end while the controller is away, which holds the move at that point.
    operator.stop()
    kill_when(operator, "the uninstall", lambda: operator.helm("list", "--short") == "", **args)
    operator.start()


def errors(result):
    return {(item["id"], item["subject"]) for item in result["findings"] if item["severity"] == "error"}


def history(operator):
    revisions = json.loads(operator.helm("history", "gpu-operator", "--output=json"))
    return [(item["app_version"], item["status"]) for item in revisions]


def values(operator):
    return json.loads(operator.helm("get", "values", "gpu-operator", "--output=json"))


def names(operator, *what):
    return {item["metadata"]["name"] for item in operator.lab.get(*what)["items"]}


def gpu_deployment(name, **pod):
    container = {"name": "main", "image": "none"}
    if not pod:
        container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **pod}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }
