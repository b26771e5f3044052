"""The operands' DaemonSets. They follow assets/, manifests/ and controllers/object_controls.go of NVIDIA/gpu-operator.

Each has the real one's main container and its first init container. handshake.py says what those run.
"""

from __future__ import annotations

import hashlib
import json

from . import handshake
from .objects import DEPLOY, DIGEST, DRA_PLUGIN, DRA_VALIDATOR, DRIVER, MIG_MANAGER, PLUGIN, TOOLKIT, VALIDATOR, Json
from .releases import image, numbers

TOOLKIT_DIRECTORY = "/usr/local/nvidia/toolkit"
VALIDATOR_CLAIM = "nvidia-dra-validator-gpu"
_MANAGER = {"ENABLE_GPU_POD_EVICTION": "true", "DRAIN_USE_FORCE": "false", "DRAIN_DELETE_EMPTYDIR_DATA": "false"}


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def is_enabled(section: Json) -> bool:
    return bool(section.get("enabled", True))


def _container(name: str, section: Json, env: dict[str, str] | None = None, suffix: str = "") -> Json:
    variables = {key: {"name": key, "value": value} for key, value in (env or {}).items()}
    variables |= {item["name"]: item for item in section.get("env") or ()}
    return {"name": name, "image": image(section, suffix), "env": list(variables.values())}


def _daemon_set(name: str, suffix: str, init: Json, main: Json, common: Json, own: Json | None = None) -> Json:
    """`common` is the resource's `daemonsets` section, and `own` has labels of this operand."""
    cleans_up = name in (DRIVER, TOOLKIT)
    labels = (common.get("labels") or {}) | {"app": name} | (own or {})
    pod = {
        "nodeSelector": {DEPLOY + suffix: "true"},
        "tolerations": common.get("tolerations") or [],
        "priorityClassName": common.get("priorityClassName", "system-node-critical"),
        "hostNetwork": True,
        "hostPID": cleans_up,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 30 if cleans_up else 1,
        "initContainers": [init if "command" in init else handshake.asking(init, "init")],
        "containers": [handshake.asking(main, "start", cleans_up=cleans_up)],
        "volumes": [handshake.VOLUME],
    }
    limit = str(common.get("rollingUpdate", {}).get("maxUnavailable", 1))
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": limit if "%" in limit else int(limit)}}
    if name == DRIVER or common.get("updateStrategy") == "OnDelete":
        strategy = {"type": "OnDelete"}
    selector = "app.kubernetes.io/name" if name == DRA_VALIDATOR else "app"
    metadata = {"labels": labels, "annotations": common.get("annotations") or {}}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "labels": labels | {"app": name}},
        "spec": {
            "selector": {"matchLabels": {selector: name}},
            "updateStrategy": strategy,
            "template": {"metadata": metadata, "spec": pod},
        },
    }


def _driver(spec: Json, release: str, system: str) -> Json:
    section = spec["driver"]
    env = {}
    if numbers(release) >= (26, 3):
        env[DIGEST] = digest([image(section, system), section.get("env") or [], section["manager"]])
    manager = _container("k8s-driver-manager", section["manager"], _MANAGER | env)
    main = _container("nvidia-driver-ctr", section, env, f"-{system}")
    own = {"app.kubernetes.io/component": "nvidia-driver", "nvidia.com/precompiled": "false"}
    return _daemon_set(DRIVER, "driver", manager, main, spec["daemonsets"], own)


def _toolkit(spec: Json, release: str) -> Json:
    env = {"ROOT": "/usr/local/nvidia", "RUNTIME": "containerd", "TOOLKIT_PID_FILE": "/run/nvidia/toolkit/toolkit.pid"}
    if spec["cdi"].get("enabled"):
        env["CDI_ENABLED"] = "true"
        if numbers(release) >= (25, 10):
            env["NVIDIA_RUNTIME_SET_AS_DEFAULT"] = "false"
        if spec["cdi"].get("nriPluginEnabled"):
            env["ENABLE_NRI_PLUGIN"] = "true"
    main = _container("nvidia-container-toolkit-ctr", spec["toolkit"], env)
    init = _container("driver-validation", spec["validator"])
    return _daemon_set(TOOLKIT, "container-toolkit", init, main, spec["daemonsets"])


def _configured(name: str, suffix: str, spec: Json, section: Json, main: Json) -> Json:
    found = _daemon_set(name, suffix, _container("toolkit-validation", spec["validator"]), main, spec["daemonsets"])
    if config := section.get("config", {}).get("name"):
        found["spec"]["template"]["spec"]["volumes"].append({"name": "config", "configMap": {"name": config}})
    return found


def _plugin(spec: Json) -> Json:
    section = spec["devicePlugin"]
    env = {"MIG_STRATEGY": spec["mig"]["strategy"], "DEFAULT_CONFIG": section.get("config", {}).get("default", "")}
    if spec["cdi"].get("enabled"):
        env["CDI_ENABLED"] = "true"
        if is_enabled(spec["toolkit"]):
            env["NVIDIA_CDI_HOOK_PATH"] = f"{TOOLKIT_DIRECTORY}/nvidia-cdi-hook"
    return _configured(PLUGIN, "device-plugin", spec, section, _container("nvidia-device-plugin", section, env))


def runs_driver(spec: Json) -> bool:
    return is_enabled(spec["driver"]) and not spec["driver"].get("useNvidiaDriverCRD")


def of_cluster_policy(spec: Json, release: str, system: str) -> list[Json]:
    """`system` ends the driver image's tag, like ubuntu24.04."""
    found = [_driver(spec, release, system)] if runs_driver(spec) else []
    if is_enabled(spec["toolkit"]):
        found.append(_toolkit(spec, release))
    init, main = (_container(name, spec["validator"]) for name in ("driver-validation", VALIDATOR))
    own = {"app.kubernetes.io/part-of": "gpu-operator"}
    found.append(_daemon_set(VALIDATOR, "operator-validator", init, main, spec["daemonsets"], own))
    if is_enabled(spec["devicePlugin"]):
        found.append(_plugin(spec))
    if is_enabled(section := spec["migManager"]):
        found.append(_configured(MIG_MANAGER, "mig-manager", spec, section, _container(MIG_MANAGER, section)))
    return found


def of_gpu_cluster(spec: Json, validator: Json) -> list[Json]:
    """The kubelet plugin and the validator. Their manifests fix the update strategy, and have no chart label."""
    common = spec.get("daemonsets", {}) | {"updateStrategy": "", "rollingUpdate": {"maxUnavailable": "100%"}}
    init, main = _container("driver-validation", validator), _container("gpus", spec["draDriver"])
    own = {"app.kubernetes.io/name": "nvidia-dra-driver", "app.kubernetes.io/component": DRA_PLUGIN}
    plugin = _daemon_set(DRA_PLUGIN, "dra-driver", init, main, common, own)
    init = _container("gpu-validation", validator)
    init |= {"command": ["sh", "-c", "nvidia-smi -L"], "resources": {"claims": [{"name": "validation-gpu"}]}}
    own = {"app": VALIDATOR, "app.kubernetes.io/name": DRA_VALIDATOR, "app.kubernetes.io/component": DRA_VALIDATOR}
    check = _daemon_set(DRA_VALIDATOR, "dra-validator", init, _container(DRA_VALIDATOR, validator), common, own)
    claim = {"name": "validation-gpu", "resourceClaimTemplateName": VALIDATOR_CLAIM}
    check["spec"]["template"]["spec"]["resourceClaims"] = [claim]
    return [plugin, check]
