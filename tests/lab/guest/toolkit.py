"""nvidia-ctk and nvidia-container-cli."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from . import machine
from .machine import State
from .nvml import Nvml, NvmlError

SPEC_DIRECTORIES = ["/etc/cdi", "/var/run/cdi"]
CONTROL_DEVICES = ("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidiactl")
COMMIT = "0" * 40


def fail(message: str) -> NoReturn:
    sys.exit(f'level=error msg="{message}"')


def device_number(path: str) -> tuple[int, int]:
    number = os.stat(path).st_rdev
    return os.major(number), os.minor(number)


def _library_directories() -> list[Path]:
    """Debian keeps the driver's libraries in a directory of their own, such as nvidia/current, behind alternatives."""
    usual = machine.library_directory()
    return list(dict.fromkeys([usual, (usual / "libnvidia-ml.so.1").resolve().parent]))


def _hooks(version: str) -> dict[str, list[str]]:
    directories = _library_directories()
    hooks = {
        "create-symlinks": ["--link", f"libcuda.so.1::{directories[-1]}/libcuda.so"],
        "enable-cuda-compat": [f"--host-driver-version={version}"],
        "update-ldcache": [word for directory in directories for word in ("--folder", str(directory))],
    }
    return hooks | ({"disable-device-node-modification": []} if _at_least(1, 18) else {})


def _at_least(*version: int) -> bool:
    return machine.numbers(machine.package_version()) >= version


def spec(strategies: list[str], disabled_hooks: list[str]) -> State:
    try:
        library = Nvml()
        version, gpus = library.version, list(library.gpus())
    except NvmlError as error:
        fail(f"failed to generate CDI spec: failed to initialize NVML: {error}")

    def node(path: str) -> State:
        major, minor = device_number(path)
        details = {"major": major, "minor": minor, "fileMode": 438, "permissions": "rwm"} if _at_least(1, 18) else {}
        return {"path": path} | {key: value for key, value in details.items() if value}

    devices: dict[str, list[str]] = {}
    for index, gpu in enumerate(gpus):
        parts = [(f"{index}:{number}", uuid) for number, uuid in enumerate(gpu.instances or ())]
        is_mig = gpu.instances is not None
        for position, identity in parts if is_mig else [(str(index), gpu.uuid)]:
            names = {"index": position, "uuid": identity, "type-index": ("mig" if is_mig else "gpu") + position}
            devices |= {names[strategy]: [gpu.device_file] for strategy in strategies}
    devices["all"] = [gpu.device_file for gpu in gpus]
    directories = _library_directories()
    libraries = [
        str(file) for directory in directories for file in directory.glob(f"lib*.so.{version}") if not file.is_symlink()
    ]
    files = ["/usr/bin/nvidia-smi", *sorted(libraries)]
    return {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [
            {"name": name, "containerEdits": {"deviceNodes": [node(path) for path in nodes]}}
            for name, nodes in sorted(devices.items())
        ],
        "containerEdits": {
            "env": [f"NVIDIA_CTK_LIBCUDA_DIR={':'.join(map(str, directories))}", "NVIDIA_VISIBLE_DEVICES=void"],
            "deviceNodes": [node(path) for path in CONTROL_DEVICES if os.path.exists(path)],
            "hooks": [
                {
                    "hookName": "createContainer",
                    "path": "/usr/bin/nvidia-cdi-hook",
                    "args": ["nvidia-cdi-hook", name, *rest],
                }
                for name, rest in _hooks(version).items()
                if not {name, "all"} & set(disabled_hooks)
            ],
            "mounts": [
                {"hostPath": file, "containerPath": file, "options": ["ro", "nosuid", "nodev", "rbind", "rprivate"]}
                for file in files
            ],
        },
    }


def _yaml(mapping: State, *, in_list: bool = False) -> Iterator[str]:
    """Lines indented as the real program's are."""

    def scalar(value: Any) -> str:
        return f'"{value}"' if isinstance(value, str) and re.fullmatch(r"[\d:]+", value) else str(value)

    indent = "  " if in_list else "    "
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield f"{key}:"
            yield from (indent + line for line in _yaml(value))
        elif isinstance(value, list):
            yield f"{key}:"
            for item in value:
                first, *rest = _yaml(item, in_list=True) if isinstance(item, dict) else [scalar(item)]
                yield f"{indent}- {first}"
                yield from (f"{indent}  {line}" for line in rest)
        else:
            yield f"{key}: {scalar(value)}"


