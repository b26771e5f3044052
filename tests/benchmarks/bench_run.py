"""Counts and times whole runs over SSH on the lab (needs root). Exits 1 on a missed target."""

import json
import os
import re
import statistics
import subprocess
import sys
import time

import yaml

from tests.lab import Lab, obstacle

RUNS, SMALL, LARGE = 3, 20, 200
MAX_CALLS, MAX_CORDONED_CALLS, MAX_TIMES_PING, MAX_GROWTH = 2, 12, 3, 1.25
PING = "- hosts: gpu_nodes\n  gather_facts: false\n  tasks:\n    - ansible.builtin.ping:\n"
# Ansible logs one such line, at -vvv, for each module that it runs over SSH.
MODULE_CALL = re.compile(r"^<[\d.]+> SSH: EXEC .*python3", re.MULTILINE)


def timed(lab, playbook, inventory):
    """Seconds, and MiB of the largest process."""
    command = lab.playbook_command(playbook, "-i", str(inventory), rollout_fail_on="never")
    start = time.perf_counter()
    process = lab.popen(*command, cwd=lab.directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{playbook} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def aliases(lab, count):
    """An inventory in which many names share the lab's nodes."""
    inventory = yaml.safe_load(lab.inventory.read_text())
    group = inventory["all"]["children"]["gpu_nodes"]
    real = list(group["hosts"].values())
    group["hosts"] = {f"host{number}": dict(real[number % len(real)]) for number in range(count)}
    path = lab.directory / f"hosts-{count}.yml"
    path.write_text(yaml.safe_dump(inventory))
    return path


def verbose(lab, playbook):
    result = lab.playbook(playbook, "-vvv", rollout_fail_on="never")
    if result.returncode:
        sys.exit(result.stdout[-3000:])
    return result.stdout


def cordoned_node(lab):
    lab.up(gpu1="outdated")
    log = verbose(lab, "upgrade")
    window = log[log.index("Cordon and drain]") : log.rindex("Wait for the GPUs, then uncordon]")]
    calls = len(MODULE_CALL.findall(window))
    seconds = json.loads((lab.directory / "rollout-report/report.json").read_text())["nodes"]["gpu1"]["seconds"]
    print(f"Between cordon and release: {calls} module calls; seconds: {seconds}")
    yield 0 < calls <= MAX_CORDONED_CALLS
    for playbook in ("audit", "upgrade"):
        calls = len(MODULE_CALL.findall(verbose(lab, playbook)))
        print(f"{playbook} with nothing to do: {calls} module call(s) per node")
        yield 0 < calls <= MAX_CALLS


def many_hosts(lab):
    lab.up(gpu1="current", gpu2="current", cluster=False)
    verbose(lab, "upgrade")
    (lab.directory / "ping.yml").write_text(PING)
    small, large = aliases(lab, SMALL), aliases(lab, LARGE)
    playbooks = ("ping.yml", "audit", "upgrade")
    rounds = [{name: timed(lab, name, small) for name in playbooks} for _ in range(RUNS)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in playbooks}
    print(f"ping on {SMALL} hosts: {seconds['ping.yml']:.1f} s")
    for name in playbooks[1:]:
        ratio, mib = seconds[name] / seconds["ping.yml"], rounds[0][name][1]
        large_seconds, large_mib = timed(lab, name, large)
        print(
            f"{name}: {seconds[name]:.1f} s ({ratio:.1f} times ping) and {mib:.0f} MiB on {SMALL} hosts; "
            f"{large_seconds:.1f} s and {large_mib:.0f} MiB on {LARGE}"
        )
        most = MAX_GROWTH * LARGE / SMALL
        yield ratio <= MAX_TIMES_PING and large_seconds <= seconds[name] * most and large_mib <= mib * most


def main():
    if reason := obstacle():
        print(f"Left out: {reason}")
        return 0
    lab = Lab(f"bench-{os.getpid()}")
    try:
        met = [*cordoned_node(lab), *many_hosts(lab)]
    finally:
        lab.down()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
