import json
import re

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.scan.dcgm_names import RENAMED
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.gpu_operator.monitoring import (
    alert_rules,
    dashboards,
    monitoring_objects,
)

# What the exporter's default list of counters switches on.
EMITTED = {
    *map(
        "DCGM_FI_DEV_{}".format,
        re.split(
            r"\s+",
            """SM_CLOCK MEM_CLOCK GPU_TEMP MEMORY_TEMP POWER_USAGE GPU_UTIL MEM_COPY_UTIL ENC_UTIL DEC_UTIL XID_ERRORS
            FB_FREE FB_USED FB_RESERVED ROW_REMAP_FAILURE TOTAL_ENERGY_CONSUMPTION PCIE_REPLAY_COUNTER
            NVLINK_BANDWIDTH_TOTAL CORRECTABLE_REMAPPED_ROWS UNCORRECTABLE_REMAPPED_ROWS""",
        ),
    ),
    *map(
        "DCGM_FI_PROF_{}".format,
        ("GR_ENGINE_ACTIVE", "PIPE_TENSOR_ACTIVE", "DRAM_ACTIVE", "PCIE_TX_BYTES", "PCIE_RX_BYTES"),
    ),
}


def test_queries_use_only_emitted_metrics_under_both_names_and_host_labels():
    queries = [panel["targets"][0]["expr"] for board in dashboards().values() for panel in board["panels"]]
    queries += [rule["expr"] for rule in alert_rules()["groups"][0]["rules"]]
    for query in queries:
        old, new = (re.findall(rf"(\w+)\{{{label}=~", query) for label in ("Hostname", "hostname"))
        assert old == new != []
        assert {name for name in re.findall(r"DCGM_\w+", query) if "DRIVER_VERSION" not in name} == set(old)
        assert set(old) - EMITTED == {RENAMED[name].name for name in old if name in RENAMED}


def test_panels_fit_the_grid_and_do_not_overlap():
    for board in dashboards().values():
        places = [panel["gridPos"] for panel in board["panels"]]
        cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
        assert len(cells) == len(set(cells))
        assert max(cells)[0] == 23


def test_alert_rules_come_only_with_their_crd():
    objects = monitoring_objects("n", {}, [])
    assert [json.loads(*item["data"].values())["title"] for item in objects] == ["GPU health", "GPU load", "GPU MIG"]
    assert monitoring_objects("n", {}, ["PrometheusRule"])[-1]["kind"] == "PrometheusRule"
