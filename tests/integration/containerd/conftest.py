import pytest

from .machine import Machine


@pytest.fixture
def boot(make_lab):
    return lambda kind="outdated", cluster=False, **options: Machine(make_lab(gpu1=kind, cluster=cluster, **options))
