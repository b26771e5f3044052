"""One lab node, driven as a user would: a module at a time."""

import json
import re

LIVE = {
    "apt": "/etc/apt /var/lib/apt /var/lib/dpkg/status /etc/modprobe.d /etc/modules-load.d",
    "dnf": "/etc/dnf /etc/yum.repos.d /etc/pki /etc/modprobe.d /etc/modules-load.d",
}
REPOSITORY = {"driver": "{{ rollout_repositories.driver }}", "container_toolkit": "{{ rollout_repositories.toolkit }}"}


class Machine:
    def __init__(self, lab, kind):
        self.lab = lab
        self.node = lab.node("gpu1")
        self.manager = "dnf" if kind.startswith("el") else "apt"

    def command(self, module, check=False, **args):
        if module in REPOSITORY:
            args.setdefault("repository", REPOSITORY[module])
        if module == "package_info":
            args.setdefault("repositories", "{{ rollout_repositories }}")
        options = [
            "-m",
            f"gpufleet.rollout.{module}",
            *["-a", json.dumps(args)] * bool(args),
            *["--check", "--diff"] * check,
        ]
        return ["ansible", "gpu1", "--become", *options]

    def attempt(self, module, **args):
        done = self.lab.run(*self.command(module, **args))
        answer = re.search(r"^gpu1 \| \S+ => (\{.*\})", done.stdout, re.MULTILINE | re.DOTALL)
        assert answer, done.stdout + done.stderr
        return {**json.loads(answer[1]), "failed": done.returncode != 0, "output": done.stdout}

    def run(self, module, **args):
        result = self.attempt(module, **args)
        assert not result["failed"], result["output"]
        return result

    def refusal(self, module, **args):
        """The message of a call that has to fail and leave the node as it was."""
        before = self.live_state()
        result = self.attempt(module, **args)
        assert result["failed"], result["output"]
        assert self.live_state() == before
        return result["msg"]

    def sh(self, script, check=True):
        return self.node.sh(script, check=check).stdout.strip()

    def facts(self):
        return self.run("node_info")["node"]

    def packages(self):
        if self.manager == "dnf":
            listing = self.sh("rpm -qa --qf 'ii %{name} %{version}-%{release}\\n'")
        else:
            listing = self.sh("dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\\n'")
        rows = [line.split() for line in listing.splitlines()]
        return {row[1]: row[2] for row in rows if row[0][1] == "i"}

    def driver_builds(self):
        """The driver versions that any installed package has."""
        versions = (re.match(r"\d{3}\.\d+\.\d+", version) for name, version in self.packages().items())
        return {version[0] for version in versions if version and int(version[0][:3]) >= 500}

    def live_state(self):
        files = self.sh(f"find {LIVE[self.manager]} -type f -exec sha256sum {{}} + | sort", check=False)
        return files, self.packages()

    def upgrade_everything(self):
        if self.manager == "dnf":
            self.sh("dnf -y upgrade --nobest")
        else:
            self.sh("apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -y dist-upgrade")

    def reboot_into(self):
        """Reboots after the proof, and returns the version that then answers."""
        assert self.run("boot_check")["reboot_required"]
        self.node.reboot()
        return self.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader").splitlines()[0]
