"""A node with containerd, and the GPU Operator's toolkit pod at work on its config.

The pod follows nvidia-container-toolkit 1.17.8 and 1.20.0, and `go_toml` the writer of go-toml 1.9.5 that both use.
"""

import copy
import json
import re
import tomllib
from pathlib import Path

from .test_journal import AptNode

MAIN = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/99-nvidia.toml"
IMPORT = "/etc/containerd/conf.d/*.toml"
OLD_CRI, NEW_CRI = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
RUNTIMES = {"nvidia": "", "nvidia-cdi": ".cdi", "nvidia-legacy": ".legacy"}


def has_heading(value):
    return isinstance(value[0] if isinstance(value, list) and value else value, dict)


def go_toml(table, path=()):
    indent, text = "  " * len(path), ""
    for name, value in sorted(table.items(), key=lambda item: (has_heading(item[1]), item[0])):
        key = name if re.fullmatch(r"[\w-]+", name) else json.dumps(name)
        heading = f"[{'.'.join((*path, key))}]"
        if isinstance(value, dict):
            text += f"\n{indent}{heading}\n{go_toml(value, (*path, key))}"
        elif has_heading(value):
            text += "".join(f"\n{indent}[{heading}]\n{go_toml(item, (*path, key))}" for item in value)
        else:
            text += f"{indent}{key} = {json.dumps(value)}\n"
    return text


def cri_name(config):
    return OLD_CRI if config.get("version") == 2 else NEW_CRI


def cri(config):
    return config.setdefault("plugins", {}).setdefault(cri_name(config), {})


class OperatorNode(AptNode):
    def __init__(self, root, config):
        super().__init__(root)
        self.started_with = []
        self.program("containerd", self._containerd).with_containerd("1.7.24")
        self.process(700, "/usr/bin/containerd")
        if config is not None:
            self.put(MAIN, config)

    def with_containerd(self, version):
        return self.install({**self.packages, "containerd": f"{version}-1"})

    def dump(self, text):
        """The settings, at the newest version and with some of the defaults."""
        config = tomllib.loads(text)
        old = self.packages["containerd"].startswith("1.")
        own = config.get("plugins", {}).pop(cri_name(config), {})
        config = {"imports": [], "root": "/var/lib/containerd", **config}
        config["version"] = 2 if old else 4 if self.packages["containerd"].startswith("2.3") else 3
        cri(config).update({"enable_cdi": not old, "max_container_log_line_size": 16384, **own})
        runtimes = {"runc": {"runtime_type": "io.containerd.runc.v2"}}
        cri(config)["containerd"] = {"default_runtime_name": "runc", "runtimes": runtimes, **own.get("containerd", {})}
        return config

    def pod(self, toolkit, action):
        """Starts or stops the pod."""
        main, dump = tomllib.loads(self.read(MAIN) or ""), self.dump(self.read(MAIN) or "")
        if action == "start":
            section = cri(dump)["containerd"]
            section["default_runtime_name"] = "nvidia"
            for name, suffix in RUNTIMES.items():
                runtime = section["runtimes"][name] = copy.deepcopy(section["runtimes"]["runc"])
                runtime["container_annotations"] = ["nvidia.cdi.k8s.io/*"]
                program = f"/usr/local/nvidia/toolkit/nvidia-container-runtime{suffix}"
                runtime.setdefault("options", {})["BinaryName"] = program
        if toolkit == "1.17":
            main = dump
        else:
            main = main or {"version": dump["version"]}
            main["imports"] = list(dict.fromkeys([*main.get("imports", []), IMPORT]))
            self.put(DROP_IN, go_toml({"version": dump["version"], "plugins": {cri_name(dump): cri(dump)}}))
        if action == "stop":
            self.path(DROP_IN).unlink(missing_ok=True)
            section = main.get("plugins", {}).get(cri_name(dump), {}).get("containerd", {})
            for name in RUNTIMES:
                section.get("runtimes", {}).pop(name, None)
            if section.get("default_runtime_name") == "nvidia":
                del section["default_runtime_name"]
        return self.put(MAIN, go_toml(main))

    def _containerd(self, argv):
        if argv == ["--version"]:
            return f"containerd github.com/containerd/containerd {self.packages['containerd'][:-2]} abc"
        return go_toml(self.dump(Path(argv[1]).read_text()))

    def _systemctl(self, argv):
        if argv[:2] == ["show", "containerd.service"]:
            return "MainPID=700\n"
        if argv == ["restart", "containerd.service"]:
            self.started_with.append((self.read(MAIN), self.read(DROP_IN)))
        return super()._systemctl(argv)
