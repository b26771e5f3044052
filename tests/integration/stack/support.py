"""Runs our modules through ansible-playbook, as a user's playbook does."""

import json
import sys

import yaml

HOST_MANAGED = {"driver": {"enabled": False}, "toolkit": {"enabled": False}}
SECRET = "s3cr3t-<pull>-t0ken"


def command(operator, module, args, *flags):
    folder = operator.lab.folder
    tasks = [
        {f"gpufleet.rollout.{module}": args, "register": "result", "ignore_errors": True},
        {"ansible.builtin.copy": {"content": "{{ result | to_json }}", "dest": str(folder / "result.json")}},
    ]
    tasks[1] |= {"check_mode": False, "diff": False}
    play = {"hosts": "localhost", "gather_facts": False, "vars": {"ansible_python_interpreter": sys.executable}}
    (folder / "task.yml").write_text(yaml.safe_dump([play | {"tasks": tasks}]))
    return ["ansible-playbook", folder / "task.yml", *flags]


def run(operator, module, args, *flags, fails=False):
    """The module's result, with all that Ansible printed under `output`."""
    done = operator.lab.run(*command(operator, module, args, *flags))
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert "Traceback" not in output, output
    result = json.loads((operator.lab.folder / "result.json").read_text())
    assert result["failed"] == fails, result.get("msg") or result
    return result | {"output": output}


def arguments(operator, **args):
    return {"chart": str(operator.charts), "timeout": 60, "as_of": "2026-12-25", **args}


def drive(operator, *flags, fails=False, **args):
    return run(operator, "gpu_operator", arguments(operator, **args), *flags, fails=fails)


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
