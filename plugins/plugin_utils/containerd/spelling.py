"""containerd's TOML libraries match a key to a setting in more than one spelling, such as Kubespray's systemdCgroup.

1.x takes the first that it finds of: as defined, lower case, upper case, and a lower-case first letter. 2.x ignores
case, and the spelling that sorts last wins. Names that the site chooses, as of runtimes and registries, are exact.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.version import Version
from .document import Document, Key, Values
from .layout import CRI, IMAGES, RUNTIME

_OPTIONS = {
    name.lower(): name
    for name in (
        *("BinaryName", "Root", "SystemdCgroup", "NoPivotRoot", "NoNewKeyring", "ShimCgroup", "IoUid", "IoGid"),
        *("CriuPath", "CriuImagePath", "CriuWorkPath", "Runtime", "RuntimeRoot"),
    )
}
_NAMED_BY_SITE = {"runtimes", "mirrors", "configs", "auths", "headers", "pinned_images", "runtime_platforms"}


def defined(key: Key) -> Key:
    """A CRI key as containerd's source spells it."""
    if key[:2] not in (CRI, RUNTIME, IMAGES):
        return key
    parts, parent = list(key[:2]), ""
    for index, name in enumerate(key[2:], 2):
        if parent == "options":
            return (*parts, _OPTIONS.get(name.lower(), name), *key[index + 1 :])
        parent = "" if parent in _NAMED_BY_SITE else name.lower()
        parts.append(parent or name)
    return tuple(parts)


def decoded(values: Mapping[Key, Any], containerd: Version | None = None) -> Values:
    """The values under their defined names, without the spellings that this containerd does not read."""
    spellings: dict[Key, list[Key]] = {}
    for key in values:
        spellings.setdefault(defined(key), []).append(key)
    chosen = {name: _read(name, keys, containerd) for name, keys in spellings.items()}
    return {name: values[key] for name, key in chosen.items() if key}


def as_in(document: Document, key: Key) -> Key:
    """The spelling that a file already has for a key or its tables, so that an edit adds no second one."""
    for size in range(len(key), 2, -1):
        if found := [old[:size] for old in document.values if defined(old[:size]) == key[:size]]:
            return key if key[:size] in found else max(found) + key[size:]
    return key


def _read(name: Key, keys: list[Key], containerd: Version | None) -> Key | None:
    if keys == [name]:
        return name
    if containerd and containerd.parts < (2,):
        tried = [(part, part.lower(), part.upper(), part[:1].lower() + part[1:]) for part in name]
        readable = [key for key in keys if all(part in ways for part, ways in zip(key, tried, strict=True))]
        return min(readable, key=lambda key: tried[-1].index(key[-1]), default=None)
    # The built-in runc has each of its options already, and the file's are merged into those.
    is_built_in = containerd is not None and name[3:6] == ("runtimes", "runc", "options")
    last = max(keys)
    return None if is_built_in and last[-1] < name[-1] else last
