"""The kubelet of a node: whether it runs pods, and which container runtime it talks to."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from ..errors import RolloutError
from .facts import KubeletFacts
from .host import Host

_DEFAULT_ENDPOINT = "unix:///run/containerd/containerd.sock"
_K3S_ENDPOINT = "unix:///run/k3s/containerd/containerd.sock"
_K0S_ENDPOINT = "unix:///run/k0s/containerd.sock"
_K0S_CONTAINERD = "/var/lib/k0s/bin/containerd"
# MicroK8s has all of Kubernetes in one binary.
_KUBELET_NAMES = ("kubelet", "kubelite")
_SNAP_FLAG_FILES = ("/var/snap/microk8s/current/args/kubelet", "/var/snap/k8s/common/args/kubelet")
_K3S_NAMES = ("k3s", "k3s-server", "k3s-agent")
# The kernel cuts a process name to 15 characters.
_SHIM_NAMES = ("containerd-shim", "conmon")
_FLAG_FILES = (
    "/var/lib/kubelet/kubeadm-flags.env",
    "/etc/kubernetes/kubelet.env",
    "/etc/default/kubelet",
    "/etc/sysconfig/kubelet",
)
_SETTINGS = ("containerRuntimeEndpoint", "cgroupDriver", "failCgroupV1")


def kubelet_facts(host: Host) -> KubeletFacts:
    """Reads the kubelet's settings from its process or, if it is stopped, from the files that it starts with."""
    processes = list(_processes(host, (*_KUBELET_NAMES, *_K3S_NAMES, *_SHIM_NAMES)))
    found = dict(processes)
    kubelet, k3s = (next((found[n] for n in names if n in found), None) for names in (_KUBELET_NAMES, _K3S_NAMES))
    command = kubelet or k3s
    flags = _flags(command or _saved_arguments(host, _FLAG_FILES))
    if "kubelet-args-file" in flags:
        flags = _flags(_saved_arguments(host, [flags["kubelet-args-file"]]))
    config = _config(host, flags, running=command is not None)
    endpoint = flags.get("container-runtime-endpoint") or config.get("containerRuntimeEndpoint")
    cgroup_driver = flags.get("cgroup-driver") or config.get("cgroupDriver")
    if kubelet:
        endpoint, cgroup_driver = endpoint or _DEFAULT_ENDPOINT, cgroup_driver or "cgroupfs"
    elif k3s:
        endpoint = endpoint or _K3S_ENDPOINT
    elif not endpoint:
        flags = {**_flags(_saved_arguments(host, _SNAP_FLAG_FILES)), **flags}
        installed = flags.get("container-runtime-endpoint") or (_K0S_ENDPOINT if host.exists(_K0S_CONTAINERD) else None)
        endpoint = _pods_endpoint([arguments for _name, arguments in processes]) or installed
    has_pods = bool(host.glob(f"{flags.get('root-dir', '/var/lib/kubelet')}/pods/*"))
    facts = KubeletFacts(
        running=command is not None,
        # Containers outlive a stopped kubelet.
        runs_pods=has_pods and bool(found),
        endpoint=f"unix://{endpoint}" if endpoint and endpoint.startswith("/") else endpoint,
        cgroup_driver=cgroup_driver,
    )
    if flags.get("fail-cgroupv1", config.get("failCgroupV1", "")).lower() == "false":
        facts["allows_cgroup_v1"] = True
    return facts


def _processes(host: Host, names: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Name and arguments of the host's own processes. A cluster inside a pod has a kubelet too."""
    own_namespace = host.link("/proc/self/ns/pid")
    for directory in host.glob("/proc/[0-9]*"):
        try:
            name = (host.read(f"{directory}/comm") or "").strip()
            if name not in names or host.link(f"{directory}/ns/pid") not in (own_namespace, None):
                continue
            arguments = [part for part in (host.read(f"{directory}/cmdline") or "").split("\0") if part]
        except OSError:
            continue
        if arguments:
            yield name, arguments


def _pods_endpoint(commands: Sequence[list[str]]) -> str | None:
    """The containerd socket that a pod's shim names. This works whether or not a kubelet is found."""
    shims = (dict(zip(command, command[1:])) for command in commands)
    return next((shim["-address"] for shim in shims if shim.get("-namespace") == "k8s.io" and "-address" in shim), None)


def _saved_arguments(host: Host, paths: Sequence[str]) -> list[str]:
    lines = [line for path in paths for line in _expanded(path, host.read(path) or "").splitlines()]
    text = " ".join(line for line in lines if not line.lstrip().startswith("#"))
    flags = re.findall(r"""(--[\w-]+)(?:(?:=["']?|[ \t]+(?=/|unix:))([^\s"']+))?""", text)
    return [f"{name}={value}" for name, value in flags]


def _expanded(path: str, text: str) -> str:
    """Expands $SNAP_DATA and $SNAP_COMMON in a snap's file."""
    snap = "/".join(path.split("/")[:4])
    directories = {"DATA": f"{snap}/current", "COMMON": f"{snap}/common"}
    return re.sub(r"\$\{?SNAP_(DATA|COMMON)\b\}?", lambda match: directories[match[1]], text)


def _flags(arguments: list[str]) -> dict[str, str]:
    flags = {}
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            flags[name] = value if equals or following.startswith("-") else following
    return flags


def _config(host: Host, flags: dict[str, str], running: bool) -> dict[str, str]:
    main = flags.get("config") or (None if running else "/var/lib/kubelet/config.yaml")
    drop_ins = host.glob(f"{flags['config-dir']}/*.conf") if flags.get("config-dir") else []
    settings: dict[str, str] = {}
    for path in [main, *drop_ins] if main else drop_ins:
        settings.update(_settings(path, (host.read(path) or "").lstrip("\ufeff")))
    return settings


def _settings(path: str, text: str) -> dict[str, str]:
    """A few top-level scalars, from a file that may be YAML or JSON."""
    if text.lstrip().startswith("{"):
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise RolloutError(f"The kubelet's {path} is not valid JSON: {error}.", "Correct the file.") from error
        return {key: str(document[key]) for key in _SETTINGS if document.get(key) not in (None, "")}
    pattern = rf"""["']?({"|".join(_SETTINGS)})["']?\s*:\s*["']?([^\s"'#]+)"""
    matches = (re.match(pattern, line.strip()) for line in text.splitlines())
    return {match[1]: match[2] for match in matches if match}
