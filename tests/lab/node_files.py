"""What a site's administrators would have set up on a node: SSH, the kubelet, containerd and the pod network."""

from __future__ import annotations

import json
import uuid
from pathlib import Path

from . import cache, real_packages
from .errors import LabError, call
from .images import WORKLOAD_IMAGE
from .kinds import Kind
from .own_config import MAIN, OwnConfig
from .packages.model import Files, Link

UNITS = Path(__file__).with_name("units")
# These would act on the machine's kernel, or wake an idle node.
MASKED = (
    "apt-daily.timer apt-daily-upgrade.timer console-getty.service dpkg-db-backup.timer getty-static.service"
    " proc-sys-fs-binfmt_misc.automount systemd-binfmt.service systemd-modules-load.service systemd-sysctl.service"
    " ldconfig.service sshd-keygen.service systemd-udevd.service systemd-udevd-control.socket"
    " systemd-udevd-kernel.socket systemd-udev-trigger.service kmod-static-nodes.service modprobe@.service"
)
CONTAINERD = f"""\
# Site settings. Ask the platform team before changing the mirror.
version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{WORKLOAD_IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true

  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "/etc/cni/net.d"

  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]
    endpoint = ["https://mirror.example.test"]

  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"

    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
      SystemdCgroup = false
"""
NVIDIA_RUNTIME = """
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
    runtime_type = "io.containerd.runc.v2"

    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia.options]
      BinaryName = "/usr/bin/nvidia-container-runtime"
      SystemdCgroup = false
"""
KUBELET = """\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
resolvConf: ""
oomScoreAdj: 0
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
featureGates: {KubeletInUserNamespace: true}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
"""


def ssh_keys() -> Path:
    """A directory with the key pairs `client` and `host`, and a known_hosts file."""

    def build(directory: Path) -> None:
        for name in ("client", "host"):
            call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", directory / name)
        (directory / "known_hosts").write_text("* " + (directory / "host.pub").read_text())

    return cache.entry("ssh", build)


def _units(*names: str) -> Files:
    files: Files = {}
    for name in names:
        files[f"/etc/systemd/system/{name}"] = UNITS / name
        target = (UNITS / name).read_text().rpartition("WantedBy=")[2].strip()
        files[f"/etc/systemd/system/{target}.wants/{name}"] = Link(f"../{name}")
    return files


def own_config(kind: Kind) -> OwnConfig | None:
    return OwnConfig(kind.files) if MAIN in kind.files else None


def kubelet(kind: Kind) -> str:
    own = own_config(kind)
    return KUBELET.replace("cgroupfs", own.cgroup_driver) if own else KUBELET


def _with_users_files(found: Files, users: dict[str, bytes]) -> Files:
    for path in users.keys() - {MAIN}:
        if taken := [name for name in found if f"{path}/".startswith(f"{name}/") or name.startswith(f"{path}/")]:
            raise LabError(f"{path} cannot be given under `files`: the lab needs {taken[0]} for itself.")
    return found | users


def files(name: str, number: int, address: str, kind: Kind, kubeconfig: Path | None) -> Files:
    """The node's own files. With a kubeconfig, it joins that cluster."""
    config, own = CONTAINERD, own_config(kind)
    if kind.nvidia_runtime:
        config = config.replace("  restrict_oom", "  enable_cdi = true\n  restrict_oom") + NVIDIA_RUNTIME
    found: Files = {
        "/etc/hostname": f"{name}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n{address} {name}\n",
        "/etc/resolv.conf": "",
        "/etc/machine-id": f"{uuid.uuid4().hex}\n",
        MAIN: config,
        "/etc/ssh/lab_host_key": ssh_keys() / "host",
        "/etc/ssh/lab_authorized_keys": ssh_keys() / "client.pub",
        "/etc/ssh/sshd_config.d/lab.conf": (
            "HostKey /etc/ssh/lab_host_key\nAuthorizedKeysFile /etc/ssh/lab_authorized_keys\nUsePAM no\n"
            "PerSourcePenalties no\n"
        ),
        "/etc/systemd/system/ssh.service.d/lab.conf": "[Unit]\nConditionPathExists=!/opt/lab/machine/faults/ssh-cut\n",
        "/etc/systemd/system.conf.d/lab.conf": "[Manager]\nDefaultTimeoutStopSec=10s\n",
        "/etc/systemd/journald.conf.d/lab.conf": "[Journal]\nReadKMsg=no\nAudit=\nSystemMaxUse=32M\n",
        **{f"/etc/systemd/system/{unit}": Link("/dev/null") for unit in MASKED.split()},
        **_units("lab-boot.service"),
    }
    if kind.software.real:
        found |= real_packages.preload()
    if kubeconfig:
        ipam = {"type": "host-local", "subnet": f"10.88.{number}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]}
        found[f"{own.cni_directory if own else '/etc/cni/net.d'}/10-pods.conflist"] = json.dumps(network)
        found["/etc/kubernetes/kubelet.conf"] = kubeconfig
        found |= own.node_files(WORKLOAD_IMAGE) if own else {}
        found |= _units(
            "kubelet.service", "lab-images.service", *(["nvidia-device-plugin.service"] if kind.offers_gpus else [])
        )
    return _with_users_files(found, kind.files)
