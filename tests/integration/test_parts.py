"""The parts of `make test-all`."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.lab.lab import CHECKOUT
from tests.parts import PREFIXES, PYTEST_PARTS, part_of

PASSING = """
def test_it():
    with open("ran", "a") as file:
        print(__file__, file=file)
"""
TROUBLED = """
import pytest

def test_fails(): assert False
def test_lacks_a_fixture(nothing): pass
def test_is_skipped(): pytest.skip()
def test_passes(): pass
"""


def python(directory, *argv):
    return subprocess.run([sys.executable, "-m", *argv], cwd=directory, capture_output=True, text=True)


def write(tree, name, text):
    path = tree / "tests" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def tree(tmp_path):
    """A checkout with the parts' code and no tests."""
    write(tmp_path, "__init__.py", "")
    for name in ("conftest.py", "parts.py"):
        shutil.copy(CHECKOUT / "tests" / name, tmp_path / "tests")
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    return tmp_path


def test_every_part_and_every_prefix_has_tests():
    ids = [line for line in python(CHECKOUT, "pytest", "-q", "--co", "tests").stdout.splitlines() if "::" in line]
    assert set(map(part_of, ids)) == set(PYTEST_PARTS)
    for part, prefixes in PREFIXES.items():
        for prefix in prefixes:
            assert any(name.startswith(f"tests/{prefix}") and part_of(name) == part for name in ids), prefix


def test_the_parts_run_each_test_once_also_in_new_directories(tree):
    names = ["unit/new/test_a.py", "integration/new/test_b.py", "new/test_c.py", "integration/rollout/test_new.py"]
    names += ["integration/rollout/test_failures.py", "integration/test_molecule.py"]
    files = [str(write(tree, name, PASSING)) for name in names]
    python(tree, "tests.parts", *PYTEST_PARTS)
    assert sorted((tree / "ran").read_text().splitlines()) == sorted(files)


def test_a_failed_part_fails_the_whole_after_the_others_have_run(tree):
    write(tree, "unit/test_a.py", TROUBLED)
    write(tree, "integration/vm/test_b.py", PASSING)
    result = python(tree, "tests.parts", "unit", "node", "vm")
    assert [re.sub(r" +[\d.]+ min ", "", line).split() for line in result.stdout.splitlines()[-3:]] == [
        ["unit", "FAILED", "1", "passed,", "2", "failed,", "1", "skipped"],
        ["node", "FAILED", "0", "passed,", "0", "failed,", "0", "skipped"],
        ["vm", "ok", "1", "passed,", "0", "failed,", "0", "skipped"],
    ]
    assert (result.returncode, python(tree, "tests.parts", "vm").returncode) == (1, 0)


def test_an_unknown_part_runs_nothing_and_lists_the_parts(tree):
    result = python(tree, "tests.parts", "unit", "unti")
    assert (result.returncode, result.stdout) == (2, "")
    assert "PARTS names unti, but the parts are: lint unit" in result.stderr
