"""Times the driver's package step with Debian's real NVIDIA module, beside a plain install (needs root).

It compiles that module twice, which takes about 700 CPU seconds. With --small it uses the lab's small module, to try
the benchmark itself out. Exits 1 on a missed target.
"""

import json
import os
import sys

from tests.lab import Lab, obstacle, real_packages
from tests.lab.packages import deb, repositories

MAX_SHARE = 0.1
# The packages: the module's source, and what else the driver module is told to install.
REAL = ("550", "nvidia-kernel-dkms", "nvidia-kernel-support")
SMALL = ("535", "nvidia-tesla-535-kernel-dkms", "nvidia-tesla-535-kernel-support")
APT = "apt-get -qq --no-install-recommends"


def serve(lab, package):
    """Offer one of Debian's packages, unmodified, and what it depends on."""
    pool = lab.served / "benchmark/pool"
    pool.mkdir(parents=True)
    for file in real_packages.downloads(package).glob("var/cache/apt/archives/*.deb"):
        (pool / file.name.replace("%3a", "_")).symlink_to(file)
    deb.publish(pool.parent, "distribution", "Debian", "trixie")
    source = f"deb [signed-by=/usr/share/keyrings/debian-lab-keyring.gpg] {repositories.URL}/benchmark trixie main\n"
    for node in lab.nodes:
        node.write("/etc/apt/sources.list.d/benchmark.list", source)


def timed(lab, name, module, **arguments):
    """The node's CPU seconds for one Ansible task over SSH."""
    before = lab.processes.cpu_seconds(lab.node(name).cgroup)
    result = lab.run("ansible", name, "-m", module, "-a", json.dumps(arguments))
    if result.returncode:
        sys.exit(result.stdout[-3000:] + result.stderr[-3000:])
    return lab.processes.cpu_seconds(lab.node(name).cgroup) - before


def measure(lab, branch, source, support):
    lab.up(plain="real-bare", staged="real-bare", cluster=False)
    if branch == REAL[0]:
        serve(lab, source)
    for node in lab.nodes:
        # A node that has had a driver has these, and a signing key.
        node.sh(f"{APT} update && {APT} install {real_packages.TOOLCHAIN} && dkms generate_mok")
    names = {"common": [support], "proprietary": [source], "optional": []}
    driver = {"version": branch, "flavor": "proprietary", "source": "distro", "kernel_modules": "dkms"}
    driver |= {"package_names": names}
    staging = timed(lab, "staged", "gpufleet.rollout.driver", **driver, download_only=True)
    ours = timed(lab, "staged", "gpufleet.rollout.driver", **driver, offline=True)
    lab.node("plain").sh(f"{APT} install --download-only {source} {support}")
    plain = timed(lab, "plain", "shell", cmd=f"DEBIAN_FRONTEND=noninteractive {APT} install {source} {support}")

    statuses = {node.sh("dkms status").stdout.strip() for node in lab.nodes}
    print(f"{' | '.join(statuses)}\nPlain apt-get install: {plain:.1f} CPU seconds")
    print(f"Staging, while the node serves: {staging:.1f} CPU seconds")
    print(f"Package step in the cordon: {ours:.1f} CPU seconds, {ours / plain:.1%} of the plain install")
    return len(statuses) == 1 and statuses.pop().endswith(": installed") and ours <= plain * MAX_SHARE


def main():
    if reason := obstacle():
        print(f"Left out: {reason}")
        return 0
    lab = Lab(f"bench-{os.getpid()}")
    try:
        return 0 if measure(lab, *(SMALL if "--small" in sys.argv else REAL)) else 1
    finally:
        lab.down()


if __name__ == "__main__":
    sys.exit(main())
