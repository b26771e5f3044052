"""Fixtures that boot labs. See docs/lab.md."""

import contextlib
import itertools
import os
import platform
import signal

import pytest

from tests.lab import Lab, obstacle

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def _lab_machine():
    if reason := obstacle():
        if os.environ.get("CI") == "true" and platform.machine() == "x86_64":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    # A run that is told to end still takes its labs down.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    yield
    signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def _labs():
    with contextlib.ExitStack() as stack:

        def make(**options):
            lab = Lab(f"test-{os.getpid()}-{next(_numbers)}")
            stack.callback(lab.down)
            return lab.up(**options)

        yield make


@pytest.fixture(scope="session")
def api_server(_lab_machine):
    """A lab with only the control plane. The test process is in its network, so clients reach it directly."""
    with _labs() as make:
        lab = make(api_only=True)
        with lab.network():
            yield lab


@pytest.fixture
def make_lab(_lab_machine):
    """make_lab(gpu1="outdated", cluster=True) boots a fresh lab that ends with the test."""
    with _labs() as make:
        yield make


@pytest.fixture(scope="module")
def make_module_lab(_lab_machine):
    """Like make_lab, for a lab that the tests of one file share."""
    with _labs() as make:
        yield make
