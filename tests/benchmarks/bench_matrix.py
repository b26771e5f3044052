"""How fast the matrix loads, evaluates a stack and finds a path. Exits 1 on a missed target."""

import statistics
import sys
import time
from datetime import date
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from plugins.plugin_utils.matrix import compat_check, load, load_matrix, upgrade_path

AS_OF = date(2026, 12, 25)
START = {"kubernetes": "1.31", "containerd": "1.6", "driver": "R535", "gpu_operator": "24.9"}
TARGET = {"kubernetes": "1.36", "containerd": "2.3", "driver": "R580", "gpu_operator": "26.7"}
ADDONS_START = {"toolkit": "1.17.3", "cert_manager": "1.17", "cilium": "1.18", "calico": "3.31", "helm": "3.18"}
ADDONS_TARGET = {"toolkit": "1.20", "cert_manager": "1.21", "cilium": "1.20", "calico": "3.32", "helm": "4.2"}
FULL_STACK = {
    "kubernetes": "v1.34.3+k3s1",
    "containerd": "1.7.24~ds1-6",
    "driver": "535.104.05",
    "cuda": "13.0",
    "gpu_operator": "v26.3.1",
    "device_plugin": "0.19.0",
    "ingress_nginx": "1.15.1",
    "gpu": "NVIDIA A100-SXM4-80GB",
    "mig": "mixed",
    "mode": "dra",
    **ADDONS_START,
}


def cold_load():
    load.shipped_parts.cache_clear()
    load._load.cache_clear()
    load_matrix()


def median_ms(call, runs):
    """In CPU time, so that other work on the machine does not count."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        call()
        times.append((time.process_time() - start) * 1000)
    return statistics.median(times)


def main():
    matrix = load_matrix()
    wide = ({**START, **ADDONS_START}, {**TARGET, **ADDONS_TARGET})
    cases = [
        ("load: read, parse and validate", cold_load, 15, 50),
        (f"compat_check, {len(FULL_STACK)} keys", lambda: compat_check(matrix, FULL_STACK, AS_OF), 1000, 1),
        ("upgrade_path, 4 components", lambda: upgrade_path(matrix, START, TARGET, AS_OF), 25, 200),
        ("upgrade_path, 9 components", lambda: upgrade_path(matrix, *wide, AS_OF), 9, 200),
    ]
    missed = False
    for name, call, runs, target in cases:
        took = median_ms(call, runs)
        missed |= took >= target
        print(f"{name:32} {took:8.2f} ms  median of {runs:<5} target {target} ms{'  MISSED' if took >= target else ''}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
