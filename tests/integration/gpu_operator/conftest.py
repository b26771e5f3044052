import pytest

from tests.lab.operator import Operator


@pytest.fixture
def operator(make_lab):
    """A control plane of its own, with two GPU Nodes and the fake controller. No Operator is installed yet."""
    operator = Operator(make_lab(api_only=True)).start()
    for name in ("gpu1", "gpu2"):
        operator.add_node(name)
    return operator
