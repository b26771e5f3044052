import os

import pytest

from tests.parts import PYTEST_PARTS, part_of

# Many CI images set this, and users do not. It would hide output that is stuck in a buffer.
os.environ.pop("PYTHONUNBUFFERED", None)


def pytest_addoption(parser):
    parser.addoption("--part", choices=PYTEST_PARTS, help="Run only this part of `make test-all`.")


# Before -m is applied.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "_lab_machine" in item.fixturenames:
            item.add_marker("lab")
    if part := config.getoption("part"):
        items[:] = [item for item in items if part_of(item.nodeid) == part]
