"""The settings that a given containerd takes from a main file and its imports.

1.x lets an import replace a plugin's whole table. 2.0 to 2.2 merge key by key and then convert the result, going by
the version of the last file. From 2.3 each file is converted first, and none may be newer than the main one.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from ...module_utils.node.containerd.config_files import highest_config
from ...module_utils.node.containerd.old_shims import RUNC_V1
from ...module_utils.version import Version
from . import layout, spelling
from .document import ConfigError, Document, Key, Values, below, dotted, filled
from .layout import CNI_DIR, CNI_DIRS, CRI, DEFAULT_RUNTIME, DISABLED, IMAGES, RUNC_V2, RUNTIME, RUNTIMES

# 1.x makes a runtime of this name from each of these tables.
OLD_RUNTIME_TABLES: dict[str, Key] = {
    "default": (*RUNTIME, "containerd", "default_runtime"),
    "untrusted": (*RUNTIME, "containerd", "untrusted_workload_runtime"),
}
NVIDIA = "nvidia"
RUNC_TYPES = (RUNC_V2, RUNC_V1)
_PLUGIN_LISTS = (DISABLED, ("required_plugins",))
_TYPES: dict[Key, tuple[type, str]] = {
    **dict.fromkeys((*_PLUGIN_LISTS, ("imports",), layout.CDI_DIRS, CNI_DIRS), (list, "a list of strings")),
    **dict.fromkeys((DEFAULT_RUNTIME, CNI_DIR, layout.PAUSE, (*layout.REGISTRY, "config_path")), (str, "a string")),
    **dict.fromkeys(
        (layout.ENABLE_CDI, (*IMAGES, "discard_unpacked_layers"), (*IMAGES, "disable_snapshot_annotations")),
        (bool, "true or false"),
    ),
    **dict.fromkeys(
        (("oom_score",), (*RUNTIME, "max_container_log_line_size"), (*IMAGES, "max_concurrent_downloads")),
        (int, "a whole number without quotes"),
    ),
}


def effective(documents: Sequence[Document], containerd: Version) -> Values:
    """What the files set, without containerd's defaults. Raises where that containerd would not start on them."""
    _check_files(documents, containerd)
    if containerd.parts < (2,):
        values = _as_1x_merges(documents, containerd)
    elif containerd.parts < (2, 3):
        values = spelling.decoded(_merged_then_converted(documents, containerd), containerd)
    else:
        values = spelling.decoded(_merged([_converted_alone(item, containerd) for item in documents]), containerd)
    if containerd.parts >= (2, 4):
        values.pop(CNI_DIR, None)
    return comparable(values)


def as_written(documents: Sequence[Document]) -> Values:
    """Every setting that is written in the files, whether or not containerd reads it."""
    files = [spelling.decoded(_with_uris(document)) for document in documents]
    moved = [{new: item for old in file.items() for new, item in layout.to_version_3(*old).items()} for file in files]
    return comparable(_merged(moved))


def keys_as_written(documents: Sequence[Document]) -> dict[Key, Key]:
    """For each setting, the key that a file has for it, so that a message names what the reader can search for."""
    return {
        name: key
        for document in documents
        for key, value in _with_uris(document).items()
        for name in comparable(layout.to_version_3(spelling.defined(key), value))
    }


def runtimes(values: Mapping[Key, Any], containerd: Version) -> dict[str, Values]:
    """Each runtime with its settings. 1.x drops the built-in runc as soon as the config has a runtime of its own."""
    found: dict[str, Values] = {}
    for key, value in below(values, RUNTIMES).items():
        found.setdefault(key[0], {})[key[1:]] = value
    if containerd.parts >= (2,) or not found:
        found["runc"] = {("runtime_type",): RUNC_V2, **found.get("runc", {})}
    for name, table in OLD_RUNTIME_TABLES.items():
        if containerd.parts < (2,) and values.get((*table, "runtime_type")):
            found[name] = below(values, table)
    return found


def default_runtime_name(values: Mapping[Key, Any], containerd: Version) -> str:
    if containerd.parts < (2,) and values.get((*OLD_RUNTIME_TABLES["default"], "runtime_type")):
        return "default"
    return str(values.get(DEFAULT_RUNTIME, "runc"))


def cgroup_runtime(values: Mapping[Key, Any], containerd: Version) -> str | None:
    """The runtime whose cgroup driver is the node's. containerd 2 names the first with runc's options."""
    found, default = runtimes(values, containerd), default_runtime_name(values, containerd)
    for name in sorted(found, key=lambda name: (name != default, name)):
        has_options = containerd.parts < (2,) or name == "runc" or bool(below(found[name], ("options",)))
        if found[name].get(("runtime_type",)) in RUNC_TYPES and has_options:
            return name
    return None


