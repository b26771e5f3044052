"""Chooses the kernel of a node with a real GRUB config, as the script that grub-mkconfig has written would.

It follows util/grub.d/00_header.in, and get_entry_number() in grub-core/normal/menu.c, of GRUB 2.12.
"""

from __future__ import annotations

import shlex
import subprocess
from pathlib import Path

from . import machine

CONFIG, ENVIRONMENT = Path("/boot/grub/grub.cfg"), Path("/boot/grub/grubenv")
# syscalls.c has uname() answer with this.
RUNNING = machine.MACHINE / "kernel"

Menu = list[tuple[list[str], "Menu | str"]]


def _read() -> tuple[str, Menu]:
    """The default where no next_entry is set, and the menu: each item's title and id, and its kernel or submenu."""
    default, top = "0", []
    menus: list[Menu] = [top]
    for line in CONFIG.read_text().splitlines():
        command = line.split()[:1]
        words = shlex.split(line) if command in (["set"], ["menuentry"], ["submenu"], ["linux"]) else command
        if command == ["set"] and words[1].startswith("default=") and "next_entry" not in line:
            default = words[1].removeprefix("default=")
        elif command in (["menuentry"], ["submenu"]):
            menus[-1].append(([words[1], words[-2]], inner := []))
            menus.append(inner)
        elif command == ["linux"]:
            menus[-2][-1] = (menus[-2][-1][0], words[1].partition("vmlinuz-")[2])
        elif command == ["}"] and len(menus) > 1:
            menus.pop()
    return default, top


def _choose() -> str:
    listed = subprocess.run(["grub-editenv", ENVIRONMENT, "list"], check=True, text=True, capture_output=True).stdout
    saved = dict(line.split("=", 1) for line in listed.splitlines())
    default, item = _read()
    if saved.get("next_entry"):
        subprocess.run(["grub-editenv", ENVIRONMENT, "set", "next_entry="], check=True)
    path = (saved.get("next_entry") or default.replace("${saved_entry}", saved.get("saved_entry", ""))).split(">")
    while not isinstance(item, str):
        name = path.pop(0) if path else ""
        item = next((inner for n, (names, inner) in enumerate(item) if name in (str(n), *names)), item[0][1])
    return item


def boot() -> None:
    """A kernel that panics is followed by a reset, as with panic=10. If that one is the default, nothing ever boots."""
    if not CONFIG.exists():
        return
    for _ in range(2):
        kernel = _choose()
        with (machine.MACHINE / "boots").open("a") as log:
            print(kernel, file=log)
        if kernel != machine.fault("kernel-panics"):
            machine.write(RUNNING, kernel)
            return
    subprocess.run(["systemctl", "--force", "poweroff"], check=True)
