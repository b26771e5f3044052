"""Builders of realistic snapshots, for tests, benchmarks and the example fleet.

    fleet = fleet_of(snapshot({"old": node_facts("old"), "new": current_facts("new", driver={"pinned": False})}))

An override that is a dictionary is merged into the section of that name; anything else replaces it.
"""

import hashlib
import uuid
from datetime import date

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.facts import blank_facts
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd.summary import complete_facts
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.fleet import Fleet
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import load_matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import FleetSettings, read_settings

AS_OF = date(2026, 12, 25)
CREATED = "2026-12-25T08:00:00+00:00"
OUTDATED = ("535.183.01", "1.7.24", "1.17.3")
CURRENT = ("580.178.04", "2.3.7", "1.20.0")

# name: PCI device ID, model, whether it can do MIG
GPUS = {
    "V100": ("1DB6", "Tesla V100-PCIE-32GB", False),
    "T4": ("1EB8", "Tesla T4", False),
    "A100": ("20B2", "NVIDIA A100-SXM4-80GB", True),
    "L40S": ("26B9", "NVIDIA L40S", False),
    "H100": ("2330", "NVIDIA H100 80GB HBM3", True),
    "B200": ("2901", "NVIDIA B200", True),
}
# name: ID, version, code name, full name, family, glibc, kernel
SYSTEMS = {
    "ubuntu22": ("ubuntu", "22.04", "jammy", "Ubuntu 22.04.5 LTS", "debian", "2.35", "5.15.0-161-generic"),
    "ubuntu24": ("ubuntu", "24.04", "noble", "Ubuntu 24.04.3 LTS", "debian", "2.39", "6.8.0-88-generic"),
    "debian12": ("debian", "12", "bookworm", "Debian GNU/Linux 12 (bookworm)", "debian", "2.36", "6.1.0-41-amd64"),
    "rocky9": ("rocky", "9.6", "", "Rocky Linux 9.6 (Blue Onyx)", "rhel", "2.34", "5.14.0-570.58.1.el9_6.x86_64"),
}
_BUSES = ("19", "3b", "4c", "5d", "9b", "bb", "cb", "db")
_TOOLKIT = (
    "libnvidia-container-tools",
    "libnvidia-container1",
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
)

PLAIN_CONFIG = """\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.10"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
"""
NVIDIA_CONFIG = (
    PLAIN_CONFIG.replace("  sandbox_image", "  enable_cdi = true\n  sandbox_image")
    + """
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia.options]
  BinaryName = "/usr/bin/nvidia-container-runtime"
  SystemdCgroup = true
"""
)


def merged(base, overrides):
    return base | {
        key: base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in overrides.items()
    }


def stable_id(*words):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, "/".join(words)))


def gpus(host, model="A100", count=2, mig=None):
    """`mig` lists the profiles of each GPU's instances."""
    device_id, name, capable = GPUS[model]
    mode = "enabled" if mig else "disabled" if capable else "unsupported"
    return [
        {
            "address": f"0000:{bus}:00.0",
            "device_id": device_id,
            "subsystem_id": "16C1",
            "numa_node": index * 2 // count,
            "bound_driver": "nvidia",
            "model": name,
            "uuid": f"GPU-{stable_id(host, bus)}",
            "mig_mode": mode,
            "mig_pending": mode,
            "mig_instances": [
                {"profile": profile, "uuid": f"MIG-{stable_id(host, bus, str(slot))}"}
                for slot, profile in enumerate(mig or ())
            ],
            "fabric": None,
        }
        for index, bus in enumerate(_BUSES[:count])
    ]


def driver_facts(version, pinned=False, flavor="proprietary", nvswitch=False):
    names = ["nvidia-open" if flavor == "open" else "cuda-drivers", "nvidia-kernel-common", "libnvidia-compute"]
    return {
        "owner": "packages",
        "source": "nvidia",
        "loaded": version,
        "loaded_flavor": flavor,
        "on_disk": version,
        "on_disk_flavor": flavor,
        "libraries": version,
        "installed": version,
        "packages": dict.fromkeys([*names, *(["nvidia-fabricmanager"] if nvswitch else [])], f"{version}-1"),
        "in_lockstep": True,
        "pinned": pinned,
        "foreign_holds": [],
        "missing_packages": [],
        "extra_modules": [],
        "cdmm": None,
        "smi_error": None,
    }


