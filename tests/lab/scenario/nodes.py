"""Turns the description of one node into something that the lab can boot."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import gpus, systems
from ..errors import LabError
from ..kinds import BARE, KINDS, Kind, Software
from ..own_config import MAIN, OwnConfig, check_path
from . import fields, versions
from .fields import Section

KEYS = (
    *("kind", "host", "os", "gpu", "gpu_count", "nvswitch", "infiniband_adapters"),
    *("driver", "driver_flavor", "driver_source", "driver_modules", "driver_server", "cdmm", "toolkit"),
    *("containerd", "containerd_source", "containerd_config", "files", "groups"),
)
_REQUIRED = ("os", "gpu", "driver", "containerd", "toolkit")
_GPU_KEYS = ("name", "pci_id", "compute_capability", "memory_mib")
# The fake NVML library has room for this many.
_MOST_GPUS = 16


@dataclass(frozen=True)
class Context:
    directory: Path  # relative paths start here
    containerd: Mapping[str, str]  # the versions at hand, by `old`, `new` or the path of their tarball
    cluster: bool


def _system(value: object) -> systems.System:
    match = re.fullmatch(r"([a-z]+)[\s-]*([0-9]+(?:\.[0-9]+)?)", fields.text(value).lower())
    if not match or not systems.System(*match.groups()).is_known:
        raise LabError(f"The lab has no {value!r}. Choose from {', '.join(systems.CHOICES)}.")
    return systems.System(*match.groups())


def _own_gpu(values: dict[str, object]) -> gpus.Gpu:
    if set(values) != set(_GPU_KEYS):
        raise LabError(f"Describe a model with exactly these keys: {', '.join(_GPU_KEYS)}.")
    name, device, capability = (fields.text(values[key]) for key in _GPU_KEYS[:3])
    device = device.lower().removeprefix("10de:").removeprefix("0x")
    if not (re.fullmatch(r"[ -~]{1,60}", name) and re.fullmatch(r"[0-9a-f]{4}", device)):
        raise LabError("Give a name of up to 60 ASCII characters, and a pci_id of four hex digits.")
    if not re.fullmatch(r"[0-9]{1,2}\.[0-9]", capability):
        raise LabError(f"Give a compute_capability such as 8.6, not {capability!r}.")
    memory = fields.number(1, 1 << 20)(values["memory_mib"])
    return gpus.Gpu(name, device, capability, memory, open_only=float(capability) >= 10)


def _gpu(value: object) -> gpus.Gpu | None:
    if fields.is_none(value):
        return None
    if isinstance(value, dict):
        return _own_gpu(fields.mapping(value))
    if found := gpus.find(fields.text(value)):
        return found
    raise LabError(
        f"The lab has no {value!r}. Choose from {', '.join(gpus.MODELS)}, or describe the model with "
        f"{{{', '.join(f'{key}: ...' for key in _GPU_KEYS)}}}."
    )


def _content(directory: Path, value: object) -> bytes:
    """A snapshot gives the content itself, and lab.yml a file's name."""
    return value if isinstance(value, bytes) else fields.read_bytes(fields.local_path(directory, value))


def _files(directory: Path, value: object) -> dict[str, bytes]:
    return {check_path(path, "a key"): _content(directory, name) for path, name in fields.mapping(value).items()}


def _as_saved_on_linux(path: str, content: bytes) -> bytes:
    """Editors on Windows add a byte order mark to TOML, which containerd would refuse."""
    if not path.endswith(".toml"):
        return content
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _software(node: Section, base: Software, gpu: gpus.Gpu | None, context: Context) -> Software:
    system = node.get("os", _system, base.system)
    driver = node.get("driver", lambda value: "" if fields.is_none(value) else versions.driver(value), base.driver)
    # NVIDIA's installer has chosen the open modules since R560, wherever the GPU can run them.
    is_open = gpu is not None and not gpu.proprietary_only and (gpu.open_only or driver >= "560")
    usual_flavor = base.driver_flavor if base.driver else "open" if is_open else "proprietary"
    usual_source = "docker" if system.is_el else base.containerd_source
    at_hand = list(context.containerd.values())
    return replace(
        base,
        system=system,
        driver=driver,
        driver_flavor=node.get("driver_flavor", fields.choice("open", "proprietary"), usual_flavor),
        driver_source=node.get("driver_source", fields.choice("nvidia", "distro"), base.driver_source),
        driver_modules=node.get("driver_modules", fields.choice("dkms", "prebuilt"), base.driver_modules),
        driver_server=node.get("driver_server", fields.flag, base.driver_server),
        fabric_manager=node.get("nvswitch", fields.flag, base.fabric_manager) and bool(driver),
        cdmm=node.get("cdmm", fields.flag, base.cdmm),
        toolkit=node.get(
            "toolkit", lambda value: "" if fields.is_none(value) else versions.toolkit(value), base.toolkit
        ),
        containerd=node.get("containerd", partial(versions.containerd, at_hand), base.containerd),
        containerd_source=node.get("containerd_source", fields.choice("distro", "docker", "tarball"), usual_source),
    )


