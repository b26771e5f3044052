"""Dashboard and alert queries, checked and evaluated by Prometheus's own tool."""

import subprocess

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.monitoring import alert_rules, dashboards
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.metrics import rollout_prom
from tests.lab import prometheus
from tests.unit.report import samples


@pytest.fixture(scope="module")
def promtool(_lab_machine):
    program = prometheus.program("promtool")

    def run(directory, command, stdin=None, **files):
        for name, content in files.items():
            (directory / f"{name}.yml").write_text(yaml.safe_dump(content))
        done = subprocess.run([program, *command.split()], cwd=directory, input=stdin, capture_output=True, text=True)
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


# One reading as the exporter writes it before 4.9.0, and from then on.
SPELLINGS = [
    (("DEV_GPU_TEMP", 60), ("DEV_GPU_TEMP_CELSIUS", 60)),
    (("DEV_MEMORY_TEMP", 70), ("DEV_MEMORY_TEMP_CELSIUS", 70)),
    (("DEV_XID_ERRORS", 13), ("DEV_XID_ERROR", 13)),
    (("DEV_ROW_REMAP_FAILURE", 0), ("DEV_ROW_REMAP_FAILED", 0)),
    (("DEV_UNCORRECTABLE_REMAPPED_ROWS", 2), ("DEV_ROW_REMAP_UNCORRECTABLE_TOTAL", 2)),
    (("DEV_CORRECTABLE_REMAPPED_ROWS", 3), ("DEV_ROW_REMAP_CORRECTABLE_TOTAL", 3)),
    (("DEV_PCIE_REPLAY_COUNTER", 5), ("DEV_PCIE_REPLAY_TOTAL", 5)),
    (("DEV_SM_CLOCK", 1980), ("DEV_SM_CLOCK_HERTZ", 1_980_000_000)),
    (("DEV_GPU_UTIL", 75), ("DEV_GPU_UTIL_RATIO", 0.75)),
    (("DEV_POWER_USAGE", 300), ("DEV_BOARD_POWER_WATTS", 300)),
    (("DEV_FB_USED", 4096), ("DEV_FB_USED_BYTES", 4 << 30)),
    (("DEV_FB_FREE", 1024), ("DEV_FB_FREE_BYTES", 1 << 30)),
    (("PROF_GR_ENGINE_ACTIVE", 0.5), ("PROF_GR_ENGINE_UTIL_RATIO", 0.5)),
    (("PROF_PIPE_TENSOR_ACTIVE", 0.25), ("PROF_TENSOR_UTIL_RATIO", 0.25)),
    (("PROF_DRAM_ACTIVE", 0.125), ("PROF_DRAM_UTIL_RATIO", 0.125)),
    (("PROF_PCIE_RX_BYTES", 10), ("PROF_PCIE_RX_BYTES", 10)),
    (("PROF_PCIE_TX_BYTES", 20), ("PROF_PCIE_TX_BYTES", 20)),
]
OLD = 'Hostname="{}",DCGM_FI_DRIVER_VERSION="580.178.04"'
NEW = 'hostname="{}",DCGM_FI_SYSTEM_DRIVER_VERSION="580.178.04"'
# A whole GPU, and one with two instances.
DEVICES = ('gpu="0"', *(f'gpu="1",GPU_I_ID="{number}",GPU_I_PROFILE="3g.40gb"' for number in (1, 2)))
NODES = ("a", "b")
# By node: the minutes in which the old exporter reports, and those of the new one.
FLEETS = {
    "old": [(range(61), ()), (range(61), ())],
    "new": [((), range(61)), ((), range(61))],
    "mixed": [(range(61), ()), ((), range(61))],
    "switching": [(range(30), range(30, 61)), (range(45), range(25, 61))],
}


def exported(fleet):
    for node, spans in zip(NODES, fleet, strict=True):
        for pair in SPELLINGS:
            for (metric, value), labels, minutes in zip(pair, (OLD, NEW), spans, strict=True):
                values = " ".join(str(value) if minute in minutes else "_" for minute in range(61))
                for device in DEVICES if minutes else ():
                    yield {"series": f"DCGM_FI_{metric}{{{labels.format(node)},{device}}}", "values": values}


