"""What the operands do to a node of the lab.

The driver's root and PID file are where NVIDIA/k8s-driver-manager looks for them. The toolkit's files follow
cmd/nvidia-ctk-installer of NVIDIA/nvidia-container-toolkit.
"""

from __future__ import annotations

import contextlib
import json
import re
import shlex
import shutil
import time
import tomllib
from pathlib import Path

from ..errors import LabError
from ..images import WORKLOAD_IMAGE
from ..node import Node
from ..packages import programs
from ..packages.model import Files, Link, fake_binary, write_files
from . import containerd_config, handshake
from .daemonsets import TOOLKIT_DIRECTORY
from .objects import Json, env
from .releases import version_of
from .sharing import Partition

DRIVER_ROOT = "/run/nvidia/driver"
_DRIVER_PID = "/run/nvidia/nvidia-driver.pid"
_LIBRARIES = "/usr/lib/x86_64-linux-gnu"
# The node's own directory, which it sees under /opt/lab/machine, takes on_node/ and files on their way in.
_SHARED = "/opt/lab/machine"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
_WITH_DRIVER = f"PATH={DRIVER_ROOT}/usr/bin:{_PATH} LD_LIBRARY_PATH={DRIVER_ROOT}/lab"
_ON_NODE = f"env {_WITH_DRIVER} PYTHONPATH=/opt/lab:{_SHARED} /usr/bin/python3 -P -m on_node"
_REMOVE_ROOT = f"! mountpoint -q {DRIVER_ROOT} || umount -Rl {DRIVER_ROOT}; rm -f {_DRIVER_PID}"
_MAKE_ROOT = f"""
    mkdir -p {DRIVER_ROOT}
    mount -t tmpfs -o mode=755 driver {DRIVER_ROOT}
    mount --make-private {DRIVER_ROOT}
    cd {DRIVER_ROOT}
    cp -a {_SHARED}/incoming/. .
    mkdir bin lib64
    cp /usr/bin/busybox bin/sh
    cp {_LIBRARIES}/ld-linux-x86-64.so.2 lib64
    for name in c.so.6 dl.so.2 m.so.6 pthread.so.0 rt.so.1; do cp {_LIBRARIES}/lib$name .{_LIBRARIES}; done
    for path in /dev /proc /run/lab {_SHARED}/faults; do mkdir -p .$path; mount --bind $path .$path; done
"""
# The runtime is called many times for each container, and few of those calls are worth starting Python for.
_RUNTIME = f"""#!/bin/sh
export PATH={_PATH}
for word; do
    [ "$last" = --bundle ] && grep -qs NVIDIA_VISIBLE_DEVICES= "$word/config.json" && wanted=1
    last=$word
done
[ -n "$wanted" ] || [ "$*" = --version ] || exec runc "$@"
PACKAGE_VERSION=@VERSION@ exec {_ON_NODE} runtime "$@"
"""
_RETRY_SECONDS = 2