def _driver_conflicts(software: Software, gpu: gpus.Gpu) -> Iterator[str]:
    is_open, branch = software.driver_flavor == "open", software.branch
    if gpu.proprietary_only and (is_open or branch > 580):
        yield f"The {gpu.name} needs `driver_flavor: proprietary`, and a `driver` of R580 or older."
    elif not is_open and (gpu.open_only or branch >= 615):
        yield f"{f'R{branch}' if branch >= 615 else f'The {gpu.name}'} needs `driver_flavor: open`."
    if software.cdmm and branch < 580:
        yield "`cdmm` needs a `driver` of R580 or later."


def _packaging_conflicts(software: Software) -> Iterator[str]:
    system, is_distro = software.system, software.driver_source == "distro"
    if is_distro and system.id != "ubuntu" and not software.real:
        yield (
            f"The lab has no driver from {system.id}'s own repository. Set `driver_source: nvidia`, "
            "or start from `kind: real`, which has Debian's R535."
        )
    if is_distro and software.fabric_manager and not software.driver_server:
        yield "Canonical has Fabric Manager only for its -server packages. Set `driver_server: true`."
    is_nvidias = system.is_el and system.major == "9" and software.driver_flavor == "proprietary"
    if software.driver_modules == "prebuilt" and not (is_nvidias or (is_distro and system.id == "ubuntu")):
        yield (
            "The lab's prebuilt modules are Canonical's, and NVIDIA's proprietary ones for Enterprise Linux 9. "
            "Set `driver_modules: dkms`."
        )


def _conflicts(kind: Kind, base: Kind) -> Iterator[str]:
    """Why such a node could not exist, or the lab could not build it."""
    software = kind.software
    if software.real and replace(software, toolkit=base.software.toolkit) != base.software:
        yield "Of the software on a `real` kind of node, only `toolkit` can be chosen."
    if software.system.is_el and software.containerd_source == "distro":
        yield "Enterprise Linux has no containerd of its own. Set `containerd_source` to docker or tarball."
    if not kind.gpus and (software.driver or kind.switches):
        yield "A node without a GPU can have neither a driver nor an NVSwitch. Set `gpu`, or `driver: none`."
    elif software.driver:
        yield from _driver_conflicts(software, kind.gpus[0])
        yield from _packaging_conflicts(software)


def describe(node: Section, context: Context) -> Kind:
    """The node that a section describes. What is wrong with it goes to the section's problems."""
    before = node.problems.count
    base = KINDS.get(node.get("kind", fields.choice(*KINDS), ""), Kind(BARE, gpus=()))
    if "kind" not in node and (missing := [f"`{key}`" for key in _REQUIRED if key not in node]):
        node.problems.add(node.place, f"Give {', '.join(missing)}, or a `kind` to start from.")
    gpu = node.get("gpu", _gpu, base.gpus[0] if base.gpus else None)
    count = node.get("gpu_count", fields.number(1, _MOST_GPUS), len(base.gpus) or 1)
    files = node.get("files", partial(_files, context.directory), {})
    if (config := node.get("containerd_config", partial(_content, context.directory), None)) is not None:
        files[MAIN] = config
    kind = replace(
        base,
        software=_software(node, base.software, gpu, context),
        gpus=(gpu,) * count if gpu else (),
        switches=2 * node.get("nvswitch", fields.flag, bool(base.switches)),
        adapters=node.get("infiniband_adapters", fields.number(0, 16), base.adapters),
        files={path: _as_saved_on_linux(path, content) for path, content in files.items()},
        groups=tuple(name for name in node.get("groups", fields.texts, []) if name not in ("all", "ungrouped")),
    )
    # After a value that could not be read, the defaults in its place would raise false alarms.
    if node.problems.count == before:
        for conflict in _conflicts(kind, base):
            node.problems.add(node.place, conflict)
        if MAIN in files:
            with node.problems.at(node.place):
                joins = kind.joins and context.cluster
                OwnConfig(kind.files).check(joins=joins, has_toolkit=bool(kind.software.toolkit))
    return kind


def summary(kind: Kind, containerd: str) -> str:
    """One line that says what the node starts with."""
    software = kind.software
    driver = f"{software.driver} ({software.driver_flavor}, {software.driver_source}, {software.driver_modules})"
    config = "your config" if MAIN in kind.files else "the lab's config"
    parts = [str(software.system), f"{len(kind.gpus)} x {kind.gpus[0].name}" if kind.gpus else "no GPU"]
    parts += ["NVSwitch"] * bool(kind.switches) + [f"driver {driver}" if software.driver else "no driver"]
    parts.append(f"containerd {containerd} ({software.containerd_source}, {config})")
    return ", ".join([*parts, f"toolkit {software.toolkit}" if software.toolkit else "no toolkit"])