def containerd_facts(version, pinned=False, config=PLAIN_CONFIG):
    path = "/etc/containerd/config.toml"
    return complete_facts(
        {
            "owner": "host",
            "source": "docker",
            "version": version,
            "running_version": version,
            "binary": "/usr/bin/containerd",
            "socket": "/run/containerd/containerd.sock",
            "config_path": path,
            "config_files": [{"path": path, "text": config, "sha256": hashlib.sha256(config.encode()).hexdigest()}],
            "effective": {},
            "cri_serving": True,
            "restart_owed": False,
            "open_file_limit": "1048576",
            "deprecations": [],
            "packages": {"containerd.io": f"{version}-1"},
            "pinned": pinned,
            "foreign_holds": [],
        }
    )


def toolkit_facts(version, pinned=False):
    packages = dict.fromkeys(_TOOLKIT, f"{version}-1")
    return {
        "owner": "packages",
        "version": version,
        "packages": packages,
        "in_lockstep": True,
        "pinned": pinned,
        "foreign_holds": [],
    }


def cdi_facts(driver=None, count=2, stale=()):
    """Without a driver version there is no spec."""
    spec = {
        "path": "/var/run/cdi/nvidia.yaml",
        "schema": "0.7.0",
        "driver": driver,
        "devices": [*map(str, range(count)), "all"],
        "stale": list(stale),
    }
    present = driver is not None
    return {
        "specs": [spec] if present else [],
        "duplicates": [],
        "survives_reboot": present,
        "current": present and not stale,
    }


def node_facts(
    host="gpu-1", *, versions=OUTDATED, managed=False, gpu="A100", count=2, mig=None, system="ubuntu22", **overrides
):
    """An outdated node. `versions` are the driver's, containerd's and the toolkit's; `managed` is as we leave it."""
    driver, containerd, toolkit = versions
    id, release, codename, name, family, glibc, kernel = SYSTEMS[system]
    flavor = "open" if managed and gpu != "V100" else "proprietary"
    facts = {
        "schema": 1,
        "hostname": host,
        "boot_id": stable_id(host, "boot"),
        "os": {
            "id": id,
            "version": release,
            "codename": codename,
            "name": name,
            "family": family,
            "arch": "x86_64",
            "glibc": glibc,
        },
        "kernel": {"running": kernel, "next": kernel},
        "cgroup_version": 2,
        "selinux": "enforcing" if family == "rhel" else "disabled",
        "secure_boot": False,
        "package_manager": "dnf" if family == "rhel" else "apt",
        "packages_interrupted": False,
        "gpus": gpus(host, gpu, count, mig),
        "nvswitch": False,
        "nvlink5": False,
        "kubelet": {
            "running": True,
            "runs_pods": True,
            "endpoint": "unix:///run/containerd/containerd.sock",
            "cgroup_driver": "systemd",
        },
        "driver": driver_facts(driver, managed, flavor, overrides.get("nvswitch", False)),
        "containerd": containerd_facts(containerd, managed, NVIDIA_CONFIG if managed else PLAIN_CONFIG),
        "crio": None,
        "toolkit": toolkit_facts(toolkit, managed),
        "cdi": cdi_facts(driver if managed else None, count),
        "reboot": {"owed": False, "reasons": []},
        "journal": None,
        "problems": [],
    }
    return merged(facts, overrides)


def current_facts(host="gpu-1", **overrides):
    """A node with nothing to do."""
    return node_facts(host, **{"versions": CURRENT, "managed": True, **overrides})


def journal(state="done", before=OUTDATED, target=CURRENT, **overrides):
    names = ("driver", "containerd", "toolkit")
    baseline = {"driver_flavor": "proprietary", "cdi": False, "gpus": [], "extra_modules": []}
    record = {
        "state": state,
        "updated": "2026-12-18T22:10:00+00:00",
        "before": dict(zip(names, before, strict=True)) | baseline,
        "target": dict(zip(names, target, strict=True)),
        "unsecured": [],
        "failure": None,
    }
    return merged(record, overrides)


def cordon(failure=None):
    """Our mark, for `k8s_node(..., unschedulable=True, cordon=cordon())`."""
    return {"since": "2026-12-18T22:00:00+00:00", "holder": "ops", "allocatable": {}, "failure": failure}


