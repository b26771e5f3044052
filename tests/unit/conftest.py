"""Fails any unit test in which the product emits a finding whose id, or severity, the catalog does not list."""

import sys
from pathlib import Path

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils import findings
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import catalog
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix

PLUGINS = str(Path(findings.__file__).parents[1])
# These take their ids from data, to which tests add their own. test_catalog.py runs them on the shipped data.
FROM_DATA = ("/plugin_utils/matrix/", "/cluster_audit/rules.py")


@pytest.fixture(scope="session")
def listed_severities():
    matrix = load_matrix()
    entries = (entry for area in catalog.areas() for entry in area.get("findings", ()))
    listed = {id: e["severity"] for e in entries for each in catalog.patterns(e) for id in catalog.expand(each, matrix)}
    return dict.fromkeys(catalog.known_ids(matrix), "error warning info") | listed


@pytest.fixture(autouse=True)
def only_listed_findings(listed_severities):
    strangers, original = set(), findings.Finding

    def record(**fields):
        if fields["severity"] not in listed_severities.get(fields["id"], ""):
            frame = sys._getframe(1)
            while frame.f_code.co_filename == findings.__file__:
                frame = frame.f_back
            file = frame.f_code.co_filename
            if file.startswith(PLUGINS) and not any(part in file for part in FROM_DATA):
                strangers.add((fields["id"], fields["severity"]))
        return fields

    findings.Finding = record
    yield
    findings.Finding = original
    assert strangers == set(), "Add it to plugin_utils/catalog/findings.yml, and run make docs"
