"""The catalog of finding ids against the code, in both directions. conftest.py also checks what every test emits."""

import ast
from fnmatch import fnmatchcase
from functools import cache

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.gpu_pod import WAIVER
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.components import COMPONENTS
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import catalog
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan.checks import _DRAIN_BLOCKERS
from tests.unit.finding_ids import PLUGINS, Scan, makers, parse
from tools import findings_page
from tools.matrix_findings import of_cuda_and_drivers

ENTRIES = [entry for area in catalog.areas() for entry in area.get("findings", ())]
LISTED = {id for entry in ENTRIES for id in findings_page.ids_of(entry)}
LISTED |= {rule.id for rule in load_matrix().rules}


def ids_in(trees):
    """The matrix makes its ids from its data, so it is run and not read."""
    scan = Scan(trees)
    return scan.first_arguments(makers(trees), skip=[PLUGINS / "plugin_utils/matrix"]) | scan.renamed()


@cache
def emitted():
    """Ids, and patterns in which `*` is a component's name."""
    trees = parse(PLUGINS / "plugin_utils", PLUGINS / "action", PLUGINS / "module_utils/findings.py")
    checks = Scan(parse(PLUGINS / "module_utils/node")).first_arguments({"Check", "Fault"})
    cuda = {"cuda-too-new-for-gpu", *(item["id"] for item in of_cuda_and_drivers(load_matrix()))}
    fillings = {"check-*": checks, "drain-*": _DRAIN_BLOCKERS, "workload-*": cuda}
    found = {id.replace("*", filling) for id in ids_in(trees) for filling in fillings.get(id, ["*"])}
    waivers = Scan(trees).first_arguments({"finding"}, skip=set(trees) - {PLUGINS / "plugin_utils/matrix/waivers.py"})
    return found | waivers | findings_page.matrix_ids() | {WAIVER}


def unlisted(ids, listed):
    return sorted(id for id in ids if not any(fnmatchcase(other, id) for other in listed))


def never_emitted(listed, ids):
    return sorted(listed - {id.replace("*", name) for id in ids for name in COMPONENTS})


def test_every_id_that_the_code_emits_is_listed():
    assert unlisted(emitted(), LISTED) == [], "Add it to plugin_utils/catalog/findings.yml, and run make docs"


def test_every_listed_id_is_emitted():
    assert never_emitted(LISTED, emitted()) == []
    assert [entry["id"] for entry in ENTRIES if not findings_page.ids_of(entry)] == []


def test_both_checks_can_fail():
    source = """
NEW = "node-on-fire"
def alarm(id, message): ...
def check(component, is_wet):
    alarm(NEW if is_wet else "node-not-ready", "")
    alarm(f"{component}-melted", "")
"""
    found = ids_in({PLUGINS / "new.py": ast.parse(source)})
    assert unlisted(found, LISTED) == ["*-melted", "node-on-fire"]
    assert never_emitted({"node-not-ready", "driver-melted", "sun-melted", "cdi-stale"}, found) == [
        "cdi-stale",
        "sun-melted",
    ]


def test_no_id_is_listed_twice_and_each_can_be_waived():
    ids = [id for entry in ENTRIES for id in findings_page.ids_of(entry)]
    assert sorted(id for id in set(ids) if ids.count(id) > 1) == []
    assert LISTED - catalog.known_ids(load_matrix()) == set()


def test_every_note_is_of_a_rule():
    page = findings_page.render()
    assert [note for area in catalog.areas() for note in area.get("notes", {}).values() if note not in page] == []


@pytest.mark.parametrize(
    ("waived", "advice"),
    [("containerd-end-of-live", "Did you mean containerd-end-of-life?"), ("zzz", "docs/findings.md lists the ids.")],
)
def test_a_waiver_that_matches_no_id_is_pointed_out(waived, advice):
    warnings = list(catalog.useless_waivers([waived, "check-fabric"], catalog.known_ids(load_matrix())))
    assert [(f"names {waived}," in text, text.endswith(advice)) for text in warnings] == [(True, True)]


def test_the_ids_of_a_sites_rules_and_overlay_are_known():
    texts = {"message": "Bad.", "fix": "Fix it."}
    rule = {"severity": "error", "component": "driver", "when": {"driver": "<580"}, **texts}
    matrix = load_matrix({"rules": {"site-driver": rule | {"source": "https://example.com", "checked": "2026-01-01"}}})
    site = [{"id": "site-pods", "resource": "Pod", "expression": "kind", **texts}]
    added = catalog.known_ids(matrix, site) - catalog.known_ids(load_matrix())
    assert added == {"site-driver", "site-driver-undecided", "site-pods"}
