"""Fits a node to the user's own containerd config, so that the config itself runs unchanged."""

from __future__ import annotations

import fnmatch
import posixpath
import tomllib
from collections.abc import Iterator
from typing import Any

from .errors import LabError
from .packages.model import Files, Link

MAIN = "/etc/containerd/config.toml"
SOCKET = "/run/containerd/containerd.sock"
CNI_PLUGINS = "/usr/lib/cni"
# The defaults of containerd 1.6 to 2.x.
PAUSE_IMAGES = tuple(f"registry.k8s.io/pause:{tag}" for tag in ("3.6", "3.8", "3.9", "3.10", "3.10.1", "3.10.2"))
# These are mounts or links on a node, or hold the lab's own files.
_RESERVED = "/bin /dev /lib /lib64 /opt/lab /proc /run /sbin /sys /tmp /var/lib/kubelet /var/lock /var/run"
_SHIM = "/usr/local/lib/lab"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
# A node may lack the capability to lower an OOM score, and its kubelet makes no systemd slices for pods.
_RUNC = f"""\
#!/bin/sh
for word; do
    shift
    [ "$before" = --bundle ] && sed -i 's/"oomScoreAdj":-[0-9]*/"oomScoreAdj":0/' "$word/config.json"
    [ "$word" = --systemd-cgroup ] || set -- "$@" "$word"
    before=$word
done
PATH={_PATH} exec runc "$@"
"""


def check_path(path: object, what: str) -> str:
    """Return a path at which the lab can put something on a node, or raise an error."""
    clean = path.rstrip("/") if isinstance(path, str) else ""
    if not clean.startswith("/") or clean.startswith("//") or posixpath.normpath(clean) != clean or ":" in clean:
        raise LabError(f"{what}: {path!r} is not a plain absolute path.")
    if taken := next((name for name in _RESERVED.split() if f"{clean}/".startswith(f"{name}/")), None):
        raise LabError(f"{what}: the lab cannot put {path} on a node, because {taken} is a mount or a link there.")
    return clean


def _settings(table: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        yield from _settings(value, (*above, key)) if isinstance(value, dict) else [((*above, key), value)]


class OwnConfig:
    """The settings of a main config and its imports that a node has to suit."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files
        self._settings: dict[tuple[str, ...], Any] = {}
        paths = [MAIN]
        for path in paths:
            try:
                table = tomllib.loads(files[path].decode())
            except ValueError as error:
                raise LabError(f"The containerd config for {path} is not TOML: {error}.") from None
            self._settings |= dict(_settings(table))
            paths += [name for name in self._imports(path, table.get("imports", [])) if name not in paths]

    def _imports(self, parent: str, patterns: object) -> Iterator[str]:
        if not isinstance(patterns, list):
            raise LabError(f"In the containerd config for {parent}, `imports` is not a list.")
        for pattern in patterns:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(parent), str(pattern)))
            if "*" not in path and path not in self._files:
                raise LabError(f"The containerd config imports {path}. Give that file under `files`.")
            yield from sorted(fnmatch.filter(self._files, path))

    def _values(self, *ending: str) -> list[Any]:
        """The settings whose name ends so, in any plugin and config version. The one that wins comes last."""
        return [value for name, value in self._settings.items() if name[-len(ending) :] == ending and value != ""]

    def _runtime(self, *setting: str) -> Any:
        """A setting of the default runtime."""
        name = ["runc", *self._values("default_runtime_name")][-1]
        return [None, *self._values("runtimes", name, *setting)][-1]

    @property
    def root(self) -> str:
        return check_path(self._settings.get(("root",)) or "/var/lib/containerd", "containerd's `root`")

    @property
    def socket(self) -> str:
        return str(self._settings.get(("grpc", "address")) or SOCKET)

    @property
    def cgroup_driver(self) -> str:
        return "systemd" if self._runtime("options", "SystemdCgroup") is True else "cgroupfs"

    @property
    def cni_directory(self) -> str:
        return check_path(["/etc/cni/net.d", *self._values("cni", "conf_dir")][-1], "containerd's `cni.conf_dir`")

    def check(self, *, joins: bool, has_toolkit: bool) -> None:
        """Raise an error for a setting under which the node would not start its pods in the lab."""
        _ = self.root, self.cni_directory, self._cni_links()
        if self.socket != SOCKET:
            raise LabError(f"The containerd config moves the socket to {self.socket}. The lab needs it at {SOCKET}.")
        if not joins:
            return
        if {"cri", "io.containerd.grpc.v1.cri"} & set(map(str, self._settings.get(("disabled_plugins",), []))):
            raise LabError("The containerd config disables CRI, which the kubelet needs. Set `cluster: false`.")
        if (snapshotter := ["overlayfs", *self._values("snapshotter")][-1]) not in ("overlayfs", "native"):
            raise LabError(
                f"The containerd config uses the snapshotter {snapshotter}. The lab has overlayfs and native."
            )
        binaries = ["runc", *["nvidia-container-runtime", "/usr/bin/nvidia-container-runtime"] * has_toolkit]
        binary = self._runtime("options", "BinaryName") or "runc"
        if binary not in (*binaries, *self._files):
            raise LabError(
                f"The default runtime of the containerd config runs {binary}. This node has {', '.join(binaries)}."
            )
        if (spec := self._runtime("base_runtime_spec")) and spec not in self._files:
            raise LabError(f"The containerd config names the base_runtime_spec {spec}. Give that file under `files`.")

    def _cni_links(self) -> set[str]:
        named = [*self._values("cni", "bin_dir"), *(name for names in self._values("bin_dirs") for name in names)]
        return {check_path(name, "containerd's `cni.bin_dir`") for name in ["/opt/cni/bin", *named]} - {CNI_PLUGINS}

    def node_files(self, image: str) -> Files:
        """What a cluster node needs besides the config. `image` takes the place of the pause image."""
        pause = [*PAUSE_IMAGES, *self._values("sandbox_image"), *self._values("pinned_images", "sandbox")]
        tags = " ".join(dict.fromkeys(_qualified(str(name)) for name in pause if name != image))
        return {
            f"{_SHIM}/runc": _RUNC,
            # Set for all services, since a drop-in would change the containerd unit that is rehearsed.
            "/etc/systemd/system.conf.d/lab-runc.conf": f"[Manager]\nDefaultEnvironment=PATH={_SHIM}:{_PATH}\n",
            "/etc/systemd/system/lab-images.service.d/pause.conf": (
                f"[Service]\nExecStart=ctr --namespace k8s.io images tag --force {image} {tags}\n"
            ),
            # Relative, so that none leads out of the node's files while they are written.
            **{name: Link(posixpath.relpath(CNI_PLUGINS, posixpath.dirname(name))) for name in self._cni_links()},
        }


def _qualified(image: str) -> str:
    """The name under which containerd looks an image up: with its registry, and without a tag beside a digest."""
    registry, slash, _ = image.partition("/")
    if not slash or not (registry == "localhost" or {".", ":"} & set(registry)):
        image = f"docker.io/{'library/' * (not slash)}{image}"
    name, at, digest = image.partition("@")
    directory, _, last = name.rpartition("/")
    return f"{directory}/{last.partition(':')[0]}@{digest}" if at else name + ":latest" * (":" not in last)
