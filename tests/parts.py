"""Runs all checks in parts, and sums them up: `python -m tests.parts [PART ...]`."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

LINT, REST = "lint", "rest"
# A test belongs to the first part with a prefix of its id below tests/. REST takes those that no part claims.
PREFIXES = {
    "unit": ["unit/"],
    "packaging": ["integration/packaging/", "integration/runner/"],
    "cluster": ["integration/cluster/", "integration/cluster_audit/"],
    "node": ["integration/containerd/", "integration/modules/", "integration/node/"],
    "packages": ["integration/packages/"],
    "operator": ["integration/gpu_operator/"],
    "failures": [f"integration/rollout/test_{name}.py" for name in ("failures", "health")],
    "recovery": [f"integration/rollout/test_{name}.py" for name in ("controller", "kernels", "resume", "rollback")],
    "rollout": ["integration/rollout/"],
    "molecule-operator": ["integration/test_molecule.py::test_scenario[operator"],
    "molecule": ["integration/test_molecule.py"],
    "vm": ["integration/vm/"],
}
PYTEST_PARTS = [*PREFIXES, REST]
PARTS = [LINT, *PYTEST_PARTS]


def part_of(test_id: str) -> str:
    name = test_id.removeprefix("tests/")
    return next((part for part, prefixes in PREFIXES.items() if name.startswith(tuple(prefixes))), REST)


@dataclass
class Result:
    part: str
    ok: bool
    counts: str
    seconds: float

    def __str__(self) -> str:
        return (
            f"{self.part:<18} {'ok' if self.ok else 'FAILED':<7} {self.seconds / 60:5.1f} min  {self.counts}".rstrip()
        )


def run(part: str) -> Result:
    began = time.monotonic()
    print(f"== {part}", flush=True)
    if part == LINT:
        code, counts = subprocess.call(["make", "lint"]), ""
    else:
        with tempfile.TemporaryDirectory() as directory:
            results = Path(directory, "results.xml")
            options = ["-q", "-rfEs", "--durations=10", f"--part={part}", f"--junitxml={results}"]
            code = subprocess.call([sys.executable, "-m", "pytest", *options, "tests"])
            counts = _counts(results) if results.exists() else f"pytest ended with {code} and no results"
    return Result(part, code == 0, counts, time.monotonic() - began)


def _counts(results: Path) -> str:
    """An error in a fixture counts as a failure."""
    cases = [{child.tag for child in case} for case in ElementTree.parse(results).iter("testcase")]
    failed = sum(bool(tags & {"failure", "error"}) for tags in cases)
    skipped = sum("skipped" in tags and "error" not in tags for tags in cases)
    return f"{len(cases) - failed - skipped} passed, {failed} failed, {skipped} skipped"


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in PARTS]:
        print(f"PARTS names {', '.join(unknown)}, but the parts are: {' '.join(PARTS)}", file=sys.stderr)
        return 2
    results = [run(part) for part in dict.fromkeys(names or PARTS)]
    print("", *results, sep="\n")
    return 0 if all(result.ok for result in results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