class RealMachine:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._shared = node.directory / "machine"
        self._root: Path | None = None
        self._images = {WORKLOAD_IMAGE}
        self._host_driver = (0.0, False)
        shutil.copytree(Path(__file__).with_name("on_node"), self._shared / "on_node", dirs_exist_ok=True)

    def _sh(self, script: str) -> str:
        return self._node.sh(f"set -e\n{script}", timeout=120).stdout

    def _succeeds(self, script: str) -> bool:
        return not self._node.sh(script, check=False, timeout=120).returncode

    def run(self, node: Json, pods: list[Json], broken: list[str]) -> Path | None:
        """Provide the pods' images. Return the directory of their requests, or None until this boot has one."""
        if not (self._root and self._root.exists()):
            self._root = self._node.root()
        if not self._root:
            return None
        containers = [c for pod in pods for key in ("initContainers", "containers") for c in pod["spec"].get(key, ())]
        self.pull({c["image"] for c in containers if c["image"].startswith("nvcr.io/") or c["name"] == "gpu-operator"})
        directory = self._root / handshake.DIRECTORY.lstrip("/")
        return directory if directory.exists() else None

    def pull(self, images: set[str]) -> None:
        """Every image is the lab's busybox."""
        with contextlib.suppress(LabError):
            if missing := images - self._images:
                tag = f"ctr --namespace k8s.io images tag --force {WORKLOAD_IMAGE} {shlex.join(missing)}"
                self._sh(f"systemctl -q is-active containerd\n{tag}")
                self._images |= missing

    def gpus(self) -> int:
        return len(json.loads((self._shared / "hardware.json").read_text())["gpus"])

    def runtime(self) -> str:
        """Not from the Node, which says Unknown for a moment after each restart."""
        return "containerd://" + re.findall(r"\d+\.\d+\.\d+", self._sh("containerd --version"))[0]

    def system(self) -> tuple[str, str]:
        name, version = self._sh('. /etc/os-release; echo "$ID" "$VERSION_ID"').split()
        return name, version

    def has_host_driver(self) -> bool:
        if time.monotonic() > self._host_driver[0]:
            answers = self._succeeds("nvidia-smi --query-gpu=driver_version --format=csv,noheader")
            self._host_driver = time.monotonic() + _RETRY_SECONDS, answers
        return self._host_driver[1]

    def has_host_toolkit(self) -> bool:
        return bool(self._root and (self._root / "usr/bin/nvidia-container-runtime").exists())

    def loaded_driver(self) -> str:
        return self._sh("cat /sys/module/nvidia/version || true").strip()

    def _stage(self, files: Files) -> None:
        shutil.rmtree(self._shared / "incoming", ignore_errors=True)
        write_files(self._shared / "incoming", files)

    def _change_kernel(self, *words: str) -> None:
        done = self._node.sh(f"{_ON_NODE} {' '.join(words)}", check=False, timeout=120)
        if done.returncode:
            raise handshake.Failure(done.stderr.strip() or "interrupted")

    def start_driver(self, version: str, pid: str) -> None:
        self._change_kernel("load", version)
        files = programs.smi(version)
        for library in ("libcuda", "libnvidia-ml"):
            files[f"{_LIBRARIES}/{library}.so.{version}"] = programs.library(library, version)
            files[f"{_LIBRARIES}/{library}.so.1"] = Link(f"{library}.so.{version}")
            # For the node's own programs, which must not get this root's C library.
            files[f"/lab/{library}.so.1"] = Link(f"..{_LIBRARIES}/{library}.so.1")
        self._stage(files)
        self._sh(f"{_REMOVE_ROOT}\n{_MAKE_ROOT}\necho {pid} > {_DRIVER_PID}")

    def remove_driver_root(self) -> None:
        self._sh(_REMOVE_ROOT)

    def unload_driver(self) -> None:
        self._change_kernel("unload")

    def start_toolkit(self, version: str, settings: dict[str, str], pid: str) -> None:
        files: Files = {
            "/.config/nvidia-container-runtime/config.toml": f'[nvidia-container-cli]\nroot = "{DRIVER_ROOT}"\n'
        }
        for program in ("nvidia-cdi-hook", "nvidia-container-cli", "nvidia-ctk"):
            files |= fake_binary(f"/{program}", version)
        files |= dict.fromkeys(containerd_config.RUNTIMES.values(), _RUNTIME.replace("@VERSION@", version))
        self._stage(files)
        script = f"""
            mkdir -p {TOOLKIT_DIRECTORY} /run/nvidia/toolkit
            cp -a --remove-destination {_SHARED}/incoming/. {TOOLKIT_DIRECTORY}
            echo {pid} > {shlex.quote(settings["TOOLKIT_PID_FILE"])}
        """
        if settings.get("CDI_ENABLED") == "true":
            script += f"PACKAGE_VERSION={version} {_ON_NODE} management-spec {TOOLKIT_DIRECTORY}/nvidia-cdi-hook"
        if not self._succeeds(f"set -e\n{script}"):
            raise handshake.Failure("unable to install the toolkit: failed to generate the CDI spec")
        self._configure_containerd(version, settings, undo=False)

    def stop_toolkit(self, version: str, settings: dict[str, str]) -> None:
        self._sh(f"rm -f {shlex.quote(settings['TOOLKIT_PID_FILE'])}")
        self._configure_containerd(version, settings, undo=True)

    def _configure_containerd(self, version: str, settings: dict[str, str], *, undo: bool) -> None:
        if settings.get("ENABLE_NRI_PLUGIN") == "true":
            return
        main = tomllib.loads(self._sh(f"cat {containerd_config.MAIN} || true"))
        dumped = self._node.sh("containerd config dump", check=False, timeout=120)
        dump = None if dumped.returncode else tomllib.loads(dumped.stdout)
        for path, text in containerd_config.edit(version, settings, main, dump, undo=undo).items():
            self._node.write(path, text) if text else self._sh(f"rm -f {path}")
        # The real one sends SIGHUP, leaves the restart to systemd, and never learns whether containerd came back.
        self._succeeds("systemctl reset-failed containerd; systemctl try-restart containerd")

    def layout(self) -> Partition:
        """The one in effect. There is none while a change of mode is pending."""
        gpus = json.loads(self._node.read("/run/lab/kernel.json"))["gpus"]
        if any(gpu["mig"] != gpu["mig_pending"] for gpu in gpus):
            return []
        return [[i["profile"] for i in gpu["instances"] if i["compute"]] if gpu["mig"] else None for gpu in gpus]

    def partition(self, wanted: Partition) -> bool:
        def mode(index: int) -> str:
            return f"nvidia-smi -i {index} --query-gpu=mig.mode.current --format=csv,noheader"

        script = [f"export {_WITH_DRIVER}", "nvidia-smi mig -dci", "nvidia-smi mig -dgi", "set -e"]
        script += [f"nvidia-smi -i {index} -mig {int(profiles is not None)}" for index, profiles in enumerate(wanted)]
        for index, profiles in enumerate(wanted):
            script.append(f"{mode(index)} | grep -q {'Disabled' if profiles is None else 'Enabled'}")
            if profiles:
                script.append(f"nvidia-smi mig -i {index} -cgi {','.join(sorted(profiles, reverse=True))} -C")
        return self._succeeds("\n".join(script))

    def _service(self, unit: str, arguments: list[str] | None) -> None:
        """Replace or end a program of on_node/. It ends with the boot too."""
        script = f"systemctl stop {unit} || true\n"
        if arguments:
            options = f"--quiet --collect --unit={unit} -p Restart=always -p RestartSec=2"
            script += f"systemd-run {options} {_ON_NODE} {shlex.join(arguments)}"
        self._sh(script)

    def start_plugin(self, pod: Json, config: Json) -> None:
        self._node.write("/etc/nvidia-device-plugin/config.yaml", json.dumps(config))
        arguments = ["device-plugin", version_of(pod, "devicePlugin")]
        if env(pod).get("CDI_ENABLED") == "true":
            arguments.append(env(pod).get("NVIDIA_CDI_HOOK_PATH", "/usr/bin/nvidia-cdi-hook"))
        self._service("lab-device-plugin", arguments)

    def stop_plugin(self) -> None:
        self._service("lab-device-plugin", None)

    def run_dra_plugin(self, *, on: bool) -> None:
        self._sh("rm -f /run/lab/dra-registered")
        self._service("lab-dra-plugin", ["dra-plugin"] if on else None)
        if on:
            # A pod that gets a device before the kubelet knows the plugin waits a minute for its next try.
            self._sh("timeout 30 sh -c 'until [ -e /run/lab/dra-registered ]; do sleep 0.2; done'")
