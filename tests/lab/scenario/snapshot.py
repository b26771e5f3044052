"""Reads the collection's snapshot.json, and says in the keys of lab.yml what each of its hosts is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import gpus
from ..errors import LabError
from ..own_config import MAIN
from . import fields

# What a snapshot can show and the lab cannot reproduce. lab.yml has to list each that applies under `accept`.
DIFFERENCES = {
    "architecture": "The host is not x86-64, and the lab's nodes are.",
    "selinux": "SELinux is enabled, and the lab has none.",
    "secure-boot": "Secure Boot is on, and it is off in the lab.",
    "mig": "MIG is on, and the lab's node starts with it off.",
    "nvlink5": "The host has NVLink 5, and the lab's node has no NVLSM.",
    "mixed-gpus": "The host has several GPU models, and the lab's node has only the first.",
    "extra-modules": "Modules such as nvidia_peermem are loaded, and the lab's node starts without them.",
    "held-packages": "Someone else holds or pins packages, and the lab's node starts without those holds.",
    "unfinished": "The host is between two versions, and the lab's node starts cleanly on the installed ones.",
    "runfile": "The driver is from a runfile, and the lab installs it from packages.",
    "runtime-owner": "The runtime is not a containerd of the host's own at the usual paths, and the lab's is.",
    "redacted-config": (
        "The snapshot has REDACTED in place of the secrets in containerd's config. Give `containerd_config` to use "
        "another file."
    ),
    "unread": "Parts of the host could not be read, so the snapshot may lack some of its state.",
    "operator-setup": "The GPU Operator is not a plain Helm release in device plugin mode, and the lab's is.",
}
# The Operator's toolkit writes this drop-in, and does so again in the lab.
_OPERATORS_DROP_IN = "99-nvidia.toml"


@dataclass(frozen=True)
class Host:
    description: dict[str, Any]
    differences: tuple[str, ...]
    groups: list[str]

    def redacted(self, description: Mapping[str, Any]) -> bool:
        """Whether a file of the snapshot's that is still in use has lost its secrets."""
        contents = [description.get("containerd_config"), *description["files"].values()]
        return any(isinstance(content, bytes) and re.search(rb"REDACTED-\d", content) for content in contents)


@dataclass(frozen=True)
class Snapshot:
    hosts: dict[str, Host]
    unread: dict[str, str]  # host: why the snapshot has no facts of it
    cluster: dict[str, Any]  # keys of lab.yml
    operator_values: dict[str, Any]
    differences: tuple[str, ...]
    offers: dict[str, dict[str, set[str]]]  # host: component: what its repositories had

    def classes(self) -> list[list[str]]:
        """The hosts, grouped so that those in one list would give the same node."""
        found: list[list[str]] = []
        for name, host in self.hosts.items():
            same = (names for names in found if _is_like(self.hosts[names[0]], host))
            if (names := next(same, None)) is None:
                found.append(names := [])
            names.append(name)
        return found


def _is_like(one: Host, other: Host) -> bool:
    return (one.description, one.differences) == (other.description, other.differences)


def _plain(version: str) -> str:
    """Without what a vendor adds, as in v1.30.4-eks-a737599."""
    return match[0] if (match := re.search(r"\d+(\.\d+){1,2}", version)) else version


def _hardware(facts: Mapping[str, Any]) -> dict[str, Any]:
    if not facts["gpus"]:
        return {"gpu": "none"}
    first = facts["gpus"][0]
    model = first["device_id"] if gpus.find(first["device_id"]) else f"{first['model'] or 'GPU'} [{first['device_id']}]"
    return {"gpu": model, "gpu_count": len(facts["gpus"]), "nvswitch": facts["nvswitch"]}


def _driver(driver: Mapping[str, Any]) -> dict[str, Any]:
    version = driver["installed"] or driver["on_disk"] or driver["loaded"]
    if driver["owner"] in ("operator", "none") or not version:
        return {"driver": "none"}
    names = list(driver["packages"])
    is_prebuilt = any(re.match(r"linux-modules-nvidia-|kmod-nvidia-(open-)?\d", name) for name in names)
    found = {
        "driver": version,
        "driver_flavor": driver["on_disk_flavor"] or driver["loaded_flavor"],
        "driver_source": driver["source"],
        "driver_modules": "prebuilt" if is_prebuilt else "dkms",
        "driver_server": any("-server" in name for name in names) if driver["source"] == "distro" else None,
        "cdmm": driver["cdmm"],
    }
    return {key: value for key, value in found.items() if value is not None}


