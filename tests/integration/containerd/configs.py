"""Seeded configs, in the ways in which sites, tools and cloud images mix versions, names, spellings and imports."""

import json
import random

OLD, RUNTIME, IMAGES = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
V2 = "io.containerd.runc.v2"

# Each setting's path in the old plugin, its plugin and path in containerd 2, and the values to choose from.
SETTINGS = {
    "pause": ("sandbox_image", IMAGES, "pinned_images.sandbox", ["a.test/pause:1", "b.test/pause:2"]),
    "snapshotter": ("containerd.snapshotter", IMAGES, "snapshotter", ["native", "overlayfs"]),
    "discard": ("containerd.discard_unpacked_layers", IMAGES, "discard_unpacked_layers", [True]),
    "downloads": ("max_concurrent_downloads", IMAGES, "max_concurrent_downloads", [5, 9]),
    "hosts": ("registry.config_path", IMAGES, "registry.config_path", ["/etc/a.d", "/etc/a.d:/etc/b.d"]),
    "header": ("registry.headers.X-Site", IMAGES, "registry.headers.X-Site", [["a"], ["b"]]),
    "cdi": ("enable_cdi", RUNTIME, "enable_cdi", [True, False]),
    "selinux": ("enable_selinux", RUNTIME, "enable_selinux", [True]),
    "cni": ("cni.conf_dir", RUNTIME, "cni.conf_dir", ["/srv/a", "/srv/b"]),
    "template": ("cni.conf_template", RUNTIME, "cni.conf_template", ["/srv/t"]),
}
RUNTIMES = {
    "runc": [{"runtime_type": V2, "options.SystemdCgroup": True}, {"runtime_type": V2, "base_runtime_spec": "/s.json"}],
    "kata": [{"runtime_type": "io.containerd.kata.v2"}],
    "gpu": [{"runtime_type": V2, "options.BinaryName": "/usr/bin/nvidia-container-runtime"}],
    "nvidia": [
        {"runtime_type": V2, "options.BinaryName": "/opt/nvidia-container-runtime"},
        {"runtime_type": "io.containerd.runc.v1", "options.BinaryName": "/opt/nvidia-container-runtime"},
        {"runtime_type": "io.containerd.runtime.v1.linux", "runtime_engine": "/opt/nvidia-container-runtime"},
    ],
}


def generate(seed):
    """The text of a main file and of its drop-ins, by name."""
    chance = random.Random(seed)
    version = chance.choice([1, 2, 2, 2, 2, 3, 3, 4])
    names = [f"conf.d/{number}.toml" for number in range(chance.choice([0, 0, 0, 1, 1, 2]))]
    files = {"config.toml": _file(chance, version, 'imports = ["conf.d/*.toml"]\n' * bool(names))}
    for name in names:
        files[name] = _file(chance, version if chance.random() < 0.8 else chance.choice([1, 2, 3]), "")
    return files


def _file(chance, version, top):
    style = chance.choice(["usual"] * 4 + ["other", "mixed"])

    def is_old():
        return chance.random() < 0.5 if style == "mixed" else (version < 3) == (style == "usual")

    old_name = "cri" if version == 1 and chance.random() < 0.8 else OLD
    tables = {}

    def put(plugin, path, value):
        *table, key = path.split(".")
        if key in ("enable_cdi", "enable_selinux", "conf_template") and chance.random() < 0.15:
            key = chance.choice([key.upper(), key.title()])
        tables.setdefault(".".join([f'plugins."{plugin}"', *table]), {})[key] = value

    for old, plugin, new, values in chance.sample(list(SETTINGS.values()), chance.randint(0, 5)):
        put(*((old_name, old) if is_old() else (plugin, new)), chance.choice(values))
    names = ["runc"] * (chance.random() < 0.8) + chance.sample(["kata", "gpu", "nvidia"], chance.randint(0, 2))
    for name in names:
        plugin = old_name if is_old() else RUNTIME
        for path, value in chance.choice(RUNTIMES[name]).items():
            put(plugin, f"containerd.runtimes.{name}.{path}", value)
    body = "".join(
        f"\n[{table}]\n" + "".join(f"  {key} = {json.dumps(value)}\n" for key, value in entries.items())
        for table, entries in sorted(tables.items())
    )
    return f"version = {version}\n" * (version > 1) + top + body
