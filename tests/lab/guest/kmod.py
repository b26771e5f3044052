"""modinfo, modprobe, rmmod, lsmod and depmod. A module's file holds only its key=value notes.

Where a node has the real kmod, only the two system calls at the end of this file are used.
"""

from __future__ import annotations

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import driver, machine
from .machine import KERNEL

MODULES = Path("/lib/modules")
NVIDIA_MODULES = ("nvidia", "nvidia-uvm", "nvidia-modeset", "nvidia-drm", "nvidia-peermem")


def module_file(name: str, version: str, kernel: str, *, is_open: bool, signer: str) -> bytes:
    notes = {
        "version": version,
        "license": "Dual MIT/GPL" if is_open else "NVIDIA",
        "depends": "" if name == "nvidia" else "nvidia",
        "name": name.replace("-", "_"),
        "vermagic": f"{kernel} SMP preempt mod_unload modversions",
        "sig_id": "PKCS#7",
        "signer": signer,
        "sig_key": "1A:B0:00:01" if signer == driver.VENDOR_SIGNER else "1A:B0:00:02",
    }
    return "".join(f"{key}={value}\0" for key, value in notes.items()).encode()


def notes(content: bytes) -> dict[str, str]:
    return dict(note.split("=", 1) for note in content.decode().split("\0") if note)


def find(name: str, kernel: str = KERNEL) -> Path | None:
    """Look a module up in depmod's index."""
    index = MODULES / kernel / "modules.dep"
    for line in index.read_text().splitlines() if index.exists() else []:
        path = MODULES / kernel / line.partition(":")[0]
        if path.stem.replace("-", "_") == name.replace("-", "_") and path.exists():
            return path
    return None


def settings(directive: str, name: str) -> list[list[str]]:
    """The arguments of each `options NAME` or `blacklist NAME` line."""
    directories = ("/usr/lib/modprobe.d", "/etc/modprobe.d")
    files = {file.name: file for directory in directories for file in Path(directory).glob("*.conf")}
    lines = [line.split() for _, file in sorted(files.items()) for line in file.read_text().splitlines()]
    return [words[2:] for words in lines if words[:2] == [directive, name]]


def load(name: str, content: bytes | None = None) -> str | None:
    """Load a module, from disk unless it is given. Return the error, if any."""
    name = name.replace("-", "_")
    if name in machine.state()["modules"]:
        return None
    if content is None:
        if not (path := find(name)):
            return f"FATAL: Module {name} not found in directory {MODULES / KERNEL}"
        content = path.read_bytes()
    info = notes(content)
    if info.get("depends") and (error := load(info["depends"])):
        return error
    reason = _insert(name, info, [word for words in settings("options", name) for word in words])
    return reason and f"ERROR: could not insert '{name}': {reason}"


def _insert(name: str, info: dict[str, str], words: list[str]) -> str | None:
    state = machine.state()
    if reason := driver.refusal(state, name, info):
        return reason
    if name == "nvidia" and machine.fault("kernel-refuses-driver") == KERNEL:
        return os.strerror(errno.ENODEV)
    pairs = [word.partition("=") for word in words]
    options = {key.removeprefix("NVreg_"): value.strip('"') for key, _, value in pairs}
    state["modules"][name] = {**info, "options": options}
    driver.save(state, modules_changed=True)
    return None


def _unload(name: str) -> str | None:
    name = name.replace("-", "_")
    state = machine.state()
    if driver.users(state, name) or (name == "nvidia" and (state.get("persistence") or state.get("fabric"))):
        return f"FATAL: Module {name} is in use."
    state["modules"].pop(name, None)
    driver.save(state, modules_changed=True)
    return None


def modprobe() -> None:
    parser = machine.parser()
    for flags in (("-a", "--all"), ("-r", "--remove"), ("-q", "--quiet"), ("-v", "--verbose")):
        parser.add_argument(*flags, action="store_true")
    parser.add_argument("names", nargs="+")
    args = parser.parse_args()
    for name in args.names if args.all or args.remove else args.names[:1]:
        if error := (_unload if args.remove else load)(name):
            sys.exit(1 if args.quiet else f"modprobe: {error}")


def rmmod() -> None:
    for name in sys.argv[1:]:
        if name.replace("-", "_") not in machine.state()["modules"]:
            sys.exit(f"rmmod: ERROR: Module {name} is not currently loaded")
        if _unload(name):
            sys.exit(f"rmmod: ERROR: Module {name} is in use")


def lsmod() -> None:
    machine.parser().parse_args()
    state = machine.state()
    print("Module                  Size  Used by")
    for name in reversed(state["modules"]):
        users = driver.users(state, name)
        print(f"{name:<19} {1048576:>8}  {len(users)} {','.join(users)}".rstrip())


def modinfo() -> None:
    parser = machine.parser()
    parser.add_argument("-k", "--set-version", default=KERNEL)
    parser.add_argument("-F", "--field")
    parser.add_argument("-n", "--filename", dest="field", action="store_const", const="filename")
    parser.add_argument("name")
    args = parser.parse_args()
    path = Path(args.name) if os.path.isfile(args.name) else find(args.name, args.set_version)
    if not path:
        sys.exit(f"modinfo: ERROR: Module {args.name} not found.")
    for key, value in ({"filename": str(path)} | notes(path.read_bytes())).items():
        if args.field in (None, key):
            print(value if args.field else f"{key + ':':<16}{value}")


def write_index(kernel: str) -> None:
    directory = MODULES / kernel
    # As for the real depmod, updates/ and extra/ come before kernel/.
    paths = sorted(directory.rglob("*.ko"), key=lambda path: (path.is_relative_to(directory / "kernel"), path))
    machine.write(directory / "modules.dep", "".join(f"{path.relative_to(directory)}:\n" for path in paths))


def depmod() -> None:
    parser = machine.parser()
    parser.add_argument("-a", "--all", action="store_true")
    parser.add_argument("kernel", nargs="?", default=KERNEL)
    kernel = parser.parse_args().kernel
    if not (MODULES / kernel).is_dir():
        sys.exit(f"depmod: ERROR: could not open directory {MODULES / kernel}: No such file or directory")
    write_index(kernel)


def init_module() -> None:
    """The system call, for a real module on standard input. The exit status is the error number."""
    with tempfile.NamedTemporaryFile(suffix=".ko", dir=machine.RUN) as file:
        file.write(sys.stdin.buffer.read())
        file.flush()
        lines = subprocess.check_output(["modinfo", file.name], text=True).splitlines()
    info = {key: value.strip() for key, _, value in (line.partition(":") for line in lines) if key.isidentifier()}
    loaded = machine.state()["modules"]
    if info["name"] in loaded:
        sys.exit(errno.EEXIST)
    if info["vermagic"].split()[0] != KERNEL:
        sys.exit(errno.ENOEXEC)
    if any(name.replace("-", "_") not in loaded for name in info["depends"].split(",") if name):
        sys.exit(errno.ENOENT)
    if reason := _insert(info["name"], info, sys.argv[1].split()):
        sys.exit(next(number for number in errno.errorcode if os.strerror(number) == reason))


def delete_module() -> None:
    """The system call. The exit status is the error number."""
    if sys.argv[1] not in machine.state()["modules"]:
        sys.exit(errno.ENOENT)
    sys.exit(errno.EAGAIN if _unload(sys.argv[1]) else 0)