def panel_results():
    def per_gpu(value, partitioned=None):
        values = (value, value if partitioned is None else partitioned)
        return {f'gpu_node="{node}",gpu="{gpu}"': values[gpu] for node in NODES for gpu in (0, 1)}

    def per_instance(value):
        return {f'gpu_node="{node}",{device}': value for node in NODES for device in DEVICES[1:]}

    return {
        ("health", "GPUs reporting"): {"": 4},
        ("health", "Hottest GPU"): {"": 60},
        ("health", "GPUs that failed to remap memory"): {"": 0},
        ("health", "GPUs by driver"): {'gpu_driver="580.178.04"': 4},
        ("health", "Last XID error"): per_gpu(13),
        ("health", "GPU temperature"): per_gpu(60),
        ("health", "Memory temperature"): per_gpu(70),
        ("health", "Rows remapped after uncorrectable errors"): per_gpu(2),
        ("health", "Rows remapped after correctable errors"): per_gpu(3),
        ("health", "PCIe replays per second"): per_gpu(0),
        ("health", "SM clock"): per_gpu(1980),
        ("load", "Mean utilisation of whole GPUs"): {"": 75},
        ("load", "Idle whole GPUs"): {"": 0},
        ("load", "Total power"): {"": 1200},
        ("load", "Utilisation"): per_gpu(75),
        ("load", "Memory used"): per_gpu(4096, 8192),
        ("load", "Tensor cores active"): per_gpu(0.25),
        ("load", "Memory interface active"): per_gpu(0.125),
        ("load", "Power"): per_gpu(300),
        ("load", "PCIe traffic"): per_gpu(30),
        ("mig", "Partitioned GPUs"): {"": 2},
        ("mig", "Instances"): {"": 4},
        ("mig", "Idle instances"): {"": 0},
        ("mig", "Instances by profile"): {'GPU_I_PROFILE="3g.40gb"': 4},
        ("mig", "Compute engines active"): per_instance(0.5),
        ("mig", "Memory used"): per_instance(4096),
        ("mig", "Tensor cores active"): per_instance(0.25),
    }


def evaluate(promtool, directory, series, checks):
    """Each check is a query, a minute, and the values that it must give by labels."""
    tests = [
        {
            "expr": query,
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f"{{{labels}}}", "value": value} for labels, value in values.items()],
        }
        for query, minute, values in checks
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": tests}
    promtool(
        directory, "test rules cases.yml", alerts=alert_rules(), cases={"rule_files": ["alerts.yml"], "tests": [test]}
    )


@pytest.mark.parametrize("fleet", FLEETS)
def test_every_panel_reads_the_same_and_no_alert_stirs_whichever_exporter_runs(promtool, tmp_path, fleet):
    results = panel_results()
    checks = [(query, minute, results[key]) for key, query in panel_queries().items() for minute in (20, 31, 47, 60)]
    nodes = dashboards()["health"]["templating"]["list"][1]["query"].removeprefix("query_result")
    checks += [(f"{nodes} > bool 0", 31, {f'gpu_node="{node}"': 1 for node in NODES})]
    evaluate(promtool, tmp_path, list(exported(FLEETS[fleet])), [*checks, ("count_over_time(ALERTS[1h])", 60, {})])


def test_each_alert_fires_on_the_new_names(promtool, tmp_path):
    faults = {
        "XID_ERROR": "79x60",
        "ROW_REMAP_FAILED": "1x60",
        "ROW_REMAP_UNCORRECTABLE_TOTAL": "0x30 1x30",
        "GPU_TEMP_CELSIUS": "95x60",
        "PCIE_REPLAY_TOTAL": "0+600x60",
    }
    series = [{"series": f'DCGM_FI_DEV_{name}{{hostname="a",gpu="0"}}', "values": v} for name, v in faults.items()]
    # This GPU did not come back with the new exporter.
    series += [{"series": f'DCGM_FI_DEV_GPU_TEMP{{Hostname="a",gpu="{gpu}"}}', "values": "60x10"} for gpu in (0, 1)]
    firing = {f'alertname="{rule["alert"]}"': 1 for rule in alert_rules()["groups"][0]["rules"]}
    evaluate(promtool, tmp_path, series, [('sum by (alertname) (ALERTS{alertstate="firing"})', 55, firing)])


def test_a_range_sees_both_sides_of_a_switch_that_keeps_every_label(promtool, tmp_path):
    readings = {"GPU_UTIL": "0x10 stale", "GPU_UTIL_RATIO": "_x11 0.5x5"}
    series = [{"series": f'DCGM_FI_DEV_{name}{{hostname="a",gpu="0"}}', "values": v} for name, v in readings.items()]
    evaluate(promtool, tmp_path, series, [(panel_queries()["load", "Idle whole GPUs"], 15, {"": 0})])
