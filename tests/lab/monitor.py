"""Records every change of a Node or a pod as the API server sends it, and says who took GPUs from whom.

python -m tests.lab.monitor start|report, from the checkout, for the lab that LAB names.
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from typing import Any

from .errors import LabError, wait_for
from .lab import Lab

Json = dict[str, Any]

_MARK = "rollout.gpufleet.io/cordon"
_KINDS = ("nodes", "pods")


def start(lab: Lab) -> None:
    for kind in _KINDS:
        with lab.network():
            watch = ("kubectl", "get", "--raw", f"/api/v1/{kind}?watch=true&resourceVersion=0&timeoutSeconds=7200")
            lab.processes.start(f"watch-{kind}", *watch, env=lab.environment())
        wait_for(f"the watch of {kind}", lab.processes.log(f"watch-{kind}").read_text)


def report(lab: Lab) -> Json:
    """`foreign` lists each cordon, uncordon and end of a workload's GPU pod that was not part of a rollout's drain."""
    if not all(lab.processes.pids(f"watch-{kind}") for kind in _KINDS):
        raise LabError("The monitor was not running all the time.")
    lines = [line for kind in _KINDS for line in lab.processes.log(f"watch-{kind}").read_text().split("\n")[:-1]]
    # Both kinds are in one etcd, so their versions give one order.
    items = sorted((json.loads(line)["object"] for line in lines), key=lambda o: int(o["metadata"]["resourceVersion"]))
    cordons: dict[str, Json | None] = {}
    drains, ended, foreign, most_out = Counter[str](), set[str](), [], 0
    for item in items:
        name, spec = item["metadata"]["name"], item["spec"]
        if item["kind"] == "Node":
            mark = json.loads(item["metadata"].get("annotations", {}).get(_MARK, "null"))
            if spec.get("unschedulable") and name not in cordons:
                drains[name] += 1
                foreign += [] if mark else [f"cordoned {name}"]
            # A rollout takes its annotation away in the same patch as the cordon.
            if name in cordons and not spec.get("unschedulable") and (mark or not cordons[name]):
                foreign.append(f"uncordoned {name}")
            cordons = {**cordons, name: mark} if spec.get("unschedulable") else _without(cordons, name)
            most_out = max(most_out, len(cordons))
        elif _is_ending_workload(item) and item["metadata"]["uid"] not in ended:
            ended.add(item["metadata"]["uid"])
            mark = cordons.get(spec["nodeName"])
            foreign += [] if mark and not mark.get("waiting") else [f"evicted {name} from {spec['nodeName']}"]
    return {"foreign": foreign, "cordons": drains, "most_out": most_out, "gpu_pods_ended": len(ended)}


def _without(cordons: dict[str, Json | None], name: str) -> dict[str, Json | None]:
    return {other: mark for other, mark in cordons.items() if other != name}


def _is_ending_workload(pod: Json) -> bool:
    has_gpu = any("nvidia.com/gpu" in item.get("resources", {}).get("limits", {}) for item in pod["spec"]["containers"])
    is_running = pod["status"]["phase"] == "Running" and pod["metadata"]["namespace"] == "default"
    return has_gpu and is_running and "deletionTimestamp" in pod["metadata"]


if __name__ == "__main__":
    start(Lab()) if sys.argv[1] == "start" else print(json.dumps(report(Lab())))
