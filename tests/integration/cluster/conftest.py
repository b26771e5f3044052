import os

import pytest

from .scene import LEASE, Scene


@pytest.fixture
def scene(api_server, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    scene = Scene(api_server)
    yield scene
    scene.remove()
    scene.kube.delete(LEASE)
