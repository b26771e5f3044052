"""The scan collects, and plugin_utils/cluster_audit makes every finding."""

from tests.unit.test_layers import PLUGINS, imported_files


def users_of_findings(directory):
    findings = PLUGINS / "module_utils/findings.py"
    return [file.name for file in (PLUGINS / directory).rglob("*.py") if findings in imported_files(file)]


def test_no_code_that_reads_the_cluster_makes_a_finding():
    assert users_of_findings("module_utils/cluster") == []
    assert "chart.py" in users_of_findings("plugin_utils/cluster_audit")
