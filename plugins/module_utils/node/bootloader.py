"""Which kernel boots next. It is not always the newest: sites pin an older one in the boot loader."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from string import Template
from typing import Literal

from .firmware import BOOT_LOADER, variable
from .host import Host

_IMAGE = re.compile(r"^\s*linux(?:efi|16)?\s+\S*/vmlinu[xz]-(\S+)(.*)", re.M)
_MENU_ITEM = re.compile(r"""\s*(menuentry|submenu)\s+(?:'([^']*)'|"([^"]*)")(.*)\{\s*$""")
_MENU_ID = re.compile(r"""(?:\$menuentry_id_option|--id)[ =]+['"]?([^'"\s]+)""")
_DEFAULT = re.compile(r"""^\s*set default=["']?(.*?)["']?\s*$""", re.M)
# RHEL's config always has a `set default=1` in this block, which runs only while boots are being counted down.
_BOOT_COUNTING = re.compile(r"^if .*\bboot_counter\b[\s\S]*?^fi\b", re.M)
_SYSTEMD_BOOT_DIRS = ("/boot/efi", "/efi", "/boot")


@dataclass
class _Entry:
    names: tuple[str, ...]
    id: str
    kernel: str | None = None
    arguments: str = ""
    children: list[_Entry] = field(default_factory=list)


@dataclass
class BootMenu:
    loader: Literal["grub", "systemd-boot"]
    directory: str
    entries: list[_Entry]
    next: _Entry
    saved_default: str  # as GRUB's saved_entry or systemd-boot's LoaderEntryDefault has it
    uses_saved_default: bool = True

    @property
    def ids(self) -> dict[str, str]:
        """Maps each kernel to the ID of its own boot entry. Generic entries, whose kernel can change, are left out."""
        return {kernel: id for kernel, id in reversed(list(_ids(self.entries))) if kernel in id}


def _ids(entries: list[_Entry], parents: str = "") -> Iterator[tuple[str, str]]:
    for entry in entries:
        if entry.kernel:
            yield entry.kernel, parents + entry.id
        yield from _ids(entry.children, f"{parents}{entry.id}>")


def boot_menu(host: Host) -> BootMenu | None:
    # A machine that has moved to systemd-boot may still have GRUB's files.
    if _loader_variable(host, "LoaderInfo").startswith("systemd-boot"):
        return _systemd_boot_menu(host)
    return _grub_menu(host) or _systemd_boot_menu(host)


def next_kernel(host: Host) -> str | None:
    """The kernel that boots next. None where the node has no kernel of its own, as with network boot."""
    menu = boot_menu(host)
    return menu.next.kernel if menu else newest_kernel(host)


def next_arguments(host: Host) -> list[str]:
    """The kernel's command line at the next boot. Empty where no boot loader's configuration is found."""
    menu = boot_menu(host)
    return menu.next.arguments.split() if menu else []


def _by_number(text: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdigit() else (-1, part) for part in re.findall(r"[0-9]+|[A-Za-z]+", text)]


def installed_kernels(host: Host) -> list[str]:
    """The kernels in /boot and in the boot menu, oldest first."""
    menu = boot_menu(host)
    images = [path.split("vmlinuz-", 1)[1] for path in host.glob("/boot/vmlinuz-*")]
    kernels = {*images, *(kernel for kernel, _ in _ids(menu.entries if menu else []))}
    return sorted((kernel for kernel in kernels if "rescue" not in kernel), key=_by_number)


def newest_kernel(host: Host) -> str | None:
    return next(reversed(installed_kernels(host)), None)


