"""Times cluster_info's node list and drain forecast at Kubernetes' own limits: 5,000 nodes and 150,000 pods.

A second process serves ready-made pages over HTTP, so the figures are the client's share: transfer, parsing and the
forecast. Every node has 30 pods of about 3 kB; 8 hold a GPU, and those of every tenth node are pinned to it.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(CHECKOUT), str(CHECKOUT / ".venv/collections")]

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import connect  # noqa: E402
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.info import cluster_facts  # noqa: E402
from tests.unit.cluster.objects import GPU, budget, kubeconfig, pod  # noqa: E402

PODS_PER_NODE = 30
MAX_SECONDS, MAX_MIB, MAX_GROWTH = 30, 512, 15
# Stands for managedFields and the rest that a real pod carries and the forecast has to parse past.
BALLAST = {f"f:field-{number}": {".": {}, "f:name": {}, "f:value": {}} for number in range(50)}


def make_node(number):
    resources = {GPU: "9"}
    labels = {"host": f"n{number}", "pool": f"p{number % 20}", **{f"label-{n}": "value" for n in range(40)}}
    status = {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": f"n{number}", "labels": labels}, "status": status}


def make_pod(number):
    node, slot = divmod(number, PODS_PER_NODE)
    labels = {"part-of": "shop", "app": f"app{number // 15}"}
    selector = {"pool": f"p{node % 20}"} if node % 10 else {"host": f"n{node}"}
    item = pod(f"pod{number}", f"n{node}", int(slot < 8), labels, nodeSelector=selector)
    item["metadata"]["managedFields"] = [BALLAST]
    return item


def make_budget(number):
    return budget(f"app{number}", {"matchLabels": {"part-of": "shop", "app": f"app{number}"}}, allowed=number % 50)


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        url, nodes = urlsplit(self.path), self.server.nodes
        lists = {
            "nodes": (make_node, nodes),
            "pods": (make_pod, nodes * PODS_PER_NODE),
            "poddisruptionbudgets": (make_budget, nodes * 2),
        }
        make, total = lists.get(url.path.rpartition("/")[2], (None, 0))
        start = int(parse_qs(url.query).get("continue", [0])[0])
        end = min(start + 500, total)
        metadata = {"uid": "cluster", "continue": str(end) if end < total else ""}
        body = {
            "gitVersion": "v1.36.5",
            "groups": [],
            "metadata": metadata,
            "items": list(map(make, range(start, end))),
        }
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def measure(nodes):
    with HTTPServer(("127.0.0.1", 0), Pages) as server, tempfile.NamedTemporaryFile("w") as config:
        server.nodes = nodes
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            json.dump(kubeconfig(f"http://127.0.0.1:{server.server_port}"), config)
            config.flush()
            kube = connect({"kubeconfig": config.name})
            started = time.process_time()
            facts = cluster_facts(kube, ["drain"])
            seconds = time.process_time() - started
        finally:
            process.terminate()
    homeless = sum(item["kind"] == "no-room" for items in facts["drain"].values() for item in items)
    if facts["problems"] or homeless != nodes // 10 * 8:
        sys.exit(f"The forecast is wrong: {homeless} pods without room; problems: {facts['problems']}")
    print(f"{nodes:>5} nodes, {nodes * PODS_PER_NODE:>6} pods, {nodes * 2:>5} budgets: {seconds:.2f} s of CPU")
    return seconds


def main():
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    small, large = measure(500), measure(5000)
    mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"growth {large / small:.1f}x, peak {mib:.0f} MiB; targets {MAX_SECONDS} s, {MAX_GROWTH}x, {MAX_MIB} MiB")
    return int(large > MAX_SECONDS or large / small > MAX_GROWTH or mib > MAX_MIB)


if __name__ == "__main__":
    sys.exit(main())
