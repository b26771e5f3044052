"""Which nodes a change of the Operator is held to."""

import json
import subprocess

from tests.lab import wait_for

from .support import HOST_MANAGED, arguments, command, drive, history


def set_ready(operator, what, status):
    patch = json.dumps({"status": {"conditions": [{"type": "Ready", "status": status}]}})
    operator.lab.kubectl("-n", "gpu-operator", "patch", what, "--subresource=status", "--type=merge", "-p", patch)


def test_an_exempt_node_hides_no_failing_pod_on_another(operator):
    lab = operator.lab
    operator.install("26.7.0", HOST_MANAGED)
    # gpu2 is exempt since it serves no GPUs, and its validator is fine.
    lab.kubectl("label", "node", "gpu2", "--overwrite", "nvidia.com/gpu.deploy.device-plugin=false")
    wait_for("gpu2 to offer nothing", lambda: not operator.allocatable()["gpu2"])
    where = ("-l", "app=nvidia-operator-validator", "--field-selector=spec.nodeName=gpu1")
    [pod] = lab.get("-n", "gpu-operator", "pods", *where)["items"]
    set_ready(operator, f"pod/{pod['metadata']['name']}", "False")
    lab.kubectl("wait", "--for=jsonpath={.status.state}=notReady", "clusterpolicy/cluster-policy")

    result = drive(operator, version="26.7.0", timeout=3, fails=True)
    assert "nvidia-operator-validator has no updated, ready pod on gpu1" in result["msg"]


def test_a_node_that_goes_down_during_an_upgrade_fails_it(operator):
    lab = operator.lab
    operator.install("26.3.3", HOST_MANAGED)
    operator.stop()
    argv = command(operator, "gpu_operator", arguments(operator, version="26.7.0", timeout=15))
    with lab.popen(*argv, stdout=subprocess.DEVNULL):
        wait_for("the upgrade", lambda: history(operator)[-1] == ("v26.7.0", "deployed"))
        set_ready(operator, "node/gpu2", "False")
        operator.start()
    result = json.loads((lab.directory / "result.json").read_text())
    assert result["failed"]
    assert "gpu2 not Ready" in result["msg"]
    assert history(operator)[-1] == ("v26.3.3", "deployed")


def test_a_change_that_was_not_waited_for_is_verified_by_the_next_run(operator):
    operator.install("26.3.3", HOST_MANAGED)
    operator.broken.write_text("v26.7.0")
    drive(operator, version="26.7.0", wait=False)
    wait_for("the broken release to serve nothing", lambda: not any(operator.allocatable().values()))
    operator.lab.kubectl("rollout", "status", "-n", "gpu-operator", "daemonsets", "--timeout=60s")
    operator.lab.kubectl("wait", "--for=jsonpath={.status.state}=ready", "clusterpolicy/cluster-policy")
    assert "no allocatable GPUs on gpu1, gpu2" in drive(operator, version="26.7.0", timeout=5, fails=True)["msg"]
