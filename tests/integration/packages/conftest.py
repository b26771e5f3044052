import pytest

from .machine import Machine


@pytest.fixture
def boot(make_lab):
    return lambda kind, **options: Machine(make_lab(gpu1=kind, cluster=False, **options), kind)
