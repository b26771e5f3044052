"""One lab node, driven as a user would: a module at a time."""

import json
import re
import tempfile
from pathlib import Path

from tests.lab.errors import call
from tests.lab.packages import deb, keys, rpm

LIVE = {
    "apt": "/etc/apt /var/lib/apt /var/lib/dpkg/status /etc/modprobe.d /etc/modules-load.d",
    "dnf": "/etc/dnf /etc/yum.repos.d /etc/pki /etc/modprobe.d /etc/modules-load.d",
}
REPOSITORY = {"driver": "{{ rollout_repositories.driver }}", "container_toolkit": "{{ rollout_repositories.toolkit }}"}


class Machine:
    def __init__(self, lab, kind):
        self.lab = lab
        self.node = lab.node("gpu1")
        self.manager = "dnf" if "el" in kind.split("-") else "apt"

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

    def install(self, names, version=""):
        """Install packages as the site did before it used the collection, all at one driver version."""
        if self.manager == "dnf":
            self.sh(f"dnf -y install {names}")
            return
        pin = "/etc/apt/preferences.d/by-hand"
        self.node.write(pin, f"Package: *nvidia*:any libcuda*:any\nPin: version {version}*\nPin-Priority: 1001\n")
        self.sh(f"apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -y install {names}")
        self.sh(f"rm {pin}; apt-get clean")

    def add_repository(self, *packages, security=False):
        """A signed repository on the node: the site's own, or the distribution's for security updates."""
        name = "security" if security else "site"
        with tempfile.TemporaryDirectory() as scratch:
            directory = Path(scratch)
            if self.manager == "dnf":
                rpm.build(packages, directory)
                rpm.publish(directory, "distribution", advisory=rpm.security_advisory(packages) * security)
                source = f"/etc/yum.repos.d/{name}.repo"
                text = f"[{name}]\nname={name}\nbaseurl=file:///srv/{name}\ngpgkey=file:///srv/site.asc\n"
            else:
                suite = "stable-security" * security
                deb.build(packages, directory)
                deb.publish(directory, "distribution", name.capitalize(), suite)
                source = f"/etc/apt/sources.list.d/{name}.list"
                text = f"deb [signed-by=/srv/site.asc] file:///srv/{name} {f'{suite} main' if suite else '/'}\n"
            self.node.write("/tmp/site.tar", call("sh", "-c", "tar -cz * | base64", cwd=directory).stdout)
        self.sh(f"mkdir -p /srv/{name}; base64 -d /tmp/site.tar | tar -xzC /srv/{name}")
        self.node.write("/srv/site.asc", keys.file("distribution", "asc").read_text())
        self.node.write(source, text)

    def manual(self):
        """The packages that are marked as installed by the user."""
        if self.manager == "dnf":
            rows = self.sh("dnf -q repoquery --installed --qf '%{name}.%{arch} %{reason}'").splitlines()
            return {row.split()[0].removesuffix(".x86_64") for row in rows if "dependency" not in row}
        return set(self.sh("apt-mark showmanual").split())

    def autoremovable(self):
        if self.manager == "dnf":
            return set(self.sh("dnf -q repoquery --unneeded --qf '%{name}'").split())
        return set(re.findall(r"^Remv (\S+)", self.sh("apt-get -s autoremove"), re.MULTILINE))

    def everything(self):
        """Each package with its architecture and version, the marks, and what autoremove would take."""
        if self.manager == "dnf":
            rows = self.sh("rpm -qa --qf 'ii %{name}.%{arch} %{version}-%{release}\\n'").splitlines()
        else:
            rows = self.sh("dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package} ${Version}\\n'").splitlines()
        installed = {row for row in rows if row[1] == "i" and "versionlock" not in row}
        return installed, {name for name in self.manual() if "versionlock" not in name}, self.autoremovable()

    def offer(self, **args):
        return self.run("package_info", components=["driver"], **args)["offers"]["driver"]

    def change_with_journal(self, version, **args):
        """Stage a driver, save the rollback packages, and install it."""
        flavor = self.run("driver", version=version, download_only=True, **args)["flavor"]
        repositories = "{{ rollout_repositories }}"
        journal = self.run("node_journal", state="changing", target={"driver": version}, repositories=repositories)
        assert journal["journal"]["unsecured"] == []
        return self.run("driver", version=version, offline=True, **{"flavor": flavor, **args})

    def roll_back(self):
        self.lab.fault("repository-down")
        self.run("node_journal", state="restoring")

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
