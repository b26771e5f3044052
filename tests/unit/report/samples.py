"""Reports of every kind, made by the real audit and planner."""

from functools import cache
from itertools import accumulate, pairwise

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.plan import make_plan
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.build import add_fleet, empty_report
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.verdict import verdict
from tests import fleets
from tools.example_fleet import example_fleet

HOSTILE = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</script><!--",
    "[click](https://example.com) ![x](y) www.example.com @everyone #12",
    "a|b\\|c`d``e",
    "**bold** _it_ ~~gone~~ &lt; $x$",
    "=SUM(1+1)",
    "line\n# heading\n```\n- item",
    "\x1b[2J\x07\x9b31m\u202egpj.exe",
    "{{ 7 * 7 }}{% raw %}",
    "half a pair \ud800",
)


def report_of(snapshot, playbook="plan"):
    fleet = fleets.fleet_of(snapshot)
    report = empty_report(playbook, playbook in ("audit", "plan", "cluster_audit"), fleets.CREATED, fleets.AS_OF)
    goal = {"audit": None, "cluster_audit": None, "plan": "upgrade"}.get(playbook, playbook)
    add_fleet(report, fleet, make_plan(fleet, goal) if goal else None)
    return with_verdict(report)


def with_verdict(report):
    return report | {"verdict": verdict(report, "error")}


def outdated(count, **options):
    hosts = [f"gpu-{number:04}" for number in range(1, count + 1)]
    return fleets.snapshot({host: fleets.node_facts(host) for host in hosts}, **options)


@cache
def plan():
    return report_of(example_fleet())


@cache
def audit():
    return report_of(example_fleet(), "audit")


@cache
def blocked():
    nodes = {
        "a": fleets.entry(fleets.node_facts("a"), variables={"rollout_driver": "595.99.99"}),
        "b": fleets.node_facts("b", gpus=[]),
        "c": fleets.node_facts("c"),
    }
    return report_of(fleets.snapshot(nodes))


def phases(start, **lengths):
    ends = accumulate(lengths.values(), initial=start)
    return [{"name": name, "start": a, "end": b} for name, (a, b) in zip(lengths, pairwise(ends), strict=True)]


@cache
def upgrade():
    """Two nodes done, one rolled back, one never started."""
    report = report_of(outdated(4, operator=fleets.operator(), variables={"rollout_operator": "26.7"}), "upgrade")
    first, second, third, fourth = report["nodes"].values()
    for node, cordoned in ((first, 190), (second, 250)):
        seconds = {"cordoned": cordoned, "drain": 20, "packages": 60, "boot": cordoned - 100, "ready": 12, "ours": 8}
        node.update(status="done", seconds=seconds)
    first |= {"phases": phases(30, drain=20, packages=60, reboot=90, verify=8, uncordon=12), "evicted": ["web/shop-1"]}
    second |= {"phases": phases(220, waiting=600, drain=20, packages=230), "awaited": ["ml/train-0"]}
    first["idle_gpu_hours"], second["idle_gpu_hours"], report["seconds"] = 0.1056, 0.1389, 1100
    third.update(status="rolled_back", after=third["before"], note="Verify: nvidia-smi sees 1 of 2 GPUs.")
    fourth.update(status="not_started", after=fourth["before"])
    return with_verdict(report | {"error": "1 node failed, and rollout_max_failures is 0."})


@cache
def rollback():
    report = report_of(fleets.snapshot({"a": fleets.current_facts("a", journal=fleets.journal())}), "rollback")
    report["nodes"]["a"]["status"] = "done"
    return with_verdict(report)


@cache
def cluster_audit():
    return report_of(fleets.snapshot({}, in_cluster=False, scan=example_fleet(1)["scan"]), "cluster_audit")


@cache
def early_failure():
    report = empty_report("upgrade", False, fleets.CREATED, fleets.AS_OF)
    return with_verdict(report | {"error": "No host matches 'gpu_nodes'. Check -i and --limit."})


def hostile(text):
    """A plan with `text` wherever a node, a cluster or a user supplies words."""
    config = fleets.PLAIN_CONFIG + "".join(f"# {line}\n" for line in ascii(text).splitlines())
    facts = fleets.node_facts(containerd=fleets.containerd_facts("1.7.24", config=config))
    facts["gpus"][0] |= {"model": text, "uuid": text, "bound_driver": text}
    about = {
        "id": f"site-{text}",
        "severity": "warning",
        "component": text,
        "subject": text,
        "message": text,
        "fix": text,
    }
    conflict = {"volume": text, "claims": [text], "workloads": [{"workload": text, "label": text}], "remedy": text}
    selinux = {"verdict": "conflict", "conflicts": [conflict]}
    snapshot = fleets.snapshot(
        {text: fleets.entry(facts, groups=[text]), "down": fleets.entry(None, error=text)},
        in_cluster=False,
        variables={"rollout_max_unavailable": 2},
        node_variables={"rollout_waivers": [{"id": "cdi-missing", "reason": text}]},
        scan={
            "findings": [about | {"source": "javascript:alert(1)"}],
            "selinux": selinux | dict.fromkeys(("reasons", "missing", "assumptions"), (text,)),
        },
    )
    k8s_nodes = [fleets.k8s_node("gpu-1", facts)]
    snapshot["cluster"] = fleets.cluster(k8s_nodes, server=text, drain={"gpu-1": [fleets.blocker("bare-pod", text)]})
    report = report_of(snapshot)
    step = {"component": text, "from": text, "to": "1", "reason": text}
    report["cluster_steps"].append(step | {"diff": f"+{text}\n```\n{text}", "when": "after", "done": False})
    report["later"].append(step | {"ours": False, "hosts": [text]})
    report["verdict"]["headline"] += text
    report["pools"] = {text: {"size": 9, "max_unavailable": 1}}
    report["workloads"] = [{"name": text, "awaited": True, "job": True, "pods": 1, "gpus": 1, "hosts": [text]}]
    report["nodes"][text] |= {"evicted": [text], "awaited": [text]}
    return report


EVERY_KIND = (plan, audit, blocked, upgrade, rollback, cluster_audit, early_failure)