def is_nvidia(name: str, runtime: Mapping[Key, Any]) -> bool:
    """Whether this is the NVIDIA runtime. Cloud images and MicroK8s give it other names."""
    binaries = (runtime.get(key) for key in (("options", "BinaryName"), ("options", "Runtime"), ("runtime_engine",)))
    return name == NVIDIA or any("nvidia-container-runtime" in str(binary) for binary in binaries)


def has_nvidia_runtime(values: Mapping[Key, Any], containerd: Version) -> bool:
    return any(is_nvidia(*item) for item in runtimes(values, containerd).items())


def has_cdi(values: Mapping[Key, Any], containerd: Version) -> bool:
    if containerd.parts < (1, 7):
        return False
    return containerd.parts >= (2, 4) or bool(values.get(layout.ENABLE_CDI, containerd.parts >= (2,)))


def uses_systemd(runtime: Mapping[Key, Any]) -> bool:
    return runtime.get(("options", "SystemdCgroup")) is True


def cri_disabled(values: Mapping[Key, Any]) -> bool:
    return any(name in layout.CRI_PLUGINS for name in values.get(DISABLED, []))


def _check_files(documents: Sequence[Document], containerd: Version) -> None:
    known = {document.path for document in documents}
    for document in _version_checked(documents, containerd):
        refuse_too_new(document, containerd)
    for document in documents:
        check_types(document)
        if containerd.parts >= (2, 3) and (document.declared_version or 0) > (documents[0].declared_version or 4):
            raise drop_in_too_new(document, documents[0])
        for name in document.values.get(("imports",), []):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(document.path), name))
            if "*" not in path and path not in known:
                raise ConfigError(
                    "containerd-import-missing",
                    f"{document.path} imports {path}, which does not exist. containerd will not start.",
                    "Restore that file or take it out of `imports`.",
                )
        short = [name for key in _PLUGIN_LISTS for name in document.values.get(key, []) if "." not in name]
        if short and document.version > 1:
            raise _short_name(document, short[0], containerd)


def _version_checked(documents: Sequence[Document], containerd: Version) -> list[Document]:
    """The files whose config version containerd checks.

    Up to 2.2 only the version that the merge ends with counts. From 2.0 a version 1 file inherits the previous file's.
    """
    versioned = [document for document in documents if document.declared_version]
    if containerd.parts < (2,):
        return versioned[-1:]
    if containerd.parts < (2, 3):
        return [*(one for one, following in pairwise(documents) if following.version == 1), *documents[-1:]]
    return versioned


def refuse_too_new(document: Document, containerd: Version) -> None:
    if document.version > highest_config(containerd):
        raise ConfigError(
            "containerd-config-too-new",
            f"{document.path} is at config version {document.version}, and containerd {containerd} reads up to "
            f"{highest_config(containerd)}.",
            "Convert the file to a config version that this containerd reads, or choose a newer containerd.",
        )


def drop_in_too_new(drop_in: Document, main: Document) -> ConfigError:
    return ConfigError(
        "containerd-drop-in-newer",
        f"{drop_in.path} is at config version {drop_in.version} and {main.path} at {main.version}. containerd up to "
        "2.2 then ignores the main file's CRI settings, and from 2.3 it does not start.",
        f"Write the drop-in at version {max(main.version, 2)}, or move every file to the newest version with "
        "rollout_containerd_migrate_config: true.",
    )


def check_types(document: Document) -> None:
    for written, value in filled(document.values).items():
        for key in layout.to_version_3(spelling.defined(next(iter(layout.to_version_2(written, value)))), value):
            kind, wanted = _expected_type(key)
            items = value if kind is list and isinstance(value, list) else []
            if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
                raise ConfigError(
                    "containerd-config-unreadable",
                    f"In {document.path}, {dotted(written)} has to be {wanted}.",
                    "Correct the file.",
                )


def _expected_type(key: Key) -> tuple[type, str]:
    if key[:4] == RUNTIMES and key[5:] == ("options", "SystemdCgroup"):
        return bool, "true or false"
    if key[:4] == RUNTIMES and key[5:] in (("runtime_type",), ("options", "BinaryName")):
        return str, "a string"
    if key[:4] == (*layout.REGISTRY, "mirrors") and key[5:] == ("endpoint",):
        return list, "a list of strings"
    if (key and key == RUNTIMES[: len(key)]) or (key[:4] == RUNTIMES and key[5:] in ((), ("options",))):
        return dict, "a table"
    return _TYPES.get(key, (object, ""))


