"""Looks at a lab from outside the product: through the API server and the nodes' own programs."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.lab import wait_for
from tests.lab.inventory import WAIVERS

OLD = ("535", "1.7", "1.17")
IMAGE = "registry.example.test/busybox:1"
FINGERPRINT = r"""
find /etc /usr/local /opt /root /boot /var/lib/apt /var/lib/dpkg /var/cache/apt /var/run/cdi /tmp /var/tmp \
    /var/lib/gpufleet-rollout /var/cache/gpufleet-rollout -type f 2>/dev/null | sort | xargs -d '\n' sha256sum
systemctl show --property=Id,ExecMainStartTimestampMonotonic containerd kubelet
systemctl show --property=UnitsLoadStartTimestampMonotonic
cat /proc/sys/kernel/random/boot_id
"""


def play(lab, playbook, *args, succeeds=True, **variables):
    """Run a playbook and return its report, with the output under `output`."""
    result = lab.playbook(playbook, *args, **variables)
    output = result.stdout + result.stderr
    assert (result.returncode == 0) == succeeds, output[-9000:]
    assert "Traceback" not in output, output[-9000:]
    assert "DEPRECATION WARNING" not in output, output[-9000:]
    return {**report_of(lab), "output": output}


def report_of(lab):
    return json.loads((lab.directory / "rollout-report" / "report.json").read_text())


def statuses(report):
    return {host: node["status"] for host, node in report["nodes"].items()}


def ids(report, subject):
    return {item["id"] for item in report["findings"] if item["subject"] == subject and "waived" not in item}


def waivers(*ids):
    """The lab's own waivers, and these."""
    return [{"id": id, "reason": "Accepted for this test."} for id in (*WAIVERS, *ids)]


def hook(lab, name, command):
    path = lab.directory / f"{name}.yml"
    path.write_text(f"- name: {name}\n  ansible.builtin.shell: |\n    {command}\n")
    return str(path)


def fingerprints(lab):
    """File checksums, service start times, the last systemd reload and the boot ID."""
    return {node.name: node.sh(FINGERPRINT).stdout for node in lab.nodes}


def lines_of(lab, name):
    """The working driver's branch, and the lines of the running containerd and of the toolkit."""
    node = lab.node(name)
    driver = node.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader").stdout.split(".")[0]
    containerd = node.sh("ctr version | awk '/Version/ {v = $2} END {print v}'").stdout.lstrip("v")
    toolkit = node.sh("nvidia-ctk --version | head -1").stdout.split()[-1]
    return driver, ".".join(containerd.split(".")[:2]), ".".join(toolkit.split(".")[:2])


def cordoned(lab):
    return {item["metadata"]["name"] for item in lab.get("nodes")["items"] if item["spec"].get("unschedulable")}


def assert_old(lab, name):
    assert lines_of(lab, name) == OLD
    _assert_serves(lab, name)


def assert_new(lab, name, branch="580"):
    driver, containerd, toolkit = lines_of(lab, name)
    assert (driver, containerd[:2], toolkit) == (branch, "2.", "1.20")
    _assert_serves(lab, name)


def _assert_serves(lab, name):
    assert name not in cordoned(lab)
    lab.wait_until_ready(name)
    assert "GPU 0" in run_gpu_pod(lab, name)


def pod(name, node, command="sleep 9999 & wait", labels=None, **spec):
    container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", f"trap exit TERM; {command}"]}
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False, **spec}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"containers": [container], **spec},
    }


def start_pod(lab, manifest):
    lab.apply(manifest)
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", f"pod/{manifest['metadata']['name']}")