def _runtime(facts: Mapping[str, Any]) -> dict[str, Any]:
    toolkit, containerd = facts["toolkit"], facts["containerd"]
    found = {"toolkit": toolkit["version"] if toolkit["owner"] == "packages" else "none", "files": {}}
    if not containerd:
        return found
    if containerd["version"]:
        found["containerd"] = _plain(containerd["version"])
    if containerd["source"] != "embedded":
        texts = {file["path"]: file["text"].encode() for file in containerd["config_files"]}
        found["containerd_source"] = containerd["source"]
        found["containerd_config"] = texts.pop(containerd["config_path"], b"")
        is_operators = toolkit["owner"] == "operator"
        found["files"] = {
            path: text for path, text in texts.items() if not (is_operators and path.endswith(_OPERATORS_DROP_IN))
        }
    return found


def _differences(facts: Mapping[str, Any]) -> Iterator[str]:
    driver, containerd, toolkit = facts["driver"], facts["containerd"] or {}, facts["toolkit"]
    is_packaged = driver["owner"] == "packages"
    applies = {
        "architecture": facts["os"]["arch"] != "x86_64",
        "selinux": facts["selinux"] != "disabled",
        "secure-boot": facts["secure_boot"],
        "mig": any(gpu["mig_mode"] == "enabled" for gpu in facts["gpus"]),
        "nvlink5": facts["nvlink5"],
        "mixed-gpus": len({gpu["device_id"] for gpu in facts["gpus"]}) > 1,
        "extra-modules": driver["extra_modules"],
        "held-packages": driver["foreign_holds"] or toolkit["foreign_holds"] or containerd.get("foreign_holds"),
        "unfinished": facts["packages_interrupted"]
        or (is_packaged and (driver["loaded"] != driver["installed"] or not driver["in_lockstep"]))
        or (toolkit["owner"] == "packages" and not toolkit["in_lockstep"])
        or len({_plain(containerd[key]) for key in ("version", "running_version") if containerd.get(key)}) > 1,
        "runfile": driver["owner"] == "runfile",
        "runtime-owner": (containerd.get("owner"), containerd.get("config_path")) != ("host", MAIN),
        "unread": facts["problems"],
    }
    return (name for name, found in applies.items() if found)


def _offers(entry: Mapping[str, Any]) -> dict[str, set[str]]:
    offers = {**(entry.get("other_offers") or {}), **(entry["offers"] or {})}
    listed = {name: offer["versions"].get(offer["source"], ()) for name, offer in offers.items()}
    return {name: set(map(_plain, versions)) for name, versions in listed.items() if versions}


def _parse(document: Mapping[str, Any]) -> Snapshot:
    hosts, unread, offers = {}, {}, {}
    for name, entry in document["nodes"].items():
        if facts := entry["facts"]:
            system = {"os": f"{facts['os']['id']} {facts['os']['version']}"}
            description = system | _hardware(facts) | _driver(facts["driver"]) | _runtime(facts)
            hosts[name] = Host(description, tuple(_differences(facts)), list(entry["groups"]))
            offers[name] = _offers(entry)
        else:
            unread[name] = str(entry["error"])
    cluster = document["cluster"]
    keys = {"kubernetes": _plain(cluster["kubernetes"])} if cluster else {"cluster": False}
    values, differences = {}, ()
    if operator := cluster and cluster["operator"]:
        keys["gpu_operator"] = _plain(operator["version"] or "of unknown version")
        for part, prefix in (("driver", ""), ("toolkit", "v")):
            if version := operator["components"][part]:
                values[part] = {"version": prefix + version}
        if (operator["platform"], operator["managed_by"], operator["mode"]) != ("operator", "helm", "device_plugin"):
            differences = ("operator-setup",)
    return Snapshot(hosts, unread, keys, values, differences, offers)


def read(path: Path) -> Snapshot:
    again = "Give the snapshot.json that gpufleet.rollout.plan writes beside its report."
    try:
        document = json.loads(fields.read_bytes(path))
    except ValueError as error:
        raise LabError(f"{path} is not JSON ({error}). {again}") from None
    if not isinstance(document, dict) or document.get("kind") != "snapshot":
        raise LabError(f"{path} is not a snapshot. {again}")
    if document.get("schema") != 1:
        raise LabError(f"{path} has schema {document.get('schema')!r}, and the lab reads schema 1. Update this clone.")
    try:
        return _parse(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise LabError(f"{path} is damaged ({type(error).__name__}: {error}). {again}") from None