def _short_name(document: Document, name: str, containerd: Version) -> ConfigError:
    return ConfigError(
        "containerd-plugin-name-invalid",
        f'{document.path} has the plugin name "{name}", which is valid only in config version 1. '
        f"containerd {containerd} will not start.",
        f'Write "{layout.plugin_uri(name)}".',
    )


def _as_1x_merges(documents: Sequence[Document], containerd: Version) -> Values:
    version = next((d.declared_version for d in reversed(documents) if d.declared_version), 1)
    values: Values = {}
    for document in documents:
        tables = {key[:2] for key in document.values if key[0] == "plugins" and len(key) > 1}
        short = sorted(name for _plugins, name in tables if "." not in name)
        if short and version > 1:
            raise _short_name(document, short[0], containerd)
        values = _merged([{key: value for key, value in values.items() if key[:2] not in tables}, document.values])
    result: Values = {}
    for key, value in values.items():
        is_plugin = key[0] == "plugins" and len(key) > 1
        if not (is_plugin and ((version == 1 and "." in key[1]) or key[:2] in (RUNTIME, IMAGES))):
            result.update(layout.to_version_2(key, value))
    read = spelling.decoded(result, containerd)
    return {new: item for old in read.items() for new, item in layout.to_version_3(*old).items()}


def _merged_then_converted(documents: Sequence[Document], containerd: Version) -> Values:
    values = _merged([_with_uris(document) for document in documents])
    # A version 1 file takes on the version so far, which starts at 3: its CRI keys are then never converted.
    version = next((d.version for d in reversed(documents) if d.version > 1), 3)
    return _converted(values, containerd) if version < 3 else _unconverted(values)


def _converted_alone(document: Document, containerd: Version) -> Values:
    if document.version >= 4:
        return _unconverted(document.values)
    written = _with_uris(document)
    values = _converted(written, containerd)
    if any(key[:2] == layout.SCHED_CORE[:2] for key in written) and not (
        document.version == 3 and written.get(layout.SCHED_CORE)
    ):
        # The task plugin's conversion runs at every version step, and each time starts the shim's table anew.
        return {key: value for key, value in values.items() if key[:2] != layout.SHIM_ENV[:2]}
    return values


def _with_uris(document: Document) -> Mapping[Key, Any]:
    if document.version > 1:
        return document.values
    return {new: item for old in document.values.items() for new, item in layout.to_version_2(*old).items()}


def _converted(values: Mapping[Key, Any], containerd: Version) -> Values:
    """As containerd converts version 2 keys, with its losses.

    Where a file has a table under both names, the runtime plugin keeps the new one, and the image plugin the old one.
    """
    has_runtimes = any(key[:4] == (*CRI, "containerd", "runtimes") for key in values)
    moved: Values = {}
    for old, value in values.items():
        if layout.is_old_key(old) and not (old[-1] in layout.UNPACK_KEYS and len(old) == 4 and not has_runtimes):
            moved.update(layout.to_version_3(old, value))
    replaced = {key[:3] for key in moved if key[:2] == IMAGES and key != layout.PAUSE}
    result = {key: value for key, value in _unconverted(values).items() if key[:3] not in replaced}
    if containerd.parts in ((2, 0, 0), (2, 0, 1)) and any(key[:2] == CRI for key in values):
        result = {key: value for key, value in result.items() if key[:2] != RUNTIME}
    merged = ("containerd", "cni") if containerd.parts >= (2, 1) else ("containerd",)

    def section(key: Key) -> Key:
        return key[:4] if key[2:3] and key[2] in merged else key[:3]

    taken = {section(key) for key in result if key[:2] == RUNTIME}
    for key, item in moved.items():
        if key == CNI_DIR and "cni" in merged:
            result.update({CNI_DIRS: [item]} if item else {})
        elif section(key) not in taken:
            result[key] = item
    return result


def _unconverted(values: Mapping[Key, Any]) -> Values:
    return {key: value for key, value in values.items() if not layout.is_old_key(key)}


def _merged(files: Sequence[Mapping[Key, Any]]) -> Values:
    """Later files win. Top-level lists add up, and a top-level zero does not count as a value."""
    result: Values = {}
    for values in files:
        for key, value in values.items():
            if key in _PLUGIN_LISTS:
                result[key] = list(dict.fromkeys([*result.get(key, []), *value]))
            elif value or key[0] == "plugins":
                result[key] = value
    return result


def comparable(values: Mapping[Key, Any]) -> Values:
    result = layout.from_version_4(filled(values))
    for key in (("version",), ("imports",)):
        result.pop(key, None)
    if CNI_DIR in result:
        directory = result.pop(CNI_DIR)
        result.update({CNI_DIRS: [directory]} if directory else {})
    return result