def _grub_menu(host: Host) -> BootMenu | None:
    for directory in ("/boot/grub2", "/boot/grub"):
        config = host.read(f"{directory}/grub.cfg")
        if config is None:
            continue
        saved = dict(re.findall(r"^(\w+)=(.*)$", host.read(f"{directory}/grubenv") or "", re.M))
        config = _BOOT_COUNTING.sub("", config)
        defaults = [value for value in _DEFAULT.findall(config) if "next_entry" not in value] or ["0"]
        default = saved.get("saved_entry", "0") if "saved_entry" in defaults[-1] else defaults[-1]
        uses_entry_files = re.search(r"^\s*blscfg\b", config, re.M)
        menu = (_entry_files(host, "/boot") if uses_entry_files else []) + _menu(config)
        entry = _select(menu, saved.get("next_entry") or default) or _select(menu, "0")
        if entry is None:
            return None
        # Entry files may keep their arguments in grubenv, as $kernelopts and $tuned_params.
        entry.arguments = Template(entry.arguments).safe_substitute(defaultdict(str, saved))
        return BootMenu("grub", directory, menu, entry, saved.get("saved_entry", ""), "saved_entry" in defaults[-1])
    return None


def _menu(config: str) -> list[_Entry]:
    top = _Entry((), "")
    open_blocks = [top]
    for line in config.splitlines():
        item, image = _MENU_ITEM.match(line), _IMAGE.match(line)
        if item:
            names = (item[2] or item[3] or "", *_MENU_ID.findall(item[4]))
            entry = _Entry(names, names[-1])
            open_blocks[-1].children.append(entry)
            open_blocks.append(entry)
        elif image:
            open_blocks[-1].kernel, open_blocks[-1].arguments = image[1], image[2]
        elif line.strip() == "}" and len(open_blocks) > 1:
            open_blocks.pop()
    return top.children


def _select(menu: list[_Entry], choice: str) -> _Entry | None:
    """The entry that GRUB boots for a default such as `1>2`. An unknown name selects a menu's first entry."""
    step, _, rest = choice.partition(">")
    named = [item for place, item in enumerate(menu) if step == str(place) or (step and step in item.names)]
    for entry in (named or menu)[:1]:
        if entry.children:
            return _select(entry.children, rest if named else "")
        if entry.kernel:
            return entry
    return None


def _entry_files(host: Host, directory: str) -> list[_Entry]:
    """Boot Loader Specification entries, newest first."""
    entries = []
    for path in sorted(host.glob(f"{directory}/loader/entries/*.conf"), key=_by_number, reverse=True):
        text = host.read(path) or ""
        keys = dict(re.findall(r"^(\w+)[ \t]+(.*\S)", text, re.M))
        image = _IMAGE.search(text)
        name = posixpath.basename(path)
        names = (name, name.removesuffix(".conf"), keys.get("title", ""))
        arguments = " ".join(re.findall(r"^options[ \t]+(.*)", text, re.M))
        entries.append(_Entry(names, names[1], image[1] if image else keys.get("version"), arguments))
    return sorted(entries, key=lambda entry: "rescue" in entry.names[0])


def _systemd_boot_menu(host: Host) -> BootMenu | None:
    for directory in _SYSTEMD_BOOT_DIRS:
        config = host.read(f"{directory}/loader/loader.conf")
        if config is None:
            continue
        # `bootctl set-oneshot` and `set-default` write variables, which come before the file.
        patterns = [_loader_variable(host, name) for name in ("LoaderEntryOneShot", "LoaderEntryDefault")]
        patterns += re.findall(r"^default\s+(\S+)", config, re.M)[-1:]
        patterns = [_loader_variable(host, "LoaderEntryLastBooted") if p == "@saved" else p for p in patterns]
        entries = [entry for entry in _entry_files(host, directory) if entry.kernel]
        chosen = (entry for p in [*filter(None, patterns), "*"] for entry in entries if fnmatch.filter(entry.names, p))
        entry = next(chosen, None)
        return BootMenu("systemd-boot", directory, entries, entry, patterns[1]) if entry else None
    return None


def _loader_variable(host: Host, name: str) -> str:
    return (variable(host, name, BOOT_LOADER) or b"").decode("utf-16-le", "replace").rstrip("\0")
