"""What the toolkit's pod does to containerd's config files.

It follows pkg/config/engine/containerd and cmd/nvidia-ctk-installer/container of NVIDIA/nvidia-container-toolkit, at
1.17.8 (where the latter is tools/container) and at 1.20.0. Configs of version 1 are not covered.
"""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator

from .daemonsets import TOOLKIT_DIRECTORY
from .objects import Json
from .releases import numbers

MAIN = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/99-nvidia.toml"
RUNTIMES = {
    "nvidia": "nvidia-container-runtime",
    "nvidia-cdi": "nvidia-container-runtime.cdi",
    "nvidia-legacy": "nvidia-container-runtime.legacy",
}
_IMPORT = "/etc/containerd/conf.d/*.toml"
_RUNTIME_TYPE = "io.containerd.runc.v2"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key) else json.dumps(key)


def _lines(table: Json, path: tuple[str, ...]) -> Iterator[str]:
    indent, nested = "  " * len(path), []
    for key, value in sorted(table.items()):
        if isinstance(value, dict):
            nested.append((key, "[{}]", value))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            nested += [(key, "[[{}]]", item) for item in value]
        else:
            yield f"{indent}{_key(key)} = {json.dumps(value)}\n"
    for key, brackets, value in nested:
        yield f"\n{indent}{brackets.format('.'.join(map(_key, (*path, key))))}\n"
        yield from _lines(value, (*path, key))


def render(config: Json) -> str:
    """As go-toml writes it: sorted, indented, and without comments."""
    return "".join(_lines(config, ()))


def _plugin(source: Json) -> str:
    return "io.containerd.cri.v1.runtime" if source.get("version", 2) > 2 else "io.containerd.grpc.v1.cri"


def _add(config: Json, source: Json, version: str, settings: dict[str, str]) -> None:
    config["version"] = source.get("version", 2)
    cri = config.setdefault("plugins", {}).setdefault(_plugin(source), {})
    section = cri.setdefault("containerd", {})
    runtimes = section.setdefault("runtimes", {})
    plain = {"runtime_type": _RUNTIME_TYPE, "runtime_root": "", "runtime_engine": ""}
    candidates = (section.get("default_runtime_name", "nvidia"), "runc", "crun")
    model = next((runtimes[key] for key in candidates if key in runtimes and not key.startswith("nvidia")), None)
    for key, program in RUNTIMES.items():
        runtimes[key] = copy.deepcopy(plain | {"privileged_without_host_devices": False} if model is None else model)
        runtimes[key].setdefault("options", {})["BinaryName"] = f"{TOOLKIT_DIRECTORY}/{program}"
        # Before 1.20, a main file that leaves runc's type to the default gives runtimes without one.
        if numbers(version) >= (1, 20) and not runtimes[key].get("runtime_type"):
            runtimes[key]["runtime_type"] = _RUNTIME_TYPE
    if settings.get("NVIDIA_RUNTIME_SET_AS_DEFAULT", settings.get("CONTAINERD_SET_AS_DEFAULT", "true")) == "true":
        section["default_runtime_name"] = "nvidia"
    elif numbers(version) >= (1, 18) and section.get("default_runtime_name") in RUNTIMES:
        del section["default_runtime_name"]
    if settings.get("RUNTIME_ENABLE_CDI", settings.get("CDI_ENABLED")) == "true":
        cri["enable_cdi"] = True


def _remove(config: Json, source: Json) -> None:
    path = ("plugins", _plugin(source), "containerd", "runtimes")
    tables = [config]
    for key in path:
        tables.append(tables[-1].get(key, {}))
    for key in RUNTIMES:
        tables[-1].pop(key, None)
    if tables[-2].get("default_runtime_name") in RUNTIMES:
        del tables[-2]["default_runtime_name"]
    for table, key in reversed(list(zip(tables, path, strict=False))):
        if table.get(key) == {}:
            del table[key]
    if list(config) == ["version"]:
        config.clear()


def edit(version: str, settings: dict[str, str], main: Json, dump: Json | None, *, undo: bool) -> dict[str, str]:
    """The files' new content, which is empty for one that goes. `dump` is None where `containerd config dump` fails."""
    has_drop_in = numbers(version) >= (1, 18)
    sources = settings.get("RUNTIME_CONFIG_SOURCES") or settings.get("RUNTIME_CONFIG_SOURCE", "command")
    source = copy.deepcopy(main if dump is None or (has_drop_in and sources.startswith("file")) else dump)
    # 1.17 saves all of the dump as the main file. Later releases copy its CRI section to the drop-in.
    config = source
    if has_drop_in:
        config = {"plugins": {_plugin(source): source.get("plugins", {}).get(_plugin(source), {})}}
    if undo:
        _remove(config, source)
    else:
        _add(config, source, version, settings)
    if not has_drop_in:
        return {MAIN: render(config)}
    main = copy.deepcopy(main)
    if undo:
        _remove(main, source)
    if config and _IMPORT not in main.get("imports", ()):
        main = (main or {"version": source.get("version", 2)}) | {"imports": [*main.get("imports", ()), _IMPORT]}
    elif not config and main.keys() == {"version", "imports"} and main["imports"] == [_IMPORT]:
        main = {}
    return {DROP_IN: "" if undo else render(config), MAIN: render(main)}
