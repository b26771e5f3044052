import tomllib

from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd import plan_config

MAIN = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/50-site.toml"
IMPORTS = 'imports = ["conf.d/*.toml"]\n'
V2, RUNTIME, IMAGES = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
CRI, CRI_3 = f'plugins."{V2}"', f'plugins."{RUNTIME}"'
BINARY = "/usr/bin/nvidia-container-runtime"

SITE_TABLES = f"""
[{CRI}]
  # Copied to our registry.
  sandbox_image = "registry.corp.test/pause:3.9"  # air gap

[{CRI}.cni]
  bin_dir = "/srv/cni"

[{CRI}.containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  base_runtime_spec = "/etc/containerd/spec.json"

[{CRI}.containerd.runtimes.runc.options]
  SystemdCgroup = true
"""
SITE = "# Owned by the platform team.\nversion = 2\n" + SITE_TABLES
MIRROR = f'[{CRI}.registry.mirrors."docker.io"]\n  endpoint = ["https://cache.corp.test"]\n'


def facts(main=SITE, drop_in=None, version="1.7.27", **changes):
    texts = {path: text for path, text in {MAIN: main, DROP_IN: drop_in}.items() if text is not None}
    return {
        "owner": "host",
        "source": "distro",
        "version": version,
        "running_version": version,
        "config_path": MAIN,
        "config_files": [{"path": path, "text": text, "sha256": ""} for path, text in texts.items()],
        "deprecations": [],
        "packages": {},
        **changes,
    }


class Outcome:
    """A plan, and the files that it leaves."""

    def __init__(self, node, target="2.3.4", cgroups=None, default=False, migrate=False, **options):
        self._arguments = (find_version(target), cgroups, default, migrate)
        self._node, self._options = {**node, "version": target, "running_version": target}, options
        self.plan = plan_config(node, *self._arguments, **options)
        self.files = {file["path"]: file["text"] for file in node["config_files"]}
        self.files.update({change.path: change.after for change in self.plan.changes})
        self.errors = {item["id"]: item for item in self.plan.findings if item["severity"] == "error"}
        self.warnings = {item["id"]: item for item in self.plan.findings if item["severity"] == "warning"}

    def parsed(self, path=MAIN):
        assert not self.errors
        return tomllib.loads(self.files[path])

    def plugin(self, name=V2, path=MAIN):
        return self.parsed(path)["plugins"][name]

    def runtimes(self, name=V2, path=MAIN):
        return self.plugin(name, path)["containerd"]["runtimes"]

    def refusal(self, id):
        assert not self.plan.changes
        return f"{self.errors[id]['message']} {self.errors[id]['fix']}"

    def is_settled(self):
        files = [{"path": path, "text": text} for path, text in self.files.items() if "hosts.d" not in path]
        again = plan_config({**self._node, "config_files": files}, *self._arguments, **self._options)
        return not again.changes and all(item["severity"] != "error" for item in again.findings)