def _setting(given: list[str] | None, variable: str, default: str = "") -> list[str]:
    return [
        word for word in ",".join(given or [os.environ.get(f"NVIDIA_CTK_CDI_{variable}", default)]).split(",") if word
    ]


def _generate(args: argparse.Namespace) -> None:
    document = spec(
        _setting(args.device_name_strategy, "GENERATE_DEVICE_NAME_STRATEGIES", "index,uuid"),
        _setting(args.disable_hook, "GENERATE_DISABLED_HOOKS"),
    )
    output = args.output or ""
    if args.output is None and _at_least(1, 18):
        output = os.environ.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH", "")
    extension = Path(output).suffix[1:]
    form = extension if extension in ("json", "yaml") else args.format
    text = json.dumps(document) if form == "json" else "\n".join(["---", *_yaml(document), ""])
    print(f'level=info msg="Generated CDI spec with version {document["cdiVersion"]}"', file=sys.stderr)
    if output:
        machine.write(Path(output if extension == form else f"{output}.{form}"), text)
    else:
        print(text, end="")


def device_names(directories: list[str]) -> list[str]:
    """The devices that the specs define. A name that one directory defines twice is lost."""
    usable: dict[str, bool] = {}
    for directory in directories:
        counts: Counter[str] = Counter()
        for file in [*Path(directory).glob("*.yaml"), *Path(directory).glob("*.json")]:
            text = file.read_text()
            if kind := re.search(r'\bkind"?: *"?([\w./-]+)', text):
                counts.update(f"{kind[1]}={name}" for name in re.findall(r"""\bname"?: *["']?([\w:.-]+)""", text))
        usable |= {name: count == 1 for name, count in counts.items()}
    return sorted(name for name in usable if usable[name])


def _list(args: argparse.Namespace) -> None:
    names = device_names(_setting(args.spec_dir, "SPEC_DIRS") or SPEC_DIRECTORIES)
    print(f'level=info msg="Found {len(names)} CDI devices"', file=sys.stderr)
    print("".join(f"{name}\n" for name in names), end="")


def _link_devices(_: argparse.Namespace) -> None:
    os.makedirs("/dev/char", exist_ok=True)
    for path in filter(Path.is_char_device, Path("/dev").glob("nvidia*")):
        if not os.path.lexists(link := "/dev/char/{}:{}".format(*device_number(str(path)))):
            os.symlink(path, link)


def nvidia_ctk() -> None:
    if sys.argv[1:] in (["--version"], ["-v"]):
        print(f"NVIDIA Container Toolkit CLI version {machine.package_version()}\ncommit: {COMMIT}")
        return
    parser = machine.parser()
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("-d", "--debug", action="store_true")
    groups = parser.add_subparsers(required=True)
    cdi = groups.add_parser("cdi").add_subparsers(required=True)
    generate = cdi.add_parser("generate", allow_abbrev=False)
    generate.set_defaults(run=_generate)
    generate.add_argument("--output")
    generate.add_argument("--format", choices=["json", "yaml"], default="yaml")
    generate.add_argument("--mode", choices=["auto", "nvml"])
    generate.add_argument("--device-name-strategy", action="append")
    generate.set_defaults(disable_hook=None)
    if _at_least(1, 18):
        generate.add_argument("--disable-hook", action="append")
        generate.add_argument("--feature-flag", action="append")
    listing = cdi.add_parser("list", allow_abbrev=False)
    listing.set_defaults(run=_list)
    listing.add_argument("--spec-dir", action="append")
    links = groups.add_parser("system").add_subparsers(required=True).add_parser("create-dev-char-symlinks")
    links.set_defaults(run=_link_devices)
    links.add_argument("--create-all", action="store_true")
    args = parser.parse_args()
    args.run(args)


def container_cli() -> None:
    parser = machine.parser()
    parser.add_argument("-V", "--version", action="store_true", required=True)
    parser.parse_args()
    print(f"cli-version: {machine.package_version()}\nlib-version: {machine.package_version()}")
