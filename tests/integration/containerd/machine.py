"""One lab node, seen through the containerd module."""

import json
import tomllib

from tests.lab import base_image
from tests.lab.packages import repositories

CONFIG = "/etc/containerd/config.toml"
CRI = 'plugins."io.containerd.grpc.v1.cri"'


def old_version():
    return base_image.upstream_version("old", "containerd")


def new_version():
    return base_image.upstream_version("new", "containerd")


class Machine:
    def __init__(self, lab):
        self.lab, self.node = lab, lab.node("gpu1")
        self.output = ""

    def module(self, name, *flags, **args):
        text = json.dumps(args) if args else ""
        run = self.lab.run("ansible", "gpu1", "-b", "-m", f"gpufleet.rollout.{name}", "-a", text, *flags)
        self.output = run.stdout + run.stderr
        assert " => {" in run.stdout, self.output
        result, _end = json.JSONDecoder().raw_decode(run.stdout[run.stdout.rindex(" => {\n") + 4 :])
        return {**result, "failed": run.returncode != 0}

    def attempt(self, *flags, **args):
        mirrors = {name: repositories.setting()[name] for name in ("docker", "containerd_tarball", "runc")}
        return self.module("containerd", *flags, **{"repositories": mirrors, **args})

    def containerd(self, *flags, **args):
        result = self.attempt(*flags, **args)
        assert not result["failed"], self.output
        return result

    def refusal(self, **args):
        """The message of a call that has to fail and leave the node as it was."""
        before = self.state()
        result = self.attempt(**args)
        assert result["failed"], self.output
        assert self.state() == before
        return result["msg"]

    def facts(self):
        result = self.module("node_info")
        assert not result["failed"], self.output
        return result["node"]["containerd"]

    def journal(self, state, **args):
        result = self.module("node_journal", state=state, repositories=repositories.setting(), **args)
        assert not result["failed"], self.output

    def out(self, script):
        return self.node.sh(script).stdout.strip()

    def unit(self, name):
        return self.out(f"systemctl show containerd --value -p {name}")

    def state(self):
        """The daemon, and the files that configure it or its packages."""
        directories = "/etc/containerd /etc/apt /etc/yum.repos.d /etc/systemd/system /usr/local/bin"
        return self.unit("MainPID"), self.out(f"find {directories} -type f -exec md5sum {{}} + 2>/dev/null | sort")

    def dump(self):
        return tomllib.loads(self.out("containerd config dump"))["plugins"]

    def append(self, text):
        self.node.write(CONFIG, self.node.read(CONFIG) + text)

    def run_pod(self, name):
        self.lab.kubectl("run", name, "--image=registry.example.test/busybox:1", "--image-pull-policy=Never")
        self.lab.kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=90s")
