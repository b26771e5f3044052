import pytest


# Before -m is applied.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "_lab_machine" in item.fixturenames:
            item.add_marker("lab")
