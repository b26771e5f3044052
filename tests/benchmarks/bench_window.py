"""Runs the real upgrade over many hosts, on a real API server with fake nodes (needs root). Exits 1 on a missed target.

The sizes may be given as arguments. 50 and 500 take about an hour on two cores.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests import fake_nodes
from tests.integration.rollout.support import Watch
from tests.lab import Lab, obstacle

FORKS = 100
# A real node takes minutes, so that a controller starts one every few seconds at most. This keeps that pace.
SECONDS_PER_START = 4
MAX_GROWTH, MAX_GIB, MAX_REFILL = 1.5, 4, 5


def memory_gib(lab):
    """Of all the controller's processes. A page that several share counts once."""
    kib = 0
    for pid in lab.processes.pids("controller"):
        try:
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        except OSError:
            continue
        kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kib / 2**20


def refills(nodes, slots):
    """From each uncordon to the start of the node that takes the slot."""
    starts = sorted(node["phases"][0]["start"] for node in nodes)
    ends = sorted(node["phases"][-1]["end"] for node in nodes)
    return sorted(start - end for end, start in zip(ends, starts[slots:], strict=False))


def measure(lab, size):
    slots, chance = size // 10, random.Random(size)
    lab.up(api_only=True)
    seconds = {f"gpu{number:04}": chance.uniform(0.5, 1.5) * slots * SECONDS_PER_START for number in range(size)}
    fake_nodes.create(lab, seconds, rollout_canary=False)
    command = lab.processes.joining("controller", *lab.playbook_command("upgrade", f"--forks={FORKS}"))
    gib = 0
    with Watch(lab, interval=2) as watch, lab.processes.log("controller").open("w") as log:
        process = lab.popen(*command, cwd=lab.directory, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            gib = max(gib, memory_gib(lab))
            time.sleep(5)
    if process.returncode or watch.most_out > slots:
        sys.exit(f"{watch.most_out} nodes were out.\n{lab.processes.log('controller').read_text()[-4000:]}")
    report = json.loads((lab.directory / "rollout-report/report.json").read_text())
    cpu, waits = lab.processes.cpu_seconds("controller") / size, refills(report["nodes"].values(), slots)
    first = min(node["phases"][0]["start"] for node in report["nodes"].values())
    print(
        f"{size} hosts, at most {watch.most_out} out: first start at {first:.0f} s of {report['seconds']:.0f}; "
        f"{cpu:.1f} CPU s per node, {gib:.2f} GiB; refill {statistics.median(waits):.1f} s (median), "
        f"{waits[len(waits) * 95 // 100]:.1f} s (95%), {waits[-1]:.1f} s (longest)",
        flush=True,
    )
    return cpu, gib, waits[-1]


def main():
    if reason := obstacle():
        print(f"Left out: {reason}")
        return 0
    lab = Lab(f"bench-{os.getpid()}")
    try:
        cpu, gib, refill = zip(*(measure(lab, int(size)) for size in sys.argv[1:] or (50, 500)), strict=True)
    finally:
        lab.down()
    print(f"CPU per node grew {cpu[-1] / cpu[0]:.2f} times")
    return 0 if cpu[-1] <= MAX_GROWTH * cpu[0] and max(gib) < MAX_GIB and max(refill) <= MAX_REFILL else 1


if __name__ == "__main__":
    sys.exit(main())