def run_gpu_pod(lab, node):
    manifest = pod("gpu-probe", node, "nvidia-smi -L", restartPolicy="Never")
    manifest["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    lab.apply(manifest)
    wait = lab.kubectl(
        "wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s", "pod/gpu-probe", check=False
    )
    output = lab.kubectl("logs", "gpu-probe", check=False).stdout
    assert wait.returncode == 0, output + lab.kubectl("describe", "pod", "gpu-probe").stdout
    lab.kubectl("delete", "pod", "gpu-probe")
    return output


def gpu_job(name, node):
    """Runs until /run/jobs/NAME exists on its node."""
    volumes = [{"name": "jobs", "hostPath": {"path": "/run/jobs", "type": "DirectoryOrCreate"}}]
    spec = pod(name, node, f"until test -e /jobs/{name}; do sleep 0.2; done", restartPolicy="Never", volumes=volumes)[
        "spec"
    ]
    spec["containers"][0] |= {
        "resources": {"limits": {"nvidia.com/gpu": 1}},
        "volumeMounts": [{"name": "jobs", "mountPath": "/jobs"}],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": spec}},
    }


def steer(lab, playbook, succeeds=True):
    """Runs status, pause, resume or abort as from another machine: with a kubeconfig, and with no inventory."""
    result = lab.run(*lab.playbook_command(playbook), env={"ANSIBLE_INVENTORY": os.devnull}, cwd=lab.directory / "logs")
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout


def budget(name, labels, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, **spec},
    }


class Watch:
    """Samples the API server four times a second: the most nodes out at once, and the fewest web pods ready.

    A request that fails, or any other crash of the sampler, fails the test.
    """

    def __init__(self, lab, interval=0.25):
        self._interval = interval
        self.lab, self.most_out, self.fewest_web, self.ever_out = lab, 0, None, set()
        self.seen_out = set()  # each set of nodes that were out together
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor(1)

    def __enter__(self):
        self._sampler = self._pool.submit(self._keep_sampling)
        return self

    def __exit__(self, kind, *error):
        self._stop.set()
        self._pool.shutdown()
        if kind is None:
            self._sampler.result()

    def _keep_sampling(self):
        with self.lab.network():
            self._sample()
            while not self._stop.wait(self._interval):
                self._sample()

    def _sample(self):
        nodes, pods = map(self._items, ("nodes", "namespaces/default/pods?labelSelector=app%3Dweb"))
        assert nodes, "The monitor sees no Node."
        out = {n["metadata"]["name"] for n in nodes if n["spec"].get("unschedulable") or not _is_ready(n)}
        self.most_out, self.ever_out = max(self.most_out, len(out)), self.ever_out | out
        self.seen_out.add(frozenset(out))
        if pods or self.fewest_web is not None:
            ready = sum(_is_ready(p) and "deletionTimestamp" not in p["metadata"] for p in pods)
            self.fewest_web = ready if self.fewest_web is None else min(self.fewest_web, ready)

    def _items(self, path):
        answer = self.lab.control_plane.get(f"/api/v1/{path}")
        assert answer, f"The monitor got no answer for {path}."
        return json.loads(answer)["items"]


def _is_ready(item):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in item["status"].get("conditions", []))


class Background:
    """An upgrade that runs while the test does something to it."""

    def __init__(self, lab, *args, wrapper=(), stdin=subprocess.DEVNULL, **variables):
        self._log = lab.directory / f"background-{id(self)}.log"
        with self._log.open("w") as log:
            self._process = lab.popen(
                *wrapper,
                *lab.playbook_command("upgrade", *args, **variables),
                stdin=stdin,
                cwd=lab.directory,
                env={"ANSIBLE_SHOW_PER_HOST_START": "true"},
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    @property
    def pid(self):
        return self._process.pid

    @property
    def output(self):
        return self._log.read_text()

    def reach(self, text, after=""):
        def is_there():
            return re.search(f"{re.escape(after)}.*{re.escape(text)}" if after else re.escape(text), self.output, re.S)

        wait_for(text, lambda: is_there() or self._process.poll() is not None, timeout=900, interval=0.05)
        assert is_there(), self.output[-6000:]

    def signal(self, number):
        """As a terminal sends it: to ansible-playbook's process group, which its workers have left."""
        # Python drops an interrupt that comes while Ansible forks a worker, and says so. A user would press again.
        dropped = -1

        def has_ended():
            nonlocal dropped
            if self._process.poll() is None and (count := self.output.count("Exception ignored in")) > dropped:
                dropped = count
                os.killpg(self._process.pid, number)
            return self._process.poll() is not None

        wait_for("the end of the run", has_ended, timeout=1500, interval=0.05)
        return self.wait()

    def kill(self):
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def wait(self):
        return self._process.wait(timeout=1500)
