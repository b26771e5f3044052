"""Dashboard and alert queries, judged and evaluated by Prometheus's own tool."""

import shutil
import subprocess

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.metrics import rollout_prom
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.stack.monitoring import alert_rules, dashboards
from tests.lab import cache
from tests.lab.errors import call
from tests.unit.report import samples


def unpack_promtool(folder):
    """Unpacked and not installed, because on Debian 12 it shares a package with a server that would start."""
    if call("apt-get", "download", "promtool", cwd=folder, check=False).returncode:
        call("apt-get", "update", check=False)
        if call("apt-get", "download", "promtool", cwd=folder, check=False).returncode:
            call("apt-get", "download", "prometheus", cwd=folder)
    call("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "root")


@pytest.fixture(scope="module")
def promtool(_lab_machine):
    program = shutil.which("promtool") or cache.entry("promtool", unpack_promtool) / "root/usr/bin/promtool"

    def run(folder, command, stdin=None, **files):
        for name, content in files.items():
            (folder / f"{name}.yml").write_text(yaml.safe_dump(content))
        done = subprocess.run([program, *command.split()], cwd=folder, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def panel_queries():
    panels = [(name, panel) for name, board in dashboards().items() for panel in board["panels"]]
    return {(name, panel["title"]): panel["targets"][0]["expr"].replace("$node", ".+") for name, panel in panels}


def test_every_query_parses(promtool, tmp_path):
    nodes = dashboards()["health"]["templating"]["list"][1]["query"].removeprefix("query_result")
    rules = [{"record": f"q{index}", "expr": query} for index, query in enumerate([nodes, *panel_queries().values()])]
    boards = {"groups": [{"name": "dashboards", "rules": rules}]}
    promtool(tmp_path, "check rules alerts.yml boards.yml", alerts=alert_rules(), boards=boards)


def test_each_alert_fires_on_its_fault_only_under_both_host_labels(promtool, tmp_path):
    # By metric: a healthy GPU's series, and a faulty one's.
    readings = {
        "XID_ERRORS": ("13x60", "79x60"),
        "ROW_REMAP_FAILURE": ("0x60", "1x60"),
        "UNCORRECTABLE_REMAPPED_ROWS": ("1x60", "0x30 1x30"),
        "GPU_TEMP": ("60x60", "95x60"),
        "PCIE_REPLAY_COUNTER": ("5x60", "0+600x60"),
    }
    series = []
    for host in ('Hostname="old"', 'hostname="new"'):
        series.append({"series": f'DCGM_FI_DEV_GPU_TEMP{{{host},gpu="2"}}', "values": "60x10"})
        for metric, both in readings.items():
            series += [{"series": f'DCGM_FI_DEV_{metric}{{{host},gpu="{i}"}}', "values": v} for i, v in enumerate(both)]
    firing = [
        {"labels": f'{{alertname="{rule["alert"]}",gpu_node="{node}"{gpu}}}', "value": 1}
        for rule in alert_rules()["groups"][0]["rules"]
        for gpu in ["" if rule["alert"] == "GpuMissing" else ',gpu="1"']
        for node in ("old", "new")
    ]
    checks = [
        {"expr": 'sum by (alertname, gpu_node, gpu) (ALERTS{alertstate="firing"})', "exp_samples": firing},
        {"expr": panel_queries()["health", "GPUs reporting"], "exp_samples": [{"labels": "{}", "value": 4}]},
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [c | {"eval_time": "55m"} for c in checks]}
    promtool(
        tmp_path, "test rules cases.yml", alerts=alert_rules(), cases={"rule_files": ["alerts.yml"], "tests": [test]}
    )


def test_the_metrics_of_a_run_pass_the_linter(promtool, tmp_path):
    promtool(tmp_path, "check metrics", stdin=rollout_prom(samples.upgrade(), True, {"estimate": 60}))
