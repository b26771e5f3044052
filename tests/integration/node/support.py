import json
import re
from pathlib import Path

from tests.lab.base_image import upstream_version

HERE = Path(__file__).parent


def old_stack():
    return "535.261.03", upstream_version("old", "containerd"), "1.17.8"


def new_stack():
    return "580.178.04", upstream_version("new", "containerd"), "1.20.0"


def call(lab, module, *flags, fails=False, **arguments):
    """The result of one module on gpu1."""
    options = ["-a", json.dumps(arguments)] if arguments else []
    output = lab.run("ansible", "gpu1", "-m", f"gpufleet.rollout.{module}", *options, *flags)
    assert (output.returncode != 0) == fails, output.stdout + output.stderr
    return json.loads(re.split(r"^gpu1 \| \S+ => ", output.stdout, flags=re.M)[1])


def play(lab, name, *flags):
    output = lab.playbook(HERE / f"{name}.yml", *flags)
    assert output.returncode == 0, output.stdout + output.stderr
    return output.stdout


def stack(lab):
    node = call(lab, "node_info")["node"]
    assert (node["problems"], node["packages_interrupted"], node["reboot"]["owed"]) == ([], False, False)
    return node["driver"]["loaded"], node["containerd"]["running_version"], node["toolkit"]["version"]