def k8s_node(name, facts=None, **overrides):
    """The Node of the host with those facts."""
    containerd = facts["containerd"] if facts else None
    node = {
        "name": name,
        "boot_id": facts["boot_id"] if facts else stable_id(name, "boot"),
        "addresses": [name],
        "ready": True,
        "unschedulable": False,
        "cordon": None,
        "gpu_node": True,
        "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "nvidia.com/gpu.present": "true"},
        "allocatable": {"nvidia.com/gpu": len(facts["gpus"]) if facts else 2},
        "kubelet": "v1.34.3",
        "runtime": f"containerd://{containerd['version'] if containerd else OUTDATED[1]}",
        "os_image": facts["os"]["name"] if facts else SYSTEMS["ubuntu22"][3],
        "pods": 0,
        "gpu_pods": 0,
        "stale_mark": False,
        "deferred": None,
    }
    return merged(node, overrides)


def blocker(kind, pod="ml/trainer-0", *budgets):
    return {"kind": kind, "pod": pod, "budgets": list(budgets)}


def operator(version="26.3.3", **overrides):
    """A Helm release that leaves driver and toolkit to the hosts."""
    plugin = load_matrix(None).operator_components(version)["device_plugin"]
    facts = {
        **blank_facts("gpu-operator"),
        "version": version,
        "release": "gpu-operator",
        "managed_by": "helm",
        "status": "deployed",
        "revision": 4,
        "ready": True,
        "components": {"driver": None, "toolkit": None, "device_plugin": plugin},
        "mig_strategy": "single",
        "settings": {
            "devicePlugin.enabled": True,
            "driver.enabled": False,
            "mig.strategy": "single",
            "migManager.enabled": True,
            "toolkit.enabled": False,
        },
        "explicit": ["driver.enabled", "toolkit.enabled"],
    }
    return merged(facts, overrides)


def cluster(k8s_nodes=(), **overrides):
    facts = {
        "schema": 1,
        "uid": stable_id("cluster"),
        "server": "https://k8s.example.com:6443",
        "kubernetes": "1.34.3",
        "nodes": {node["name"]: node for node in k8s_nodes},
        "drain": {},
        "addons": {},
        "operator": None,
        "prometheus": [],
        "problems": [],
    }
    return merged(facts, overrides)


def offer(source, versions, **overrides):
    return merged({"versions": {source: list(versions)}, "source": source, "restorable": True, "errors": {}}, overrides)


def offers(**overrides):
    """What upstream's repositories hold."""
    usual = {
        "driver": offer("nvidia", ["535.183.01", "570.172.08", "580.126.20", "580.178.04", "595.91.07"]),
        "containerd": offer("docker", ["1.7.24", "1.7.28", "2.1.5", "2.2.1", "2.3.5", "2.3.7"]),
        "toolkit": offer("nvidia", ["1.17.3", "1.17.8", "1.19.1", "1.20.0"]),
    }
    return usual | overrides


def entry(facts, **overrides):
    """A host of a snapshot. Without facts it is unreachable."""
    node = {
        "groups": ["gpu_nodes"],
        "variables": {},
        "facts": facts,
        "error": None if facts else "Failed to connect to the host via ssh: Connection timed out",
        "offers": offers() if facts else None,
    }
    return merged(node, overrides)


def snapshot(nodes, *, k8s_nodes=(), variables=None, node_variables=None, scan=None, in_cluster=True, **cluster_facts):
    """`nodes` maps each host to its facts, to None or to an `entry`. Each gets a Node, unless `k8s_nodes` has one."""
    entries = {host: node if node and "facts" in node else entry(node) for host, node in nodes.items()}
    entries = {host: node | {"variables": (node_variables or {}) | node["variables"]} for host, node in entries.items()}
    usual = [k8s_node(host, node["facts"]) for host, node in entries.items()]
    return {
        "schema": 1,
        "kind": "snapshot",
        "created": CREATED,
        "variables": ({} if in_cluster else {"rollout_cluster": False}) | (variables or {}),
        "group_size": len(entries),
        "nodes": entries,
        "cluster": cluster([*usual, *k8s_nodes], **cluster_facts) if in_cluster else None,
        "scan": scan,
    }


def fleet_of(document, as_of=AS_OF):
    return Fleet(document, read_settings(FleetSettings, document["variables"]), as_of)
