"""Plans and reports 500 and 5,000 nodes from a snapshot, through the real playbook. Exits 1 on a missed target."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

SMALL, LARGE, RUNS = 500, 5000, 3
MAX_SECONDS, MAX_MIB, MAX_RATIO = 10, 1024, 12
ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float  # of the largest process; Ansible runs one worker at a time here, forked from its own


def write_snapshot(size: int, path: Path) -> None:
    from ansible_collections.gpufleet.rollout.plugins.plugin_utils.model.documents import to_json
    from tools.example_fleet import example_fleet

    path.write_text(to_json(example_fleet(size)))


def plan(snapshot: Path, directory: Path) -> Cost:
    variables = {"rollout_snapshot": str(snapshot), "rollout_as_of": "2026-12-25", "rollout_report_dir": str(directory)}
    program = Path(sys.executable).with_name("ansible-playbook")
    command = [program, "-i", "localhost,", "gpufleet.rollout.plan", "-e", json.dumps(variables)]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".venv/collections")}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"The playbook failed:\n{log.read()[-3000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(size: int) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        snapshot, directory = Path(name) / "input.json", Path(name) / "report"
        # In a process of its own, because a child's peak memory starts at its parent's.
        maker = get_context("spawn").Process(target=write_snapshot, args=(size, snapshot))
        maker.start()
        maker.join()
        costs = sorted((plan(snapshot, directory) for _ in range(RUNS)), key=lambda cost: cost.seconds)
        with (directory / "plan.json").open() as lines:
            if (planned := sum('"status": ' in line for line in lines)) != size:
                sys.exit(f"The plan has {planned} nodes, not {size}.")
        sizes = ", ".join(f"{file.name} {file.stat().st_size / 2**20:.2f}" for file in sorted(directory.iterdir()))
    cost = costs[RUNS // 2]
    print(f"{size:>5} nodes: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.mib:.0f} MiB")
    print(f"       files, in MiB: {sizes}")
    return cost


def main() -> int:
    print(f"The median of {RUNS} runs, on {os.cpu_count()} cores with a load of {os.getloadavg()[0]:.1f}")
    small, large = measure(SMALL), measure(LARGE)
    results = [
        (f"seconds for {LARGE:,} nodes", large.seconds, MAX_SECONDS),
        (f"MiB for {LARGE:,} nodes", large.mib, MAX_MIB),
        (f"times the CPU time of {SMALL}", large.cpu_seconds / small.cpu_seconds, MAX_RATIO),
        (f"times the memory of {SMALL}", large.mib / small.mib, MAX_RATIO),
    ]
    for what, value, limit in results:
        print(f"{'met   ' if value < limit else 'MISSED'} {value:.1f} {what} (target: under {limit})")
    return int(any(value >= limit for _, value, limit in results))


if __name__ == "__main__":
    sys.exit(main())
